"""The few ways in which databases differ from standard SQL, by the name that a driver reports."""

from collections.abc import Mapping
from dataclasses import field

from pz_core.connectors.values.times import TIMESTAMPTZ
from pz_core.frozen import Frozen

_STANDARD_TYPES = {
    "BOOLEAN": "BOOLEAN",
    "INTEGER": "INTEGER",
    "BIGINT": "BIGINT",
    "DOUBLE": "DOUBLE PRECISION",
    "DECIMAL": "DECIMAL({digits},{places})",
    "VARCHAR": "VARCHAR",
    "BLOB": "VARBINARY",
    "DATE": "DATE",
    "TIME": "TIME(6)",
    "TIMESTAMP": "TIMESTAMP",
    TIMESTAMPTZ: "TIMESTAMP WITH TIME ZONE",
}


class Vendor(Frozen, kw_only=True):
    """The defaults are for a database that pz does not know."""

    name: str = ""
    """Also that of the sqlglot dialect which quotes its names and texts."""
    folds_to_upper_case: bool = False
    types: Mapping[str, str] | None = field(default_factory=lambda: _STANDARD_TYPES)
    """For a new column, by its DuckDB type. None if the types are DuckDB's own."""
    time_constant: str = "{type} '{text}'"
    decimal_constant: str = "{text}"
    keeps_comments: bool = False
    has_temporary_tables: bool = False
    """That a driver can ingest into. Otherwise, a loading table stands beside its destination."""
    loading_table_options: str = ""
    ingest_options: Mapping[str, str] = field(default_factory=dict)
    needs_text_columns: bool = False
    """It ingests a text into no other type. Its INSERT converts one exactly, or fails."""
    overflows_intervals: bool = False
    """Its driver turns hours into nanoseconds, with no error if there are too many."""
    checksum: str | None = None
    """An aggregate over the rows `pz_row`, so that a sensor need not fetch them."""
    sized_decimals: str | None = None
    """A query for each column's declared type, where Arrow and a copy of the table lose it."""
    settings: tuple[str, ...] = ()


_KNOWN = (
    Vendor(
        name="snowflake",
        folds_to_upper_case=True,
        # A plain TIMESTAMP means what the account has chosen.
        types=_STANDARD_TYPES | {"TIMESTAMP": "TIMESTAMP_NTZ", TIMESTAMPTZ: "TIMESTAMP_LTZ"},
        time_constant="CAST('{text}' AS {type})",
        keeps_comments=True,
        has_temporary_tables=True,
        checksum="HASH_AGG(*)",
    ),
    Vendor(
        name="bigquery",
        types=_STANDARD_TYPES
        | {
            "DOUBLE": "FLOAT64",
            "DECIMAL": "NUMERIC",
            "LONG DECIMAL": "BIGNUMERIC",
            "VARCHAR": "STRING",
            "BLOB": "BYTES",
            "TIME": "TIME",
            "TIMESTAMP": "DATETIME",
            TIMESTAMPTZ: "TIMESTAMP",
        },
        decimal_constant="BIGNUMERIC '{text}'",  # Without the type, it is a float.
        loading_table_options=(
            " OPTIONS (expiration_timestamp = TIMESTAMP_ADD(CURRENT_TIMESTAMP(), INTERVAL 2 DAY))"
        ),
        checksum="SUM(CAST(FARM_FINGERPRINT(TO_JSON_STRING(pz_row)) AS BIGNUMERIC))",
        sized_decimals=(
            "SELECT column_name, data_type FROM {schema}INFORMATION_SCHEMA.COLUMNS "
            "WHERE table_name = {table}"
        ),
    ),
    Vendor(
        name="duckdb",
        types=None,
        keeps_comments=True,
        has_temporary_tables=True,
        ingest_options={"adbc.ingest.temporary": "true"},
        needs_text_columns=True,
        overflows_intervals=True,
        checksum="sum(hash(pz_row::VARCHAR))::VARCHAR",
        settings=("SET arrow_lossless_conversion = true", "SET TimeZone = 'UTC'"),
    ),
)
VENDORS = {vendor.name: vendor for vendor in _KNOWN}
