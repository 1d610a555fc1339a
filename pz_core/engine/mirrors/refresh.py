"""The course of one refresh: take the mirror's turn, fetch the changes, commit them."""

import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

from pz_core.connectors.api import (
    Capture,
    Fetched,
    Former,
    Held,
    LoadInFull,
    ReadOptions,
    Refresh,
    RowChanges,
    Stage,
    digest,
)
from pz_core.engine.extract.reader import SourceReader
from pz_core.engine.mirrors.bounds import greatest_cursor, recent_rows
from pz_core.engine.mirrors.news import News
from pz_core.engine.mirrors.parts import Parts
from pz_core.engine.mirrors.rewrite import Rewrite
from pz_core.engine.mirrors.standing import Standing, basis_of, data_mark, standing_of
from pz_core.engine.origins import is_same_origin
from pz_core.engine.request import RunRequest
from pz_core.engine.staging.database import StagingDatabase
from pz_core.engine.staging.stored import StoredRelations
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen
from pz_core.graph import MAIN_CATALOG, refresh_request, staged
from pz_core.state.state import State
from pz_core.store import names
from pz_core.store.mirrors import Mirror, commit_mirror
from pz_core.store.results import Rows
from pz_core.store.shelf import StoreUnusable
from pz_core.store.store import Store
from pz_core.store.tables import DraftFile


class Refreshed(Frozen, kw_only=True):
    mirror: Mirror
    fetched: Fetched
    changes: RowChanges
    capture: Capture | None = None
    store_failure: StoreUnusable | None = None
    """Why the store has not taken the mirror's files."""


