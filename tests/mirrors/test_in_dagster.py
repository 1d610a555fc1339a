"""The project of `pz init --template postgres`, under its sensor."""

import duckdb
import pytest
from click.testing import CliRunner

from pz_core.cli import main
from support.dagster_runs import Daemon, materialized
from support.projects import Project

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("postgres")]

SOURCE = "erp/public.orders"


def counts(metadata):
    kinds = ("fetched", "inserted", "updated", "deleted", "in all")
    return tuple(metadata.get(f"rows {kind}") for kind in kinds)


@pytest.mark.parametrize("mode", ["mirror", "cdc"])
def test_a_change_starts_one_run_which_shows_its_counts(
    tmp_path, postgres_place, monkeypatch, mode
):
    CliRunner().invoke(main, ["init", str(tmp_path / "shop"), "--template", "postgres"])
    project, erp = Project(tmp_path / "shop"), postgres_place
    for key, value in erp.connection.items():
        monkeypatch.setenv(f"ERP_{key.upper()}", str(value))
    connections = project.text("connections.yml").replace("mode: mirror", f"mode: {mode}")
    project.write({"connections.yml": connections})
    erp.sql(project.text("sample_orders.sql"), "create publication pz_erp for table orders")
    assert project.compile().warnings == ()

    with Daemon(project) as daemon:
        assert counts(materialized(daemon.launch(daemon.settle()))[SOURCE]) == (4, 4, 0, 0, 4)
        assert daemon.settle() is None
        erp.sql("update orders set amount = 1 where id = 1", "delete from orders where id = 2")
        shown = materialized(daemon.launch(daemon.settle()))
        assert daemon.settle() is None

    assert counts(shown[SOURCE]) == (1, 0, 1, 1, 3)
    assert counts(shown["warehouse/customer_totals"]) == (None, 0, 1, 1, 2)
    assert counts(shown["warehouse/order_history"]) == (None, 0, 1, 1, 5)
    assert ("WAL held, in bytes" in shown[SOURCE]) == (mode == "cdc")
    totals = "select customer, count(*), sum(amount) from orders group by 1 order by 1"
    with duckdb.connect(project.root / "out/warehouse.duckdb") as db:
        assert db.execute("from customer_totals order by 1").fetchall() == erp.sql(totals)
