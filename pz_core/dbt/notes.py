"""The list of what an import could not carry over."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from pz_core.errors import Code, Location, Problem
from pz_core.project.yaml_reader import LocatedMap

_Subject = tuple[str, Location]
"""A model, a test or the like: what it is called, and where it begins."""


class NotCarried(Exception):
    """Something has no counterpart in pz. `reason` completes "... is left out, since"."""

    def __init__(self, reason: str, hint: str, location: Location | None = None) -> None:
        super().__init__(reason, hint, location)
        self.reason = reason
        self.hint = hint
        self.location = location


class Notes:
    def __init__(self) -> None:
        # A setting of a folder is met once for each model in it, and listed once.
        self._problems: set[Problem] = set()
        self._differences: set[tuple[Problem, tuple[_Subject, ...]]] = set()
        self._subjects: list[_Subject] = []
        self._left_out: set[_Subject] = set()

    @contextmanager
    def about(self, what: str, location: Location) -> Iterator[None]:
        """A difference that is noted in this block is not listed if `what` ends up left out."""
        self._subjects.append((what, location))
        try:
            yield
        finally:
            self._subjects.pop()

    def left_out(self, what: str, location: Location, cause: NotCarried) -> None:
        place = cause.location or location
        message = f"{what} is left out, since {cause.reason}"
        self._problems.add(place.problem(Code.LEFT_OUT, message, cause.hint))
        self._left_out.add((what, location))

    def differs(self, location: Location, message: str, hint: str) -> None:
        problem = location.problem(Code.IMPORT_DIFFERS, message, hint)
        self._differences.add((problem, tuple(self._subjects)))

    def dropped(self, location: Location, message: str, hint: str) -> None:
        self._problems.add(location.problem(Code.SETTING_DROPPED, message, hint))

    def other_keys(self, settings: LocatedMap, known: Collection[str]) -> None:
        """List each key that has a value and is not among those that the importer knows."""
        for key, value in settings.items():
            if key not in known and value not in (None, [], {}):
                hint = "pz has no such setting; do without it, or see docs/guides/from-dbt.md"
                self.dropped(settings.at(key), f"`{key}` is not carried over", hint)

    def in_order(self) -> list[Problem]:
        problems = self._problems | {
            problem for problem, about in self._differences if self._left_out.isdisjoint(about)
        }
        return sorted(problems, key=lambda p: (p.code, p.file or "", p.line or 0, p.message))
