"""Finds what would make a query fail in pz, or mean something else, though its text is the same."""

import re
from functools import cached_property

import duckdb

from pz_core import sql
from pz_core.compiler.statement import extract_query
from pz_core.dbt.converting import postgres_sql
from pz_core.dbt.jinja.context import Scope
from pz_core.dbt.jinja.templates import Carried, Templates
from pz_core.dbt.notes import NotCarried, Notes
from pz_core.dbt.reading.tags import Edit, edited, tags_of
from pz_core.errors import Location, ProjectError
from pz_core.parsing.parser import Parser
from pz_core.parsing.query import MappedText
from pz_core.parsing.trees import Tree, arguments, constant_text, output_name, root_of, walk

_STAR_OF_DBT_UTILS = re.compile(rb"/\* all of staging\.(\w+) \*/ (columns\()?")
_READS_FILES = re.compile(r"read_\w+|\w+_scan|glob")
_NO_ALIAS_FOLLOWS = re.compile(
    r"\s*($|[,);]|--|\{[%#]|(where|on|using|join|left|right|inner|full|cross|natural|group|order"
    r"|having|qualify|limit|union|except|intersect|window)\b)",
    re.I,
)


class Queries:
    def __init__(self, templates: Templates, notes: Notes) -> None:
        self.templates = templates
        self.parser = Parser()
        self._notes = notes
        self._functions: dict[str, bool] = {}

    def carry(self, template: str, scope: Scope) -> Carried:
        """Raises NotCarried unless the template gives one query that DuckDB can run."""
        is_postgres = self.templates.emulator.profile.adapter == "postgres"
        if is_postgres and scope.this:
            template = self._with_folded_names(template, scope)
        carried = self.templates.carry(self._with_aliases(template, scope), scope)
        lines = _Lines(carried.sql, template, scope.start)
        try:
            self.parser.require_query(*extract_query(lines.mapped(), sinks=0))
        except ProjectError as error:
            problem = error.problems[0]
            reason = f"DuckDB cannot parse its SQL: {problem.message}"
            place = Location(scope.start.file, problem.line or scope.start.line)
            raise NotCarried(reason, "write it in DuckDB's dialect", place) from None
        if tree := self.parser.tree(carried.sql):
            self._check_tables(tree, carried, lines)
            self._check_functions(tree, lines)
            self._check_stars(tree, carried.sql, lines)
            if is_postgres:
                self._note_what_postgres_gave(tree, carried.sql, scope, lines)
        return carried

    def column_names(self, query: str) -> list[str] | None:
        """In lower case, if the text alone tells them."""
        tree = self.parser.tree(query)
        if tree is None:
            return None
        select = _behind_plain_stars(root_of(tree), ctes_in(tree))
        names = [output_name(item) for item in select.get("select_list", [])]
        return names if names and all(names) else None

    def _with_aliases(self, template: str, scope: Scope) -> str:
        """`orders.id` finds a table of dbt's by its name, and a source in pz has another."""
        edits = []
        for tag in tags_of(template):
            is_call = tag.is_output and tag.words.startswith(("ref(", "source("))
            is_table = re.search(r"(from|join|,)\s*$", template[: tag.start][-80:], re.I)
            if not (is_call and is_table and _NO_ALIAS_FOLLOWS.match(template, tag.end)):
                continue
            try:
                call = template[tag.tokens[0].start : tag.tokens[-1].end]
                relation = self.templates.emulator.evaluate(call, scope).relations[0]
            except NotCarried:
                continue
            name = re.escape(relation.name)
            is_cte = re.search(rf"\b{name}\s+as\s*\(", template, re.I)
            is_used = re.search(rf"(?<![\w.']){name}\"?\.", template, re.I)
            if is_used and not is_cte and relation.name != relation.node:
                edits.append(Edit(tag.end, tag.end, f" as {plain_or_quoted(relation.name)}"))
        return edited(template, edits)

    def _with_folded_names(self, template: str, scope: Scope) -> str:
        emulator = self.templates.emulator
        query = emulator.catalog.as_sql(emulator.render(template, scope).value)
        tree = self.parser.tree(query)
        names = postgres_sql.unfolded_names(tree, query) if tree else set()
        return postgres_sql.with_folded(template, names)

    def _note_what_postgres_gave(
        self, tree: Tree, query: str, scope: Scope, lines: "_Lines"
    ) -> None:
        for call in postgres_sql.calls_that_gave_rows(tree):
            message = (
                f"{call['function_name']}() gave rows here on Postgres, and now gives one value"
            )
            hint = "write unnest(generate_series(...)), or unnest(regexp_extract_all(...))"
            self._notes.differs(lines.of(call), message, hint)
        if scope.this is None:  # The names of a test's columns do not matter.
            return
        if names := postgres_sql.unfolded_names(tree, query):  # These come from Jinja.
            message = f"Postgres put {', '.join(sorted(names))} in lower case, and pz does not"
            self._notes.differs(scope.start, message, "write them so, or apply `| lower`")
        for item in postgres_sql.unnamed_columns(tree):
            message = "a column with no alias is named after its SQL, and not as Postgres named it"
            self._notes.differs(lines.of(item), message, "give it the name that dbt's table has")

    def _check_tables(self, tree: Tree, carried: Carried, lines: "_Lines") -> None:
        known = {("staging", relation.node.lower()) for relation in carried.relations}
        known |= {("", name) for name in ctes_in(tree)}
        for node in walk(tree):
            path = None
            if node.get("type") == "BASE_TABLE":
                schema, name = node["schema_name"], node["table_name"]
                if not schema and re.search("[./]", name):
                    path = name
                elif (schema.lower(), name.lower()) not in known:
                    table = ".".join(node["qualified_name"]["path"])
                    reason = f"it reads the table {table} with no ref() or source()"
                    hint = "read it with ref() or source(); a model cannot read its own table"
                    raise NotCarried(reason, hint, lines.of(node))
            elif _READS_FILES.fullmatch(node.get("function", {}).get("function_name", "")):
                path = next(map(constant_text, arguments(node["function"])), None) or "?"
            if path and not path.startswith("/"):
                message = "this reads a file by itself, from wherever pz is started"
                hint = "make a source of the file in connections.yml, or give its absolute path"
                self._notes.differs(lines.of(node), message, hint)

    def _check_functions(self, tree: Tree, lines: "_Lines") -> None:
        if self.templates.emulator.profile.extensions:  # Any function may be one of theirs.
            return
        nodes = list(walk(tree))
        of_tables = {id(each["function"]) for each in nodes if each.get("type") == "TABLE_FUNCTION"}
        for node in nodes:
            is_call = node.get("class") == "FUNCTION" and not node["is_operator"]
            if is_call and id(node) not in of_tables and not self._exists(node["function_name"]):
                reason = f"DuckDB has no function {node['function_name']}"
                hint = "write it with DuckDB's functions, or as a macro"
                raise NotCarried(reason, hint, lines.of(node))

    def _exists(self, function: str) -> bool:
        if function not in self._functions:
            self._functions[function] = True
            try:
                self._db.sql(f"SELECT {sql.identifier(function)}(NULL)")
            except duckdb.Error as error:  # Any other says only that the argument is wrong.
                self._functions[function] = not isinstance(error, duckdb.CatalogException)
        return self._functions[function]

    @cached_property
    def _db(self) -> sql.Database:
        return sql.connect(threads=1)

    def _check_stars(self, tree: Tree, query: str, lines: "_Lines") -> None:
        """dbt_utils.star names one relation's columns, and `*` those of the whole FROM."""
        tables = {
            each.end(): each[1].decode() for each in _STAR_OF_DBT_UTILS.finditer(query.encode())
        }
        ctes = ctes_in(tree)
        for select in walk(tree):
            for item in select.get("select_list", []):
                start = item.get("query_location")
                if start in tables and not _is_all_of(tables[start], item, select, ctes):
                    reason = "dbt_utils.star() names the columns of another table than its FROM"
                    hint = "give it a relation_alias, or write * EXCLUDE (...)"
                    raise NotCarried(reason, hint, lines.of(item))


