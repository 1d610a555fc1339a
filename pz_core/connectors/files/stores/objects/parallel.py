"""Makes several requests at once, since each mostly waits."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import TypeVar

from pz_core.connectors.files.stores.objects.client import AT_ONCE

T = TypeVar("T")
U = TypeVar("U")


def several_at_once(work: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """The results in order. After a failure, nothing more is started."""
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        futures = [pool.submit(work, item) for item in items]
        for finished in wait(futures, return_when=FIRST_EXCEPTION).done:
            finished.result()
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)
