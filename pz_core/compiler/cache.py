"""Keeps the compiler's work on a large project, for as long as nothing that it used has changed.

Every file is still read each time, and the cache goes by those very texts, never by file times.
"""

import copyreg
import hashlib
import io
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

from pydantic import SecretStr

from pz_core.compiler.compile import Sketch, sketch_graph
from pz_core.compiler.templates.renderer import NO_RUN
from pz_core.connectors.registry import is_built_in
from pz_core.disk import Stamp, stamp
from pz_core.errors import Problem
from pz_core.frozen import Frozen
from pz_core.project.loader import Outline, Project
from pz_core.project.pipeline_files import PipelineFile

_HEADER = b"pz compiled 1\n"
_DIGEST_BYTES = hashlib.sha256().digest_size
_IMPORTED_AT_NS = time.time_ns()
_UNPICKLABLE = (pickle.PicklingError, TypeError, AttributeError, RecursionError)


class _PackedPipelines(Mapping[str, PipelineFile]):
    """Unpickled on first use. They are most of a cache, and a run has no need of them."""

    def __init__(self, pipelines: Mapping[str, PipelineFile]) -> None:
        self._packed = _pickled(dict(pipelines))

    @cached_property
    def _unpacked(self) -> dict[str, PipelineFile]:
        pipelines: dict[str, PipelineFile] = pickle.loads(self._packed)
        return pipelines

    def __getitem__(self, name: str) -> PipelineFile:
        return self._unpacked[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._unpacked)

    def __len__(self) -> int:
        return len(self._unpacked)


class _Entry(Frozen, kw_only=True):
    pipelines: _PackedPipelines
    sketch: Sketch
    blank_variables: Mapping[str, str | None]
    """The environment variables that were looked up, each of which was unset or empty."""


def sketch_with_cache(
    outline: Outline, overrides: Mapping[str, Any], problems: list[Problem]
) -> tuple[Project, Sketch]:
    file = outline.project.work_dir / "target" / "cache"
    key = None if problems else _key(outline, overrides)
    entry = _read(file, key) if key else None
    environment = outline.project.environment
    if entry and all(environment.get(name) == was for name, was in entry.blank_variables.items()):
        return replace(outline.project, pipelines=entry.pipelines), entry.sketch

    project = outline.completed(problems)
    environment.asked_for.clear()
    sketch = sketch_graph(project, overrides, NO_RUN, problems)
    variables = {name: environment.get(name) for name in environment.asked_for}
    # Any variable's value may be a secret, which the SQL in the cache would hold.
    if key and not problems and not any(variables.values()):
        with suppress(OSError, *_UNPICKLABLE):  # A cache that cannot be written only costs time.
            pipelines = _PackedPipelines(project.pipelines)
            _write(file, key, _Entry(pipelines=pipelines, sketch=sketch, blank_variables=variables))
    return project, sketch


def _key(outline: Outline, overrides: Mapping[str, Any]) -> bytes | None:
    """A digest of all that a sketch is made from. None if some of that cannot be told."""
    project = outline.project
    connectors = [each.connector for each in (project.connections or {}).values() if each]
    code = _code_stamps()
    if code is None or not all(map(is_built_in, connectors)):
        return None
    # Unpickling can run code. Nobody can foretell this stamp, so no cache that came with a
    # checkout is ever loaded.
    this_copy = stamp(project.root / "project.yml")
    facts = repr([sys.version, code, project.root, this_copy, project.target_name, outline.texts])
    with suppress(*_UNPICKLABLE):
        return hashlib.sha256(facts.encode() + pickle.dumps(dict(overrides))).digest()
    return None


def _code_stamps() -> list[Stamp] | None:
    """Of pz's modules, and of the folders that change whenever a package is installed.

    None if they have changed under this process, which then runs other code than they hold.
    """
    installed = [Path(folder) for folder in sys.path if folder.endswith("-packages")]
    modules = _modules_in(str(Path(__file__).parents[1]))
    stamps = sorted(filter(None, [*map(stamp, installed), *map(stamp, modules)]))
    if not stamps or max(each.changed_ns for each in stamps) > _IMPORTED_AT_NS:
        return None
    return stamps


def _modules_in(folder: str) -> Iterator[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".py"):
                yield entry
            elif entry.is_dir() and entry.name != "__pycache__":
                yield from _modules_in(entry.path)


def _read(file: Path, key: bytes) -> _Entry | None:
    try:
        with file.open("rb") as stream:
            if os.name == "posix" and os.fstat(stream.fileno()).st_uid != os.getuid():
                return None
            opening = stream.read(len(_HEADER) + _DIGEST_BYTES)
            content = stream.read()
    except OSError:
        return None
    if opening != _opening(key, content):
        return None
    entry: _Entry = pickle.loads(content)
    return entry


def _write(file: Path, key: bytes, entry: _Entry) -> None:
    content = _pickled(entry)
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(folder, file.name)
        draft.touch(mode=0o600)
        draft.write_bytes(_opening(key, content) + content)
        draft.replace(file)


def _pickled(value: object) -> bytes:
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {**copyreg.dispatch_table, SecretStr: _refuse_secret}
    pickler.dump(value)
    return stream.getvalue()


def _opening(key: bytes, content: bytes) -> bytes:
    """It differs for another key, and for content that is damaged."""
    return _HEADER + hashlib.sha256(key + content).digest()


def _refuse_secret(secret: SecretStr) -> NoReturn:
    raise pickle.PicklingError
