"""What a dialect knows of the ways in which a write could store other rows than it was given."""

from collections.abc import Iterable, Sequence

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.databases.tables import ForeignKey, Table, TableColumn


class Guards:
    # Values that the database could change (see round_trips.py). By default there are none.

    def refuse_unsendable(
        self, table: Table, staged: sql.Column, column: TableColumn, rows: str, stage: Stage
    ) -> None:
        """Raise for a value that cannot even be sent to this database, such as NaN."""
        return

    def doubtful_texts(self, staged: sql.Column, column: TableColumn, rows: str) -> str | None:
        """A DuckDB query for the values that the column's native type might change, as texts.

        None if it keeps every value. To return a query, also supply `round_trip` and `is_same`.
        """
        return None

    def round_trip(
        self, table: Table, column: TableColumn, texts: Sequence[str]
    ) -> Iterable[tuple[str, str]]:
        """Each text, with what the database gives back once it has the column's native type."""
        raise NotImplementedError

    def is_same(self, column: TableColumn, sent: str, kept: str) -> bool:
        """Whether the two texts of a round trip are one value."""
        raise NotImplementedError

    def may_conflate(self, key: TableColumn) -> bool:
        """Whether the database could find two different values of this column equal."""
        return any(kind in (key.type or "") for kind in ("VARCHAR", "INTERVAL"))

    def require_distinct_keys(self, keys: Sequence[TableColumn], rows: str, stage: Stage) -> None:
        """Raise for a key that would be stored exactly as a different one is."""
        return

    # What else a write can set off: foreign keys, triggers and sequences. By default, nothing.

    latest_rows = ""
    """The clause that makes a SELECT see rows that were committed after its transaction began."""

    def foreign_keys_to(self, table: Table) -> Sequence[ForeignKey]:
        return ()

    def bar_new_references(self, table: Table, condition: str | None) -> None:
        """Until the commit, keep others from adding rows that refer to those within `condition`."""
        return

    def may_discard_rows(self, table: Table) -> bool:
        """Whether a trigger, a rule or a policy could pass over a row with no error."""
        return False

    def count_redirected(self, table: Table) -> int:
        """A counter that also rises with the rows that a trigger stores for this table."""
        return 0

    def warn_of_overwriting(self, table: Table) -> None:
        """Warn if the table settles a conflict by changing rows, which no count would show."""
        return

    def warn_of_rows_in_no_window(self, table: Table, column: TableColumn) -> None:
        """Warn of stored times that no `condition` finds, and so no window's write removes."""
        return

    def advance_sequences(
        self, table: Table, columns: Sequence[TableColumn], rows: str, stage: Stage
    ) -> None:
        """See that the table will not generate an id that `rows` have just taken."""
        return
