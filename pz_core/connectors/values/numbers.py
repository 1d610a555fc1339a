"""The converters for numbers, in each way of writing their separators."""

import re
from collections.abc import Iterator
from dataclasses import replace

from pz_core.connectors.values.converter import (
    PRINTS_BACK,
    TEXT,
    VALUE,
    Converter,
    Doubt,
    Spelling,
    cast,
    matches,
)
from pz_core.frozen import Frozen
from pz_core.sql import literal

UNSIZED_DECIMAL = "DECIMAL"
"""A decimal whose scale is still to be taken from the data."""

PLAIN = Spelling(decimal_separator=".", thousands_separator="")

# Without a point or a sign, 12E3 is more often a code than a number.
_SCIENTIFIC = r"-?\d(?:\.\d+[eE][-+]?|[eE][-+])\d{1,3}"
_NOT_FINITE = "nan|NaN|-?inf|-?Infinity"
_NUMBER_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DOUBLE|FLOAT|DECIMAL[(\d,)]*")
_OTHER_MARK = {".": ",", ",": "."}
_APOSTROPHES = "'\u2019"
_SPACES = " \u00a0\u202f"
_SEPARATOR_HINT = "set decimal_separator to '.' or ',', and thousands_separator if there is one"


def is_number(type_: str) -> bool:
    return _NUMBER_TYPE.fullmatch(type_) is not None


class _Separators(Frozen):
    """One way of writing numbers."""

    decimal: str
    thousands: str
    """Any one of these characters, or none at all."""
    doubt: Doubt | None = None

    @property
    def is_plain(self) -> bool:
        return self.decimal == "." and not self.thousands

    @property
    def text(self) -> str:
        """SQL for TEXT as DuckDB spells it."""
        if self.is_plain:
            return TEXT
        # translate() drops the characters for which it has no replacement.
        return f"translate({TEXT}, {literal(self.decimal + self.thousands)}, '.')"

    def whole(self, ungrouped: str = r"0|[1-9]\d*") -> str:
        """A pattern for the digits before the decimal separator."""
        if not self.thousands:
            return f"(?:{ungrouped})"
        return rf"(?:{ungrouped}|[1-9]\d{{0,2}}(?:[{self.thousands}]\d{{3}})+)"

    def fraction(self) -> str:
        """A pattern for a number that may have a sign and decimals."""
        return rf"-?(?:{self.whole()}(?:[{self.decimal}]\d+)?|[{self.decimal}]\d+)"

    def converter(self, type_: str, pattern: str, exact: str = "true") -> Converter:
        return Converter(
            type=type_,
            pattern=pattern,
            value=cast("DOUBLE" if type_ == UNSIZED_DECIMAL else type_, self.text),
            exact=f"{matches(pattern)} AND ({exact})",
            doubt=self.doubt,
            notice=self._notice(),
            plain_text=self.text,
        )

    def _notice(self) -> str | None:
        found = []
        if self.decimal != ".":
            found.append(f"the decimal separator '{self.decimal}'")
        if self.thousands:
            found.append(f"the thousands separator '{self.thousands[0]}'")
        return f"numbers with {' and '.join(found)}" if found else None


def _separators(spelling: Spelling) -> Iterator[_Separators]:
    """Each way of writing numbers that the options leave open, the usual one first."""
    told_thousands = spelling.thousands_separator
    told_decimal = spelling.decimal_separator or _OTHER_MARK.get(told_thousands or "")
    for decimal, other in _OTHER_MARK.items():
        if told_decimal not in (None, decimal):
            continue
        doubt = None
        if told_decimal is None and told_thousands is None:
            doubt = Doubt(
                pattern=_Separators(decimal=other, thousands=decimal).fraction(),
                reason="its separator could mark decimals or thousands",
                hint=_SEPARATOR_HINT,
            )
        for thousands in ("", other, _SPACES, _APOSTROPHES):
            if told_thousands not in (None, thousands[:1]):
                continue
            separators = _Separators(decimal, thousands)
            if separators.is_plain and not spelling.point_may_group:
                yield separators
            else:
                yield replace(separators, doubt=doubt)


def inferred_numbers(spelling: Spelling) -> Iterator[Converter]:
    """Converters from the narrowest type up. None takes 007 or +49, which are codes."""
    yield Converter(
        type="BIGINT", pattern=r"0|-?[1-9]\d{0,18}", value=cast("BIGINT"), exact=PRINTS_BACK
    )
    yield _Separators(".", "").converter("DECIMAL(38,0)", r"0|-?[1-9]\d{0,37}")
    for separators in _separators(spelling):
        if separators.thousands:
            yield from _grouped_integers(separators, spelling)
        scientific = _SCIENTIFIC.replace(r"\.", f"[{separators.decimal}]")
        pattern = f"{separators.fraction()}|{scientific}|{_NOT_FINITE}"
        double = separators.converter("DOUBLE", pattern, _double_prints_back(separators.text))
        yield replace(double, surely=f"strlen({TEXT}) <= 15 AND {matches(separators.fraction())}")
        yield separators.converter(UNSIZED_DECIMAL, separators.fraction())


