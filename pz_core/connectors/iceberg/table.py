"""A table as its catalog gave it, and the snapshot of it that is to be read."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Self

from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.name_mapping import NameMapping
from pyiceberg.table.snapshots import Snapshot

from pz_core.connectors.api import digest
from pz_core.connectors.iceberg.failures import bad_property, damaged, reason_of
from pz_core.connectors.iceberg.storage import Storage
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen

_EPOCH = datetime.fromtimestamp(0, UTC)
_EXPIRY_HINT = "it may have expired, or be from before the table was made"


class Table(Frozen):
    name: str
    """With its namespace."""
    metadata: TableMetadata
    storage: Storage

    @cached_property
    def schema(self) -> Schema:
        return self.metadata.schema()

    @cached_property
    def snapshot(self) -> Snapshot | None:
        """None if nothing was ever committed."""
        current = self.metadata.current_snapshot_id
        if current is None:
            return None
        snapshot = self.metadata.snapshot_by_id(current)
        if snapshot is None:
            raise damaged(self.name, f"its metadata lacks its own snapshot {current}")
        return snapshot

    @cached_property
    def name_mapping(self) -> NameMapping | None:
        try:
            return self.metadata.name_mapping()
        except ValueError as error:
            reason = f"schema.name-mapping.default: {reason_of(error)}"
            raise bad_property(self.name, reason) from None

    @property
    def shape(self) -> str:
        """Changes if a file would be read otherwise. A rename, for one, makes no snapshot."""
        columns = self.schema.as_struct().model_dump_json()
        return digest([str(self.metadata.table_uuid), columns, str(self.name_mapping)])

    @property
    def version(self) -> str:
        """While this is the same, so are the rows."""
        return f"{self.shape}@{self.metadata.current_snapshot_id}"

    def at_snapshot(self, snapshot_id: int) -> Self:
        """As it was then, with the columns that it had."""
        snapshot = self.metadata.snapshot_by_id(snapshot_id)
        if snapshot is None:
            message = f"{self.name} has no snapshot {snapshot_id}"
            hint = f"{_EXPIRY_HINT}; the current one is {self.metadata.current_snapshot_id}"
            raise ConnectorError(Code.NOT_FOUND, message, hint)
        then = {"current_snapshot_id": snapshot_id}
        if snapshot.schema_id is not None and self.metadata.schema_by_id(snapshot.schema_id):
            then["current_schema_id"] = snapshot.schema_id
        return replace(self, metadata=self.metadata.model_copy(update=then))

    def at_time(self, moment: datetime) -> Self:
        milliseconds = (moment - _EPOCH) // timedelta(milliseconds=1)
        log = self.metadata.snapshot_log
        earlier = [entry for entry in log if entry.timestamp_ms <= milliseconds]
        later = [entry for entry in log if entry.timestamp_ms > milliseconds]
        if not earlier or (later and self._follows_a_gap(later[0].snapshot_id)):
            message = f"{self.name} has no snapshot for {moment}"
            raise ConnectorError(Code.NOT_FOUND, message, _EXPIRY_HINT)
        return self.at_snapshot(earlier[-1].snapshot_id)

    def _follows_a_gap(self, snapshot_id: int) -> bool:
        """Some writers expire a snapshot, and leave the log as if the one before it had lasted."""
        if [entry.snapshot_id for entry in self.metadata.snapshot_log].count(snapshot_id) > 1:
            return False  # The table was rolled back to it.
        snapshot = self.metadata.snapshot_by_id(snapshot_id)
        parent = snapshot.parent_snapshot_id if snapshot else None
        return parent is None or self.metadata.snapshot_by_id(parent) is None
