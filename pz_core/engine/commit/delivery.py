"""One write of a sink, which arrives exactly once.

Under the sink's lease, a delivery records its intent, lets the connector commit, and then turns the
intent into new positions. If it is cut short, the next holder of the lease finds the intent and
asks the destination what became of it.
"""

import uuid
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from pz_core.connectors.api import Bounds, Expectation, LastWrite, Stage, Written
from pz_core.engine.commit.lease import Lease
from pz_core.errors import ConnectorError
from pz_core.state.records import Intent, Moves, delivery_name


@dataclass(kw_only=True)
class Delivery:
    lease: Lease
    stage: Stage
    run_id: str
    scope: str | None
    moves: Moves
    """The sink's positions once the rows are committed."""
    rows: int
    window: Bounds | None
    expects: Expectation
    started_at: datetime
    wants_version: bool
    last_write: LastWrite | None
    guards: Sequence[Callable[[], None]]
    """Each raises if the rows must not become visible after all."""
    token: str = field(default="", init=False)
    """That of the last attempt."""
    _open_intent: Intent | None = field(default=None, init=False)

    def commit(self) -> Written:
        """Write `stage.relation`."""
        with self.lease.holding_entity(self.stage):
            try:
                return self.lease.retrying(self._attempt, self.stage)
            except ConnectorError:
                # Not left to the next run, or part of an append could stay visible until then.
                with suppress(ConnectorError):
                    if self._failed_attempt_committed():
                        return Written(address=self.lease.address)
                raise

    def _attempt(self) -> Written:
        if self._failed_attempt_committed():
            return Written(address=self.lease.address)
        self.stage.meter.restart(rows=self.rows)
        self.token = uuid.uuid4().hex
        intent = Intent(
            sink=self.lease.sink.name,
            window=self.lease.window_name,
            token=self.token,
            run_id=self.run_id,
            scope=self.scope,
            moves=self.moves,
            has_rows=self.rows > 0,
        )
        request = replace(
            self.lease.request(intent.token),
            window=self.window,
            window_name=self.lease.window_name if self.window else None,
            expects=self.expects,
            started_at=self.started_at,
            wants_version=self.wants_version,
            last_write=self.last_write,
        )
        stage = replace(self.stage, on_commit=partial(self._before_commit, intent))
        written = self.lease.connector.write(request, stage)
        self._after_commit(intent)
        return written if isinstance(written, Written) else Written(address=written)

    def _before_commit(self, intent: Intent, receipt: str) -> None:
        """The connector calls this just before the rows become visible."""
        state = self.lease.state
        for guard in self.guards:
            guard()
        state.confirm_locks()
        if self.lease.sink.is_tracked:
            self._open_intent = intent.model_copy(update={"receipt": receipt})
            state.record_intent(self._open_intent)
        elif self.moves:  # It leaves no token, so nobody can find out whether it committed.
            state.put_in_doubt(intent.sink, self.moves)

    def _after_commit(self, intent: Intent) -> None:
        state = self.lease.state
        if self.lease.sink.is_tracked:
            state.resolve(intent, committed=True)
        elif self.moves:
            state.record_full_write(intent)

    def _failed_attempt_committed(self) -> bool:
        """A connection can break after the server has committed."""
        if self._open_intent is None:
            return False
        committed = self.lease.settle(self._open_intent, self.stage)
        self._open_intent = None
        return committed


def run_that_delivered(lease: Lease, run_ids: Collection[str], scope: str | None) -> str | None:
    """The one among these runs that has committed this very write, if any has."""
    if not lease.sink.is_tracked or not run_ids:
        return None
    delivered = lease.state.deliveries(lease.slot)
    for run_id in sorted(run_ids):
        if run_id in delivered or delivery_name(run_id, scope) in delivered:
            return run_id
    return None
