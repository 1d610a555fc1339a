"""Makes columns of JSON objects, with every key of every record and every digit of every number."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pz_core import sql
from pz_core.connectors.stage import Stage
from pz_core.connectors.values import candidates
from pz_core.connectors.values.binding import distinct_names, folded
from pz_core.connectors.values.choosing import Values
from pz_core.connectors.values.loading import Input, RawColumn
from pz_core.connectors.values.reading import Reading, Spelling
from pz_core.errors import Code, ConnectorError
from pz_core.sql import identifier, literal

_NUMBERS = ("BIGINT", "UBIGINT", "HUGEINT", "DOUBLE")
_LONG_NUMBER = r"[0-9.]{17}|[0-9][eE][-+]?[0-9]{3}"
_TOKENS = r'"(?:[^"\\]|\\.)*"|[-0-9][-+0-9.eE]*|[^"0-9-]+'
# An object with more keys than this is a dictionary, and stays JSON.
_MOST_FIELDS = 500


def with_exact_numbers(record: str) -> str:
    """SQL for the record with long numbers in quotes, since DuckDB parses numbers as doubles."""
    is_long = f"""token[1] <> '"' AND regexp_matches(token, {literal(_LONG_NUMBER)})"""
    tokens = f"regexp_extract_all({record}, {literal(_TOKENS)})"
    quoted = (
        f"""list_transform({tokens}, lambda token: if({is_long}, '"' || token || '"', token))"""
    )
    has_long = f"regexp_matches({record}, {literal(_LONG_NUMBER)})"
    return f"if({has_long}, array_to_string({quoted}, ''), {record}::VARCHAR)"


def pointer_to(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")


@dataclass(frozen=True)
class JsonRecords:
    stage: Stage
    table: str
    """Has each object in `record`."""

    def as_input(
        self, declared: Mapping[str, str] | None, spelling: Spelling, extra: Sequence[str] = ()
    ) -> Input:
        """`extra` names more text columns of the table, which go after the keys."""
        query = f"SELECT json_group_structure(record) FROM {self.table}"
        structure = json.loads(sql.fetch_value(self.stage.db, query) or "null")
        structure = structure if isinstance(structure, dict) else {}
        keys = self._columns(structure)
        extra = [name for name in extra if folded(name) not in map(folded, keys)]
        if declared:
            keys = self._declared(
                keys, [n for n in declared if folded(n) not in map(folded, extra)]
            )
        if not keys and not extra:
            message = "there is no record with a key, so the columns are not known"
            raise ConnectorError(Code.MISSING_COLUMN, message, "declare its `columns`")
        wanted = {folded(name): type_ for name, type_ in (declared or {}).items()}
        columns, selected = [], []
        pointers = [pointer_to(key) for spellings in keys.values() for key in spellings]
        for name, spellings in keys.items():
            shapes = {json.dumps(structure[key]) for key in spellings} - {'"NULL"'}
            shape = json.loads(shapes.pop()) if len(shapes) == 1 else "JSON" if shapes else "NULL"
            places = (f"cells[{pointers.index(pointer_to(key)) + 1}]" for key in spellings)
            cell = f"nullif(coalesce({', '.join([*places, 'NULL::JSON'])}), 'null')"
            column = self._column(name, shape, cell, pointers, wanted.get(folded(name)))
            columns.append(column)
            text = f"{cell}::JSON" if column.type == "JSON" else f"({cell}::JSON ->> '$')"
            selected.append(f"{text} AS {identifier(name)}")
        selected += map(identifier, extra)
        return Input(
            query=f"SELECT {', '.join(selected)} FROM {self._cells(pointers)}",
            columns=[*columns, *(RawColumn(name, holds="anything") for name in extra)],
            spelling=spelling,
        )

    def _cells(self, pointers: Sequence[str]) -> str:
        cells = f"json_extract({with_exact_numbers('record')}, {literal(list(pointers) or ['/'])})"
        return f"(SELECT {cells} AS cells, * FROM {self.table})"

    def _columns(self, keys: Iterable[str]) -> dict[str, list[str]]:
        """Each column's keys. Those that differ only in case are one, unless a record has both."""
        alike: dict[str, list[str]] = {}
        for key in keys:
            alike.setdefault(folded(key), []).append(key)
        groups: list[list[str]] = []
        for spellings in alike.values():
            several = f"len(list_intersect(json_keys(record), {literal(spellings)})) > 1"
            together = len(spellings) > 1 and self._any(f"{self.table} WHERE {several}")
            groups += [[key] for key in spellings] if together else [spellings]
        return dict(zip(distinct_names(group[0].strip() for group in groups), groups, strict=True))

    def _declared(self, keys: dict[str, list[str]], names: list[str]) -> dict[str, list[str]]:
        by_folded = {folded(name): spellings for name, spellings in keys.items()}
        for name in names if keys else ():
            if folded(name) not in by_folded:
                message = f"no record has the declared key '{name}', so it is NULL"
                self.stage.warn(
                    Code.MISSING_COLUMN, message, f"the keys are: {', '.join(keys)[:500]}"
                )
        return {name: by_folded.get(folded(name), []) for name in names}

    def _column(
        self, name: str, shape: Any, cell: str, pointers: Sequence[str], declared: str | None
    ) -> RawColumn:
        values = f"(SELECT {cell}::JSON AS v FROM {self._cells(pointers)})"
        if declared:
            return RawColumn(name, "JSON" if declared == "JSON" else "VARCHAR")
        if shape in _NUMBERS or shape == "VARCHAR":
            return RawColumn(name, holds="strings" if shape == "VARCHAR" else "numbers")
        if shape == "JSON" and not self._any(f"{values} WHERE json_type(v) IN ('ARRAY', 'OBJECT')"):
            return RawColumn(name)  # Strings and numbers together.
        type_ = self._type(shape, values)
        return RawColumn(name, "JSON") if type_ == "JSON" else RawColumn(name, wanted=type_)

    def _type(self, shape: Any, values: str) -> str:
        if isinstance(shape, list):
            return self._type(shape[0], f"(SELECT unnest(v -> '$[*]') AS v FROM {values})") + "[]"
        if isinstance(shape, dict):
            if "" in shape or len(shape) > min(_MOST_FIELDS, len(set(map(str.lower, shape)))):
                return "JSON"
            fields = (
                f"{identifier(key)} "
                + self._type(inner, f"(SELECT v -> {literal(pointer_to(key))} AS v FROM {values})")
                for key, inner in shape.items()
            )
            return f"STRUCT({', '.join(fields)})"
        if shape in _NUMBERS:
            texts = Values(self.stage.db, f"(SELECT v ->> '$' AS v FROM {values})")
            found = texts.choose(candidates.inferred("numbers", Spelling()))
            return found.type if isinstance(found, Reading) else "VARCHAR"
        return "VARCHAR" if shape == "NULL" else str(shape)

    def _any(self, rows: str) -> bool:
        return bool(self.stage.db.execute(f"SELECT 1 FROM {rows} LIMIT 1").fetchall())
