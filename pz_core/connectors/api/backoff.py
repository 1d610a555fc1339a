"""Tries a read or write again after a transient error."""

import random
from collections.abc import Callable
from typing import TypeVar

from pz_core.connectors.api.options import Retry
from pz_core.connectors.api.stage import Context
from pz_core.errors import ConnectorError

T = TypeVar("T")


def with_retries(attempt: Callable[[], T], policy: Retry, context: Context) -> T:
    try:
        return attempt()
    except ConnectorError as error:
        if not error.transient:
            raise
        failures = [error]
    import tenacity  # Only now: most runs never need it.

    def again() -> T:
        if failures:
            raise failures.pop()
        context.raise_if_cancelled()
        return attempt()

    backoff = tenacity.wait_exponential(policy.base_delay.total_seconds(), policy.max_delay)

    def wait(state: tenacity.RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        assert isinstance(error, ConnectorError)
        if state.attempt_number < policy.max_attempts:
            context.notify(f"tried again after: {error.problems[0].message}")
        return backoff(state) * random.uniform(0.5, 1)

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: getattr(error, "transient", False)),
        stop=tenacity.stop_after_attempt(policy.max_attempts),
        wait=wait,
        sleep=context.sleep,
        reraise=True,
    )(again)
