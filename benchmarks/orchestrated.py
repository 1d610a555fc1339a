"""The small pipelines as Dagster assets."""

from dataclasses import replace
from pathlib import Path

from benchmarks.environments import PYTHON
from benchmarks.layers import layered_graph
from benchmarks.projects import Graph, dbt_project, pz_project
from benchmarks.workload import Bench, Command, Contender, Target, Workload, write_files

_PZ_DEFINITIONS = """\
from pathlib import Path

from pz_dagster import load_definitions

defs = load_definitions(Path(__file__).parent)
"""

_DBT_DEFINITIONS = """\
import sys
from pathlib import Path

import dagster as dg
from dagster_dbt import DbtCliResource, dbt_assets

HERE = Path(__file__).parent


@dbt_assets(manifest=HERE / "target/manifest.json")
def models(context: dg.AssetExecutionContext, dbt: DbtCliResource):
    yield from dbt.cli(["build"], context=context).stream()


program = str(Path(sys.executable).with_name("dbt"))
dbt = DbtCliResource(project_dir=str(HERE), dbt_executable=program)
defs = dg.Definitions(assets=[models], resources={"dbt": dbt})
"""

_EMPTY_DEFINITIONS = """\
import dagster as dg

PARENTS = {parents!r}


@dg.multi_asset(
    specs=[dg.AssetSpec(name, deps=parents) for name, parents in PARENTS.items()],
    check_specs=[dg.AssetCheckSpec("unique", asset=name) for name in PARENTS],
    can_subset=True,
)
def empty():
    for name in PARENTS:
        yield dg.MaterializeResult(asset_key=name)
        yield dg.AssetCheckResult(asset_key=name, check_name="unique", passed=True)


defs = dg.Definitions(assets=[empty])
"""

_LOAD = """\
from pathlib import Path

from definitions import defs

repository = defs.get_repository_def()
repository.load_all_definitions()
checked = [key.asset_key.path[-1] for key in repository.asset_graph.asset_check_keys]
Path("out/checked.csv").write_text("\\n".join(["asset", *checked]))
"""

_RECORDED = """\
from pathlib import Path

import dagster as dg

instance = dg.DagsterInstance.get()
kinds = {dg.DagsterEventType.ASSET_MATERIALIZATION, dg.DagsterEventType.ASSET_CHECK_EVALUATION}
lines = ["kind,asset"]
for entry in instance.all_logs(instance.get_runs(limit=1)[0].run_id, of_type=kinds):
    event = entry.dagster_event
    data = event.event_specific_data
    key = getattr(data, "materialization", data).asset_key.to_user_string()
    if key.startswith("step_"):
        lines.append(f"{event.event_type_value},{key}")
Path("out/events.csv").write_text("\\n".join(lines))
"""


def materialize(bench: Bench, count: int, target: Target) -> Workload:
    graph = layered_graph(bench, min(count, 20) if bench.small else count)
    return Workload(
        f"{len(graph.models)} small pipelines through `dagster asset materialize`",
        [_pz(bench, graph), _empty(bench, graph), _dbt(bench, graph)],
        [target],
        warm_up=count < 100,
    )


def growth(bench: Bench) -> Workload:
    count = 4 if bench.small else 200
    return Workload(
        f"{count} and {count * 10:,} pipelines in Dagster; 10 times means equal time per asset",
        [
            _pz(bench, layered_graph(bench, size), variant)
            for variant, size in (("base", count), ("tenfold", count * 10))
        ],
        [Target("pz tenfold", ["pz base"], 10)],
        warm_up=False,
    )


def load(bench: Bench) -> Workload:
    graph = layered_graph(bench, 40 if bench.small else 2000)
    ours, theirs = pz_project(bench, graph), dbt_project(bench, graph)
    parsing = "--partial-parse" if bench.keep_caches else "--no-partial-parse"
    parse: Command = [bench.program("dbt", "dbt"), "parse", parsing]
    loads: list[tuple[Contender, str, list[Command]]] = [
        (ours, _PZ_DEFINITIONS, [[PYTHON, "load.py"]]),
        (theirs, _DBT_DEFINITIONS, [parse, [bench.program("dbt", "python"), "load.py"]]),
    ]
    contenders = []
    for project, definitions, commands in loads:
        write_files(project.folder, {"definitions.py": definitions, "load.py": _LOAD})
        outputs = {"checked": f"FROM '{project.folder / 'out/checked.csv'}'"}
        contenders.append(replace(project, commands=commands, outputs=outputs))
    return Workload(
        f"parsing {len(graph.models):,} pipelines and loading them in Dagster",
        contenders,
        [Target("pz", ["dbt"], 1 / 2)],
    )


def _pz(bench: Bench, graph: Graph, variant: str = "") -> Contender:
    # dagster-dbt starts from a parsed manifest, so pz keeps its cache too.
    project = pz_project(replace(bench, keep_caches=True), graph, variant)
    return _in_dagster(
        replace(project, setup=[[PYTHON, "definitions.py"]]), _PZ_DEFINITIONS, PYTHON
    )


def _dbt(bench: Bench, graph: Graph) -> Contender:
    project = replace(dbt_project(bench, graph), setup=[[bench.program("dbt", "dbt"), "parse"]])
    return _in_dagster(project, _DBT_DEFINITIONS, bench.program("dbt", "python"))


def _empty(bench: Bench, graph: Graph) -> Contender:
    definitions = _EMPTY_DEFINITIONS.format(parents={m.name: m.parents for m in graph.models})
    project = Contender(tool="bare", folder=bench.folder / "bare", commands=[])
    return _in_dagster(project, definitions, PYTHON)


def _in_dagster(project: Contender, definitions: str, python: Path) -> Contender:
    files = {
        "definitions.py": definitions,
        "recorded.py": _RECORDED,
        "home/dagster.yaml": "telemetry:\n  enabled: false\n",
    }
    write_files(project.folder, files)
    dagster = python.with_name("dagster")
    return replace(
        project,
        # The instance's databases are created outside the timed runs.
        setup=[*project.setup, [dagster, "instance", "info"]],
        commands=[[dagster, "asset", "materialize", "-f", "definitions.py", "--select", "*"]],
        after=[[python, "recorded.py"]],
        outputs={**project.outputs, "events": f"FROM '{project.folder / 'out/events.csv'}'"},
        env={"DAGSTER_HOME": str(project.folder / "home")},
    )
