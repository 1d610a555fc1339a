"""All that change capture needs of a server. pz names the mends, and never runs them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pz_core import sql
from pz_core.connectors.databases.postgres.cdc.tables import Captured, Part
from pz_core.connectors.databases.postgres.dialect import PostgresDialect
from pz_core.connectors.values.columns import folded
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen

_OLDEST_SERVER = 14
_OR_MIRROR = "write mode: mirror"

_SERVER = """
    SELECT current_setting('wal_level'), pg_is_in_recovery(), current_user::text,
           current_setting('max_replication_slots')::int, current_setting('max_wal_senders')::int,
           (SELECT count(*) FROM pg_replication_slots WHERE slot_name <> {slot}),
           EXISTS (
               SELECT FROM pg_roles WHERE CASE rolname
                   WHEN current_user THEN rolsuper OR rolreplication
                   WHEN 'rds_replication' THEN pg_has_role(oid, 'member') END
           )"""
# By way of JSON, since older servers lack the last two.
_PUBLISHED = """
    SELECT format('%I.%I', schemaname, tablename)::regclass::oid,
           to_jsonb(t) -> 'attnames', to_jsonb(t) ->> 'rowfilter'
    FROM pg_publication_tables t WHERE pubname = {publication}"""
_COLUMNS = """
    SELECT attname::text, attgenerated <> '', has_column_privilege(attrelid, attnum, 'SELECT')
    FROM pg_attribute WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped"""


class Lack(NamedTuple):
    what: str
    mend: str


class Prerequisites(Frozen, kw_only=True):
    dialect: PostgresDialect
    captured: Captured
    publication: str
    slot: str
    declared: Sequence[str]
    """The columns that are read, or none for all."""

    def require(self) -> None:
        lacks = [*self._of_server(), *self._of_table()]
        if not lacks:
            return
        listed = "".join(f"\n{number}. {lack.what}" for number, lack in enumerate(lacks, 1))
        mends = "\n".join(f"{number}. {lack.mend}" for number, lack in enumerate(lacks, 1))
        message = f"the changes of {self.captured.table} cannot be captured:{listed}"
        raise ConnectorError(Code.CANNOT_MIRROR, message, mends)

    def _of_server(self) -> Iterator[Lack]:
        if (version := self.dialect.server_version()) < _OLDEST_SERVER:
            yield Lack(f"the server is Postgres {version}", f"upgrade it to 14, or {_OR_MIRROR}")
        [(level, is_standby, user, most_slots, most_senders, other_slots, may_replicate)] = (
            self.dialect.transport.execute(_SERVER.format(slot=sql.literal(self.slot)))
        )
        restart = "; -- and restart the server"
        if level != "logical":
            yield Lack(f"wal_level is {level}", f"ALTER SYSTEM SET wal_level = logical{restart}")
        if is_standby:
            yield Lack("the server is a standby", f"connect to the primary, or {_OR_MIRROR}")
        if other_slots >= most_slots:
            mend = f"ALTER SYSTEM SET max_replication_slots = {most_slots + 10}{restart}"
            yield Lack("no replication slot is free", mend)
        if most_senders == 0:
            yield Lack("max_wal_senders is 0", f"ALTER SYSTEM SET max_wal_senders = 10{restart}")
        if not may_replicate:
            mend = f"ALTER ROLE {sql.identifier(user)} REPLICATION;"
            yield Lack(f"the role {user} may not replicate", mend)

    def _of_table(self) -> Iterator[Lack]:
        root = self.captured.root
        for part in self.captured.parts:
            if part.kind not in ("r", "p"):
                yield Lack(f"{part.name} is no plain table, so it has no log", _OR_MIRROR)
                return
            if part is not root and not part.is_partition:
                yield Lack(f"{part.name} inherits from it, and can have the same keys", _OR_MIRROR)
                return
        if root.has_policy:
            mend = f"ALTER ROLE {sql.identifier(self._user)} BYPASSRLS; -- or {_OR_MIRROR}"
            yield Lack("it has row-level security, which the log does not follow", mend)
        if not root.key:
            mend = f"ALTER TABLE {root.name} ADD PRIMARY KEY (...);"
            yield Lack("it has no primary key, or one that is deferrable", mend)
        for leaf in self.captured.leaves:
            yield from self._of_leaf(leaf)
        columns = self._columns()
        if not all(may_read for _, _, may_read in columns):
            mend = f"GRANT SELECT ON {root.name} TO {sql.identifier(self._user)};"
            yield Lack(f"the role {self._user} may not read it", mend)
        yield from self._of_publication(
            [name for name, is_generated, _ in columns if not is_generated]
        )
        for name, is_generated, _ in columns:
            if is_generated:
                mend = f"declare the `columns` without it, and compute it in SQL, or {_OR_MIRROR}"
                yield Lack(f"the column '{name}' is generated, so it is not in the log", mend)

    def _of_leaf(self, leaf: Part) -> Iterator[Lack]:
        if not leaf.is_logged:
            yield Lack(f"{leaf.name} is unlogged", f"ALTER TABLE {leaf.name} SET LOGGED;")
        logs_key = leaf.identity != "n" and set(leaf.key) >= set(self.captured.root.key)
        if not logs_key and leaf.identity != "f":
            mend = f"ALTER TABLE {leaf.name} REPLICA IDENTITY DEFAULT;"
            yield Lack(f"the replica identity of {leaf.name} lacks the key", mend)

    def _of_publication(self, columns: Sequence[str]) -> Iterator[Lack]:
        transport, root = self.dialect.transport, self.captured.root
        name, constant = sql.identifier(self.publication), sql.literal(self.publication)
        found = transport.execute(
            "SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate "
            f"FROM pg_publication WHERE pubname = {constant}"
        )
        if not found:
            mend = f"CREATE PUBLICATION {name} FOR TABLE {root.name};"
            yield Lack(f"there is no publication {self.publication}", mend)
            return
        if found != [(True,)]:
            mend = f"ALTER PUBLICATION {name} SET (publish = 'insert, update, delete, truncate');"
            yield Lack(f"the publication {self.publication} leaves out some kind of change", mend)

        published = {
            oid: rest for oid, *rest in transport.execute(_PUBLISHED.format(publication=constant))
        }
        add = f"ALTER PUBLICATION {name} ADD TABLE {root.name};"
        if root.oid not in published and any(
            each.oid not in published for each in self.captured.leaves
        ):
            mend = add
            if root.is_partition:  # It may be there under the name of its parent.
                mend = (
                    f"CREATE PUBLICATION pz_other FOR TABLE {root.name}; -- and set `publication`"
                )
            yield Lack(f"the publication {self.publication} does not have it", mend)
        for part in self.captured.parts:
            listed, row_filter = published.get(part.oid, (None, None))
            if row_filter or (listed is not None and not set(listed) >= set(columns)):
                mend = f"ALTER PUBLICATION {name} DROP TABLE {part.name}; {add}"
                yield Lack(f"the publication has only some rows or columns of {part.name}", mend)

    def _columns(self) -> list[tuple[str, bool, bool]]:
        """Of those that are needed: each name, whether it is generated, and if it may be read."""
        root = self.captured.root
        needed = set(map(folded, [*self.declared, *root.key]))
        found = self.dialect.transport.execute(_COLUMNS.format(oid=root.oid))
        return [row for row in found if not self.declared or folded(row[0]) in needed]

    @property
    def _user(self) -> str:
        [(user,)] = self.dialect.transport.execute("SELECT current_user::text")
        return str(user)
