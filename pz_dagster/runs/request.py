"""What a step asks of the engine, by its run's partitions, other steps and earlier attempts."""

import json

import dagster as dg

from pz_core import PipelineNode, SinkNode
from pz_core.operations import Materialized, RunRequest, digest
from pz_dagster.runs.attempts import Attempts, earlier_attempts, materialized_by
from pz_dagster.runs.config import PzConfig, overridden_vars
from pz_dagster.runs.loads import loads_of, redacted_by
from pz_dagster.runs.partitions import requested_span
from pz_dagster.runs.record import last_of_python_asset, start_of_run
from pz_dagster.runs.workers import has_store_on_each_worker
from pz_dagster.specs.mapping import AssetMapping


def step_request(
    mapping: AssetMapping,
    selected: set[str],
    context: dg.AssetExecutionContext,
    config: PzConfig,
    preview_rows: int,
) -> RunRequest:
    attempts = earlier_attempts(mapping.specs.values(), context)
    of_run = frozenset(mapping.nodes_of_run(context))
    other_steps = of_run - selected
    finished = _finished_before(mapping, attempts, other_steps, context)
    return RunRequest(
        full_refresh=config.full_refresh,
        fresh=config.fresh,
        partition=requested_span(mapping, selected, context),
        retry_of=attempts.first,
        also_retries=attempts.others,
        begun_by=attempts.begun_by,
        # A retry selects what its earlier attempts did not materialize.
        first_selection=None if attempts.materialized is None else finished | of_run,
        finished_before=finished,
        other_steps=other_steps,
        never_renewed=_never_renewed(mapping, context),
        handed_over=_handed_over(mapping, selected, context),
        also_redacted=redacted_by(loads_of(context.job_def) if mapping.python_assets else []),
        materialized=_python_assets_on_record(mapping, selected, context),
        wants_details=True,
        scopes=_scopes(mapping, selected, config),
        preview_rows=preview_rows,
        run_id=context.run.run_id,
        started_at=start_of_run(context.run.run_id, context.instance),
        step=context.op_execution_context.op_handle.name,
    )


def _handed_over(
    mapping: AssetMapping, selected: set[str], context: dg.AssetExecutionContext
) -> dict[str, str]:
    """The pipelines that one step makes and another needs, and what someone's own code may load."""
    graph, layer = mapping.graph, context.job_def.asset_layer
    own_checks = {spec.key: name for name, spec in mapping.check_specs.items()}
    checks = {name for key, name in own_checks.items() if key in layer.asset_graph.asset_check_keys}
    elsewhere = (mapping.nodes_of_run(context) | checks) - selected
    shared = (graph.needed_by(elsewhere) & selected) | (graph.needed_by(selected) & elsewhere)
    names = {node.name for node in graph.all(PipelineNode, shared)}
    own = mapping.own.keys() | own_checks.keys()
    for name in selected & mapping.specs.keys():
        has_other_readers = not own >= layer.asset_graph.get(mapping.keys[name]).child_entity_keys
        if has_other_readers and not isinstance(graph.nodes[name], SinkNode):
            names.add(name)
    return {name: mapping.label(name) for name in names}


def _python_assets_on_record(
    mapping: AssetMapping, selected: set[str], context: dg.AssetExecutionContext
) -> dict[str, dict[str | None, Materialized]]:
    target = mapping.graph.project.target_name
    return {
        name: last_of_python_asset(mapping.keys[name], target, context.instance, None)
        for name in mapping.python_assets.keys() & mapping.graph.needed_by(selected)
    }


def _finished_before(
    mapping: AssetMapping,
    attempts: Attempts,
    other_steps: frozenset[str],
    context: dg.AssetExecutionContext,
) -> frozenset[str]:
    keys = attempts.materialized or frozenset()
    if mapping.graph.project.settings.store and (other_steps or context.retry_number):
        keys |= materialized_by([context.run.run_id], context.instance)
    return frozenset(node.name for key, node in mapping.own.items() if key in keys)


def _never_renewed(mapping: AssetMapping, context: dg.AssetExecutionContext) -> frozenset[str]:
    """The nodes whose results in this store may be old for good, and so must not stand in."""
    if has_store_on_each_worker(mapping.graph, context):
        return frozenset(mapping.keys)
    return frozenset(mapping.keys.keys() - mapping.specs.keys())


def _scopes(mapping: AssetMapping, selected: set[str], config: PzConfig) -> dict[str, str]:
    """What tells each sink's write from another of the same Dagster run.

    One run can load a project twice, or call it again with other vars.
    """
    variables = json.dumps(overridden_vars(config, mapping.graph), sort_keys=True, default=str)
    sinks = mapping.graph.all(SinkNode, selected)
    return {sink.name: digest([mapping.keys[sink.name].path, variables]) for sink in sinks}
