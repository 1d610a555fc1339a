"""Keeps the values of redacted columns out of a node's messages."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import duckdb

from pz_core import sql
from pz_core.engine.staging.samples import is_redacted
from pz_core.errors import Code, Problem
from pz_core.frozen import Frozen
from pz_core.secrets import MASK, Scrubber

_QUOTING_VALUES = (
    *(Code.INEXACT, Code.AMBIGUOUS, Code.FILES_DISAGREE),
    *(Code.REFUSED, Code.UNREACHABLE, Code.ACCESS_DENIED),
)
# From the first quote to the last, since a value may hold quotes itself.
_VALUE = re.compile(r"""(?<!\w)['"].*['"](?!\w)|(?<![\w(,])-?\d[\d.]*""")
_SHORTEST_SOUGHT = 3


class Redaction(Frozen):
    names: frozenset[str]
    """Of the redacted columns, in lower case."""

    def of_sql_error(self, message: str) -> str:
        """Mask every value, unless DuckDB says that it is from a column that is not redacted."""
        column = re.search(r"when casting from source column (.+)$", message)
        if not self.names or (column and not is_redacted(column[1].strip('"'), self.names)):
            return message
        return _VALUE.sub(MASK, message.partition("\n")[0])

    def of_text(self, message: str) -> str:
        """A message that names a redacted column keeps that name, and loses every value."""
        if not self.names:
            return message
        name = "|".join(map(re.escape, self.names))
        pieces = re.split(rf"""(['"`](?:{name})['"`])""", message, flags=re.I)
        if len(pieces) > 1:  # Every second piece is a name, and the others lie between them.
            pieces[::2] = [_VALUE.sub(MASK, piece) for piece in pieces[::2]]
        return "".join(pieces)

    def of_problem(self, problem: Problem) -> Problem:
        if problem.code not in _QUOTING_VALUES:
            return problem
        return replace(problem, message=self.of_text(problem.message))

    def without_staged_values(
        self, problem: Problem, db: sql.Database, relations: Iterable[str]
    ) -> Problem:
        """Mask the redacted values of these relations, wherever they stand in the message.

        A server's own words can quote a value and name no column.
        """
        found: list[str] = []
        for relation in relations:
            with suppress(duckdb.Error):  # It was never built, or is a view that fails.
                found += self.values_within(problem.message, db, relation)
        return replace(problem, message=Scrubber(found, _SHORTEST_SOUGHT).text(problem.message))

    def values_within(self, message: str, db: sql.Database, relation: str) -> list[str]:
        found = []
        for column in sql.columns_of(db, relation):
            if is_redacted(column.name, self.names):
                text = f"{sql.identifier(column.name)}::VARCHAR"
                query = f"SELECT DISTINCT {text} FROM {relation} WHERE contains(?, {text})"
                found += [value for (value,) in db.execute(query, [message]).fetchall()]
        return found
