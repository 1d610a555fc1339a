"""The TPC-H orders, moved between MySQL and Parquet."""

import subprocess
from dataclasses import replace

from benchmarks.mysql_server import MySql
from benchmarks.tpch import scaled, tables
from benchmarks.transfers import (
    ORDERS,
    dlt_to_parquet,
    orders_in_parquet,
    pz_from_parquet,
    pz_to_parquet,
    script_contender,
)
from benchmarks.workload import Bench, Contender, Target, Workload

_COLUMNS = (
    "o_orderkey, o_custkey, o_orderstatus, o_totalprice, o_orderdate, o_orderpriority, o_clerk, "
    "o_shippriority, o_comment"
)

# Arrow batches skip dlt's row-by-row normalizer. Its ADBC driver for MySQL is no Python package.
_DLT_WRITE = """\
import dlt
import pyarrow.parquet as pq

batches = pq.ParquetFile({path!r}).iter_batches()
database = dlt.destinations.sqlalchemy({url!r})
pipeline = dlt.pipeline("bench", pipelines_dir="state", destination=database, dataset_name="dlt")
orders = dlt.resource(batches, name="orders", write_disposition="replace")
pipeline.run(orders, loader_file_format="parquet")
"""


def mysql_to_parquet(bench: Bench, server: MySql) -> Workload:
    scale = scaled(bench, 1)
    path = tables(bench, "csv", scale, ["orders"])["orders"]
    fill = server.client(
        "CREATE DATABASE shop",
        f"CREATE TABLE shop.orders {ORDERS}",
        f"LOAD DATA INFILE '{path}' INTO TABLE shop.orders "
        """FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '"' IGNORE 1 LINES""",
    )
    subprocess.run(fill, check=True)
    return Workload(
        f"{1_500_000 * scale:,.0f} rows, MySQL to Parquet",
        [
            pz_to_parquet(bench, server.pz_connection("shop")),
            dlt_to_parquet(bench, server.url("mysql", "shop"), server.url("mysql+pymysql", "shop")),
        ],
        [Target("pz", ["dlt"], 1)],
    )


def parquet_to_mysql(bench: Bench, server: MySql) -> Workload:
    scale = scaled(bench, 1)
    path = orders_in_parquet(bench, scale)
    script = _DLT_WRITE.format(url=server.url("mysql+pymysql", "dlt"), path=str(path))
    contenders = [
        pz_from_parquet(bench, path, server.pz_connection("pz"), "orders"),
        script_contender(bench, "dlt", script),
    ]
    return Workload(
        f"{1_500_000 * scale:,.0f} rows, Parquet to MySQL",
        [_in_own_database(contender, server) for contender in contenders],
        [Target("pz", ["dlt"], 1)],
    )


def _in_own_database(contender: Contender, server: MySql) -> Contender:
    database, export = contender.tool, contender.folder / "out/orders.tsv"
    dump = f"SELECT {_COLUMNS} FROM {database}.orders INTO OUTFILE '{export}'"
    return replace(
        contender,
        before=[server.client(f"CREATE DATABASE {database}")],
        after=[server.client(dump, f"DROP DATABASE {database}", "RESET BINARY LOGS AND GTIDS")],
        outputs={"orders": f"FROM read_csv('{export}', header = false, quote = '')"},
    )
