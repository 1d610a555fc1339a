"""What a pipeline asks of Dagster besides schedules and sensors: `automation` and `freshness`."""

from datetime import timedelta
from typing import Literal, Self

from pydantic import Field, model_validator

from pz_core.project.model import Duration, Model, OptionError
from pz_core.project.triggers import Cron, TimeZone, shortest_gap

Automation = Literal["eager", "manual"]

SHORTEST_AGE = timedelta(minutes=1)
"""Dagster refuses a policy with less."""


class FreshnessPolicy(Model):
    max_age: Duration = Field(description="How old the latest materialization may be.")
    warn_after: Duration | None = Field(default=None, description="A lower age, which only warns.")
    cron: Cron | None = Field(default=None, description="The deadlines at which the age counts.")
    timezone: TimeZone = "UTC"

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        for key, age in (("max_age", self.max_age), ("warn_after", self.warn_after)):
            if age is not None and age < SHORTEST_AGE:
                raise OptionError(f"{key} is under a minute", "write 1m or more", key=key)
        if self.warn_after and self.cron:
            raise OptionError("a deadline has no warn_after", "remove it", key="warn_after")
        if self.warn_after and self.warn_after >= self.max_age:
            raise OptionError("warn_after is not below max_age", "lower it", key="warn_after")
        if self.cron and self.max_age > shortest_gap(self.cron):
            hint = "lower it, or leave out cron"
            raise OptionError("max_age is longer than two deadlines are apart", hint, key="max_age")
        if "timezone" in self.model_fields_set and not self.cron:
            raise OptionError("timezone has no effect without cron", "remove it", key="timezone")
        return self
