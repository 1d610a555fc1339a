"""Tries a read, a write or one request again after a transient error."""

import random
from collections.abc import Callable
from typing import TypeVar

from pz_core.connectors.api.options import Retry
from pz_core.connectors.api.stage import Context
from pz_core.errors import Code, ConnectorError

T = TypeVar("T")

_LONGEST_WAIT_SECONDS = 3600
_MOST_DOUBLINGS = 64  # Far beyond any `max_delay`, and far below what overflows a float.


class TryLater(ConnectorError):
    """A transient error for which the server has said how long to wait."""

    def __init__(self, code: str, message: str, hint: str = "", *, seconds: float = 0) -> None:
        super().__init__(code, message, hint, transient=True)
        self.seconds = seconds


def with_retries(attempt: Callable[[], T], policy: Retry, context: Context) -> T:
    """Return the result of the first attempt that succeeds, or raise the error of the last."""
    for failures in range(1, policy.max_attempts):
        try:
            return attempt()
        except ConnectorError as error:
            if not error.transient:
                raise
            reason = error.problems[0].message
            asked = error.seconds if isinstance(error, TryLater) else 0
        if asked > _LONGEST_WAIT_SECONDS:
            message = f"{reason}, and asks for a wait of {asked:,.0f} seconds"
            raise ConnectorError(Code.REFUSED, message, "run it again after that")
        context.sleep(max(asked, _delay(policy, failures)))
        context.notify(f"tried again after: {reason}")
    return attempt()


def _delay(policy: Retry, failures: int) -> float:
    """Seconds that double with each failure, less a random part so that clients spread out."""
    doubled = policy.base_delay.total_seconds() * 2.0 ** min(failures - 1, _MOST_DOUBLINGS)
    return min(doubled, policy.max_delay.total_seconds()) * random.uniform(0.5, 1)
