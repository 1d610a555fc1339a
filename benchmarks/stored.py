"""What the store saves on a later run, what it costs on the first, and how it bears age."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.environments import PYTHON, PZ
from benchmarks.layers import layered_graph
from benchmarks.projects import Graph, pz_project
from benchmarks.tpch import query_graph, scaled
from benchmarks.workload import Bench, Command, Contender, Margin, Target, Workload

_CHORES: Sequence[str | Path] = [PYTHON, Path(__file__).with_name("store_chores.py")]
_FIRST_RUN = [Target("pz first", ["pz off"], 1.15), Target("pz first", ["pz off"], 1, "memory")]


def tpch(bench: Bench) -> Workload:
    scale = scaled(bench, 1)
    graph = query_graph(bench, "csv", scale)
    edit: Command = [*_CHORES, "edit", f"pipelines/{graph.models[2].name}.sql"]
    edited = replace(_later_run(bench, graph, "edited", not_reused=2), before=[edit])
    return Workload(
        f"{len(graph.models)} pipelines over CSV at scale {scale:g}, with the store",
        [*_first_runs(bench, graph), _later_run(bench, graph, "unchanged"), edited],
        [
            *_FIRST_RUN,
            Target("pz unchanged", ["pz first"], 1 / 15),
            Margin("pz edited", "pz unchanged", 0.5),
        ],
    )


def small_pipelines(bench: Bench) -> Workload:
    graph = layered_graph(bench, 20 if bench.small else 200)
    return Workload(
        f"{len(graph.models)} small pipelines, with the store",
        [*_first_runs(bench, graph), _later_run(bench, graph, "unchanged")],
        [*_FIRST_RUN, Target("pz unchanged", ["pz first"], 1 / 2)],
    )


def growth(bench: Bench) -> Workload:
    """Every timed run is nothing but look-ups. Ageing fails if the store outgrows its size."""
    count, runs, max_size = (20, 30, 10**6) if bench.small else (200, 1000, 10**7)
    graph = layered_graph(bench, count)
    aged = _later_run(bench, graph, "aged", store=f"{{ max_size: {max_size // 10**6}MB }}")
    ageing: Command = [*_CHORES, "age", graph.sources["seed"], str(runs), str(max_size)]
    tenfold = _later_run(bench, layered_graph(bench, count * 10), "tenfold")
    return Workload(
        f"reusing {count} pipelines after {runs:,} runs, and ten times as many",
        [
            # First, since ageing changes the file that all of them read.
            replace(aged, setup=[ageing, *aged.setup]),
            _later_run(bench, graph, "new"),
            replace(tenfold, variant="tenfold", case=""),
        ],
        [Target("pz aged", ["pz new"], 1.1), Target("pz tenfold", ["pz new"], 10)],
    )


def _first_runs(bench: Bench, graph: Graph) -> list[Contender]:
    cases = [_project(bench, graph, "off", store="off"), _project(bench, graph, "first", "on")]
    return [replace(contender, scratch=[".pz"]) for contender in cases]


def _later_run(
    bench: Bench, graph: Graph, case: str, *, store: str = "on", not_reused: int = 0
) -> Contender:
    return replace(
        _project(bench, graph, case, store),
        setup=[[PZ, "run"]],
        scratch=[],
        keeps_out=True,
        after=[[*_CHORES, "expect-not-reused", str(not_reused)]],
    )


def _project(bench: Bench, graph: Graph, case: str, store: str) -> Contender:
    contender = pz_project(bench, graph, case)
    with (contender.folder / "project.yml").open("a", encoding="utf-8") as settings:
        settings.write(f"store: {store}\n")
    return replace(contender, variant="", case=case)
