"""Tables that other programs have made, and have changed since."""

import math
import shutil
import struct
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest
from pyiceberg import transforms, types
from pyiceberg.manifest import FileFormat
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.types import NestedField

from pz_core.connectors.api import Bounds
from support import iceberg_files as files
from support.iceberg_files import with_ids
from support.lakes import AS_TEXTS, Direct, failure
from support.mirrors import MIRROR, fetched, loaded_in_full, mirror_of
from support.places import Trial
from support.tables import values

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("postgres")]

ID, NOTE = NestedField(1, "id", "long"), NestedField(2, "note", "string")
BY_NOTE = PartitionSpec(PartitionField(2, 1000, transforms.IdentityTransform(), "note"))


def rows(ids, note):
    return with_ids(id=(1, ids), note=(2, [note] * len(ids)))


def test_columns_go_by_their_ids_through_renames_drops_and_promotions(lake, on_lake):
    on_lake.write(
        "select 1 as id, 'first' as a, 'second' as b, 'gone' as c, 1.5::float as f, "
        "[{'x': 1, 'y': 2}, null] as l, map {'k': {'x': 3}} as m "
        "union all select 2, null, null, null, null, null, null"
    )
    first = lake.table().current_snapshot().snapshot_id
    with lake.table().update_schema() as change:
        change.rename_column("a", "was a").rename_column("l.x", "z").delete_column("l.y")
        change.delete_column("c").update_column("id", types.LongType())
        change.update_column("f", types.DoubleType()).add_column(("m", "w"), types.DateType())
    with lake.table().update_schema() as change:
        change.rename_column("b", "a").add_column("c", types.StringType())
    untouched = (2, None, None, None, None, None, None)
    nested = [{"z": 1}, None], {"k": {"x": 3, "w": None}}
    assert on_lake.read() == [(1, "first", "second", 1.5, *nested, None), untouched]
    assert on_lake.read("c", version=first) == [("gone",), (None,)]
    assert on_lake.read("id", bounds=Bounds(column="ID", lower=3)) == []

    on_lake.write("select 1 as id, 'new' as c", "merge", keys="id")
    assert on_lake.read() == [(1, "first", "second", 1.5, *nested, "new"), untouched]


def test_files_from_hive_go_by_the_name_mapping_and_their_partition(lake, on_lake):
    point = types.ListType(4, types.StructType(NestedField(5, "x", "long")), False)
    table = lake.create(Schema(ID, NOTE, NestedField(3, "l", point)), partition_spec=BY_NOTE)
    bare = pa.table({"l": [[{"x": 7}], None], "id": pa.array([1, 2], pa.int16())})
    files.commit(table, files.data_file(table, bare, ["p"]))
    assert failure(on_lake.read).code == "PZ0106"
    mapping = table.schema().name_mapping.model_dump_json()
    table.transaction().set_properties(
        {"schema.name-mapping.default": mapping}
    ).commit_transaction()
    assert on_lake.read() == [(1, "p", [{"x": 7}]), (2, "p", None)]
    assert on_lake.read(columns={"note": "text"}) == [("p",), ("p",)]

    on_lake.write("select 3 as id, 'q' as note, 1 as added", schema_policy="additive")
    assert "added" in lake.table().properties["schema.name-mapping.default"]
    no_ids = pa.table({"file_path": ["any"], "pos": [0]})
    files.commit(table, files.data_file(table, no_ids, ["p"], content=1))
    assert "lacks a column" in failure(on_lake.read).message


