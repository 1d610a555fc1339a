"""Warns of what a project is given and never uses, which is often a misspelling."""

import re
from collections.abc import Iterable, Iterator, Mapping

from pz_core.compiler.queries import Queries
from pz_core.errors import Code, Location, Problem, suggest
from pz_core.graph import CheckNode, Node
from pz_core.project.loader import Project

_VAR_CALL = re.compile(r"""\bvar\(\s*['"](.*?)['"]""")


def unused_pipelines(
    project: Project, queries: Queries, nodes: Mapping[str, Node]
) -> Iterator[Problem]:
    used = {name for draft in queries.drafts.values() for name in draft.calls.refs}
    for node in nodes.values():
        parents = set(node.upstream)
        if isinstance(node, CheckNode):  # A pipeline's own check does not count as a reader.
            parents.discard(node.pipeline)
        used |= parents
    for pipeline in project.pipelines.values():
        if pipeline.name not in used:
            yield Location(pipeline.file).problem(
                Code.UNUSED_PIPELINE,
                f"'{pipeline.name}' has no sink, and nothing refs it",
                "to keep its rows, begin it with INSERT INTO {{ sink('connection', 'entity') }}",
            )


def unused_vars(project: Project, given: Iterable[str], read: set[str]) -> Iterator[Problem]:
    known = read.union(project.settings.vars)
    if known.issuperset(given):
        return
    # One may be read in a branch that these values did not take.
    templates = [*project.macros.values(), *(p.template or "" for p in project.pipelines.values())]
    known.update(name for text in templates for name in _VAR_CALL.findall(text))
    for name in sorted(set(given) - known):
        yield Problem(
            code=Code.TEMPLATE,
            message=f"the var '{name}' has no effect: nothing declares or reads it",
            hint=suggest(name, known, "remove it, or read it with var()"),
        )
