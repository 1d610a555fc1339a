"""How a project is divided into Dagster steps."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

import dagster as dg
from pydantic import Field

from pz_core import CheckNode, PipelineNode
from pz_core.errors import Code, Location, bad_argument
from pz_core.graph import select_nodes
from pz_core.project.model import Model, Positive
from pz_core.project.validation import validate
from pz_core.project.yaml_reader import LocatedMap
from pz_dagster.specs.groups import nodes_by_group
from pz_dagster.specs.mapping import AssetMapping

Steps = Literal["project", "flow", "group"]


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
    """For `dagster.multi_asset`, or if it has only checks, `dagster.multi_asset_check`."""


def plan_steps(
    mapping: AssetMapping, steps: Steps, step_options: Sequence[Mapping[str, Any]]
) -> Iterator[Step]:
    graph = mapping.graph
    if steps not in get_args(Steps):
        raise bad_argument(f"steps cannot be {steps!r}", "write 'project', 'flow' or 'group'")
    if steps == "group" and graph.project.settings.store is None:
        message = "the steps of a flow pass results through the store, which is off"
        raise bad_argument(message, "write `store: on` in project.yml, or use steps='flow'")
    rules = [(rule, select_nodes(graph, rule.select)) for rule in _validated(step_options)]
    for step, nodes in _nodes_by_step(mapping, steps).items():
        specs = [mapping.specs[name] for name in nodes if name in mapping.specs]
        if not specs and nodes.isdisjoint(mapping.check_specs):
            continue
        chosen = _StepOptions(windows_per_run=1 if steps == "flow" else None)
        for rule, selected in rules:
            if not nodes.isdisjoint(selected):
                chosen = chosen.overridden_by(rule)
        options: dict[str, Any] = {"pool": chosen.pool, "op_tags": chosen.op_tags}
        if chosen.windows_per_run and any(spec.partitions_def for spec in specs):
            options["backfill_policy"] = dg.BackfillPolicy.multi_run(chosen.windows_per_run)
        yield Step(mapping.qualified(step), frozenset(nodes), options)


def _nodes_by_step(mapping: AssetMapping, steps: Steps) -> dict[str, set[str]]:
    graph = mapping.graph
    if steps == "group":
        parts = {f"{mapping.name}__{end}": each for end, each in nodes_by_group(mapping).items()}
    elif steps == "flow":
        firsts = [min(node.name for node in graph.all(PipelineNode, f)) for f in graph.flows]
        parts = {f"{mapping.name}__{n}": set(f) for n, f in zip(firsts, graph.flows, strict=True)}
    else:
        parts = {mapping.name: set(graph.nodes)}
    # A step that makes assets can check only those.
    for name in mapping.python_assets:
        checks = {c.name for c in graph.all(CheckNode, graph.children[name]) if c.subject == name}
        parts = {step: nodes - checks for step, nodes in parts.items()}
        parts[f"{mapping.name}__checks_of_{name}"] = checks
    return parts


def _validated(step_options: Sequence[Mapping[str, Any]]) -> list[_StepOptions]:
    if isinstance(step_options, Mapping) or not all(isinstance(o, Mapping) for o in step_options):
        hint = "write [{'select': ..., 'pool': ...}]"
        raise bad_argument("step_options is no list of maps", hint)
    rules = []
    for number, given in enumerate(step_options, 1):
        located = LocatedMap(Location("step_options", number), **given)
        rules.append(validate(_StepOptions, located, Code.BAD_ARGUMENT))
    return rules
