"""Waits for a call that cannot be interrupted, and so is made in another thread."""

import time
from concurrent import futures
from typing import Any

from pz_core.connectors.api import Context

_POLL_SECONDS = 0.05


def ends_within(seconds: float, outcome: futures.Future[Any], context: Context) -> bool:
    """Raises if the run is cancelled meanwhile."""
    deadline = time.monotonic() + seconds
    while not futures.wait([outcome], _POLL_SECONDS).done:
        context.raise_if_cancelled()
        if time.monotonic() > deadline:
            return False
    return True
