"""Which nodes differ between two compiled versions of a project."""

from collections.abc import Iterable
from functools import cache
from pathlib import PurePosixPath

from pz_core.engine.origins import origin_of
from pz_core.graph import CheckNode, CursorFilter, Graph, Node, PipelineNode, SinkNode, SourceNode
from pz_core.operations.review.commits import Commit
from pz_core.operations.review.data_files import sources_with_other_files
from pz_core.parsing.query import tokenize
from pz_core.parsing.trees import walk
from pz_core.project.column_types import canonical_type


def changed_nodes(commit: Commit, after: Graph) -> set[str]:
    """Those that are new, or have other SQL, options or files. Words about them don't count."""
    before = commit.graph

    @cache
    def is_same_place(connection: str) -> bool:
        return origin_of(before.project, connection) == origin_of(after.project, connection)

    def is_same(old: Node | None, new: Node) -> bool:
        if old is None or _options(old) != _options(new):
            return False
        if isinstance(new, SourceNode | SinkNode):
            return is_same_place(new.connection)
        return _sql(old) == _sql(new) or _words(_sql(old)) == _words(_sql(new))

    changed = {
        name for name, new in after.nodes.items() if not is_same(before.nodes.get(name), new)
    }
    return changed | sources_with_other_files(commit, after)


def with_other_unit_tests(commit: Commit, after: Graph) -> set[str]:
    """The pipelines whose tests or fixtures differ, or those of an ephemeral in them."""
    earlier = commit.graph.project.pipelines
    fixtures = {name for file in commit.differing_files for name in (file.stem, file.name)}

    def differs(name: str) -> bool:
        tests = after.project.pipelines[name].sidecar.unit_tests
        if name in earlier and list(tests) != list(earlier[name].sidecar.unit_tests):
            return True
        named = (str(part["fixture"]) for part in walk({"tests": list(tests)}) if "fixture" in part)
        return any(PurePosixPath(fixture).name in fixtures for fixture in named)

    return {p.name for p in after.all(PipelineNode) if any(map(differs, [p.name, *p.ephemerals]))}


def conditions_of(filters: Iterable[CursorFilter]) -> list[tuple[object, ...]]:
    """What they let through, wherever they are written."""
    return [(each.source, each.column, each.comparisons) for each in filters]


def _options(node: Node) -> list[object]:
    options: list[object] = [node.kind, sorted(node.upstream), str(node.partitioning)]
    if isinstance(node, PipelineNode):
        contract = {
            note.name.lower(): canonical_type(note.type) for note in node.columns if note.type
        }
        options += [node.materialization, contract, conditions_of(node.filters)]
    elif isinstance(node, CheckNode):
        options += [node.blocking, node.severity]
    elif isinstance(node, SourceNode | SinkNode):
        options += [node.connection, node.connector, node.entity]
        options.append(node.options.model_dump(exclude={"retry"}))
    if isinstance(node, SourceNode):
        options.append(list(node.options.columns or ()))  # Their order is that of its rows.
    return options


def _sql(node: Node) -> str:
    assert isinstance(node, PipelineNode | CheckNode)
    return node.query.sql if isinstance(node, PipelineNode) else node.violations.sql


def _words(sql: str) -> list[str]:
    """Without comments and spacing."""
    return [token.text for token in tokenize(sql) if token.text and not token.is_comment]
