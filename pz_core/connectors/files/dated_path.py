"""A path with calendar tokens, such as events/{yyyy}/{MM}/{dd}.

A date is handled as its digits, from the year down to the path's finest token, as in 20260105.
"""

import glob
import posixpath
import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Self

from pz_core.connectors.files.globs import matches
from pz_core.frozen import Frozen
from pz_core.project.model import OptionError

_TOKEN = re.compile(r"\{(yyyy|yy|MM|dd|HH|mm)\}")
_MAY_LACK_ZERO = re.compile(r"\{(MM|dd|HH|mm)\}(?!\{)")
"""Not so before another token, or 202611 would pass for the first of January."""
_PLACES = {
    "yyyy": range(4),
    "yy": range(2, 4),
    "MM": range(4, 6),
    "dd": range(6, 8),
    "HH": range(8, 10),
    "mm": range(10, 12),
}
_LENGTHS = {8: timedelta(days=1), 10: timedelta(hours=1), 12: timedelta(minutes=1)}
_CENTURY = "20"
_DIGIT = "[0-9]"
_WILDCARD = re.compile(r"(\*\*/|\*\*|\*|\?|\[!?\]?[^]]*\])")
_STAR = "[^/]*?"
_WILDCARD_MEANS = {"**/": "(?:.*?/)??", "**": ".*?", "*": _STAR}
_ALL_BELOW = "(?:/.*)?"


def with_checked_tokens(path: str) -> str:
    tokens = {token.replace("yyyy", "yy") for token in _TOKEN.findall(posixpath.normpath(path))}
    needed = ["yy", "MM", "dd", "HH", "mm"][: len(tokens)]
    if missing := [token for token in needed if token not in tokens]:
        raise OptionError(
            f"its calendar tokens lack {{{missing[0].replace('yy', 'yyyy')}}}",
            "use them from the year down, with no gap: {yyyy} or {yy}, {MM}, {dd}, {HH}, {mm}",
        )
    return path


class DatedPath(Frozen):
    text: str

    @classmethod
    def of(cls, path: str | None) -> Self | None:
        """None if it has no token. Any other braces are part of a name."""
        path = posixpath.normpath(path or ".")
        return cls(path) if _TOKEN.search(path) else None

    @cached_property
    def width(self) -> int:
        """How many digits a date has."""
        return max(_PLACES[token].stop for token in _TOKEN.findall(self.text))

    @property
    def years(self) -> range:
        """Those that it can name."""
        return range(1, 10_000) if "{yyyy}" in self.text else range(2000, 2100)

    @property
    def no_date(self) -> str:
        """The digits for NULL, which show as zeros."""
        century = "" if "{yyyy}" in self.text else _CENTURY
        return century.ljust(self.width, "0")

    @property
    def fixed_folder(self) -> str:
        """The folder above the first token."""
        return posixpath.dirname(_TOKEN.split(self.text)[0]) or "."

    def filled(self, digits: Sequence[str]) -> str:
        return _TOKEN.sub(lambda token: "".join(digits[at] for at in _PLACES[token[1]]), self.text)

    def with_each_digit_as(self, digit: str = _DIGIT) -> str:
        return _TOKEN.sub(lambda token: digit * len(token[1]), self.text)

    def digits_at(self, moment: datetime) -> str:
        return f"{moment.year:04}{moment:%m%d%H%M}"[: self.width]

    def period(self, digits: str) -> tuple[datetime, datetime] | None:
        """From its start to that of the next. None if the digits are no date."""
        whole = digits + "01010000"[len(digits) - 4 :]
        try:
            start = datetime.strptime(whole, "%Y%m%d%H%M")  # noqa: DTZ007 - it has no zone
            if self.width == 4:
                return start, start.replace(year=start.year + 1)
            if self.width == 6:
                return start, (start + timedelta(days=31)).replace(day=1)
            return start, start + _LENGTHS[self.width]
        except (ValueError, OverflowError):
            return None

    # The rest takes the path for a glob, as a read does.

    def globs_between(self, first: str, last: str) -> list[str]:
        """A few globs that match those dates, and list little else."""
        return [self._glob(each) for each in self._ranges(first, last)]

    def unpadded_globs_between(self, first: str, last: str) -> list[str]:
        """For those dates as a program spells them that writes no leading zeros."""
        return [self._glob(_unpadded(each)) for each in self._ranges(first, last)]

    def _glob(self, digits: Sequence[str]) -> str:
        """A name that repeats its folder's tokens may hold the date just beside the folder's."""
        above, dating, below = self._around_dating_part
        unused = dict(enumerate(digits))
        glob_above = _using_up(unused, above)
        if any(at not in unused for token in _TOKEN.findall(dating) for at in _PLACES[token]):
            unused.clear()
        return glob_above + _using_up(unused, dating + below)

    @cached_property
    def _around_dating_part(self) -> tuple[str, str, str]:
        """The path in three. The middle is the first name that has the finest token."""
        finest = next(
            token for token in _TOKEN.finditer(self.text) if _PLACES[token[1]].stop == self.width
        )
        start = self.text.rfind("/", 0, finest.start()) + 1
        dating, slash, below = self.text[start:].partition("/")
        return self.text[:start], dating, slash + below

    def _ranges(self, first: str, last: str) -> list[list[str]]:
        before_tokens = _TOKEN.split(self.text)[0]
        if glob.has_magic(before_tokens):  # A bucket would have to list all of it for each.
            return [[_DIGIT] * self.width]
        skipped = 0 if "{yyyy}" in self.text else len(_CENTURY)
        ranges = _digit_ranges(first[skipped:], last[skipped:])
        return [[*_CENTURY[:skipped], *each] for each in ranges]

    def is_named_by_date(self, key: str) -> bool:
        """Whether it is a folder or a file on the path whose own name holds a token."""
        parts, globs = self.text.split("/"), self.with_each_digit_as().split("/")
        depths = [depth for depth, part in enumerate(parts, 1) if _TOKEN.search(part)]
        return any(matches("/".join(globs[:depth]), posixpath.normpath(key)) for depth in depths)

    @property
    def loose_glob(self) -> str:
        """Also matches numbers that lack their leading zero."""
        with_loose = _MAY_LACK_ZERO.sub(f"{_DIGIT}*", self.text)
        return DatedPath(with_loose).with_each_digit_as()

    def digits_of(self, key: str, *, is_greedy: bool = False) -> str | None:
        """The date of a file that the path matches, or that lies in a folder which it matches.

        A * takes as little as it can, or as much if it `is_greedy`.
        """
        pattern = self._keys.replace(_STAR, "[^/]*") if is_greedy else self._keys
        found = re.fullmatch(pattern, posixpath.normpath(key), re.I | re.S)
        if found is None:
            return None
        digits = found.groupdict()
        return "".join(digits.get(f"at{at}") or _CENTURY[at] for at in range(self.width))

    def matches_but_for_zeros(self, key: str) -> bool:
        """As `month=1` does for `month={MM}`."""
        pattern = _MAY_LACK_ZERO.sub(r"\\d{1,2}", _as_regex(self.text) + _ALL_BELOW)
        pattern = DatedPath(pattern).with_each_digit_as(r"\d")
        return re.fullmatch(pattern, posixpath.normpath(key), re.I | re.S) is not None

    @cached_property
    def _keys(self) -> str:
        """A regex with a group for each digit. Of a repeated token, the dating part's counts."""
        unused = {at: rf"(?P<at{at}>[0-9])" for at in range(self.width)}
        above, dating, below = map(_as_regex, self._around_dating_part)
        dating = _using_up(unused, dating)
        return _using_up(unused, above) + dating + _using_up(unused, below) + _ALL_BELOW


