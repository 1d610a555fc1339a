"""Keeps a write from changing other rows through a foreign key's ON DELETE or ON UPDATE."""

from collections.abc import Collection

from pz_core.connectors.databases.destination import INCOMING, Destination, Reference
from pz_core.connectors.databases.session import Session
from pz_core.connectors.values.binding import folded
from pz_core.errors import Code, ConnectorError

_HARMLESS = ("NO ACTION", "RESTRICT")


def refuse_cascading_delete(destination: Destination[Session], condition: str | None) -> None:
    """Raise if deleting the rows within `condition` would change any row that is not among them."""
    acting = [
        reference
        for reference in destination.references()
        if reference.on_delete not in _HARMLESS and (condition or not reference.is_own)
    ]
    if acting:
        destination.bar_new_references(condition)
    for reference in acting:
        tests = [_joined(destination, reference)]
        if condition and not reference.is_below_view:
            tests.append(condition)
        parent = destination.session.relation(reference.parent)
        affected = f"EXISTS (SELECT 1 FROM {parent} AS t WHERE {' AND '.join(tests)})"
        if reference.is_own:
            affected += f" AND {condition} IS NOT TRUE"
        if _may_have_rows(destination, reference, affected):
            raise ConnectorError(
                Code.REFUSED,
                f"replacing the rows of {destination.table} would change those of "
                f"{_worded(reference, 'DELETE', reference.on_delete)}",
                "write strategy: 'merge' with `keys`, which deletes no row",
            )


def refuse_cascading_update(
    destination: Destination[Session], matching: str, updated: Collection[str]
) -> None:
    """Raise if a merge would give a new value to a column through which a row is referred to."""
    session, spelt = destination.session, {folded(name): name for name in updated}
    for reference in destination.references():
        names = [spelt[key] for key in map(folded, reference.parent_columns) if key in spelt]
        if reference.on_update in _HARMLESS or not names:
            continue
        destination.bar_new_references(None)
        changes = " OR ".join(
            session.differs(f"t.{name}", f"s.{name}") for name in map(session.quote, names)
        )
        joined = _joined(destination, reference, names if reference.is_below_view else None)
        changed = f"{destination.relation} AS t JOIN {INCOMING} AS s ON {matching}"
        affected = f"EXISTS (SELECT 1 FROM {changed} WHERE {joined} AND ({changes}))"
        if _may_have_rows(destination, reference, affected):
            raise ConnectorError(
                Code.REFUSED,
                f"a new {', '.join(names)} in a row of {destination.table} would change rows of "
                f"{_worded(reference, 'UPDATE', reference.on_update)}",
                "leave that column out of the query, or make it the key of the merge",
            )


def _joined(
    destination: Destination[Session], reference: Reference, only: Collection[str] | None = None
) -> str:
    """The condition under which the child's row `c` refers to the parent's row `t`."""
    quote = destination.session.quote
    pairs = zip(reference.parent_columns, reference.child_columns, strict=True)
    return " AND ".join(
        f"t.{quote(parent)} = c.{quote(child)}"
        for parent, child in pairs
        if only is None or folded(parent) in map(folded, only)
    )


def _may_have_rows(destination: Destination[Session], reference: Reference, condition: str) -> bool:
    """A foreign key acts whatever the user's rights, so rows that cannot be seen count."""
    if reference.hides_rows:
        return True
    child = destination.session.relation(reference.child)
    found = destination.session.execute_if_allowed(
        f"SELECT 1 FROM {child} AS c WHERE {condition} LIMIT 1{destination.latest_rows}"
    )
    return found is None or bool(found)


def _worded(reference: Reference, event: str, action: str | None) -> str:
    words = f"{reference.child}, whose ({', '.join(reference.child_columns)}) references it"
    return f"{words} ON {event} {action}" if action else words
