"""The action `check`: count the rows that violate a check."""

from collections.abc import Collection
from dataclasses import replace

from pz_core import sql
from pz_core.engine.events import Sample
from pz_core.engine.nodes.context import TaskContext
from pz_core.engine.nodes.output import Inputs, TaskOutput
from pz_core.engine.planning.tasks import Task
from pz_core.engine.staging.column_names import masked_names
from pz_core.engine.staging.queries import execute_within
from pz_core.engine.staging.samples import take_sample
from pz_core.errors import Code, Problem, counted
from pz_core.graph import CheckNode

_SAMPLE_ROWS = 5


def run_check(task: Task[CheckNode], inputs: Inputs, context: TaskContext) -> TaskOutput:
    with inputs.guarding():
        [(count,)] = execute_within(context.stage.db, "SELECT count(*) FROM", task.node.violations)
    return verdict(task.node, count, inputs, context)


def verdict(check: CheckNode, count: int, inputs: Inputs, context: TaskContext) -> TaskOutput:
    """The check's parents are needed only if it has violations to show."""
    if check.caveat:
        context.reports.notify(f"this check {check.caveat}")
    sample = None
    if count and check.show_samples:
        with inputs.guarding():
            secrets = context.run.plan.graph.secrets
            sample = sample_of_violations(check, context.stage.db, context.redacted, secrets)
    output = TaskOutput(rows=count, sample=sample, sources=inputs.sources)
    if count == 0:
        return output
    problem = check_failed(check, count)
    if check.severity == "warn":
        context.reports.warnings.append(problem)
        return output
    return replace(output, error=problem)


def check_failed(check: CheckNode, count: int) -> Problem:
    return check.location.problem(
        Code.CHECK_FAILED,
        f"{check.short_name} on {check.subject} has {counted(count, 'violation')}",
        f"correct the data or the check. Expected: {check.description}",
    )


def sample_of_violations(
    check: CheckNode, db: sql.Database, redacted: frozenset[str], secrets: Collection[str]
) -> Sample:
    relation = f"(\n{check.violations.sql}\n)"
    sample = take_sample(db, relation, _SAMPLE_ROWS, redacted)
    names = masked_names(sample.columns, check.violations, secrets)
    return replace(sample, columns=tuple(names))
