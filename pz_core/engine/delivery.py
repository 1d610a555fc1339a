"""Writes to a sink exactly once.

Under the sink's lock, a delivery records its intent, commits, and then turns the intent into new
positions. Whoever holds the lock next and finds an intent asks the destination what became of it.
"""

import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from pz_core.connectors.api import (
    AnyConnector,
    Bounds,
    Expectation,
    Stage,
    Write,
    WriteOptions,
    with_retries,
)
from pz_core.errors import ConnectorError
from pz_core.graph import SinkNode
from pz_core.state.records import Intent, Moves, delivery_name, slot_name
from pz_core.state.store import State

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Delivery:
    sink: SinkNode
    window_name: str | None = None
    scope: str | None = None
    connector: AnyConnector
    state: State
    stage: Stage

    @property
    def slot(self) -> str:
        return slot_name(self.sink.name, self.window_name)

    @property
    def tracked(self) -> bool:
        """Any other write can be repeated with no harm."""
        return bool(self.sink.filters) or self.sink.options.strategy == "append"

    def lock(self, on_wait: Callable[[str], None]) -> None:
        self.state.lock(self.slot, lambda: on_wait(self.sink.name), self.stage.sleep)

    def unlock(self) -> None:
        self.state.unlock(self.slot)

    def holding_entity(self, on_wait: Callable[[str], None]) -> AbstractContextManager[None]:
        """Taken last and for one write only, so that no two runs wait for each other."""
        if self.sink.identity is None:
            return nullcontext()
        name = slot_name(self.sink.identity, self.window_name)
        return self.state.writing(name, lambda: on_wait(self.sink.name), self.stage.sleep)

    def settle(self) -> None:
        """Finish the records of an earlier delivery that was cut short. Needs the lock."""
        if intent := self.state.open_intent(self.slot):
            committed = self._retrying(lambda: self._ask(intent))
            outcome = "had committed" if committed else "had not committed"
            self.stage.notify(f"the interrupted write of run {intent.run_id} {outcome}")

    def earlier_among(self, run_ids: frozenset[str]) -> str | None:
        """The one that has committed this write already, if any has."""
        if not run_ids:
            return None
        delivered = self.state.deliveries(self.slot)
        for run_id in sorted(run_ids):
            if run_id in delivered or delivery_name(run_id, self.scope) in delivered:
                return run_id
        return None

    def write(self, run_id: str, moves: Moves, window: Bounds | None, expects: Expectation) -> str:
        """Needs the lock, with no intent open. Returns where the rows are."""
        recorded: list[Intent] = []

        def attempt() -> str:
            if recorded and self._ask(recorded[-1]):
                return self.connector.address(self.sink.entity, self.sink.options)
            recorded.clear()
            token = uuid.uuid4().hex
            intent = Intent(
                sink=self.sink.name,
                window=self.window_name,
                token=token,
                run_id=run_id,
                scope=self.scope,
                moves=moves,
            )

            def before_commit(receipt: str) -> None:
                self.stage.on_commit(receipt)
                self.state.backend.confirm_locks()
                if self.tracked:
                    recorded.append(intent.model_copy(update={"receipt": receipt}))
                    self.state.record_intent(recorded[-1])
                elif moves:  # It leaves no token, so nobody can find out whether it committed.
                    self.state.put_in_doubt(self.sink.name, moves)

            request = replace(
                self._request(token),
                window=window,
                expects=expects,
                window_name=self.window_name if window else None,
            )
            destination = self.connector.write(
                request, replace(self.stage, on_commit=before_commit)
            )
            if self.tracked:
                self.state.resolve(intent, committed=True)
            elif moves:
                positions = {(self.sink.name, source): each for source, each in moves.items()}
                self.state.set_positions(positions, f"run {run_id}")
            return destination

        try:
            return self._retrying(attempt)
        except ConnectorError:
            # Not left to the next run, or part of an append could stay visible until then.
            with suppress(ConnectorError):
                if recorded and self._ask(recorded[-1]):
                    return self.connector.address(self.sink.entity, self.sink.options)
            raise

    def _ask(self, intent: Intent) -> bool:
        committed = self.connector.settle(self._request(intent.token), intent.receipt, self.stage)
        self.state.resolve(intent, committed=committed)
        return committed

    def _request(self, token: str) -> Write[WriteOptions]:
        return Write(
            entity=self.sink.entity, options=self.sink.options, token=token, tracked=self.tracked
        )

    def _retrying(self, attempt: Callable[[], T]) -> T:
        policy = self.sink.options.retry or self.connector.options.retry
        return with_retries(attempt, policy, self.stage)
