"""Finds the texts in which the server put `?` for a character that Unicode lacks."""

from pz_core.connectors.databases.dialect import AnyDialect
from pz_core.connectors.databases.tables import SourceQuery
from pz_core.errors import Code, counted

_NEVER_LOSSY = ("utf8mb4", "utf8mb3", "utf8", "latin1", "binary")


def warn_of_lost_characters(dialect: AnyDialect, query: SourceQuery) -> None:
    """The server gives no sign of them in a result, so it is asked to count them."""
    for name, charset in _lossy_columns(dialect, query).items():
        stored = dialect.quote(name)
        sent = f"CONVERT({stored} USING utf8mb4)"
        changed = query.select(["1"], f"{_question_marks(sent)} > {_question_marks(stored)}")
        [(count,)] = dialect.transport.execute(f"SELECT count(*) FROM ({changed}) AS changed")
        if count:
            dialect.transport.context.warn(
                Code.INEXACT,
                f"in {counted(count, 'value')} of '{name}', the server sent ? "
                f"for bytes that it cannot convert from {charset}",
                "correct its values or its character set, or cast it to BINARY in a `query`",
            )


def _lossy_columns(dialect: AnyDialect, query: SourceQuery) -> dict[str, str]:
    """The character set of each, by its name."""
    names = [column.name for column in query.columns if column.native == "TEXT"]
    if not names:
        return {}
    # An aggregate gives one row without reading any.
    asked = ", ".join(f"CHARSET(MIN({dialect.quote(name)}))" for name in names)
    [charsets] = dialect.transport.execute(f"SELECT {asked} FROM {query.relation} WHERE FALSE")
    found = zip(names, charsets, strict=True)
    return {name: charset for name, charset in found if charset not in _NEVER_LOSSY}


def _question_marks(text: str) -> str:
    as_bytes = f"CAST({text} AS BINARY)"
    return f"LENGTH({as_bytes}) - LENGTH(REPLACE({as_bytes}, '?', ''))"
