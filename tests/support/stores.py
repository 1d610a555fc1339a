"""A project that keeps its results."""

import json

import pz_core
from support.projects import Outcome, Project, settings

ORDERS = "{{ source('raw', 'orders') }}"
SOURCE = "src_raw__orders"
LARGE = "select range as id, md5(range::varchar) as note from range(150000)"
"""More than the store takes for small."""


class Storing(Project):
    def __init__(self, root):
        super().__init__(root)
        self.configure()

    def configure(self, store="on", **keys):
        return self.write(settings(store=store, **keys))

    def orders(self, *amounts):
        rows = "".join(f"{number},ann,{amount}\n" for number, amount in enumerate(amounts, 1))
        return self.write({"data/orders.csv": f"id,customer,amount\n{rows}"})

    def run_with(self, select=None, target=None, **variables):
        graph = pz_core.compile_project(self.root, variables, target=target)
        outcome = Outcome(pz_core.run(graph, select))
        assert outcome.status == "success", outcome.errors
        return outcome

    def query(self, sql, *flags):
        result = self.pz("query", sql, "--format", "json", *flags)
        assert result.exit_code == 0, result.output
        return [tuple(json.loads(line).values()) for line in result.stdout.splitlines()]

    def plan(self, *flags):
        """Each node's action, and the rest of its line."""
        lines = (line.split(maxsplit=2) for line in self.pz("plan", *flags).stdout.splitlines())
        return {node: (action, rest) for action, node, rest in lines}

    def stored(self, folder=""):
        found = (self.root / ".pz/store/v1" / folder).rglob("*")
        return sorted(path for path in found if path.is_file())

    def stored_bytes(self):
        return sum(path.stat().st_size for path in self.stored())


def ran(outcome):
    return {name for name, node in outcome.items() if not node.reused}


def warned(outcome):
    of_nodes = [warning for node in outcome.values() for warning in node.warnings]
    return [warning.code for warning in (*of_nodes, *outcome.events[-1].warnings)]
