"""Gives each incremental source, and each sink that follows one, its cursor filters."""

from collections.abc import Iterator
from dataclasses import replace

from pz_core.compiler.mirrors import mirror_hint
from pz_core.compiler.sync import sync_filter
from pz_core.errors import Code, Problem
from pz_core.graph import CheckNode, CursorFilter, Node, PipelineNode, SinkNode, SourceNode
from pz_core.project.checks import Freshness


def with_cursor_filters(nodes: dict[str, Node], problems: list[Problem]) -> dict[str, Node]:
    """A filter comes from a source's `sync`, or from a pipeline's `watermark()`."""
    readers: dict[str, list[Node]] = {}
    for node in nodes.values():
        for parent in node.upstream:
            readers.setdefault(parent, []).append(node)
    result = dict(nodes)
    passed: dict[str, tuple[CursorFilter, ...]] = {}  # Those that each node's rows have passed.
    for name, node in nodes.items():
        if isinstance(node, SourceNode):
            source = _with_own_filters(node, readers.get(name, []), problems)
            result[name] = source
            passed[name] = source.filters if _syncs(source) else ()
            continue
        filters = [each for parent in node.upstream for each in passed.get(parent, ())]
        if isinstance(node, PipelineNode):
            filters += node.filters
        passed[name] = tuple(dict.fromkeys(filters))
        if isinstance(node, SinkNode) and filters:
            result[name] = sink = replace(node, filters=passed[name])
            followed = result.get(filters[0].source)
            if isinstance(followed, SourceNode):  # Else its own problem is already reported.
                problems.extend(_sink_problems(sink, mirror_hint(followed)))
    return result


def _syncs(source: SourceNode) -> bool:
    return source.options.sync is not None and source.options.sync.mode == "incremental"


def _with_own_filters(
    source: SourceNode, readers: list[Node], problems: list[Problem]
) -> SourceNode:
    by_reader = [_filters_on(source, reader) for reader in readers]
    filters = [each for of_reader in by_reader for each in of_reader]
    needs_all = [
        reader
        for reader, own in zip(readers, by_reader, strict=True)
        if not own and not _is_freshness_of_cursor(reader, filters)
    ]
    narrowed = not needs_all and all(each.covers_read for each in filters)
    if source.is_mirrored:
        for each in filters:
            message = f"{source.full_name} is mirrored, so only its changes are fetched anyway"
            hint = "take out watermark(), and the SQL sees the whole table"
            problems.append(each.location.problem(Code.INCREMENTAL_TWICE, message, hint))
        return source
    if source.options.sync and _syncs(source):
        for each in filters:
            message = f"{source.full_name} is incremental both here and through its `sync`"
            problems.append(each.location.problem(Code.INCREMENTAL_TWICE, message, "remove one"))
        filters = [sync_filter(source.name, source.options.sync, source.location)]
        narrowed = True
    if not filters:
        return source
    problems.extend(_cursor_problems(source, filters))
    return replace(source, cursor=filters[0].column, filters=tuple(filters), narrowed=narrowed)


def _is_freshness_of_cursor(reader: Node, filters: list[CursorFilter]) -> bool:
    """The new rows and the position answer that one. Any other check is about every row."""
    check = reader.declared if isinstance(reader, CheckNode) else None
    cursors = {each.column.lower() for each in filters}
    return isinstance(check, Freshness) and check.column.lower() in cursors


def _filters_on(source: SourceNode, reader: Node) -> list[CursorFilter]:
    if not isinstance(reader, PipelineNode):
        return []
    return [each for each in reader.filters if each.source == source.name]


def _cursor_problems(source: SourceNode, filters: list[CursorFilter]) -> Iterator[Problem]:
    first = filters[0]
    declared = source.options.columns
    if declared and first.column.lower() not in map(str.lower, declared):
        message = f"the cursor '{first.column}' is not among the `columns` of {source.full_name}"
        yield first.location.problem(Code.BAD_CURSOR, message, "declare it too")
    for each in filters:
        if each.column.lower() != first.column.lower():
            message = f"{source.full_name} has the cursor '{first.column}' at {first.location}"
            hint = "compare its watermark with one column only"
            yield each.location.problem(Code.BAD_WATERMARK, message, hint)


def _sink_problems(sink: SinkNode, mirror: str) -> Iterator[Problem]:
    if sink.strategy.removes_other_rows:
        yield sink.location.problem(
            Code.INCREMENTAL_REPLACE,
            f"each run would replace {sink.name} with only its new rows",
            f"{mirror}\nOnly if each row stands for itself, write strategy: 'merge' with keys, or "
            "'append' with duplicates: 'accept'",
        )
    if sink.on_delete != "ignore":
        yield sink.location.problem(
            Code.BAD_ON_DELETE,
            f"{sink.name} gets only new rows, so on_delete would take every other for deleted",
            mirror,
        )
    if sink.strategy.duplicates_on_repeat and not sink.options.duplicates:
        yield sink.location.problem(
            Code.INCREMENTAL_APPEND,
            f"a row that changes, or is read again, would be in {sink.name} twice",
            "add duplicates: 'accept', or write strategy: 'merge' with keys",
        )
