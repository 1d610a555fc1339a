"""The TPC-H orders, moved between Postgres and Parquet."""

import subprocess
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import duckdb

from benchmarks.environments import PZ
from benchmarks.postgres_server import Postgres, StartPostgres
from benchmarks.projects import pz_files
from benchmarks.tpch import scaled, tables
from benchmarks.workload import Bench, Contender, Target, Workload, write_files

ORDERS = """(
    o_orderkey bigint, o_custkey bigint, o_orderstatus text, o_totalprice numeric(15,2),
    o_orderdate date, o_orderpriority text, o_clerk text, o_shippriority integer, o_comment text
)"""

_ADBC_READ = """\
import pyarrow.parquet as pq
from adbc_driver_postgresql import dbapi

with dbapi.connect({url!r}) as db, db.cursor() as cursor:
    cursor.execute("SELECT * FROM orders")
    batches = cursor.fetch_record_batch()
    with pq.ParquetWriter("out/orders.parquet", batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
"""

_ADBC_WRITE = """\
import pyarrow as pa
import pyarrow.parquet as pq
from adbc_driver_postgresql import dbapi

file = pq.ParquetFile({path!r})
batches = pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())
with dbapi.connect({url!r}) as db, db.cursor() as cursor:
    cursor.adbc_ingest("orders", batches, db_schema_name="bare")
    db.commit()
"""

_DLT_READ = """\
from pathlib import Path

import dlt
from dlt.sources.sql_database import sql_table

options = dict(conn={url!r})
orders = sql_table({reflected!r}, "orders", backend="connectorx", backend_kwargs=options)
lake = dlt.destinations.filesystem(str(Path("out").resolve()))
pipeline = dlt.pipeline("bench", pipelines_dir="state", destination=lake, dataset_name="lake")
pipeline.run(orders, loader_file_format="parquet", write_disposition="replace")
"""

# Arrow batches skip dlt's row-by-row normalizer, and Parquet load files go in through ADBC.
_DLT_WRITE = """\
import dlt
import pyarrow.parquet as pq

batches = pq.ParquetFile({path!r}).iter_batches()
database = dlt.destinations.postgres({url!r})
pipeline = dlt.pipeline("bench", pipelines_dir="state", destination=database, dataset_name="dlt")
orders = dlt.resource(batches, name="orders", write_disposition="replace")
pipeline.run(orders, loader_file_format="parquet")
"""


def postgres_to_parquet(bench: Bench, start: StartPostgres) -> Workload:
    server, scale = start(), scaled(bench, 1)
    _fill(bench, server, scale)
    bare = script_contender(bench, "bare", _ADBC_READ.format(url=server.url))
    reflected = server.url.replace("postgresql:", "postgresql+psycopg2:")
    return Workload(
        f"{1_500_000 * scale:,.0f} rows, Postgres to Parquet",
        [
            pz_to_parquet(bench, server.pz_connection),
            _writing(bare, "orders"),
            dlt_to_parquet(bench, server.url, reflected),
        ],
        [Target("pz", ["dlt"], 1 / 1.6)],
    )


def parquet_to_postgres(bench: Bench, start: StartPostgres) -> Workload:
    server, scale = start(), scaled(bench, 1)
    path = orders_in_parquet(bench, scale)
    ours = pz_from_parquet(bench, path, server.pz_connection, "pz.orders")
    bare = script_contender(bench, "bare", _ADBC_WRITE.format(url=server.url, path=str(path)))
    dlt = script_contender(bench, "dlt", _DLT_WRITE.format(url=server.url, path=str(path)))
    return Workload(
        f"{1_500_000 * scale:,.0f} rows, Parquet to Postgres",
        [_in_own_schema(contender, server) for contender in (ours, bare, dlt)],
        [Target("pz", ["bare"], 1.15)],
    )


