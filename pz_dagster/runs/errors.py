"""pz's errors as Dagster's."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from pz_core import PzError
from pz_core.errors import Code


@contextmanager
def as_failure() -> Iterator[None]:
    """A `RetryPolicy` applies only if the store could not be used."""
    try:
        yield
    except PzError as error:
        may_pass = any(problem.code == Code.STORE for problem in error.problems)
        raise dg.Failure(str(error), allow_retries=may_pass) from None
