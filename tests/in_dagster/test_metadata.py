"""What the UI is given."""

import dagster as dg
import pytest
from markdown_it import MarkdownIt

from pz_dagster import load_definitions
from support.dagster_runs import key, materialize, materialized, specs
from support.projects import READ_ORDERS, into, ref, settings, sidecar

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def test_an_asset_is_described_with_no_opt_in(make):
    files = sidecar("a", tags=["fin ance"], owners=["team:data"], group="marts")
    project = make(files, a="-- All *orders*,\n-- as_is.\n" + into("t", READ_ORDERS))
    found = specs(load_definitions(project.root))
    html = RENDERER.render(found["a"].description)
    assert html.startswith('<p>All *orders*,\nas_is.</p>\n<pre><code class="language-sql">INSERT')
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
