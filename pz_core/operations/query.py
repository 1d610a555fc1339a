"""`pz query`: SQL over the latest results in the store, which it only reads."""

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import duckdb

from pz_core import sql
from pz_core.connectors.api import Context
from pz_core.engine.staging.database import StagingDatabase
from pz_core.engine.staging.samples import is_redacted, redacted_columns
from pz_core.engine.staging.signals import interruptibly
from pz_core.errors import Code, Location, Problem, ProjectError, PzError, bad_argument, suggest
from pz_core.frozen import Frozen
from pz_core.graph import MAIN_CATALOG, Graph, PipelineNode, SourceNode
from pz_core.parsing.parser import Parser
from pz_core.parsing.query import MappedText, tokenize
from pz_core.secrets import MASK
from pz_core.state.records import NUMBER_TYPES
from pz_core.store.shelf import StoreUnusable

Cell = str | None

_ANSWER = "memory.main.__pz_answer"
_BATCH_ROWS = 2048
_LISTS_TABLES = re.compile(
    r"^\s*show\b|\b(duckdb_|information_schema\.)(tables|views|columns)", re.I
)


class Answer(Frozen, kw_only=True):
    columns: tuple[sql.Column, ...]
    rows: Iterator[Sequence[Cell]]
    """Each value as its full text, or as JSON if that was asked for."""
    notices: Sequence[str]
    warnings: Sequence[Problem]


@contextmanager
def query_results(graph: Graph, text: str, *, as_json: bool = False) -> Iterator[Answer]:
    """The rows can be read within the block. Raises `PzError`, also while they are being read."""
    from pz_core.engine.reuse.latest import LatestResults  # Other commands do not pay for these.
    from pz_core.store.location import open_store

    if graph.project.settings.store is None:
        message = "there are no results to query, since the store is off"
        hint = "write `store: on` in project.yml, and run the project"
        raise ProjectError(Problem(code=Code.NO_RESULT, message=message, hint=hint))
    query = _one_query(text)
    store, context = open_store(graph.project), Context()
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(StagingDatabase(graph.project)) as staging,
        store.visit(Path(folder)),
    ):
        staging.open(Path(folder), in_memory=True)
        latest = LatestResults(graph, staging, store, context)
        missing: dict[str, str] = {}
        try:
            named = _named_nodes(graph, query)
            missing = {node.name: why for node in named if (why := latest.open(node))}
            with staging.stage("answer") as stage:
                stage.db.execute(f"SET search_path = '{MAIN_CATALOG}.staging'")
                redacted = redacted_columns(graph)
                masked = frozenset().union(*(redacted[node.name] for node in named))
                answer = partial(_answer, stage.db, query, masked, context, as_json=as_json)
                yield interruptibly(staging, answer)
        except duckdb.Error as error:
            raise PzError(_explained(error, missing, graph)) from None
        except StoreUnusable as error:
            raise store.unusable(error) from None


def _one_query(text: str) -> str:
    """The text without a closing semicolon. Nothing but a query gets through."""
    words = [token for token in tokenize(text) if not token.is_comment]
    while words and words[-1].text == ";":
        words.pop()
    hint = 'write one SELECT, as in pz query "FROM orders LIMIT 5"'
    if not words or any(word.text == ";" for word in words):
        raise bad_argument("this is not one query", hint)
    query = text[: words[-1].end]
    try:
        Parser().require_query(MappedText.at(Location(""), query), words[0].start)
    except ProjectError as error:
        [problem] = error.problems
        raise ProjectError(Problem(code=problem.code, message=problem.message, hint=hint)) from None
    return query


def _with_rows(graph: Graph) -> list[SourceNode | PipelineNode]:
    return [*graph.all(SourceNode), *graph.all(PipelineNode)]


def _named_nodes(graph: Graph, query: str) -> list[SourceNode | PipelineNode]:
    """Only these are opened, since that can mean a download."""
    nodes = _with_rows(graph)
    if _LISTS_TABLES.search(query):
        return nodes
    words = set(re.findall(r"\w+", query.lower()))
    return [node for node in nodes if node.name.lower() in words]


def _answer(
    db: sql.Database, query: str, redacted: frozenset[str], context: Context, *, as_json: bool
) -> Answer:
    # Whole before the first row is shown, so that an error never follows half an answer.
    db.execute(f"CREATE TABLE {_ANSWER} AS FROM (\n{query}\n)")
    columns = sql.columns_of(db, _ANSWER)
    values = []
    for number, column in enumerate(columns, 1):
        if is_redacted(column.name, redacted):
            values.append(sql.literal(json.dumps(MASK) if as_json else MASK))
        else:
            values.append(_as_json(f"#{number}", column.type) if as_json else f"#{number}::VARCHAR")
    result = db.execute(f"SELECT {', '.join(values)} FROM {_ANSWER}")

    def rows() -> Iterator[Sequence[Cell]]:
        while batch := result.fetchmany(_BATCH_ROWS):
            yield from batch

    return Answer(columns=columns, rows=rows(), notices=context.notices, warnings=context.warnings)


def _as_json(value: str, type_: str) -> str:
    """A number keeps every digit. JSON has no NaN or Infinity, so those are text."""
    as_text = f"to_json({value}::VARCHAR)::VARCHAR"
    if type_ in ("FLOAT", "DOUBLE"):
        return f"if(isfinite({value}), {value}::VARCHAR, {as_text})"
    if type_ == "BOOLEAN" or re.fullmatch(rf"{NUMBER_TYPES}|BIGNUM", type_):
        return f"regexp_replace({value}::VARCHAR, '^(-?)[.]', '\\10.')"
    if type_ == "JSON" or re.search(r"\]$|^(STRUCT|MAP|UNION|VARIANT|TUPLE)", type_):
        return _with_finite_numbers(f"json({value}::JSON)::VARCHAR")
    return as_text


def _with_finite_numbers(json_text: str) -> str:
    """SQL for the same JSON, with each NaN and Infinity as text."""
    strings_and_the_rest = sql.literal(r'"(?:[^"\\]|\\.)*"|[^"]+')
    quoted = r"""regexp_replace(part, 'NaN|-?Infinity', '"\0"', 'g')"""
    parts = f"regexp_extract_all({json_text}, {strings_and_the_rest})"
    return f"""array_to_string([if(part[1] = '"', part, {quoted}) FOR part IN {parts}], '')"""


def _explained(error: duckdb.Error, missing: dict[str, str], graph: Graph) -> Problem:
    """A name in the query that is also a node's may be only a column's, so it fails only here."""
    found = sql.explain_error(error)
    for name, why in missing.items():
        if found.kind == "Catalog" and re.search(
            rf'name "?(staging\.)?{name}\b', found.message, re.I
        ):
            node, hint = graph.nodes[name], f"run `pz run --select {name}`"
            if isinstance(node, SourceNode) and node.is_python_asset:
                hint = f"materialize {node.entity} in Dagster"
            return Problem(code=Code.NO_RESULT, message=f"{name} {why}", hint=hint)
    hint = "`pz ls` lists the sources and pipelines, and DESCRIBE shows the columns of one"
    # DuckDB would suggest one of its own tables, since it knows only the nodes that were named.
    if unknown := re.match(r"Table with name (\w+) does not exist", found.message):
        hint = suggest(unknown[1], (node.name for node in _with_rows(graph)), hint)
        return Problem(code=Code.NODE_FAILED, message=unknown[0], hint=hint)
    return Problem(code=Code.NODE_FAILED, message=found.message, hint=hint)
