"""A read's `sync` option."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Literal, Self

from pydantic import Field, model_validator

from pz_core.errors import Code
from pz_core.project.model import Model, OptionError, Text, Texts, parse_duration

_SIZE = r"[0-9]+(\.[0-9]+)?"
_NUMBER = rf"-?({_SIZE}|\.[0-9]+)"  # DuckDB prints a DECIMAL(2,2) with no zero before its point.
_DURATION = "[0-9]{1,9}(ms|[smhd])"
_KEYS_BY_MODE = {
    "incremental": ("cursor", "initial", "max_window", "until"),
    "mirror": ("keys", "cursor", "lookback", "deletes"),
    "cdc": ("slot",),
    "auto": (),
}


def parse_cursor_value(text: str) -> Decimal | datetime:
    """A number, or a moment in UTC with no zone. Raises ValueError for anything else."""
    if re.fullmatch(_NUMBER, text):
        return Decimal(text)
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


class Sync(Model):
    mode: Literal["mirror", "cdc", "incremental", "auto"]
    keys: Texts = Field(default=(), description="Identify a mirror's row; else the primary key.")
    cursor: Text | None = Field(None, description="A column that grows when a row changes.")
    lookback: Text | None = Field(None, description="Fetch this much again, as in 10m.")
    deletes: Literal["ignore"] | None = Field(None, description="Keep what the source has lost.")
    slot: Text | None = Field(None, description="For cdc: the replication slot.")
    initial: Text | None = Field(None, description="Load only what is above this.")
    max_window: Text | None = Field(None, description="The most that one run loads, as in 7d.")
    until: Text | None = Field(None, description="Load nothing above this, or above now.")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if others := self.model_fields_set - {"mode", *_KEYS_BY_MODE[self.mode]}:
            key = min(others)
            modes = [mode for mode, keys in _KEYS_BY_MODE.items() if key in keys]
            what = "a full read" if self.mode == "auto" else f"mode: {self.mode}"
            raise _bad(key, f"has no effect on {what}", f"write mode: {' or '.join(modes)}")
        if self.cursor is None and (self.mode == "incremental" or self.lookback):
            raise _bad("cursor", "is missing", "add `cursor: updated_at`")
        if self.lookback and not re.fullmatch(f"{_DURATION}|{_SIZE}", self.lookback):
            raise _bad("lookback", "is neither a duration nor a number", "write 10m or 1000")
        if self.slot is not None and not re.fullmatch("[a-z0-9_]{1,63}", self.slot):
            hint = "use up to 63 small letters, digits and underscores"
            raise _bad("slot", "is no name that Postgres takes", hint)
        if self.max_window and not self.initial:
            raise _bad("max_window", "needs a starting point", "add `initial`")
        self._require_until_above_initial()
        if self.max_window and not self.step:
            raise _bad("max_window", "is zero", "give it a size")
        return self

    def _require_until_above_initial(self) -> None:
        first = self.bound("initial")
        last = datetime.max if self.ends_now else self.bound("until")  # noqa: DTZ901
        if first is None or last is None:
            return
        if type(first) is not type(last) or last <= first:  # type: ignore[operator]
            raise _bad("until", "is not above `initial`", "give two numbers or two times, in order")

    @property
    def ends_now(self) -> bool:
        return self.until == "now"

    @property
    def is_mirror(self) -> bool:
        return self.mode in ("mirror", "cdc")

    @property
    def keeps_deleted(self) -> bool:
        return self.deletes == "ignore"

    @property
    def lookback_step(self) -> Decimal | timedelta | None:
        if self.lookback is None:
            return None
        is_time = re.fullmatch(_DURATION, self.lookback)
        return parse_duration(self.lookback) if is_time else Decimal(self.lookback)

    def bound(self, key: Literal["initial", "until"]) -> Decimal | datetime | None:
        text = getattr(self, key)
        try:
            return None if text is None else parse_cursor_value(text)
        except ValueError:
            raise _bad(key, "is neither a number nor a time", "write 0 or 2026-01-01") from None

    @property
    def step(self) -> Decimal | timedelta | None:
        if self.max_window is None:
            return None
        is_time = isinstance(self.bound("initial"), datetime)
        if not re.fullmatch(_DURATION if is_time else _SIZE, self.max_window):
            hint = "write a duration, as in 7d" if is_time else "write a number, as in 1000"
            raise _bad("max_window", "does not go with `initial`", hint)
        return parse_duration(self.max_window) if is_time else Decimal(self.max_window)


def _bad(key: str, what: str, hint: str) -> OptionError:
    return OptionError(f"sync: `{key}` {what}", hint, code=Code.BAD_WINDOW, key=key)
