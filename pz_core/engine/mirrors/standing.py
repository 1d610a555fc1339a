"""Whether a refresh can go on from the mirror that is stored."""

from pz_core.engine.digests import ENGINE, digest_of, options_digest
from pz_core.engine.extract.reader import SourceReader
from pz_core.engine.origins import Origin, is_same_origin, origin_of
from pz_core.engine.request import RunRequest
from pz_core.errors import Code, ConnectorError, counted
from pz_core.frozen import Frozen
from pz_core.graph import Graph, SourceNode, read_request
from pz_core.state.state import State
from pz_core.store.mirrors import DamagedMirror, Mirror, all_mirrors, find_mirror
from pz_core.store.shelf import StoreUnusable
from pz_core.store.store import DAMAGE_HINT, Store

# These change how rows are fetched, and not which.
_ONLY_TUNING = {
    "partitions": True,
    "partition_column": True,
    "poll_idle_timeout": True,
    "window_column": True,
    "sync": {"lookback"},
}
_DROP_HINT = "to drop them and load what the source has now, select it and use --full-refresh"


class Standing(Frozen, kw_only=True):
    stored: Mirror | None = None
    usable: Mirror | None = None
    """The same, if its rows are to be compared with those that are fetched."""
    goes_on: bool = False
    """Only the changes since its position are to be fetched."""
    is_reachable: bool = True
    was_noted: bool = False
    """The state knows that this source has had a mirror which is data."""


def basis_of(graph: Graph, source: SourceNode) -> tuple[str, Origin]:
    """A digest of its options, and where its connection leads."""
    request = read_request(graph.nodes, source)
    options = [request.options, *filter(None, [request.written])]
    digest = digest_of([ENGINE, options_digest(graph, source, options, _ONLY_TUNING)])
    return digest, origin_of(graph.project, source.connection)


def data_mark(source: str) -> str:
    return f"mirror with deleted rows\n{source}"


def standing_of(
    reader: SourceReader, store: Store, state: State, request: RunRequest, is_selected: bool
) -> Standing:
    """Raises where going on would lose rows that only the mirror has."""
    source, stage = reader.source, reader.stage
    assert source.options.sync is not None
    keeps_deleted = source.options.sync.keeps_deleted
    was_noted = keeps_deleted and state.has_mark(data_mark(source.name))
    stored = None
    try:
        stored = find_mirror(store, source.name)
        is_lost = stored is not None and not store.is_intact(stored.contents.rows(), stage)
    except DamagedMirror:
        is_lost = True
    except StoreUnusable as error:
        [problem] = store.unusable(error).problems
        if keeps_deleted:
            raise ConnectorError(Code.MIRROR, problem.message, problem.hint) from None
        stage.warn(problem.code, f"{problem.message}; so it is read in full", problem.hint)
        return Standing(is_reachable=False)

    anew = Standing(stored=stored, was_noted=was_noted)
    is_data = stored.keeps_deleted if stored else was_noted
    if is_data and request.full_refresh and is_selected:
        stage.notify("loads in full, and drops the rows that only its mirror had")
        return anew
    if is_data and (is_lost or stored is None):
        raise ConnectorError(
            Code.MIRROR,
            f"the mirror of {source.full_name} is gone or damaged, in {store.shelf.label}. It kept "
            "rows that the source may no longer have",
            f"restore it from a backup, or set `store` back to where it is; {_DROP_HINT}",
        )
    if is_lost:
        message = f"the mirror of {source.full_name} is damaged, so it loads in full"
        stage.warn(Code.STORE, message, DAMAGE_HINT)
    if keeps_deleted and stored is None:
        _warn_of_orphans(reader, store)
    if is_lost or stored is None:
        return anew

    if is_data:
        _refuse_to_lose_or_mix(stored, reader, request, keeps_deleted=keeps_deleted)
    elif keeps_deleted:
        return anew
    reason = _why_in_full(stored, reader, request)
    if reason:
        kept = ", and keeps the rows that the source lacks" if is_data else ""
        stage.notify(f"loads in full{kept}, since {reason}")
    # What is not trusted need not be downloaded, only to count the differences from it.
    usable = stored if is_data or not (request.fresh or request.full_refresh) else None
    return Standing(stored=stored, usable=usable, goes_on=reason is None, was_noted=was_noted)


def _warn_of_orphans(reader: SourceReader, store: Store) -> None:
    """A mirror goes by its source's name, so a renamed source starts with none."""
    for _, mirror in all_mirrors(store):
        if mirror and mirror.keeps_deleted and mirror.source not in reader.graph.nodes:
            rows = counted(mirror.contents.count, "row")
            reader.stage.warn(
                Code.MIRROR,
                f"this mirror is new, and the store has one of {mirror.source}, with {rows}, "
                "which the project no longer reads",
                "if that is this source under its former name, go back to that name",
            )


def _refuse_to_lose_or_mix(
    stored: Mirror, reader: SourceReader, request: RunRequest, *, keeps_deleted: bool
) -> None:
    source = reader.source
    held = f"the mirror of {source.full_name} has {counted(stored.contents.count, 'row')}"
    if not keeps_deleted:
        message = f"{held}, some of which the source may no longer have"
        raise ConnectorError(Code.MIRROR, message, f"put `deletes: ignore` back, or {_DROP_HINT}")
    origin = origin_of(reader.graph.project, source.connection)
    if not request.fresh and not is_same_origin(stored.origin, origin, is_borrowed=True):
        raise ConnectorError(
            Code.MIRROR,
            f"{held} from where the connection '{source.connection}' led before",
            f"if the same source has moved, run once with --fresh, which keeps them; {_DROP_HINT}",
        )


def _why_in_full(stored: Mirror, reader: SourceReader, request: RunRequest) -> str | None:
    options, origin = basis_of(reader.graph, reader.source)
    if request.fresh:
        return "the run is --fresh"
    if request.full_refresh and not stored.keeps_deleted:
        return "the run is a --full-refresh"
    if not is_same_origin(stored.origin, origin, is_borrowed=False):
        return "its connection has changed"
    if stored.options != options:
        return "its options, or pz itself, have changed"
    return None
