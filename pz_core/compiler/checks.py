"""Makes a node of each check: a query whose rows are the violations."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from pz_core.compiler.queries import Queries
from pz_core.errors import Code, Location, Problem, ProjectError
from pz_core.graph import CheckNode, fold, staged
from pz_core.parsing.query import Query
from pz_core.project import checks
from pz_core.project.loader import PipelineFile, collecting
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
        rule = None
        with collecting(problems):
            rule = _rule(check, pipeline.name, queries)
        if rule is None:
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
    candidates = (wanted if number == 1 else f"{wanted}_{number}" for number in count(1))
    name = next(candidate for candidate in candidates if candidate not in taken)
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
            limits = [f"at least {least}"] * (least is not None)
            limits += [f"at most {most}"] * (most is not None)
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
    """`also` is SQL for times that count beside those of the rows."""
    column = identifier(check.column)
    times = [f"max(t.{column}::TIMESTAMPTZ)", *(f"{each}::TIMESTAMPTZ" for each in also)]
    newest = f"greatest({', '.join(times)})"
    is_old = f"epoch(now()) - epoch({newest}) > {check.max_age.total_seconds()}"
    return (
        f"SELECT {newest} AS {column} FROM {staged(pipeline)} AS t HAVING coalesce({is_old}, true)"
    )


def _equals(value: str, text: str) -> str:
    """`text` takes the column's type, and matches nothing if it would not fit or be rounded."""
    listed = literal(text)
    same = [
        f"coalesce(TRY_CAST({value}::VARCHAR AS {wide}) = TRY_CAST({listed} AS {wide}), true)"
        for wide in ("DOUBLE", "TIMESTAMPTZ")
        if re.match(r"[-+.0-9]", text)
    ]
    return " AND ".join([f"{value} = try(cast_to_type({listed}, {value}))", *same])


def _custom_rule(check: checks.CustomSql, pipeline: str, queries: Queries) -> _Rule:
    file, line = check.at("sql")
    is_block = "\n" in check.sql.rstrip("\n") or check.sql.endswith("\n")
    draft = queries.draft(check.sql, Location(file, line + is_block), pipeline)
    for call in (*draft.calls.sources, *draft.calls.sinks):
        message = "a check cannot call source() or sink()"
        hint = "read the source in a pipeline, and ref() that"
        raise ProjectError(call.location.problem(Code.BAD_CHECK, message, hint))
    for place in draft.calls.watermarks.values():
        hint = "remove it: a check sees the rows that its pipeline loaded"
        raise ProjectError(
            place.problem(Code.BAD_WATERMARK, "a check cannot call watermark()", hint)
        )
    query, refs = queries.finish(draft)
    return _Rule(check.name, "The query returns no rows.", query, refs)
