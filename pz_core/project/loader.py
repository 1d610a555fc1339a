"""Loads a project's files, and goes on past each mistake to find the next."""

import os
from collections.abc import Mapping
from dataclasses import field, replace
from pathlib import Path

from pz_core.errors import Code, Location, Problem, ProjectError, collecting
from pz_core.frozen import Frozen
from pz_core.project.connections import Connection, parse_connection
from pz_core.project.environment import Environment, read_environment
from pz_core.project.folder import Folder
from pz_core.project.pipeline_files import (
    PipelineFile,
    PipelineTexts,
    parse_pipelines,
    read_pipelines,
    stray_sidecars,
)
from pz_core.project.settings import Settings
from pz_core.project.targets import DEFAULT_TARGET, Target, choose_target, with_target_connections
from pz_core.project.validation import salvage
from pz_core.project.yaml_reader import LocatedMap, parse_yaml


class Project(Frozen, kw_only=True):
    """A project's files, as one target sees them."""

    root: Path
    target_name: str
    settings: Settings
    written_settings: LocatedMap | None
    """project.yml as written, or None when it could not be read."""
    written_connections: LocatedMap | None = field(repr=False)
    """The same for connections.yml."""
    connections: Mapping[str, Connection | None] | None
    """None stands for what could not be read, so that one mistake is reported once."""
    pipelines: Mapping[str, PipelineFile]
    macros: Mapping[str, str] = field(repr=False)
    environment: Environment = field(repr=False)
    warnings: tuple[Problem, ...] = ()

    def connection(self, name: str) -> Connection:
        """A connection of a project that compiled."""
        connection = (self.connections or {})[name]
        if connection is None:
            raise KeyError(name)
        return connection

    @property
    def target(self) -> Target:
        return choose_target(self.target_name, self.settings.targets)

    @property
    def is_default(self) -> bool:
        return self.target_name == DEFAULT_TARGET

    @property
    def work_dir(self) -> Path:
        shared = os.environ.get("PZ_WORK_DIR")
        folder = Path(shared).absolute() / self.settings.name if shared else self.root / ".pz"
        return folder if self.is_default else folder / "targets" / self.target_name

    def under_target(self, name: str, problems: list[Problem]) -> "Project":
        """The same files as the named target sees them."""
        target = choose_target(name, self.settings.targets)
        if self.written_connections is None:
            return replace(self, target_name=name)
        document = with_target_connections(self.written_connections, target)
        connections: dict[str, Connection | None] = dict.fromkeys(document)
        for connection in document:
            with collecting(problems):
                connections[connection] = parse_connection(connection, document)
        return replace(self, target_name=name, connections=connections)


class Outline(Frozen, kw_only=True):
    """A project whose pipelines are read and not yet parsed, which is most of the work."""

    project: Project
    pipelines: PipelineTexts
    texts: Mapping[str, str | None] = field(repr=False)
    """Every file that it was made from, but for .env."""

    def completed(self, problems: list[Problem]) -> Project:
        return replace(self.project, pipelines=parse_pipelines(self.pipelines, problems))


def load_project(root: Path, problems: list[Problem], target: str | None = None) -> Project:
    """As much of the project as can be read; the rest is explained in `problems`.

    With no `target`, PZ_TARGET names it.
    """
    return load_outline(root, problems, target).completed(problems)


def load_outline(root: Path, problems: list[Problem], target: str | None) -> Outline:
    if not (root / "project.yml").exists():
        hint = "go to the project's folder, pass --project DIR, or start one with `pz init NAME`"
        if (root / "project.yaml").exists():
            hint = "rename project.yaml to project.yml"
        message = f"there is no project.yml in {root}"
        raise ProjectError(Problem(code=Code.NO_PROJECT, message=message, hint=hint))
    folder = Folder(root, problems)
    written = _yaml(folder, "project.yml")
    fallback = Settings.model_construct(name="project", version="0")
    settings = None if written is None else salvage(Settings, written, problems)
    project = Project(
        root=root,
        target_name=DEFAULT_TARGET,
        settings=settings or fallback,
        written_settings=written,
        written_connections=_connections(folder),
        connections=None,
        pipelines={},
        macros={file: text or "" for file, text in folder.read_all("macros", ".sql").items()},
        environment=_environment(folder),
        warnings=tuple(stray_sidecars(folder)),
    )
    project = _under_chosen_target(project, target, problems)
    return Outline(project=project, pipelines=read_pipelines(folder), texts=folder.texts)


def _under_chosen_target(project: Project, target: str | None, problems: list[Problem]) -> Project:
    try:
        name = project.environment.get("PZ_TARGET") if target is None else target
        # An empty name is most often a variable that was meant to keep a run out of production.
        if name is None or (not name and not project.settings.targets):
            name = DEFAULT_TARGET
        return project.under_target(name, problems)
    except ProjectError as error:
        # A mistake in project.yml or .env may be the reason why the target is not known.
        raise ProjectError(*(problems or error.problems)) from None


def _yaml(folder: Folder, file: str) -> LocatedMap | None:
    text = folder.text(file)
    with collecting(folder.problems):
        return None if text is None else parse_yaml(text, file)
    return None


def _connections(folder: Folder) -> LocatedMap | None:
    if not (folder.root / "connections.yml").exists():
        return LocatedMap(Location("connections.yml"))
    return _yaml(folder, "connections.yml")


def _environment(folder: Folder) -> Environment:
    with collecting(folder.problems):
        return read_environment(folder.root)
    return Environment(None)
