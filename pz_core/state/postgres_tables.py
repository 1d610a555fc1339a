"""Tells the state's tables from a user's, in a Postgres schema that may hold both.

In a schema of their own they have the names that the migrations give. In a shared one they have a
prefix, which leaves names such as `history` and `deliveries` to the user.
"""

import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing

from pz_core.errors import Code, Problem, PzError
from pz_core.frozen import Frozen
from pz_core.sql import identifier
from pz_core.state.backend import Execute, damaged
from pz_core.state.migrations import all_tables

# Not plain pz_: the array type of pz_deliveries would take the name of a sink's _pz_deliveries.
_PREFIX = "pz_state_"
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


class StateTables(Frozen, kw_only=True):
    schema: str
    label: str
    prefix: str
    exist: bool
    foreign: frozenset[str]
    """The state's tables whose names something else has taken."""

    def qualified(self, statement: str) -> str:
        """The statement with each table's full name, so that no `search_path` is needed."""
        any_table = rf"\b({'|'.join(all_tables())})\b"
        return re.sub(any_table, lambda found: self._full_name(found[0]), statement)

    def require_free(self, tables: Iterable[str]) -> None:
        """Raises if one of these, which are to be created, cannot have its name."""
        for table in tables:
            if table in self.foreign:
                message = (
                    f"cannot keep the state in {self.label}, "
                    f"which has another table named {self.prefix}{table}"
                )
                hint = "choose another `schema` under `state` in project.yml"
                if self.exist:
                    hint = "rename that table, since this version of pz needs the name"
                raise PzError(Problem(code=Code.BAD_STATE, message=message, hint=hint))

    def _full_name(self, table: str) -> str:
        name = self.prefix + table
        if table in self.foreign:
            raise damaged(self.label, f"its table {name} is gone, or has lost a column")
        return f"{identifier(self.schema)}.{name}"


def find_tables(execute: Execute, schema: str, label: str) -> StateTables:
    """Where the state is, or else where it is to be created. Reads only the catalog."""
    found = {name: set(columns) for name, columns in execute(_COLUMNS, schema)}
    expected = _first_columns()

    def own_tables(prefix: str) -> set[str]:
        return {name for name in expected if expected[name] <= found.get(prefix + name, set())}

    exist = True
    if own_tables("") - _COMMONPLACE:
        prefix = ""
    elif own_tables(_PREFIX) - _COMMONPLACE:
        prefix = _PREFIX
    else:
        exist = False
        is_shared = bool(found) or schema == "public"
        prefix = _PREFIX if is_shared else ""
    taken = {table for table in expected if prefix + table in found}
    foreign = frozenset(taken - own_tables(prefix))
    return StateTables(schema=schema, label=label, prefix=prefix, exist=exist, foreign=foreign)


def _first_columns() -> dict[str, set[str]]:
    """The columns that each table has in every version. SQLite reads their definitions for us."""
    columns = {}
    with closing(sqlite3.connect(":memory:")) as db:
        for table, definitions in all_tables().items():
            db.execute(f"CREATE TABLE {table} ({definitions})")
            names = db.execute("SELECT name FROM pragma_table_info(?)", [table])
            columns[table] = {name for (name,) in names}
    return columns
