"""A project, or a part of it, as one subsettable multi_asset."""

from collections.abc import Callable, Iterable
from typing import Any

import dagster as dg

from pz_dagster.project import PzProject
from pz_dagster.specs.mapping import AssetMapping


def pz_assets(
    project: PzProject,
    *,
    name: str | None = None,
    io_manager_key: str | None = None,
    **options: Any,
) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
    """Define the project's assets around a function of your own.

    `options` go to `dagster.multi_asset`, for example `pool` or `op_tags`. With
    `io_manager_key="pz_io"`, your own assets can take the project's as inputs.

        @pz_assets(shop)
        def shop_assets(context: dg.AssetExecutionContext, pz: PzResource):
            yield from pz.run(shop, context)
    """
    mapping = project._mapping
    name = name or mapping.qualified(mapping.name)
    return step_assets(mapping, mapping.graph.nodes, name, io_manager_key, options)


def step_assets(
    mapping: AssetMapping,
    nodes: Iterable[str],
    name: str,
    io_manager_key: str | None,
    options: dict[str, Any],
) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
    ordered = mapping.graph.ordered(nodes)
    specs = [mapping.specs[node] for node in ordered if node in mapping.specs]
    checks = [mapping.check_specs[node] for node in ordered if node in mapping.check_specs]
    if checks and not specs:
        return dg.multi_asset_check(name=name, specs=checks, can_subset=True, **options)
    own = {spec.key for spec in specs}
    deps = [dep for spec in specs for dep in spec.deps]
    mappings = {dep.asset_key: dep.partition_mapping for dep in deps if dep.partition_mapping}
    # Only an input can have a partition mapping, so an asset of the step may have to be one too.
    inputs = ({dep.asset_key for dep in deps} - own) | mappings.keys()
    # Generated input and output names: those that Dagster derives from keys can collide, and
    # cannot be `config` or `class`.
    outputs = {f"out_{index}": spec for index, spec in enumerate(specs)}
    if any(spec.partitions_def for spec in specs):
        options.setdefault("backfill_policy", dg.BackfillPolicy.single_run())
    return dg.multi_asset(
        name=name,
        ins={
            f"in_{index}": dg.AssetIn(
                key=key, dagster_type=dg.Nothing, partition_mapping=mappings.get(key)
            )
            for index, key in enumerate(sorted(inputs))
        },
        outs={
            output: dg.AssetOut.from_spec(
                spec.replace_attributes(deps=[]),
                is_required=False,
                dagster_type=dg.Nothing,
                io_manager_key=io_manager_key,
            )
            for output, spec in outputs.items()
        },
        internal_asset_deps={
            output: {dep.asset_key for dep in spec.deps} for output, spec in outputs.items()
        },
        check_specs=[check for check in checks if check.asset_key in own],
        can_subset=True,
        **options,
    )
