"""A project as the linter sees it: its vars and macros, and no value from the environment."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from pz_core.compiler.settings import resolve_vars
from pz_core.compiler.statement import extract_query
from pz_core.compiler.templates.renderer import NO_RUN, Rendered, Renderer
from pz_core.errors import Location, Problem, ProjectError
from pz_core.frozen import Frozen
from pz_core.linting.pieces import BYTE_ORDER_MARK
from pz_core.parsing.parser import Parser
from pz_core.parsing.query import MappedText
from pz_core.project.environment import Environment, expand, referenced_names
from pz_core.project.loader import Project, load_project
from pz_core.project.yaml_reader import LocatedMap

_NAME_STAND_IN = "env_value"
_NUMBER_STAND_IN = "1"


class _StandIns(Environment):
    """Gives one fixed text for each of some names, and never looks at a real variable."""

    def __init__(self, names: Iterable[str], text: str) -> None:
        super().__init__(None)
        self._texts = dict.fromkeys(names, text)

    def get(self, name: str) -> str | None:
        return self._texts.get(name)


class LintedProject(Frozen):
    project: Project
    problems: tuple[Problem, ...]
    """Those of loading it. They are reported only for a pipeline that they keep from rendering."""

    def render(self, template: str, file: str) -> MappedText:
        """The SQL of a pipeline, with `INSERT INTO`. Raises `ProjectError` for a mistake.

        An environment variable is taken for a name, or for a number if only that makes sense.
        """
        template = template.removeprefix(BYTE_ORDER_MARK)
        with suppress(ProjectError):
            rendered = self._render(template, file, _NAME_STAND_IN)
            if not rendered.calls.secrets or _is_query(rendered):
                return rendered.text
        with suppress(ProjectError):
            rendered = self._render(template, file, _NUMBER_STAND_IN)
            if _is_query(rendered):
                return rendered.text
        return self._render(template, file, _NAME_STAND_IN).text

    def _render(self, template: str, file: str, stand_in: str) -> Rendered:
        problems = list(self.problems)
        variables = self._vars(stand_in, problems)
        declared = [*self.project.settings.env, *referenced_names(self.project.written_settings)]
        project = replace(self.project, environment=_StandIns(declared, stand_in))
        renderer = Renderer(project, variables, NO_RUN, problems)
        of_project = list(problems)
        problems.clear()
        try:
            rendered = renderer.render(template, Location(file), Path(file).stem)
            extract_query(rendered.text, len(rendered.calls.sinks))
        except ProjectError as error:
            own = [*problems, *error.problems]
            raise ProjectError(*(own or filter(_bears_on_templates, of_project))) from None
        if problems:
            raise ProjectError(*problems)
        return rendered

    def _vars(self, stand_in: str, problems: list[Problem]) -> dict[str, Any] | None:
        """A var that is written `${NAME:-default}` has its default."""
        without_default: list[str] = []
        if isinstance(written := self.project.written_settings, LocatedMap):
            with_defaults = expand(written, _StandIns([], stand_in), keep_unset=True)
            without_default += referenced_names(with_defaults)
        project = replace(self.project, environment=_StandIns(without_default, stand_in))
        return resolve_vars(project, {}, problems)


def find_root(folder: Path) -> Path | None:
    """The nearest project at or above a folder."""
    for candidate in (folder, *folder.parents):
        if (candidate / "project.yml").is_file():
            return candidate
    return None


def open_project(root: Path) -> LintedProject:
    """Loads it again only if it has changed, since sqlfluff asks once for each file."""
    return _load(root, os.environ.get("PZ_TARGET"), tuple(_file_versions(root)))


@lru_cache(maxsize=8)
def _load(root: Path, _target: str | None, _versions: object) -> LintedProject:
    problems: list[Problem] = []
    try:
        project = load_project(root, problems)
    except ProjectError as error:
        raise ProjectError(*filter(_bears_on_templates, error.problems)) from None
    return LintedProject(project, tuple(problems))


def _file_versions(root: Path) -> Iterator[tuple[str, int | None]]:
    """The name of each pipeline, and the time of each file that all of them depend on."""
    for file in sorted(_files_in(root / "pipelines")):
        yield str(file), None
    for file in [root / "project.yml", root / ".env", *sorted(_files_in(root / "macros"))]:
        with suppress(OSError):
            yield str(file), file.stat().st_mtime_ns


def _files_in(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder, followlinks=True):
        for name in names:
            yield Path(parent, name)


def _bears_on_templates(problem: Problem) -> bool:
    """Others are left to `pz validate`. One in connections.yml might even quote a password."""
    file = problem.file or "project.yml"
    return file in ("project.yml", ".env") or file.startswith("macros/")


def _is_query(rendered: Rendered) -> bool:
    try:
        Parser().require_query(*extract_query(rendered.text, len(rendered.calls.sinks)))
    except ProjectError:
        return False
    return True
