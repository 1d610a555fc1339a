"""Makes columns of JSON objects, with every key of every record and every digit of every number."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import duckdb

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.values.columns import distinct_names, folded, shared_names
from pz_core.connectors.values.converter import Spelling
from pz_core.connectors.values.inferences import Inferences
from pz_core.connectors.values.json_numbers import unmarked, with_exact_numbers, with_marked_numbers
from pz_core.connectors.values.json_shapes import (
    NUMBERS,
    Shape,
    cells_of,
    nested_type,
    pointer_to,
    shape_of_records,
)
from pz_core.connectors.values.loader import load
from pz_core.connectors.values.nested_types import NESTED
from pz_core.connectors.values.raw_input import Input, Place, RawColumn
from pz_core.connectors.values.scratch_table import scratch_table
from pz_core.connectors.values.several_files import FILE_NUMBER
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen
from pz_core.sql import identifier, literal


class _Column(Frozen, kw_only=True):
    name: str
    keys: list[str]
    """The spellings of its key."""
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


class JsonRecords(Frozen, kw_only=True):
    stage: Stage
    table: str
    """Has each object in `record`, and FILE_NUMBER."""
    extra: Sequence[str]
    """More text columns of the table, which go after the keys."""
    files: Sequence[str]
    spelling: Spelling
    added: Mapping[str, str]
    inferences: Inferences | None
    locate: Callable[[Sequence[str], str], Place]
    """From a column's keys and a value to where it is."""
    texts: frozenset[str] = frozenset()
    """The folded names of columns that are to be text, whatever their values."""

    def load(self, declared: Mapping[str, str] | None, columns_only: bool) -> None:
        shapes = shape_of_records(self.stage, self.table)
        keys = self._keys_by_column(shapes, declared or ())
        taken = set(map(folded, keys))
        extra = [name for name in self.extra if folded(name) not in taken]
        if declared:
            in_folders = set(map(folded, extra))
            in_records = [name for name in declared if folded(name) not in in_folders]
            keys = self._keys_of_declared(keys, in_records)
        if not keys and not extra:
            message = "there is no record with a key, so the columns are not known"
            raise ConnectorError(Code.MISSING_COLUMN, message, "declare its `columns`")
        columns = [self._column(name, own, shapes, declared) for name, own in keys.items()]
        self._load(columns, extra, declared, columns_only)
        # Numbers that fit no type but text are loaded again, to be spelt as in the file.
        staged = dict(sql.columns_of(self.stage.db, self.stage.relation))
        numbers = [each for each in columns if each.shape in NUMBERS and not each.declared]
        texts = {each.name for each in numbers if staged[each.name] == "VARCHAR"}
        if texts:
            columns = [
                replace(column, declared="VARCHAR") if column.name in texts else column
                for column in columns
            ]
            self._load(columns, extra, declared, columns_only)

    def _column(
        self,
        name: str,
        keys: list[str],
        shapes: Mapping[str, Shape],
        declared: Mapping[str, str] | None,
    ) -> _Column:
        shape = _shape(keys, shapes)
        type_ = declared[name] if declared else None
        if folded(name) in self.texts:
            type_ = "VARCHAR"
        elif shape == "JSON" and not declared:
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
                added=self.added,
                inferences=self.inferences,
                locate=lambda name, text: self.locate(keys.get(name, ()), text),
            )
            load(source, declared, self.stage, columns_only)

    def _cells_query(self, columns: Sequence[_Column], extra: Sequence[str]) -> str:
        """A query of each column's JSON, which parses a record once however many keys it has."""
        exact_keys: list[str] = []
        marked_keys: list[str] = []
        selected = []
        for column in columns:
            if column.needs_spelling:
                cell = _cell("__pz_marked", len(marked_keys), len(column.keys))
                marked_keys += column.keys
            else:
                cell = _cell("__pz_exact", len(exact_keys), len(column.keys))
                exact_keys += column.keys
            selected.append(f"{cell} AS {identifier(column.name)}")
        exact = cells_of(with_exact_numbers("record"), exact_keys)
        marked = cells_of(with_marked_numbers("record"), marked_keys)
        return (
            f"SELECT {', '.join([*selected, *map(identifier, extra)])}, {FILE_NUMBER} "
            f"FROM (SELECT {exact} AS __pz_exact, {marked} AS __pz_marked, * FROM {self.table})"
        )

    def _selected(self, column: _Column, cells: str) -> tuple[str, RawColumn]:
        """SQL for the column's values in the table of cells, and what they are."""
        name = column.name
        cell = identifier(name)
        text = f"({cell} ->> '$')"
        document = f"nullif({cell}, 'null')::JSON"
        if column.declared == "JSON":
            return document, RawColumn(name, "JSON")
        if column.needs_spelling:
            text = unmarked(text)
            if column.is_declared_nested:
                text = with_exact_numbers(text)
            return text, RawColumn(name)
        if column.declared or column.shape == "NULL":
            return text, RawColumn(name)
        if column.shape in NUMBERS:
            return text, RawColumn(name, holds="numbers")
        if column.shape == "VARCHAR":
            return text, RawColumn(name, holds="strings")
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
            if len(spellings) > 1 and self._any(f"{self.table} WHERE {several}"):
                groups += [[key] for key in spellings]
            else:
                groups.append(spellings)
        written = [group[0].strip() for group in groups]
        [names] = shared_names([written], [distinct_names(written)], declared)
        return dict(zip(names, groups, strict=True))

    def _keys_of_declared(
        self, keys: dict[str, list[str]], names: list[str]
    ) -> dict[str, list[str]]:
        by_folded = {folded(name): spellings for name, spellings in keys.items()}
        for name in names:
            if keys and folded(name) not in by_folded:
                message = f"no record has the declared key '{name}', so it is NULL"
                hint = f"the keys are: {', '.join(keys)[:500]}"
                self.stage.warn(Code.MISSING_COLUMN, message, hint)
        return {name: by_folded.get(folded(name), []) for name in names}

    def _any(self, rows: str) -> bool:
        return bool(self.stage.db.execute(f"SELECT 1 FROM {rows} LIMIT 1").fetchall())


def _cell(cells: str, skipped: int, count: int) -> str:
    """SQL for the first value among `count` items of the list `cells`, after `skipped` others."""
    items = [f"{cells}[{skipped + number}]" for number in range(1, count + 1)]
    if not items:
        return "NULL::JSON"
    if len(items) == 1:
        return items[0]
    return f"coalesce({', '.join(items)})"


def _shape(keys: Sequence[str], shapes: Mapping[str, Shape]) -> Shape:
    known = [shapes[key] for key in keys if shapes[key] != "NULL"]
    if not known:
        return "NULL"
    return known[0] if all(shape == known[0] for shape in known) else "JSON"
