"""Writes staged rows to a table by the sink's strategy, within the caller's transaction."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from pz_core import sql
from pz_core.connectors.api import (
    APPEND,
    MERGE,
    REPLACE,
    SCD2,
    RowChanges,
    Strategy,
    Write,
    WriteOptions,
    strategy_of,
    warn_of_missing_table,
    warn_of_rows_already_there,
)
from pz_core.connectors.databases.columns import fit_keys, prepare_table
from pz_core.connectors.databases.destination import Destination
from pz_core.connectors.databases.foreign_keys import delete_rows
from pz_core.connectors.databases.history import keep_history
from pz_core.connectors.databases.matching import Job
from pz_core.connectors.databases.merge import merge
from pz_core.connectors.databases.reshaping import follow_rows
from pz_core.connectors.databases.table_version import TableVersion
from pz_core.connectors.databases.tables import TableColumn, column_named
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.history_faults import refuse_other_kind_of_table
from pz_core.connectors.values.kept_times import with_kept_times
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import is_moment

_PLAIN_TEXTS = ("text", "varchar", "character varying")


def write_table(
    destination: Destination, request: Write[WriteOptions]
) -> tuple[RowChanges | None, str | None]:
    """Returns what has changed, and the table's version, where these are known."""
    existing = destination.dialect.describe(destination.table)
    name, names = str(destination.table), [column.name for column in existing or ()]
    destination = replace(destination, stage=with_kept_times(destination.stage, request, names))
    if existing:
        has_a_key_twice = partial(_has_a_key_twice, destination, existing, request.options)
        refuse_other_kind_of_table(destination.stage, request, names, has_a_key_twice)
    if request.expects == "earlier rows" and existing is None:
        warn_of_missing_table(name, destination.stage)
    if request.expects == "no rows" and existing is not None:
        _warn_unless_empty(destination)
    follows = request.options.schema_policy == "follow"
    followed = follow_rows(destination, existing, request) if follows and existing else None
    if followed:
        destination, existing = followed.destination, followed.columns
        request = replace(request, last_write=None, wants_version=False)

    job = _only_differences(destination, existing, request) if existing else None
    job = job or _all_rows(destination, existing, request)
    dialect, table = destination.dialect, destination.table
    dialect.warn_of_overwriting(table)
    strategy = strategy_of(request.options)
    if request.window and (strategy.removes_other_rows or request.options.on_delete != "ignore"):
        window_column = column_named(request.window.column, job.rows.columns)
        dialect.warn_of_rows_in_no_window(table, window_column)
    sent_ahead = dialect.send_ahead(table, job.rows.columns, job.rows.subquery, destination.stage)
    job = replace(job, rows=replace(job.rows, sent_ahead=sent_ahead))
    changes = WRITERS[strategy](job)
    dialect.advance_sequences(table, job.rows.columns, job.rows.subquery, destination.stage)
    if followed:
        followed.reshape.announce(destination.stage, name)

    if changes and request.is_whole:
        sums = job.version.sums
        total = sums.rows if sums else destination.count(destination.relation)
        changes = replace(changes, total=total)
    return changes, job.version.text


def _has_a_key_twice(
    destination: Destination, existing: Sequence[TableColumn], options: WriteOptions
) -> bool:
    keys = [column_named(key, existing) for key in options.keys]
    return destination.has_a_key_twice(destination.relation, keys)


def _all_rows(
    destination: Destination, existing: Sequence[TableColumn] | None, request: Write[WriteOptions]
) -> Job:
    rows = prepare_table(destination, existing, request)
    version = TableVersion(destination)
    if request.wants_version:
        version = TableVersion.take(destination, rows.columns)
    return Job(destination=destination, request=request, rows=rows, version=version)


def _only_differences(
    destination: Destination, existing: Sequence[TableColumn], request: Write[WriteOptions]
) -> Job | None:
    """None unless the table is provably as the last write has left it."""
    if request.last_write is None:
        return None
    stage = destination.stage
    staged = {folded(name): type_ for name, type_ in sql.columns_of(stage.db, stage.relation)}
    by_name = {folded(column.name): column for column in existing}
    if not by_name.keys() >= set(staged):
        return None
    keys = map(folded, request.options.keys)
    if any(_has_many_spellings(staged[key], by_name[key]) for key in keys):
        return None
    version = TableVersion.take(destination, [by_name[name] for name in staged])
    if version.text != request.last_write.version:
        stage.notify(f"compared every row, since {destination.table} is not as it was left")
        return None

    destination.dialect.expect_few_rows()
    differences = request.last_write.find_differences()
    changed = with_kept_times(replace(stage, relation=differences.changed), request, by_name)
    destination = replace(destination, stage=changed)
    return Job(
        destination=destination,
        request=request,
        rows=prepare_table(destination, existing, request),
        version=version,
        gone_keys=fit_keys(destination, differences.gone, existing),
    )


def _has_many_spellings(staged_type: str, column: TableColumn) -> bool:
    """Differences are found among the staged keys, two of which the table might take for one."""
    if is_number(staged_type) or is_moment(staged_type) or staged_type in ("UUID", "BOOLEAN"):
        return False
    return not (staged_type == "VARCHAR" and column.native.startswith(_PLAIN_TEXTS))


def _append(job: Job) -> None:
    destination, rows = job.destination, job.rows
    dialect, table = destination.dialect, destination.table
    if not dialect.may_discard_rows(table):
        destination.insert(rows)
        return

    redirected_before = dialect.count_redirected(table)
    taken = destination.insert(rows)
    arrived = max(taken, dialect.count_redirected(table) - redirected_before)
    sent = sql.fetch_value(destination.stage.db, f"SELECT count(*) FROM {rows.subquery}")
    if arrived < sent:
        destination.warn_of_discarded(f"kept out {sent - arrived:,} of the {sent:,} rows")


def _replace(job: Job) -> None:
    window = job.request.window
    condition = job.destination.within(window, job.rows.columns) if window else None
    delete_rows(job.destination, condition)
    _append(job)


WRITERS: Mapping[Strategy, Callable[[Job], RowChanges | None]] = {
    APPEND: _append,
    REPLACE: _replace,
    MERGE: merge,
    SCD2: keep_history,
}
"""The strategies that every database can write."""


def _warn_unless_empty(destination: Destination) -> None:
    any_row = f"SELECT 1 FROM {destination.relation} LIMIT 1"
    found = destination.transport.execute_if_allowed(any_row)
    if found is None:
        warn_of_rows_already_there(str(destination.table), destination.stage, is_sure=False)
    elif found:
        warn_of_rows_already_there(str(destination.table), destination.stage)
