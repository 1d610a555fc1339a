"""Where the sources are read, and where the tables go."""

import yaml

FILES = {
    "profiles.yml": None,
    "macros/source.sql": "{% macro source(a, b) %}"
    "{{ return(builtins.source(a, b).include(database=false)) }}{% endmacro %}",
    "models/orders.sql": "select * from {{ source('erp', 'orders') }}",
    "models/sources.yml": "sources: [{name: erp, tables: [{name: orders}]}]",
}
OF_POSTGRES = {
    "models/odd.sql": """\
        with days as (
            select generate_series(1, 3) as n,
                count(*),
                1 as {{ 'Total' }}
        ), named(a) as (select 2 from generate_series(1, 2))
        select * from days, named where exists (select 3)
        union all select 4, 5, 6, 7
    """
}
PROFILES = """\
other: {outputs: {dev: {password: "{{ env_var('OTHER_PASSWORD', 'hunter2') }}"}}}
shop:
  target: "{{ env_var('STAGE', 'server') }}"
  outputs:
    server:
      type: postgres
      host: "{{ env_var('DB_HOST', 'db.example.invalid') }}"
      port: "{{ env_var('DB_PORT') | int }}"
      user: loader
      password: hunter2
      dbname: erp
      schema: analytics
    cloud: {type: snowflake, account: x, password: hunter2, database: dw, schema: marts}
"""


def test_postgres_tables_go_beside_dbts_and_the_password_stays_behind(import_dbt, tmp_path):
    files = FILES | OF_POSTGRES | {"../.dbt/profiles.yml": PROFILES}
    imported = import_dbt(tmp_path, files, DB_HOST="hunter2")
    server = {
        "connector": "postgres",
        "host": "${DB_HOST:-db.example.invalid}",
        "port": "${DB_PORT}",
        "database": "erp",
        "user": "loader",
        "password": "${WAREHOUSE_PASSWORD}",
    }
    assert yaml.safe_load(imported.project.text("connections.yml")) == dict.fromkeys(
        ["erp", "warehouse"], server
    )
    assert "warehouse.pz_analytics.orders" in imported.project.compile().nodes
    assert "hunter2" not in imported.all_text()
    assert "OTHER_PASSWORD" not in imported.all_text()
    assert "set DB_PORT, WAREHOUSE_PASSWORD" in imported.result.output
    file = str(tmp_path / ".dbt/profiles.yml")
    assert "written for postgres" in imported.notes_at(file, 6)[0][1]
    assert "char(n)" in imported.notes_at(file, 6)[0][1]
    odd = [(line, text) for _, name, line, text in imported.notes if name == "models/odd.sql"]
    assert [(line, text[:26]) for line, text in odd if "view" not in text] == [
        (1, "Postgres put Total in lowe"),
        (2, "generate_series() gave row"),
        (3, "a column with no alias is "),
    ]
    assert "'cloud' is not imported" in imported.notes_at(file, 13)[0][1]


def test_another_adapters_tables_go_to_a_file(import_dbt, tmp_path):
    imported = import_dbt(
        tmp_path,
        FILES | {"../settings/profiles.yml": PROFILES},
        DBT_PROFILES_DIR=str(tmp_path / "settings"),
        DBT_TARGET="cloud",
    )
    assert yaml.safe_load(imported.project.text("connections.yml")) == {
        "erp": {"connector": "duckdb", "path": "data/erp.duckdb"},
        "warehouse": {"connector": "duckdb", "path": "out/warehouse.duckdb"},
    }
    assert "'marts.orders'" in imported.project.text("pipelines/orders.sql")
    assert "{{ source('erp', 'erp.orders') }}" in imported.project.text("pipelines/orders.sql")
    assert "written for snowflake" in imported.result.output
    assert "cannot reach the source erp" in imported.notes_at("models/sources.yml", 1)[0][1]
    assert "hunter2" not in imported.all_text()
