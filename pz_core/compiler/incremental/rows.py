"""What is known of the rows at one step of a query."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from pz_core.compiler.incremental.scope import Columns
from pz_core.compiler.incremental.terms import Column, Stored, Table, follows_from
from pz_core.connectors.api import Strategy
from pz_core.frozen import Frozen
from pz_core.parsing.query import Query
from pz_core.parsing.trees import Tree


class Effects(Frozen, kw_only=True):
    """What a fault does to a sink: a warning's text, up to the sink's name. None for no harm."""

    when_added: str | None = None
    when_merged: str | None = None

    def under(self, strategy: Strategy) -> str | None:
        if strategy.removes_other_rows:  # Such a sink is refused new rows altogether.
            return None
        return self.when_merged if strategy.overwrites_by_key else self.when_added


@dataclass(frozen=True, kw_only=True, eq=False)
class Fault:
    """Something in a query that can make its result differ from a full rebuild's."""

    query: Query
    at: Tree
    cause: str
    effects: Effects
    mend: str
    unless_merged_by: tuple[Column, ...] | None = None
    """It keeps the latest row for these columns, which is right if they are the merge's keys."""
    unless_first_of: Column = frozenset()
    """It numbers rows from the latest down, which is right if only number 1 is kept."""
    effects_once_joined: Effects | None = None
    """A summary of one load is harmless in `append`, until other rows depend on it."""


JoinKind = Literal["inner", "semi", "left", "full"]
"""A right join is a left one turned round, and an anti join keeps rows as a left one does."""


class Join(Frozen, kw_only=True):
    left: "Rows"
    right: "Rows"
    kind: JoinKind
    keys: tuple[Column, ...]
    """Each holds a column of the left side and its equal on the right."""
    has_condition: bool
    at: Tree


class WindowCall(Frozen, kw_only=True):
    """A call of a function with OVER."""

    at: Tree
    keys: tuple[Column, ...]
    settled_by: Column
    """If this is the cursor, a row's value does not change when later rows come."""
    countdown: Column = frozenset()
    """Its result, if it numbers rows from the greatest down. Then only number 1 is settled."""
    keeps_only_first: bool = False


class Rows(Frozen, kw_only=True):
    columns: Columns = field(default_factory=Columns)
    tables: frozenset[Table] = frozenset()
    new_in: frozenset[str] = frozenset()
    """The sources of whose rows only the new ones are here. Empty for a whole table."""
    cursors: Mapping[Stored, str] = field(default_factory=dict)
    """The source of each."""
    whole_by: tuple[Column, ...] | None = ()
    """Rows that agree in these columns are here all together, or not at all. None if unknown."""
    equal: tuple[Column, ...] = ()
    """Each holds columns that a join or a condition has made equal."""
    is_grouped: bool = False
    faults: tuple[Fault, ...] = ()
    whole_joins: tuple[Join, ...] = ()
    """Joins of whole tables, of which a later watermark may yet cut one side."""
    whole_windows: tuple[WindowCall, ...] = ()
    """Windows over whole tables, whose old rows a later watermark may yet leave out."""
    ceilings: tuple[tuple[Column, Tree], ...] = ()
    """Upper limits that the position knows nothing of."""

    @classmethod
    def of_table(cls, sources: Iterable[str] = ()) -> "Rows":
        table = Table(frozenset(sources))
        return cls(columns=Columns(rest=(table,)), tables=frozenset([table]))

    @property
    def sources(self) -> set[str]:
        return {source for table in self.tables for source in table.sources}

    def is_cursor(self, column: Column) -> bool:
        return not column.isdisjoint(self.cursors)

    def has_whole_groups(self, keys: Iterable[Column]) -> bool:
        return self.whole_by is not None and follows_from(self.whole_by, keys, self.equal)

    def with_faults(self, *faults: Fault) -> "Rows":
        return replace(self, faults=tuple(dict.fromkeys(self.faults + faults)))

    def beside(self, other: "Rows") -> "Rows":
        """What is known of rows that are made from both."""
        return Rows(
            columns=self.columns + other.columns,
            tables=self.tables | other.tables,
            new_in=self.new_in | other.new_in,
            cursors={**self.cursors, **other.cursors},
            whole_by=whole_by_both(self.whole_by, other.whole_by),
            equal=tuple(dict.fromkeys(self.equal + other.equal)),
            faults=self.faults,
            whole_joins=self.whole_joins + other.whole_joins,
            whole_windows=self.whole_windows + other.whole_windows,
            ceilings=self.ceilings + other.ceilings,
        ).with_faults(*other.faults)


def whole_by_both(
    one: tuple[Column, ...] | None, other: tuple[Column, ...] | None
) -> tuple[Column, ...] | None:
    """The `whole_by` of rows that have passed two filters."""
    return None if one is None or other is None else tuple(dict.fromkeys(one + other))
