"""How a project is divided into Dagster steps."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import dagster as dg
from pydantic import Field

from pz_core import PipelineNode
from pz_core.errors import Code, Location, bad_argument
from pz_core.graph import select_nodes
from pz_core.project.model import Model, Positive
from pz_core.project.validation import validate
from pz_core.project.yaml_reader import LocatedMap
from pz_dagster.mapping import AssetMapping

Steps = Literal["project", "flow"]


class _StepOptions(Model):
    select: str | None = None
    pool: str | None = None
    op_tags: dict[str, Any] = Field(default={})
    windows_per_run: Positive | None = None

    def overridden_by(self, later: "_StepOptions") -> "_StepOptions":
        return _StepOptions(
            pool=later.pool or self.pool,
            op_tags=self.op_tags | later.op_tags,
            windows_per_run=later.windows_per_run or self.windows_per_run,
        )


class Step(NamedTuple):
    name: str
    nodes: frozenset[str]
    options: dict[str, Any]
    """For `dagster.multi_asset`."""


def plan_steps(
    mapping: AssetMapping, steps: Steps, step_options: Sequence[Mapping[str, Any]]
) -> Iterator[Step]:
    graph = mapping.graph
    if steps not in ("project", "flow"):
        raise bad_argument(f"steps cannot be {steps!r}", "write 'project' or 'flow'")
    rules = [(rule, select_nodes(graph, rule.select)) for rule in _validated(step_options)]
    parts = graph.flows if steps == "flow" else [frozenset(graph.nodes)]
    for nodes in parts:
        specs = [mapping.specs[name] for name in nodes if name in mapping.specs]
        if not specs:
            continue
        name = f"pz_{graph.name}"
        chosen = _StepOptions()
        if steps == "flow":
            name += f"__{min(node.name for node in graph.all(PipelineNode, nodes))}"
            chosen = _StepOptions(windows_per_run=1)
        for rule, selected in rules:
            if not nodes.isdisjoint(selected):
                chosen = chosen.overridden_by(rule)
        options: dict[str, Any] = {"pool": chosen.pool, "op_tags": chosen.op_tags}
        if chosen.windows_per_run and any(spec.partitions_def for spec in specs):
            options["backfill_policy"] = dg.BackfillPolicy.multi_run(chosen.windows_per_run)
        yield Step(mapping.qualified(name), nodes, options)


def _validated(step_options: Sequence[Mapping[str, Any]]) -> list[_StepOptions]:
    if isinstance(step_options, Mapping) or not all(isinstance(o, Mapping) for o in step_options):
        hint = "write [{'select': ..., 'pool': ...}]"
        raise bad_argument("step_options is no list of maps", hint)
    rules = []
    for number, given in enumerate(step_options, 1):
        located = LocatedMap(Location("step_options", number), **given)
        rules.append(validate(_StepOptions, located, Code.BAD_ARGUMENT))
    return rules
