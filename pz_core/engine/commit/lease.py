"""The right to write a sink. Every lock on a sink is taken, settled and released here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from pz_core.connectors.api import AnyConnector, Context, Stage, Write, WriteOptions, with_retries
from pz_core.engine.connections import Connections
from pz_core.errors import ConnectorError
from pz_core.graph import SinkNode, write_request
from pz_core.state.records import Intent, slot_name
from pz_core.state.state import State

T = TypeVar("T")

OnWait = Callable[[str], None]
"""Is given the name of a sink that another run holds."""


class Lease:
    """For a sink, or for one window of it. Acquiring it settles any write that was cut short."""

    def __init__(
        self,
        sink: SinkNode,
        window_name: str | None,
        connections: Connections,
        state: State,
        on_wait: OnWait,
    ) -> None:
        self.sink = sink
        self.window_name = window_name
        self.slot = slot_name(sink.name, window_name)
        self.state = state
        self._connections = connections
        self._on_wait = on_wait
        self._is_held = False
        self._early_reports = Context()
        self._early_failure: ConnectorError | None = None

    @property
    def connector(self) -> AnyConnector:
        return self._connections[self.sink.connection]

    @property
    def address(self) -> str:
        return self.connector.address(self.sink.entity, self.sink.options)

    def acquire(self, stage: Stage, *, settles: bool = True) -> None:
        """Wait for the lock, and then settle the write of a holder that was cut short."""
        stage.notices += self._early_reports.notices
        stage.warnings += self._early_reports.warnings
        if self._early_failure:
            raise self._early_failure
        if self._is_held:
            return
        self.state.lock(self.slot, self._report_waiting, stage.sleep)
        self._is_held = True
        if settles:
            self.settle_open_intent(stage)

    def settle_open_intent(self, stage: Stage) -> None:
        if intent := self.state.open_intent(self.slot):
            committed = self.retrying(lambda: self.settle(intent, stage), stage)
            outcome = "had committed" if committed else "had not committed"
            stage.notify(f"the interrupted write of run {intent.run_id} {outcome}")

    def acquire_early(self, stage: Stage, before_settling: Callable[[], None] | None) -> None:
        """Before any task runs. What comes of it is reported by the sink's own `acquire`."""
        try:
            self.acquire(stage, settles=False)
            if before_settling:
                before_settling()
            self.settle_open_intent(stage)
        except ConnectorError as error:
            self._early_failure = error
        self._early_reports = stage

    def release(self) -> None:
        if self._is_held:
            self._is_held = False
            self.state.unlock(self.slot)

    def settle(self, intent: Intent, stage: Stage) -> bool:
        """Ask the destination whether the write committed, and record its answer."""
        committed = self.connector.settle(self.request(intent.token), intent.receipt, stage)
        self.state.resolve(intent, committed=committed)
        return committed

    @contextmanager
    def holding_entity(self, stage: Stage) -> Iterator[None]:
        """Keep out the sinks that write the same entity under other names.

        This lock is taken last and for one write only, so that no two runs wait for each other.
        """
        if self.sink.identity is None:
            yield
            return
        name = slot_name(self.sink.identity, self.window_name)
        with self.state.entity_lock(name, self._report_waiting, stage.sleep):
            yield

    def request(self, token: str) -> Write[WriteOptions]:
        return write_request(self.sink, token)

    def retrying(self, attempt: Callable[[], T], stage: Stage) -> T:
        return with_retries(attempt, self.sink.options.retry or self.connector.options.retry, stage)

    def _report_waiting(self) -> None:
        self._on_wait(self.sink.name)


class Leases:
    """Those of one run. Closing the state releases any that are left."""

    def __init__(self, connections: Connections, state: State, on_wait: OnWait) -> None:
        self._connections = connections
        self._state = state
        self._on_wait = on_wait
        self._leases: dict[str, Lease] = {}

    def of(self, sink: SinkNode, window_name: str | None = None) -> Lease:
        lease = Lease(sink, window_name, self._connections, self._state, self._on_wait)
        return self._leases.setdefault(lease.slot, lease)
