"""Makes a node of each check: a query whose rows are the violations."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pz_core.compiler.queries import Queries
from pz_core.errors import Code, Location, Problem, ProjectError
from pz_core.graph import CheckNode, fold, staged
from pz_core.parsing.query import Query
from pz_core.project import checks
from pz_core.project.loader import PipelineFile
from pz_core.project.settings import EngineSettings
from pz_core.sql import identifier, literal


@dataclass(frozen=True)
class _Rule:
    name: str
    description: str
    violations: Query
    refs: tuple[str, ...] = ()


def check_nodes(
    pipeline: PipelineFile,
    queries: Queries,
    engine: EngineSettings,
    taken_names: set[str],
    problems: list[Problem],
) -> Iterator[CheckNode]:
    short_names: set[str] = set()
    for check in pipeline.checks:
        try:
            rule = _rule(check, pipeline.name, queries)
        except ProjectError as error:
            problems += error.problems
            continue
        blocking = engine.blocking_checks if check.blocking is None else check.blocking
        samples = engine.check_samples if check.sample_values is None else check.sample_values
        short_name = _claim(fold(rule.name), short_names)
        yield CheckNode(
            name=_claim(f"check_{pipeline.name}_{short_name}", taken_names),
            short_name=short_name,
            location=check.at(),
            description=rule.description,
            upstream=tuple(dict.fromkeys((pipeline.name, *rule.refs))),
            pipeline=pipeline.name,
            violations=rule.violations,
            blocking=blocking and check.severity == "error",
            severity=check.severity,
            show_samples=samples,
            declared=check,
        )


def _claim(wanted: str, taken: set[str]) -> str:
    """Take the name, or else the first of name_2, name_3, ... that is free."""
    name = wanted
    number = 1
    while name in taken:
        number += 1
        name = f"{wanted}_{number}"
    taken.add(name)
    return name


def _rule(check: checks.Check, pipeline: str, queries: Queries) -> _Rule:
    table = staged(pipeline)
    match check:
        case checks.CustomSql():
            return _custom_rule(check, pipeline, queries)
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
            sql = freshness_violations(check, pipeline)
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


def freshness_violations(check: checks.Freshness, pipeline: str, also: Sequence[str] = ()) -> str:
    """A query that gives a row if the newest time is too old. `also` is SQL for more times."""
    column = identifier(check.column)
    times = [f"max(t.{column}::TIMESTAMPTZ)", *(f"{each}::TIMESTAMPTZ" for each in also)]
    newest = f"greatest({', '.join(times)})"
    is_old = f"epoch(now()) - epoch({newest}) > {check.max_age.total_seconds()}"
    return (
        f"SELECT {newest} AS {column} FROM {staged(pipeline)} AS t HAVING coalesce({is_old}, true)"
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


def _custom_rule(check: checks.CustomSql, pipeline: str, queries: Queries) -> _Rule:
    file, line = check.at("sql")
    if "\n" in check.sql:  # A YAML block begins on the line after its key.
        line += 1
    draft = queries.draft(check.sql, Location(file, line), pipeline)
    if entity_calls := [*draft.calls.sources, *draft.calls.sinks]:
        message = "a check cannot call source() or sink()"
        hint = "read the source in a pipeline, and ref() that"
        raise ProjectError(entity_calls[0].location.problem(Code.BAD_CHECK, message, hint))
    if draft.calls.watermarks:
        place = next(iter(draft.calls.watermarks.values()))
        message = "a check cannot call watermark()"
        hint = "remove it: a check sees the rows that its pipeline loaded"
        raise ProjectError(place.problem(Code.BAD_WATERMARK, message, hint))
    query, refs = queries.finish(draft)
    return _Rule(check.name, "The query returns no rows.", query, refs)
