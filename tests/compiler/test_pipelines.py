"""Files, names, edges, sinks and the body."""

import pytest

from support.projects import READ_ORDERS, into, place, ref, sidecar

SINK = "{{ sink('lake', 'a', format: 'csv') }}"
OTHER_SINK = "{{ sink('lake', 'b', format: 'csv') }}"


def test_each_sql_file_is_a_pipeline_named_by_its_stem(make):
    project = make(
        {
            "pipelines/deep/er/inner.sql": "select 1",
            "pipelines/configs/aside.sql": "not a pipeline",
            "pipelines/notes.txt": "nor this",
            "pipelines/.#outer.sql": "nor an editor's lock",
        },
        outer=ref("inner"),
    )
    assert list(project.compile().nodes) == ["inner", "outer"]
    assert project.rows("outer") == [(1,)]


@pytest.mark.parametrize(
    ("stem", "rename"),
    [("01_load", "load_01"), ("my-file", "my_file"), ("a b.c", "a_b_c"), ("12", "pipeline_12")],
)
def test_a_bad_name_gets_a_usable_rename(make, stem, rename):
    problem = make({f"pipelines/{stem}.sql": "select 1"}).problem()
    assert place(problem) == ("PZ0136", f"pipelines/{stem}.sql", 1)
    assert problem.hint.endswith(f" {rename}.sql")


def test_reserved_words_are_legal_names(make):
    project = make(
        sidecar("select", checks=[{"unique": ["x"]}]),
        order="select 1 as x",
        select=into("group", ref("order")),
    )
    project.run()
    assert project.output("group/group.csv") == [(1,)]


def test_names_equal_but_for_case_clash(make):
    problem = make({"pipelines/sub/Totals.sql": "select 1"}, totals="select 2").problem()
    assert problem.code == "PZ0110"
    assert {problem.file, problem.message.split()[-1]} == {
        "pipelines/sub/Totals.sql",
        "pipelines/totals.sql",
    }


def test_only_an_ephemeral_may_be_named_like_a_source(make):
    project = make(src_raw__orders=READ_ORDERS, a=ref("src_raw__orders"))
    assert place(project.problem()) == ("PZ0230", "pipelines/src_raw__orders.sql", 1)
    project.write(sidecar("src_raw__orders", materialization="ephemeral"))
    assert len(project.rows("a")) == 3


@pytest.mark.parametrize(
    ("sql", "upstream"),
    [
        (ref("a"), ("a",)),
        ("select 1 {% if false %} from {{ ref('a') }} {% endif %}", ()),
        ("select * from staging.a", ()),
        ("select 1 -- {{ ref('a') }}", ("a",)),
        ("select 1 /* {{ source('raw', 'orders') }} */", ("src_raw__orders",)),
        ("select 1 {# {{ ref('a') }} #}", ()),
    ],
)
def test_edges_come_only_from_calls_that_fire(make, sql, upstream):
    assert make(a="select 1", b=sql).compile().nodes["b"].upstream == upstream


def test_an_unknown_ref_names_the_nearest(make):
    problem = make(orders="select 1", b="select *\nfrom {{ ref('ordrs') }}").problem()
    assert place(problem) == ("PZ0201", "pipelines/b.sql", 2)
    assert "'orders'" in problem.hint


def test_a_stale_ref_in_a_comment_shows_how_to_switch_it_off(make):
    problem = make(a="select 1\n-- was {{ ref('retired') }}").problem()
    assert place(problem) == ("PZ0201", "pipelines/a.sql", 2)
    assert "{# ... #}" in problem.hint


def test_a_cycle_shows_its_path(make):
    problem = make(a="\n" + ref("b"), b=ref("c"), c=ref("a")).problem()
    assert place(problem) == ("PZ0202", "pipelines/a.sql", 2)
    assert problem.message.endswith("a -> b -> c -> a")
    assert make(a=ref("a"), b="select 1").problem().message.endswith("a -> a")


@pytest.mark.parametrize(
    ("prefix", "sinks"),
    [
        (f"INSERT INTO {SINK}", ["lake.a"]),
        (f"-- why\n/* é */ insert\n  Into{SINK}", ["lake.a"]),
        (f"INSERT INTO [ {SINK}, {OTHER_SINK} ] -- two", ["lake.a", "lake.b"]),
        (f"INSERT INTO[{SINK},\n{OTHER_SINK}]", ["lake.a", "lake.b"]),
    ],
)
def test_the_sink_prefix_is_stripped_and_the_pipeline_can_be_reffed(make, prefix, sinks):
    project = make(p=f"{prefix}\n(select 7 as x)", q=ref("p"))
    graph = project.compile()
    assert "insert" not in graph.nodes["p"].query.shown.lower()
    assert [node.name for node in graph.nodes.values() if node.kind == "SinkWrite"] == sinks
    project.run()
    assert project.output("*/*.csv") == [(7,)] * len(sinks)
    assert project.rows("q") == [(7,)]


