"""Gives a table the columns of the rows, for `schema_policy: follow`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from pz_core import sql
from pz_core.connectors.api import Stage, Write, WriteOptions, strategy_of
from pz_core.connectors.databases.columns import prepare_table
from pz_core.connectors.databases.destination import Destination
from pz_core.connectors.databases.foreign_keys import delete_rows
from pz_core.connectors.databases.tables import (
    Alteration,
    SourceQuery,
    Table,
    TableColumn,
    column_named,
)
from pz_core.connectors.values.columns import folded
from pz_core.connectors.values.differences import rows_differ
from pz_core.connectors.values.numbers import is_number
from pz_core.connectors.values.reshape import (
    Reshape,
    cannot_retype,
    plan_reshape,
    reshaped,
    retyped,
    staying_rows,
)
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen


class Followed(NamedTuple):
    destination: Destination
    """Where the rows are now to go."""
    columns: list[TableColumn]
    reshape: Reshape


def follow_rows(
    destination: Destination, existing: Sequence[TableColumn], request: Write[WriteOptions]
) -> Followed | None:
    """None if nothing had to change."""
    stage = destination.stage
    follower = _Follower(destination, existing, request)
    reshape = plan_reshape(
        stage,
        [column.name for column in existing],
        [column.name for column in existing if column.has_default],
        follower.has_type,
        request.options.keys,
    )
    staged = {folded(column.name) for column in sql.columns_of(stage.db, stage.relation)}
    if not reshape.names and staged <= {folded(column.name) for column in existing}:
        return None
    return follower.follow(reshape)


class _Follower(Frozen):
    destination: Destination
    existing: Sequence[TableColumn]
    request: Write[WriteOptions]

    @property
    def _stage(self) -> Stage:
        return self.destination.stage

    @property
    def _name(self) -> str:
        return str(self.destination.table)

    def has_type(self, name: str, staged: sql.Column) -> bool:
        """Types count as one if pz reads them as one, so `varchar(10)` and an enum are text."""
        column = column_named(name, self.existing)
        if column.type is None:  # Such as a numeric with no size.
            return not column.native or is_number(staged.type) or staged.type == "TIME"
        created = self.destination.dialect.duckdb_type(self._native_type(name, staged))
        # MariaDB's JSON is text.
        return column.type in (staged.type, created) or (column.native, created) == (
            "longtext",
            "JSON",
        )

    def _native_type(self, name: str, staged: sql.Column) -> str:
        is_key = folded(name) in map(folded, self.request.options.keys)
        return self.destination.dialect.native_type(staged, self._stage, is_key=is_key)

    def follow(self, reshape: Reshape) -> Followed:
        destination, dialect = self.destination, self.destination.dialect
        alteration = self._alteration(reshape)
        self._refuse_to_change_what_is_unique(reshape)
        with dialect.keeping_views(destination.table, alteration):
            if reshape.names:
                destination = self._make_room(reshape)
                self._alter(destination, alteration)
            prepare_table(destination, self._columns_of(destination, reshape), self.request)
        return Followed(destination, self._columns_of(destination, reshape), reshape)

    def _refuse_to_change_what_is_unique(self, reshape: Reshape) -> None:
        """MySQL would make the other columns unique by themselves, and the rest drop the key."""
        dropped = set(reshape.dropped)
        if not dropped:
            return
        for key in self.destination.dialect.unique_keys(self.destination.table):
            if dropped & set(key) and set(key) - dropped:
                raise ConnectorError(
                    Code.SCHEMA_CHANGED,
                    f"dropping '{min(dropped & set(key))}' would take the unique key "
                    f"({', '.join(key)}) from {self._name}",
                    "select it again, or change that key yourself",
                )

    def _columns_of(self, destination: Destination, reshape: Reshape) -> list[TableColumn]:
        """Without those that are to be dropped after the commit."""
        columns = destination.dialect.describe(destination.table) or []
        return [column for column in columns if column.name not in reshape.dropped]

    def _alteration(self, reshape: Reshape) -> Alteration:
        staged = {folded(c.name): c for c in sql.columns_of(self._stage.db, self._stage.relation)}
        natives = {}
        for name in reshape.retyped:
            natives[column_named(name, self.existing)] = self._native_type(
                name, staged[folded(name)]
            )
        dropped = [column_named(name, self.existing) for name in reshape.dropped]
        return Alteration(dropped=dropped, retyped=natives)

    def _make_room(self, reshape: Reshape) -> Destination:
        """Refuse to lose a value that stays. Rows that go anyway go now, if they must."""
        destination, request = self.destination, self.request
        replaces = strategy_of(request.options).removes_other_rows
        if replaces and not request.window and destination.dialect.can_undo_definitions:
            delete_rows(destination, None)
            return destination

        names = [*reshape.names, *request.options.keys]
        if request.window:
            names.append(request.window.column)
        with self._fetched(destination.table, names) as held:
            staying = staying_rows(held, self._stage, request)
            reshaped(staying, reshape, self._stage, self._name)

            try:
                retyped(held, reshape.retyped, self._stage, self._name)
            except ConnectorError:
                has_rows_that_stay = sql.fetch_value(
                    self._stage.db, f"SELECT EXISTS (FROM {staying})"
                )
                if not has_rows_that_stay and (replaces or self._gives_every_column(reshape)):
                    return self._emptied()
                if not (replaces and request.window and destination.dialect.can_undo_definitions):
                    raise
                delete_rows(destination, destination.within(request.window, self.existing))
        return destination

    def _gives_every_column(self, reshape: Reshape) -> bool:
        """A merge leaves the others as they are, such as an id that the table has given out."""
        staged = sql.columns_of(self._stage.db, self._stage.relation)
        known = {*map(folded, reshape.dropped), *(folded(column.name) for column in staged)}
        return all(folded(column.name) in known for column in self.existing)

    def _emptied(self) -> Destination:
        destination = self.destination
        if destination.dialect.can_undo_definitions:
            delete_rows(destination, None)
            return destination
        if self.request.tracked:  # Its token would be committed before its rows are in place.
            raise cannot_retype("some do not fit the new type", self._name)
        return replace(destination, table=destination.dialect.empty_successor(destination.table))

    def _alter(self, destination: Destination, alteration: Alteration) -> None:
        dialect = destination.dialect
        if alteration.retyped and not dialect.can_undo_definitions:
            trial = dialect.trial_copy(destination.table, list(alteration.retyped))
            self._alter_exactly(trial, replace(alteration, dropped=[]))
            dialect.alter_columns(destination.table, alteration)
        else:
            self._alter_exactly(destination.table, alteration)

    def _alter_exactly(self, table: Table, alteration: Alteration) -> None:
        """A database converts by rules of its own, so what it has done is compared with pz's."""
        dialect, stage = self.destination.dialect, self._stage
        names = [column.name for column in alteration.retyped]
        if not names:
            dialect.alter_columns(table, alteration)
            return
        with self._fetched(table, names) as before:
            dialect.alter_columns(table, alteration)
            with self._fetched(table, names) as after:
                columns = sql.columns_of(stage.db, after)
                expected = retyped(before, dict(columns), stage, self._name)
                for column in columns:
                    if _values_differ(expected, after, column, stage):
                        reason = f"the database would change some in '{column.name}'"
                        raise cannot_retype(reason, self._name)

    @contextmanager
    def _fetched(self, table: Table, names: Sequence[str]) -> Iterator[str]:
        dialect = self.destination.dialect
        readable = dialect.describe_source(table, names) or []
        columns = list(dict.fromkeys(column_named(name, readable) for name in names))
        query = SourceQuery(relation=dialect.relation(table), columns=columns)
        with replace(self._stage, notices=[], warnings=[]).aside() as aside:
            dialect.fetch(query, None, aside)
            yield aside.relation


def _values_differ(one: str, other: str, column: sql.Column, stage: Stage) -> bool:
    name = sql.identifier(column.name)
    in_order = [f"(SELECT {name} FROM {rows} ORDER BY ALL)" for rows in (one, other)]
    pairs = f"{in_order[0]} AS _t POSITIONAL JOIN {in_order[1]} AS _s"
    differing = f"FROM {pairs} WHERE {rows_differ([column])}"
    return bool(sql.fetch_value(stage.db, f"SELECT EXISTS ({differing})"))
