"""The parts of the new project, before they are written."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pz_core.dbt.jinja.relations import Relation
from pz_core.dbt.notes import NotCarried
from pz_core.errors import Location

Files = dict[str, str | Path]
"""By path in the new project: a text, or a file to copy."""


@dataclass(kw_only=True, eq=False)
class Test:
    """An entry under `checks` or `unit_tests`."""

    what: str
    location: Location
    entry: dict[str, Any]
    needs: set[str] = field(default_factory=set)
    """The parts that it reads."""
    files: Files = field(default_factory=dict)


@dataclass(kw_only=True, eq=False)
class Pipeline:
    name: str
    sql: str
    settings: dict[str, Any] = field(default_factory=dict)
    """Of its sidecar."""
    checks: list[Test] = field(default_factory=list)
    unit_tests: list[Test] = field(default_factory=list)


@dataclass(kw_only=True, eq=False)
class Part:
    """What one model, seed, snapshot or source table becomes. It is left out as a whole."""

    what: str
    location: Location
    relation: Relation
    folders: tuple[str, ...] = ()
    pipelines: list[Pipeline] = field(default_factory=list)
    """The first has the user's SQL, and the last is what `ref()` gives."""
    parents: set[str] = field(default_factory=set)
    checks: list[Test] = field(default_factory=list)
    entity: tuple[str, str] | None = None
    """The connection and the entity that it reads, if connections.yml is to describe them."""
    entity_settings: dict[str, Any] = field(default_factory=dict)
    files: Files = field(default_factory=dict)
    redirects: dict[Relation, Relation] = field(default_factory=dict)
    has_table: bool = False
    """The new project writes its rows to the warehouse."""
    is_ephemeral: bool = False
    is_incremental: bool = False
    is_written_out: bool = False
    failure: NotCarried | None = None

    @property
    def name(self) -> str:
        return self.relation.node


def write_files(files: Files, folder: Path) -> None:
    for file, content in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copyfile(content, folder / file)
        else:
            (folder / file).write_text(content, encoding="utf-8")
