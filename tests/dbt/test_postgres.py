"""A project that was on Postgres runs there, beside the tables of dbt."""

import pytest
import yaml

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("postgres")]

FILES = {
    "models/sources.yml": "sources: [{name: erp, schema: public, tables: [{name: orders}]}]",
    "models/placed.sql": "select * from {{ source('erp', 'orders') }}",
    "models/log.sql": """
        {{ config(materialized='incremental', unique_key='OrderId') }}
        select id, id as OrderId, 'OrderId' Label, 1 as "Kept" from {{ ref('placed') }}
        {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
    """,
    "snapshots/versions.yml": """
        snapshots:
          - name: versions
            relation: ref('placed')
            config: {unique_key: id * 10, strategy: timestamp, updated_at: day}
    """,
}


def test_it_takes_over_a_history_and_leaves_dbts_tables(
    import_dbt, tmp_path, postgres_place, monkeypatch
):
    server = postgres_place.connection
    output = {key: server[key] for key in ("host", "port", "user", "password", "database")}
    profile = {"target": "a", "outputs": {"a": output | {"type": "postgres", "schema": "dw"}}}
    imported = import_dbt(tmp_path, FILES | {"profiles.yml": yaml.safe_dump({"shop": profile})})
    assert server["password"] not in imported.all_text()
    monkeypatch.setenv("WAREHOUSE_PASSWORD", server["password"])
    postgres_place.sql(
        "create table orders as select 1 as id, date '2026-01-02' as day",
        "create schema dw; create table dw.placed as select 'of dbt' as owner",
        "create table dw.versions as select 1 as id, day, 'x' as dbt_scd_id, day as dbt_updated_at,"
        " day as dbt_valid_from, null::date as dbt_valid_to"
        " from (select date '2026-01-01' as day) as versions",
        imported.project.text("histories/versions.sql"),
    )

    imported.project.run()
    postgres_place.sql("delete from orders; insert into orders values (2, '2026-01-03')")
    imported.project.run()

    assert postgres_place.sql('select orderid, label, "Kept" from pz_dw.log order by 1') == [
        (1, "OrderId", 1),
        (2, "OrderId", 1),
    ]
    days = "extract(day from dbt_valid_from)::int, extract(day from dbt_valid_to)::int"
    versions = postgres_place.sql(f"select id, {days} from pz_dw.versions order by 1, 2")
    assert versions == [(1, 1, 2), (1, 2, None), (2, 3, None)]
    assert postgres_place.sql("select * from dw.placed") == [("of dbt",)]
