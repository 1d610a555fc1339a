"""One graph of queries, written out as a project for each tool."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from benchmarks.environments import PZ
from benchmarks.workload import Bench, Contender, write_files

THREADS = 4
_RELATION = re.compile(r"\$(\w+)")


@dataclass(frozen=True)
class Model:
    name: str
    sql: str
    """`$name` stands for a source or an earlier model."""
    unique: str | None = None
    written: bool = False

    @property
    def parents(self) -> list[str]:
        return _RELATION.findall(self.sql)

    def render(self, relation: Callable[[str], str]) -> str:
        return _RELATION.sub(lambda found: relation(found[1]), self.sql)


@dataclass(frozen=True)
class Graph:
    sources: Mapping[str, Path]
    """CSV or Parquet files in one folder."""
    models: Sequence[Model]
    settings: Mapping[str, str | int] = field(default_factory=dict)
    """DuckDB's."""

    def outputs(self, folder: Path, pattern: str = "{0}.parquet") -> dict[str, str]:
        written = (model.name for model in self.models if model.written)
        return {name: f"FROM '{folder / 'out' / pattern.format(name)}'" for name in written}


def pz_files(connections: Mapping[str, object], **engine: object) -> dict[str, str]:
    project = {"name": "bench", "version": "1", "engine": {"threads": THREADS, **engine}}
    return {"project.yml": _yaml(project), "connections.yml": _yaml(connections)}


def pz_project(bench: Bench, graph: Graph, variant: str = "") -> Contender:
    def relation(name: str) -> str:
        call = f"source('raw', '{name}')" if name in graph.sources else f"ref('{name}')"
        return "{{ " + call + " }}"

    root = next(iter(graph.sources.values())).parent
    entities = {name: {"read": {"path": path.name}} for name, path in graph.sources.items()}
    connections = {
        "raw": {"connector": "localfiles", "root": str(root), "entities": entities},
        "lake": {"connector": "localfiles", "root": "out"},
    }
    files = pz_files(connections, duckdb=graph.settings)
    for model in graph.models:
        query = model.render(relation)
        sink = "INSERT INTO {{ sink('lake', '" + model.name + "', strategy: 'replace') }}\n"
        files[f"pipelines/{model.name}.sql"] = sink + query if model.written else query
        if model.unique:
            sidecar = f"pipeline: {model.name}\nchecks:\n  - unique: [{model.unique}]\n"
            files[f"pipelines/configs/{model.name}.yml"] = sidecar
    folder = _write(bench, "pz", variant, files)
    return Contender(
        tool="pz",
        variant=variant,
        folder=folder,
        commands=[[PZ, "run"]],
        scratch=[] if bench.keep_caches else [".pz"],
        outputs=graph.outputs(folder, "{0}/{0}.parquet"),
    )


def dbt_project(bench: Bench, graph: Graph, variant: str = "") -> Contender:
    # Parquet is read in place. CSV is loaded once, or every reader would parse it again.
    in_place = {name for name, path in graph.sources.items() if path.suffix == ".parquet"}

    def relation(name: str) -> str:
        call = f"source('raw', '{name}')" if name in in_place else f"ref('{name}')"
        return "{{ " + call + " }}"

    output = {"type": "duckdb", "path": "out/bench.duckdb", "threads": THREADS}
    output |= {"external_root": "out", "settings": graph.settings}
    tables = [
        {"name": name, "config": {"meta": {"external_location": str(path)}}}
        for name, path in graph.sources.items()
    ]
    tested = [
        {"name": model.name, "columns": [{"name": model.unique, "data_tests": ["unique"]}]}
        for model in graph.models
        if model.unique
    ]
    project = {"name": "bench", "profile": "bench", "models": {"+materialized": "table"}}
    files = {
        "dbt_project.yml": _yaml(project | {"flags": {"send_anonymous_usage_stats": False}}),
        "profiles.yml": _yaml({"bench": {"target": "main", "outputs": {"main": output}}}),
        "models/schema.yml": _yaml(
            {"version": 2, "sources": [{"name": "raw", "tables": tables}], "models": tested}
        ),
    }
    for name in graph.sources.keys() - in_place:
        files[f"models/{name}.sql"] = "SELECT * FROM {{ source('raw', '" + name + "') }}"
    for model in graph.models:
        query = model.render(relation)
        external = "{{ config(materialized='external') }}\n"
        files[f"models/{model.name}.sql"] = external + query if model.written else query
    folder = _write(bench, "dbt", variant, files)
    parsing = "--partial-parse" if bench.keep_caches else "--no-partial-parse"
    return Contender(
        tool="dbt",
        variant=variant,
        folder=folder,
        commands=[[bench.program("dbt", "dbt"), "build", parsing, "--no-write-json"]],
        outputs=graph.outputs(folder),
    )


