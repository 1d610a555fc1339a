"""Makes a node of each check: a query whose rows are the violations."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from pz_core.compiler.queries import Queries
from pz_core.compiler.templates.calls import EntityCall
from pz_core.errors import Code, Location, Problem, ProjectError, collecting
from pz_core.frozen import Frozen
from pz_core.graph import CheckNode, fold, staged
from pz_core.parsing.query import Query
from pz_core.project import checks
from pz_core.project.settings import EngineSettings
from pz_core.sql import identifier, literal

_LONGEST_MADE_UP_NAME = 60


class _Rule(Frozen):
    name: str
    description: str
    violations: Query
    refs: tuple[str, ...] = ()


@dataclass
class CheckNodes:
    queries: Queries
    engine: EngineSettings
    taken_names: set[str]
    problems: list[Problem]
    nodes: list[CheckNode] = field(default_factory=list)
    source_calls: list[EntityCall] = field(default_factory=list)
    """Those that the checks make."""

    def add(self, subject: str, declared: Sequence[checks.Check]) -> None:
        """`subject` names the pipeline or the source that the checks are about."""
        short_names: set[str] = set()
        for check in declared:
            with collecting(self.problems):
                rule = self._rule(check, subject)
                self.nodes.append(
                    self._node(check, subject, rule, _claim(fold(rule.name), short_names))
                )

    def _node(self, check: checks.Check, subject: str, rule: _Rule, short_name: str) -> CheckNode:
        engine = self.engine
        blocking = engine.blocking_checks if check.blocking is None else check.blocking
        samples = engine.check_samples if check.sample_values is None else check.sample_values
        return CheckNode(
            name=_claim(f"check_{subject}_{short_name}", self.taken_names),
            short_name=short_name,
            location=check.at(),
            description=rule.description,
            upstream=tuple(dict.fromkeys((subject, *rule.refs))),
            subject=subject,
            violations=rule.violations,
            blocking=blocking and check.severity == "error",
            severity=check.severity,
            show_samples=samples,
            declared=check,
        )

    def _rule(self, check: checks.Check, subject: str) -> _Rule:
        match check:
            case checks.CustomSql():
                query, refs = self._rendered(check.sql, _start_of_sql(check), subject)
                return _Rule(check.name, "The query returns no rows.", query, refs)
            case checks.Expression():
                return self._expression_rule(check, subject)
            case checks.Relationships():
                return self._relationships_rule(check, subject)
            case _:
                return _rule_of_one_table(check, subject)

    def _expression_rule(self, check: checks.Expression, subject: str) -> _Rule:
        # The line break ends a comment. As a value it is no line of the user's file.
        template = "SELECT * FROM {{ this }} WHERE NOT (" + check.sql.rstrip() + r"{{ '\n' }})"
        query, refs = self._rendered(template, _start_of_sql(check), subject)
        words = "_".join(["expression", *re.findall("[A-Za-z0-9]+", check.sql)])
        name = check.name or words[:_LONGEST_MADE_UP_NAME]
        return _Rule(name, f"In each row, {' '.join(check.sql.split())}.", query, refs)

    def _relationships_rule(self, check: checks.Relationships, subject: str) -> _Rule:
        fields = check.field or check.column
        own = [f"child.{identifier(name)}" for name in check.column]
        other = [f"parent.{identifier(name)}" for name in fields]
        is_given = " AND ".join(f"{column} IS NOT NULL" for column in own)
        is_same = " AND ".join(map(_is_exactly, own, other))
        template = (
            f"SELECT child.* FROM {{{{ this }}}} AS child ANTI JOIN {{{{ {check.to} }}}} AS parent "
            f"{{% raw %}}ON {is_same} WHERE {is_given}{{% endraw %}}"
        )
        query, refs = self._rendered(template, check.at("to"), subject)
        description = f"Each {' and '.join(check.column)} is among the {' and '.join(fields)} "
        description += f"of {check.to.name}."
        return _Rule("_".join(("relationships", *check.column)), description, query, refs)

    def _rendered(
        self, template: str, start: Location, subject: str
    ) -> tuple[Query, tuple[str, ...]]:
        """The query, and the nodes that it reads."""
        draft = self.queries.draft(template, start, subject)
        if draft.calls.sinks:
            place, hint = draft.calls.sinks[0].location, "write its rows from a pipeline"
            raise ProjectError(place.problem(Code.BAD_CHECK, "a check cannot call sink()", hint))
        if draft.calls.watermarks:
            place = next(iter(draft.calls.watermarks.values()))
            message = "a check cannot call watermark()"
            hint = "remove it: a check sees the rows that its pipeline loaded"
            raise ProjectError(place.problem(Code.BAD_WATERMARK, message, hint))
        self.source_calls += draft.calls.sources
        return self.queries.finish(draft)


def _is_exactly(one: str, other: str) -> str:
    """SQL that compares in both types, since one cast alone could round 7.4 to 7."""
    return (
        f"try(cast_to_type({one}, {other})) = {other} AND try(cast_to_type({other}, {one})) = {one}"
    )


def _start_of_sql(check: checks.CustomSql | checks.Expression) -> Location:
    file, line = check.at("sql")
    # A YAML block begins on the line after its key.
    return Location(file, line + 1 if "\n" in check.sql else line)


def _claim(wanted: str, taken: set[str]) -> str:
    """Take the name, or else the first of name_2, name_3, ... that is free."""
    name = wanted
    number = 1
    while name in taken:
        number += 1
        name = f"{wanted}_{number}"
    taken.add(name)
    return name


def _rule_of_one_table(check: checks.Check, subject: str) -> _Rule:
    table = staged(subject)
    match check:
        case checks.NotNull(columns=columns):
            name = "_".join(("not_null", *columns))
            description = f"No row has a NULL in {' or '.join(columns)}."
            nulls = " OR ".join(f"{identifier(column)} IS NULL" for column in columns)
            sql = f"SELECT * FROM {table} WHERE {nulls}"
        case checks.Unique(columns=columns):
            name = "_".join(("unique", *columns))
            description = f"No two rows have the same {' and '.join(columns)}."
            key = ", ".join(map(identifier, columns))
            sql = f"SELECT {key}, count(*) AS occurrences FROM {table} "
            sql += f"GROUP BY {key} HAVING count(*) > 1"
        case checks.RowCount(min=least, max=most):
            name = "row_count"
            limits = []
            if least is not None:
                limits.append(f"at least {least}")
            if most is not None:
                limits.append(f"at most {most}")
            description = f"The number of rows is {' and '.join(limits)}."
            sql = f"SELECT count(*) AS row_count FROM {table} "
            sql += f"HAVING count(*) < {literal(least)} OR count(*) > {literal(most)}"
        case checks.Freshness(column=column, max_age=max_age):
            name = f"freshness_{column}"
            age = str(max_age).removesuffix(", 0:00:00")
            description = f"The newest {column} is no older than {age}."
            sql = freshness_violations(check, subject)
        case checks.AcceptedValues(column=column, values=values):
            name = f"accepted_values_{column}"
            texts = [v if isinstance(v, str) else literal(v) for v in values if v is not None]
            description = f"Each {column} is one of: {', '.join(texts)}."
            value = f"t.{identifier(column)}"
            listed = " OR ".join(_equals(value, text) for text in texts) or "false"
            sql = f"SELECT * FROM {table} AS t WHERE {value} IS NOT NULL AND ({listed}) IS NOT TRUE"
        case _:
            raise TypeError(check)
    return _Rule(name, description, Query.generated(check.at(), sql))


def freshness_violations(check: checks.Freshness, subject: str, also: Sequence[str] = ()) -> str:
    """A query that gives a row if the newest time is too old. `also` is SQL for more times."""
    column = identifier(check.column)
    times = [f"max(t.{column}::TIMESTAMPTZ)", *(f"{each}::TIMESTAMPTZ" for each in also)]
    newest = f"greatest({', '.join(times)})"
    is_old = f"epoch(now()) - epoch({newest}) > {check.max_age.total_seconds()}"
    return (
        f"SELECT {newest} AS {column} FROM {staged(subject)} AS t HAVING coalesce({is_old}, true)"
    )


def _equals(value: str, text: str) -> str:
    """SQL that casts `text` to the type of `value` and compares them. Rounding makes no match."""
    listed = literal(text)
    tests = [f"{value} = try(cast_to_type({listed}, {value}))"]
    if re.match(r"[-+.0-9]", text):  # It may be a number or a time.
        for wide in ("DOUBLE", "TIMESTAMPTZ"):
            same = f"TRY_CAST({value}::VARCHAR AS {wide}) = TRY_CAST({listed} AS {wide})"
            tests.append(f"coalesce({same}, true)")
    return " AND ".join(tests)