def test_deletes_apply_to_older_rows_of_their_partition_and_stay_applied(lake, on_lake, tmp_path):
    table = lake.create(Schema(ID, NOTE, NestedField(3, "spare", "long")))
    unpartitioned = table.spec().spec_id
    table.update_spec().add_identity("note").commit()
    a = files.data_file(table, rows([1, 2, 3, 4, None, 6], "a"), ["a"])
    b = with_ids(id=(1, [1, 2, 6, 7]), note=(2, ["b"] * 4), spare=(3, [0, 0, 0, 9]))
    files.commit(table, a, files.data_file(table, b, ["b"]))
    mirrored = mirror_of(Trial(tmp_path / "project", lake)).read_with(MIRROR)
    mirrored.refresh()

    files.commit(
        table,
        files.deletes_by_position(table, a, [0]),
        files.deletes_by_value(table, rows([2, None], "other"), [1], ["a"]),
        files.data_file(table, rows([2], "a"), ["a"]),
    )
    assert fetched(mirrored.refresh()) == (4, 0, 0, 2)
    everywhere = files.deletes_by_value(table, with_ids(id=(1, [6])), [1])
    by_spare = files.deletes_by_value(table, with_ids(spare=(3, [9])), [3])
    files.commit(table, everywhere, by_spare, spec_id=unpartitioned)
    table.update_schema().delete_column("spare").commit()
    left = [(1, "b"), (2, "a"), (2, "b"), (3, "a"), (4, "a")]
    assert on_lake.read() == left
    assert on_lake.read(columns={"note": "text"}) == sorted((note,) for _, note in left)
    assert loaded_in_full(mirrored.refresh())

    merged = on_lake.write(values((3, "c"), (6, "a")), "merge", keys="id")
    assert (merged.inserted, merged.updated) == (1, 1)
    assert on_lake.read() == [*left[:3], (3, "c"), (4, "a"), (6, "a")]
    assert [fetched(mirrored.refresh()) for _ in range(2)] == [(3, 2, 0, 1), (0, 0, 0, 0)]
    on_lake.write(values((6, "a")), "replace")
    assert lake.table().scan().to_arrow().to_pylist() == [{"id": 6, "note": "a"}]


def test_version_3_is_read_and_not_written(lake, on_lake):
    table = lake.create(Schema(ID, NestedField(2, "at", "timestamp")))
    times = pa.array([1, 2, 3], pa.timestamp("ns"))
    file = files.data_file(table, with_ids(id=(1, [1, 2, 3]), at=(2, times)))
    files.commit(table, file)
    assert failure(on_lake.read).code == "PZ0332"  # Its type has no nanoseconds yet.
    files.commit(table, files.deletion_vector(table, file, [1]))

    def upgrade(metadata):
        metadata |= {"format-version": 3, "next-row-id": 3}
        fields = metadata["schemas"][0]["fields"]
        fields[1]["type"] = "timestamp_ns"
        defaults = {"date": "2026-01-02", "uuid": str(UUID(int=1)), "decimal(3, 1)": "1.5"}
        for number, (type_, default) in enumerate((defaults | {"unknown": None}).items(), 3):
            field = {"id": number, "name": f"c{number}", "type": type_, "required": False}
            fields.append(field | {"initial-default": default})

    files.edit_metadata(table, upgrade)
    defaults = date(2026, 1, 2), UUID(int=1), Decimal("1.5"), None
    assert on_lake.read('id, epoch_ns("at"), c3, c4, c5, c6') == [(n, n, *defaults) for n in (1, 3)]
    assert "format version 3" in failure(on_lake.write, "select 4 as id").message

    files.edit_metadata(table, lambda m: m["schemas"][0]["fields"][-1].update(type="variant"))
    assert "variant" in failure(on_lake.read).message


def test_version_1_is_written_also_once_a_partition_was_dropped(lake, on_lake):
    schema = Schema(ID, NestedField(2, "note", "string", required=True))
    table = lake.create(schema, partition_spec=BY_NOTE, properties={"format-version": "1"})
    on_lake.write(values((1, "a"), (2, "a"), (3, "b")))
    table.refresh().update_spec().remove_field("note").commit()
    on_lake.write(values((2, "B"), (4, "d")), "merge", keys="id")
    assert on_lake.read() == [(1, "a"), (2, "B"), (3, "b"), (4, "d")]
    assert (table.refresh().format_version, len(table.scan().to_arrow())) == (1, 4)