def sqlmesh_project(bench: Bench, graph: Graph) -> Contender:
    def relation(name: str) -> str:
        return f"read_csv('{graph.sources[name]}')" if name in graph.sources else f"bench.{name}"

    config = {
        "gateways": {"main": {"connection": {"type": "duckdb", "database": "store.duckdb"}}},
        "model_defaults": {"dialect": "duckdb"},
        "disable_anonymized_analytics": True,
    }
    files = {"config.yaml": _yaml(config)}
    for model in graph.models:
        audits = f", audits (unique_values(columns := ({model.unique})))" if model.unique else ""
        # Without allow_partials, a second run on the same day would do nothing.
        text = f"MODEL (name bench.{model.name}, kind FULL, allow_partials true{audits});\n"
        text += f"{model.render(relation)};\n"
        if model.written:
            copy = f"COPY (SELECT * FROM @this_model) TO 'out/{model.name}.parquet'"
            text += f"@IF(@runtime_stage IN ('creating', 'evaluating'), {copy});\n"
        files[f"models/{model.name}.sql"] = text
    folder = _write(bench, "sqlmesh", "", files)
    sqlmesh = bench.program("sqlmesh", "sqlmesh")
    return Contender(
        tool="sqlmesh",
        folder=folder,
        # Users plan once and run daily, so only the run is timed.
        setup=[[sqlmesh, "plan", "--auto-apply", "--no-prompts"]],
        commands=[[sqlmesh, "run", "--ignore-cron"]],
        scratch=[] if bench.keep_caches else [".cache"],
        outputs=graph.outputs(folder),
        env={"SQLMESH_HOME": str(folder / "home")},
    )


_BARE_SCRIPT = """\
import duckdb

with duckdb.connect("out/bench.duckdb", config={settings!r}) as db:
    for statement in open("script.sql").read().split(";\\n"):
        db.execute(statement).fetchall()
"""


def bare_script(bench: Bench, graph: Graph, variant: str = "") -> Contender:
    statements = [
        f"CREATE {'VIEW' if path.suffix == '.parquet' else 'TABLE'} {name} AS FROM '{path}'"
        for name, path in graph.sources.items()
    ]
    read = {parent for model in graph.models for parent in model.parents}
    for model in graph.models:
        query = model.render(str)
        if model.unique or model.name in read:
            statements.append(f"CREATE TABLE {model.name} AS {query}")
            query = f"FROM {model.name}"
        if model.unique:
            repeats = f"{query} GROUP BY {model.unique} HAVING count(*) > 1"
            statements.append(f"SELECT error('repeated key: ' || {model.unique}) {repeats}")
        if model.written:
            statements.append(f"COPY ({query}) TO 'out/{model.name}.parquet'")
    files = {
        "script.sql": ";\n".join(statements),
        "run.py": _BARE_SCRIPT.format(settings=dict(graph.settings)),
    }
    folder = _write(bench, "bare", variant, files)
    return Contender(
        tool="bare",
        variant=variant,
        folder=folder,
        commands=[[bench.program("bare", "python"), "run.py"]],
        outputs=graph.outputs(folder),
    )


def _write(bench: Bench, tool: str, variant: str, files: Mapping[str, str]) -> Path:
    folder = bench.folder / f"{tool}-{variant}".rstrip("-")
    write_files(folder, files)
    return folder


def _yaml(value: object) -> str:
    return yaml.safe_dump(value, sort_keys=False)
