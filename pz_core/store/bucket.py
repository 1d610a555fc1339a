"""A store in a bucket, with local copies of the files that this machine has used."""

import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from pz_core.connectors.api import Cancelled, Context, Retry, with_retries
from pz_core.connectors.files.stores.objects.client import Bucket, ObjectClient, Page
from pz_core.connectors.files.stores.objects.store import download
from pz_core.errors import Code, ConnectorError
from pz_core.store.names import DATA
from pz_core.store.patience import Patience
from pz_core.store.results import DataFile
from pz_core.store.shelf import Item, StoreUnusable, is_whole

T = TypeVar("T")

_HEARTBEAT_SECONDS = 30
_PRESUMED_DEAD_SECONDS = 300
_MOST_LOST_RACES = 50


class BucketShelf:
    is_remote = True

    def __init__(
        self, client: ObjectClient, retry: Retry, address: str, copies: Path, patience: Patience
    ) -> None:
        """`address` is the bucket and a prefix."""
        self.label = f"{client.scheme}://{address}"
        self._bucket, _, self._prefix = f"{address}/".partition("/")
        self._client = client
        self._retry = retry
        self._copies = copies
        self._drafts = Path()
        self._own_visit = f"visits/{uuid.uuid4().hex}"
        self._patience = patience

    def read(self, name: str) -> bytes | None:
        found = self._call(name, lambda bucket, key: bucket.read(key))
        return found.content if found else None

    def update(
        self, name: str, change: Callable[[bytes | None], bytes], *, durable: bool = False
    ) -> None:
        def swap(bucket: Bucket, key: str) -> bool:
            content, version = bucket.read(key) or (None, None)
            return bucket.write_if_unchanged(key, change(content), version)

        for _ in range(_MOST_LOST_RACES):
            if self._call(name, swap):
                return
        raise StoreUnusable(f"others keep changing {name}")

    def make_durable(self, files: Sequence[str]) -> None:
        """All that a bucket has taken is."""

    @contextmanager
    def batch(self) -> Iterator[None]:
        yield

    def remove(self, name: str) -> None:
        self._call(name, lambda bucket, key: bucket.delete(key))

    def items(self, folder: str) -> Iterator[Item]:
        """Each page is a call of its own, so that a long list is not taken for a hang."""
        following = None
        while True:
            page = self._call(f"{folder}/", partial(_list, following=following))
            for file, changed_at in page.objects:
                yield Item(file.key.removeprefix(self._prefix), file.size, changed_at)
            following = page.following
            if not following:
                return

    def stamp(self, name: str) -> str | None:
        found = self._call(name, lambda bucket, key: bucket.look_up(key))
        return found.version if found else None

    def add(self, draft: Path, name: str, context: Context) -> Path:
        context.raise_if_cancelled()
        self._call(name, lambda bucket, key: bucket.upload(key, draft, context), context)
        self._keep_copy(draft)
        return draft

    def fetch(self, name: str, file: DataFile, context: Context) -> Path | None:
        """The path is this visit's own, so no other run's tidying can take it."""
        path = self._drafts / file.name
        with suppress(OSError):
            path.hardlink_to(self._copies / file.name)
        if is_whole(path, file):
            return path

        def fetch_once(bucket: Bucket, key: str) -> None:
            found = bucket.look_up(key)
            if found and found.size == file.size:
                download(bucket, found, path, f"{self.label}/{name}", context)

        path.unlink(missing_ok=True)
        self._call(name, fetch_once, context)
        if not is_whole(path, file):
            return None
        self._keep_copy(path)
        return path

    @contextmanager
    def visit(self, scratch: Path, *, announced: bool) -> Iterator[Path]:
        self._drafts = scratch
        with ExitStack() as stack:
            stack.callback(self._remove_stale_copies)
            if announced:
                stack.enter_context(self._announcing())
            yield scratch

    def visitors(self) -> set[str]:
        """Ages are by the server's clock, which has just dated this shelf's own visit."""
        self._beat()
        visits = list(self.items("visits"))
        now = max((visit.changed_at for visit in visits), default=0)
        dead = {each.name for each in visits if now - each.changed_at > _PRESUMED_DEAD_SECONDS}
        for name in dead:
            self.remove(name)
        return {visit.name for visit in visits} - dead - {self._own_visit}

    @contextmanager
    def _announcing(self) -> Iterator[None]:
        has_ended = threading.Event()

        def keep_beating() -> None:
            while not has_ended.wait(_HEARTBEAT_SECONDS):
                with suppress(StoreUnusable):
                    self._beat()

        with suppress(StoreUnusable):  # The first write reports it.
            self._beat()
        heart = threading.Thread(target=keep_beating, name="pz-store", daemon=True)
        heart.start()
        try:
            yield
        finally:
            has_ended.set()
            heart.join()
            with suppress(StoreUnusable):
                self.remove(self._own_visit)

    def _beat(self) -> None:
        self._call(self._own_visit, lambda bucket, key: bucket.write(key, b""))

    def _keep_copy(self, path: Path) -> None:
        with suppress(OSError):  # The next run would only have to download it.
            self._copies.mkdir(parents=True, exist_ok=True)
            (self._copies / path.name).unlink(missing_ok=True)
            (self._copies / path.name).hardlink_to(path)

    def _remove_stale_copies(self) -> None:
        with suppress(OSError, StoreUnusable):
            copies = list(self._copies.iterdir())
            present = {Path(item.name).name for item in self.items(DATA)}
            for copy in copies:
                if copy.name not in present:
                    copy.unlink(missing_ok=True)

    def _call(
        self, name: str, request: Callable[[Bucket, str], T], transfer: Context | None = None
    ) -> T:
        """Once the server is found to be down, no further node waits for it.

        `transfer` is the context of a task that moves a file, which may take any time.
        """

        def send() -> T:
            with self._client.calling(self._bucket, f"{self.label}/{name}") as bucket:
                return request(bucket, self._prefix + name)

        attempt = partial(self._patience.wait_for_call, send, is_long=transfer is not None)
        context = transfer or Context(stopping=self._patience.stopping)
        try:
            return with_retries(attempt, self._retry, context)
        except Cancelled:
            if transfer:
                raise
            raise self._patience.give_up("it failed, and the run was stopped") from None
        except ConnectorError as error:
            [problem] = error.problems
            if problem.code == Code.UNREACHABLE:
                raise self._patience.give_up(problem.message) from None
            raise StoreUnusable(problem.message) from None


def _list(bucket: Bucket, prefix: str, following: str | None) -> Page:
    return bucket.list_page(prefix, following, by_folder=False)
