"""Rate limits: the one that a connection sets, and those that an API's answers tell of."""

import threading
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from pz_core.connectors.api import RateLimit
from pz_core.connectors.http.messages import Answer

# Some APIs give the seconds until their limit is reset, and others the Unix time of that.
_SMALLEST_UNIX_TIME = 10**9


class Throttle:
    """Shares out a rate limit among the threads of one connection."""

    def __init__(self, limit: RateLimit | None) -> None:
        self._interval = 0.0
        self._head_start = 0.0
        if limit:
            self._interval = 60 / limit.requests_per_minute
            self._head_start = self._interval * (limit.burst - 1)
        self._lock = threading.Lock()
        self._booked_until = time.monotonic()

    def book(self) -> float:
        """Take the next turn, and return the seconds until it comes."""
        with self._lock:
            now = time.monotonic()
            turn = max(self._booked_until, now)
            self._booked_until = turn + self._interval
        return max(turn - self._head_start - now, 0)


def is_rate_limited(answer: Answer) -> bool:
    """Whether the API refused for its rate limit, which some, such as GitHub's, say with 403."""
    if answer.status == 403:
        none_left = answer.headers.get("x-ratelimit-remaining") == "0"
        return "retry-after" in answer.headers or none_left
    return answer.status == 429


def asked_wait(answer: Answer) -> float:
    """The seconds that the headers ask for; none if they make no sense."""
    if "retry-after" in answer.headers:
        return _seconds_in(answer.headers["retry-after"])
    reset = answer.headers.get("x-ratelimit-reset", "")
    if answer.status != 403 or not reset.isdecimal():
        return 0
    if float(reset) < _SMALLEST_UNIX_TIME:
        return float(reset)
    return max(float(reset) - datetime.now(UTC).timestamp(), 0)


def _seconds_in(retry_after: str) -> float:
    """The header holds a number of seconds, or a date."""
    if retry_after.replace(".", "", 1).isdecimal():
        return float(retry_after)
    try:
        moment = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return 0
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    return max((moment - datetime.now(UTC)).total_seconds(), 0)
