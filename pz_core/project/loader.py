"""Finds and reads a project's files, and goes on past each mistake to find the next."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path, PurePosixPath
from typing import TypeVar

from pz_core.errors import Code, Location, Problem, ProjectError, collecting, suggest
from pz_core.frozen import Frozen
from pz_core.project.checks import Check, parse_checks
from pz_core.project.connections import Connection, parse_connection
from pz_core.project.environment import Environment, read_environment
from pz_core.project.model import Model
from pz_core.project.settings import Settings
from pz_core.project.sidecar import Sidecar, sidecars_in
from pz_core.project.targets import DEFAULT_TARGET, Target, choose_target, with_target_connections
from pz_core.project.text import read_text
from pz_core.project.validation import validate
from pz_core.project.yaml_reader import LocatedMap, parse_yaml

M = TypeVar("M", bound=Model)
_NO_SIDECAR = Sidecar.model_construct(pipeline="")
_SIDECAR_FOLDER = "pipelines/configs"
_SIDECAR_KEY = re.compile(r"^[{\s]*(pipelines?|checks|models|sources)\s*:", re.M)


class PipelineFile(Frozen, kw_only=True):
    name: str
    file: str
    template: str | None
    """None when the file could not be read."""
    sidecar: Sidecar
    checks: tuple[Check, ...] = ()

    @property
    def ephemeral(self) -> bool:
        return self.sidecar.materialization == "ephemeral"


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


def load_project(root: Path, problems: list[Problem], target: str | None = None) -> Project:
    """As much of the project as can be read; the rest is explained in `problems`.

    With no `target`, PZ_TARGET names it.
    """
    if not (root / "project.yml").exists():
        hint = "go to the project's folder, pass --project DIR, or start one with `pz init NAME`"
        if (root / "project.yaml").exists():
            hint = "rename project.yaml to project.yml"
        message = f"there is no project.yml in {root}"
        raise ProjectError(Problem(code=Code.NO_PROJECT, message=message, hint=hint))
    loader = _Loader(root, problems)
    written = loader.yaml("project.yml")
    fallback = Settings.model_construct(name="project", version="0")
    settings = None if written is None else loader.salvage(Settings, written)
    project = Project(
        root=root,
        target_name=DEFAULT_TARGET,
        settings=settings or fallback,
        written_settings=written,
        written_connections=loader.connections(),
        connections=None,
        pipelines=loader.with_sidecars(loader.pipelines()),
        macros={file: loader.text(file) or "" for file in loader.find("macros", ".sql")},
        environment=loader.environment(),
        warnings=tuple(loader.stray_sidecars()),
    )
    try:
        name = project.environment.get("PZ_TARGET") if target is None else target
        # An empty name is most often a variable that was meant to keep a run out of production.
        if name is None or (not name and not project.settings.targets):
            name = DEFAULT_TARGET
        return project.under_target(name, problems)
    except ProjectError as error:
        # A mistake in project.yml or .env may be the reason why the target is not known.
        raise ProjectError(*(problems or error.problems)) from None


class _Loader(Frozen):
    root: Path
    problems: list[Problem]

    def text(self, file: str) -> str | None:
        with collecting(self.problems):
            return read_text(self.root, file)
        return None

    def yaml(self, file: str) -> LocatedMap | None:
        with collecting(self.problems):
            return parse_yaml(read_text(self.root, file), file)
        return None

    def environment(self) -> Environment:
        with collecting(self.problems):
            return read_environment(self.root)
        return Environment(None)

    def salvage(self, model: type[M], data: LocatedMap) -> M | None:
        """Validate; on failure keep the keys that are right, for the checks that follow."""
        first_new = len(self.problems)
        with collecting(self.problems):
            return validate(model, data)
        wrong = [_key_above(data, problem.line or 0) for problem in self.problems[first_new:]]
        with suppress(ProjectError):
            return validate(model, data.without(*wrong))
        return None

    def find(self, folder: str, *suffixes: str) -> list[str]:
        found = []
        walk = os.walk(self.root / folder, followlinks=True, onerror=self._report_closed_folder)
        for parent, folders, names in walk:
            # Hidden names are editors' locks and backups.
            folders[:] = [name for name in folders if not name.startswith(".")]
            prefix = Path(parent).relative_to(self.root).as_posix()
            self._report_broken_links(prefix, names)
            found += [
                f"{prefix}/{name}"
                for name in names
                if name.lower().endswith(suffixes) and not name.startswith(".")
            ]
        return sorted(found)

    def _report_closed_folder(self, error: OSError) -> None:
        """Report a folder that cannot be opened, or a green run would lack its pipelines."""
        if isinstance(error, PermissionError):
            folder = Location(Path(error.filename).relative_to(self.root).as_posix())
            message = f"cannot read this folder: {error.strerror}"
            hint = "check its permissions"
            self.problems.append(folder.problem(Code.UNREADABLE_FILE, message, hint))

    def _report_broken_links(self, folder: str, names: list[str]) -> None:
        """Report each broken link that has no extension, since it most likely led to a folder."""
        for name in names:
            if "." not in name and not (self.root / folder / name).exists():
                message = "this link leads nowhere"
                hint = "mend it, or remove it"
                link = Location(f"{folder}/{name}")
                self.problems.append(link.problem(Code.UNREADABLE_FILE, message, hint))

    def connections(self) -> LocatedMap | None:
        if not (self.root / "connections.yml").exists():
            return LocatedMap(Location("connections.yml"))
        return self.yaml("connections.yml")

    def pipelines(self) -> dict[str, PipelineFile]:
        pipelines: dict[str, PipelineFile] = {}
        files_by_folded_name: dict[str, str] = {}
        for file in self.find("pipelines", ".sql"):
            if file.startswith(f"{_SIDECAR_FOLDER}/"):
                continue
            name = PurePosixPath(file).stem
            other = files_by_folded_name.setdefault(name.lower(), file)
            problem = _name_problem(name, file, other)
            if problem:
                self.problems.append(problem)
            pipeline = PipelineFile(
                name=name,
                file=file,
                template=None if problem else self.text(file),
                sidecar=_NO_SIDECAR,
            )
            pipelines.setdefault(name, pipeline)
        return pipelines

    def with_sidecars(self, pipelines: dict[str, PipelineFile]) -> dict[str, PipelineFile]:
        for document in self._sidecar_documents():
            checks = parse_checks(document.get("checks"), self.problems)
            sidecar = self.salvage(Sidecar, document)
            if sidecar is None:
                continue
            name = sidecar.pipeline
            location = sidecar.at("pipeline")
            if name not in pipelines:
                hint = suggest(name, pipelines, f"create pipelines/{name}.sql")
                message = f"this sidecar is for '{name}', and there is no such pipeline"
                self.problems.append(location.problem(Code.ORPHAN_SIDECAR, message, hint))
            elif pipelines[name].sidecar is not _NO_SIDECAR:
                hint = f"move these keys to {pipelines[name].sidecar.at()}"
                message = f"'{name}' already has a sidecar"
                self.problems.append(location.problem(Code.SECOND_SIDECAR, message, hint))
            else:
                pipelines[name] = replace(pipelines[name], sidecar=sidecar, checks=checks)
        return pipelines

    def _sidecar_documents(self) -> list[LocatedMap]:
        documents = []
        for file in self.find(_SIDECAR_FOLDER, ".yml", ".yaml"):
            if document := self.yaml(file):
                with collecting(self.problems):
                    documents += sidecars_in(document)
        return documents

    def stray_sidecars(self) -> Iterator[Problem]:
        for file in self.find("pipelines", ".yml", ".yaml"):
            if file.startswith(f"{_SIDECAR_FOLDER}/"):
                continue
            with suppress(ProjectError):  # What cannot be read is no sidecar.
                if key := _SIDECAR_KEY.search(read_text(self.root, file)):
                    message = "this file is not read, so its checks and settings have no effect"
                    hint = "move it to pipelines/configs/"
                    if key[1] in ("models", "sources"):
                        hint = "write a sidecar for each of its models, in pipelines/configs/"
                    yield Location(file).problem(Code.ORPHAN_SIDECAR, message, hint)


def _key_above(data: LocatedMap, line: int) -> str:
    """The top-level key that the line belongs to, or '' if it comes before them all."""
    starts = [(place.line, key) for key, place in data.places.items() if place.line <= line]
    _, key = max(starts, default=(0, ""))
    return key


def _name_problem(name: str, file: str, first_of_that_name: str) -> Problem | None:
    if first_of_that_name != file:
        return Location(file).problem(
            Code.NAME_CLASH,
            f"the pipeline name '{name}' is taken by {first_of_that_name}",
            "rename one of the files; names ignore case and folders",
        )
    if re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
        return None
    return Location(file).problem(
        Code.BAD_PIPELINE_NAME,
        f"'{name}' cannot name a pipeline: use letters, digits and _, and no digit first",
        f"rename the file to {_usable_name(name)}.sql",
    )


def _usable_name(name: str) -> str:
    """The name's words, with leading numbers moved to the end: 01-load becomes load_01."""
    words = re.findall("[A-Za-z0-9]+", name)
    first = next((index for index, word in enumerate(words) if word[0].isalpha()), None)
    if first is None:
        return "_".join(["pipeline", *words])
    return "_".join(words[first:] + words[:first])
