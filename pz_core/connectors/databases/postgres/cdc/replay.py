"""Works out, in DuckDB, what a sequence of changes leaves of each row that it touches."""

from collections.abc import Collection, Sequence

from pz_core import sql
from pz_core.connectors.api import HIDDEN, Held, LoadInFull, Stage
from pz_core.connectors.values.scratch_table import scratch_table
from pz_core.frozen import Frozen

UNCHANGED_PLACES = f"{HIDDEN}unchanged"


def old_key(key: str) -> str:
    return f"{key}_before"


class Replay(Frozen, kw_only=True):
    stage: Stage
    held: Held
    changes: str
    """A table in the log's order, with the values, the keys, their `old_key` and UNCHANGED_PLACES.

    A delete has no key, and a change that keeps the key need not have the old one.
    """
    names: Sequence[str]
    keys: Sequence[str]

    def run(self, gone: str, unchanged_places: Collection[int]) -> None:
        """Create `stage.relation` from the rows that are left, and `gone` from the old keys."""
        db, keys = self.stage.db, ", ".join(self.keys)
        old_keys = ", ".join(f"{old_key(key)} AS {key}" for key in self.keys)
        db.execute(
            f"CREATE TABLE {gone} AS SELECT {old_keys}, rowid AS step FROM {self.changes} "
            f"WHERE {self._leaves_key}"
        )
        touches = (
            f"SELECT {keys}, rowid AS step, true AS is_there FROM {self.changes} "
            f"WHERE {self.keys[0]} IS NOT NULL UNION ALL SELECT *, false FROM {gone}"
        )
        last_steps = (
            f"SELECT max(step) FROM ({touches}) GROUP BY {keys} HAVING arg_max(is_there, step)"
        )
        values = ", ".join(map(sql.identifier, self.names))
        db.execute(
            f"CREATE TABLE {self.stage.relation} AS SELECT {values}, {keys}, "
            f"rowid AS {HIDDEN}step, {UNCHANGED_PLACES} "
            f"FROM {self.changes} WHERE rowid IN ({last_steps})"
        )
        for place in sorted(unchanged_places):
            self._fill(place)
        for column in (f"{HIDDEN}step", UNCHANGED_PLACES):
            db.execute(f"ALTER TABLE {self.stage.relation} DROP COLUMN {column}")

    @property
    def _leaves_key(self) -> str:
        """A condition on a change: it is a delete, or gives its row another key."""
        moved = " OR ".join(f"{old_key(key)} IS DISTINCT FROM {key}" for key in self.keys)
        return f"({old_key(self.keys[0])} IS NOT NULL AND ({moved}))"

    def _fill(self, place: int) -> None:
        """Give each row that lacks this column's value the last one that it had.

        That is in an earlier change or in the mirror, perhaps under an earlier key.
        """
        if place >= len(self.names):
            raise LoadInFull("the log lacks the key of a row")
        db, name, keys = self.stage.db, self.names[place], ", ".join(self.keys)
        lacks = f"contains(coalesce({UNCHANGED_PLACES}, ''), ',{place},')"
        # `origin` is the row to be filled, which had these keys just before the step `until`.
        origins = (
            f"SELECT {HIDDEN}step AS origin, {keys}, {HIDDEN}step + 1 AS until "
            f"FROM {self.stage.relation} WHERE {lacks}"
        )
        old_keys = ", ".join(map(old_key, self.keys))
        turns = (
            f"(SELECT rowid AS step, {keys}, {old_keys}, NOT {lacks} AS has_value "
            f"FROM {self.changes} WHERE NOT {lacks} OR {self._leaves_key})"
        )
        same_key = " AND ".join(f"_t.{key} = _s.{key}" for key in self.keys)
        with scratch_table(self.stage, origins) as pending:
            last_turns = (
                f"SELECT _s.*, {old_keys}, step, has_value FROM {pending} AS _s "
                f"ASOF LEFT JOIN {turns} AS _t ON {same_key} AND _s.until > _t.step"
            )
            while sql.fetch_value(db, f"SELECT EXISTS (FROM {pending})"):
                with scratch_table(self.stage, last_turns) as found:
                    self._set(name, self.changes, found, "_t.rowid = _s.step AND _s.has_value")
                    self._set_from_mirror(name, found, same_key)
                    db.execute(
                        f"DELETE FROM {pending}; INSERT INTO {pending} "
                        f"SELECT origin, {old_keys}, step FROM {found} WHERE NOT has_value"
                    )

    def _set_from_mirror(self, name: str, found: str, same_key: str) -> None:
        db = self.stage.db
        wanted = sql.fetch_value(db, f"SELECT count(*) FROM {found} WHERE step IS NULL")
        if not wanted:
            return
        held = self.held.open()
        if dict(sql.columns_of(db, held))[name] != dict(sql.columns_of(db, self.changes))[name]:
            raise LoadInFull(f"the column '{name}' has another type")
        if self._set(name, held, found, f"{same_key} AND _s.step IS NULL") != wanted:
            raise LoadInFull("the log has a change to a row that the mirror lacks")

    def _set(self, name: str, source: str, found: str, condition: str) -> int:
        """Copy the column from each row `_t` of `source` to the origin of a row `_s` of `found`."""
        column = sql.identifier(name)
        pairs = f"{source} AS _t JOIN {found} AS _s ON {condition}"
        values = f"SELECT _s.origin, _t.{column} AS value FROM {pairs}"
        update = (
            f"UPDATE {self.stage.relation} AS filled SET {column} = given.value "
            f"FROM ({values}) AS given WHERE filled.{HIDDEN}step = given.origin"
        )
        return int(sql.fetch_value(self.stage.db, update))
