"""Writes JSON that a strict parser accepts, as lines or as one array."""

from collections.abc import Sequence
from pathlib import Path

from duckdb.sqltypes import DuckDBPyType

from pz_core.connectors.api import Stage
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.files.writers.exactness import Rule, exact_select, unless
from pz_core.connectors.files.writers.parts import Part, Split, copy
from pz_core.connectors.values.json_numbers import JSON_STRING
from pz_core.sql import literal

_NON_INTEGER = literal(r"(?i)-?(?:\d+[.e][-+\de]*|nan|inf[a-z]*)")


def _digits(number: str) -> str:
    return f"trim(regexp_replace({number}, '[eE].*|[-.]', '', 'g'), '0')"


def _changed_number(document: str) -> str:
    """SQL for the first number in a JSON value that writing it would change, or NULL.

    DuckDB parses the value and prints it again, which takes fractions through a double.
    """
    outside_strings = f"regexp_replace({document}::JSON::VARCHAR, {literal(JSON_STRING)}, '', 'g')"
    double = "TRY_CAST(number AS DOUBLE)"
    kept = f"isfinite({double}) AND {_digits('number')} = {_digits(f'{double}::VARCHAR')}"
    numbers = f"regexp_extract_all({outside_strings}, {_NON_INTEGER})"
    return f"list_filter({numbers}, lambda number: ({kept}) IS NOT TRUE)[1]"


_FINITE = unless("isfinite({0})")
_NOT_FINITE = "JSON has no NaN or Infinity"
_DOCUMENT = Rule(
    misfit=_changed_number, reason="a fraction within a JSON value is written as a finite double"
)
_RULES = {
    "DOUBLE": Rule(misfit=_FINITE, reason=_NOT_FINITE),
    # By way of text, or 0.1 would be printed as 0.10000000149011612.
    "FLOAT": Rule(casts=("VARCHAR", "DOUBLE"), misfit=_FINITE, reason=_NOT_FINITE),
    "JSON": _DOCUMENT,
    "VARIANT": _DOCUMENT,
}


def _json_rule(type_: DuckDBPyType) -> Rule | None:
    return _RULES.get(str(type_))


def write_json(
    stage: Stage, options: FileWriteOptions, folder: Path, by: Sequence[str]
) -> list[Part]:
    how = f"FORMAT json, ARRAY {literal(options.layout == 'array')}"
    with exact_select(stage, _json_rule) as query:
        parts = copy(stage, query, how, folder, Split(by, options.dated_folder))
    for part in parts:
        if part.path.stat().st_size == 0:  # A file of no bytes looks like a failed transfer.
            part.path.write_bytes(b"\n")
    return parts
