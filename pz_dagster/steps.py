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
    if isinstance(step_options, Mapping) or not all(isinstance(o, Mapping) for o in step_options):
        raise bad_argument(
            "step_options is no list of maps", "write [{'select': ..., 'pool': ...}]"
        )
    rules = [
        validate(
            _StepOptions, LocatedMap(Location("step_options", number), **given), Code.BAD_ARGUMENT
        )
        for number, given in enumerate(step_options, 1)
    ]
    chosen = [select_nodes(graph, rule.select) for rule in rules]
    for nodes in graph.flows if steps == "flow" else [frozenset(graph.nodes)]:
        specs = [mapping.specs[name] for name in nodes if name in mapping.specs]
        if not specs:
            continue
        name, pool, tags, windows = f"pz_{graph.name}", None, dict[str, Any](), None
        if steps == "flow":
            name, windows = (
                f"{name}__{min(node.name for node in graph.all(PipelineNode, nodes))}",
                1,
            )
        for rule, selected in zip(rules, chosen, strict=True):
            if not nodes.isdisjoint(selected):
                pool, tags, windows = (
                    rule.pool or pool,
                    tags | rule.op_tags,
                    rule.windows_per_run or windows,
                )
        options: dict[str, Any] = {"pool": pool, "op_tags": tags}
        if windows and any(spec.partitions_def for spec in specs):
            options["backfill_policy"] = dg.BackfillPolicy.multi_run(windows)
        yield Step(mapping.qualified(name), nodes, options)
