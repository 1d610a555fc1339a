"""One target's store: the results of each node, the pins of each run, and their files."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pz_core import disk
from pz_core.connectors.api import Context
from pz_core.errors import Code, Problem, PzError
from pz_core.store import names
from pz_core.store.documents import decode, encode
from pz_core.store.results import DataFile, History, Pin, Progress, Result, Rows
from pz_core.store.shelf import Shelf, StoreUnusable, is_whole, measure
from pz_core.store.slots import Slot

SMALL_BYTES = 2**20
"""Up to this size, a file costs next to nothing to check in full, or to fetch."""
DAMAGE_HINT = "nothing is lost but time; if it happens again, check the store's disk"


class Store:
    """Any method may raise `StoreUnusable`."""

    def __init__(self, target: str, shelves: Mapping[str, Shelf]) -> None:
        """`shelves` has the target's own, and that of any other which it may read."""
        self.target = target
        self.shelf = shelves[target]
        self.lender = next((name for name in shelves if name != target), None)
        """The target whose sources this one may read."""
        self._shelves = shelves
        self.drafts = Path()
        """Where new files are made, during a visit."""
        self.recorded_files: set[str] = set()
        """Those of each result that this visit has put in a record, by their names on the shelf."""
        self._paths: dict[str, Path] = {}
        self._verdicts: dict[str, bool] = {}
        self._fetching: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    @property
    def is_remote(self) -> bool:
        return any(shelf.is_remote for shelf in self._shelves.values())

    @contextmanager
    def visit(self, scratch: Path, *, announced: bool = True) -> Iterator[None]:
        """No sweep takes what is looked up during an `announced` one."""
        scratch.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            for shelf in self._shelves.values():
                if shelf is not self.shelf:
                    stack.enter_context(shelf.visit(scratch, announced=False))
            self.drafts = stack.enter_context(self.shelf.visit(scratch, announced=announced))
            yield

    def unusable(self, error: StoreUnusable) -> PzError:
        message = f"cannot use the store in {self.shelf.label}: {error}"
        hint = "check its connection, free space and permissions"
        return PzError(Problem(code=Code.STORE, message=message, hint=hint))

    def history(self, slot: Slot, context: Context, target: str | None = None) -> History:
        document = self._shelves[target or self.target].read(names.of_history(slot))
        history = decode(History, document)
        if history is None and document is not None:
            message = f"the store's record of {slot.label} is damaged, so it has no stored result"
            context.warn(Code.STORE, message, DAMAGE_HINT)
        return history or History(slot=slot)

    def window_histories(self, node: str, context: Context) -> Iterator[History]:
        """Oldest window first."""
        for name in sorted(self.window_names(node, self.target)):
            yield self.history(Slot(node, name), context)

    def window_names(self, node: str, target: str) -> Iterator[str]:
        for item in self._shelves[target].items(names.of_windows(node)):
            yield item.name.rpartition("/")[2]

    def record(self, slot: Slot, result: Result, *, as_latest: bool) -> None:
        add = History.with_latest if as_latest else History.with_other
        self.recorded_files.update(names.of_files(result))
        self.change_history(slot, lambda history: add(history, result))

    def change_history(self, slot: Slot, change: Callable[[History], History]) -> None:
        def changed(document: bytes | None) -> bytes:
            return encode(change(decode(History, document) or History(slot=slot)))

        self.shelf.update(names.of_history(slot), changed)

    def pin_of(self, run_id: str, slot: Slot, key: str, context: Context) -> Pin | None:
        document = self.shelf.read(names.of_pin(run_id, slot, key))
        pin = decode(Pin, document)
        if pin is None and document is not None:
            message = f"the store's record of what this run has seen of {slot.label} is damaged"
            context.warn(Code.STORE, message, DAMAGE_HINT)
        return pin

    def pin(self, run_id: str, slot: Slot, pin: Pin, keeps: Callable[[Pin], bool]) -> Result:
        """Returns the result that is pinned. `keeps` says whether an earlier pin stays."""
        pinned = pin
        self.recorded_files.update(names.of_files(pin.result))

        def changed(document: bytes | None) -> bytes:
            nonlocal pinned
            present = decode(Pin, document)
            pinned = present if present and keeps(present) else pin
            return encode(pinned)

        self.shelf.update(names.of_pin(run_id, slot, pin.result.key), changed)
        return pinned.result

    def change_progress(self, run_id: str, change: Callable[[Progress | None], Progress]) -> None:
        name = names.of_progress(run_id)
        self.shelf.update(name, lambda document: encode(change(decode(Progress, document))))

    def unpin_all(self, run_id: str) -> None:
        for item in list(self.shelf.items(names.of_run(run_id))):
            self.shelf.remove(item.name)

    def describe_draft(self, draft: Path) -> DataFile:
        """From now on its rows can be opened, whether or not `add` succeeds."""
        size, checksum = measure(draft)
        self._paths[draft.name] = draft
        return DataFile(name=draft.name, target=self.target, size=size, checksum=checksum)

    def add(self, file: DataFile, context: Context) -> DataFile:
        name = names.of_file(file)
        self._paths[file.name] = self.shelf.add(self._paths[file.name], name, context)
        self._verdicts[file.name] = True
        if _is_cheap_to_read(file, self.shelf):
            return file
        return file.model_copy(update={"stamp": self.shelf.stamp(name) or ""})

    def path_of(self, file: DataFile, context: Context) -> Path | None:
        """Where DuckDB can read it. None if it is gone."""
        if file.target not in self._shelves:
            return None
        with self._fetching[file.name]:
            if file.name not in self._paths:
                path = self._shelves[file.target].fetch(names.of_file(file), file, context)
                if path is None:
                    return None
                self._paths[file.name] = path
            return self._paths[file.name]

    def is_at_hand(self, rows: Rows) -> bool:
        """Whether opening them costs no large download."""
        remote = (file for file in rows.files() if self._shelves[file.target].is_remote)
        return all(file.size <= SMALL_BYTES or file.name in self._paths for file in remote)

    def is_intact(self, rows: Rows, context: Context) -> bool:
        for file in rows.files():
            if file.name not in self._verdicts:
                self._verdicts[file.name] = self._is_as_stored(file, context)
        return all(self._verdicts[file.name] for file in rows.files())

    def remove_if_damaged(self, rows: Rows, context: Context) -> bool:
        """Read each of their files in full, whatever its stamp."""
        paths = {file: self.path_of(file, context) for file in rows.files()}
        damaged = [file for file, path in paths.items() if path and not is_whole(path, file)]
        for file in damaged:
            if file.target == self.target:
                self.shelf.remove(names.of_file(file))
        return bool(damaged)

    def _is_as_stored(self, file: DataFile, context: Context) -> bool:
        shelf = self._shelves.get(file.target)
        if shelf is None:
            return False
        if not _is_cheap_to_read(file, shelf) and shelf.stamp(names.of_file(file)) == file.stamp:
            return True
        # A store that was copied has other stamps, and the same bytes.
        path = self.path_of(file, context)
        return path is not None and is_whole(path, file)


def _is_cheap_to_read(file: DataFile, shelf: Shelf) -> bool:
    """Such a file is always checked in full, and needs no stamp."""
    return file.size <= SMALL_BYTES and not shelf.is_remote


def changed_local_file(rows: Rows) -> str | None:
    """A file that the rows are read from in place, and that is no longer what it was."""
    for part in rows.parts():
        for path, stamp in part.local_files.items():
            if str(disk.stamp(Path(path))) != stamp:
                return path
    return None
