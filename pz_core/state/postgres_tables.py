"""Tells the state's tables from a user's, in a Postgres schema that may hold both.

In a schema of their own they have the names that `TABLES` gives. In a shared one they have a
prefix, which leaves names such as `history` and `deliveries` to the user.
"""

import re
from dataclasses import dataclass

from pz_core.errors import Code, Problem, PzError
from pz_core.sql import identifier
from pz_core.state.backend import TABLES, Execute, damaged
from pz_core.state.local import empty_state

# Not plain pz_: the array type of pz_deliveries would take the name of a sink's _pz_deliveries.
_PREFIX = "pz_state_"
_TABLE_NAME = re.compile(rf"\b({'|'.join(TABLES)})\b")
# A user's table could well have one of these names, and the very same columns too.
_COMMONPLACE = {"meta", "marks"}
_COLUMNS = """
    SELECT relname::text, array_agg(attname::text)
    FROM pg_class
    JOIN pg_namespace ON pg_namespace.oid = relnamespace
    LEFT JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
    WHERE nspname = ?::name
    GROUP BY relname
"""


@dataclass(frozen=True, kw_only=True)
class StateTables:
    schema: str
    label: str
    prefix: str
    exist: bool
    foreign: frozenset[str]
    """The names in `TABLES` that something other than the state has taken."""

    def qualified(self, statement: str) -> str:
        """The statement with each table's full name, so that no `search_path` is needed."""
        return _TABLE_NAME.sub(lambda found: self._full_name(found[0]), statement)

    def _full_name(self, table: str) -> str:
        name = self.prefix + table
        if table not in self.foreign:
            return f"{identifier(self.schema)}.{name}"
        if self.exist:
            raise damaged(self.label, f"its table {name} is gone, or has lost a column")
        message = f"cannot keep the state in {self.label}, which has another table named {name}"
        hint = "choose another `schema` under `state` in project.yml"
        raise PzError(Problem(code=Code.BAD_STATE, message=message, hint=hint))


def find_tables(execute: Execute, schema: str, label: str) -> StateTables:
    """Where the state is, or else where it is to be created. Reads only the catalog."""
    found = {name: set(columns) for name, columns in execute(_COLUMNS, schema)}
    with empty_state() as blank:
        expected = {
            table: {name for (name,) in blank("SELECT name FROM pragma_table_info(?)", table)}
            for table in TABLES
        }

    def own_tables(prefix: str) -> set[str]:
        return {table for table in TABLES if expected[table] <= found.get(prefix + table, set())}

    if own_tables("") - _COMMONPLACE:
        prefix, exist = "", True
    elif own_tables(_PREFIX) - _COMMONPLACE:
        prefix, exist = _PREFIX, True
    else:
        is_shared = bool(found) or schema == "public"
        prefix, exist = _PREFIX if is_shared else "", False
    taken = {table for table in TABLES if prefix + table in found}
    foreign = frozenset(taken - own_tables(prefix))
    return StateTables(schema=schema, label=label, prefix=prefix, exist=exist, foreign=foreign)
