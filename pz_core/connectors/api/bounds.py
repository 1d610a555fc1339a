"""A range of one column's values."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal

Value = int | Decimal | date | datetime


@dataclass(frozen=True, kw_only=True)
class Bounds:
    """A bound has the column's own kind; a datetime has a zone only if the column does."""

    column: str
    lower: Value | None = None
    upper: Value | None = None
    includes_lower: bool = True
    includes_upper: bool = True
    includes_null: bool = False

    def condition(self, column: str, constant: Callable[[Value], str]) -> str:
        """As SQL, given the column's SQL and how a value is written."""
        tests = []
        if self.lower is not None:
            above = ">=" if self.includes_lower else ">"
            tests.append(f"{column} {above} {constant(self.lower)}")
        if self.upper is not None:
            below = "<=" if self.includes_upper else "<"
            tests.append(f"{column} {below} {constant(self.upper)}")
        within = " AND ".join(tests) or "1 = 1"
        return f"({within} OR {column} IS NULL)" if self.includes_null else f"({within})"
