"""Stages a table's delete files, and says in SQL which rows they leave.

The library refuses deletes by value, and holds all those by position in memory.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack

import pyarrow as pa
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.types import LongType, NestedField, StringType

from pz_core.connectors.api import Stage
from pz_core.connectors.iceberg.failures import parsing, unsupported
from pz_core.connectors.iceberg.manifests import DeleteFile
from pz_core.connectors.iceberg.projection import Projection
from pz_core.connectors.iceberg.streams import streams_of
from pz_core.connectors.iceberg.table import Table
from pz_core.connectors.values.arrow_batches import as_view, chunks

# The ids are those that Iceberg reserves.
_PATH_AND_POSITION = (
    NestedField(2147483546, "file_path", StringType(), required=False),
    NestedField(2147483545, "pos", LongType(), required=False),
)


def column_of(field: NestedField) -> str:
    """Its name in a batch. The field's own is not unique, once a dropped one is needed."""
    return f"c{field.field_id}"


class Deletes:
    def __init__(self, files: Iterable[DeleteFile], table: Table) -> None:
        self._table = table
        self._by_position: list[DeleteFile] = []
        self._by_value: dict[tuple[NestedField, ...], list[DeleteFile]] = defaultdict(list)
        for delete in {each.file.file_path: each for each in files}.values():
            if delete.file.content == DataFileContent.POSITION_DELETES:
                self._by_position.append(delete)
            else:
                self._by_value[self._compared_fields(delete)].append(delete)

    @property
    def compared(self) -> list[NestedField]:
        """The columns by which rows are deleted."""
        return list({field: None for fields in self._by_value for field in fields})

    def _compared_fields(self, delete: DeleteFile) -> tuple[NestedField, ...]:
        """A delete still holds after its column was dropped."""
        schemas = [*self._table.metadata.schemas, self._table.schema]
        known = {field.field_id: field for schema in schemas for field in schema.fields}
        ids = delete.file.equality_ids
        if not ids or not known.keys() >= set(ids):
            message = f"{delete.file.file_path} deletes by a nested field, which is not supported"
            raise unsupported(message, "compact the table, which applies its deletes")
        return tuple(known[number] for number in sorted(ids))

    def survival(self, stage: Stage, cleanup: ExitStack) -> str:
        """A condition on a row `_t`, from the file `_f`. It is good until the `cleanup`.

        The row has its `position`, and the file its `path`, `sequence` and `part`.
        """
        conditions = ["true"]
        if self._by_position:
            deletes = _staged(self._positions(), stage, cleanup)
            path, position = map(column_of, _PATH_AND_POSITION)
            same = f"_d.{path} = _f.path AND _d.{position} = _t.position"
            conditions += _none_among(deletes, f"{same} AND _d.sequence >= _f.sequence")
        for fields, files in self._by_value.items():
            deletes = _staged(self._batches(fields, files), stage, cleanup)
            same = " AND ".join(
                f"_d.{name} IS NOT DISTINCT FROM _t.{name}" for name in map(column_of, fields)
            )
            applies = "_d.sequence > _f.sequence AND (_d.part IS NULL OR _d.part = _f.part)"
            conditions += _none_among(deletes, f"{same} AND {applies}")
        return " AND ".join(conditions)

    def _positions(self) -> Iterator[pa.RecordBatch]:
        vectors = [d for d in self._by_position if d.file.file_format == FileFormat.PUFFIN]
        listed = [d for d in self._by_position if d.file.file_format != FileFormat.PUFFIN]
        yield from self._batches(_PATH_AND_POSITION, listed)
        for delete in vectors:
            with parsing(delete.file.file_path):
                puffin = PuffinFile(self._table.storage.read(delete.file.file_path))
                for vector in deletion_vectors_from_puffin_file(puffin):
                    positions = vector.to_vector().cast(pa.int64()).combine_chunks()
                    path = pa.scalar(vector.referenced_data_file, pa.large_string())
                    columns = [pa.repeat(path, len(positions)), positions]
                    yield _batch(_PATH_AND_POSITION, columns, delete)

    def _batches(
        self, fields: Sequence[NestedField], deletes: Sequence[DeleteFile]
    ) -> Iterator[pa.RecordBatch]:
        projection = Projection(fields, self._table)
        streams = streams_of([delete.file for delete in deletes], self._table.storage)
        for delete, stream in zip(deletes, streams, strict=True):
            for _, columns in projection.read(delete.file, stream):
                yield _batch(fields, columns, delete)


def _batch(
    fields: Sequence[NestedField], columns: Sequence[pa.Array], delete: DeleteFile
) -> pa.RecordBatch:
    length = len(columns[0])
    named = dict(zip(map(column_of, fields), columns, strict=True))
    named["sequence"] = pa.repeat(pa.scalar(delete.sequence, pa.int64()), length)
    named["part"] = pa.repeat(pa.scalar(delete.partition, pa.string()), length)
    return pa.RecordBatch.from_pydict(named)


def _none_among(deletes: str | None, condition: str) -> list[str]:
    return [f"NOT EXISTS (FROM {deletes} AS _d WHERE {condition})"] if deletes else []


def _staged(batches: Iterable[pa.RecordBatch], stage: Stage, cleanup: ExitStack) -> str | None:
    return stage_batches(batches, cleanup.enter_context(stage.aside()))


def stage_batches(batches: Iterable[pa.RecordBatch], stage: Stage) -> str | None:
    """Create the stage's relation from them, and return its name. None if there are none."""
    relation = None
    for chunk in chunks(batches, stage):
        with as_view(stage.db, chunk) as view:
            if relation:
                stage.db.execute(f"INSERT INTO {relation} FROM {view}")
            else:
                relation = stage.relation
                stage.db.execute(f"CREATE TEMP TABLE {relation} AS FROM {view}")
    return relation
