"""Lets a merge find a key that another program stored in another spelling.

A table may have 2024-03-01T10:00:00 for the time 2024-03-01 10:00:00, or '7' for the number 7.
"""

from collections.abc import Mapping, Sequence

from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.sqlite import types
from pz_core.connectors.databases.tables import INCOMING, Table, TableColumn
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import is_moment

_SPELLINGS = "_pz_spellings"


def respell_incoming_keys(
    dialect: AnyDialect, table: Table, keys: Sequence[TableColumn], staged_types: Mapping[str, str]
) -> None:
    """Give each key in INCOMING the spelling in which the table has it."""
    functions = {key: _normalising_function(key, staged_types[key.name]) for key in keys}
    if not any(functions.values()):
        return

    def normalised(alias: str) -> str:
        return ", ".join(f"{functions[key]}({alias}.{dialect.quote(key.name)})" for key in keys)

    # A row of _SPELLINGS has a key of the table twice: what it means, and how it is spelt.
    meanings = ", ".join(f"m{number}" for number in range(len(keys)))
    spellings = ", ".join(f"s{number}" for number in range(len(keys)))
    key_list = dialect.column_list(keys)
    transport = dialect.transport
    transport.execute(f"CREATE TEMPORARY TABLE {_SPELLINGS} ({meanings}, {spellings})")
    transport.execute(
        f"INSERT INTO {_SPELLINGS} SELECT {normalised('t')}, {key_list} "
        f"FROM {dialect.relation(table)} AS t "
        f"WHERE ({normalised('t')}) IN (SELECT {normalised('s')} FROM {INCOMING} AS s)"
    )
    transport.execute(f"CREATE INDEX _pz_meanings ON {_SPELLINGS} ({meanings})")
    stored = f"FROM {_SPELLINGS} WHERE ({meanings}) = ({normalised(INCOMING)})"
    transport.execute(
        f"UPDATE {INCOMING} SET ({key_list}) = (SELECT {spellings} {stored}) "
        f"WHERE EXISTS (SELECT 1 {stored}) AND ({key_list}) NOT IN "
        f"(SELECT {spellings} FROM {_SPELLINGS})"
    )


def _normalising_function(key: TableColumn, staged_type: str) -> str:
    """The name of one from functions.py, or "" for a key that has only one spelling."""
    if is_moment(staged_type) and staged_type != "TIMESTAMP_NS":  # pz_utc drops nanoseconds.
        return "pz_utc"
    if not types.is_untyped(key.native):
        return ""
    return "pz_number" if is_number(staged_type) else "pz_text"
