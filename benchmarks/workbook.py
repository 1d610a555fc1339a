"""A long sheet of TPC-H orders, loaded from a workbook."""

from dataclasses import replace
from pathlib import Path

import duckdb
import xlsxwriter

from benchmarks.projects import Graph, Model, pz_project
from benchmarks.tpch import scaled, tables
from benchmarks.workload import Bench, Target, Workload


def load(bench: Bench) -> Workload:
    rows = int(scaled(bench, 200_000))
    path = bench.folder / "data/orders.xlsx"
    _write_orders(tables(bench, "parquet", scaled(bench, 1), ["orders"])["orders"], rows, path)
    graph = Graph({"orders": path}, [Model("loaded", "FROM $orders", written=True)])
    first_release = replace(
        pz_project(bench, graph, "release"),
        tool="release",
        variant="",
        commands=[[bench.program("release", "pz"), "run"]],
    )
    return Workload(
        f"a sheet of {rows:,} rows and 9 columns, to Parquet",
        [pz_project(bench, graph), first_release],
        [Target("pz", ["release"], 1 / 4)],
        warm_up=False,
    )


def _write_orders(parquet: Path, rows: int, path: Path) -> None:
    """With texts that the sheets share, as Excel saves them."""
    orders = duckdb.read_parquet(str(parquet)).limit(rows)
    path.parent.mkdir(parents=True)
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([orders.columns, *orders.fetchall()]):
            sheet.write_row(number, 0, row)
