"""How many rows a destination holds, once a write has added to those that it had."""

import threading
from contextlib import suppress
from dataclasses import replace

from pz_core.connectors.api import Stage
from pz_core.engine.commit.lease import Lease

_MOST_SECONDS = 5


def count_destination(lease: Lease, stage: Stage) -> int | None:
    """None if it cannot be told quickly. It never raises, since the write has committed."""
    out_of_time = threading.Event()
    timer = threading.Timer(_MOST_SECONDS, out_of_time.set)
    timer.start()
    quiet = replace(stage, stopping=out_of_time, notices=[], warnings=[])
    count = None
    with suppress(Exception), quiet.aside() as aside:
        count = lease.connector.count_rows(lease.request(token=""), aside)
    timer.cancel()
    return count