BROKEN = {
    "sink over two lines": ("\nINSERT INTO {{ sink('lake',\n'a') }} select 1", "PZ0104", 2),
    "sink in the query": (f"select 1\nfrom {SINK}", "PZ0208", 2),
    "sink in a comment": (f"\n-- INSERT INTO {SINK}\nselect 1", "PZ0208", 2),
    "sink after a WITH": (f"with a as (select 1)\ninsert into {SINK} from a", "PZ0208", 2),
    "two inserts": (f"insert into {SINK}\ninsert into {OTHER_SINK} select 1", "PZ0208", 2),
    "one sink twice": (f"insert into [{SINK},\n{SINK}] select 1", "PZ0208", 2),
    "sink that is not shown": ("{% set s = sink('lake', 'a') %}select 1", "PZ0208", 1),
    "second statement": ("select 1;\n\nselect 2", "PZ0401", 3),
    "no query": ("-- first\ndrop table x", "PZ0401", 2),
    "a plain insert": ("insert into t select 1", "PZ0401", 1),
    "a table made from a pivot": ("create table x as pivot t on a", "PZ0401", 1),
    "empty": ("-- nothing\n", "PZ0401", 1),
    "a sink alone": (f"insert into {SINK};", "PZ0401", 1),
    "unbalanced": ("select 1) union (select 2", "PZ0401", 1),
    "syntax": ("select 'é€é€é€',\n  2\nfrom from t", "PZ0401", 3),
    "unknown connection": ("\nfrom {{ source('rwa', 'orders') }}", "PZ0203", 2),
}


@pytest.mark.parametrize(("sql", "code", "line"), BROKEN.values(), ids=list(BROKEN))
def test_a_broken_pipeline_points_at_its_line(make, sql, code, line):
    assert place(make(p=sql).problem()) == (code, "pipelines/p.sql", line)


def test_a_long_sink_call_is_offered_connections_yml(make):
    assert "connections.yml" in make(p=BROKEN["sink over two lines"][0]).problem().hint


def test_two_pipelines_cannot_share_a_sink(make):
    problem = make(a=into("t", "select 1"), b=into("t", "select 2")).problem()
    assert place(problem) == ("PZ0206", "pipelines/b.sql", 1)
    assert "pipelines/a.sql:1" in problem.message


def test_an_intermediate_is_staged_and_warns_only_if_nothing_refs_it(make):
    project = make(
        sidecar("idle", checks=[{"row_count": {"min": 1}}]),
        used="select 1",
        idle="select 2",
        out=into("t", ref("used")),
    )
    assert list(map(place, project.compile().warnings)) == [("PZ0223", "pipelines/idle.sql", 1)]
    assert project.rows("idle") == [(2,)]


QUERIES = {
    "from first": ("from range(2)", [(0,), (1,)]),
    "values": ("values (1, 'a')", [(1, "a")]),
    "qualify": ("from range(3) t(i) qualify row_number() over (order by i desc) = 1", [(2,)]),
    "pivot": ("pivot (select 'a' as k, 1 as v) on k using sum(v)", [(1,)]),
    "union": ("select 1 union all select 2 order by 1 desc", [(2,), (1,)]),
    "describe": ("describe select 1 as a", [("a", "INTEGER", "YES", None, None, None)]),
    "final comment": ("select 1 -- done", [(1,)]),
    "final semicolon": ("select 1;", [(1,)]),
    "both": ("select 1 ; -- done\n", [(1,)]),
    "semicolon in a comment": ("select /* a; b */ 1", [(1,)]),
    "semicolon in a string": ("select ';'", [(";",)]),
}


@pytest.mark.parametrize("materialization", ["table", "view", "ephemeral"])
@pytest.mark.parametrize(("sql", "rows"), QUERIES.values(), ids=list(QUERIES))
def test_any_query_works_in_any_materialization(make, materialization, sql, rows):
    project = make(sidecar("a", materialization=materialization), a=sql, b=ref("a"))
    assert project.rows("b") == rows


@pytest.mark.parametrize(("sql", "rows"), QUERIES.values(), ids=list(QUERIES))
def test_any_query_works_as_a_custom_check(make, sql, rows):
    project = make(sidecar("a", checks=[{"custom_sql": {"name": "c", "sql": sql}}]), a="select 1")
    assert project.attempt()["check_a_c"].rows == len(rows)


def test_a_query_cannot_change_another_relation(make):
    project = make(a="select 1", b="with d as (delete from {{ ref('a') }} returning *) from d")
    assert project.attempt().having("failed") == {"b"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_and_crlf_change_nothing(make, encoding):
    def saved(text):
        return text.replace("\n", "\r\n").encode(encoding)

    project = make(
        {
            "project.yml": saved("name: test\nversion: 1\nvars:\n  city: Málaga\n"),
            "pipelines/a.sql": saved(into("t", "select '{{ var('city') }}\n' as c -- end\n")),
            "pipelines/configs/a.yml": saved("pipeline: a\ntags: x\n"),
        }
    )
    assert project.compile().nodes["a"].tags == ("x",)
    assert project.rows("a") == [("Málaga\n",)]


def test_a_file_in_another_encoding_is_refused_at_its_line(make):
    problem = make({"pipelines/a.sql": "select\n'Málaga'".encode("cp1252")}).problem()
    assert place(problem) == ("PZ0102", "pipelines/a.sql", 2)
