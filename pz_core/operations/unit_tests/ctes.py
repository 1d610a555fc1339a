"""Cuts a query down to one of its CTEs."""

from dataclasses import replace

from pz_core.compiler.ephemerals import cte_name
from pz_core.errors import Location, suggest
from pz_core.parsing.query import Query, tokenize
from pz_core.project.unit_tests import bad_test
from pz_core.sql import identifier


def query_of_cte(query: Query, name: str, location: Location) -> Query:
    """The same WITH, followed by a SELECT of all of the named CTE."""
    names, end = _opening_ctes(query.sql)
    if name.lower() not in names:
        own = [each for each in names if not each.startswith(cte_name(""))]
        hint = suggest(name, own) if own else "a test sees the CTEs of the WITH that opens a query"
        raise bad_test(location, f"the query has no CTE '{name}'", hint)
    return replace(query, sql=f"{query.sql[:end]}\nSELECT * FROM {identifier(name)}")


def _opening_ctes(sql: str) -> tuple[list[str], int]:
    """Their names, and where the last ends. It goes by tokens, since a PIVOT may have no tree."""
    tokens = [token for token in tokenize(sql) if token.text and not token.is_comment]
    words = [token.text.lower() for token in tokens] + [""]
    if words[0] != "with":
        return [], 0
    names = [words[2] if words[1] == "recursive" else words[1]]
    depth, is_in_body = 0, False
    for index, word in enumerate(words):
        if word == "(":
            if depth == 0:  # It may also open a list of columns.
                is_in_body = words[index - 1] in ("as", "materialized")
            depth += 1
        elif word == ")":
            depth -= 1
            if depth == 0 and is_in_body:
                if words[index + 1] != ",":
                    return [name.strip('"') for name in names], tokens[index].end
                names.append(words[index + 2])
    return [], 0