# The hashes are those that the specification gives as examples.
PARTITIONS = [
    ("long", "bucket[1000]", "34", 2017239379 % 1000),
    ("decimal(4,2)", "bucket[1000]", "14.20", (-500754589 & 0x7FFFFFFF) % 1000),
    ("date", "bucket[1000]", "date '2017-11-16'", (-653330422 & 0x7FFFFFFF) % 1000),
    ("time", "bucket[1000]", "time '22:31:08'", (-662762989 & 0x7FFFFFFF) % 1000),
    ("string", "bucket[1000]", "'iceberg'", 1210000089 % 1000),
    ("uuid", "bucket[1000]", "'f79c3e09-677c-4bbd-a479-3f349cb785e7'::uuid", 1488055340 % 1000),
    ("int", "truncate[10]", "-1", -10),
    ("string", "truncate[2]", "'é😀c'", "é😀"),
    ("decimal(4,2)", "truncate[50]", "10.65", Decimal("10.50")),
    ("date", "year", "date '1969-12-31'", -1),
    ("timestamp", "month", "timestamp '1969-12-31 23:59:59.999999'", -1),
    ("timestamptz", "day", "timestamptz '1970-01-01 01:00:00+02'", -1),
    ("timestamp", "hour", "timestamp '1970-01-02 01:59:59'", 25),
    ("string", "identity", "''", ""),
    ("boolean", "identity", "false", False),
    ("binary", "identity", r"'\xFF'::blob", b"\xff"),
    ("uuid", "identity", f"'{UUID(int=1)}'::uuid", UUID(int=1).bytes),
    ("timestamptz", "identity", "timestamptz '1970-01-01 00:00:01+00'", 10**6),
    ("long", "void", "1", None),
]


def test_rows_go_into_the_partitions_that_the_specification_names(lake, on_lake):
    cases = dict(enumerate(PARTITIONS, 3))
    inner = [NestedField(100 + n, f"c{n}", type_) for n, (type_, *_) in cases.items()]
    spec = [PartitionField(100 + n, 1000 + n, way, f"p {n}") for n, (_, way, *_) in cases.items()]
    schema = Schema(ID, NestedField(2, "s", types.StructType(*inner)))
    lake.create(schema, partition_spec=PartitionSpec(*spec))
    given = ", ".join(f"c{n}: {value}" for n, (_, _, value, _) in cases.items())
    query = f"select range as id, if(range % 2 = 0, {{ {given} }}, null) as s from range(4)"
    on_lake.write(query)
    on_lake.write(f"{query} where id = 2", "merge", keys="id", on_delete="delete")
    on_lake.write(f"{query} where id <> 2")

    def partition_of(file):
        parts = (file.partition[n] for n in range(len(cases)))
        return tuple(part.bytes if isinstance(part, UUID) else part for part in parts)

    found = [(partition_of(t.file), t.file.record_count) for t in lake.table().scan().plan_files()]
    expected = tuple(value for *_, value in PARTITIONS)
    assert sorted(found, key=repr) == sorted(
        [(expected, 1), (expected, 1), ((None,) * len(cases), 2)], key=repr
    )
    assert on_lake.read(AS_TEXTS) == on_lake.texts(query)


def test_a_window_and_a_merge_reach_the_files_of_an_earlier_partitioning(lake, on_lake):
    table = lake.create(Schema(ID, NestedField(2, "x", "double"), NestedField(3, "day", "date")))
    table.update_spec().add_identity("x").commit()
    on_lake.write(
        "select unnest([1, 2, 3, 4]) as id, unnest(['nan', 'nan', '0', '-0']::double[]) as x, "
        "date '2026-01-01' + id::int as day"
    )
    partitions = [task.file.partition[0] for task in lake.table().scan().plan_files()]
    assert sorted(map(repr, partitions)) == ["-0.0", "0.0", "nan"]
    with table.refresh().update_spec() as change:
        change.remove_field("x").add_field("day", transforms.MonthTransform())

    changes = on_lake.write("select 'nan'::double as x, 9 as id", "merge", keys="x")
    assert (changes.inserted, changes.updated) == (0, 1)
    table.refresh().update_schema().delete_column("x").commit()
    window = Bounds(column="day", lower=date(2026, 1, 3), upper=date(2026, 1, 4))
    on_lake.write("select 7 as id, date '2026-01-03' as day", "replace", window=window)
    assert on_lake.read("id, day(day)") == [(4, 5), (7, 3), (9, 2)]


