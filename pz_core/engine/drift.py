"""Compares a source's columns with those that were accepted."""

from collections.abc import Iterator, Sequence

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.errors import Code, ConnectorError, bad_argument, suggest
from pz_core.graph import Graph, SourceNode
from pz_core.state.store import State


def drifting_sources(graph: Graph, names: Sequence[str]) -> list[str]:
    """The nodes of the named sources, or of all that declare no columns."""
    sources = [source for source in graph.all(SourceNode) if not source.options.columns]
    known = {name: each.name for each in sources for name in (each.full_name, each.name)}
    for name in set(names) - known.keys():
        hint = suggest(name, known, "see `pz ls`")
        raise bad_argument(f"'{name}' is no source without `columns`", hint)
    return [known[name] for name in names or known]


def accept_shape(source: SourceNode, stage: Stage, state: State) -> None:
    found, accepted = sql.columns_of(stage.db, stage.relation), state.shape(source.full_name)
    state.accept_shape(source.full_name, found)
    stage.notify(f"accepted: {'; '.join(_changes(accepted or found, found, stage)) or 'its shape'}")


def check_drift(
    source: SourceNode, stage: Stage, state: State, *, fails: bool, records: bool
) -> None:
    """The first shape that has rows is accepted."""
    found, accepted = sql.columns_of(stage.db, stage.relation), state.shape(source.full_name)
    if accepted is None:
        if records and _has_rows(stage, "true"):
            state.accept_shape(source.full_name, found)
    elif changes := "; ".join(_changes(accepted, found, stage)):
        message = f"{source.full_name} has changed shape: {changes}"
        hint = f"if that is right, run `pz schema accept {source.full_name}`"
        if fails:
            raise ConnectorError(Code.SOURCE_DRIFT, message, hint)
        stage.warn(Code.SOURCE_DRIFT, message, hint)


def _changes(old: Sequence[sql.Column], new: Sequence[sql.Column], stage: Stage) -> Iterator[str]:
    before, after = ({column.name.lower(): column for column in each} for each in (old, new))
    yield from (f"added {c.name} {c.type}" for key, c in after.items() if key not in before)
    yield from (f"removed {c.name}" for key, c in before.items() if key not in after)
    for key, (name, type_) in after.items():
        # A column with no value has no type of its own.
        retyped = key in before and before[key].type != type_
        if retyped and _has_rows(stage, f"{sql.identifier(name)} IS NOT NULL"):
            yield f"retyped {name} from {before[key].type} to {type_}"


def _has_rows(stage: Stage, condition: str) -> bool:
    return bool(
        sql.fetch_value(stage.db, f"SELECT EXISTS (FROM {stage.relation} WHERE {condition})")
    )
