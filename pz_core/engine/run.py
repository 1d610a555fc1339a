"""A run as its caller sees it: a stream of events, which can be cancelled."""

import queue
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Self

import duckdb

from pz_core import sql
from pz_core.engine.connections import Connections
from pz_core.engine.events import Event, NodeFinished, RunFinished, RunStarted, RunStatus
from pz_core.engine.execution.coordinator import Coordinator
from pz_core.engine.execution.meters import Meters, TaskProgress
from pz_core.engine.planning.plan import Plan
from pz_core.engine.planning.windows import plan_windows
from pz_core.engine.request import RunRequest
from pz_core.engine.staging.database import StagingDatabase
from pz_core.engine.workspace.folders import RESULTS_FILE, live_run_folder, sweep
from pz_core.engine.workspace.results import RunResults
from pz_core.errors import Code, Problem, PzError
from pz_core.graph import SourceNode
from pz_core.project.targets import with_target_in_hint
from pz_core.state.location import open_state
from pz_core.store.missed import Missed

if TYPE_CHECKING:  # A project with no store does not pay for importing it.
    from pz_core.store.store import Store


class Run:
    """Nodes keep running while the consumer handles an event. Leaving the loop cancels them."""

    def __init__(self, plan: Plan, request: RunRequest, started: RunStarted) -> None:
        """Raises `ProjectError` for a bad window, connection or setting, and writes nothing."""
        self._plan = plan
        self._project = plan.graph.project
        self._request = request
        self._started = started
        now = request.windows_as_of or started.started_at
        self._windows = plan_windows(plan, request.partition, now)
        self._connections = Connections(plan.graph)
        self._stopping = threading.Event()
        self._reuse = None
        if self._project.settings.store:
            from pz_core.engine.reuse.reuse import Reuse  # Other projects do not pay for it.

            self._connections.require(plan.surely_used_connections)
            self._reuse = Reuse(plan, request, started.run_id, self._connections, self._stopping)
        else:
            self._connections.require(plan.connections)
        self._mirror_store = None
        if any(source.is_mirrored for source in plan.all(SourceNode)):
            self._mirror_store = self._reuse.store if self._reuse else self._store_for_mirrors()
        self._state = open_state(self._project)
        self._staging = StagingDatabase(self._project, self._stopping)
        self._meters = Meters()
        self._cancelled = False
        self._events: queue.SimpleQueue[Event | BaseException] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="pz-run", daemon=True)

    def _store_for_mirrors(self) -> "Store":
        from pz_core.store.location import open_store  # Other projects do not pay for it.

        return open_store(self._project, borrows=False, stopping=self._stopping)

    def __iter__(self) -> Iterator[Event]:
        self._thread.start()
        with self:
            while True:
                event = self._events.get()
                if isinstance(event, BaseException):
                    raise event
                yield event
                if isinstance(event, RunFinished):
                    return

    def watch(self) -> Callable[[], list[TaskProgress]]:
        """For pz's own progress bar, before the run starts. Returns a way to ask how far it is."""
        self._meters.is_watched = True
        return self._meters.progress

    def cancel(self) -> None:
        """Ask the run to stop, from any thread or a signal handler. Its events still arrive."""
        self._cancelled = True
        self._stopping.set()

    def close(self) -> None:
        """Cancel what still runs, and wait until it has cleaned up."""
        self.cancel()
        if self._thread.is_alive():
            self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self) -> None:
        """The run's own thread. The last thing that it queues is `RunFinished`, or an error."""
        try:
            with (
                live_run_folder(self._project, self._started.run_id, self._request.step) as folder,
                closing(self._staging),
                closing(self._state),
            ):
                finished = self._run_in(folder)
            if self._request.leaves_no_trace:
                shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # The next run sweeps again.
                sweep(self._project)
            self._events.put(finished)
        except OSError as error:
            self._events.put(self._unusable_work_folder(error.strerror))
        except duckdb.Error as error:
            self._events.put(self._unusable_work_folder(sql.explain_error(error).message))
        except BaseException as error:
            self._events.put(error)

    def _run_in(self, folder: Path) -> RunFinished:
        self._staging.open(folder, has_mirrors=self._mirror_store is not None)
        results = RunResults.at_start(self._plan, self._request, self._started)
        results.write(folder / RESULTS_FILE)
        self._events.put(self._started)
        coordinator = Coordinator(
            run_id=self._started.run_id,
            started_at=self._started.started_at,
            plan=self._plan,
            windows=self._windows,
            request=self._request,
            connections=self._connections,
            state=self._state,
            staging=self._staging,
            reuse=self._reuse,
            mirror_store=self._mirror_store,
            meters=self._meters,
            emit=self._events.put,
        )
        if self._reuse:
            nodes, warnings = self._reuse.around(coordinator.run_nodes, folder / "scratch")
        else:
            if not self._request.is_trial:
                Missed.of(self._project).note_run_without_store(
                    self._plan.graph, set(self._plan.nodes)
                )
            with self._visiting_mirrors(folder / "scratch"):
                nodes, warnings = coordinator.run_nodes(), ()
        target = self._project.target_name
        finished = RunFinished(
            run_id=self._started.run_id,
            status=self._status(nodes),
            finished_at=datetime.now(UTC),
            nodes=nodes,
            warnings=tuple(with_target_in_hint(each, target) for each in warnings),
        )
        results.at_end(finished).write(folder / RESULTS_FILE)
        return finished

    @contextmanager
    def _visiting_mirrors(self, scratch: Path) -> Iterator[None]:
        """With the store off. Afterwards it removes the files that no mirror needs any more."""
        if self._mirror_store is None:
            yield
            return
        from pz_core.store.shelf import StoreUnusable
        from pz_core.store.sweep import sweep_store

        with self._mirror_store.visit(scratch):
            yield
            if self._request.may_sweep:
                with suppress(StoreUnusable):  # The mirror has said so.
                    sweep_store(self._mirror_store, self._plan.graph.nodes, sys.maxsize)

    def _status(self, nodes: tuple[NodeFinished, ...]) -> RunStatus:
        if all(node.status == "success" for node in nodes):
            return "success"
        return "cancelled" if self._cancelled else "failed"

    def _unusable_work_folder(self, reason: str | None) -> PzError:
        """A node reports its own faults, so one that reaches the run is about its folder."""
        message = f"cannot use the work folder {self._project.work_dir}: {reason}"
        hint = "free some space, or set PZ_WORK_DIR to a folder that you can write"
        return PzError(Problem(code=Code.FATAL, message=message, hint=hint))
