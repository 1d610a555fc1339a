"""Works out which sources are incremental and which sinks follow them."""

from collections.abc import Iterator
from dataclasses import replace

from pz_core.compiler.incremental.analysis import Analysis
from pz_core.compiler.incremental.checks import with_partial_checks
from pz_core.compiler.sync import sync_filter
from pz_core.errors import Code, Problem
from pz_core.graph import CursorFilter, Node, SinkNode, SourceNode
from pz_core.parsing.parser import Parser


def with_increments(
    nodes: dict[str, Node], parser: Parser, problems: list[Problem], warnings: list[Problem]
) -> dict[str, Node]:
    """`nodes` has parents first."""
    readers: dict[str, list[Node]] = {}
    for node in nodes.values():
        for parent in node.upstream:
            readers.setdefault(parent, []).append(node)
    result = dict(nodes)
    passed: dict[str, tuple[CursorFilter, ...]] = {}
    for name, node in nodes.items():
        inherited = (each for parent in node.upstream for each in passed.get(parent, ()))
        passed[name] = tuple(dict.fromkeys([*inherited, *getattr(node, "filters", ())]))
        if isinstance(node, SourceNode):
            result[name] = source = _source(node, readers.get(name, []), problems)
            passed[name] = source.filters if _syncs(node) else ()
        elif isinstance(node, SinkNode) and passed[name]:
            result[name] = replace(node, filters=passed[name])
            problems.extend(_sink_problems(node))
    analysis = Analysis(result, parser)
    warnings.extend(analysis.warnings())
    return with_partial_checks(result, analysis.new_rows, warnings)


def _syncs(source: SourceNode) -> bool:
    return source.options.sync is not None and source.options.sync.mode == "incremental"


def _source(source: SourceNode, readers: list[Node], problems: list[Problem]) -> SourceNode:
    own = [[f for f in getattr(each, "filters", ()) if f.source == source.name] for each in readers]
    filters = [each for of_reader in own for each in of_reader]
    narrowed = all(own) and all(each.covers_read for each in filters)
    if source.options.sync and _syncs(source):
        for each in filters:
            message = f"{source.full_name} is incremental both here and through its `sync`"
            problems.append(each.location.problem(Code.INCREMENTAL_TWICE, message, "remove one"))
        sync = source.options.sync
        filters, narrowed = [sync_filter(source.name, sync, source.location)], True
    if not filters:
        return source
    first = filters[0]
    declared = source.options.columns
    if declared and first.column.lower() not in map(str.lower, declared):
        message = f"the cursor '{first.column}' is not among the `columns` of {source.full_name}"
        problems.append(first.location.problem(Code.BAD_CURSOR, message, "declare it too"))
    for each in filters:
        if each.column.lower() != first.column.lower():
            message = f"{source.full_name} has the cursor '{first.column}' at {first.location}"
            hint = "compare its watermark with one column only"
            problems.append(each.location.problem(Code.BAD_WATERMARK, message, hint))
    return replace(source, cursor=first.column, filters=tuple(filters), narrowed=narrowed)


def _sink_problems(sink: SinkNode) -> Iterator[Problem]:
    if sink.options.strategy == "replace":
        yield sink.location.problem(
            Code.INCREMENTAL_REPLACE,
            f"each run would replace {sink.name} with only its new rows",
            "for totals, joins or anything else that needs all the rows, take out watermark() or "
            "`sync`, and keep 'replace'.\nOnly if each row stands for itself, write strategy: "
            "'merge' with keys, or 'append' with duplicates: 'accept'",
        )
    if sink.options.strategy == "append" and not sink.options.duplicates:
        yield sink.location.problem(
            Code.INCREMENTAL_APPEND,
            f"a row that changes, or is read again, would be in {sink.name} twice",
            "add duplicates: 'accept', or write strategy: 'merge' with keys",
        )
