"""Joins, aggregates and loads over the TPC-H tables, where DuckDB does nearly all of the work."""

import re
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.projects import Graph, Model, bare_script, dbt_project, pz_project
from benchmarks.workload import Bench, Target, Workload, write_files

TABLES = ("customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier")


def scaled(bench: Bench, scale: float) -> float:
    return scale / 20 if bench.small else scale


def tables(bench: Bench, kind: str, scale: float, names: Sequence[str] = TABLES) -> dict[str, Path]:
    """Generate the `csv` or `parquet` files that are not there yet."""
    folder = bench.work / "data" / f"{kind}-{scale:g}"
    paths = {name: folder / f"{name}.{kind}" for name in names}
    for name, path in paths.items():
        if not path.exists():
            # Generated aside, so that an interruption leaves no short file to be reused.
            partial = folder / "partial"
            options = [kind, f"-s{scale:g}", f"-T{name}", f"-o{partial}", "--overwrite"]
            generator = bench.program("bare", "tpchgen-cli")
            subprocess.run([generator, *options], check=True, capture_output=True)
            (partial / path.name).rename(path)
    return paths


def query_graph(bench: Bench, kind: str, scale: float) -> Graph:
    text = Path(__file__).with_name("queries.sql").read_text(encoding="utf-8")
    queries = re.findall(r"^-- name: (\w+)\n(.*?);", text, re.MULTILINE | re.DOTALL)
    models = [Model(name, sql, written=True) for name, sql in queries]
    return Graph(tables(bench, kind, scale), models)


def queries(bench: Bench, kind: str, target: Target) -> Workload:
    scale = scaled(bench, 1)
    graph = query_graph(bench, kind, scale)
    return Workload(
        f"{len(graph.models)} join and aggregate pipelines over {kind} at scale {scale:g}",
        [tool(bench, graph) for tool in (pz_project, bare_script, dbt_project)],
        [target],
    )


_EXPORT = """\
import sys
from pathlib import Path

import duckdb

newest = max(Path().glob(sys.argv[1]), key=lambda path: path.stat().st_mtime)
duckdb.sql(f"ATTACH '{newest}' AS loaded (READ_ONLY)")
duckdb.sql(f"COPY (FROM loaded.{sys.argv[2]}) TO 'out/rows.parquet'")
"""


def csv_exactness(bench: Bench) -> Workload:
    """Nothing is written in the timed part, so the rows are compared from the database files."""
    sources = tables(bench, "csv", scaled(bench, 1), ["lineitem"])
    ours = pz_project(bench, Graph(sources, [Model("every_column", "FROM $lineitem")]))
    sidecar = "pipeline: every_column\nmaterialization: view\nchecks:\n  - row_count: { min: 1 }\n"
    write_files(ours.folder, {"pipelines/configs/every_column.yml": sidecar})
    write_files(bench.folder, {"export.py": _EXPORT})
    export = [bench.program("bare", "python"), bench.folder / "export.py"]
    loads = [
        (ours, ".pz/**/staging.duckdb", "staging.every_column"),
        (bare_script(bench, Graph(sources, [])), "out/bench.duckdb", "lineitem"),
    ]
    return Workload(
        f"loading every column of {sources['lineitem'].stat().st_size / 1e6:,.0f} MB of CSV",
        [
            replace(
                contender,
                after=[[*export, database, table]],
                outputs={"rows": f"FROM '{contender.folder / 'out/rows.parquet'}'"},
            )
            for contender, database, table in loads
        ],
    )
