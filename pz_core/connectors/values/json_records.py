"""Makes columns of JSON objects, with every key of every record and every digit of every number."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import duckdb

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.values.columns import distinct_names, folded, shared_names
from pz_core.connectors.values.converter import Spelling
from pz_core.connectors.values.json_numbers import unmarked, with_exact_numbers, with_marked_numbers
from pz_core.connectors.values.json_shapes import (
    NUMBERS,
    Shape,
    cells_of,
    nested_type,
    pointer_to,
    shape_of_records,
)
from pz_core.connectors.values.loader import (
    Input,
    Place,
    RawColumn,
    load,
    scratch_table,
)
from pz_core.connectors.values.nested_types import NESTED
from pz_core.connectors.values.several_files import FILE_NUMBER
from pz_core.errors import Code, ConnectorError
from pz_core.sql import identifier, literal


@dataclass(frozen=True, kw_only=True)
class _Column:
    name: str
    keys: list[str]
    shape: Shape
    declared: str | None

    @property
    def is_declared_nested(self) -> bool:
        return self.declared is not None and duckdb.sqltype(self.declared).id in NESTED

    @property
    def needs_spelling(self) -> bool:
        """Whether a number may become text, which must then be what the file has."""
        if self.shape in ("VARCHAR", "BOOLEAN", "NULL"):
            return False
        return self.declared == "VARCHAR" or self.is_declared_nested


@dataclass(frozen=True, kw_only=True)
class JsonRecords:
    stage: Stage
    table: str
    """Has each object in `record`, and FILE_NUMBER."""
    extra: Sequence[str]
    """More text columns of the table, which go after the keys."""
    files: Sequence[str]
    spelling: Spelling
    locate: Callable[[Sequence[str], str], Place]
    """From a column's keys and a value to where it is."""

    def load(self, declared: Mapping[str, str] | None, columns_only: bool) -> None:
        shapes = shape_of_records(self.stage, self.table)
        keys = self._keys_by_column(shapes, declared or ())
        taken = set(map(folded, keys))
        extra = [name for name in self.extra if folded(name) not in taken]
        if declared:
            in_folders = set(map(folded, extra))
            keys = self._declared(keys, [n for n in declared if folded(n) not in in_folders])
        if not keys and not extra:
            message = "there is no record with a key, so the columns are not known"
            raise ConnectorError(Code.MISSING_COLUMN, message, "declare its `columns`")
        columns = [self._column(name, own, shapes, declared) for name, own in keys.items()]
        self._load(columns, extra, declared, columns_only)
        # Only now is it known which numbers fit no type but text.
        staged = dict(sql.columns_of(self.stage.db, self.stage.relation))
        numbers = [each for each in columns if each.shape in NUMBERS and not each.declared]
        if texts := {each.name for each in numbers if staged[each.name] == "VARCHAR"}:
            columns = [replace(c, declared="VARCHAR") if c.name in texts else c for c in columns]
            self._load(columns, extra, declared, columns_only)

    def _column(
        self,
        name: str,
        keys: list[str],
        shapes: Mapping[str, Shape],
        declared: Mapping[str, str] | None,
    ) -> _Column:
        shape, type_ = _shape(keys, shapes), declared[name] if declared else None
        if shape == "JSON" and not declared:
            kinds = f"json_type(record, {literal([pointer_to(key) for key in keys])})"
            if not self._any(f"{self.table} WHERE list_has_any({kinds}, ['ARRAY', 'OBJECT'])"):
                self.stage.notify(f"read '{name}' as text, since its values are of several kinds")
                type_ = "VARCHAR"
        return _Column(name=name, keys=keys, shape=shape, declared=type_)

    def _load(
        self,
        columns: Sequence[_Column],
        extra: Sequence[str],
        declared: Mapping[str, str] | None,
        columns_only: bool,
    ) -> None:
        keys = {column.name: column.keys for column in columns}
        with scratch_table(self.stage, self._cells_query(columns, extra)) as cells:
            parts = [self._selected(column, cells) for column in columns]
            parts += [(identifier(name), RawColumn(name, holds="anything")) for name in extra]
            listed = ", ".join(f"{value} AS {identifier(raw.name)}" for value, raw in parts)
            source = Input(
                query=f"SELECT {listed}, {FILE_NUMBER} FROM {cells}",
                columns=[raw for _, raw in parts],
                spelling=self.spelling,
                files=self.files,
                locate=lambda name, text: self.locate(keys.get(name, ()), text),
            )
            load(source, declared, self.stage, columns_only)

    def _cells_query(self, columns: Sequence[_Column], extra: Sequence[str]) -> str:
        """Each column's JSON, so that a record is parsed once however many keys it has."""
        keys: dict[str, list[str]] = {"exact": [], "marked": []}
        selected = []
        for column in columns:
            kind = "marked" if column.needs_spelling else "exact"
            places = range(len(keys[kind]) + 1, len(keys[kind]) + len(column.keys) + 1)
            keys[kind] += column.keys
            cells = [f"__pz_{kind}[{place}]" for place in places] or ["NULL::JSON"]
            cell = cells[0] if len(cells) == 1 else f"coalesce({', '.join(cells)})"
            selected.append(f"{cell} AS {identifier(column.name)}")
        exact = cells_of(with_exact_numbers("record"), keys["exact"])
        marked = cells_of(with_marked_numbers("record"), keys["marked"])
        return (
            f"SELECT {', '.join([*selected, *map(identifier, extra)])}, {FILE_NUMBER} "
            f"FROM (SELECT {exact} AS __pz_exact, {marked} AS __pz_marked, * FROM {self.table})"
        )

    def _selected(self, column: _Column, cells: str) -> tuple[str, RawColumn]:
        """SQL for the column's values in the table of cells, and what they are."""
        name, cell = column.name, identifier(column.name)
        text, document = f"({cell} ->> '$')", f"nullif({cell}, 'null')::JSON"
        if column.declared == "JSON":
            return document, RawColumn(name, "JSON")
        if column.needs_spelling:
            text = unmarked(text)
            return with_exact_numbers(text) if column.is_declared_nested else text, RawColumn(name)
        if column.declared or column.shape == "NULL":
            return text, RawColumn(name)
        if column.shape in NUMBERS or column.shape == "VARCHAR":
            return text, RawColumn(name, holds="numbers" if column.shape in NUMBERS else "strings")
        found = nested_type(self.stage, column.shape, f"(SELECT {cell} AS v FROM {cells})")
        # Every value is known to fit. TRY_CAST is what lets an object lack a key.
        value = f"TRY_CAST({document} AS {found.with_texts})::{found.type}"
        return value, RawColumn(name, found.type)

    def _keys_by_column(
        self, keys: Collection[str], declared: Collection[str]
    ) -> dict[str, list[str]]:
        """Keys that differ only in case are one column, unless a record has both."""
        alike: dict[str, list[str]] = {}
        for key in keys:
            alike.setdefault(folded(key), []).append(key)
        groups: list[list[str]] = []
        for spellings in alike.values():
            several = f"len(list_intersect(json_keys(record), {literal(spellings)})) > 1"
            together = len(spellings) > 1 and self._any(f"{self.table} WHERE {several}")
            groups += [[key] for key in spellings] if together else [spellings]
        written = [group[0].strip() for group in groups]
        [names] = shared_names([written], [distinct_names(written)], declared)
        return dict(zip(names, groups, strict=True))

    def _declared(self, keys: dict[str, list[str]], names: list[str]) -> dict[str, list[str]]:
        by_folded = {folded(name): spellings for name, spellings in keys.items()}
        for name in names:
            if keys and folded(name) not in by_folded:
                message = f"no record has the declared key '{name}', so it is NULL"
                hint = f"the keys are: {', '.join(keys)[:500]}"
                self.stage.warn(Code.MISSING_COLUMN, message, hint)
        return {name: by_folded.get(folded(name), []) for name in names}

    def _any(self, rows: str) -> bool:
        return bool(self.stage.db.execute(f"SELECT 1 FROM {rows} LIMIT 1").fetchall())


def _shape(keys: Sequence[str], shapes: Mapping[str, Shape]) -> Shape:
    known = [shapes[key] for key in keys if shapes[key] != "NULL"]
    if not known:
        return "NULL"
    return known[0] if all(shape == known[0] for shape in known) else "JSON"
