"""What is imported has the meaning that it had. One project holds all the cases."""

from hashlib import md5

import pytest
import yaml

pytestmark = pytest.mark.xdist_group("dbt_carried")

TABLES = """
create schema raw;
create table raw.items as from (values
    (1, 'a', 10, null), (2, 'b', null, null), (3, 'b', 30, 'x')) t(id, kind, amount, code);
alter table raw.items add column shelf varchar default '01';
alter table raw.items add column price decimal(10, 2) default 1.5;
"""
ITEMS = "{{ ref('items') }}"


def key(text):
    return md5(text.encode()).hexdigest()


# Each is an expression over the items, and its values in the order of their ids.
EXPRESSIONS = {
    "{{ dbt_utils.generate_surrogate_key(['kind', 'amount']) }}": [
        key("a-10"),
        key("b-_dbt_utils_surrogate_key_null_"),
        key("b-30"),
    ],
    "{{ dbt_utils.safe_divide('amount', 'id - 1') }}": [None, None, 15],
    "{{ dbt_utils.safe_add(['amount', 'id']) }}": [11, 2, 33],
    "{{ dbt_utils.safe_subtract(['amount', 'id']) }}": [9, -2, 27],
    "{{ dbt_utils.pivot('kind', ['b'], alias=false) }} over (order by id)": [0, 1, 2],
    "kind in {{ var('kinds') }}": [True, False, False],
    "'{{ var('postcode') }} {{ var('tiny') }} {{ var('flag') }}'": ["1e3 0.5 True"] * 3,
    "'{{ var('sizes')['big'] }}{{ var('absent', '!') }}{{ env_var('PZ_NO_SUCH', 7) }}'": ["9!7"]
    * 3,
    "'{{ target.name }}.{{ target['schema'] }}.{{ project_name }}'": ["dev.main.shop"] * 3,
    "{{ between('id', 2, 3) }}": [False, True, True],
    "{{ _halved('id') }}": [0.5, 1, 1.5],
    "{{ tools.shout('kind') }}": ["A", "B", "B"],
    "{{ dbt.length('kind') }}": [100] * 3,
    "cast(id as {{ api.Column.translate_type('string') }})": ["1", "2", "3"],
    "{{ 1 if should_full_refresh() else 0 }}": [0] * 3,
    "{% if execute %}{{ log('hello') }}1{% endif %}": [1] * 3,
    "'{% raw %}{{ x }}{% endraw %}'": ["{{ x }}"] * 3,
}
SELECTED = ",\n".join(f"{each} as c{number}" for number, each in enumerate(EXPRESSIONS))

QUERIES = {
    "renamed": (
        "select {{ dbt_utils.star(ref('items'), 'i', ['CODE', 'amount', 'shelf', 'price'], "
        "prefix='x_') }} "
        f"from {ITEMS} as i join {ITEMS} using (id) where id = 1",
        [{"x_id": 1, "x_kind": "a"}],
    ),
    "spine": (
        "select count(*) as n, max(date_month)::varchar as last from ("
        """{{ dbt_utils.date_spine('month', "date '2026-01-01'", "date '2026-04-01'") }})""",
        [{"n": 3, "last": "2026-03-01 00:00:00"}],
    ),
    "pivoted": (
        f"select {{{{ dbt_utils.pivot('kind', ['a', \"it's\"], suffix='_n') }}}} from {ITEMS}",
        [{"a_n": 1, "it's_n": 0}],
    ),
    "latest": (
        "select id from ({{ dbt_utils.deduplicate(ref('items'), 'kind', 'id desc') }}) "
        "{{ dbt_utils.group_by(1) }} order by 1",
        [{"id": 1}, {"id": 3}],
    ),
    "both": (
        "{{ dbt_utils.union_relations([ref('items'), ref('codes')], ['id'], where='id = 1') }}",
        [
            {"_dbt_source_relation": '"shop"."main"."items"', "id": 1},
            {"_dbt_source_relation": '"shop"."lists"."codes"', "id": 1},
        ],
    ),
}

