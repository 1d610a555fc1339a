import pytest

from support.projects import READ_ORDERS, into, place, ref, sidecar

EPHEMERAL = sidecar("lim", materialization="ephemeral")
LIM = "{{ ref('lim') }}"


def test_it_has_no_node_and_its_consumers_take_its_dependencies(make):
    graph = make(EPHEMERAL, lim=READ_ORDERS, a=ref("lim"), b=ref("lim")).compile()
    assert {name: node.upstream for name, node in graph.nodes.items()} == {
        "src_raw__orders": (),
        "a": ("src_raw__orders",),
        "b": ("src_raw__orders",),
    }


CONSUMERS = {
    "recursive, two refs": (
        f"with recursive n(i) as (select 1 union all select i + 1 from n, {LIM} where i < top) "
        f"select i, top from n, {LIM} order by i",
        [(1, 3), (2, 3), (3, 3)],
    ),
    "own CTE of that name": (f"with lim as (select top * 2 as t from {LIM}) from lim", [(6,)]),
    "set operation": (f"from {LIM} union all from {LIM}", [(3,), (3,)]),
    "parenthesized": (f"(with x as (from {LIM}) from x)", [(3,)]),
    "pivot without IN": (
        f"with x as (select 'k' k, * from {LIM}) pivot x on k using sum(top)",
        [(3,)],
    ),
    "summarize": (f"select max from (summarize from {LIM})", [("3",)]),
    "describe": (f"describe from {LIM}", [("top", "INTEGER", "YES", None, None, None)]),
    "exact literals": (
        f"select 1.10::varchar, 'it''s', e'a\\nb' from {LIM}",
        [("1.10", "it's", "a\nb")],
    ),
}


@pytest.mark.parametrize(("sql", "rows"), CONSUMERS.values(), ids=list(CONSUMERS))
def test_it_is_inlined_once(make, sql, rows):
    project = make(EPHEMERAL, lim="select 3 as top", a=sql)
    assert project.compile().nodes["a"].query.shown.count("__pz_cte__lim AS") == 1
    assert project.rows("a") == rows


def test_the_compiled_sql_is_duckdbs_rendering_with_the_ephemeral_first(make):
    project = make(
        EPHEMERAL, lim="select 3 as top -- x", a=f"with own as (from {LIM}) /* y */ from own"
    )
    project.pz("compile")
    compiled = project.text(".pz/target/compiled/a.sql")
    assert compiled.startswith("WITH __pz_cte__lim AS (SELECT 3 AS top), own AS (SELECT * FROM")
    assert "--" not in compiled
    assert "/*" not in compiled
    assert project.files(".pz/target/compiled") == [".pz/target/compiled/a.sql"]


def test_a_check_can_ref_one(make):
    check = {"custom_sql": {"name": "c", "sql": f"from {{{{ this }}}}, {LIM}"}}
    project = make(EPHEMERAL | sidecar("a", checks=[check]), lim=READ_ORDERS, a="select 1")
    assert project.attempt()["check_a_c"].rows == 3


def test_what_it_may_not_do(make):
    project = make(
        sidecar("lim", materialization="ephemeral", checks=[{"unique": ["x"]}])
        | sidecar("inner", materialization="ephemeral"),
        inner="select 1 as x",
        lim=into("t", ref("inner")),
        a=ref("lim"),
    )
    assert list(map(place, project.problems())) == [
        ("PZ0205", "pipelines/configs/lim.yml", 4),
        ("PZ0208", "pipelines/lim.sql", 1),
        ("PZ0204", "pipelines/lim.sql", 2),
    ]
