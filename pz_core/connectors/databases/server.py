"""What databases with a server have in common."""

from collections.abc import Collection
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Generic, TypeVar
from urllib.parse import quote

from pydantic import Field, SecretStr

from pz_core import sql
from pz_core.connectors.api import (
    ABSENT,
    Abilities,
    ConnectionOptions,
    Identity,
    Read,
    ReadOptions,
    Stage,
    WriteOptions,
    digest,
)
from pz_core.connectors.databases.connector import DatabaseConnector
from pz_core.connectors.databases.session import Session, Table, TableColumn
from pz_core.connectors.values.columns import folded
from pz_core.errors import Code, ConnectorError
from pz_core.project.model import Duration, NumberAsText, Text

SMALL_TABLE_BYTES = 16 * 2**20
"""Up to this size, a fingerprint is made from every row."""

Port = Annotated[int, Field(ge=1, le=65535)]


class ServerOptions(ConnectionOptions):
    host: Text
    port: Port
    database: Text
    user: Text | None = None
    password: Annotated[SecretStr, NumberAsText] | None = None
    ssl_root_cert: Text | None = Field(None, description="The authority that ssl_mode trusts.")
    connect_timeout: Duration = timedelta(seconds=10)
    timeout: Duration = Field(timedelta(hours=1), description="How long the server may be silent.")

    def unreachable(self, reason: str) -> ConnectorError:
        message = f"no connection to {self.host}:{self.port}: {reason}"
        hint = "check `host`, `port` and `ssl_mode`, and that the server is up"
        return ConnectorError(Code.UNREACHABLE, message, hint, transient=True)

    def silent(self) -> ConnectorError:
        message = f"{self.host} did not answer for {self.timeout.total_seconds():g} seconds"
        hint = "look for a session that holds a lock, or raise the connection's `timeout`"
        return ConnectorError(Code.UNREACHABLE, message, hint)

    def denied(self, reason: str) -> ConnectorError:
        hint = "check `user` and `password`, and what that user is granted"
        return ConnectorError(Code.ACCESS_DENIED, reason, hint)

    def no_database(self) -> ConnectorError:
        message = f"{self.host} has no database '{self.database}'"
        return ConnectorError(Code.BAD_OPTION, message, "check `database`")


def refusal(reason: str, *, transient: bool = False) -> ConnectorError:
    hint = "check the query, or the rows against the table's types and constraints"
    return ConnectorError(Code.REFUSED, reason, hint, transient=transient)


def misfit(reason: str) -> ConnectorError:
    """The server itself found that a value is none of its column's type."""
    return ConnectorError(Code.INEXACT, reason, "round or cast it in SQL, or widen the column")


class QueryOptions(ReadOptions):
    query: str | None = Field(
        None, description="A SELECT in the server's dialect, read as a table."
    )


class ServerSession(Session):
    def describe_relation(self, relation: str, select_list: str = "*") -> list[TableColumn]:
        raise NotImplementedError

    def describe_source(
        self, table: Table, declared: Collection[str] | None
    ) -> list[TableColumn] | None:
        """A declared column may be invisible, and the user needs no right to the others."""
        if (columns := self.describe(table)) is None:
            return None
        wanted = set(map(folded, declared or ()))
        names = [each.name for each in columns if each.is_readable or folded(each.name) in wanted]
        listed = ", ".join(map(self.quote, names)) if declared and names else "*"
        return self.describe_relation(self.relation(table), listed)

    def changes(self, table: Table) -> object | None:
        """The server's own counters for a large table, if it keeps any."""
        raise NotImplementedError

    def checksum(self, relation: str, columns: list[TableColumn]) -> object:
        raise NotImplementedError


S = TypeVar("S", bound=ServerOptions)
Q = TypeVar("Q", bound=QueryOptions)


class ServerDatabase(DatabaseConnector[S, Q], Generic[S, Q]):
    abilities = Abilities(
        strategies=frozenset({"append", "replace", "merge"}), remote=True, bounded_reads=True
    )
    scheme: str

    def connect(self, stage: Stage, *, writes: bool) -> AbstractContextManager[ServerSession]:
        raise NotImplementedError

    def source(self, session: Session, request: Read[Q]) -> tuple[str, list[TableColumn]]:
        if request.options.query is None:
            return super().source(session, request)
        assert isinstance(session, ServerSession)
        relation = f"(\n{request.options.query.strip().rstrip(';')}\n) AS pz_query"
        return relation, session.describe_relation(relation)

    def check(self, stage: Stage) -> None:
        with self.connect(stage, writes=False) as session:
            session.execute("SELECT 1")

    def address(self, entity: str, options: Q | WriteOptions) -> str:
        server = self.options
        return (
            f"{self.scheme}://{server.host}:{server.port}/{quote(server.database)}/{quote(entity)}"
        )

    def read_identity(self, request: Read[Q]) -> Identity | None:
        return None if request.options.query else self._identity(request.entity)

    def write_identity(self, entity: str, options: WriteOptions) -> Identity:
        return self._identity(entity)

    def _identity(self, entity: str) -> Identity:
        table = self.table_identity(Table.named(entity))
        host = self.options.host.lower()
        host = "localhost" if host in ("127.0.0.1", "::1") else host
        return replace(table, name=f"{self.scheme}://{host}:{self.options.port}/{table.name}")

    def table_identity(self, table: Table) -> Identity:
        """Among the tables of its server."""
        raise NotImplementedError

    def fingerprint(self, request: Read[Q]) -> str:
        with closing(sql.connect()) as db:
            stage = Stage(db=db, relation="", scratch=Path(), stopping=request.stopping)
            with self.connect(stage, writes=False) as session:
                table = None if request.options.query else Table.named(request.entity)
                if table and session.describe(table) is None:
                    return ABSENT
                counters = session.changes(table) if table else None
                return digest(counters or session.checksum(*self.source(session, request)))
