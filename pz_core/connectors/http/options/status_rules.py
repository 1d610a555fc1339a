"""What a read does with an answer whose status is no success."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from pz_core.project.model import Duration, Model, OptionError, Text, Texts

# These say that pz may not read now, and not that there is nothing to read.
_NEVER_JUST_MISSING = ("401", "403", "408", "429")


def _statuses(statuses: tuple[str, ...]) -> tuple[str, ...]:
    hint = "write a code from 400 to 599, 4xx, 5xx, or a list of these"
    if not statuses:
        raise OptionError("it is empty", hint)
    for status in statuses:
        if not re.fullmatch("200|[45]([0-9]{2}|xx)", status):
            raise OptionError(f"'{status}' is no status of an error", hint)
    return statuses


class StatusRule(Model):
    status: Annotated[Texts, AfterValidator(_statuses)]
    body_contains: Text | None = Field(None, description="In any case.")
    action: Literal["transient", "permanent", "skip"]
    retry_after: Duration | None = Field(None, description="The wait, if the answer names none.")

    def matches(self, status: int, body: bytes) -> bool:
        if str(status) not in self.status and f"{status // 100}xx" not in self.status:
            return False
        return (self.body_contains or "").lower() in body.decode(errors="replace").lower()

    @model_validator(mode="after")
    def _suits_its_action(self) -> Self:
        if self.retry_after is not None and self.action != "transient":
            message = f"`retry_after` has no effect on {self.action}"
            raise OptionError(message, "remove it", key="retry_after")
        if "200" in self.status and not (self.action == "transient" and self.body_contains):
            hint = "give it `action: transient` and `body_contains`, or use `error_pointer`"
            raise OptionError("200 is no status of an error", hint, key="status")
        if self.action == "skip" and not self.body_contains:
            for status in self.status:
                if status.endswith("xx") or status in _NEVER_JUST_MISSING:
                    message = f"skipping every {status} would take an outage for a lack of rows"
                    hint = "add `body_contains`, with the words by which the API says so"
                    raise OptionError(message, hint, key="status")
        return self
