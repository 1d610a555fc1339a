"""What users are told of each kind of fault, and how they can mend it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from pz_core.compiler.incremental.rows import Effects, Fault, Rows, WindowCall
from pz_core.compiler.incremental.terms import Column, Period, Stored
from pz_core.frozen import Frozen
from pz_core.graph import Node, SourceNode
from pz_core.parsing.query import Query
from pz_core.parsing.trees import Tree

READ_BACK = "merge the plain rows into a table, and {} in a pipeline that reads it with source()"


class Faults(Frozen):
    """Makes the faults of one query."""

    query: Query
    nodes: Mapping[str, Node]

    def partial_groups(self, at: Tree, what: str, rows: Rows, keys: tuple[Column, ...]) -> Fault:
        effects = Effects(
            when_merged="a partial result overwrites the whole one in",
            when_added="each run adds a partial result to",
        )
        is_summary = not keys and at.get("class") != "WINDOW"
        return Fault(
            query=self.query,
            at=at,
            cause=f"{what} sees only the new rows of {self._names(rows.new_in)}",
            effects=replace(effects, when_added=None) if is_summary else effects,
            effects_once_joined=effects if is_summary else None,
            mend=self._whole_groups_mend(rows, keys),
        )

    def stale_window(self, window: WindowCall, rows: Rows) -> Fault:
        cause = "a new row changes this window's value in old rows, which the watermark leaves out"
        mend = self._whole_groups_mend(rows, window.keys)
        return self._fault(window.at, cause, _always("they stay as they were in"), mend)

    def whole_groups_again(self, at: Tree) -> Fault:
        return self._fault(
            at,
            "this reads old rows again, beside the new ones of their group",
            Effects(when_added="they are repeated in"),
            "write strategy: 'merge' with keys",
        )

    def watermark_in_value(self, at: Tree) -> Fault:
        return self._fault(
            at,
            "this value depends on the watermark, which filters no row here",
            Effects(
                when_added="each run adds old rows again to",
                when_merged="each run overwrites what the last one gave in",
            ),
            "compare watermark() in the WHERE",
        )

    def latest_rows(self, at: Tree, rows: Rows, keys: tuple[Column, ...]) -> Fault:
        return Fault(
            query=self.query,
            at=at,
            cause=f"this picks the latest of the new rows of {self._names(rows.new_in)}, "
            "by other columns than the merge's keys",
            effects=Effects(when_merged="the row that an earlier run picked stays in"),
            mend="merge by the columns that the latest row is picked for",
            unless_merged_by=keys,
        )

    def limit(self, at: Tree, what: str) -> Fault:
        return self._fault(
            at,
            f"the position moves past the rows that this {what} leaves out",
            _always("they never reach"),
            "to load in portions, give the watermark a ceiling, or use sync's max_window",
        )

    def ceiling(self, at: Tree) -> Fault:
        return self._fault(
            at,
            "the position moves past the rows that this upper limit on the cursor leaves out",
            _always("they never reach"),
            "write it with < or <= in the WHERE that has watermark(), where it holds the position "
            "back",
        )

    def late_partner(self, at: Tree, rows: Rows, partners: Rows) -> Fault:
        others = self._names(partners.sources - rows.new_in)
        return self._fault(
            at,
            f"a new row of {self._names(rows.new_in)} is dropped here if its partner in {others} "
            "has not come yet, and the position moves past it",
            _always("it never reaches"),
            f"write LEFT JOIN to keep it, or {READ_BACK.format('join')}",
        )

    def two_increments(self, at: Tree) -> Fault:
        return self._fault(
            at,
            "this joins two incremental reads, in which rows of different runs never meet",
            _always("they are missing from"),
            "read one side in full, or merge each into a table and join those",
        )

    def unfiltered_side(self, at: Tree, new: Rows) -> Fault:
        return self._fault(
            at,
            f"every old row is kept here, and meets only the new rows of {self._names(new.new_in)}",
            Effects(
                when_added="each run adds it again to",
                when_merged="it overwrites the row that had its partner in",
            ),
            "compare watermark() in the WHERE, on the table whose rows are kept, "
            "and read the other in full",
        )

    def unfiltered_branch(self, at: Tree) -> Fault:
        return self._fault(
            at,
            "no watermark filters this branch of the UNION",
            Effects(when_added="each run adds its rows again to"),
            "filter it by a watermark too, or write strategy: 'merge' with keys",
        )

    def loose_watermark(self, at: Tree) -> Fault:
        return self._fault(
            at,
            "rows pass here whether or not they are above the watermark",
            Effects(when_added="each run adds old rows again to"),
            "make the comparison a term of the WHERE that AND joins to the rest, "
            "or write strategy: 'merge' with keys",
        )

    def _whole_groups_mend(self, rows: Rows, keys: tuple[Column, ...]) -> str:
        """A WHERE that would read these groups whole, if there is one."""
        otherwise = READ_BACK.format("do this")
        terms = [term for key in keys for term in key]
        for cursor, name in rows.cursors.items():
            source = self.nodes[name]
            assert isinstance(source, SourceNode)
            if source.options.sync and source.options.sync.cursor:
                continue
            entity = f"'{source.connection}', '{source.entity}'"
            watermark = f"{{{{ watermark({entity}) }}}}"
            periods = [term for term in terms if isinstance(term, Period) and term.of == cursor]
            if unit := _finest_unit(periods):
                where = f"WHERE {cursor.name} >= date_trunc('{unit}', {watermark})"
                return f"read whole periods, and merge them:\n{where}\nor {otherwise}"
            own = [t.name for t in terms if isinstance(t, Stored) and t.table is cursor.table]
            if own:
                key = min(own)
                new_rows = f"FROM {{{{ source({entity}) }}}} WHERE {cursor.name} > {watermark}"
                where = f"WHERE ({key} IN (SELECT {key} {new_rows}) OR {key} IS NULL)"
                how = "read every row of each group that has a new one, and merge them"
                return f"{how}:\n{where}\nor {otherwise}"
        return otherwise

    def _names(self, sources: Iterable[str]) -> str:
        nodes = (self.nodes[name] for name in sorted(sources))
        return " and ".join(node.full_name for node in nodes if isinstance(node, SourceNode))

    def _fault(self, at: Tree, cause: str, effects: Effects, mend: str) -> Fault:
        return Fault(query=self.query, at=at, cause=cause, effects=effects, mend=mend)


def _always(effect: str) -> Effects:
    return Effects(when_added=effect, when_merged=effect)


def _finest_unit(periods: Iterable[Period]) -> str | None:
    fields = {field for period in periods for field in period.fields}
    if "year" not in fields:
        return "week" if "week" in fields else None
    return next(unit for unit in ("hour", "day", "month", "quarter", "year") if unit in fields)
