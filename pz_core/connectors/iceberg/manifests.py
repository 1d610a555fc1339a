"""Finds the data files of a snapshot, each with the deletes that apply to it."""

# The library's expressions have constructors of their own, which mypy does not see.
# mypy: disable-error-code="call-arg, arg-type"

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from functools import cached_property

from pyiceberg import expressions
from pyiceberg.expressions import BooleanExpression
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    ManifestContent,
    ManifestEntry,
    ManifestFile,
    read_manifest_list,
)
from pyiceberg.table import ManifestGroupPlanner
from pyiceberg.table.delete_file_index import DeleteFileIndex
from pyiceberg.transforms import VoidTransform
from pyiceberg.typedef import Record
from pyiceberg.types import DateType, NestedField
from pyiceberg.utils.datetime import date_to_days, datetime_to_micros

from pz_core.connectors.api import Bounds, Value, digest
from pz_core.connectors.files.stores.objects.parallel import several_at_once
from pz_core.connectors.iceberg.failures import cut_short, parsing
from pz_core.connectors.iceberg.partition_values import with_true_partitions
from pz_core.connectors.iceberg.table import Table
from pz_core.connectors.values.times import as_utc
from pz_core.frozen import Frozen

Scope = Sequence[Bounds] | None
"""The rows that lie within any of these. With None, all rows."""


class DeleteFile(Frozen):
    file: DataFile
    sequence: int
    partition: str | None
    """None if it applies to every partition."""


class LiveFile(Frozen):
    file: DataFile
    sequence: int
    manifest: str
    deletes: tuple[DeleteFile, ...]

    @cached_property
    def label(self) -> str:
        """While a file has the same label, it gives the same rows."""
        deletes = sorted(each.file.file_path for each in self.deletes)
        return digest([self.file.file_path, self.sequence, deletes])


def manifests_of(table: Table) -> list[ManifestFile]:
    """Those that name any file which is still in the table."""
    if table.snapshot is None:
        return []
    location = table.snapshot.manifest_list
    with parsing(location):
        listed = list(read_manifest_list(table.storage.new_input(location)))
    totals = table.snapshot.summary.additional_properties if table.snapshot.summary else {}
    if not listed and totals.get("total-data-files", "0") != "0":
        raise cut_short(location)
    table.storage.recorded_sizes |= {each.manifest_path: each.manifest_length for each in listed}
    return [each for each in listed if each.has_added_files() or each.has_existing_files()]


def entries_of(manifest: ManifestFile, table: Table) -> list[ManifestEntry]:
    with parsing(manifest.manifest_path):
        entries = manifest.fetch_manifest_entry(table.storage)
        return with_true_partitions(entries, table.storage.new_input(manifest.manifest_path))


def live_files(table: Table, scope: Scope = None) -> list[LiveFile]:
    """The oldest first. Those that surely have no row in the scope may be left out."""
    if scope is not None and not scope:
        return []
    planner = ManifestGroupPlanner(table.metadata, table.storage, _filter(scope, table))

    def wanted_entries(manifest: ManifestFile) -> list[ManifestEntry]:
        # A delete holds for its rows whatever the other values in its file are.
        if scope is None or manifest.content == ManifestContent.DELETES:
            return entries_of(manifest, table)
        with parsing(manifest.manifest_path):
            entries = next(planner.plan_manifest_entries([manifest]), [])
            return with_true_partitions(entries, table.storage.new_input(manifest.manifest_path))

    manifests = manifests_of(table)
    deletes, data = _Deletes(table), []
    for manifest, entries in zip(
        manifests, several_at_once(wanted_entries, manifests), strict=True
    ):
        for entry in entries:
            if entry.data_file.content == DataFileContent.DATA:
                data.append((entry.data_file, entry.sequence_number or 0, manifest.manifest_path))
            else:
                deletes.add(entry)
    files = [
        LiveFile(file, sequence, manifest, deletes.applying_to(file, sequence))
        for file, sequence, manifest in data
    ]
    return sorted(files, key=lambda each: (each.sequence, each.file.file_path))


def row_count(table: Table) -> int | None:
    """None if the list of manifests does not tell."""
    total = 0
    for manifest in manifests_of(table):
        added, existing = manifest.added_rows_count, manifest.existing_rows_count
        if manifest.content == ManifestContent.DELETES or added is None or existing is None:
            return None
        total += added + existing
    return total


def partition_of(file: DataFile) -> str:
    """As a text, in which NaN equals itself."""
    return repr((file.spec_id, file.partition))


class _Deletes:
    def __init__(self, table: Table) -> None:
        self._specs = table.metadata.specs()
        self._by_position = DeleteFileIndex()
        self._position_files: dict[str, DeleteFile] = {}
        self._by_value: dict[str | None, list[DeleteFile]] = defaultdict(list)

    def add(self, entry: ManifestEntry) -> None:
        file, sequence = entry.data_file, entry.sequence_number or 0
        partition = partition_of(file)
        if file.content == DataFileContent.POSITION_DELETES:
            self._by_position.add_delete_file(entry, Record(partition))
            self._position_files[file.file_path] = DeleteFile(file, sequence, partition)
            return
        fields = self._specs[file.spec_id].fields
        is_for_all = all(isinstance(field.transform, VoidTransform) for field in fields)
        delete = DeleteFile(file, sequence, None if is_for_all else partition)
        self._by_value[delete.partition].append(delete)

    def applying_to(self, file: DataFile, sequence: int) -> tuple[DeleteFile, ...]:
        partition = partition_of(file)
        by_position = self._by_position.for_data_file(sequence, file, Record(partition))
        by_value = [*self._by_value[None], *self._by_value[partition]]
        return (
            *(self._position_files[each.file_path] for each in by_position),
            *(each for each in by_value if each.sequence > sequence),
        )


def _filter(scope: Scope, table: Table) -> BooleanExpression:
    if scope is None:
        return expressions.AlwaysTrue()
    either: BooleanExpression = expressions.AlwaysFalse()
    for bounds in scope:
        either |= _within(bounds, table)
    return either


def _within(bounds: Bounds, table: Table) -> BooleanExpression:
    name = bounds.column
    within: BooleanExpression = expressions.AlwaysTrue()
    field = table.schema.find_field(name)
    if field not in table.schema.fields:
        return within  # The library takes the name `a.b` for the field b of a struct a.
    if _was_a_date(field, table):
        return within  # Its older files have their bounds in days.
    if bounds.lower is not None:
        above = expressions.GreaterThanOrEqual if bounds.includes_lower else expressions.GreaterThan
        within &= above(name, _stored(bounds.lower))
    if bounds.upper is not None:
        below = expressions.LessThanOrEqual if bounds.includes_upper else expressions.LessThan
        within &= below(name, _stored(bounds.upper))
    return within | expressions.IsNull(name) if bounds.includes_null else within


def _was_a_date(field: NestedField, table: Table) -> bool:
    """Format version 3 lets a date be widened to a timestamp."""
    return not isinstance(field.field_type, DateType) and any(
        earlier.field_id == field.field_id and isinstance(earlier.field_type, DateType)
        for schema in table.metadata.schemas
        for earlier in schema.fields
    )


def _stored(value: Value) -> int:
    """The number that Iceberg keeps for a time or a date."""
    if isinstance(value, datetime):
        return datetime_to_micros(as_utc(value))
    return date_to_days(value) if isinstance(value, date) else int(value)
