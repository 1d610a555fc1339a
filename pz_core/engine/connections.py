"""The connectors of one run or other operation, with their credentials filled in."""

import threading
from collections.abc import Iterable

from pz_core.connectors.api import AnyConnector, secrets_in
from pz_core.connectors.registry import build_connector
from pz_core.errors import Problem, ProjectError, collecting
from pz_core.graph import Graph
from pz_core.secrets import Scrubber


class Connections:
    """Each is built when it is first needed, so a connection that is unused needs no password."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._connectors: dict[str, AnyConnector] = {}
        self._secrets = set(graph.secrets)
        self._lock = threading.Lock()
        self.scrubber = Scrubber(self._secrets)
        """Masks the secrets of the project's SQL, and of each connector that has been built."""

    def require(self, names: Iterable[str]) -> None:
        """Build these now. Raises one `ProjectError` with the problems of all of them."""
        problems: list[Problem] = []
        with self._lock:
            for name in names:
                if name not in self._connectors:
                    with collecting(problems):
                        self._build(name)
        if problems:
            raise ProjectError(*map(self.scrubber.problem, problems))

    def __getitem__(self, name: str) -> AnyConnector:
        self.require([name])
        return self._connectors[name]

    def _build(self, name: str) -> None:
        self._connectors[name] = build_connector(self._graph.project, name)
        self._secrets.update(secrets_in(self._connectors[name].options))
        self.scrubber = Scrubber(self._secrets)
