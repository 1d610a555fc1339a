"""The command line, and the list of workloads."""

import shutil
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click

from benchmarks import (
    api,
    environments,
    growth,
    layers,
    mirrors,
    mysql_transfers,
    orchestrated,
    report,
    stored,
    tpch,
    transfers,
    workbook,
)
from benchmarks.agreement import check_agreement
from benchmarks.mysql_server import MySql, mysql_server
from benchmarks.postgres_server import Postgres, StartPostgres, postgres_server
from benchmarks.timing import median_costs
from benchmarks.workload import Bench, BenchmarkError, Generate, Target, Workload

LOCAL: dict[str, Generate] = {
    "run-4": partial(layers.run, count=4, speedup=8),
    "run-200": partial(layers.run, count=200, speedup=12),
    "unit-200": layers.unit_tests,
    "compile-2000": layers.compile_only,
    "tpch-parquet": partial(tpch.queries, kind="parquet", target=Target("pz", ["bare"], 1.12)),
    "tpch-csv": partial(tpch.queries, kind="csv", target=Target("pz", ["dbt"], 0.65)),
    "csv-exactness": tpch.csv_exactness,
    "workbook": workbook.load,
    "store-tpch": stored.tpch,
    "store-200": stored.small_pipelines,
    "store-growth": stored.growth,
    "mirror-files": mirrors.one_new_file,
    "dagster-4": partial(orchestrated.materialize, count=4, target=Target("pz", ["dbt"], 1 / 2.2)),
    "dagster-200": partial(orchestrated.materialize, count=200, target=Target("pz", ["bare"], 1.1)),
    "dagster-load": orchestrated.load,
    "growth-rows": growth.rows,
    "growth-pipelines": growth.pipelines,
    "growth-memory": growth.beyond_memory,
    "growth-dagster": orchestrated.growth,
}
WITH_POSTGRES: dict[str, Callable[[Bench, StartPostgres], Workload]] = {
    "postgres-read": transfers.postgres_to_parquet,
    "postgres-write": transfers.parquet_to_postgres,
    "growth-transfers": transfers.growth,
    "mirror-changes": mirrors.few_changes,
    "mirror-unchanged": mirrors.no_changes,
    "mirror-growth": mirrors.growth,
    "cdc-transaction": mirrors.large_transaction,
}
WITH_MYSQL: dict[str, Callable[[Bench, MySql], Workload]] = {
    "mysql-read": mysql_transfers.mysql_to_parquet,
    "mysql-write": mysql_transfers.parquet_to_mysql,
}
WITH_API: dict[str, Callable[[Bench, str], Workload]] = {"api-children": api.children}
NAMES = [*LOCAL, *WITH_POSTGRES, *WITH_MYSQL, *WITH_API]
OPT_IN = {"growth-dagster"}
TOOLS = ["pz", *environments.REQUIREMENTS]


@click.command(epilog=f"Workloads: {', '.join(NAMES)}.")
@click.argument("names", metavar="[WORKLOAD]...", nargs=-1, type=click.Choice(NAMES))
@click.option("--runs", type=click.IntRange(1), default=3, help="Timed runs of each tool (3).")
@click.option("--small", is_flag=True, help="Try the harness on little data; times mean nothing.")
@click.option("--only", default=",".join(TOOLS), help=f"Some of {','.join(TOOLS)}.")
@click.option("--keep-caches", is_flag=True, help="Let every tool reuse what it parsed before.")
@click.option(
    "--work",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=Path(__file__).with_name(".work"),
    help="The folder for environments, data and projects.",
)
def main(
    names: tuple[str, ...], runs: int, small: bool, only: str, keep_caches: bool, work: Path
) -> None:
    """Time each WORKLOAD, by default all but the slow growth-dagster, and print a Markdown table.

    Projects stay in WORK/full/<workload>/<tool>, or WORK/small. Exits 1 if a tool fails or
    outputs differ; a missed target is only reported.
    """
    tools = set(only.split(","))
    if unknown := tools.difference(TOOLS):
        raise click.BadParameter(f"unknown: {', '.join(sorted(unknown))}", param_hint="--only")
    # The bare environment also generates the data.
    needed = (tools | {"bare"}) - {"pz"}
    for environment in sorted(needed):
        environments.install(work, environment)
    environments.compile_pz()
    click.echo(report.HEADER)
    failed = False
    for name in names or [name for name in NAMES if name not in OPT_IN]:
        bench = Bench(work=work, name=name, small=small, keep_caches=keep_caches)
        try:
            click.echo(_measure(bench, tools, runs))
        except (BenchmarkError, subprocess.CalledProcessError) as error:
            click.echo(report.failed_row(name, error))
            failed = True
    click.echo(report.footer(work, needed, runs))
    raise SystemExit(int(failed))


def _measure(bench: Bench, tools: set[str], runs: int) -> str:
    if bench.folder.exists():
        shutil.rmtree(bench.folder)
    with ExitStack() as servers:

        def start_postgres(*flags: str) -> Postgres:
            return servers.enter_context(postgres_server(*flags))

        if bench.name in WITH_POSTGRES:
            workload = WITH_POSTGRES[bench.name](bench, start_postgres)
        elif bench.name in WITH_MYSQL:
            workload = WITH_MYSQL[bench.name](bench, servers.enter_context(mysql_server()))
        elif bench.name in WITH_API:
            workload = WITH_API[bench.name](bench, servers.enter_context(api.api_server()))
        else:
            workload = LOCAL[bench.name](bench)
        contenders = [contender for contender in workload.contenders if contender.tool in tools]
        costs = median_costs(contenders, runs, workload.warm_up)
    return report.row(bench.name, workload, costs, check_agreement(contenders))


if __name__ == "__main__":
    main()
