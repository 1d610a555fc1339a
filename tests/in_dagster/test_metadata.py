"""What the UI is given."""

import re

import dagster as dg
import pytest
from hypothesis import assume, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pz_core import markdown
from pz_dagster import load_definitions
from support.dagster_runs import checks, failure, key, logged, materialize, materialized, specs
from support.increments import NEW_EVENTS
from support.projects import CONNECTIONS, READ_ORDERS, SETTINGS, into, ref, settings, sidecar

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def test_an_asset_is_described_with_no_opt_in(make):
    files = sidecar("a", tags=["fin ance"], owners=["team:data"], group="marts")
    project = make(files, a="-- All *orders*,\n-- as_is.\n" + into("t", READ_ORDERS))
    found = specs(load_definitions(project.root))
    assert RENDERER.render(found["a"].description) == "<p>All *orders*,\nas_is.</p>\n"
    html = RENDERER.render(found["a"].metadata["SQL"].value)
    assert html.startswith('<pre><code class="language-sql">INSERT')
    assert "source('raw', 'orders')" in html
    for name in ("a", "lake/t"):
        assert (found[name].group_name, *found[name].owners) == ("marts", "team:data")
        assert "fin_ance" in found[name].tags
    assert [found[name].kinds for name in ("raw/orders", "a")] == [{"csv"}, {"duckdb"}]
    [link] = found["lake/t"].metadata["dagster/code_references"].code_references
    assert (link.file_path, link.line_number) == (str(project.root / "pipelines/a.sql"), 3)


@pytest.mark.parametrize(
    ("change", "differs"),
    [
        ({"pipelines/other.sql": "select 2"}, False),
        ({"pipelines/a.sql": "select 2"}, True),
        ({"pipelines/thin.sql": "select 2"}, True),
        ({"macros/m.sql": "{% macro m() %}2{% endmacro %}"}, True),
        (settings(vars={"n": 2}), True),
    ],
)
def test_the_code_version_follows_all_that_makes_the_sql(make, change, differs):
    project = make(
        settings(vars={"n": 1})
        | sidecar("thin", materialization="ephemeral")
        | {"macros/m.sql": "{% macro m() %}1{% endmacro %}"},
        thin="select 1",
        a="select {{ m() }}, {{ var('n') }}, '{{ run_id }}' from {{ ref('thin') }}",
    )
    before = specs(load_definitions(project.root))["a"].code_version
    after = specs(load_definitions(project.write(change).root))["a"].code_version
    assert (before != after) == differs


def test_a_sources_data_version_changes_with_its_files(make):
    project = make(a=READ_ORDERS)

    def version():
        result = materialize(load_definitions(project.root), ["raw/orders"])
        return result.get_asset_materialization_events()[0].materialization.tags[
            "dagster/data_version"
        ]

    first, second = version(), version()
    project.write({"data/orders.csv": "id\n1\n"})
    assert first == second != version()


def test_a_materialization_has_schema_destination_preview_and_lineage(make):
    notes = [{"name": "customer", "redact": True}, {"name": "total", "description": "Euros."}]
    sql = 'select customer, sum(amount * id) as total, 1 as "One" from ({}) group by all'
    project = make(sidecar("b", columns=notes), a=READ_ORDERS, b=into("t", sql.format(ref("a"))))
    found = materialized(materialize(load_definitions(project.root)))
    assert [(c.name, c.description) for c in found["b"]["dagster/column_schema"].columns] == [
        ("customer", None),
        ("total", "Euros."),
        ("One", None),
    ]
    assert found["b"]["duration_seconds"] >= 0
    assert found["lake/t"]["dagster/uri"] == str(project.root / "out/t/t.csv")
    assert found["b"]["dagster/column_lineage"].deps_by_column == {
        "customer": [dg.TableColumnDep(key("a"), "customer")],
        "total": [dg.TableColumnDep(key("a"), "amount"), dg.TableColumnDep(key("a"), "id")],
    }
    assert "| ` total ` | ` a.amount `, ` a.id ` |" in found["b"]["column lineage"]
    assert all("***" in each["preview"] and "ann" not in each["preview"] for each in found.values())
    hidden = materialized(materialize(load_definitions(project.root, preview_rows=0)))
    assert not any("preview" in each for each in hidden.values())


