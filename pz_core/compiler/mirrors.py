"""Refuses a mirror that its connector cannot keep, and says how to write one that it can."""

from collections.abc import Iterator, Mapping

from pz_core.connectors.api import AnyConnector, ReadOptions, Sync
from pz_core.connectors.registry import connector_named
from pz_core.connectors.values.columns import folded
from pz_core.errors import Code, Location, Problem, ProjectError
from pz_core.graph import Node, SinkNode, SourceNode, refresh_request
from pz_core.project.loader import Project
from pz_core.project.model import OptionError


def require_mirroring(
    connector: type[AnyConnector], kind: str, options: ReadOptions, location: Location
) -> None:
    sync = options.sync
    if sync is None or not sync.is_mirror:
        return
    try:
        if sync.mode == "cdc" and not connector.abilities.captures_changes:
            raise OptionError(f"the {kind} connector cannot capture changes", "write mode: mirror")
        connector.require_mirroring(options)
        _require_declared(sync, options)
    except OptionError as error:
        raise ProjectError(location.problem(Code.CANNOT_MIRROR, str(error), error.hint)) from None


def _require_declared(sync: Sync, options: ReadOptions) -> None:
    """These are looked up among the mirror's own columns."""
    needed = list(sync.keys) if sync.keeps_deleted else []
    if sync.cursor and (sync.keeps_deleted or sync.lookback):
        needed.append(sync.cursor)
    declared = options.staged_columns
    for name in needed:
        if declared and folded(name) not in map(folded, declared):
            raise OptionError(f"`sync` needs '{name}', which is not among the `columns`", "add it")


def mirror_hint(source: SourceNode) -> str:
    """For a source that is incremental: the simplest `sync` that would mirror it."""
    keyed = {"keys": ("id",), "cursor": source.cursor}
    forms: dict[str, Mapping[str, object]] = {
        "": {},
        f", keys: [id], cursor: {source.cursor}": keyed,
        f", keys: [id], cursor: {source.cursor}, deletes: ignore": keyed | {"deletes": "ignore"},
    }
    text = next(text for text, keys in forms.items() if _can_mirror(source, keys))
    replaced = "its `sync`" if source.options.sync else "watermark()"
    return (
        f"in the place of {replaced}, give {source.full_name} sync: {{ mode: mirror{text} }}, so "
        "that only its changes are fetched and the SQL sees the whole table"
    )


def _can_mirror(source: SourceNode, keys: Mapping[str, object]) -> bool:
    sync = Sync.model_validate({"mode": "mirror", **keys})
    try:
        options = source.options.model_copy(update={"sync": sync})
        connector_named(source.connector).require_mirroring(options)
    except OptionError:
        return False
    return True


def capture_problems(nodes: Mapping[str, Node], project: Project) -> Iterator[Problem]:
    """`nodes` has parents first."""
    captured_above: dict[str, SourceNode] = {}
    slots: dict[tuple[str, str], SourceNode] = {}
    for name, node in nodes.items():
        if isinstance(node, SourceNode) and node.is_captured:
            captured_above[name] = node
            slot = refresh_request(nodes, node, project.target_name).slot
            first = slots.setdefault((node.connection, slot), node)
            if first is not node:
                message = f"{node.full_name} and {first.full_name} would share the slot {slot}"
                hint = "give one its own, as in sync: { mode: cdc, slot: pz_other }"
                yield node.location.problem(Code.NAME_CLASH, message, hint)
        for parent in node.upstream:
            if parent in captured_above:
                captured_above[name] = captured_above[parent]
        if isinstance(node, SinkNode) and name in captured_above and _leaves_deletes_open(node):
            yield node.location.problem(
                Code.ON_DELETE_UNSTATED,
                f"{captured_above[name].full_name} captures deletes, and this merge does not say "
                "what to do with them",
                "add on_delete: 'delete', 'soft' or 'ignore'",
            )


def _leaves_deletes_open(sink: SinkNode) -> bool:
    is_merge = sink.strategy.overwrites_by_key and not sink.strategy.keeps_history
    return is_merge and sink.options.on_delete is None
