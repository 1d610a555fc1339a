"""What cannot be carried over is listed by file and line, and the rest still runs."""

import pytest
import yaml

pytestmark = pytest.mark.xdist_group("dbt_listed")

LEFT_OUT, DIFFERS, DROPPED = "PZ0702", "PZ0703", "PZ0704"
BASE = "{{ ref('base') }}"
FILTER = "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"


def incremental(query, settings=""):
    return f"{{{{ config(materialized='incremental', {settings}) }}}}\n{query}"


# A model's name, its SQL, and the line and some words of the reason why it is left out.
REFUSED = {
    "asks": ("select 1,\n{{ run_query('select 2') }}", 2, "uses run_query"),
    "below": ("select * from {{ ref('asks') }}", 1, "needs the model asks"),
    "far_below": ("select * from {{ ref('below') }}", 1, "needs the model below"),
    "column_list": (
        "select\n\n{{ columns_of(ref('base')) }}",
        3,
        "adapter.get_columns_in_relation",
    ),
    "no_package": ("select {{ dbt_date.today() }}", 1, "'dbt_date' is undefined"),
    "no_stand_in": ("{{ dbt_utils.unpivot(ref('base')) }}", 1, "dbt_utils.unpivot"),
    "clock": ("select '{{ modules.datetime.date.today() }}'", 1, "modules.datetime"),
    "no_var": ("select {{ var('day') }}", 1, "'day' has no value"),
    "foreign": ("select * from {{ ref('other', 'orders') }}", 1, "package other"),
    "by_name": ("select *\nfrom staging.base", 2, "table staging.base"),
    "own_table": ("select * from {{ this }}", 1, "own_table with no ref()"),
    "function": ("select 1,\n  iff(true, 1, 2)", 2, "no function iff"),
    "dialect": ("select 1\nunion all\nselect top 5 id from t", 3, "cannot parse"),
    "wide_star": (
        f"select {{{{ dbt_utils.star(ref('base')) }}}} from {BASE}, range(2)",
        1,
        "another table",
    ),
    "wide_columns": (
        "select {{ dbt_utils.star(ref('base'), 'r', prefix='x') }} from (select 1) as r",
        1,
        "another table",
    ),
    "custom": ("\n{{ config(materialized='cube') }} select 1", 2, "materialization cube"),
    "off": ("{{ config(enabled=false) }} select 1", 1, "disabled"),
    "maybe": ("{{ config(enabled=env_var('N') == 'a') }} select 1", 1, "with no default"),
    "maybe_not": (
        "{% if env_var('N') != 'a' %}{{ config(enabled=false) }}{% endif %} select 1",
        1,
        "with no default",
    ),
    "of_env": ("{{ config(alias=env_var('ALIAS')) }} select 1", 1, "variable ALIAS"),
    "baked_env": ("select {{ pair(env_var('N'))[0] }}", 1, "depends on env_var"),
    "partial": (incremental("select 1 as id", "merge_update_columns=['a']"), 1, "merge_update"),
    "odd_key": (incremental("select 1 as id", "unique_key='id + 1'"), 1, "no column"),
    "precious": (incremental(f"select 1 as id {FILTER}", "full_refresh=false"), 1, "forbids"),
    "remote": ("select * from {{ source('lake', 'remote') }}", 1, "lake.remote"),
    "keyed_below": (
        incremental(f"select id from {{{{ ref('asks') }}}} {FILTER}", "unique_key='id'"),
        1,
        "needs the model asks",
    ),
    "view_below": (
        "{{ config(materialized='view', post_hook='vacuum') }} select * from {{ ref('asks') }}",
        1,
        "needs the model asks",
    ),
    "loop": ("select * from {{ ref('loop') }}", 1, "pz refuses it"),
}
SECRET_VARS = {
    "api_token": "hunter2-a",
    "db": {"password": "hunter2-b"},
    "apiToken": "hunter2-c",
    "clientSecret": "hunter2-d",
    "secrets": ["hunter2-e", "hunter2-f"],
    "api_keys": {"a": "hunter2-g"},
    "pii_salt": 123456789011,
    "password_of_db": 1234,
    "hashsalt": "hunter2-h",
    "stripe_key": "sk_live_hunter2",
    "header": "Bearer hunter2-i",
    "slack_webhook": "https://example.invalid/hunter2",
}
PLAIN_VARS = {
    "factor": 2,
    "words": {2: "two"},
    "token_symbol": "ETH",
    "tokens": ["ETH", "USDC"],
    "first_pass": "2024-01-01",
    "max_tokens": 500,
    "token_decimals": 18,
    "use_salt": True,
    "partition_key": "day",
}
FILES = {
    **{f"models/{name}.sql": sql for name, (sql, _, _) in REFUSED.items()},
    "dbt_project.yml": """\
        name: shop
        profile: shop
        on-run-start: ["create schema audit"]
        vars: VARS
        models:
          +materialized: ephemeral
          +grants: {select: [reporter]}
          shop:
            base: {+materialized: view, +post-hook: "delete from {{ this }}"}
            last: {+materialized: "{{ 'table' if target.name == 'dev' else 'view' }}"}
    """.replace("VARS", repr(SECRET_VARS | PLAIN_VARS)),
    "packages.yml": "packages:\n  - git: https://u:hunter2-git@example.invalid/x.git\n",
    "analyses/idea.sql": "select 1",
    "macros/all.sql": """\
        {% macro columns_of(table) %}{{ adapter.get_columns_in_relation(table) }}{% endmacro %}
        {% macro pair(n) %}{{ return([n, n]) }}{% endmacro %}
        {% macro key() %}{{ env_var('SIGNING_KEY', 'hunter2-default') }}{% endmacro %}
        {% macro duckdb__create_table_as(a, b, c) %}{% endmacro %}
    """,
    "models/base.sql": "select 1 as id, 5 as day",
    "models/by_day.sql": incremental(
        f"select day from {BASE}\n{FILTER.replace('id', 'day')}",
        "on_schema_change='sync_all_columns'",
    ),
    "models/by_id.sql": incremental(
        f"select id from {BASE}\n{FILTER}", "unique_key='id', on_schema_change='append_new_columns'"
    ),
    "models/script.py": "def model(dbt, session):\n    return dbt.ref('base')\n",
    "models/baked.sql": "select {{ pair(var('factor'))[1] }} as id, "
    "'{{ '{{' ~ var('words')[2] }}' as text",
    "models/totals.sql": incremental(f"select sum(id) as id from {BASE}\n{FILTER}"),
    "models/joined.sql": incremental(
        f"select id from {BASE} join {{{{ ref('baked') }}}} using (id)\n{FILTER}", "unique_key='id'"
    ),
    "models/last.sql": "{% if target.name == 'prod' %}{{ config(enabled=false) }}{% endif %}"
    "select * from {{ ref('baked') }}",
    "seeds/ragged.csv": "a,b\n1,2\n3\n",
    "seeds/gaps.csv": 'a,b\n1,"1,200"\n,\n',
    "snapshots/s.sql": """\
        {% snapshot tombstones %}
        {{ config(unique_key='id', strategy='check', check_cols='all',
                  hard_deletes='new_record') }} select 1 as id
        {% endsnapshot %}
    """,
    "tests/of_asks.sql": "select * from {{ ref('asks') }} join {{ ref('base') }} using (id)",
    "tests/guessed.sql": "{{ config(severity='warn' if env_var('N') == 'a' else 'error') }}"
    f"select * from {BASE} where false",
    "tests/of_nothing.sql": "select 1 where false",
    "models/schema.yml": """\
        exposures: [{name: dashboard}]
        sources:
          - name: lake
            tables:
              - {name: remote, meta: {external_location: "s3://bucket/x.parquet"}}
              - {name: unread, columns: [{name: id, tests: [not_null]}]}
        models:
          - name: base
            colums: [{name: id}]
            tests:
              - dbt_expectations.expect_table_to_exist
              - dbt_utils.equal_rowcount: {compare_model: ref('last'), group_by_columns: [id]}
              - dbt_utils.expression_is_true: {expression: "id >"}
              - not_null: {column_name: id, config: {store_failures: true}}
        unit_tests:
          - {name: mocked, model: last, overrides: {macros: {pair: 1}}, expect: {rows: []}}
          - {name: malformed, model: last, expect: {rows: [1]}}
          - {name: fixed, model: baked, overrides: {vars: {factor: 3}}, expect: {rows: []}}
    """,
}
LISTED = [
    *((f"models/{name}.sql", line, LEFT_OUT, words) for name, (_, line, words) in REFUSED.items()),
    ("dbt_project.yml", 3, DIFFERS, "`on-run-start` is not run"),
    ("dbt_project.yml", 4, DIFFERS, "'api_token' looks like a secret"),
    ("dbt_project.yml", 7, DROPPED, "`grants`"),
    ("dbt_project.yml", 9, DIFFERS, "`post-hook` is not run"),
    ("dbt_project.yml", 10, DIFFERS, "is now fixed"),
    ("packages.yml", 2, DROPPED, "not imported"),
    ("analyses/idea.sql", 1, DROPPED, "analysis"),
    ("macros/all.sql", 1, DROPPED, "columns_of is not carried over"),
    ("macros/all.sql", 2, DROPPED, "return()"),
    ("macros/all.sql", 3, DIFFERS, "SIGNING_KEY looks like a secret"),
    ("macros/all.sql", 4, DIFFERS, "replaces a step of dbt's own"),
    ("models/base.sql", 1, DIFFERS, "view is now a table"),
    ("models/script.py", 1, LEFT_OUT, "Python"),
    ("models/baked.sql", 1, DIFFERS, "vars no longer change it"),
    ("models/totals.sql", 3, DIFFERS, "rebuilt in each run"),
    ("models/joined.sql", 1, DIFFERS, "starts anew"),
    ("models/joined.sql", 3, DIFFERS, "has no increments"),
    ("models/by_day.sql", 1, DIFFERS, "loses or retypes a column"),
    ("models/by_id.sql", 1, DIFFERS, "keeps its old value"),
    ("models/by_id.sql", 3, DIFFERS, "has one on day of the model base"),
    ("models/by_id.sql", 3, DIFFERS, "has no increments"),
    ("seeds/ragged.csv", 3, LEFT_OUT, "1 values, not 2"),
    ("seeds/gaps.csv", 1, DIFFERS, "'b' has numbers with a separator"),
    ("seeds/gaps.csv", 3, DIFFERS, "passes over a row"),
    ("snapshots/s.sql", 3, LEFT_OUT, "no row for a delete"),
    ("models/last.sql", 1, DIFFERS, "is now fixed"),
    ("tests/guessed.sql", 1, DIFFERS, "has no default"),
    ("tests/of_nothing.sql", 1, LEFT_OUT, "reads no model"),
    ("tests/of_asks.sql", 1, LEFT_OUT, "needs the model asks"),
    ("models/schema.yml", 1, DROPPED, "`exposures`"),
    ("models/schema.yml", 5, LEFT_OUT, "not on this machine"),
    ("models/schema.yml", 6, LEFT_OUT, "nothing reads the source lake.unread"),
    ("models/schema.yml", 9, DROPPED, "`colums`"),
    ("models/schema.yml", 11, LEFT_OUT, "is not known"),
    ("models/schema.yml", 12, LEFT_OUT, "group_by_columns"),
    ("models/schema.yml", 13, LEFT_OUT, "pz refuses it"),
    ("models/schema.yml", 14, DROPPED, "`store_failures`"),
    ("models/schema.yml", 16, LEFT_OUT, "override the macro pair"),
    ("models/schema.yml", 17, LEFT_OUT, "a row must be a map"),
    ("models/schema.yml", 18, LEFT_OUT, "no longer asks for"),
]


