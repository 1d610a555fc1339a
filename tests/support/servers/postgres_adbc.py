"""The test's Postgres, as its ADBC driver reaches it."""

from dataclasses import dataclass
from urllib.parse import quote

import pytest

from support.places import Place
from support.servers.databases import PASSWORD, Database, new_database


@dataclass
class AdbcPlace(Place):
    database: Database | None = None

    def sql(self, *statements):
        return self.database.sql("set datestyle = 'ISO'", "set timezone = 'UTC'", *statements)

    def uri(self, **changes):
        """Each part is taken as it is written, with no escaping."""
        parts = self.database.connection | {"password": quote(PASSWORD, safe="")} | changes
        return "postgresql://{user}:{password}@{host}:{port}/{database}".format(**parts)


@pytest.fixture
def adbc_place(postgres_port):
    with new_database("postgres", postgres_port) as database:
        secret = quote(PASSWORD, safe="")
        place = AdbcPlace(
            {}, proxy=database.proxy, secret=secret, kill_points=28, database=database
        )
        place.connection = {"connector": "adbc", "driver": "postgresql", "uri": place.uri()}
        yield place