# Each test of the items, and whether their rows break it.
TESTS = [
    ("unique: {column_name: code}", False),
    ("unique: {column_name: kind}", True),
    ("unique: {column_name: kind, config: {where: id < 3}}", False),
    ("not_null: {column_name: amount}", True),
    ("not_null: {column_name: 'coalesce(amount, id)'}", False),
    ("not_null: {column_name: code, warn_if: '> 2'}", False),
    ("not_null: {column_name: code, config: {warn_if: '> 1', limit: 1}}", False),
    ("not_null: {column_name: code, config: {warn_if: '= 3', fail_calc: sum(id)}}", True),
    ("accepted_values: {column_name: kind, values: [a]}", True),
    ("accepted_values: {column_name: id, values: [1, 1 + 1, 3], quote: no}", False),
    ("accepted_values: {column_name: shelf, values: [1, 2], quote: no}", False),
    ("accepted_values: {column_name: price, values: [1.501, 2]}", False),
    ("relationships: {column_name: id, to: ref('codes'), field: id}", True),
    ("{test_name: odd, column_name: id}", True),
    ("dbt_utils.expression_is_true: {expression: amount > 5}", False),
    (
        "dbt_utils.expression_is_true: {column_name: id, expression: \"> {{ var('tiny') * 2 }}\"}",
        True,
    ),
    ("dbt_utils.unique_combination_of_columns: {combination_of_columns: [kind, code]}", False),
    ("dbt_utils.accepted_range: {column_name: id, min_value: 1, max_value: 3}", False),
    ("dbt_utils.accepted_range: {column_name: id, min_value: 1, inclusive: false}", True),
    ("dbt_utils.not_accepted_values: {column_name: kind, values: [b]}", True),
    ("dbt_utils.not_empty_string: {column_name: code}", False),
    ("dbt_utils.at_least_one: {column_name: code, group_by_columns: [kind]}", True),
    ("dbt_utils.not_constant: {column_name: code}", True),
    ("dbt_utils.not_null_proportion: {column_name: amount, at_least: 0.6}", False),
    ("dbt_utils.recency: {field: \"date '2001-01-01'\", datepart: day, interval: 1}", True),
    ("dbt_utils.equal_rowcount: {compare_model: ref('codes')}", True),
    ("dbt_utils.fewer_rows_than: {compare_model: ref('codes')}", True),
]
LISTED_TESTS = "".join(f"\n      - {test}" for test, _ in TESTS)

ITEMS_SQL = """\
-- Größe: as the till has it.
select   *   {# every column #}
  from {{ source('till', 'items') }}
"""
LOG = """
{{ config(materialized='incremental') }}
select id from {{ ref('guarded') }}
{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
"""
FILES = {
    "dbt_project.yml": b"""\xef\xbb\xbfname: shop\r
profile: shop\r
vars: {kinds: [a, c], postcode: '1e3', tiny: 0.50, flag: yes, sizes: {big: 9}}\r
models: {+materialized: view, +materialized: ephemeral, shop: {items: {+tags: core}}}\r
seeds: {+schema: lists}\r
tests: {shop: {+severity: warn}}\r
""",
    ".dbtignore": "scratch/\n",
    "models/scratch/broken.sql": "{% if",
    "seeds/codes.csv": b"\xef\xbb\xbfid,label,n\r\n1,\xc3\x84,1_000\r\n2,,2\r\n",
    "macros/all.sql": """
        {% set ignored_by_dbt = ref('nothing') %}
        {% macro generate_schema_name(custom, node) %}{{ custom or target.schema }}{% endmacro %}
        {% macro between(x, start, end) %}{{ x }} between {{ start }} and {{ end }}{% endmacro %}
        {% macro _halved(x) %}{{ return(x ~ ' / 2') }}{% endmacro %}
        {% macro duckdb__length(x) %}100{% endmacro %}
    """,
    "tests/generic/odd.sql": """
        {% test odd(model, column_name) %}
        {{ config(severity='warn') }} select * from {{ model }} where {{ column_name }} % 2 = 0
        {% endtest %}
    """,
    "dbt_packages/tools/dbt_project.yml": "name: tools",
    "dbt_packages/tools/macros/m.sql": "{% macro shout(x) %}upper({{ x }}){% endmacro %}",
    "models/items.sql": ("\ufeff" + ITEMS_SQL).replace("\n", "\r\n").encode(),
    "models/configs/2nd-try.sql": f"select id, {SELECTED} from {ITEMS}",
    "models/results.sql": "{{ config(materialized='table') }} select\n"
    + "".join(f"(select list(t) from {{{{ ref('{name}') }}}} t) as {name},\n" for name in QUERIES)
    + "(select list(t order by id) from {{ ref('2nd-try') }} t) as expressions",
    **{f"models/{name}.sql": query for name, (query, _) in QUERIES.items()},
    "models/guarded.sql": f"{{{{ config(materialized='table') }}}} select * from {ITEMS}",
    "models/log.sql": LOG,
    "models/recent.sql": LOG.replace("max(id)", "max(id) - {{ var('back', 2) }}"),
    "models/checked_log.sql": LOG.replace("guarded", "items"),
    "models/later_log.sql": LOG.replace("guarded", "checked_log"),
    "models/schema.yml": f"""
sources:
  - {{name: till, schema: raw, tables: [{{name: items}}]}}
models:
  - name: guarded
    columns: [{{name: id, tests: [not_null: {{severity: error}}]}}]
  - name: checked_log
    tests: [dbt_utils.expression_is_true: {{expression: id < 4, name: low, severity: error}}]
  - name: items
    config: {{materialized: table, tags: [daily]}}
    description: "It's: # no comment"
    data_tests:{LISTED_TESTS}
""",
}


