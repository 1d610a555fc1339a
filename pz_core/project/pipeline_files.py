"""A project's pipelines: each SQL file, joined with its sidecar."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath

from pz_core.errors import Code, Location, Problem, ProjectError, collecting, suggest
from pz_core.frozen import Frozen
from pz_core.project.checks import Check, parse_checks
from pz_core.project.folder import Folder
from pz_core.project.sidecar import Sidecar, sidecars_in
from pz_core.project.text import read_text
from pz_core.project.validation import salvage
from pz_core.project.yaml_reader import LocatedMap, parse_yaml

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


class PipelineTexts(Frozen, kw_only=True):
    """By file, with None for one that could not be read."""

    queries: Mapping[str, str | None]
    sidecars: Mapping[str, str | None]


def read_pipelines(folder: Folder) -> PipelineTexts:
    return PipelineTexts(
        queries={file: folder.text(file) for file in _outside_sidecars(folder, ".sql")},
        sidecars=folder.read_all(_SIDECAR_FOLDER, ".yml", ".yaml"),
    )


def _outside_sidecars(folder: Folder, *suffixes: str) -> list[str]:
    found = folder.find("pipelines", *suffixes)
    return [file for file in found if not file.startswith(f"{_SIDECAR_FOLDER}/")]


def parse_pipelines(texts: PipelineTexts, problems: list[Problem]) -> dict[str, PipelineFile]:
    pipelines = _named(texts.queries, problems)
    for document in _sidecar_documents(texts.sidecars, problems):
        checks = parse_checks(document.get("checks"), problems)
        sidecar = salvage(Sidecar, document, problems)
        if sidecar is None:
            continue
        name = sidecar.pipeline
        location = sidecar.at("pipeline")
        if name not in pipelines:
            hint = suggest(name, pipelines, f"create pipelines/{name}.sql")
            message = f"this sidecar is for '{name}', and there is no such pipeline"
            problems.append(location.problem(Code.ORPHAN_SIDECAR, message, hint))
        elif pipelines[name].sidecar is not _NO_SIDECAR:
            hint = f"move these keys to {pipelines[name].sidecar.at()}"
            message = f"'{name}' already has a sidecar"
            problems.append(location.problem(Code.SECOND_SIDECAR, message, hint))
        else:
            pipelines[name] = replace(pipelines[name], sidecar=sidecar, checks=checks)
    return pipelines


def _named(queries: Mapping[str, str | None], problems: list[Problem]) -> dict[str, PipelineFile]:
    pipelines: dict[str, PipelineFile] = {}
    files_by_folded_name: dict[str, str] = {}
    for file, text in queries.items():
        name = PurePosixPath(file).stem
        other = files_by_folded_name.setdefault(name.lower(), file)
        problem = _name_problem(name, file, other)
        if problem:
            problems.append(problem)
        template = None if problem else text
        pipeline = PipelineFile(name=name, file=file, template=template, sidecar=_NO_SIDECAR)
        pipelines.setdefault(name, pipeline)
    return pipelines


def _sidecar_documents(
    texts: Mapping[str, str | None], problems: list[Problem]
) -> list[LocatedMap]:
    documents = []
    for file, text in texts.items():
        with collecting(problems):
            if text is not None and (document := parse_yaml(text, file)):
                documents += sidecars_in(document)
    return documents


def stray_sidecars(folder: Folder) -> Iterator[Problem]:
    for file in _outside_sidecars(folder, ".yml", ".yaml"):
        with suppress(ProjectError):  # What cannot be read is no sidecar.
            if key := _SIDECAR_KEY.search(read_text(folder.root, file)):
                message = "this file is not read, so its checks and settings have no effect"
                hint = "move it to pipelines/configs/"
                if key[1] in ("models", "sources"):
                    hint = "write a sidecar for each of its models, in pipelines/configs/"
                yield Location(file).problem(Code.ORPHAN_SIDECAR, message, hint)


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
