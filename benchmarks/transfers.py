"""The TPC-H orders, moved between Postgres and Parquet."""

import subprocess
from collections.abc import Mapping
from dataclasses import replace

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

url = {url!r}
reflected = url.replace("postgresql:", "postgresql+psycopg2:")
orders = sql_table(reflected, "orders", backend="connectorx", backend_kwargs=dict(conn=url))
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
    path = tables(bench, "csv", scale, ["orders"])["orders"]
    fill = f"\\copy orders FROM '{path}' CSV HEADER"
    subprocess.run(server.psql(f"CREATE TABLE orders {ORDERS}", fill, "VACUUM ANALYZE"), check=True)
    sink = "{{ sink('lake', 'orders', strategy: 'replace') }}"
    ours = _pz(
        bench,
        {"db": server.pz_connection, "lake": {"connector": "localfiles", "root": "out"}},
        f"INSERT INTO {sink}\nSELECT * FROM " + "{{ source('db', 'orders') }}",
    )
    bare = script_contender(bench, "bare", _ADBC_READ.format(url=server.url))
    dlt = script_contender(bench, "dlt", _DLT_READ.format(url=server.url))
    written = [(ours, "orders/*"), (bare, "orders"), (dlt, "lake/orders/*")]
    return Workload(
        f"{1_500_000 * scale:,.0f} rows, Postgres to Parquet",
        [
            replace(contender, outputs={"orders": f"FROM '{contender.folder}/out/{name}.parquet'"})
            for contender, name in written
        ],
        [Target("pz", ["dlt"], 1 / 1.4)],
    )


def parquet_to_postgres(bench: Bench, start: StartPostgres) -> Workload:
    server, scale = start(), scaled(bench, 1)
    path = bench.folder / "data/orders.parquet"
    path.parent.mkdir(parents=True)
    # Written again because the generator marks text as string_view, which dlt refuses.
    generated = tables(bench, "parquet", scale, ["orders"])["orders"]
    duckdb.read_parquet(str(generated)).write_parquet(str(path))
    sink = "{{ sink('db', 'pz.orders', strategy: 'replace') }}"
    ours = _pz(
        bench,
        {"db": server.pz_connection, "raw": {"connector": "localfiles", "root": str(path.parent)}},
        f"INSERT INTO {sink}\nSELECT * FROM " + "{{ source('raw', 'orders', format: 'parquet') }}",
    )
    bare = script_contender(bench, "bare", _ADBC_WRITE.format(url=server.url, path=str(path)))
    dlt = script_contender(bench, "dlt", _DLT_WRITE.format(url=server.url, path=str(path)))
    return Workload(
        f"{1_500_000 * scale:,.0f} rows, Parquet to Postgres",
        [_in_own_schema(contender, server) for contender in (ours, bare, dlt)],
        [Target("pz", ["dlt"], 1 / 4)],
    )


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


def _pz(bench: Bench, connections: Mapping[str, object], sql: str) -> Contender:
    folder = bench.folder / "pz"
    write_files(folder, pz_files(connections) | {"pipelines/moved.sql": sql})
    return Contender(tool="pz", folder=folder, commands=[[PZ, "run"]], scratch=[".pz"])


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
