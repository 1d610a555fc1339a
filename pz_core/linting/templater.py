"""Takes one file from sqlfluff, and gives back its SQL or its first mistake."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from jinja2 import TemplateSyntaxError
from sqlfluff.core import FluffConfig, SQLTemplaterError
from sqlfluff.core.templaters import TemplatedFile

from pz_core.errors import Code, Location, Problem, ProjectError
from pz_core.linting.pieces import cut, join
from pz_core.linting.project import LintedProject, find_root, open_project
from pz_core.linting.protection import protected_stretches
from pz_core.linting.slices import templated_file
from pz_core.linting.trace import ProbedTemplate, Step
from pz_core.linting.trial import damaged_offset, needs_trial
from pz_core.parsing.query import MappedText
from pz_core.project.text import read_text

_UNNAMED_FILE = "pipelines/stdin.sql"


def template_file(
    source: str, name: str, config: FluffConfig
) -> tuple[TemplatedFile, list[SQLTemplaterError]]:
    """Raises `SQLTemplaterError` for a mistake that leaves nothing to lint."""
    path = Path(os.path.abspath(name))  # noqa: PTH100 - resolve() would follow a link elsewhere.
    is_named = bool(path.suffix)
    # For standard input, sqlfluff passes on the config of the file but not its name.
    project_dir = Path(str(config.get_section(["templater", "pz", "project_dir"]) or "."))
    root = find_root(path.parent if is_named else project_dir.absolute())
    if root is None and not is_named:
        message = "there is no project.yml here; pass --stdin-filename with the pipeline's path"
        raise SQLTemplaterError(f"{Code.NO_PROJECT}: {message}", line_no=1, line_pos=1)
    if root is None or (is_named and not _is_pipeline(path.relative_to(root))):
        # SQLFluffSkipFile would end `sqlfluff render` with a traceback.
        message = "skipped, since it is not a pipeline of a pz project"
        raise SQLTemplaterError(message, line_no=1, line_pos=1, warning=True)
    file = path.relative_to(root).as_posix() if is_named else _UNNAMED_FILE
    try:
        _require_utf_8(source, root, file)
        project = open_project(root)
        templated = _render(source, name, project, file)
    except ProjectError as error:
        raise _violation(error, source, file) from None
    if not needs_trial(templated):
        return templated, []
    return templated, _unsafe_fixes(templated, config, partial(project.render, file=file))


def _is_pipeline(file: Path) -> bool:
    return (
        file.is_relative_to("pipelines")
        and not file.is_relative_to("pipelines/configs")
        and file.suffix.lower() == ".sql"
        and not any(part.startswith(".") for part in file.parts)
    )


def _require_utf_8(source: str, root: Path, file: str) -> None:
    """sqlfluff spells out a byte that it cannot decode, as `\\xe9`, and a fix would save that."""
    if "\0" in source:
        message, hint = "this file is not UTF-8 text", "save it with the encoding UTF-8"
        raise ProjectError(Location(file).problem(Code.UNREADABLE_FILE, message, hint))
    if "\\x" in source and (root / file).is_file():
        read_text(root, file)


def _render(source: str, name: str, project: LintedProject, file: str) -> TemplatedFile:
    try:
        pieces = cut(source)
    except (TemplateSyntaxError, RecursionError):
        project.render(source, file)  # It words the mistake as `pz validate` does.
        raise ProjectError from None
    steps = _trace(ProbedTemplate(pieces), source, project, file)
    if stretches := protected_stretches(steps):
        for start, stop in sorted(stretches):
            pieces = join(pieces, source, start, stop)
        steps = _trace(ProbedTemplate(pieces), source, project, file)
    return templated_file(source, name, pieces, steps)


def _trace(template: ProbedTemplate, source: str, project: LintedProject, file: str) -> list[Step]:
    try:
        return template.steps(partial(project.render, file=file))
    except ProjectError as error:
        if not error.problems or error.problems[0].file != file:
            raise
        problem = error.problems[0]
        offset, lines_below = template.origin(problem.line or 1)
        line = source.count("\n", 0, offset) + 1 + lines_below
        column = offset - source.rfind("\n", 0, offset)
        if lines_below:
            column = _likely_column(source, line)
        raise SQLTemplaterError(_describe(problem), line_no=line, line_pos=column) from None


def _unsafe_fixes(
    file: TemplatedFile, config: FluffConfig, render: Callable[[str], MappedText]
) -> list[SQLTemplaterError]:
    try:
        offset = damaged_offset(file, config, render)
    except Exception as error:  # From a templater, it would end the run for all files.
        message = f"sqlfluff fails on this template: {error!r}"
        raise SQLTemplaterError(message, line_no=1, line_pos=1) from None
    if offset is None:
        return []
    line, column = file.get_line_pos_of_char_pos(offset)
    message = (
        "`sqlfluff fix` could change what this template means, and so leaves the file as it is "
        "(hint: mend the violations near here by hand)"
    )
    return [SQLTemplaterError(message, line_no=line, line_pos=column)]


def _violation(error: ProjectError, source: str, file: str) -> SQLTemplaterError:
    """A mistake in another file is shown at the top of this one, with its own place."""
    if not error.problems:
        message = "the project cannot be read; `pz validate` says why"
        return SQLTemplaterError(message, line_no=1, line_pos=1)
    problem = error.problems[0]
    if problem.file == file:
        line = problem.line or 1
        column = _likely_column(source, line)
        return SQLTemplaterError(_describe(problem), line_no=line, line_pos=column)
    description = _describe(problem)
    if problem.file:
        description = f"{Location(problem.file, problem.line or 1)}: {description}"
    return SQLTemplaterError(description, line_no=1, line_pos=1)


def _describe(problem: Problem) -> str:
    return f"{problem.code}: {problem.message} (hint: {problem.hint})"


def _likely_column(source: str, line: int) -> int:
    """That of the line's first tag, or else of its first word."""
    text = "".join(source.split("\n")[line - 1 : line])
    found = re.search(r"\{[{%#]", text) or re.search(r"\S", text)
    return found.start() + 1 if found else 1