def test_sql_that_lineage_cannot_follow_still_runs(make):
    project = make(
        a=READ_ORDERS, b="summarize " + ref("a"), c="pivot {{ ref('a') }} on id using count(*)"
    )
    assert len(materialized(materialize(load_definitions(project.root)))) == 4


def test_cell_text_stays_text(make):
    cells = ["![x](http://example.com/x.png)", "<img src=x>", "a|b\\|`c``", "**b**\n# h", "\\"]
    project = make(
        settings(vars={"cells": cells}), a="""select unnest({{ var('cells') }}) as "<b>|" """
    )
    preview = materialized(materialize(load_definitions(project.root)))["a"]["preview"]
    inline = [token.children for token in RENDERER.parse(preview) if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text", "code_inline"}
    shown = ["".join(child.content for child in children) for children in inline]
    assert shown == ["<b>|", *(cell.replace("\n", "↵") for cell in cells)]


def test_an_overview_has_the_address_and_all_the_sql(make, monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter2")
    erp = "erp: {connector: postgres, host: db, database: erp, user: me, password: '${PASSWORD}'}"
    custom = {"custom_sql": {"name": "odd", "sql": "from {{ this }} where id < 0"}}
    project = make(
        {"connections.yml": CONNECTIONS + erp}
        | sidecar("thin", materialization="ephemeral")
        | sidecar("a", checks=[custom]),
        thin=READ_ORDERS,
        a=into("public.t", ref("thin"), "erp"),
    )
    defs = load_definitions(project.root)
    found = specs(defs)
    assert found["raw/orders"].metadata["dagster/uri"] == str(project.root / "data/orders.csv")
    address = found["erp/public.t"].metadata["dagster/uri"]
    assert (address.endswith("public.t"), "hunter2" in address) == (True, False)
    assert READ_ORDERS in found["a"].metadata["SQL of thin"].value
    [check] = defs.assets[0].check_specs
    assert "where id < 0" in check.description


@pytest.mark.parametrize("text", ["R&D costs > 5% of a_b * 2 [net], #1 | ~3 C:\\data", "x < 3"])
def test_an_ordinary_description_has_no_escapes(make, text):
    project = make(sidecar("a", description=text), a="select 1")
    assert specs(load_definitions(project.root))["a"].description == text


@given(
    st.lists(st.sampled_from([*"\\`*_[]()<>|~#&!;:@/ a1", "\na", "amp", "http://a.b"]), max_size=9)
)
@hypothesis_settings(max_examples=1500)
def test_any_description_stays_text(pieces):
    text = " ".join("".join(pieces).strip().split(" "))
    tokens = RENDERER.parse(markdown.plain(text))
    assume(not re.search(r"^[*1]\S? |^\*$|^1\)| \n", text))  # A list reads as it was meant.
    assert {token.type for token in tokens} <= {"paragraph_open", "inline", "paragraph_close"}
    shown = [child for token in tokens for child in token.children or ()]
    assert "".join("\n" if c.type == "softbreak" else c.content for c in shown) == text


def test_folders_are_groups_only_if_asked(make):
    files = {"pipelines/my marts/eu/a.sql": into("t", READ_ORDERS), "pipelines/x/b.sql": ref("a")}
    project = make(files | sidecar("b", group="own"), c=ref("b"))

    def groups():
        return {
            name: spec.group_name for name, spec in specs(load_definitions(project.root)).items()
        }

    assert set(groups().values()) == {"test", "own"}
    project.write(settings(group_by_folder=True))
    folder = dict.fromkeys(["raw/orders", "a", "lake/t"], "my_marts_eu")
    assert groups() == folder | {"b": "own", "c": "test"}


@pytest.mark.parametrize(
    ("connection", "options"),
    [
        ("lake", {"format": "csv"}),
        ("lake", {"format": "parquet"}),
        ("duck", {}),
        ("lite", {"strategy": "merge", "keys": ["id"]}),
        ("delta", {}),
    ],
)
def test_an_incremental_sinks_row_count_is_its_tables(feed, connection, options):
    delta = "\ndelta: {connector: deltalake, root: delta}"
    feed.write({"connections.yml": feed.text("connections.yml") + delta})
    options = {"strategy": "append", "duplicates": "accept"} | options
    defs = load_definitions(feed.write(a=into("t", NEW_EVENTS, connection, **options)).root)
    counts = []
    for ids in ([1, 2], [3], []):
        feed.add(*ids)
        shown = materialized(materialize(defs))[f"{connection}/t"]
        counts.append((shown["dagster/row_count"], shown["rows in this load"]))
    assert counts == [(2, 2), (3, 1), (3, 0)]


def test_a_pipeline_alone_says_that_its_sink_was_not_written(make, instance):
    defs = load_definitions(make(a=into("t", READ_ORDERS)).root)
    result = materialize(defs, ["a"], instance=instance)
    assert materialized(result)["a"]["not written"] == "lake/t, since not selected"
    assert "Not written, since not selected: lake/t." in logged(instance, result)
    assert "not written" not in materialized(materialize(defs))["a"]


def test_project_yml_sets_the_preview_and_an_argument_overrides_it(make):
    project = make(settings(preview_rows=1), a=READ_ORDERS)
    assert "bob" not in materialized(materialize(load_definitions(project.root)))["a"]["preview"]
    defs = load_definitions(project.root, preview_rows=2)
    assert "bob" in materialized(materialize(defs))["a"]["preview"]


def test_a_mart_built_alone_from_new_data_has_a_new_version(make):
    project = make(a=into("t", READ_ORDERS))

    def version():
        [event] = materialize(
            load_definitions(project.root), ["a"]
        ).get_asset_materialization_events()
        return event.materialization.tags["dagster/data_version"]

    first, second = version(), version()
    project.write({"data/orders.csv": "id\n1\n"})
    assert first == second != version()


def test_a_blocking_check_that_was_not_selected_shows_why_it_held_a_sink_back(make, instance):
    small = {"expression": {"name": "small", "sql": "amount < 31", "blocking": True}}
    project = make(sidecar("a", checks=[small]), a=into("t", READ_ORDERS))
    defs = load_definitions(project.root)
    first = materialize(defs, instance=instance)
    project.write({"data/orders.csv": "id,amount\n1,99\n"})
    check = checks(materialize(defs, ["lake/t"], instance=instance))["small"]
    assert (check.passed, check.target_materialization_data.run_id) == (False, first.run_id)
    assert (check.metadata["violations"].value, "99" in check.metadata["samples"].value) == (
        1,
        True,
    )


def test_the_launchpad_shows_the_vars_as_written_and_only_a_changed_one_counts(make, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    written = "vars: {token: '${TOKEN}', rate: 1.10, limit: 1, passed: a, odd: [~, {env: X}]}"
    sql = "select length('{{ var('token') }}'), '{{ var('rate') }}/' || {{ var('limit') }}"
    project = make({"project.yml": SETTINGS + written}, a=into("t", sql))
    defs = load_definitions(project.root, vars={"passed": "hunter3"})
    shown = defs.assets[0].op.config_schema.as_field().default_value["vars"]
    assert shown == {"token": "${TOKEN}", "rate": 1.1, "limit": 1, "odd": [None, {"env": "X"}]}
    config = {"ops": {"pz_test": {"config": {"vars": shown | {"limit": 2}}}}}
    assert materialize(defs, run_config=config).success
    assert project.output("t/*.csv") == [(7, "1.10/2")]


def test_a_changed_var_that_still_names_a_variable_is_refused(make, monkeypatch):
    monkeypatch.setenv("WHO", "ann")
    project = make({"project.yml": SETTINGS + "vars: {who: ['${WHO}'], unset: null}"}, a="select 1")
    defs = load_definitions(project.root)
    assert materialize(defs).success
    config = {"ops": {"pz_test": {"config": {"vars": {"who": ["${WHO}", "bob"]}}}}}
    assert "still holds ${WHO}" in failure(materialize(defs, run_config=config))
