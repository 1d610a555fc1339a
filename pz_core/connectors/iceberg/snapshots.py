"""Makes a table's next snapshot, and commits it if the table is still as it was loaded."""

# The library's models take these names too, and mypy knows only their JSON spellings.
# mypy: disable-error-code="call-arg"

import time
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import field

from pyiceberg.manifest import (
    DataFile,
    ManifestContent,
    ManifestEntry,
    ManifestFile,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema, index_by_id
from pyiceberg.table import update
from pyiceberg.table.locations import load_location_provider
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType
from pyiceberg.table.snapshots import (
    Operation,
    Snapshot,
    Summary,
    UpdateMetrics,
    update_snapshot_summaries,
)

from pz_core.connectors.api import Context
from pz_core.connectors.files.stores.objects.parallel import several_at_once
from pz_core.connectors.iceberg.catalogs.catalog import WritableCatalog
from pz_core.connectors.iceberg.failures import conflict, unsupported
from pz_core.connectors.iceberg.manifests import LiveFile, entries_of, manifests_of
from pz_core.connectors.iceberg.properties import require_usable_properties
from pz_core.connectors.iceberg.schemas import name_mapping_for
from pz_core.connectors.iceberg.table import Table
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen

# A read fetches every manifest, so this many small ones are joined, as Iceberg's Java writer does.
MOST_SMALL_MANIFESTS = 100
_SMALL_MANIFEST_BYTES = 80_000


class Revision(Frozen, kw_only=True):
    """All that one commit changes."""

    added: Sequence[DataFile] = ()
    removed: Sequence[LiveFile] = ()
    new_schema: Schema | None = None
    summary: Mapping[str, str] = field(default_factory=dict)
    properties: Mapping[str, str] = field(default_factory=dict)


def require_writable(table: Table) -> None:
    version = table.metadata.format_version
    if version > 2:
        message = f"{table.name} has the format version {version}, which pyiceberg cannot write"
        raise unsupported(message, "write to a table of version 2; pz can still read this one")
    require_usable_properties(table)


def write_snapshot(table: Table, revision: Revision) -> Snapshot:
    """Its files are then in place, and no reader knows of them."""
    require_writable(table)
    return _SnapshotWriter(table, revision).write()


def commit_snapshot(
    catalog: WritableCatalog, table: Table, revision: Revision, snapshot: Snapshot, context: Context
) -> None:
    metadata = table.metadata
    requirements: list[update.TableRequirement] = [
        update.AssertTableUUID(uuid=metadata.table_uuid),
        update.AssertRefSnapshotId(ref=MAIN_BRANCH, snapshot_id=metadata.current_snapshot_id),
        update.AssertCurrentSchemaId(current_schema_id=metadata.current_schema_id),
        update.AssertDefaultSpecId(default_spec_id=metadata.default_spec_id),
    ]
    updates: list[update.TableUpdate] = []
    properties = dict(revision.properties)
    if revision.new_schema is not None:
        if mapping := name_mapping_for(revision.new_schema, table):
            properties["schema.name-mapping.default"] = mapping
        last_id = metadata.last_column_id
        requirements.append(update.AssertLastAssignedFieldId(last_assigned_field_id=last_id))
        updates.append(update.AddSchemaUpdate(schema_=revision.new_schema))
        updates.append(update.SetCurrentSchemaUpdate(schema_id=-1))
    # Setting a branch also sets how long it keeps its snapshots.
    main = metadata.refs.get(MAIN_BRANCH)
    retention = main.model_dump(exclude={"snapshot_id", "snapshot_ref_type"}) if main else {}
    updates.append(update.AddSnapshotUpdate(snapshot=snapshot))
    updates.append(
        update.SetSnapshotRefUpdate(
            ref_name=MAIN_BRANCH,
            type=SnapshotRefType.BRANCH,
            snapshot_id=snapshot.snapshot_id,
            **retention,
        )
    )
    if properties:
        updates.append(update.SetPropertiesUpdate(updates=properties))
    committed = catalog.commit(table, requirements, updates, context)
    # A redirect turns the request into one that only loads the table, and succeeds.
    if committed.snapshot_by_id(snapshot.snapshot_id) is None:
        message = f"the catalog accepted a commit to {table.name}, and did not make it"
        hint = "if `endpoint` is redirected, as from http to https, give its final address"
        raise ConnectorError(Code.REFUSED, message, hint)
    # SeaweedFS 4.18 can accept two commits that arrive together, and keep only the second.
    now = catalog.load(table.name, context)
    if now is None or now.metadata.snapshot_by_id(snapshot.snapshot_id) is None:
        raise conflict(table.name)


class _SnapshotWriter:
    def __init__(self, table: Table, revision: Revision) -> None:
        self._table = table
        self._revision = revision
        self._metadata = table.metadata
        self._schema = table.schema if revision.new_schema is None else revision.new_schema
        self._removed = {(each.file.file_path, each.sequence) for each in revision.removed}
        self._id = table.metadata.new_snapshot_id()
        self._locations = load_location_provider(table.metadata.location, table.metadata.properties)

    def write(self) -> Snapshot:
        metadata = self._metadata
        earlier = manifests_of(self._table)
        data, keeps_a_file = self._data_manifests(
            [each for each in earlier if each.content == ManifestContent.DATA]
        )
        # A delete applies only to older files.
        deletes = [
            each for each in earlier if each.content != ManifestContent.DATA and keeps_a_file
        ]
        location = self._locations.new_metadata_location(f"snap-{self._id}-0-{uuid.uuid4()}.avro")
        with write_manifest_list(
            format_version=metadata.format_version,
            output_file=self._table.storage.new_output(location),
            snapshot_id=self._id,
            parent_snapshot_id=metadata.current_snapshot_id,
            sequence_number=metadata.next_sequence_number(),
            avro_compression="deflate",
        ) as writer:
            writer.add_manifests([*data, *deletes])
        return Snapshot(
            snapshot_id=self._id,
            parent_snapshot_id=metadata.current_snapshot_id,
            sequence_number=metadata.next_sequence_number(),
            # The log of snapshots must be in order, whichever writer's clock is behind.
            timestamp_ms=max(time.time_ns() // 10**6, metadata.last_updated_ms),
            manifest_list=location,
            summary=self._summary(has_deletes=bool(deletes)),
            schema_id=self._schema.schema_id,
        )

    def _data_manifests(self, earlier: list[ManifestFile]) -> tuple[list[ManifestFile], bool]:
        """Also says whether any of the table's files stays."""
        touched = {each.manifest for each in self._revision.removed}
        small = [each for each in earlier if each.manifest_length < _SMALL_MANIFEST_BYTES]
        joins = self._metadata.properties.get("commit.manifest-merge.enabled") != "false"
        if joins and len(small) >= MOST_SMALL_MANIFESTS:
            touched.update(each.manifest_path for each in small)
        kept = [each for each in earlier if each.manifest_path not in touched]
        keeps_a_file = bool(kept)

        by_spec: dict[int, list[ManifestEntry]] = defaultdict(list)
        rewritten = [each for each in earlier if each.manifest_path in touched]
        for entries in several_at_once(lambda each: entries_of(each, self._table), rewritten):
            for entry in entries:
                by_spec[entry.data_file.spec_id].append(entry)
                keeps_a_file = keeps_a_file or not self._removes(entry)
        added = {self._metadata.default_spec_id: self._revision.added}
        written = []
        for spec_id, spec in self._metadata.specs().items():
            if by_spec[spec_id] or added.get(spec_id):
                files = added.get(spec_id, ())
                written.append(self._manifest(spec, files, by_spec[spec_id]))
        return [*written, *kept], keeps_a_file

    def _manifest(
        self, spec: PartitionSpec, added: Sequence[DataFile], earlier: Sequence[ManifestEntry]
    ) -> ManifestFile:
        location = self._locations.new_metadata_location(f"{uuid.uuid4()}-m0.avro")
        with write_manifest(
            format_version=self._metadata.format_version,
            spec=spec,
            schema=self._schema_for(spec),
            output_file=self._table.storage.new_output(location),
            snapshot_id=self._id,
            avro_compression="deflate",
        ) as writer:
            for file in added:
                writer.add(ManifestEntry.from_args(data_file=file))
            for entry in earlier:
                if self._removes(entry):
                    writer.delete(entry)
                else:
                    writer.existing(entry)
        return writer.to_manifest_file()

    def _removes(self, entry: ManifestEntry) -> bool:
        return (entry.data_file.file_path, entry.sequence_number or 0) in self._removed

    def _schema_for(self, spec: PartitionSpec) -> Schema:
        """One by which the library gets the types of this spec's partitions right.

        It must have their columns, though they were dropped since. None may be required, since a
        partition that was dropped from a table of version 1 is NULL.
        """
        sources = {each.source_id for each in spec.fields}
        candidates = [self._schema, *reversed(self._metadata.schemas)]
        schema = next((s for s in candidates if sources <= index_by_id(s).keys()), self._schema)
        if not any(each.required and each.field_id in sources for each in schema.fields):
            return schema
        fields = [each.model_copy(update={"required": False}) for each in schema.fields]
        return Schema(*fields, schema_id=schema.schema_id)

    def _summary(self, *, has_deletes: bool) -> Summary:
        revision, metrics = self._revision, UpdateMetrics()
        for file in revision.added:
            metrics.add_file(file)
        for each in revision.removed:
            metrics.remove_file(each.file)
        operation = Operation.APPEND
        if revision.removed:
            operation = Operation.OVERWRITE if revision.added else Operation.DELETE
        parent = self._table.snapshot
        summary = Summary(operation, **metrics.to_dict(), **revision.summary)
        if parent is None or parent.summary is not None:  # Otherwise no total is known.
            summary = update_snapshot_summaries(summary, parent.summary if parent else None)
        if not has_deletes:
            for total in ("delete-files", "position-deletes", "equality-deletes"):
                summary[f"total-{total}"] = "0"
        return summary
