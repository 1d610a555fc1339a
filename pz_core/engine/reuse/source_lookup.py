"""Chooses the version of a source that a run is to see, where that needs no read."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cached_property

from pz_core.connectors.api import Context, ExactVersion
from pz_core.engine.digests import digest_of
from pz_core.engine.origins import Origin, is_same_origin, origin_of
from pz_core.engine.planning.tasks import Task
from pz_core.engine.reuse.decision import ByWindow, Decision
from pz_core.engine.reuse.keys import Basis, proof_of, source_basis
from pz_core.engine.reuse.run_store import RunStore, age_of
from pz_core.errors import Code, ConnectorError, ProjectError
from pz_core.frozen import Frozen
from pz_core.graph import SourceNode, read_request
from pz_core.store.missed import Missed
from pz_core.store.results import Pin, Result
from pz_core.store.slots import Slot


class SourceLookup(Frozen):
    """For one task. Each window of a windowed source has a result of its own."""

    kept: RunStore
    task: Task[SourceNode]
    context: Context

    @property
    def source(self) -> SourceNode:
        return self.task.node

    @cached_property
    def bases(self) -> dict[str | None, Basis]:
        graph, windows = self.kept.graph, self.task.all_windows
        if not windows:
            return {None: source_basis(graph, self.source, None)}
        return {window.name: source_basis(graph, self.source, window) for window in windows}

    @cached_property
    def origin(self) -> Origin:
        return origin_of(self.kept.graph.project, self.source.connection)

    @cached_property
    def writes(self) -> dict[str, str]:
        """The last write of each sink that writes the entity."""
        store = self.kept.store
        notes = {n: store.history(Slot.of_writes(n), self.context) for n in self.source.writers}
        return {name: note.latest.version for name, note in notes.items() if note.latest}

    def slot(self, window: str | None) -> Slot:
        return Slot(self.source.name, window)

    def decide(self) -> Decision:
        if pinned := self._for_every_window(self._pinned):
            reason = (
                f"keeps to the version that this run first saw, read at {age_of(_oldest(pinned))}; "
                "a new run, or a retry with `fresh`, reads it anew"
            )
            return Decision(reason=reason, found=pinned, is_latest=True, is_pinned=True)
        if self.kept.request.fresh:
            return Decision(reason="--fresh", exact_version=self.exact_version())
        if not self._is_wanted_anew() and (standing := self._for_every_window(self._standing_in)):
            oldest = _oldest(standing)
            reason = f"not selected, so it stays as read at {age_of(oldest)}"
            if oldest not in self._own.values():
                reason += f", by the target {self.kept.store.lender}"
            return Decision(reason=reason, found=standing, is_latest=True)
        return self._by_proof(self.exact_version())

    def exact_version(self) -> ExactVersion | None:
        """None also where the source cannot be asked. Only a read says why."""
        sync = self.source.options.sync
        if sync and sync.is_mirror and (sync.keeps_deleted or self.kept.request.full_refresh):
            return None
        request = read_request(self.kept.graph.nodes, self.source)
        with suppress(ConnectorError, ProjectError, OSError):
            connector = self.kept.connections[self.source.connection]
            return connector.exact_version(request, self.context)
        return None

    def earlier_result(self, window: str | None) -> Result | None:
        """The latest, if it came from the same place by the same options, and is still whole."""
        result = self._own[window]
        if result and self._is_alike(result, window):
            return result if self.kept.is_usable(result, self.source.name, self.context) else None
        return None

    def serves(self, window: str | None, pin: Pin) -> bool:
        return self._applies(pin, window) and self._still_holds(pin)

    def _applies(self, pin: Pin, window: str | None) -> bool:
        if not self.kept.is_bound_by(self.source.name, pin):
            return False
        is_alike = self._is_alike(pin.result, window, is_borrowed=True)
        return is_alike and not self._is_overwritten(pin.result)

    def _still_holds(self, pin: Pin) -> bool:
        is_outdated = self.kept.missed.outdates(self.source.name, pin.result)
        return not is_outdated and self._is_whole(pin.result)

    def _for_every_window(self, find: Callable[[str | None], Result | None]) -> ByWindow:
        found = {window: result for window in self.bases if (result := find(window))}
        return found if len(found) == len(self.bases) else {}

    def _is_wanted_anew(self) -> bool:
        """SQL that reads what the same run writes counts on seeing the entity as it is."""
        kept, name = self.kept, self.source.name
        if kept.is_selected(name) or name in kept.request.other_steps | kept.request.never_renewed:
            return True
        if self._has_lost_pin() or (kept.renews(name) and self._may_have_been_read()):
            return True
        return any(sink in kept.plan.nodes for sink in self.source.writers)

    def _may_have_been_read(self) -> bool:
        """By an earlier step or attempt, whose pin may since have been lost."""
        is_unknown = self.kept.request.retries_unknown_selection
        return any(pin.read_by if pin else is_unknown for pin in self._pins.values())

    def _has_lost_pin(self) -> bool:
        """Then the latest result may be older than what an earlier attempt has read."""
        return self.kept.was_finished_before(self.source.name) and None in self._pins.values()

    @cached_property
    def _pins(self) -> dict[str | None, Pin | None]:
        return {
            window: self.kept.pin_of(self.slot(window), digest_of(basis), self.context)
            for window, basis in self.bases.items()
        }

    def _pinned(self, window: str | None) -> Result | None:
        pin = self._pins[window]
        if pin and self._applies(pin, window):
            if self._still_holds(pin):
                return pin.result
            self._warn_of_lost_version()
        elif (
            pin is None
            and self.source.name in self.kept.seen_before
            and not self.kept.request.fresh
        ):
            self._warn_of_lost_version()
        return None

    def _warn_of_lost_version(self) -> None:
        self.context.warn(
            Code.STORE,
            f"the version of {self.source.full_name} that this run first saw is gone",
            "what the run has already written may come from older rows; if in doubt, run it all",
        )

    def _standing_in(self, window: str | None) -> Result | None:
        found = [self.earlier_result(window), self._borrowed(window)]
        current = [each for each in found if each and not self._is_overwritten(each)]
        newest = max(current, key=lambda result: result.made_at, default=None)
        if newest and self.kept.missed.outdates(self.source.name, newest):
            return None
        # What was read of a window before its end is not all of it.
        if newest and window and not self.kept.request.is_trial:
            return newest if newest.made_at >= self._window_ends[window] else None
        return newest

    def _borrowed(self, window: str | None) -> Result | None:
        lender = self.kept.store.lender
        if lender is None or self.source.writers:
            return None
        with self.kept.tolerating(self.context):
            result = self.kept.store.history(self.slot(window), self.context, lender).latest
            missed = Missed.of(self.kept.graph.project, lender)
            if result is None or missed.outdates(self.source.name, result):
                return None
            if self._is_alike(result, window, is_borrowed=True):
                is_usable = self.kept.is_usable(result, self.source.name, self.context)
                return result if is_usable else None
        return None

    def _by_proof(self, version: ExactVersion | None) -> Decision:
        earlier = self._for_every_window(self.earlier_result)
        if not earlier:
            return Decision(reason=self._why_none_serves(), exact_version=version)
        name = self.source.full_name
        proofs = [result.proof for result in earlier.values()]
        if version is None or None in proofs:
            how = "a refresh" if self.source.is_mirrored else "a read"
            reason = f"only {how} tells whether {name} has changed"
            return Decision(reason=reason, is_certain=False, exact_version=version)
        present = proof_of(version)
        other = next((proof for proof in proofs if proof and proof != present), None)
        if other is None:
            return Decision(reason="unchanged", found=earlier, exact_version=version)
        change = "has changed"
        if present.parts != other.parts:
            change = "has a new file" if present.parts > other.parts else "has lost a file"
        return Decision(reason=f"{name} {change}", exact_version=version)

    def _why_none_serves(self) -> str:
        name = self.source.full_name
        for window, result in self._own.items():
            if result is None:
                return f"{name} has no stored result"
            if result.is_increment:
                return f"only an increment of {name} is stored"
            if result.key != digest_of(self.bases[window]):
                return f"the read options of {name} changed"
            if not self._is_alike(result, window):
                return f"the connection of {name} changed"
            if result.rows and result.rows.local_files:
                return f"{name} has changed"
        return f"the stored result of {name} is gone"

    @cached_property
    def _window_ends(self) -> dict[str, datetime]:
        return {window.name: window.end for window in self.task.all_windows}

    @cached_property
    def _own(self) -> dict[str | None, Result | None]:
        """The latest of each window. A trial also takes what an earlier one has read since."""
        found: dict[str | None, Result | None] = {}
        for window, basis in self.bases.items():
            history = self.kept.store.history(self.slot(window), self.context)
            found[window] = latest = history.latest
            if latest and self.kept.request.is_trial:
                tried = history.newest_with(digest_of(basis))
                has_lost_latest = not (self._is_alike(latest, window) and self._is_whole(latest))
                if tried and tried.made_at > latest.made_at and has_lost_latest:
                    found[window] = tried
        return found

    def _is_whole(self, result: Result) -> bool:
        return self.kept.is_usable(result, self.source.name, Context())

    def _is_alike(self, result: Result, window: str | None, *, is_borrowed: bool = False) -> bool:
        if (
            result.read is None
            or result.is_increment
            or result.key != digest_of(self.bases[window])
        ):
            return False
        return is_same_origin(result.read.connection, self.origin, is_borrowed=is_borrowed)

    def _is_overwritten(self, result: Result) -> bool:
        assert result.read is not None
        return result.read.writes != self.writes


def _oldest(results: ByWindow) -> Result:
    return min(results.values(), key=lambda result: result.made_at)
