"""A project's `automation` and `freshness` as Dagster's conditions and policies."""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from pz_core import Node, ProjectError, SourceNode
from pz_core.errors import Code

_Condition = dg.AutomationCondition


def eager_condition(
    node: Node, spec: dg.AssetSpec, own: Mapping[dg.AssetKey, Node]
) -> dg.AutomationCondition[Any] | None:
    """Dagster's `eager`, less its wait for missing parents that pz can do without.

    `own` has the project's assets. pz reads or builds such a parent by itself, and nothing may ever
    materialize it. A partition of a parent is waited for, unless all that there are will do.
    """
    if isinstance(node, SourceNode) and not spec.deps and not node.partitioning:
        return None  # Nothing in Dagster says when it changes.
    parents = {dep.asset_key: own[dep.asset_key] for dep in spec.deps if dep.asset_key in own}
    dispensable = [
        key for key, parent in parents.items() if not (parent.partitioning and node.partitioning)
    ]
    condition: dg.AutomationCondition[Any] = _Condition.eager()
    if not dispensable:
        return condition
    missing = _Condition.any_deps_missing().ignore(dg.AssetSelection.assets(*dispensable))
    return condition.replace("any_deps_missing", missing)


def freshness_policy_of(node: Node) -> dg.FreshnessPolicy | None:
    policy = node.freshness
    if policy is None:
        return None
    if policy.cron is None:
        return dg.FreshnessPolicy.time_window(policy.max_age, policy.warn_after)
    try:
        return dg.FreshnessPolicy.cron(policy.cron, policy.max_age, policy.timezone)
    except Exception as error:  # Its class is not public.
        message = f"Dagster refuses this freshness: {error}"
        raise ProjectError(policy.at().problem(Code.BAD_CONFIG, message, "lower max_age")) from None
