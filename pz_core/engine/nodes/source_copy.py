"""Copies a source's rows out of a run, so that other SQL can be run over the very same ones."""

import uuid
from pathlib import Path

from pz_core import sql
from pz_core.engine.nodes.context import TaskContext
from pz_core.engine.nodes.output import TaskOutput
from pz_core.engine.planning.tasks import AnyTask
from pz_core.engine.staging.stored import StoredRelations
from pz_core.graph import staged

COPIED_TABLE = "copied"


def copy_of(source: str, folder: Path) -> Path:
    return folder / f"{source}.duckdb"


def copy_source(task: AnyTask, output: TaskOutput, context: TaskContext, folder: Path) -> None:
    name, catalog = task.node.name, f"copy_{uuid.uuid4().hex}"
    relations = [output.relation] if output.relation else _opened(task, output, context)
    rows = " UNION ALL ".join(f"FROM {relation}" for relation in relations)
    context.stage.db.execute(
        f"ATTACH {sql.literal(copy_of(name, folder))} AS {catalog};"
        f"CREATE TABLE {catalog}.{COPIED_TABLE} AS {rows}; DETACH {catalog}"
    )
    if guard := output.sources[name].guard:
        guard()


def _opened(task: AnyTask, output: TaskOutput, context: TaskContext) -> list[str]:
    """Its stored results, of which it has one for each window."""
    run = context.run
    assert run.store is not None
    stored = StoredRelations(run.staging, run.store, context.reports)
    relations = []
    for result in output.results.values():
        assert result.rows is not None
        name = f"__pz_{uuid.uuid4().hex}"
        stored.open(result.rows, task.catalog, name)
        relations.append(f"{task.catalog}.{staged(name)}")
    return relations
