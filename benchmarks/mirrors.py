"""What a run costs when little of its source has changed."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.changing_orders import ChangingOrders
from benchmarks.environments import PYTHON, PZ
from benchmarks.postgres_server import StartPostgres
from benchmarks.projects import pz_files
from benchmarks.tpch import scaled, tables
from benchmarks.workload import Bench, Command, Contender, Pace, Target, Workload, write_files

_CHORES: Command = [PYTHON, Path(__file__).with_name("store_chores.py")]
_UPDATE = "UPDATE orders SET o_totalprice = o_totalprice + 1, revision = :round"
# A hash spreads the changes over all of the table's pages.
_FEW_CHANGES = [
    f"{_UPDATE} WHERE abs(hashint8(o_orderkey)) % 100 = :round",
    "DELETE FROM orders WHERE abs(hashint8(o_orderkey)) % 1000 = 550 + :round",
]
_FILES = 3650


def few_changes(bench: Bench, start: StartPostgres) -> Workload:
    orders = partial(_orders(bench, start), changes=_FEW_CHANGES)
    return Workload(
        f"{_rows(bench):,} rows, Postgres to Postgres, 1% updated and 0.1% deleted",
        [
            orders(schema="release").by_first_release(),
            orders(schema="dlt").by_dlt(),
            orders(schema="mirror").by_pz("mirror"),
            orders(schema="cdc").by_pz("cdc"),
        ],
        [Target(f"pz {mode}", ["release"], 1 / 5) for mode in ("mirror", "cdc")],
    )


def no_changes(bench: Bench, start: StartPostgres) -> Workload:
    orders = _orders(bench, start)
    # dlt's load through Parquet fails on an increment with no rows.
    contenders = [orders(schema="release").by_first_release()]
    for mode in ("mirror", "cdc"):
        table = orders(schema=mode)
        writers = f"SELECT count(DISTINCT xmin::text) FROM {mode}.orders"
        untouched = table.target.psql(
            f"DO $$ BEGIN ASSERT ({writers}) = 1, 'written again'; END $$"
        )
        ours = table.by_pz(mode)
        contenders.append(replace(ours, after=[*ours.after, untouched]))
    return Workload(
        f"{_rows(bench):,} rows, Postgres to Postgres, nothing changed",
        contenders,
        [Target(f"pz {mode}", ["release"], 1 / 10) for mode in ("mirror", "cdc")],
    )


def large_transaction(bench: Bench, start: StartPostgres) -> Workload:
    """A capture is timed up to the mirror's commit. It is then merged, so as to be compared."""

    orders = _orders(bench, start)

    def changing(name: str, share: int) -> ChangingOrders:
        change = f"{_UPDATE} WHERE abs(hashint8(o_orderkey)) % 3 < {share}"
        variant = "third" if share == 1 else "all"
        return orders(schema=f"{name}_{variant}", changes=[change], variant=variant)

    def capture(name: str, share: int, memory_limit: str | None = None) -> Contender:
        ours = changing(name, share).by_pz("cdc", memory_limit)
        only_source: Command = [PZ, "run", "--select", "source:erp.*"]
        return replace(ours, case=name, commands=[only_source], after=[*ours.commands, *ours.after])

    count = _rows(bench) // 3
    return Workload(
        f"about {count:,} and {count * 3:,} updates in one transaction, by change capture",
        [
            capture("captured", 1),
            replace(changing("merged", 1).by_pz("cdc"), case="merged"),
            capture("limited", 1, "256MB"),
            capture("limited", 3, "256MB"),
        ],
        [
            Pace("pz third captured", count, 100_000),
            Pace("pz third merged", count, 100_000),
            Target("pz all limited", ["pz third limited"], 1.2, "memory"),
        ],
        warm_up=False,
    )


def growth(bench: Bench, start: StartPostgres) -> Workload:
    orders = partial(_orders(bench, start), changes=_FEW_CHANGES)
    tenfold = partial(orders, scale=4, variant="tenfold")
    return Workload(
        f"1% updated and 0.1% deleted, in {_rows(bench, 0.4):,} rows and in ten times as many",
        [
            orders(schema="few", scale=0.4).by_pz("mirror"),
            tenfold(schema="many").by_pz("mirror"),
            replace(tenfold(schema="limited").by_pz("mirror", "256MB"), case="limited"),
        ],
        [
            Target("pz tenfold mirror", ["pz mirror"], 10),
            Target("pz tenfold mirror", ["pz mirror"], 10, "memory"),
        ],
    )


def one_new_file(bench: Bench) -> Workload:
    count = 40 if bench.small else _FILES
    orders = tables(bench, "csv", scaled(bench, 1), ["orders"])["orders"]
    sink = "{{ sink('lake', 'totals', strategy: 'replace') }}"

    def contender(case: str, sync: str, after: list[Command]) -> Contender:
        folder = bench.folder / case
        source = "{{ source('raw', 'orders', path: '*.csv'" + sync + ") }}"
        connections = {
            "raw": {"connector": "localfiles", "root": "landing"},
            "lake": {"connector": "localfiles", "root": "out"},
        }
        query = f"SELECT o_clerk, sum(o_totalprice) AS total FROM {source} GROUP BY o_clerk"
        write_files(
            folder, pz_files(connections) | {"pipelines/totals.sql": f"INSERT INTO {sink}\n{query}"}
        )
        _split(orders, folder / "landing", count)
        return Contender(
            tool="pz",
            case=case,
            folder=folder,
            setup=[[PZ, "run"]],
            before=[[*_CHORES, "add-file", "landing"]],
            commands=[[PZ, "run"]],
            after=after,
            outputs={"totals": f"FROM '{folder}/out/totals/totals.parquet'"},
        )

    only_that_file: Command = [*_CHORES, "expect-last-file-fetched", "landing"]
    return Workload(
        f"one new CSV file beside {count:,}, with {_rows(bench):,} rows",
        [
            contender("full", "", []),
            contender("mirror", ", sync: { mode: 'mirror' }", [only_that_file]),
        ],
        [Target("pz mirror", ["pz full"], 1 / 5)],
    )


def _split(orders: Path, folder: Path, count: int) -> None:
    header, *lines = orders.read_text(encoding="utf-8").splitlines(keepends=True)
    parts = {f"{n:05}.csv": "".join([header, *lines[n::count]]) for n in range(count)}
    write_files(folder, parts)


def _orders(bench: Bench, start: StartPostgres) -> Callable[..., ChangingOrders]:
    """Each table has a source server of its own, since a slot reads past all of a server's log."""
    target = start()

    def table(**options: Any) -> ChangingOrders:
        source = start("--wal_level=logical")
        return ChangingOrders(bench=bench, source=source, target=target, **options)

    return table


def _rows(bench: Bench, scale: float = 1) -> int:
    return round(1_500_000 * scaled(bench, scale))
