"""The one back-off, which the engine and the http connector share."""

import pytest

from pz_core.connectors.api import Cancelled, Context, Retry, TryLater, with_retries
from pz_core.errors import ConnectorError

CUT = ConnectorError("PZ0310", "it was cut", transient=True)


class Attempts:
    """Raises these errors in turn and then succeeds, noting the waits in place of waiting."""

    def __init__(self, *errors):
        self.errors = list(errors)
        self.count = 0
        self.waits = []
        self.context = Context()
        self.context.sleep = self.waits.append

    def attempt(self):
        self.count += 1
        if self.errors:
            raise self.errors.pop(0)
        return "done"

    def run(self, **policy):
        return with_retries(self.attempt, Retry.model_validate(policy), self.context)


def test_the_wait_doubles_up_to_its_limit_however_many_attempts_fail():
    attempts = Attempts(*[CUT] * 1100)
    assert attempts.run(max_attempts=2000, max_delay="5s") == "done"
    for wait, longest in zip(attempts.waits, [1, 2, 4] + [5] * 1097, strict=True):
        assert longest / 2 <= wait <= longest
    assert attempts.context.notices == ["tried again after: it was cut"]


@pytest.mark.parametrize("most", [1, 3])
def test_the_last_error_is_raised_with_no_wait_and_no_notice(most):
    attempts = Attempts(*[CUT] * (most - 1), TryLater("PZ0310", "the last", seconds=86_400))
    with pytest.raises(ConnectorError, match=r"the last$"):
        attempts.run(max_attempts=most)
    assert (attempts.count, len(attempts.waits)) == (most, most - 1)
    assert "the last" not in str(attempts.context.notices)


def test_a_final_error_is_not_tried_again():
    attempts = Attempts(CUT, ConnectorError("PZ0311", "denied"))
    with pytest.raises(ConnectorError, match="denied"):
        attempts.run(max_attempts=5)
    assert attempts.count == 2


def test_a_server_may_ask_for_a_wait_of_up_to_an_hour():
    attempts = Attempts(*(TryLater("PZ0313", "busy", seconds=n) for n in (3600, 3601)))
    with pytest.raises(ConnectorError, match="busy, and asks for a wait of 3,601") as caught:
        attempts.run()
    assert (attempts.waits, caught.value.transient) == ([3600], False)


def test_cancelling_ends_the_wait():
    attempts, context = Attempts(CUT), Context()
    context.stopping.set()
    with pytest.raises(Cancelled):
        with_retries(attempts.attempt, Retry.model_validate({"base_delay": "1h"}), context)
    assert (attempts.count, context.notices) == (1, [])