@pytest.fixture(scope="module")
def imported(import_dbt, tmp_path_factory):
    environment = {"ALIAS": "hunter2-alias", "N": "hunter2-number"}
    return import_dbt(tmp_path_factory.mktemp("listed"), FILES, **environment)


def test_each_is_listed_at_its_line(imported):
    report = imported.project.text("IMPORT.md")
    missing = [
        (file, line, words, imported.notes_at(file, line))
        for file, line, code, words in LISTED
        if not any(code == found and words in text for found, text in imported.notes_at(file, line))
        or f"`{file}:{line}`" not in report
    ]
    assert missing == []


def test_what_is_left_out_is_listed_once_and_not_as_carried_over(imported):
    report = imported.project.text("IMPORT.md")
    assert [name for name in REFUSED if report.count(f"`models/{name}.sql:") != 1] == []


def test_what_is_left_out_is_kept_to_be_mended(imported):
    kept = set(imported.project.files("left_out"))
    assert kept >= {f"left_out/pipelines/{name}.sql" for name in REFUSED}
    assert {"left_out/pipelines/script.py", "left_out/seeds/ragged.csv"} < kept
    assert "{{ run_query('select 2') }}" in imported.project.text("left_out/pipelines/asks.sql")


def test_no_secret_is_copied_or_shown(imported):
    assert "hunter2" not in imported.all_text()
    copied = yaml.safe_load(imported.project.text("project.yml"))["vars"]
    assert copied == PLAIN_VARS | {"target_name": "dev"}
    assert "set SECRETS_2 in" in imported.project.text("IMPORT.md")
    assert "Look through the `vars`" in imported.project.text("IMPORT.md")


def test_the_rest_validates_and_runs(imported):
    validated = imported.project.pz("validate")
    assert validated.exit_code == 0, validated.output
    imported.project.run()
    assert imported.query("from last") == [(2, "{{two")]
    assert imported.query("from totals") == [(1,)]
    assert imported.query("from by_day, by_id") == [(5, 1)]
    assert "watermark(" in imported.project.text("pipelines/by_day__load.sql")
