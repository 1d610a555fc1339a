"""The list of what an import could not carry over."""

from collections.abc import Collection

from pz_core.errors import Code, Location, Problem
from pz_core.project.yaml_reader import LocatedMap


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

    def left_out(self, what: str, location: Location, cause: NotCarried) -> None:
        place = cause.location or location
        message = f"{what} is left out, since {cause.reason}"
        self._problems.add(place.problem(Code.LEFT_OUT, message, cause.hint))

    def differs(self, location: Location, message: str, hint: str) -> None:
        self._problems.add(location.problem(Code.IMPORT_DIFFERS, message, hint))

    def dropped(self, location: Location, message: str, hint: str) -> None:
        self._problems.add(location.problem(Code.SETTING_DROPPED, message, hint))

    def other_keys(self, settings: LocatedMap, known: Collection[str]) -> None:
        """List each key that has a value and is not among those that the importer knows."""
        for key, value in settings.items():
            if key not in known and value not in (None, [], {}):
                hint = "pz has no such setting; do without it, or see docs/from-dbt.md"
                self.dropped(settings.at(key), f"`{key}` is not carried over", hint)

    def in_order(self) -> list[Problem]:
        return sorted(self._problems, key=lambda p: (p.code, p.file or "", p.line or 0, p.message))
