"""What can be wrong with a history, in the same words for every destination."""

from collections.abc import Callable, Collection
from datetime import datetime, timedelta

from pz_core import sql
from pz_core.connectors.api import Stage, Write, WriteOptions, strategy_of
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.kept_times import VALID_FROM, VALID_TO, lacked
from pz_core.errors import Code, ConnectorError, counted


def refuse_other_kind_of_table(
    stage: Stage,
    request: Write[WriteOptions],
    existing: Collection[str],
    has_a_key_twice: Callable[[], bool],
) -> None:
    """Raise if a history would go into a table that has none, or a merge would overwrite one."""
    strategy, names = strategy_of(request.options), set(map(folded, existing))
    if strategy.keeps_history and not names >= {VALID_FROM, VALID_TO}:
        message = f"{request.entity} is no history, since it lacks {VALID_FROM} or {VALID_TO}"
        raise ConnectorError(Code.BAD_HISTORY, message, "write the history to a new table")
    staged = [column.name for column in sql.columns_of(stage.db, stage.relation)]
    if (
        strategy.overwrites_by_key
        and lacked(existing, staged) >= {VALID_FROM, VALID_TO}
        and names >= set(map(folded, request.options.keys))
        and has_a_key_twice()
    ):
        message = f"{request.entity} is a history, whose closed versions a merge would overwrite"
        raise ConnectorError(Code.BAD_HISTORY, message, "write `scd2`, or merge into a new table")


def several_open_versions(table: str) -> ConnectorError:
    message = f"a key has several rows in {table} whose {VALID_TO} is NULL"
    hint = "close all but one of each key, or check that `keys` are those of this history"
    return ConnectorError(Code.BAD_HISTORY, message, hint)


def far_ahead_of(started_at: datetime) -> datetime:
    """No run closes a version this late, unless another version begins then."""
    return started_at + timedelta(days=365)


def end_of_time(table: str, value: object) -> ConnectorError:
    """For a history that another program has kept, with a date such as 9999-12-31 for NULL."""
    message = (
        f"{table} has rows whose {VALID_TO} is '{value}', which may mean that they are current"
    )
    hint = f"if so, run UPDATE {table} SET {VALID_TO} = NULL WHERE {VALID_TO} = '{value}'"
    return ConnectorError(Code.BAD_HISTORY, message, hint)


def too_coarse(name: str, type_: str, table: str) -> ConnectorError:
    message = f"'{name}' is {type_} in {table}, which cannot tell all versions apart"
    return ConnectorError(Code.BAD_HISTORY, message, "make it a timestamp with microseconds")


def late_start_notice(count: int, options: WriteOptions) -> str:
    what = f"'{options.updated_at}'" if options.updated_at else "the start of this run"
    return f"began {counted(count, 'version')} later than {what}, so as not to overlap the last"


def outdated_notice(count: int, options: WriteOptions) -> str:
    return (
        f"passed over {counted(count, 'row')} with an older '{options.updated_at}' than its key has"
    )
