"""A snapshot is two pipelines: one keeps a history, and one gives that dbt's columns."""

import re
from collections.abc import Iterable
from textwrap import dedent

from pz_core.dbt.converting.nodes import Node
from pz_core.dbt.converting.queries import plain_or_quoted
from pz_core.dbt.converting.warehouse import Warehouse, writing
from pz_core.dbt.jinja.emulator import Emulator
from pz_core.dbt.jinja.relations import TableName
from pz_core.dbt.notes import NotCarried, Notes
from pz_core.dbt.reading.folder import texts
from pz_core.frozen import Frozen
from pz_core.sql import identifier, literal

_ROW = "dbt_row"
_OWN_COLUMNS = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")


class Snapshot(Frozen):
    """dbt compares some columns and pz all but those it is told to ignore, and the names of the
    others are not known here. So in DuckDB the whole row is kept in one struct, which is ignored.
    """

    node: Node
    table: TableName
    warehouse: Warehouse

    def __post_init__(self) -> None:
        config = self.node.config
        needed = {"timestamp": "updated_at", "check": "check_cols"}.get(str(config.get("strategy")))
        if not (needed and config.get(needed) and config.get("unique_key")):
            reason = "it has no unique_key, or no timestamp or check strategy"
            raise NotCarried(reason, "write a pipeline with strategy: 'scd2'")
        if config.get("hard_deletes") == "new_record":
            hint = "a history in pz closes a deleted key, as `invalidate` does"
            raise NotCarried("pz writes no row for a delete", hint, config.at("hard_deletes"))

    def keeping(self, query: str) -> str:
        """The pipeline that writes the history."""
        config = self.node.config
        closes = config.get("hard_deletes") == "invalidate" or config.get("invalidate_hard_deletes")
        sink = self.warehouse.sink(
            self._history,
            strategy="scd2",
            keys=list(self._keys),
            updated_at=next(iter(self._updated_at), None),
            ignore_columns=self._ignored,
            on_delete=None if closes else "ignore",
            schema_policy="additive",
        )
        return writing(sink, f"select {self._kept} from (\n{writing('', query)}) as {_ROW}")

    def reading(self) -> str:
        """The pipeline that gives the table that dbt had."""
        began = "valid_from::timestamp"
        if self._updated_at:
            began = plain_or_quoted(next(iter(self._updated_at)))
        ended = f"cast_to_type(valid_to, {began})"
        if for_ever := self.node.config.get("dbt_valid_to_current"):
            ended = f"coalesce({ended}, {for_ever})"
        hashed = ", ".join(
            f"{each}::varchar" for each in (*map(plain_or_quoted, self._keys), began)
        )
        values = (f"md5(concat_ws('|', {hashed}))", began, began, ended)
        own = [f"{value} as {name}" for name, value in zip(self._own_names, values, strict=True)]
        row = f"unnest({_ROW})"
        if not self.warehouse.is_duckdb:
            row = f"* exclude ({', '.join(['valid_from', 'valid_to', *self._computed])})"
        columns = ",\n    ".join([row, *own])
        history = self.warehouse.read_back(self._history).call
        query = f"select\n    {columns}\nfrom {{{{ {history} }}}}"
        return writing(self.warehouse.replacing(self.table), query)

    def copying(self, emulator: Emulator) -> str | None:
        """A script that makes the history of dbt's table, if that is within reach."""
        own = self._own_names
        old = f"{identifier(self.table.schema)}.{identifier(self.table.name)}"
        schema = identifier(self.warehouse.schema(self.table))
        new = f"{schema}.{identifier(self._history.name)}"
        ended = own[3]
        if for_ever := self.node.config.get("dbt_valid_to_current"):
            ended = f"nullif({ended}, {for_ever})"
        times = f"{own[2]}::timestamptz AS valid_from, {ended}::timestamptz AS valid_to"
        if not self.warehouse.is_duckdb:
            drops = ", ".join(f"DROP COLUMN {name}" for name in own)
            return dedent(f"""\
                -- Run this once in Postgres, before the first run of pz.
                SET TimeZone = 'UTC';
                CREATE SCHEMA IF NOT EXISTS {schema};
                CREATE TABLE {new} AS SELECT {self._kept}, {times} FROM {old};
                ALTER TABLE {new} {drops};
                """)
        database = emulator.profile.databases.get(self.table.database.lower())
        if database is None or "${" in database["path"]:
            return None
        row = f"struct_pack(*COLUMNS(* EXCLUDE ({', '.join(own)}))) AS {_ROW}"
        return dedent(f"""\
            -- Run this once with DuckDB, in the project's folder, before the first run of pz.
            SET TimeZone = 'UTC';
            ATTACH {literal(database["path"])} AS of_dbt (READ_ONLY);
            ATTACH {literal(emulator.profile.warehouse["path"])} AS of_pz;
            CREATE SCHEMA IF NOT EXISTS of_pz.{schema};
            CREATE TABLE of_pz.{new} AS
            SELECT {self._kept.removesuffix(_ROW)}{row},
                {times}
            FROM of_dbt.{old};
            DETACH of_dbt;
            DETACH of_pz;
            """)

    def note(self, notes: Notes, script: str | None) -> None:
        config = self.node.config
        hint = f"to keep it, run {script} before the first run"
        if script is None:
            hint = "to keep it, copy it before the first run; see docs/guides/from-dbt.md"
        message = f"{self.node} starts with no history: what dbt has kept stays in dbt's table"
        notes.differs(self.node.start, message, hint)
        if self._updated_at:
            message = "a row whose updated_at goes back begins a new version, and in dbt it did not"
            if not self._is_by_time:
                message = (
                    "a version ends at the run's start if the next one's updated_at is no later"
                )
            notes.differs(config.at("updated_at"), message, "check that it only ever goes forward")
        if not (self.warehouse.is_duckdb or self._compares_all):
            message = "a change in any column begins a new version, and in dbt only in some"
            hint = "list the others under ignore_columns in the sink()"
            notes.differs(config.at("strategy"), message, hint)

    @property
    def _history(self) -> TableName:
        return self.table._replace(name=f"{self.table.name}__history")

    @property
    def _is_by_time(self) -> bool:
        return bool(self.node.config["strategy"] == "timestamp")

    @property
    def _compares_all(self) -> bool:
        return not self._is_by_time and self.node.config["check_cols"] == "all"

    @property
    def _keys(self) -> dict[str, str]:
        return _named(texts(self.node.config["unique_key"]), "dbt_key")

    @property
    def _updated_at(self) -> dict[str, str]:
        return _named(texts(self.node.config.get("updated_at")), "dbt_time")

    @property
    def _checked(self) -> dict[str, str]:
        if self._is_by_time or self._compares_all:
            return {}
        return _named(texts(self.node.config["check_cols"]), "dbt_check")

    @property
    def _columns(self) -> dict[str, str]:
        """The SQL of each column that the history has beside the row, by its name."""
        return self._keys | self._updated_at | self._checked

    @property
    def _computed(self) -> list[str]:
        return [name for name, written in self._columns.items() if written.strip('"') != name]

    @property
    def _kept(self) -> str:
        computed = [f"{self._columns[name]} as {name}" for name in self._computed]
        if not self.warehouse.is_duckdb:
            return ", ".join(["*", *computed])
        plain = [written for name, written in self._columns.items() if name not in self._computed]
        return ", ".join([*plain, *computed, _ROW])

    @property
    def _ignored(self) -> list[str]:
        if self._compares_all:
            return []
        unchecked = [] if self._is_by_time else self._updated_at.keys() - self._checked.keys()
        return [*unchecked, _ROW] if self.warehouse.is_duckdb else [*unchecked]

    @property
    def _own_names(self) -> list[str]:
        renamed = self.node.config.get("snapshot_meta_column_names") or {}
        return [str(renamed.get(name) or name) for name in _OWN_COLUMNS]


def _named(expressions: Iterable[str], prefix: str) -> dict[str, str]:
    """dbt takes any SQL in the place of a column."""
    named = {}
    for number, written in enumerate(map(str.strip, expressions), 1):
        is_column = re.fullmatch(r'\w+|"[^"]+"', written)
        named[written.strip('"') if is_column else f"{prefix}_{number}"] = written
    return named