def test_a_partition_by_a_double_keeps_all_its_digits(lake, on_lake):
    by_x = PartitionSpec(PartitionField(2, 1000, transforms.IdentityTransform(), "x"))
    table = lake.create(Schema(ID, NestedField(2, "x", "double")), partition_spec=by_x)
    near = 2.0**24  # In 32 bits, it equals the next whole number.
    files.commit(table, files.data_file(table, with_ids(id=(1, [1])), [0.1]))
    on_lake.write(f"select unnest([2, 2, 3]) as id, unnest([0, 1, 2]) + {near}::double as x")
    on_lake.write("select 3 as id, 0.5::double as x", "merge", keys="id")  # Rewrites the manifest.
    files.commit(table, files.deletes_by_value(table, with_ids(id=(1, [2])), [1], [near]))
    assert on_lake.read() == [(1, 0.1), (2, near + 1), (3, 0.5)]


def test_a_value_whose_partition_would_overflow_is_refused(lake, on_lake):
    spec = PartitionSpec(PartitionField(1, 1000, transforms.TruncateTransform(10), "p"))
    for name, least in {"int": -(2**31), "long": -(2**63), "decimal(2,0)": -99}.items():
        lake.create(Schema(NestedField(1, "id", name)), name, partition_spec=spec)
        assert failure(on_lake.write, f"select {least} as id", entity=name).code == "PZ0332"


def test_a_date_that_has_become_a_timestamp_is_read_within_bounds(lake, on_lake):
    def widen(metadata):
        metadata |= {"format-version": 3, "next-row-id": 1, "current-schema-id": 1}
        field = metadata["schemas"][0]["fields"][0] | {"type": "timestamp"}
        metadata["schemas"].append({"type": "struct", "schema-id": 1, "fields": [field]})

    on_lake.write("select date '2026-01-05' as day")
    files.edit_metadata(lake.table(), widen)
    since = Bounds(column="day", lower=datetime(2026, 1, 1, tzinfo=UTC))
    assert on_lake.read("day(day)", bounds=since) == [(5,)]


def test_a_tables_properties_are_followed_or_named_in_an_error(lake, on_lake):
    query = "select 'private' as \"a b\""
    table = lake.create(Schema(NestedField(1, "a b", "string")))

    def set_only(key, value):
        files.edit_metadata(table, lambda metadata: metadata.update(properties={key: value}))

    for key, value in {
        "write.target-file-size-bytes": "128MB",
        "write.object-storage.enabled": "maybe",
        "write.py-location-provider.impl": "no.Such",
    }.items():
        set_only(key, value)
        assert key in failure(on_lake.write, query).message
    set_only("schema.name-mapping.default", "{")
    assert "name-mapping" in failure(on_lake.read).message
    set_only("write.metadata.metrics.default", "some")
    assert "some" in failure(on_lake.write, query).message
    set_only("write.metadata.metrics.column.a b", "none")
    on_lake.write(query)
    assert [task.file.lower_bounds for task in lake.table().scan().plan_files()] == [{}]


def test_required_and_identifier_fields_and_fixed_lengths_hold(lake, on_lake):
    inner = types.StructType(NestedField(5, "x", "int", required=True))
    schema = Schema(
        NestedField(1, "id", "int", required=True, doc="the key"),
        NestedField(2, "l", types.ListType(4, inner, element_required=False)),
        NestedField(3, "code", types.FixedType(2)),
        NestedField(6, "m", types.MapType(7, types.StringType(), 8, types.LongType(), True)),
        identifier_field_ids=[1],
    )
    lake.create(schema)
    on_lake.write("select 1 as id, [{'x': 1}, null] as l, 'ab'::blob as code, map {'k': 1} as m")
    on_lake.write("select 1 as id, null as m", "merge", keys="id")
    for query, name in {
        "select 'cd'::blob as code": "'id'",
        "select 2 as id, [{'x': null::int}] as l": "'l.element.x'",
        "select 2 as id, map {'k': null::int} as m": "'m.value'",
        "select 2 as id, 'abc'::blob as code": "'code'",
    }.items():
        assert name in failure(on_lake.write, query).message
    follow = {"strategy": "replace", "schema_policy": "follow"}
    assert "identifier field 'id'" in failure(on_lake.write, "select 'a' as id", **follow).message
    assert on_lake.read() == [(1, [{"x": 1}, None], b"ab", None)]

    on_lake.write("select 5000000000 as id", **follow)
    widened = NestedField(1, "id", "long", required=True, doc="the key")
    assert lake.table().schema() == Schema(widened, identifier_field_ids=[1])


