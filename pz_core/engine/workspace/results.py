"""run_results.json: one model, which a run writes and `pz retry` reads."""

import json
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, PlainSerializer
from pydantic.alias_generators import to_camel

from pz_core.connectors.api import Capture, RowChanges
from pz_core.disk import write_text_atomically
from pz_core.engine.events import NodeStatus, RunFinished, RunStarted, RunStatus, timestamp
from pz_core.engine.planning.plan import Plan
from pz_core.engine.request import RunRequest
from pz_core.errors import Problem, bad_argument
from pz_core.graph import Kind, Node
from pz_core.project.yaml_reader import WrittenNumber

VERSION = 1

Moment = Annotated[datetime, PlainSerializer(timestamp)]


class _Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, defer_build=True, alias_generator=to_camel, populate_by_name=True
    )


class NodeRecord(_Record):
    name: str
    kind: Kind
    status: NodeStatus = "skipped"
    rows: int | None = None
    duration_ms: int = 0
    error: Problem | None = None
    reused: bool = False
    changes: RowChanges | None = None
    cdc: Capture | None = None


class RequestRecord(_Record):
    """What `pz retry` needs in order to ask for the same."""

    first_run_id: str
    vars: str
    """JSON, kept as text so that a long decimal keeps its digits."""
    windows_as_of: Moment
    full_refresh: bool
    partition: str | tuple[Moment, Moment] | None
    fresh: bool = False
    is_trial: bool = False
    is_catching_up: bool = False
    pinned_by: str | None = None
    selected: list[str] | None = None
    """By the first attempt. None in a file that does not say."""

    def variables(self) -> dict[str, Any]:
        variables: dict[str, Any] = json.loads(self.vars, parse_float=WrittenNumber)
        return variables


class RunResults(_Record):
    version: int
    run_id: str
    status: RunStatus | Literal["running"]
    started_at: Moment
    finished_at: Moment | None
    request: RequestRecord | None
    """None for a run that `pz retry` passes over."""
    nodes: list[NodeRecord]

    @classmethod
    def at_start(cls, plan: Plan, request: RunRequest, started: RunStarted) -> Self:
        """As a run that is killed leaves them: running, and every node skipped."""
        return cls(
            version=VERSION,
            run_id=started.run_id,
            status="running",
            started_at=started.started_at,
            finished_at=None,
            request=_request_record(plan, request, started),
            nodes=[NodeRecord(name=n.name, kind=n.kind) for n in plan.all(Node)],
        )

    def at_end(self, finished: RunFinished) -> Self:
        nodes = [NodeRecord.model_validate(node, from_attributes=True) for node in finished.nodes]
        return self.model_copy(
            update={"status": finished.status, "finished_at": finished.finished_at, "nodes": nodes}
        )

    def write(self, file: Path) -> None:
        write_text_atomically(file, json.dumps(self.model_dump(by_alias=True), indent=2) + "\n")

    @classmethod
    def read_for_retry(cls, file: Path) -> Self | None:
        """None if the file has no request, whatever else it holds or lacks."""
        try:
            document = json.loads(file.read_bytes())
            if document["version"] > VERSION:
                raise bad_argument(f"{file} is from a newer pz", "upgrade pz-dagster")
            if not document.get("request"):
                return None
            results = cls.model_validate(document)
            assert results.request is not None
            results.request.variables()
        except (ValueError, LookupError, TypeError):
            raise bad_argument(f"{file} is damaged", "select what to run with `pz run`") from None
        return results


def _request_record(plan: Plan, request: RunRequest, started: RunStarted) -> RequestRecord | None:
    # An orchestrator retries its own steps, and the other two write no sink.
    if request.step or request.leaves_no_trace or request.accepts_shapes:
        return None
    return RequestRecord(
        first_run_id=request.retry_of or started.run_id,
        vars=_exact_json(plan.graph.var_overrides),
        windows_as_of=request.windows_as_of or started.started_at,
        full_refresh=bool(request.full_refresh),
        partition=request.partition,
        fresh=bool(request.fresh),
        is_trial=request.is_trial,
        is_catching_up=request.is_catching_up,
        pinned_by=request.pinned_by,
        selected=sorted(request.first_selection or plan.selected),
    )


def _exact_json(value: Any) -> str:
    if isinstance(value, Mapping):
        fields = (f"{json.dumps(str(key))}: {_exact_json(item)}" for key, item in value.items())
        return f"{{{', '.join(fields)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_exact_json, value))}]"
    return repr(value) if isinstance(value, WrittenNumber) else json.dumps(value, default=str)
