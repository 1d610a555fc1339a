"""DuckDB's parser, used with no data."""

import json
from collections.abc import Sequence
from functools import cache, cached_property

import duckdb

from pz_core import sql
from pz_core.errors import Code, ProjectError
from pz_core.parsing.query import MappedText
from pz_core.parsing.trees import Tree, root_of

_AGGREGATE_MACROS = {"geomean", "geometric_mean", "wavg", "weighted_avg"}
_AGGREGATE_MACROS |= {"json_group_array", "json_group_object", "json_group_structure"}


@cache
def _shared_database() -> sql.Database:
    """One for all parsers, since opening a database costs more than compiling a small project."""
    return sql.connect(threads=1)


@cache
def aggregate_functions() -> frozenset[str]:
    listed = "SELECT function_name FROM duckdb_functions() WHERE function_type = 'aggregate'"
    with _shared_database().cursor() as db:
        names = {name for (name,) in db.execute(listed).fetchall()}
    return frozenset(names | _AGGREGATE_MACROS)


@cache
def function_kinds() -> dict[str, list[tuple[str, str | None, str | None]]]:
    """For each built-in function, the type, stability and macro text of each of its forms."""
    listed = (
        "SELECT DISTINCT lower(function_name), function_type, stability, macro_definition "
        "FROM duckdb_functions() WHERE function_type IN ('scalar', 'aggregate', 'window', 'macro')"
    )
    kinds: dict[str, list[tuple[str, str | None, str | None]]] = {}
    with _shared_database().cursor() as db:
        for name, type_, stability, macro in db.execute(listed).fetchall():
            kinds.setdefault(name, []).append((type_, stability, macro))
    return kinds


@cache
def built_in_views() -> frozenset[str]:
    with _shared_database().cursor() as db:
        found = db.execute("SELECT view_name FROM duckdb_views()").fetchall()
    return frozenset(name for (name,) in found)


@cache
def _bare_select() -> str:
    """The tree of a SELECT as JSON, to hold an expression that is to become text."""
    with _shared_database().cursor() as db:
        return str(sql.fetch_value(db, "SELECT json_serialize_sql('SELECT 1')"))


class Parser:
    @cached_property
    def _db(self) -> sql.Database:
        return _shared_database().cursor()

    def require_query(self, body: MappedText, start: int) -> None:
        """Refuse a statement that does not parse or is no query. `start` is its first word."""
        try:
            [statement] = self._db.extract_statements(body.text)
        except duckdb.Error as error:
            found = sql.explain_error(error)
            before = body.text.encode()[: found.byte_offset or start].decode(errors="ignore")
            hint = "correct the SQL at or just before this line; the dialect is DuckDB's"
            raise ProjectError(
                body.locate(len(before)).problem(Code.BAD_SQL, found.message, hint)
            ) from None
        # A PIVOT without IN is a query, though DuckDB expands it to several statements.
        is_pivot = statement.type.name == "MULTI" and self._parses(f"FROM (\n{body.text}\n)")
        if statement.type.name != "SELECT" and not is_pivot:
            raise ProjectError(
                body.locate(start).problem(
                    Code.BAD_SQL,
                    "this statement is not a query",
                    "write one SELECT; to load its result, put "
                    "INSERT INTO {{ sink('connection', 'entity') }} before it",
                )
            )

    def _parses(self, text: str) -> bool:
        try:
            self._db.extract_statements(text)
        except duckdb.Error:
            return False
        return True

    def tree(self, query: str) -> Tree | None:
        """The parse tree, or None for the few forms that DuckDB cannot serialize."""
        text = sql.fetch_value(self._db, f"SELECT json_serialize_sql({sql.literal(query)})")
        try:
            tree: Tree = json.loads(text)
        except RecursionError:
            return None
        return None if tree["error"] else tree

    def serialized(self, queries: Sequence[str]) -> list[str]:
        """The trees as JSON. One call for many is several times as quick as one for each."""
        found = self._db.execute(f"SELECT json_serialize_sql(unnest({sql.literal(queries)}))")
        return [text for (text,) in found.fetchall()]

    def text(self, tree: Tree) -> str:
        serialized = sql.literal(json.dumps(tree))
        return str(sql.fetch_value(self._db, f"SELECT json_deserialize_sql({serialized})"))

    def expression(self, text: str) -> Tree:
        tree = self.tree(f"SELECT {text}")
        assert tree is not None
        parsed: Tree = root_of(tree)["select_list"][0]
        return parsed

    def expression_text(self, expression: Tree) -> str:
        holder = json.loads(_bare_select())
        root_of(holder)["select_list"] = [expression | {"alias": ""}]
        return self.text(holder).removeprefix("SELECT ")
