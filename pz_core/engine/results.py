"""run_results.json."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

from pz_core.disk import write_text_atomically
from pz_core.engine.events import NodeFinished, RunFinished, RunStarted
from pz_core.engine.options import RunOptions
from pz_core.engine.plan import Plan
from pz_core.graph import Node
from pz_core.project.yaml_reader import WrittenNumber

FILE_NAME = "run_results.json"
VERSION = 1


def timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def write_results(
    folder: Path, plan: Plan, options: RunOptions, started: RunStarted, finished: RunFinished | None
) -> None:
    """With no `finished`, as a run that is killed leaves them: running, and every node skipped."""
    planned = plan.graph.all(Node, started.nodes)
    nodes = (
        finished.nodes
        if finished
        else [NodeFinished(name=n.name, kind=n.kind, status="skipped") for n in planned]
    )
    document = {
        "version": VERSION,
        "runId": started.run_id,
        "status": finished.status if finished else "running",
        "startedAt": timestamp(started.started_at),
        "finishedAt": timestamp(finished.finished_at) if finished else None,
        "request": _request(plan, options, started),
        "nodes": [
            {
                "name": node.name,
                "kind": node.kind,
                "status": node.status,
                "rows": node.rows,
                "durationMs": node.duration_ms,
                "error": node.error and asdict(node.error),
            }
            for node in nodes
        ],
    }
    write_text_atomically(folder / FILE_NAME, json.dumps(document, indent=2) + "\n")


def _request(plan: Plan, options: RunOptions, started: RunStarted) -> dict[str, Any] | None:
    """What `pz retry` needs in order to ask for the same. An orchestrator retries its own runs."""
    if options.step or options.leaves_no_trace or options.accepts_shapes:
        return None
    partition = options.partition
    return {
        "firstRunId": options.retry_of or started.run_id,
        # As text, in which a long decimal keeps its digits.
        "vars": _exact_json(plan.graph.var_overrides),
        "windowsAsOf": timestamp(options.windows_as_of or started.started_at),
        "fullRefresh": options.full_refresh,
        "partition": list(map(timestamp, partition)) if isinstance(partition, tuple) else partition,
    }


def _exact_json(value: Any) -> str:
    if isinstance(value, Mapping):
        fields = (f"{json.dumps(str(key))}: {_exact_json(item)}" for key, item in value.items())
        return f"{{{', '.join(fields)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_exact_json, value))}]"
    return repr(value) if isinstance(value, WrittenNumber) else json.dumps(value, default=str)