class MirrorRefresh(Frozen, kw_only=True):
    reader: SourceReader
    store: Store
    state: State
    staging: StagingDatabase
    request: RunRequest
    is_selected: bool
    redacted: frozenset[str]
    on_wait: Callable[[], None]

    @property
    def _stage(self) -> Stage:
        return self.reader.stage

    @property
    def _whole(self) -> Refresh[ReadOptions]:
        graph = self.reader.graph
        return refresh_request(graph.nodes, self.reader.source, graph.project.target_name)

    def run(self) -> Refreshed:
        """A trial sees the changes too, and commits none."""
        lock = names.of_mirror(self.reader.source.name)
        self.state.lock(lock, self.on_wait, self._stage.sleep)
        try:
            return self._in_turn(datetime.now(UTC))
        finally:
            self.state.unlock(lock)

    def _in_turn(self, began_at: datetime) -> Refreshed:
        reader = self.reader
        standing = standing_of(reader, self.store, self.state, self.request, self.is_selected)
        commits = standing.is_reachable and not self.request.is_trial
        try:
            refreshed = self._apply_changes(standing, began_at, commits=commits)
        except LoadInFull as reason:
            self._stage.notify(f"loads in full, since {reason}")
            standing = replace(standing, goes_on=False)
            refreshed = self._apply_changes(standing, began_at, commits=commits)

        if commits and self._commit(refreshed, standing):
            self._warn_of_former_slot(standing.stored, refreshed.mirror)
            capture = reader.connector.confirm_changes(self._whole, refreshed.fetched, self._stage)
            refreshed = replace(refreshed, capture=capture)
        if refreshed.mirror.keeps_deleted:
            self._stage.notify(
                "this mirror keeps rows that the source has lost, so it is data: "
                f"back up {self.store.shelf.label}"
            )
        return refreshed

    def _apply_changes(self, standing: Standing, began_at: datetime, *, commits: bool) -> Refreshed:
        source, stage = self.reader.source, self._stage
        with closing(DraftFile(stage.db, self.store.drafts)) as draft, stage.aside() as gone:
            request = replace(self._whole, gone=gone.relation)
            if standing.usable and standing.goes_on:
                request = self._going_on_from(standing.usable, request)
            elif standing.usable and standing.usable.keeps_deleted:
                request = replace(request, former=self._former(standing.usable))
            reader = replace(self.reader, stage=replace(stage, relation=draft.relation))
            # A read of the log would leave a slot on the server, or move it.
            is_plain_read = request.sync.mode == "cdc" and not commits
            fetched = reader.read_everything() if is_plain_read else reader.fetch_changes(request)
            greatest = None
            if request.sync.keeps_deleted and request.sync.cursor and fetched.has_rows:
                greatest = greatest_cursor(reader.rows, request.sync, began_at)
            if greatest is None and standing.usable and standing.goes_on:
                greatest = standing.usable.greatest_cursor
            parts = Parts(store=self.store, stage=stage, draft=draft)
            news = News(
                stage=reader.stage,
                fetched=fetched,
                sync=request.sync,
                declared=list(source.options.columns or ()),
                was_bounded=request.read.bounds is not None,
                is_fresh=self.request.fresh,
            )
            rewrite = Rewrite(
                source=source,
                news=news,
                gone=gone.relation,
                earlier=standing.usable.contents if standing.usable else None,
                parts=parts,
                open=self._open,
                redacted=self.redacted,
            )
            contents, changes = rewrite.run()

        options, origin = basis_of(self.reader.graph, source)
        mirror = Mirror(
            source=source.name,
            connector=source.connector,
            revision=uuid.uuid4().hex,
            options=options,
            origin=origin,
            keeps_deleted=request.sync.keeps_deleted,
            position=fetched.position,
            slot=fetched.capture.slot if fetched.capture else None,
            refreshed_at=began_at,
            greatest_cursor=greatest,
            contents=contents,
        )
        failure = next(iter(parts.failures), None)
        return Refreshed(mirror=mirror, fetched=fetched, changes=changes, store_failure=failure)

    def _former(self, mirror: Mirror) -> Former | None:
        source = self.reader.source
        if mirror.connector != source.connector:
            return None
        _, origin = basis_of(self.reader.graph, source)
        has_moved = not is_same_origin(mirror.origin, origin, is_borrowed=True)
        return Former(position=mirror.position, has_moved=has_moved)

    def _warn_of_former_slot(self, earlier: Mirror | None, mirror: Mirror) -> None:
        if (
            earlier
            and earlier.slot
            and (earlier.slot, earlier.origin) != (mirror.slot, mirror.origin)
        ):
            self._stage.warn(
                Code.MIRROR,
                f"this source was read through the slot {earlier.slot}. If that is still there and "
                "is no longer read, it will fill its server's disk",
                f"if so, run SELECT pg_drop_replication_slot('{earlier.slot}') there",
            )

    def _going_on_from(self, mirror: Mirror, request: Refresh[ReadOptions]) -> Refresh[ReadOptions]:
        def open_rows() -> str:
            return self._open(mirror.contents.rows(with_hidden=True))

        held = Held(position=mirror.position, count=mirror.contents.count, open=open_rows)
        bounds = recent_rows(mirror, held, request.sync, self._stage)
        return replace(request, held=held, read=replace(request.read, bounds=bounds))

    def _open(self, rows: Rows) -> str:
        name = f"__pz_{digest(rows)}"
        StoredRelations(self.staging, self.store, self._stage).open(rows, MAIN_CATALOG, name)
        return f"{MAIN_CATALOG}.{staged(name)}"

    def _commit(self, refreshed: Refreshed, standing: Standing) -> bool:
        """If it fails, this run still has the right rows, and the next fetches them again."""
        mirror = refreshed.mirror
        if not mirror.position:  # The source is yet to be written.
            return False
        self._stage.raise_if_cancelled()
        self.state.confirm_locks()
        try:
            if refreshed.store_failure:
                raise refreshed.store_failure
            is_committed = commit_mirror(self.store, mirror, standing.stored)
            reason = "another run, which does not share this one's locks, has changed it meanwhile"
        except StoreUnusable as error:
            is_committed, reason = False, str(error)
        if is_committed:
            if mirror.keeps_deleted and not standing.was_noted:
                self.state.add_mark(data_mark(mirror.source))
            return True

        message = f"cannot keep the mirror in {self.store.shelf.label}: {reason}"
        hint = "check the store's connection and free space, and that all machines share the state"
        if mirror.keeps_deleted:
            raise ConnectorError(Code.MIRROR, message, hint)
        self._stage.warn(Code.MIRROR, message, hint)
        return False
