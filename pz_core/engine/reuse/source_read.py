"""Reads a source into a file of the store, and gives what was read a version."""

import uuid
from collections.abc import Iterator
from typing import NamedTuple

from pz_core import sql
from pz_core.connectors.api import ExactVersion
from pz_core.engine.digests import digest_of
from pz_core.engine.mirrors.refresh import Refreshed
from pz_core.engine.nodes.context import TaskContext
from pz_core.engine.nodes.mirror import refresh_mirror
from pz_core.engine.nodes.output import Inputs, TaskOutput
from pz_core.engine.nodes.source import read_source
from pz_core.engine.reuse.decision import ByWindow, Decision
from pz_core.engine.reuse.files import Draft
from pz_core.engine.reuse.keys import proof_of
from pz_core.engine.reuse.source_lookup import SourceLookup
from pz_core.engine.staging.windows import window_bounds, within
from pz_core.errors import Code
from pz_core.graph import used_columns
from pz_core.store import tables
from pz_core.store.results import Proof, Result, Rows, SourceRead

# These are about the run that read the rows, and not about the rows.
_NOT_REPEATED = (Code.STORE, Code.SOURCE_DRIFT)


class _Part(NamedTuple):
    """The rows of one window among those that were read, or all of them."""

    window: str | None
    where: str | None
    size: int


def read_into_store(
    lookup: SourceLookup, draft: Draft, decision: Decision, inputs: Inputs
) -> tuple[TaskOutput, ByWindow]:
    kept, source, reports = lookup.kept, lookup.source, lookup.context
    writes: dict[str, str] = {}
    earlier: dict[str | None, Result | None] = {}
    with kept.tolerating(reports):
        writes = lookup.writes
        if not source.cursor and not kept.request.fresh:
            earlier = {window: lookup.earlier_result(window) for window in lookup.bases}
    already_warned = len(reports.warnings)

    output = read_source(lookup.task, inputs, draft.context)

    before = decision.exact_version
    version = before if before and lookup.exact_version() == before else None
    proof = proof_of(version) if version else None
    warnings = [
        each for each in reports.warnings[already_warned:] if each.code not in _NOT_REPEATED
    ]
    read = SourceRead(
        connection=lookup.origin,
        writes=writes,
        fingerprint=output.fingerprint,
        is_untyped=output.sources[source.name].is_untyped,
        warnings=tuple(map(kept.connections.scrubber.problem, warnings)),
    )
    parts = list(_parts(lookup, draft, output))
    versions = {part.window: _version(part, lookup, draft, output, proof) for part in parts}
    # The same rows are not stored twice.
    known = {
        window: result.rows
        for window, result in earlier.items()
        if result and result.version == versions[window]
    }
    whole = _keep(lookup, draft, output, version) if len(known) < len(parts) else None
    results = {}
    for part in parts:
        basis = lookup.bases[part.window]
        own = whole and whole.model_copy(update={"where": part.where})
        results[part.window] = Result(
            key=digest_of(basis),
            basis=basis,
            version=versions[part.window],
            made_at=decision.made_at,
            count=part.size,
            rows=known.get(part.window) or own,
            is_steady=False,
            is_increment=source.cursor is not None,
            read=read,
            proof=proof,
        )
    return output, results


def mirror_as_result(lookup: SourceLookup, context: TaskContext) -> tuple[Refreshed, Result]:
    writes: dict[str, str] = {}
    with lookup.kept.tolerating(lookup.context):
        writes = lookup.writes
    refreshed = refresh_mirror(lookup.task, context)
    contents, fetched = refreshed.mirror.contents, refreshed.fetched
    read = SourceRead(
        connection=lookup.origin,
        writes=writes,
        fingerprint=fetched.fingerprint,
        is_untyped=not contents.count and {type_ for _, type_ in contents.columns} == {"VARCHAR"},
        warnings=(),
    )
    return refreshed, Result(
        key=digest_of(lookup.bases[None]),
        basis=lookup.bases[None],
        version=contents.version,
        # Runs refresh a mirror in turn, which need not be the order in which they began.
        made_at=refreshed.mirror.refreshed_at,
        count=contents.count,
        rows=contents.rows(),
        is_steady=False,
        read=read,
        proof=proof_of(fetched.exact_version) if fetched.exact_version else None,
    )


def _parts(lookup: SourceLookup, draft: Draft, output: TaskOutput) -> Iterator[_Part]:
    windows, column = lookup.task.all_windows, lookup.source.options.window_column
    if len(windows) < 2 or column is None:
        yield _Part(window=next(iter(lookup.bases)), where=None, size=output.rows)
        return
    for window in windows:
        where = within(window_bounds(output.columns, column, window, window))
        count = f"SELECT count(*) FROM {draft.relation} WHERE {where}"
        yield _Part(window.name, where, sql.fetch_value(draft.context.stage.db, count))


def _version(
    part: _Part, lookup: SourceLookup, draft: Draft, output: TaskOutput, proof: Proof | None
) -> str:
    """A digest of the rows, unless that is dear and the source's own version will do."""
    if lookup.source.narrowed:
        return uuid.uuid4().hex
    if proof and not tables.is_small(part.size, output.columns):
        return digest_of([lookup.bases[part.window], proof.digest])
    values = ", ".join(map(sql.identifier, _columns_that_count(lookup, output)))
    rows = f"(SELECT {values} FROM {draft.relation} WHERE {part.where or 'true'})"
    return tables.digest_rows(draft.context.stage.db, rows) or uuid.uuid4().hex


def _columns_that_count(lookup: SourceLookup, output: TaskOutput) -> list[str]:
    """All, but for one that holds the time of the read and that no SQL of the project can see."""
    kept, source = lookup.kept, lookup.source
    names = [column.name for column in output.columns]
    clock = kept.connections[source.connection].time_of_read_column(source.options)
    if clock in names:
        used = used_columns(kept.graph, source)
        if used is not None and clock not in used:
            names.remove(clock)
    return names


def _keep(
    lookup: SourceLookup, draft: Draft, output: TaskOutput, version: ExactVersion | None
) -> Rows:
    """Files that are read in place are not copied, as long as a change to them would be seen."""
    stage = draft.context.stage
    view = draft.view_text() if stage.confirm_unchanged or stage.row_folder else None
    if view is None:
        return Rows(columns=output.columns, file=draft.keep(output))
    has_secrets = lookup.kept.connections.scrubber.text(view) != view
    if stage.confirm_unchanged and version and not has_secrets:
        return Rows(columns=output.columns, view=view, local_files=dict(version))
    return Rows(columns=output.columns, file=draft.keep_view(output, stage.confirm_unchanged))
