"""Finds and reads the files of a dbt project."""

import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import yaml

from pz_core.dbt.notes import Notes
from pz_core.dbt.reading.credentials import without_secret_defaults
from pz_core.errors import Code, Location, ProjectError
from pz_core.project.text import read_text
from pz_core.project.yaml_reader import LocatedList, LocatedMap, parse_yaml


class Found(NamedTuple):
    file: str
    """Relative to the dbt project."""
    folders: tuple[str, ...]
    """Those between the path that was searched and the file."""

    @property
    def stem(self) -> str:
        return PurePosixPath(self.file).stem

    @property
    def location(self) -> Location:
        return Location(self.file)


class WrittenMap(LocatedMap):
    """Its keys are texts, as the names of settings and folders are."""

    typed_keys: dict[str, Any]
    """What each is in a var, where 1 is a number."""


class DbtFolder:
    def __init__(self, root: Path, notes: Notes) -> None:
        self.root = root
        self._notes = notes
        self._ignored: list[str] = []
        if (root / ".dbtignore").is_file():
            lines = map(str.strip, read_text(root, ".dbtignore").splitlines())
            self._ignored = [line for line in lines if line and not line.startswith("#")]

    def text(self, file: str) -> str:
        return without_secret_defaults(read_text(self.root, file), Location(file), self._notes)

    def yaml(self, file: str, *, is_copied: bool = True) -> LocatedMap:
        """Typed as dbt types it, by YAML 1.1: `no` is false, and a repeated key's last one wins.

        If any of it may be copied, it comes without secret defaults.
        """
        text = read_text(self.root, file)
        try:
            document = _Reader(text, file, self._notes if is_copied else None).document()
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            parse_yaml(text, file)  # It words most mistakes better, and never shows a value.
            mark = getattr(error, "problem_mark", None)
            place = Location(file, mark.line + 1 if mark else 1)
            hint = "put quotes around any value that only looks like a date or a number"
            problem = place.problem(Code.BAD_CONFIG, "this is not valid YAML", hint)
            raise ProjectError(problem) from None
        return as_map(document, Location(file), "this file")

    def find(self, paths: Iterable[str], *suffixes: str) -> Iterator[Found]:
        seen = set()
        for path in paths:
            top = self.root / path
            for parent, folders, names in os.walk(top, followlinks=True, onerror=self._refuse):
                folders[:] = sorted(name for name in folders if not name.startswith("."))
                for name in sorted(names):
                    file = Path(os.path.relpath(Path(parent, name), self.root)).as_posix()
                    is_wanted = name.lower().endswith(suffixes) and name[0] not in ".#~"
                    if is_wanted and file not in seen and not self._is_ignored(file):
                        seen.add(file)
                        yield Found(file, Path(parent).relative_to(top).parts)

    def _refuse(self, error: OSError) -> None:
        if isinstance(error, PermissionError):
            place = Location(os.path.relpath(error.filename, self.root))
            message = f"cannot read this folder: {error.strerror}"
            raise ProjectError(
                place.problem(Code.UNREADABLE_FILE, message, "check its permissions")
            )

    def _is_ignored(self, file: str) -> bool:
        """As in .gitignore, the last pattern that matches decides."""
        path = PurePosixPath(file)
        ignored = False
        for line in self._ignored:
            pattern = line.removeprefix("!").removesuffix("/").removeprefix("**/")
            if "/" in pattern:
                candidates = [str(each) for each in (path, *path.parents)]
            else:
                candidates = list(path.parts)
            if any(fnmatch(each, pattern.removeprefix("/")) for each in candidates):
                ignored = not line.startswith("!")
        return ignored


class _Reader:
    def __init__(self, text: str, file: str, notes: Notes | None) -> None:
        self._loader = yaml.SafeLoader(text)
        self._file = file
        self._notes = notes
        self._built: dict[int, Any] = {}

    def document(self) -> Any:
        root = self._loader.get_single_node()
        return None if root is None else self._value(root)

    def _value(self, node: yaml.Node) -> Any:
        if id(node) not in self._built:  # An alias is the very node of its anchor.
            self._built[id(node)] = self._build(node)
        return self._built[id(node)]

    def _build(self, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            self._loader.flatten_mapping(node)
            entries = WrittenMap(self._locate(node))
            entries.typed_keys = {str(key.value): self._value(key) for key, _ in node.value}
            for key, item in node.value:
                entries[str(key.value)] = self._value(item)
                entries.places[str(key.value)] = self._locate(key)
            return entries
        if isinstance(node, yaml.SequenceNode):
            items = LocatedList()
            items += map(self._value, node.value)
            items.locations += map(self._locate, node.value)
            return items
        value = self._loader.construct_object(node)
        if isinstance(value, str) and self._notes:
            return without_secret_defaults(value, self._locate(node), self._notes)
        return value

    def _locate(self, node: yaml.Node) -> Location:
        return Location(self._file, node.start_mark.line + 1)


def as_map(value: Any, location: Location, what: str) -> LocatedMap:
    if isinstance(value, LocatedMap):
        return value
    if value is None or isinstance(value, dict):
        return LocatedMap(location, **{str(key): item for key, item in (value or {}).items()})
    hint = "write lines of `key: value`"
    raise ProjectError(location.problem(Code.BAD_CONFIG, f"{what} must be a map", hint))


def map_at(parent: LocatedMap, key: str) -> LocatedMap:
    return as_map(parent.get(key), parent.at(key), f"`{key}`")


def items_at(parent: LocatedMap, key: str) -> list[tuple[Any, Location]]:
    """The items of a list, each with its place."""
    items = parent.get(key) or []
    if isinstance(items, LocatedList):
        return list(zip(items, items.locations, strict=True))
    if isinstance(items, list):
        return [(item, parent.at(key)) for item in items]
    hint = "start each item with `- `"
    raise ProjectError(parent.at(key).problem(Code.BAD_CONFIG, f"`{key}` must be a list", hint))


def maps_at(parent: LocatedMap, key: str, required: str = "name") -> list[LocatedMap]:
    """The items of a list of maps, each of which must have the key `required`."""
    maps = [as_map(item, place, f"an item of `{key}`") for item, place in items_at(parent, key)]
    for each in maps:
        if each.get(required) is None:
            message = f"this item of `{key}` has no `{required}`"
            raise ProjectError(each.location.problem(Code.BAD_CONFIG, message, "add it"))
    return maps


def texts(value: Any) -> list[str]:
    """A setting that is one text or a list of them."""
    if value is None:
        return []
    return [str(item) for item in value] if isinstance(value, list | tuple) else [str(value)]
