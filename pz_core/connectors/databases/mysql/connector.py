"""The connector and its options. The driver is imported only to connect."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from pydantic import AfterValidator

from pz_core.connectors.api import Identity, Stage
from pz_core.connectors.databases.destination import Destination
from pz_core.connectors.databases.server import (
    Port,
    QueryOptions,
    ServerDatabase,
    ServerOptions,
    ServerSession,
)
from pz_core.connectors.databases.session import Session, Table
from pz_core.project.model import OptionError

_SSL_MODES = {
    "disabled": "disabled?|none",
    "preferred": "prefer(red)?",
    "required": "required?",
    "verify_ca": "verifyca",
    "verify_identity": "verify(identity|full)",
}


def _ssl_mode(written: str) -> str:
    for mode, spellings in _SSL_MODES.items():
        if re.fullmatch(spellings, re.sub("[-_]", "", written.lower())):
            return mode
    raise OptionError(f"'{written}' is unknown", f"use one of: {', '.join(_SSL_MODES)}")


class MySqlOptions(ServerOptions):
    port: Port = 3306
    ssl_mode: Annotated[str, AfterValidator(_ssl_mode)] = "preferred"


class MySql(ServerDatabase[MySqlOptions, QueryOptions]):
    connection_options = MySqlOptions
    read_options = QueryOptions
    scheme = "mysql"

    def table_identity(self, table: Table) -> Identity:
        name = f"{table.schema or self.options.database}.{table.name}"
        return Identity(name.lower(), variant=name)  # Some servers ignore its case.

    @contextmanager
    def connect(self, stage: Stage, *, writes: bool) -> Iterator[ServerSession]:
        from pz_core.connectors.databases.mysql.session import open_session

        with open_session(self.options, self.project_dir, stage, writes=writes) as session:
            yield session

    def destination(self, session: Session, table: Table) -> Destination[Session]:
        from pz_core.connectors.databases.mysql.destination import MySqlDestination
        from pz_core.connectors.databases.mysql.session import MySqlSession

        assert isinstance(session, MySqlSession)
        return MySqlDestination(session, table)
