"""What went wrong, where, and what to do about it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum
from typing import NamedTuple


class Code(StrEnum):
    """Stable codes, each explained in docs/reference/errors.md."""

    NO_PROJECT = "PZ0100"
    BAD_CONFIG = "PZ0101"
    UNREADABLE_FILE = "PZ0102"
    ENVIRONMENT = "PZ0103"
    TEMPLATE = "PZ0104"
    LIMIT = "PZ0105"
    NOT_SUPPORTED = "PZ0106"
    BAD_ARGUMENT = "PZ0107"
    NAME_CLASH = "PZ0110"
    ORPHAN_SIDECAR = "PZ0111"
    SECOND_SIDECAR = "PZ0112"
    BAD_CHECK = "PZ0113"
    BAD_PIPELINE_NAME = "PZ0136"

    UNKNOWN_REF = "PZ0201"
    CYCLE = "PZ0202"
    UNKNOWN_CONNECTION = "PZ0203"
    NESTED_EPHEMERAL = "PZ0204"
    EPHEMERAL_CHECKS = "PZ0205"
    SHARED_SINK = "PZ0206"
    SINK_OF_DEFAULT = "PZ0207"
    MISPLACED_SINK = "PZ0208"
    MERGE_NEEDS_KEYS = "PZ0209"
    EMPTY_SELECTION = "PZ0210"
    KEYS_NEED_MERGE = "PZ0211"
    BAD_WINDOW = "PZ0213"
    INCREMENTAL_APPEND = "PZ0214"
    SEVERAL_FLOWS = "PZ0215"
    SEVERAL_SELECTIONS = "PZ0216"
    UNUSED_PIPELINE = "PZ0223"
    BAD_WATERMARK = "PZ0224"
    INCREMENTAL_TWICE = "PZ0225"
    INCREMENTAL_GAP = "PZ0226"
    SHADOWED_SOURCE = "PZ0230"
    ASSET_KEY_CLASH = "PZ0240"
    GRAPH_CHANGED = "PZ0241"
    BAD_SENSOR = "PZ0250"
    REPEATED_APPEND = "PZ0251"
    NEVER_SELECTED = "PZ0252"
    BAD_PARTITIONS = "PZ0260"

    BAD_OPTION = "PZ0301"
    UNKNOWN_CONNECTOR = "PZ0305"
    MISSING_EXTRA = "PZ0306"
    UNREACHABLE = "PZ0310"
    ACCESS_DENIED = "PZ0311"
    NOT_FOUND = "PZ0312"
    REFUSED = "PZ0313"
    UNSUPPORTED_STRATEGY = "PZ0324"
    MISSING_COLUMN = "PZ0330"
    SOURCE_DRIFT = "PZ0331"
    INEXACT = "PZ0332"
    AMBIGUOUS = "PZ0333"
    SCHEMA_CHANGED = "PZ0334"
    INCREMENTAL_REPLACE = "PZ0335"
    ON_DELETE_UNSTATED = "PZ0336"
    BAD_ON_DELETE = "PZ0337"
    CANNOT_MIRROR = "PZ0338"
    CANNOT_DELETE = "PZ0339"
    OPTIONS_TWICE = "PZ0341"
    BAD_ENTITY_NAME = "PZ0344"
    CEILING_ALONE = "PZ0351"
    BAD_CURSOR = "PZ0352"
    UNKNOWN_FORMAT = "PZ0361"
    FOREIGN_FORMAT_OPTION = "PZ0362"
    DAMAGED_FILE = "PZ0363"
    FILES_DISAGREE = "PZ0364"
    PATH_LEAVES_ROOT = "PZ0365"
    STORAGE = "PZ0370"

    BAD_SQL = "PZ0401"
    UNBOUND_SQL = "PZ0402"
    NOT_CHECKED = "PZ0403"
    BROKEN_CONTRACT = "PZ0404"
    NO_SUCH_DESCRIBED = "PZ0405"

    NODE_FAILED = "PZ0501"
    CHECK_FAILED = "PZ0510"
    NULL_KEY = "PZ0521"
    DUPLICATE_KEY = "PZ0522"
    OUTSIDE_WINDOW = "PZ0523"
    BAD_HISTORY = "PZ0524"
    NODE_TIMEOUT = "PZ0525"
    BAD_STATE = "PZ0530"
    FRAGILE_STATE = "PZ0531"
    OTHER_DESTINATION = "PZ0532"
    STORE = "PZ0540"
    STORE_FULL = "PZ0541"
    NO_RESULT = "PZ0542"
    OVERTAKEN = "PZ0543"
    MIRROR = "PZ0544"
    OUTDATED_INPUT = "PZ0545"
    BAD_PYTHON_ASSET = "PZ0546"
    FATAL = "PZ0590"

    BAD_UNIT_TEST = "PZ0601"
    BAD_FIXTURE = "PZ0602"
    UNIT_TEST_FAILED = "PZ0603"
    NO_COMMIT = "PZ0610"
    BROKEN_COMMIT = "PZ0611"

    NO_DBT_PROJECT = "PZ0701"
    LEFT_OUT = "PZ0702"
    IMPORT_DIFFERS = "PZ0703"
    SETTING_DROPPED = "PZ0704"


@dataclass(frozen=True, kw_only=True)
class Problem:
    """One error or warning. `file` is relative to the project when it lies inside it."""

    code: str
    message: str
    hint: str = ""
    file: str | None = None
    line: int | None = None

    def render(self, label: str = "error") -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        first, _, rest = self.message.partition("\n")
        lines = [f"{label} {self.code}: {first}" + (f" ({place})" if place else "")]
        lines += [f"  {line}" for line in rest.splitlines()]
        if self.hint:
            lines.append("  hint: " + self.hint.replace("\n", "\n        "))
        return "\n".join(lines)


class Location(NamedTuple):
    """A line in one of the project's files."""

    file: str
    line: int = 1

    def problem(self, code: str, message: str, hint: str) -> Problem:
        return Problem(code=code, message=message, hint=hint, file=self.file, line=self.line)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class PzError(Exception):
    """The base of every error that pz raises on purpose."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)  # Unpickling calls the constructor with these.
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(problem.render() for problem in self.problems)


class ProjectError(PzError):
    """The project or the request is invalid, and nothing ran."""


class ConnectorError(PzError):
    """A read or write failed. Only a `transient` failure is tried again."""

    def __init__(
        self,
        code: str,
        message: str,
        hint: str = "",
        *,
        transient: bool = False,
        file: str | None = None,
        line: int | None = None,
    ) -> None:
        super().__init__(Problem(code=code, message=message, hint=hint, file=file, line=line))
        self.args = (code, message, hint)
        self.transient = transient


@contextmanager
def collecting(problems: list[Problem]) -> Iterator[None]:
    """Add a block's ProjectError to `problems`, and carry on after the block."""
    try:
        yield
    except ProjectError as error:
        problems.extend(error.problems)


def bad_argument(message: str, hint: str) -> ProjectError:
    return ProjectError(Problem(code=Code.BAD_ARGUMENT, message=message, hint=hint))


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    by_folded = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name.lower(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """A hint for an unknown name: the nearest one, else `otherwise`, else the choices."""
    choices = sorted(known)
    if match := nearest(name, choices):
        return f"did you mean '{match}'?"
    return otherwise or f"use one of: {', '.join(choices)}"


def counted(count: int, noun: str, *, grouped: bool = True) -> str:
    """As in "1 row" and "1,200 rows". A line that scripts may read has no `grouped` digits."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s" if grouped else f"{count} {noun}s"


def listed(names: Sequence[str], separator: str = ", ", *, most: int = 20) -> str:
    """As in "a, b and 7 more"."""
    text = separator.join(names[:most])
    if len(names) > most:
        return f"{text} and {len(names) - most} more"
    return text


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
