"""How long to wait before a request."""

import random
import threading
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from pz_core.connectors.options import RateLimit, Retry


class Throttle:
    """Shares out a rate limit among the threads of one connection."""

    def __init__(self, limit: RateLimit | None) -> None:
        self._interval = 60 / limit.requests_per_minute if limit else 0
        self._head_start = self._interval * (limit.burst - 1) if limit else 0
        self._lock = threading.Lock()
        self._booked_until = time.monotonic()

    def book(self) -> float:
        """Take the next turn, and return the seconds until it comes."""
        with self._lock:
            now = time.monotonic()
            turn = max(self._booked_until, now)
            self._booked_until = turn + self._interval
        return max(turn - self._head_start - now, 0)


def back_off(policy: Retry, failures: int) -> float:
    doubled = policy.base_delay.total_seconds() * 2.0 ** min(failures - 1, 64)
    return min(doubled, policy.max_delay.total_seconds()) * random.uniform(0.5, 1)


def asked_wait(retry_after: str) -> float:
    """The seconds that a Retry-After header asks for; none if it makes no sense."""
    if retry_after.replace(".", "", 1).isdecimal():
        return float(retry_after)
    try:
        moment = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return 0
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return max((moment - datetime.now(UTC)).total_seconds(), 0)
