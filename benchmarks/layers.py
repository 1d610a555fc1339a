"""Many small pipelines, where a tool's own overhead is nearly all of the time."""

from collections.abc import Callable
from dataclasses import replace

import yaml

from benchmarks.environments import PZ
from benchmarks.projects import Graph, Model, bare_script, dbt_project, pz_project, sqlmesh_project
from benchmarks.workload import Bench, Command, Contender, Target, Workload, write_files


def layered_graph(bench: Bench, count: int) -> Graph:
    """Layers of up to ten. A pipeline joins two of the layer before; the last layer is written."""
    rows = "".join(f"{number},{number * 37 % 101}\n" for number in range(1000))
    write_files(bench.folder, {"data/seed.csv": f"id,amount\n{rows}"})
    width = min(10, count // 2)
    models = []
    for number in range(count):
        layer, place = divmod(number, width)
        if layer:
            left, right = number - width, (layer - 1) * width + (place + 1) % width
            sql = (
                f"SELECT a.id, (a.amount + 2 * b.amount + {number}) % 1009 AS amount\n"
                f"FROM $step_{left} AS a JOIN $step_{right} AS b ON a.id = b.id"
            )
        else:
            sql = f"SELECT id, amount + {number} AS amount FROM $seed"
        models.append(Model(f"step_{number}", sql, unique="id", written=number >= count - width))
    return Graph({"seed": bench.folder / "data/seed.csv"}, models)


def run(bench: Bench, count: int, speedup: float) -> Workload:
    graph = layered_graph(bench, min(count, 20) if bench.small else count)
    tools = (pz_project, bare_script, dbt_project, sqlmesh_project)
    return Workload(
        f"{len(graph.models)} small pipelines, a check on each",
        [tool(bench, graph) for tool in tools],
        [Target("pz", ["dbt", "sqlmesh"], 1 / speedup)],
    )


def unit_tests(bench: Bench) -> Workload:
    """The run has no check, and is of a project with no test, so that it pays for neither."""
    graph = layered_graph(bench, 20 if bench.small else 200)
    graph = replace(graph, models=[replace(model, unique=None) for model in graph.models])
    running = replace(pz_project(bench, graph, "run"), variant="", case="run")
    testing = pz_project(bench, graph, "test")
    for number, model in enumerate(graph.models):
        sidecar = {"pipeline": model.name, "unit_tests": [_unit_test(number, model)]}
        write_files(testing.folder, {f"pipelines/configs/{model.name}.yml": yaml.dump(sidecar)})
    return Workload(
        f"a unit test for each of {len(graph.models)} small pipelines",
        [running, replace(testing, commands=[[PZ, "test", "--unit"]], outputs={})],
        [Target("pz test", ["pz run"], 2)],
    )


def _unit_test(number: int, model: Model) -> dict[str, object]:
    def rows(amount_of: Callable[[int], int]) -> list[dict[str, int]]:
        return [{"id": id_, "amount": amount_of(id_)} for id_ in (1, 2, 3)]

    is_first_layer = model.parents == ["seed"]
    inputs = ["source('raw', 'seed')"] if is_first_layer else [f"ref('{p}')" for p in model.parents]
    factor = 1 if is_first_layer else 3
    return {
        "name": "adds_up",
        "given": [{"input": each, "rows": rows(lambda id_: id_)} for each in inputs],
        "expect": {"rows": rows(lambda id_: factor * id_ + number)},
    }


def compile_only(bench: Bench) -> Workload:
    graph = layered_graph(bench, 40 if bench.small else 2000)
    contenders = []
    for variant in ("cold", "unchanged"):
        keep = variant == "unchanged"
        ours = pz_project(replace(bench, keep_caches=keep), graph, variant)
        parsing = "--partial-parse" if keep else "--no-partial-parse"
        parse: Command = [bench.program("dbt", "dbt"), "parse", parsing]
        theirs = dbt_project(bench, graph, variant)
        contenders += [
            _listing(replace(ours, commands=[[PZ, "compile"]]), ".pz/target/manifest.json"),
            _listing(replace(theirs, commands=[parse]), "target/manifest.json"),
        ]
    return Workload(
        f"compiling {len(graph.models):,} pipelines",
        contenders,
        [Target("pz cold", ["dbt cold"], 1 / 4), Target("pz unchanged", ["pz cold"], 0.4)],
    )


def _listing(contender: Contender, manifest: str) -> Contender:
    """The output of compiling is the manifest, which must name the same pipelines."""
    query = (
        "SELECT DISTINCT unnest(regexp_extract_all(content, 'step_[0-9]+')) AS name "
        f"FROM read_text('{contender.folder / manifest}')"
    )
    return replace(contender, outputs={"pipelines": query})