def test_a_file_that_is_lost_damaged_or_foreign_is_never_fewer_rows(lake, on_lake):
    on_lake.write("select range as id from range(3)")
    table = lake.table()
    snapshot = table.current_snapshot()
    [manifest], [data] = snapshot.manifests(table.io), lake.data_files()
    for location in table.metadata_location, snapshot.manifest_list, manifest.manifest_path, data:
        path = files.local(location)
        whole = path.read_bytes()
        end_of_header = whole.index(whole[-16:]) + 16  # An Avro file's last bytes end that too.
        for length in (end_of_header, end_of_header + 1) if "avro" in location else (-30,):
            path.write_bytes(whole[:length])
            assert failure(on_lake.read).code in ("PZ0363", "PZ0313")
        path.unlink()
        assert failure(on_lake.read).code == "PZ0363"
        path.write_bytes(whole)
    shutil.copy(files.local(files.data_file(table, rows([1], "a")).file_path), path)
    assert "should have 3" in failure(on_lake.read).message

    on_lake.write("select 1 as id", "replace")
    files.commit(table, files.data_file(table, rows([1], "a"), file_format=FileFormat.ORC))
    assert "ORC" in failure(on_lake.read).message
    table.update_schema().add_column("ID", types.LongType()).commit()
    assert "twice" in failure(on_lake.read).message


def test_a_time_is_the_snapshot_that_was_current_or_none(lake, on_lake):
    for number in range(3):
        on_lake.write(f"select {number} as id", "replace")
    table = lake.table()
    epoch = datetime.fromtimestamp(0, UTC)
    times = [epoch + timedelta(milliseconds=entry.timestamp_ms) for entry in table.history()]
    assert [on_lake.read(timestamp=str(time)) for time in times] == [[(0,)], [(1,)], [(2,)]]
    expired = table.history()[1].snapshot_id
    table.maintenance.expire_snapshots().by_id(expired).commit()
    for how in {"timestamp": times[1]}, {"timestamp": "2001-01-01"}, {"version": expired}:
        assert failure(on_lake.read, **how).code == "PZ0312"


def test_a_folder_with_no_catalog_is_read_by_its_version_hint(lake, on_lake, tmp_path):
    folder = lake.folder / "default/t/metadata"
    for number in (1, 2):
        on_lake.write(f"select {number} as id")
        current = files.local(lake.table().metadata_location)
        shutil.copy(current, folder / f"v{number}.metadata.json")
    bare = Direct({"connector": "iceberg", "catalog": "files", "root": "lake"}, tmp_path)
    assert "metadata_version" in failure(bare.read).hint
    assert bare.read(metadata_version=1) == [(1,)]
    assert bare.read(metadata_version=current.name.removesuffix(".metadata.json")) == [(1,), (2,)]
    (folder / "version-hint.text").write_text("1\n")  # Its writer died before it could write 2.
    assert bare.read() == [(1,), (2,)]
    assert failure(bare.write, "select 3 as id").code == "PZ0324"
    assert failure(on_lake.read, metadata_version=1).code == "PZ0301"


def test_the_bounds_of_a_file_leave_out_nan_and_never_hide_a_long_text(lake, on_lake):
    on_lake.write(
        "select ['nan', '1.5', '-2'][range % 3 + 1]::double as x, "
        "if(range < 1100000, 'a', repeat('z', 5000)) as note from range(1100001)"
    )
    [task] = lake.table().scan().plan_files()
    bounds = task.file.lower_bounds, task.file.upper_bounds
    assert [struct.unpack("<d", each[1]) for each in bounds] == [(-2,), (1.5,)]
    assert task.file.upper_bounds.get(2, b"{") > b"z"
    [(greatest, count)] = on_lake.read("max(x), count(*)", bounds=Bounds(column="x", lower=2))
    assert (math.isnan(greatest), count) == (True, 1100001)
