"""The connectors of one run, with their credentials resolved."""

from collections.abc import Iterable

from pz_core.connectors.api import AnyConnector
from pz_core.connectors.registry import build_connector, secrets_in
from pz_core.errors import Problem, ProjectError
from pz_core.graph import Graph
from pz_core.project.loader import collecting
from pz_core.secrets import Scrubber


class Connections:
    def __init__(self, graph: Graph, names: Iterable[str]) -> None:
        """Raises the problems of all the named connections at once."""
        project = graph.project
        problems: list[Problem] = []
        self._connectors: dict[str, AnyConnector] = {}
        for name in names:
            with collecting(problems):
                self._connectors[name] = build_connector(project, name)
        secrets = [s for each in self._connectors.values() for s in secrets_in(each.options)]
        self.scrubber = Scrubber([*graph.secrets, *secrets])
        if problems:
            raise ProjectError(*map(self.scrubber.problem, problems))

    def __getitem__(self, name: str) -> AnyConnector:
        return self._connectors[name]