class _Lines:
    """Traces rendered SQL back to the template, by finding each line's text there."""

    def __init__(self, query: str, template: str, start: Location) -> None:
        self._query = query
        self._template = template
        self._start = start

    def mapped(self) -> MappedText:
        starts = [0, *(newline.end() for newline in re.finditer("\n", self._query))]
        return MappedText(self._query, tuple((start, self._at(start)) for start in starts))

    def of(self, node: Tree) -> Location:
        before = self._query.encode()[: node["query_location"]].decode(errors="ignore")
        return self._at(before.rfind("\n") + 1)

    def _at(self, start_of_line: int) -> Location:
        end = self._query.find("\n", start_of_line)
        line = self._query[start_of_line : end if end >= 0 else None]
        longest_part = max(re.split(r"staging\.\w+", line), key=len).strip()
        position = max(self._template.find(longest_part), 0)
        return Location(
            self._start.file, self._start.line + self._template.count("\n", 0, position)
        )


def ctes_in(tree: Tree) -> dict[str, Tree]:
    return {
        entry["key"].lower(): entry["value"]["query_node"]
        for node in walk(tree)
        for entry in node.get("cte_map", {}).get("map", ())
    }


def plain_or_quoted(name: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_]\w*", name, re.A)
    is_a_name = is_plain and duckdb.tokenize(name)[0][1] == duckdb.token_type.identifier
    return name if is_a_name else sql.identifier(name)


def _is_plain_star(select: Tree) -> bool:
    items = select.get("select_list", [])
    changes = ("exclude_list", "replace_list", "rename_list", "qualified_exclude_list", "columns")
    return len(items) == 1 and items[0]["class"] == "STAR" and not any(map(items[0].get, changes))


def _behind_plain_stars(select: Tree, ctes: dict[str, Tree]) -> Tree:
    """The query that `select * from a_cte` stands for."""
    unseen = dict(ctes)
    while _is_plain_star(select) and not select["from_table"].get("schema_name"):
        inner = unseen.pop(select["from_table"].get("table_name", "").lower(), None)
        if inner is None:
            break
        select = inner
    return select


def _is_all_of(name: str, item: Tree, select: Tree, ctes: dict[str, Tree]) -> bool:
    alias = next((node["relation_name"] for node in walk(item) if node.get("relation_name")), "")
    table = select["from_table"]
    if alias:
        labelled = (t for t in walk(table) if (t.get("alias") or t.get("table_name")) == alias)
        table = next(labelled, table)
    star = {"select_list": [{"class": "STAR"}], "from_table": table}
    inner = _behind_plain_stars(star, ctes)
    return _is_plain_star(inner) and inner["from_table"].get("table_name") == name