def _using_up(unused: dict[int, str], text: str) -> str:
    """Fills the tokens from `unused`, by the place of each digit. A second use takes any digit."""
    return _TOKEN.sub(
        lambda token: "".join(unused.pop(at, _DIGIT) for at in _PLACES[token[1]]), text
    )


def _as_regex(text: str) -> str:
    """With the tokens left in. It is looser than the glob, which has chosen the files."""
    pieces = _TOKEN.split(text)
    pieces[::2] = map(_glob_as_regex, pieces[::2])
    pieces[1::2] = [f"{{{token}}}" for token in pieces[1::2]]
    return "".join(pieces)


def _glob_as_regex(text: str) -> str:
    pieces = _WILDCARD.split(text)
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = [_WILDCARD_MEANS.get(wildcard, "[^/]") for wildcard in pieces[1::2]]
    return "".join(pieces)


def _unpadded(digits: Sequence[str]) -> list[str]:
    """Takes globs, digit by digit. After the year, each pair of them is one number."""
    unpadded = list(digits)
    for tens in range(_PLACES["MM"].start, len(digits), 2):
        if digits[tens] == "0":
            unpadded[tens] = ""
        elif fnmatchcase("0", digits[tens]):
            unpadded[tens : tens + 2] = _DIGIT, "*"
    return unpadded


def _digit_ranges(first: str, last: str) -> Iterator[list[str]]:
    """Globs, digit by digit, for the numbers between. For 18 to 31: 1[8-9], 3[0-1] and 2[0-9]."""
    zeros, nines = "0" * (len(first) - 1), "9" * (len(first) - 1)
    if not first:
        yield []
    elif first[0] == last[0]:
        yield from ([first[0], *rest] for rest in _digit_ranges(first[1:], last[1:]))
    else:
        low, high = int(first[0]), int(last[0])
        if first[1:] != zeros:
            yield from _digit_ranges(first, first[0] + nines)
            low += 1
        if last[1:] != nines:
            yield from _digit_ranges(last[0] + zeros, last)
            high -= 1
        if low <= high:
            yield [f"[{low}-{high}]", *[_DIGIT] * len(zeros)]
