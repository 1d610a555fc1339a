"""The readings of numbers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pz_core.connectors.values.converter import (
    PRINTS_BACK,
    TEXT,
    VALUE,
    Doubt,
    Reading,
    Spelling,
    cast,
    matches,
)
from pz_core.sql import literal

UNSIZED_DECIMAL = "DECIMAL"
"""A decimal whose scale is still to be taken from the data."""

PLAIN = Spelling(decimal_separator=".", thousands_separator="")

# Without a point or a sign, 12E3 is more often a code than a number.
_SCIENTIFIC = r"-?\d(?:\.\d+[eE][-+]?|[eE][-+])\d{1,3}"
_NOT_FINITE = "nan|NaN|-?inf|-?Infinity"
_SPACES = " \u00a0\u202f"
_SEPARATOR_HINT = "set decimal_separator to '.' or ',', and thousands_separator if there is one"


def is_number(type_: str) -> bool:
    return (
        re.fullmatch(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DOUBLE|FLOAT|DECIMAL[(\d,)]*", type_)
        is not None
    )


@dataclass(frozen=True)
class _Separators:
    decimal: str
    thousands: str
    """Any one of these characters, or none at all."""
    doubt: Doubt | None = None

    @property
    def plain(self) -> bool:
        return (self.decimal, self.thousands) == (".", "")

    def whole(self, ungrouped: str = r"0|[1-9]\d*") -> str:
        grouped = rf"|[1-9]\d{{0,2}}(?:[{self.thousands}]\d{{3}})+" if self.thousands else ""
        return f"(?:{ungrouped}{grouped})"

    def fraction(self) -> str:
        return rf"-?(?:{self.whole()}(?:[{self.decimal}]\d+)?|[{self.decimal}]\d+)"

    @property
    def text(self) -> str:
        """SQL for TEXT as DuckDB spells it."""
        old, new = self.decimal + self.thousands, "."
        return TEXT if self.plain else f"translate({TEXT}, {literal(old)}, {literal(new)})"

    def reading(self, type_: str, pattern: str, exact: str = "true") -> Reading:
        found = [f"the decimal separator '{self.decimal}'"] * (self.decimal != ".")
        found += [f"the thousands separator '{self.thousands[:1]}'"] * bool(self.thousands)
        return Reading(
            type=type_,
            pattern=pattern,
            value=cast("DOUBLE" if type_ == UNSIZED_DECIMAL else type_, self.text),
            exact=f"{matches(pattern)} AND ({exact})",
            doubt=self.doubt,
            notice=f"numbers with {' and '.join(found)}" if found else None,
        )


def _separators(spelling: Spelling) -> Iterator[_Separators]:
    thousands = spelling.thousands_separator
    decimal = spelling.decimal_separator or {".": ",", ",": "."}.get(thousands or "")
    for point, other in (".", ","), (",", "."):
        if decimal not in (None, point):
            continue
        doubt = None
        for group in ("", other, _SPACES, "'\u2019"):
            if decimal is None and thousands is None:
                rival = _Separators(other, point).fraction()
                doubt = Doubt(
                    pattern=rival,
                    reason="its separator could mark decimals or thousands",
                    hint=_SEPARATOR_HINT,
                )
            trusted = (point, group) == (".", "") and not spelling.point_may_group
            if thousands is None or thousands == group[:1]:
                yield _Separators(point, group, None if trusted else doubt)


def inferred_numbers(spelling: Spelling) -> Iterator[Reading]:
    """Narrowest first. A leading zero or plus marks a code, which none of these takes."""
    yield Reading(
        type="BIGINT", pattern=r"0|-?[1-9]\d{0,18}", value=cast("BIGINT"), exact=PRINTS_BACK
    )
    yield _Separators(".", "").reading("DECIMAL(38,0)", r"0|-?[1-9]\d{0,37}")
    for separators in _separators(spelling):
        if separators.thousands:
            yield from _grouped_integers(separators, spelling)
        scientific = _SCIENTIFIC.replace(r"\.", f"[{separators.decimal}]")
        pattern = f"{separators.fraction()}|{scientific}|{_NOT_FINITE}"
        yield separators.reading("DOUBLE", pattern, _double_prints_back(separators.text))
        yield separators.reading(UNSIZED_DECIMAL, separators.fraction())


def _grouped_integers(separators: _Separators, spelling: Spelling) -> Iterator[Reading]:
    if separators.thousands[0] in ". " and spelling.thousands_separator is None:
        # As in 192.168.100.200, or a phone number.
        reason = "its groups of digits could be thousands or parts of a code"
        hint = f"set thousands_separator: '{separators.thousands[0]}', or declare it varchar"
        separators = replace(separators, doubt=Doubt(pattern=".*", reason=reason, hint=hint))
    for type_ in ("BIGINT", "DECIMAL(38,0)"):
        yield separators.reading(type_, f"-?{separators.whole()}")


def sizing_query(reading: Reading, texts: str) -> str:
    """The most digits before and after the separator, among the values `v` of `texts`."""
    plain = _plain_text(reading).replace(TEXT, "v")
    return (
        f"SELECT max(length(ltrim(split_part({plain}, '.', 1), '-0'))), "
        f"max(length(split_part({plain}, '.', 2))) FROM {texts}"
    )


def sized(reading: Reading, scale: int) -> Reading:
    type_ = f"DECIMAL(38,{scale})"
    return replace(reading, type=type_, value=cast(type_, _plain_text(reading)))


def _plain_text(reading: Reading) -> str:
    return reading.value.removeprefix("TRY_CAST(").removesuffix(" AS DOUBLE)")


def declared_numbers(type_: str, spelling: Spelling, *, nearest: bool = True) -> Iterator[Reading]:
    """With `nearest`, a DOUBLE takes the nearest one, as a declaration asks."""
    if "INT" in type_:
        yield Reading(type=type_, pattern=r"0|-?[1-9]\d*", value=cast(type_), exact=PRINTS_BACK)
    for separators in _separators(spelling):
        point, text = f"[{separators.decimal}]", separators.text
        whole = separators.whole(r"\d+")
        pattern = rf"[-+]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"
        exact = _same_digits(text)
        if type_ in ("DOUBLE", "FLOAT"):
            pattern += "|(?i:nan|[-+]?inf(?:inity)?)"
            if type_ == "DOUBLE" and nearest:
                exact = f"isfinite({VALUE}) AND {VALUE} <> 0 OR {exact}"
        elif scale := re.search(r",(\d+)", type_):
            exact = f"{matches(rf'[^.eE]*(?:[.].{{0,{scale[1]}}})?', text)} OR {exact}"
        if separators.doubt:
            # Whole numbers mean the same either way.
            yield _Separators(".", "").reading(type_, r"[-+]?\d+", exact.replace(text, TEXT))
        reading = separators.reading(type_, pattern, exact)
        yield reading
        if spelling != PLAIN:
            yield _with_accounting_signs(reading)


def _with_accounting_signs(reading: Reading) -> Reading:
    """Takes (5), 5- and a typographic minus for -5."""
    negative = "^(?:\\((.*)\\)|(.*)-|\u2212(.*))$"
    text = rf"regexp_replace({TEXT}, {literal(negative)}, '-\1\2\3')"

    def signed(pattern: str) -> str:
        return f"[(\u2212]?(?:{pattern})[)-]?"

    return replace(
        reading,
        pattern=signed(reading.pattern),
        value=reading.value.replace(TEXT, text),
        exact=reading.exact.replace(TEXT, text),
        doubt=reading.doubt and replace(reading.doubt, pattern=signed(reading.doubt.pattern)),
    )


def _double_prints_back(text: str) -> str:
    # Any 15 digits survive a double, so few values need the slower comparison.
    short = f"strlen({text}) <= 15 AND abs({VALUE}) BETWEEN 1e-300 AND 1e300"
    return f"CASE WHEN {short} THEN true ELSE {_same_digits(text)} END"


def _same_digits(text: str) -> str:
    """Rounding always changes the significant digits, whatever the notation."""
    return f"{_digits(text)} = {_digits(f'{VALUE}::VARCHAR')}"


def _digits(text: str) -> str:
    finite = f"trim(regexp_replace({text}, '[eE].*|[-+.]', '', 'g'), '0')"
    return f"replace(lower({finite}), 'infinity', 'inf')"