@pytest.fixture(scope="module")
def imported(import_dbt, tmp_path_factory):
    return import_dbt(tmp_path_factory.mktemp("carried"), FILES, TABLES)


@pytest.fixture(scope="module")
def outcome(imported):
    return imported.project.run()


def test_nothing_is_left_out_or_written_out(imported):
    assert [
        note for note in imported.notes if note[0] == "PZ0702" or "written out" in note[3]
    ] == []


def test_expressions_have_dbts_values(imported, outcome):
    [(rows,)] = imported.query("select expressions from results")
    found = {each: [row[f"c{number}"] for row in rows] for number, each in enumerate(EXPRESSIONS)}
    assert found == EXPRESSIONS


def test_macros_that_give_queries_have_dbts_rows(imported, outcome):
    [found] = imported.query("select * exclude (expressions) from results")
    assert list(found) == [rows for _, rows in QUERIES.values()]


def test_each_test_finds_what_it_found_in_dbt(imported, outcome):
    graph = imported.project.compile()
    checks = [node for name, node in graph.nodes.items() if name.startswith("check_items_")]
    in_order = sorted(checks, key=lambda check: check.location)
    broken = [outcome[check.name].rows > 0 for check in in_order]
    assert list(zip(dict(TESTS), broken, strict=True)) == TESTS


def test_the_sql_keeps_its_comments_and_layout(imported):
    sink, _, rest = imported.project.text("pipelines/items.sql").partition("\n")
    assert "'main.items'" in sink
    assert rest == ITEMS_SQL.replace("'items'", "'raw.items'")
    sidecar = yaml.safe_load(imported.project.text("pipelines/configs/items.yml"))
    assert (sidecar["tags"], sidecar["description"]) == (["core", "daily"], "It's: # no comment")


def test_a_seed_goes_to_the_schema_that_the_projects_macro_gives(imported, outcome):
    assert imported.query("from lists.codes") == [(1, "Ä", 1000), (2, None, 2)]


def test_a_lookback_may_be_a_var(imported):
    bound = "{{ watermark('warehouse', 'main.guarded') }} - {{ var('back', 2) }}"
    assert bound in imported.project.text("pipelines/recent__load.sql")


def test_the_project_has_the_files_of_any_new_one(imported):
    assert 'location_name: "shop"' in imported.project.text("workspace.yaml")
    assert {"definitions.py", ".gitignore", "schemas/sidecar.json"} < set(
        imported.project.files("")
    )


def test_a_failed_test_holds_back_what_is_below_it(imported, outcome):
    imported.change("insert into raw.items (id, kind, amount) values (null, 'c', 1), (4, 'c', 1)")
    failed = imported.project.attempt("source:* warehouse.main.items guarded *log *log__load")
    assert failed.having("failed") == {"check_guarded_not_null_id", "check_checked_log_low"}
    greatest = [f"(select max(id) from {name})" for name in ("log", "checked_log", "later_log")]
    assert imported.query(f"select {', '.join(greatest)}") == [(3, 4, 3)]