def growth(bench: Bench, start: StartPostgres) -> Workload:
    """Each way, with the store off and on, for some rows and for four times as many."""
    contenders = []
    for size, scale in (("base", scaled(bench, 1)), ("fourfold", scaled(bench, 4))):
        server = start()
        _fill(bench, server, scale)
        path = orders_in_parquet(bench, scale)
        write = pz_from_parquet(bench, path, server.pz_connection, "pz.orders", f"write-{size}")
        stored = pz_to_parquet(bench, server.pz_connection, f"stored-{size}")
        with (stored.folder / "project.yml").open("a", encoding="utf-8") as settings:
            settings.write("store: on\n")
        contenders += [
            pz_to_parquet(bench, server.pz_connection, f"read-{size}"),
            stored,
            _in_own_schema(write, server),
        ]
    return Workload(
        "moving four times the rows between Postgres and Parquet",
        contenders,
        [
            Target(f"pz {way}-fourfold", [f"pz {way}-base"], 1.2, "memory")
            for way in ("read", "stored", "write")
        ],
        warm_up=False,
    )


def _fill(bench: Bench, server: Postgres, scale: float) -> None:
    path = tables(bench, "csv", scale, ["orders"])["orders"]
    fill = f"\\copy orders FROM '{path}' CSV HEADER"
    subprocess.run(server.psql(f"CREATE TABLE orders {ORDERS}", fill, "VACUUM ANALYZE"), check=True)


def orders_in_parquet(bench: Bench, scale: float) -> Path:
    path = bench.folder / f"data-{scale:g}/orders.parquet"
    path.parent.mkdir(parents=True)
    # Written again because the generator marks text as string_view, which dlt refuses.
    generated = tables(bench, "parquet", scale, ["orders"])["orders"]
    duckdb.read_parquet(str(generated)).write_parquet(str(path))
    return path


def _in_own_schema(contender: Contender, server: Postgres) -> Contender:
    schema, export = contender.tool, contender.folder / "out/orders.csv"
    return replace(
        contender,
        # The checkpoint keeps one tool from paying for the pages that another left dirty.
        before=[server.psql(f"CREATE SCHEMA {schema}", "CHECKPOINT")],
        after=[
            server.psql(
                f"\\copy {schema}.orders TO '{export}' CSV HEADER", f"DROP SCHEMA {schema} CASCADE"
            )
        ],
        outputs={"orders": f"FROM '{export}'"},
    )


def pz_to_parquet(bench: Bench, database: Mapping[str, object], variant: str = "") -> Contender:
    connections = {"db": database, "lake": {"connector": "localfiles", "root": "out"}}
    sink, source = "sink('lake', 'orders', strategy: 'replace')", "source('db', 'orders')"
    return _writing(_pz(bench, connections, sink, source, variant), "orders/*")


def pz_from_parquet(
    bench: Bench, path: Path, database: Mapping[str, object], table: str, variant: str = ""
) -> Contender:
    connections = {"db": database, "raw": {"connector": "localfiles", "root": str(path.parent)}}
    sink = f"sink('db', '{table}', strategy: 'replace')"
    return _pz(bench, connections, sink, "source('raw', 'orders', format: 'parquet')", variant)


def dlt_to_parquet(bench: Bench, url: str, reflected: str) -> Contender:
    """connectorx reads the rows at `url`, and SQLAlchemy the columns at `reflected`."""
    script = _DLT_READ.format(url=url, reflected=reflected)
    return _writing(script_contender(bench, "dlt", script), "lake/orders/*")


def _writing(contender: Contender, name: str) -> Contender:
    return replace(contender, outputs={"orders": f"FROM '{contender.folder}/out/{name}.parquet'"})


def _pz(
    bench: Bench, connections: Mapping[str, object], sink: str, source: str, variant: str
) -> Contender:
    folder = bench.folder / (f"pz-{variant}" if variant else "pz")
    sql = "INSERT INTO {{ " + sink + " }}\nSELECT * FROM {{ " + source + " }}"
    write_files(folder, pz_files(connections) | {"pipelines/moved.sql": sql})
    return Contender(
        tool="pz", variant=variant, folder=folder, commands=[[PZ, "run"]], scratch=[".pz"]
    )


def script_contender(bench: Bench, tool: str, script: str, case: str = "") -> Contender:
    folder = bench.folder / (f"{tool}-{case}" if case else tool)
    write_files(folder, {"run.py": script})
    return Contender(
        tool=tool,
        case=case,
        folder=folder,
        commands=[[bench.program(tool, "python"), "run.py"]],
        scratch=["state"],
        env={"DLT_DATA_DIR": str(folder / "state")},
    )
