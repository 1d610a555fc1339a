"""Keeps a write from changing other rows through a foreign key's ON DELETE or ON UPDATE.

In each query, `_t` is a row of the parent table and `c` is a row of the child that refers to it.
"""

from collections.abc import Collection, Sequence

from pz_core.connectors.databases.destination import Destination
from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.tables import INCOMING, ForeignKey, TableColumn, where
from pz_core.connectors.values.columns import folded
from pz_core.errors import Code, ConnectorError

HARMLESS_ACTIONS = ("NO ACTION", "RESTRICT")


def delete_rows(
    destination: Destination, condition: str | None, *, said_again: str | None = None
) -> None:
    """Delete the rows within `condition`, unless that would change a row that is not among them.

    `said_again` is the same condition, for a statement that needs it twice.
    """
    _refuse_cascading_delete(destination, condition, said_again or condition)
    destination.dialect.delete(destination.table, condition)
    if destination.dialect.may_discard_rows(destination.table):
        any_left = f"SELECT 1 FROM {destination.relation}{where(condition)} LIMIT 1"
        if destination.transport.execute_if_allowed(any_left):
            destination.warn_of_discarded("kept old rows from being deleted")


def _refuse_cascading_delete(
    destination: Destination, condition: str | None, said_again: str | None
) -> None:
    dialect, table = destination.dialect, destination.table
    acting = [
        key for key in dialect.foreign_keys_to(table) if key.on_delete not in HARMLESS_ACTIONS
    ]
    if not condition:  # Every row goes, so none is left for the table's own keys to change.
        acting = [key for key in acting if not key.is_own]
    if acting:
        dialect.bar_new_references(table, condition)
    for key in acting:
        deleted = _refers_to(dialect, key, key.parent_columns)
        if condition and not key.is_below_view:
            deleted += f" AND {condition}"
        affected = f"EXISTS (SELECT 1 FROM {dialect.relation(key.parent)} AS _t WHERE {deleted})"
        if key.is_own:
            affected += f" AND {said_again} IS NOT TRUE"
        if _child_may_have_rows(dialect, key, affected):
            raise ConnectorError(
                Code.REFUSED,
                f"deleting rows of {table} would change those of "
                f"{_describe(key, 'DELETE', key.on_delete)}",
                "a merge deletes none, and with on_delete: 'soft' marks them instead. One with "
                "on_delete: 'delete' deletes only the keys that the rows lack",
            )


def refuse_cascading_update(
    destination: Destination, updated: Sequence[TableColumn], matching: str
) -> None:
    """Raise if a merge would give a new value to a column through which a row is referred to."""
    dialect, table = destination.dialect, destination.table
    by_name = {folded(column.name): column for column in updated}
    for key in dialect.foreign_keys_to(table):
        referred = map(folded, key.parent_columns)
        columns = [by_name[name] for name in referred if name in by_name]
        names = [column.name for column in columns]
        if key.on_update in HARMLESS_ACTIONS or not names:
            continue
        dialect.bar_new_references(table, None)
        changes = dialect.differs(columns)
        # A view need not have the key's other columns.
        refers = _refers_to(dialect, key, names if key.is_below_view else key.parent_columns)
        matched = f"{destination.relation} AS _t JOIN {INCOMING} AS _s ON {matching}"
        affected = f"EXISTS (SELECT 1 FROM {matched} WHERE {refers} AND ({changes}))"
        if _child_may_have_rows(dialect, key, affected):
            raise ConnectorError(
                Code.REFUSED,
                f"a new {', '.join(names)} in a row of {table} would change rows of "
                f"{_describe(key, 'UPDATE', key.on_update)}",
                "leave that column out of the query, or make it the key of the merge",
            )


def _refers_to(dialect: AnyDialect, key: ForeignKey, parent_columns: Collection[str]) -> str:
    """The condition under which `c` refers to `_t`, judged by these columns of the parent."""
    compared = set(map(folded, parent_columns))
    return " AND ".join(
        f"_t.{dialect.quote(parent)} = c.{dialect.quote(child)}"
        for parent, child in zip(key.parent_columns, key.child_columns, strict=True)
        if folded(parent) in compared
    )


def _child_may_have_rows(dialect: AnyDialect, key: ForeignKey, condition: str) -> bool:
    """True also if the user cannot see them, since a foreign key acts whatever the rights."""
    if key.hides_rows:
        return True
    child = dialect.relation(key.child)
    found = dialect.transport.execute_if_allowed(
        f"SELECT 1 FROM {child} AS c WHERE {condition} LIMIT 1{dialect.latest_rows}"
    )
    return found is None or bool(found)


def _describe(key: ForeignKey, event: str, action: str | None) -> str:
    words = f"{key.child}, whose ({', '.join(key.child_columns)}) references it"
    return f"{words} ON {event} {action}" if action else words
