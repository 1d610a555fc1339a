"""Somewhere that a connector can write and read, for the contract tests."""

from collections.abc import Callable
from dataclasses import dataclass, field

import yaml

from support.projects import CONNECTIONS, Project, into
from support.proxy import Proxy

QUICK_RETRIES = {"max_attempts": 3, "base_delay": "1ms"}


@dataclass
class Place:
    connection: dict
    """The body of a connection in connections.yml. Empty, and of this test's own."""
    read_options: Callable = lambda entity: {}
    write_options: Callable = lambda entity, strategy: {}
    watched: dict = field(default_factory=dict)
    """Read options that find `t` in a project which does not write it."""
    proxy: Proxy | None = None
    """The connection goes through this, if it has a server."""
    secret: str | None = None
    kill_points: int | None = None
    """How many changes one incremental append makes, to its destination and to the state."""


class Trial(Project):
    """A project whose connection `it` is a place."""

    def __init__(self, root, place):
        super().__init__(root)
        self.place = place
        self.connect()

    def connect(self, also=None, **changes):
        connection = {"retry": QUICK_RETRIES} | self.place.connection | changes
        others = yaml.safe_dump({"it": connection} | (also or {}))
        return self.write({"connections.yml": CONNECTIONS + others})

    def sink(self, query, strategy="append", entity="t", **options):
        options = self.place.write_options(entity, strategy) | options
        return self.write(w=into(entity, query, "it", strategy=strategy, **options))

    def put(self, query, strategy="append", entity="t", **options):
        return self.sink(query, strategy, entity, **options).run([f"it.{entity}"])[f"it.{entity}"]

    def refused(self, query, strategy="append", entity="t", **options):
        return self.sink(query, strategy, entity, **options).attempt([f"it.{entity}"]).error

    def source(self, entity="t", **options):
        options = self.place.read_options(entity) | options
        listed = "".join(f", {key}: {value!r}" for key, value in options.items())
        return f"{{{{ source('it', {entity!r}{listed}) }}}}"

    def get(self, select="*", entity="t", **options):
        """The entity's rows, sorted."""
        query = f"select {select} from {self.source(entity, **options)} order by all"
        return self.write(r=query).rows("r")
