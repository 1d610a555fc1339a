import io

import pyarrow.parquet as pq
import pytest

from pz_dagster import load_definitions
from support.dagster_runs import materialize, materialized
from support.manual import files_in
from support.projects import REPO

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("postgres")]


def refund(number, order):
    return {
        "refund_id": number,
        "order_id": order,
        "amount": 1.5,
        "updated_at": f"2026-01-0{number}T10:00:00",
    }


def test_the_walk_through_runs_under_dagster(make, postgres_place, http_api, bucket, monkeypatch):
    erp, s3 = postgres_place, bucket.s3_connection()
    http_api.token, http_api.page_size = "a-bearer-token", 2
    variables = {f"ERP_{key.upper()}": value for key, value in erp.connection.items()} | {
        "PAYMENTS_URL": http_api.url,
        "PAYMENTS_TOKEN": http_api.token,
        "ARCHIVE_ROOT": s3["root"],
        "ARCHIVE_ENDPOINT": s3["endpoint"],
        "ARCHIVE_SSL": "false",
        "ARCHIVE_KEY": s3["access_key"],
        "ARCHIVE_SECRET": s3["secret_key"],
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    erp.sql(
        "create table orders (order_id int primary key, status text, total numeric)",
        "insert into orders values (1, 'NEW', 10), (2, 'NEW', 20)",
    )
    http_api.add("refunds", *(refund(number, 1) for number in (1, 2, 3)))
    project = make(dict(files_in(REPO / "docs/walk-through.md")))
    assert project.pz("validate", "--connect").exit_code == 0
    defs = load_definitions(project.root)
    assert materialize(defs).success

    erp.sql("update orders set status = 'PAID' where order_id = 2")
    http_api.add("refunds", refund(4, 2))
    shown = materialized(materialize(defs))
    assert shown["erp/public.orders"]["rows fetched"] == 1
    assert shown["payments/refunds"]["dagster/row_count"] == 1
    assert erp.sql("select * from reporting.totals order by 1") == [("new", 10), ("paid", 20)]
    archived = (pq.read_table(io.BytesIO(bucket.get(key)))["refund_id"] for key in bucket.keys())  # noqa: SIM118
    assert sorted(number for column in archived for number in column.to_pylist()) == [1, 2, 3, 4]
    for secret in (erp.secret, http_api.token, s3["secret_key"]):
        assert secret.encode() not in project.artifacts() + str(shown).encode()
