"""Data files that are kept in git, such as lookup tables, and so are part of a version."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pz_core.connectors.registry import build_connector
from pz_core.errors import ProjectError
from pz_core.graph import Graph, SourceNode, read_request
from pz_core.operations.review.commits import Commit
from pz_core.project.yaml_reader import LocatedMap


def sources_with_other_files(commit: Commit, graph: Graph) -> set[str]:
    """What the project itself writes is left out, since it follows from the rest."""
    if not commit.differing_files:
        return set()
    sources = [source for source in graph.all(SourceNode) if not source.writers]
    return {s.name for s in sources if any(map(_reads(graph, s), commit.differing_files))}


def reading_its_own_files(
    commit: Commit, graph: Graph, names: Collection[str], folder: Path
) -> Graph:
    """The commit's graph, in which these sources read copies of the commit's files.

    A file that git does not track is the same for both versions.
    """
    repository, project = commit.repository, graph.project
    connections = dict(project.connections or {})
    for source in graph.all(SourceNode, names):
        root = (project.root / build_connector(project, source.connection).options.root).resolve()
        if not root.is_relative_to(repository.top):
            continue
        below, reads = root.relative_to(repository.top).as_posix(), _reads(graph, source)
        entries = repository.entries(commit.id, [below])
        repository.check_out([e for e in entries if reads(repository.top / e.path)], folder)
        for path in repository.untracked_files(below):
            if reads(repository.top / path) and not (folder / path).exists():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).symlink_to(repository.top / path)
        connection = project.connection(source.connection)
        moved = LocatedMap(connection.settings.location, root=str(folder / below))
        connections[source.connection] = replace(
            connection, settings=connection.settings.overlaid(moved)
        )
    return replace(graph, project=replace(project, connections=connections))


def _reads(graph: Graph, source: SourceNode) -> Callable[[Path], bool]:
    if source.connector == "localfiles":
        with suppress(ProjectError):  # Its root may need a variable that is not set.
            connector = build_connector(graph.project, source.connection)
            if identity := connector.read_identity(read_request(graph.nodes, source)):
                return identity.reads_file
    return lambda path: False