def _grouped_integers(separators: _Separators, spelling: Spelling) -> Iterator[Converter]:
    if separators.thousands[0] in ". " and spelling.thousands_separator is None:
        # As in 192.168.100.200, or a phone number.
        reason = "its groups of digits could be thousands or parts of a code"
        hint = f"set thousands_separator: '{separators.thousands[0]}', or declare it varchar"
        separators = replace(separators, doubt=Doubt(pattern=".*", reason=reason, hint=hint))
    for type_ in ("BIGINT", "DECIMAL(38,0)"):
        yield separators.converter(type_, f"-?{separators.whole()}")


def sizing_query(converter: Converter, texts: str) -> str:
    """The most digits before and after the separator, among the values `v` of `texts`."""
    plain = converter.plain_text.replace(TEXT, "v")
    return (
        f"SELECT max(length(ltrim(split_part({plain}, '.', 1), '-0'))), "
        f"max(length(split_part({plain}, '.', 2))) FROM {texts}"
    )


def sized(converter: Converter, scale: int) -> Converter:
    type_ = f"DECIMAL(38,{scale})"
    return replace(converter, type=type_, value=cast(type_, converter.plain_text))


def declared_numbers(
    type_: str, spelling: Spelling, *, nearest: bool = True
) -> Iterator[Converter]:
    """Converters to `type_`. With `nearest`, a DOUBLE need not keep every digit."""
    if "INT" in type_:
        yield Converter(type=type_, pattern=r"0|-?[1-9]\d*", value=cast(type_), exact=PRINTS_BACK)
    for separators in _separators(spelling):
        point = f"[{separators.decimal}]"
        text = separators.text
        whole = separators.whole(r"\d+")
        pattern = rf"[-+]?(?:{whole}(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"
        exact = _same_digits(text)
        if type_ in ("DOUBLE", "FLOAT"):
            pattern += "|(?i:nan|[-+]?inf(?:inity)?)"
            if type_ == "DOUBLE" and nearest:
                exact = f"isfinite({VALUE}) AND {VALUE} <> 0 OR {exact}"
        elif scale := re.search(r",(\d+)", type_):
            # The quick test: it has no exponent, and no more decimals than the type.
            within_scale = f"[^.eE]*(?:[.][0-9]{{0,{scale[1]}}})?"
            exact = f"{matches(within_scale, text)} OR {exact}"
        if separators.doubt:
            # Whole numbers mean the same either way.
            yield _Separators(".", "").converter(type_, r"[-+]?\d+", exact.replace(text, TEXT))
        converter = separators.converter(type_, pattern, exact)
        yield converter
        if spelling != PLAIN:
            yield _with_accounting_signs(converter)


def _with_accounting_signs(converter: Converter) -> Converter:
    """The converter, also taking (5), 5- and a typographic minus for -5."""
    negative = "^(?:\\((.*)\\)|(.*)-|\u2212(.*))$"
    text = rf"regexp_replace({TEXT}, {literal(negative)}, '-\1\2\3')"

    def signed(pattern: str) -> str:
        return f"[(\u2212]?(?:{pattern})[)-]?"

    doubt = converter.doubt
    if doubt:
        doubt = replace(doubt, pattern=signed(doubt.pattern))
    return replace(
        converter,
        pattern=signed(converter.pattern),
        value=converter.value.replace(TEXT, text),
        exact=converter.exact.replace(TEXT, text),
        doubt=doubt,
        plain_text=converter.plain_text.replace(TEXT, text),
    )


def _double_prints_back(text: str) -> str:
    # Any 15 digits survive a double, so few values need the slower comparison.
    short = f"strlen({text}) <= 15 AND abs({VALUE}) BETWEEN 1e-300 AND 1e300"
    return f"CASE WHEN {short} THEN true ELSE {_same_digits(text)} END"


def _same_digits(text: str) -> str:
    """SQL that compares significant digits, which any rounding changes, whatever the notation."""
    return f"{_digits(text)} = {_digits(f'{VALUE}::VARCHAR')}"


def _digits(text: str) -> str:
    finite = f"trim(regexp_replace({text}, '[eE].*|[-+.]', '', 'g'), '0')"
    return f"replace(lower({finite}), 'infinity', 'inf')"
