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


def is_rate_limited(answer: Answer) -> bool:
    """Some APIs, such as GitHub's, answer 403 where others answer 429."""
    if answer.status == 403:
        none_left = answer.headers.get("x-ratelimit-remaining") == "0"
        return "retry-after" in answer.headers or none_left
    return answer.status == 429


def asked_wait(answer: Answer) -> float:
    """The seconds that the headers ask for; none if they make no sense."""
    reset = answer.headers.get("x-ratelimit-reset", "")
    if "retry-after" in answer.headers or answer.status != 403 or not reset.isdecimal():
        return _seconds_in(answer.headers.get("retry-after", ""))
    if float(reset) < _SMALLEST_UNIX_TIME:
        return float(reset)
    return max(float(reset) - datetime.now(UTC).timestamp(), 0)


def _seconds_in(retry_after: str) -> float:
    if retry_after.replace(".", "", 1).isdecimal():
        return float(retry_after)
    try:
        moment = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return 0
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return max((moment - datetime.now(UTC)).total_seconds(), 0)
