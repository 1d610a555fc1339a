"""Commits what pyiceberg has no call for, as Iceberg's specification lays it out."""

import json
import struct
import uuid
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import manifest
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestEntry
from pyiceberg.table import update
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.typedef import Record
from pyroaring import BitMap

PATH_ID, POSITION_ID = 2147483546, 2147483545


class _DeleteManifest(manifest.ManifestWriterV2):
    def content(self):
        return manifest.ManifestContent.DELETES


def local(location):
    return Path(location.removeprefix("file://"))


def with_ids(**columns):
    """Arrow's rows, from each column's id and values."""
    arrays = {name: pa.array(values) for name, (_, values) in columns.items()}
    fields = [
        pa.field(name, arrays[name].type, metadata={"PARQUET:field_id": str(number)})
        for name, (number, _) in columns.items()
    ]
    return pa.table(arrays, schema=pa.schema(fields))


def _new_path(table):
    path = local(table.location()) / "data" / uuid.uuid4().hex
    path.parent.mkdir(exist_ok=True)
    return path


def _described(path, count, partition=(), **facts):
    facts = {"content": DataFileContent.DATA, "file_format": FileFormat.PARQUET} | facts
    return DataFile.from_args(
        file_path=f"file://{path}",
        partition=Record(*partition),
        record_count=count,
        file_size_in_bytes=path.stat().st_size,
        **facts,
    )


def data_file(table, rows, partition=(), **facts):
    path = _new_path(table)
    pq.write_table(rows, path)
    return _described(path, len(rows), partition, **facts)


def deletes_by_position(table, file, positions):
    paths = [file.file_path] * len(positions)
    rows = with_ids(file_path=(PATH_ID, paths), pos=(POSITION_ID, positions))
    partition = [file.partition[n] for n in range(len(file.partition))]
    return data_file(table, rows, partition, content=DataFileContent.POSITION_DELETES)


def deletes_by_value(table, rows, ids, partition=()):
    content = DataFileContent.EQUALITY_DELETES
    return data_file(table, rows, partition, content=content, equality_ids=ids)


def deletion_vector(table, file, positions):
    vector = b"\xd1\xd3\x39\x64" + struct.pack("<QI", 1, 0) + BitMap(positions).serialize()
    blob = struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
    about = {"type": "deletion-vector-v1", "fields": [], "offset": 4, "length": len(blob)}
    about |= {"snapshot-id": -1, "sequence-number": -1}
    about["properties"] = {"referenced-data-file": file.file_path}
    footer = json.dumps({"blobs": [about]}).encode()
    path = _new_path(table)
    path.write_bytes(
        b"PFA1" + blob + b"PFA1" + footer + struct.pack("<II", len(footer), 0) + b"PFA1"
    )
    content = DataFileContent.POSITION_DELETES
    return _described(path, len(positions), content=content, file_format=FileFormat.PUFFIN)


def commit(table, *files, spec_id=None):
    """One snapshot that adds these files, whether of rows or of deletes."""
    metadata = table.refresh().metadata
    number, sequence = metadata.new_snapshot_id(), metadata.next_sequence_number()
    spec = table.spec() if spec_id is None else table.specs()[spec_id]
    parent = table.current_snapshot()
    manifests = parent.manifests(table.io) if parent else []

    def output():
        return table.io.new_output(f"{table.location()}/metadata/{uuid.uuid4()}.avro")

    for file in files:
        is_data = file.content == DataFileContent.DATA
        kind = manifest.ManifestWriterV2 if is_data else _DeleteManifest
        with kind(spec, table.schema(), output(), number, "deflate") as writer:
            writer.add(ManifestEntry.from_args(data_file=file))
        manifests.append(writer.to_manifest_file())
    listed, parent_id = output(), metadata.current_snapshot_id
    with manifest.write_manifest_list(2, listed, number, parent_id, sequence, "deflate") as writer:
        writer.add_manifests(manifests)
    snapshot = Snapshot(
        snapshot_id=number,
        parent_snapshot_id=parent_id,
        sequence_number=sequence,
        manifest_list=listed.location,
        summary=Summary(Operation.OVERWRITE),
        schema_id=metadata.current_schema_id,
    )
    moved = update.SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=number)
    table.catalog.commit_table(table, (), (update.AddSnapshotUpdate(snapshot=snapshot), moved))
    table.refresh()


def edit_metadata(table, change):
    """Call `change` with the JSON of the table's present metadata file, and keep what it leaves."""
    path = local(table.refresh().metadata_location)
    metadata = json.loads(path.read_text())
    change(metadata)
    path.write_text(json.dumps(metadata))
