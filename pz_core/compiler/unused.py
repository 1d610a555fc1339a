"""Warns of what a project is given and never uses, which is often a misspelling."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from pz_core.compiler.queries import Queries
from pz_core.errors import Code, Location, Problem, suggest
from pz_core.graph import CheckNode, EntityNode, Node, SourceNode
from pz_core.project.loader import Project
from pz_core.project.yaml_reader import LocatedMap

_VAR_CALL = re.compile(r"""\bvar\(\s*['"](.*?)['"]""")


def unused_pipelines(
    project: Project, queries: Queries, nodes: Mapping[str, Node]
) -> Iterator[Problem]:
    used = {name for draft in queries.drafts.values() for name in draft.calls.refs}
    for node in nodes.values():
        parents = set(node.upstream)
        if isinstance(node, CheckNode):  # A pipeline's own check does not count as a reader.
            parents.discard(node.subject)
        used |= parents
    connections = filter(None, (project.connections or {}).values())
    if any(each.connector == "dagster" for each in connections):
        used |= nodes.keys()  # Only Dagster knows which of them the user's own assets read.
    for pipeline in project.pipelines.values():
        if pipeline.name not in used:
            yield Location(pipeline.file).problem(
                Code.UNUSED_PIPELINE,
                f"'{pipeline.name}' has no sink, and nothing refs it",
                "to keep its rows, begin it with INSERT INTO {{ sink('connection', 'entity') }}",
            )


def unused_checks(project: Project, nodes: Mapping[str, Node]) -> Iterator[Problem]:
    read = {(n.connection, n.entity) for n in nodes.values() if isinstance(n, SourceNode)}
    for connection in filter(None, (project.connections or {}).values()):
        for entity, checks in connection.checks.items():
            if (connection.name, entity) not in read:
                message = f"these checks never run, since nothing reads {connection.name}.{entity}"
                hint = "read it with source(). For a sink, put them in its pipeline's sidecar"
                yield checks[0].at().problem(Code.BAD_CHECK, message, hint)


def unused_overrides(project: Project, nodes: Mapping[str, Node]) -> Iterator[Problem]:
    """With a misspelt name, the target would go on reading what `default` does."""
    changes = project.target.connections
    if not isinstance(changes, LocatedMap):
        return
    used: dict[str, set[str]] = defaultdict(set)
    for node in nodes.values():
        if isinstance(node, EntityNode):
            used[node.connection].add(node.entity)
    for name, body in changes.items():
        if name not in used and name not in (project.written_connections or ()):
            yield _unused_override("connection", name, changes, used)
        elif isinstance(entities := body.get("entities"), LocatedMap):
            for entity in sorted(entities.keys() - used.get(name, set())):
                yield _unused_override("entity", entity, entities, used.get(name, ()))


def _unused_override(noun: str, name: str, within: LocatedMap, used: Iterable[str]) -> Problem:
    message = f"this has no effect, since nothing reads or writes the {noun} '{name}'"
    return within.at(name).problem(Code.BAD_CONFIG, message, suggest(name, used, "remove it"))


def named_vars(project: Project) -> set[str]:
    templates = [*project.macros.values(), *(p.template or "" for p in project.pipelines.values())]
    return {name for text in templates for name in _VAR_CALL.findall(text)}


def unused_vars(project: Project, given: Iterable[str], read: set[str]) -> Iterator[Problem]:
    known = read.union(project.settings.vars)
    if known.issuperset(given):
        return
    known.update(named_vars(project))  # One may be read in a branch that was not taken.
    for name in sorted(set(given) - known):
        yield Problem(
            code=Code.TEMPLATE,
            message=f"the var '{name}' has no effect: nothing declares or reads it",
            hint=suggest(name, known, "remove it, or read it with var()"),
        )
