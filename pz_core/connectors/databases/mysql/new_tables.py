"""Defines tables within MySQL's limits on keys, and by the server's own rules."""

import re
from collections.abc import Mapping, Sequence

from pz_core.connectors.api import Descriptions
from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.mysql import catalog, types
from pz_core.connectors.databases.tables import Table, TableColumn
from pz_core.connectors.databases.transport import Transport

_INDEX_BYTES = 3072
_INDEX_COLUMNS = 16
_LONGEST_PREFIX = 63
"""The characters that even a TINYTEXT holds."""
_SHORT_KEY_BYTES = {"INTEGER": 4, "DATE": 3, "SMALLINT": 2, "TINYINT": 1, "BOOLEAN": 1}
_LONGEST_TABLE_COMMENT = 2048
_LONGEST_COLUMN_COMMENT = 1024
_ROW_NUMBER = f"{catalog.ROW_NUMBER} BIGINT UNSIGNED NOT NULL AUTO_INCREMENT"
# The usual ones ignore case and accents, and even utf8mb4_bin ignores trailing spaces.
_EXACT_COLLATIONS = ("utf8mb4_0900_bin", "utf8mb4_nopad_bin", "utf8mb4_bin")


def create_statement(
    dialect: AnyDialect,
    table: Table,
    natives: Mapping[str, str],
    keys: Sequence[str],
    texts: Descriptions,
) -> str:
    quote, transport = dialect.quote, dialect.transport
    definitions = [column_definition(dialect, *column, texts) for column in natives.items()]
    has_primary_key = bool(keys) and _fit_an_index([natives[key] for key in keys])
    if has_primary_key:
        definitions.append(f"PRIMARY KEY ({', '.join(map(quote, keys))})")
    elif keys:
        # An index of the texts' beginnings cannot be unique, which a merge does not need.
        parts = [
            f"{quote(key)}(32)" if natives[key].startswith("VAR") else quote(key)
            for key in keys[:_INDEX_COLUMNS]
        ]
        definitions.append(f"INDEX ({', '.join(parts)})")
    if not has_primary_key and _requires_primary_key(transport):
        definitions.append(f"{_ROW_NUMBER} INVISIBLE PRIMARY KEY")
    statement = f"CREATE TABLE IF NOT EXISTS {dialect.relation(table)} ({', '.join(definitions)})"
    if not _default_engine_has_transactions(transport):
        statement += " ENGINE = InnoDB"
    return statement + _comment(dialect, texts.table, _LONGEST_TABLE_COMMENT, str(table))


def column_definition(dialect: AnyDialect, name: str, native: str, texts: Descriptions) -> str:
    comment = _comment(dialect, texts.columns.get(name.lower()), _LONGEST_COLUMN_COMMENT, name)
    return f"{dialect.quote(name)} {native}{comment}"


def _comment(dialect: AnyDialect, text: str | None, longest: int, subject: str) -> str:
    """The server would refuse one that is too long, or has a character of four bytes."""
    if not text:
        return ""
    kept = re.sub("[^\x01-\uffff]", "?", text)[:longest]
    if kept != text:
        dialect.transport.context.notify(f"the comment on {subject} is as much as the server keeps")
    return f" COMMENT {dialect.constant(kept)}"


def create_temporary(
    dialect: AnyDialect,
    name: str,
    table: Table,
    columns: Sequence[TableColumn],
    keys: Sequence[TableColumn],
) -> None:
    definitions = []
    # A server that requires a primary key does so of temporary tables too.
    if _requires_primary_key(dialect.transport):
        definitions.append(f"{_ROW_NUMBER} PRIMARY KEY")
    # Now, since adding an index later would commit.
    if parts := _index_parts(dialect, keys):
        definitions.append(f"INDEX ({', '.join(parts)})")
    listed = f"({', '.join(definitions)})" if definitions else ""
    empty = f"SELECT {dialect.column_list(columns)} FROM {dialect.relation(table)} LIMIT 0"
    dialect.transport.execute(f"CREATE TEMPORARY TABLE {name} {listed} {empty}")


def _index_parts(dialect: AnyDialect, keys: Sequence[TableColumn]) -> list[str]:
    """As much of each key as surely fits one index."""
    indexed = keys[:_INDEX_COLUMNS]
    parts = []
    for key in indexed:
        kind, sizes = types.split_native(key.native)
        longest = _INDEX_BYTES // len(indexed) // 4
        is_long = kind.endswith(("char", "binary")) and sizes[0] > longest
        if is_long or kind.endswith(("text", "blob")):
            parts.append(f"{dialect.quote(key.name)}({min(longest, _LONGEST_PREFIX)})")
        elif kind not in ("json", "vector", *types.SHAPES):
            parts.append(dialect.quote(key.name))
    return parts


def exact_collation(transport: Transport) -> str:
    """Of the server's collations, the one that tells the most texts apart."""
    known = {name for name, *_ in transport.execute("SHOW COLLATION LIKE 'utf8mb4%bin'")}
    return next(name for name in _EXACT_COLLATIONS if name in known)


def _requires_primary_key(transport: Transport) -> bool:
    names = "'sql_require_primary_key', 'innodb_force_primary_key'"
    settings = transport.execute(f"SHOW VARIABLES WHERE variable_name IN ({names})")
    return any(value == "ON" for _, value in settings)


def _default_engine_has_transactions(transport: Transport) -> bool:
    engine = "information_schema.engines WHERE engine = @@default_storage_engine"
    return transport.execute(f"SELECT transactions FROM {engine}") == [("YES",)]


def _fit_an_index(natives: Sequence[str]) -> bool:
    return len(natives) <= _INDEX_COLUMNS and sum(map(_key_bytes, natives)) <= _INDEX_BYTES


def _key_bytes(native: str) -> int:
    """The most that a new column of this type takes in an index."""
    kind, sizes = types.split_native(native)
    if kind in ("VARCHAR", "CHAR"):
        return 4 * sizes[0]
    if kind in ("VARBINARY", "DECIMAL"):
        return sizes[0]
    return _SHORT_KEY_BYTES.get(kind, 8)
