"""A project, or a part of it, as one subsettable multi_asset."""

from collections.abc import Callable, Iterable
from typing import Any

import dagster as dg

from pz_dagster.mapping import AssetMapping
from pz_dagster.project import PzProject


def pz_assets(
    project: PzProject, *, name: str | None = None, **options: Any
) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
    """Define the project's assets around a function of your own.

    `options` go to `dagster.multi_asset`, for example `pool` or `op_tags`.

        @pz_assets(shop)
        def shop_assets(context: dg.AssetExecutionContext, pz: PzResource):
            yield from pz.run(shop, context)
    """
    mapping = project._mapping
    name = name or mapping.qualified(f"pz_{mapping.graph.name}")
    return step_assets(mapping, mapping.graph.nodes, name, options)


def step_assets(
    mapping: AssetMapping, nodes: Iterable[str], name: str, options: dict[str, Any]
) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
    ordered = mapping.graph.ordered(nodes)
    specs = [mapping.specs[node] for node in ordered if node in mapping.specs]
    own = {spec.key for spec in specs}
    foreign = {
        dep.asset_key: dep for spec in specs for dep in spec.deps if dep.asset_key not in own
    }
    # Generated input and output names: those that Dagster derives from keys can collide, and
    # cannot be `config` or `class`.
    outputs = {f"out_{index}": spec for index, spec in enumerate(specs)}
    if any(spec.partitions_def for spec in specs):
        options.setdefault("backfill_policy", dg.BackfillPolicy.single_run())
    return dg.multi_asset(
        name=name,
        ins={
            f"in_{index}": dg.AssetIn(
                key=key, dagster_type=dg.Nothing, partition_mapping=foreign[key].partition_mapping
            )
            for index, key in enumerate(sorted(foreign))
        },
        outs={
            output: dg.AssetOut.from_spec(
                spec.replace_attributes(deps=[]), is_required=False, dagster_type=dg.Nothing
            )
            for output, spec in outputs.items()
        },
        internal_asset_deps={
            output: {dep.asset_key for dep in spec.deps} for output, spec in outputs.items()
        },
        check_specs=[mapping.check_specs[node] for node in ordered if node in mapping.check_specs],
        can_subset=True,
        **options,
    )
