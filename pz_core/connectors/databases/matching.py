"""Finds how incoming rows differ from a table's, by key. It needs no unique index.

In each statement, `_s` is a row of INCOMING and `_t` is a row of the destination.
"""

from collections.abc import Sequence

from pz_core.connectors.api import Write, WriteOptions
from pz_core.connectors.databases.destination import Destination, FittedRows
from pz_core.connectors.databases.table_version import TableVersion
from pz_core.connectors.databases.tables import GONE, INCOMING, TableColumn, column_named
from pz_core.connectors.values.kept_times import compared_names
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen


class Job(Frozen, kw_only=True):
    """All that a strategy is given."""

    destination: Destination
    request: Write[WriteOptions]
    rows: FittedRows
    version: TableVersion
    gone_keys: FittedRows | None = None
    """If these are known, `rows` are only those that differ from the last write's."""


class Gone(Frozen):
    """The table's rows whose key the incoming ones lack."""

    count: int
    has_null_keys: bool


class Matching:
    def __init__(self, job: Job, *, unless_ended_by: str | None = None) -> None:
        """A row with a value in the column `unless_ended_by` matches nothing."""
        self._job = job
        self._destination = job.destination
        self._dialect = dialect = job.destination.dialect
        self._transport = dialect.transport
        self._relation = job.destination.relation
        self.keys = [column_named(key, job.rows.columns) for key in job.request.options.keys]
        self.key_list = dialect.column_list(self.keys)
        self._names = [dialect.quote(key.name) for key in self.keys]
        self._loose_keys = [key for key in self.keys if dialect.may_conflate(key)]

        self.same_key = " AND ".join(f"_t.{name} = _s.{name}" for name in self._names)
        self.condition = self.same_key
        if unless_ended_by:
            self.condition += f" AND _t.{dialect.quote(unless_ended_by)} IS NULL"
        join = f"JOIN {self._relation} AS _t ON {self.condition}"
        self.matched = f"{INCOMING} AS _s {join}"
        self.unmatched = f"{INCOMING} AS _s LEFT {join} WHERE _t.{self._names[0]} IS NULL"

    def send_rows(self) -> None:
        destination, rows = self._destination, self._job.rows
        self._dialect.require_distinct_keys(self.keys, rows.subquery, destination.stage)
        destination.fill_temporary(INCOMING, rows, self.keys)
        self._dialect.respell_keys(destination.table, self.keys, rows.subquery, destination.stage)
        self._dialect.prepare_joins(INCOMING, self.keys)

    def refuse_conflated_keys(self) -> None:
        """Raise if the database takes two different keys for one.

        A collation may ignore case, accents or trailing spaces, and 30 days equal a month.
        """
        repeated = self._destination.has_a_key_twice(INCOMING, self.keys)
        if repeated or self.any_would_change(self._loose_keys):
            raise ConnectorError(
                Code.DUPLICATE_KEY,
                f"two keys that differ are equal in {self._destination.table}, under the type or "
                f"collation of ({', '.join(key.name for key in self.keys)})",
                "make the keys agree in SQL, as with lower() or trim(), or give the column a "
                "collation that tells them apart",
            )

    def keep_only_differences(self) -> int:
        """Remove from INCOMING each row that the table has already, and count the rest."""
        columns = self._job.rows.columns
        names = compared_names([column.name for column in columns], self._job.request.options)
        compared = [column for column in columns if column.name in names]
        partners = f"SELECT 1 FROM {self._relation} AS _t WHERE {self.condition}"
        is_unchanged = f"EXISTS ({partners})"
        if compared:  # A table with no unique index may have a key twice.
            is_unchanged += f" AND NOT EXISTS ({partners} AND ({self._dialect.differs(compared)}))"
        self._dialect.delete_temporary(INCOMING, is_unchanged)
        self._dialect.prepare_joins(INCOMING, self.keys)
        return self._destination.count(INCOMING)

    def any_would_change(self, columns: Sequence[TableColumn]) -> bool:
        """Whether a matched row has another value than its incoming row in any of these."""
        if not columns:
            return False
        differing = f"{self.matched} WHERE {self._dialect.differs(columns)}"
        return self._destination.count(differing) > 0

    def has_key_in(self, temporary: str) -> str:
        """A condition on the table's rows."""
        return f"({self.key_list}) IN (SELECT {self.key_list} FROM {temporary})"

    def find_gone(self, *, unless_ended_by: str | None = None) -> Gone:
        """Fill GONE. INCOMING must still have all its rows."""
        destination = self._destination
        if self._job.gone_keys:
            count = destination.fill_temporary(GONE, self._job.gone_keys, self.keys)
        else:
            self._dialect.create_temporary(GONE, destination.table, self.keys, self.keys)
            count = self._transport.change(
                f"INSERT INTO {GONE} ({self.key_list}) SELECT {self.key_list} "
                f"FROM {self._relation} AS _t WHERE {self._is_lacked(unless_ended_by)}"
            )
        self._dialect.prepare_joins(GONE, self.keys)
        return Gone(count, destination.count(f"{GONE} WHERE {self._has_null_key}") > 0)

    def is_gone(self, gone: Gone, temporary: str = GONE) -> str:
        """A condition on the table's rows, which may hold for ended ones too."""
        condition = self.has_key_in(temporary)
        if gone.has_null_keys:
            condition = f"({condition} OR {self._has_null_key})"
        return f"({' AND '.join([condition, *self._in_window])})"

    def _is_lacked(self, unless_ended_by: str | None) -> str:
        is_partner = self.same_key
        if self._loose_keys:  # A key that has changed only its case is gone too.
            is_partner += f" AND NOT ({self._dialect.differs(self._loose_keys)})"
        conditions = [f"NOT EXISTS (SELECT 1 FROM {INCOMING} AS _s WHERE {is_partner})"]
        if unless_ended_by:
            conditions.append(f"{self._dialect.quote(unless_ended_by)} IS NULL")
        return " AND ".join([*conditions, *self._in_window])

    @property
    def _has_null_key(self) -> str:
        return " OR ".join(f"{name} IS NULL" for name in self._names)

    @property
    def _in_window(self) -> list[str]:
        window = self._job.request.window
        return [self._destination.within(window, self._job.rows.columns)] if window else []
