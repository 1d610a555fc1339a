"""Rate limits: the one that a connection sets, and those that an API's answers tell of."""

import re
import threading
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from pz_core.connectors.api import Context, RateLimit
from pz_core.connectors.http.messages import Answer
from pz_core.connectors.http.options.connection import WaitHeader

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


class Pause:
    """A wait that the API has asked of one request, and that those made beside it keep too."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._until = time.monotonic()

    def extend(self, seconds: float) -> None:
        with self._lock:
            self._until = max(self._until, time.monotonic() + seconds)

    def sit_out(self, context: Context) -> None:
        while (seconds := self._until - time.monotonic()) > 0:
            context.sleep(seconds)


def is_rate_limited(answer: Answer) -> bool:
    """Whether the API refused for its rate limit, which some, such as GitHub's, say with 403."""
    if answer.status == 403:
        none_left = answer.headers.get("x-ratelimit-remaining") == "0"
        return "retry-after" in answer.headers or none_left
    return answer.status == 429


def asked_wait(answer: Answer, own: WaitHeader | None) -> float:
    """The seconds that the headers ask for; none if they make no sense."""
    if "retry-after" in answer.headers:
        return _seconds_in(answer.headers["retry-after"])
    stated = answer.headers.get(own.header, "") if own else ""
    if own and re.fullmatch(r"[0-9]{1,15}(\.[0-9]+)?", stated):
        if own.kind == "epoch":
            return _seconds_until(float(stated))
        return float(stated) / 1000 if own.kind == "ms" else float(stated)
    reset = answer.headers.get("x-ratelimit-reset", "")
    if answer.status != 403 or not reset.isdecimal():
        return 0
    if float(reset) < _SMALLEST_UNIX_TIME:
        return float(reset)
    return _seconds_until(float(reset))


def _seconds_until(unix_time: float) -> float:
    return max(unix_time - datetime.now(UTC).timestamp(), 0)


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
    return _seconds_until(moment.timestamp())
