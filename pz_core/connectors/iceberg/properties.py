"""A table's properties, which any program may have set to any text."""

from pyiceberg.io.pyarrow import compute_statistics_plan
from pyiceberg.table.locations import load_location_provider
from pyiceberg.utils.properties import property_as_int

from pz_core.connectors.iceberg.failures import bad_property, reason_of, unsupported
from pz_core.connectors.iceberg.table import Table

# A quarter of Iceberg's usual, since a merge rewrites each file in which one row has changed.
_FILE_BYTES = 128 * 2**20
_OWN_LOCATIONS = "write.py-location-provider.impl"


def target_file_bytes(table: Table) -> int:
    given = property_as_int(table.metadata.properties, "write.target-file-size-bytes")
    return _FILE_BYTES if given is None else given


def require_usable_properties(table: Table) -> None:
    """Those that a write follows."""
    properties = table.metadata.properties
    if properties.get(_OWN_LOCATIONS):
        message = f"{table.name} has the property {_OWN_LOCATIONS}, which is not supported"
        raise unsupported(message, "remove it; pz runs no code that a table names")
    try:
        target_file_bytes(table)
        load_location_provider(table.metadata.location, properties)
        compute_statistics_plan(table.schema, properties)
    except ValueError as error:
        raise bad_property(table.name, reason_of(error)) from None
