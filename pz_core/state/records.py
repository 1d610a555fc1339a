"""The things that the state holds."""

import re
from datetime import datetime
from decimal import Decimal
from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

from pz_core.connectors.api import parse_cursor_value

NUMBER_TYPES = r"U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\(\d+,\d+\)"
MOMENT_TYPES = r"DATE|TIMESTAMP(?:_S|_MS|_NS| WITH TIME ZONE)?"


def is_cursor_type(type_: str) -> bool:
    return re.fullmatch(f"{NUMBER_TYPES}|{MOMENT_TYPES}", type_) is not None


class Position(BaseModel):
    """How far a sink has got in a source."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    cursor: str
    type: Annotated[str, Field(pattern=f"^(?:{NUMBER_TYPES}|{MOMENT_TYPES})$")]
    value: str
    """As DuckDB prints it, which is exact."""

    @property
    def rank(self) -> tuple[bool, Decimal | datetime]:
        """A key to sort by. It begins with whether the value is a time, since times and numbers
        cannot be compared."""
        try:
            value = parse_cursor_value(self.value)
        except ValueError:  # A year that Python lacks.
            value = datetime.max  # noqa: DTZ901
        return isinstance(value, datetime), value

    @property
    def is_time(self) -> bool:
        is_time, _ = self.rank
        return is_time


def position_at(cursor: str, text: str) -> Position:
    """What a user means by `text`, in a type that keeps each digit. May raise ValueError."""
    value = parse_cursor_value(text)
    found = re.search(r"\.(\d+)", text)
    fraction = found[1] if found else ""
    if not isinstance(value, datetime):
        is_bigint = not fraction and abs(value) < 2**63
        type_ = "BIGINT" if is_bigint else f"DECIMAL(38,{len(fraction)})"
    elif len(text) == len("2026-01-03"):
        type_ = "DATE"
    elif len(fraction) > 6:  # Python has dropped the digits after the sixth.
        type_ = "TIMESTAMP_NS"
        text = f"{value:%Y-%m-%d %H:%M:%S}.{fraction}"
    else:
        type_ = "TIMESTAMP"
        text = str(value)
    return Position(cursor=cursor, type=type_, value=text)


class Advance(NamedTuple):
    """Where one load of a source takes a sink, once the sink has committed its rows."""

    position: Position | None
    """None if the sink stays where it is."""
    behind: bool
    """A `max_window`, or a read that ended early, left rows for another run."""


Positions = dict[tuple[str, str], Position]
"""By the sink's name and the source's full name."""

Moves = dict[str, Position | None]
"""A sink's new position in each source, by the source's full name."""


class Intent(BaseModel):
    """A delivery that is about to commit, or may have."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    sink: str
    window: str | None = None
    token: str
    receipt: str = ""
    run_id: str
    scope: str | None = None
    moves: Moves
    has_rows: bool = True

    @property
    def slot(self) -> str:
        return slot_name(self.sink, self.window)


class Destination(BaseModel):
    """A place that a sink has written to, and how far it got there."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    address: str
    """A digest, since a path may come from the environment."""
    shown: str
    last_token: str | None = None
    """That of the last delivery that had rows."""
    delivered_at: datetime | None = None
    expects_rows: bool = False
    """Its positions stand for rows that were delivered, and were not set by hand."""
    starts_afresh: bool = False
    """It was last seen missing or bare, or a full refresh met it, and no commit has followed."""
    gap: str | None = None
    """Why it lacks the rows below its positions. This is said until a run has delivered rows."""

    # While it is the sink's present destination, these are kept in tables of their own.
    positions: dict[str, Position] = {}
    """By the source's full name."""
    in_doubt: tuple[str, ...] = ()
    intent: Intent | None = None

    @property
    def tokens(self) -> list[str]:
        """Those by which a copy of it is recognized."""
        tokens = [self.last_token, self.intent.token if self.intent else None]
        return [token for token in tokens if token]

    def moved_to(self, place: "Destination") -> Self:
        """The same rows, as they are now found at the address of `place`."""
        update = {"address": place.address, "shown": place.shown, "starts_afresh": False}
        return self.model_copy(update=update)

    def after(self, intent: Intent, moment: datetime) -> Self:
        """As it is once the intent's write has committed."""
        update = {
            "starts_afresh": False,
            "expects_rows": self.expects_rows and not self.starts_afresh,
        }
        if intent.has_rows:
            delivery = {"last_token": intent.token, "delivered_at": moment, "expects_rows": True}
            return self.model_copy(update=update | delivery | {"gap": None})
        return self.model_copy(update=update)


def slot_name(sink: str, window: str | None) -> str:
    """What has a lock, and at most one open intent."""
    return f"{sink} {window}" if window else sink


def delivery_name(run_id: str, scope: str | None) -> str:
    return f"{run_id} {scope}" if scope else run_id


class Change(NamedTuple):
    sink: str
    source: str
    number: int
    position: Position | None
    cause: str
    changed_at: str
    undone: bool
