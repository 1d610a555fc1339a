"""Data files that are kept in git, such as lookup tables, and so are part of a version."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pz_core.connectors.registry import build_connector
from pz_core.errors import Code, ProjectError
from pz_core.graph import Graph, SourceNode, read_request
from pz_core.operations.review.commits import Commit
from pz_core.operations.review.copies import copy_out
from pz_core.project.yaml_reader import LocatedMap

_ANY_SUFFIX = ("",)


def sources_with_other_files(commit: Commit, graph: Graph) -> set[str]:
    """What the project itself writes is left out, since it follows from the rest."""
    if not commit.differing_files:
        return set()
    sources = [source for source in graph.all(SourceNode) if not source.written_by]
    return {s.name for s in sources if any(map(_reads(graph, s), commit.differing_files))}


def reading_its_own_files(commit: Commit, graph: Graph, source: SourceNode, folder: Path) -> Graph:
    """The commit's graph, in which the source reads copies of the commit's files.

    A file that git does not track is the same for both versions.
    """
    repository, project = commit.repository, graph.project
    written_root = build_connector(project, source.connection).options.root
    root = Path(os.path.normpath(project.root / Path(written_root).expanduser()))
    if (
        not root.is_relative_to(repository.top)
        or Path(source.options.model_dump()["path"] or "").is_absolute()
    ):
        message = "its files can be read only by a relative path, below a root in the repository"
        raise ProjectError(source.location.problem(Code.NO_COMMIT, message, "make them so"))
    below = root.relative_to(repository.top).as_posix()
    copy_out(repository, commit.id, [below], folder, _ANY_SUFFIX)
    reads = _reads(graph, source)
    for path in repository.untracked_files(below):
        if reads(repository.top / path) and not os.path.lexists(folder / path):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).symlink_to(repository.top / path)
    connection = project.connection(source.connection)
    moved = LocatedMap(connection.settings.location, root=str(folder / below))
    connection = replace(connection, settings=connection.settings.overlaid(moved))
    connections = {**(project.connections or {}), connection.name: connection}
    return replace(graph, project=replace(project, connections=connections))


def _reads(graph: Graph, source: SourceNode) -> Callable[[Path], bool]:
    if source.connector == "localfiles":
        with suppress(ProjectError):  # Its root may need a variable that is not set.
            connector = build_connector(graph.project, source.connection)
            if identity := connector.read_identity(read_request(graph.nodes, source)):
                return identity.reads_file
    return lambda path: False
