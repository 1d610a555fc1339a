"""An incremental model is two pipelines: one loads its table, and one reads all of that back.

`ref()` gives a query's own rows, which for an increment are only the new ones.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from pz_core.dbt.converting.increments import WATERMARK, Increment, find_increment
from pz_core.dbt.converting.nodes import Node
from pz_core.dbt.converting.parts import Part, Test
from pz_core.dbt.converting.queries import Queries, plain_or_quoted
from pz_core.dbt.converting.warehouse import Warehouse
from pz_core.dbt.jinja.context import Scope
from pz_core.dbt.jinja.templates import Carried
from pz_core.dbt.notes import NotCarried, Notes
from pz_core.dbt.reading.folder import texts
from pz_core.errors import Location

_SCHEMA_POLICIES = {"append_new_columns": "additive", "sync_all_columns": "follow"}
_BY_ROW = ("append", "merge", "delete+insert", "default")
_BY_PERIOD = ("microbatch", "insert_overwrite")


class Incrementals:
    def __init__(
        self, queries: Queries, warehouse: Warehouse, parts: Mapping[str, Part], notes: Notes
    ) -> None:
        self._queries = queries
        self._warehouse = warehouse
        self._parts = parts
        self._notes = notes
        self._cursors: dict[str, str] = {}
        """The column that each source has its watermarks on."""

    def load(self, node: Node, part: Part, scope: Scope) -> tuple[Carried, str | None, list[Test]]:
        """The query, the sink that adds its rows to the table, and the checks that guard that.

        There is no such sink if the table is to be made anew in each run.
        """
        config, table = node.config, part.relation.dbt_table
        if config.get("full_refresh") is True:
            return self._queries.carry(node.template, scope), None, []
        strategy = self._strategy(node)
        keys = [] if strategy == "append" else _keys(node)
        increment = None
        if strategy in _BY_ROW:
            increment = find_increment(node.template, scope, self._queries)
        carried = self._with_watermark(increment, part, scope) if increment else None
        guards = [_one_row_for_each(keys, node)] if carried and keys else []
        if carried is None:
            carried = self._queries.carry(node.template, scope)
            # With other vars, it may come to a call that it has not made now.
            has_filter = carried.asks_if_incremental or "is_incremental" in node.template
            if strategy in _BY_PERIOD or (has_filter and not keys):
                self._note_rebuilt(node)
                return carried, None, []
            if has_filter:
                message = (
                    f"{node} has no increments in pz: each run merges all that its full query "
                    "gives, so it also takes in late rows and changes that dbt passed over"
                )
                hint = "if that is too slow, use a mirror or a watermark()"
                self._notes.differs(_place_of_filter(node), message, hint)
        message = f"{node} starts anew, as with --full-refresh, so it lacks any row that only "
        message += "dbt's table still has"
        if keys:
            message += "; and it fails if a key is NULL or comes twice in one run"
        hint = "if its sources have lost rows, see 'Incremental models' in docs/guides/from-dbt.md"
        self._notes.differs(node.start, message, hint)
        options = {"strategy": "merge", "keys": keys} if keys else {"duplicates": "accept"}
        policy = _SCHEMA_POLICIES.get(str(config.get("on_schema_change")))
        self._note_lost_columns(node, policy, keys)
        return carried, self._warehouse.sink(table, **options, schema_policy=policy), guards

    def _strategy(self, node: Node) -> str:
        config = node.config
        strategy = str(config.get("incremental_strategy") or "default")
        if strategy not in (*_BY_ROW, *_BY_PERIOD):
            place = config.at("incremental_strategy")
            raise NotCarried(f"pz has no strategy {strategy}", "choose one of pz's", place)
        for key, value in config.items():
            if key.startswith("merge_") and value:
                hint = "a merge in pz writes every column that the query gives"
                raise NotCarried(f"pz has nothing like `{key}`", hint, config.at(key))
            if key.endswith("predicates") and value:
                message = f"`{key}` is not applied, so a key is matched in the whole table"
                self._notes.differs(config.at(key), message, "if it only saved time, do without it")
        return strategy

    def _with_watermark(self, increment: Increment, part: Part, scope: Scope) -> Carried | None:
        """A watermark is of a source, so a model's table is read back from the warehouse."""
        parent = self._parts.get(increment.table)
        if parent is None or parent is part:
            return None
        source = parent.relation
        if parent.has_table:
            source = self._warehouse.read_back(source.dbt_table)
        if source.reference.connection is None:
            return None
        cursor = self._cursors.get(source.node, increment.column)
        if cursor.lower() != increment.column.lower():
            message = (
                f"this filter on {increment.column} is no watermark, since another model has one "
                f"on {cursor} of {parent.what}, and a table in pz has one cursor"
            )
            self._notes.differs(
                increment.location, message, "filter both on one column, if you can"
            )
            return None
        part.redirects[parent.relation] = source
        carried = self._queries.carry(increment.template, replace(scope, redirects=part.redirects))
        self._cursors[source.node] = cursor
        if increment.drops_rows:
            message = (
                f"pz goes on from the greatest {increment.column} that it has read, even in a row "
                "that this query drops, so it misses a late row that dbt might have loaded"
            )
            hint = "if rows can come late, subtract an interval from the watermark, and merge"
            self._notes.differs(increment.location, message, hint)
        call = "{{ watermark" + source.call.removeprefix("source") + " }}"
        text = carried.text.replace(WATERMARK, call)
        if parent.is_incremental:  # Its checks come after its sink, and so do not hold that back.
            text += f"\n-- This makes it wait for the checks of {{{{ {parent.relation.call} }}}}."
        return replace(carried, text=text)

    def _note_lost_columns(self, node: Node, policy: str | None, keys: list[str]) -> None:
        if policy == "follow":
            message = (
                "if the query loses or retypes a column that has values in older rows, the run "
                "fails, where dbt changed the table"
            )
        elif policy == "additive" and keys:
            message = (
                "if the query loses a column, an updated row keeps its old value there, where dbt "
                "could make it NULL"
            )
        else:
            return
        hint = "when that happens, drop or alter the column in the table yourself"
        self._notes.differs(node.config.at("on_schema_change"), message, hint)

    def _note_rebuilt(self, node: Node) -> None:
        if node.config.get("full_refresh") is False:
            reason = "pz could only rebuild it in full, which `full_refresh: false` forbids"
            hint = "filter its source with watermark(), or keep that in a mirror"
            raise NotCarried(reason, hint, node.config.at("full_refresh"))
        message = (
            f"{node} is rebuilt in each run, as with --full-refresh, so it loses the rows that "
            "its sources lose, and takes in late ones"
        )
        hint = "to keep old rows, use a mirror with `deletes: ignore`, a watermark() or partitions"
        self._notes.differs(_place_of_filter(node), message, hint)


def _keys(node: Node) -> list[str]:
    keys = [key.strip() for key in texts(node.config.get("unique_key") or None)]
    for key in keys:
        if not re.fullmatch(r'\w+|"[^"]+"', key):
            hint = "give that expression a column, and make that the key"
            raise NotCarried("its unique_key is no column", hint, node.config.at("unique_key"))
    return [key.strip('"') for key in keys]


def _one_row_for_each(keys: list[str], node: Node) -> Test:
    """Below a watermark a merge would keep the latest of a key's rows, where dbt keeps all."""
    key = ", ".join(map(plain_or_quoted, keys))
    query = f"select {key} from {{{{ this }}}} group by all having count(*) > 1"
    entry = {"custom_sql": {"name": "one_row_for_each_key", "sql": query}}
    return Test(what=f"the key of {node}", location=node.start, entry=entry)


def _place_of_filter(node: Node) -> Location:
    position = max(node.template.find("is_incremental"), 0)
    return Location(node.start.file, node.start.line + node.template.count("\n", 0, position))
