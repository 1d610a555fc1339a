"""What holds for each result that passes between SQL and Python, in either direction."""

from collections.abc import Iterator, Sequence

from pz_core.connectors.api import Context
from pz_core.engine.request import Materialized
from pz_core.engine.reuse.keys import parent_versions
from pz_core.errors import Code, ConnectorError, Problem, listed
from pz_core.store.assets import Parts
from pz_core.store.results import Input, Result, Rows
from pz_core.store.slots import Slot
from pz_core.store.store import Store, changed_local_file

_NO_TYPE = '"NULL"'


def no_result(name: str, why: str = "has no stored result", hint: str = "") -> ConnectorError:
    return ConnectorError(Code.NO_RESULT, f"{name} {why}", hint or f"materialize {name} in Dagster")


def require_whole(name: str, result: Result | None, store: Store, context: Context) -> Result:
    if result is None or result.rows is None:
        raise no_result(name)
    if not store.is_intact(result.rows, context):
        raise no_result(name, "has a stored result that is gone or damaged")
    if path := changed_local_file(result.rows):
        raise no_result(name, f"reads {path} in place, which has changed since")
    return result


def require_parts(name: str, parts: Parts, *, allows_missing: bool, context: Context) -> None:
    """A sum over some of the partitions would pass for the sum over all."""
    missing = listed(parts.missing, most=5)
    if missing and not allows_missing:
        hint = f"materialize those partitions of {name}, or set allow_missing_partitions"
        raise no_result(name, f"has no stored result for {missing}", hint)
    if missing:
        context.notify(f"without {missing}")


def require_latest(
    name: str, latest: Result | None, materialized: Materialized | None, hint: str = ""
) -> None:
    """Raises if the orchestrator knows of a newer result than the store's latest."""
    if latest is None or materialized is None or materialized.version == latest.version:
        return
    if latest.made_at < materialized.not_before:
        where = f" for {latest.partition}" if latest.partition else ""
        raise no_result(name, f"has been materialized{where} since its rows were stored here", hint)


def alike_rows(name: str, results: Sequence[Result], hint: str) -> list[Rows]:
    """Those of the parts that have any. DuckDB would round values to give them all one type."""
    parts = [each.rows for each in results if each.rows and each.count]
    if not parts:
        return [each.rows for each in results[-1:] if each.rows]
    types: dict[str, str] = {}
    for rows in parts:
        if odd := set(dict(rows.columns)) ^ set(dict(parts[0].columns)):
            message = f"only some partitions of {name} have the column '{min(odd)}'"
            raise ConnectorError(Code.FILES_DISAGREE, message, "materialize them all again")
        for column, type_ in rows.columns:
            if type_ != _NO_TYPE and types.setdefault(column, type_) != type_:
                both = f"{types[column]} in one partition of {name}, and {type_} in another"
                raise ConnectorError(Code.FILES_DISAGREE, f"'{column}' is {both}", hint)
    return parts


def outdated_by_inputs(name: str, result: Result, store: Store) -> Iterator[Problem]:
    """A warning if the asset, or one above it, was made from rows that have since been replaced."""
    pending, seen = list(result.inputs), set[Input]()
    while pending:
        given = pending.pop()
        if given in seen:
            continue
        seen.add(given)
        latest = store.history(given.slot, Context()).latest
        if latest and latest.version != given.version:
            message = f"{name} was made from an older version of {given.slot.label}"
            hint = f"materialize {name} in Dagster, and then what reads it"
            yield Problem(code=Code.OUTDATED_INPUT, message=message, hint=hint)
            return
        pending += _inputs_of(given.slot, latest) if latest else ()


def _inputs_of(slot: Slot, result: Result) -> Sequence[Input]:
    """Not the parents of a window, since a look at those for each would take too long."""
    if slot.is_of_asset or slot.window:
        return result.inputs
    parents = parent_versions(result)
    return [Input(slot=Slot(name), version=version) for name, version in parents.items()]
