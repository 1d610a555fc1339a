"""What can be told of a write from its types alone."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import duckdb

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.destination import fitted
from pz_core.connectors.values.nested_types import NESTED, UNTYPED
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.times import is_moment
from pz_core.errors import Code, ConnectorError


def refuse_hopeless_types(stage: Stage, existing: Mapping[str, str | None], table: str) -> None:
    """Raise for a staged column of which not even the plainest value fits the table's."""
    types = {folded(name): type_ for name, type_ in existing.items()}
    for name, staged in sql.columns_of(stage.db, stage.relation):
        target = types.get(folded(name))
        if target is None or target == staged or target == "VARCHAR":
            continue
        message = f"'{name}' is {staged} here, and {target} in {table}"
        hint = "cast it in SQL, or change its type there"
        if staged == "VARCHAR" and _is_plain(target):
            stage.warn(Code.INEXACT, f"{message}, so a text that is none fails the write", hint)
        elif (_is_plain(target) and staged != UNTYPED and duckdb.sqltype(staged).id in NESTED) or (
            _is_plain(staged)
            and not target.startswith("ENUM")
            and not _has_a_fitting_value(stage, staged, target)
        ):
            raise ConnectorError(Code.INEXACT, message, hint)


def _is_plain(type_: str) -> bool:
    return is_number(type_) or is_moment(type_) or type_ == "BOOLEAN"


def _has_a_fitting_value(stage: Stage, staged: str, target: str) -> bool:
    for text in ["2001-02-03"] if is_moment(staged) else ["0", "20010203"]:
        one_row = f"(SELECT TRY_CAST('{text}' AS {staged}) AS v WHERE v IS NOT NULL)"
        if sql.fetch_value(stage.db, f"SELECT count(*) FROM {one_row}"):
            with suppress(ConnectorError):
                fitted(replace(stage, relation=one_row, warnings=[]), [("v", target)], "")
                return True
    return False
