"""A project with one of the user's own assets between two of its pipelines."""

import shutil

import dagster as dg
import duckdb
import pyarrow as pa

from pz_dagster import PzProject, load_definitions
from support.dagster_runs import key, materialize, with_assets
from support.projects import CONNECTIONS, READ_ORDERS, into
from support.stores import Storing

SCORES = "{{ source('py', 'scores') }}"
SUM_OF_COPY = "select sum(amount) from {{ source('made', 'copy') }}"
DAILY = {"every": "day", "start": "2026-01-01"}


@dg.asset(io_manager_key="pz_io")
def scores(features: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    return features.project("id, amount * 2 as score")


def returning(value, **options):
    """`scores` with no input. A function is given the step's context."""

    @dg.asset(name="scores", io_manager_key="pz_io", **options)
    def asset(context):
        return value(context) if callable(value) else value

    return asset


def taking(
    annotation=pa.Table, name="features", *, then=lambda rows: rows, metadata=None, **options
):
    """An asset named `taker`, and the list that gets what it is given."""
    given = []

    @dg.asset(ins={"rows": dg.AssetIn(name.split("/"), metadata=metadata)}, **options)
    def taker(rows: annotation) -> None:
        given.append(then(rows))

    return taker, given


def by_way_of_a_file(make, then=lambda: None):
    """A project, and Python that copies its sink to a file which one of its sources reads."""
    entity = "made: {connector: localfiles, root: made, entities: {copy: {deps: copier}}}"
    project = make(
        {"connections.yml": CONNECTIONS + entity, "made/copy.csv": "amount\n0\n"},
        a=into("a", READ_ORDERS),
        b=into("b", SUM_OF_COPY, strategy="append"),
    )

    @dg.asset(deps=[key("lake/a")])
    def copier():
        shutil.copy(PzProject(project.root).address("lake.a"), project.root / "made/copy.csv")
        then()

    return project, copier


class WithPython(Storing):
    def __init__(self, root):
        super().__init__(root)
        self.write(
            {"connections.yml": CONNECTIONS + "py: {connector: dagster}\n"},
            features=READ_ORDERS,
            mart=into("mart", f"select sum(score) as total from {SCORES}"),
        )

    def definitions(self, *assets, **options):
        return with_assets(load_definitions(self.root, **options), *assets)

    def materialize(self, *assets, selection=None, **options):
        return materialize(self.definitions(*assets), selection, **options)

    def total(self):
        [(total,)] = self.output("mart/*.csv")
        return total
