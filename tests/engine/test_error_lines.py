"""A SQL error points at the user's file and line, not at the compiled text."""

import pytest

from support.projects import READ_ORDERS, into, place, sidecar

MACRO = {"macros/m.sql": "{% macro many() %}\n1 as a,\n2 as b,\n3 as c,\n{% endmacro %}"}
EPHEMERAL = sidecar("base", materialization="ephemeral")
FROM = "from {{ ref('base') }}"

# The line marked `-- here` is the wrong one.
WRONG = {
    "plain": f"select id,\n  nope -- here\n{FROM}",
    "after a sink": "-- é€é€é€é€é€é€\n" + into("t", f"select id,\nnope, -- here\nid\n{FROM}"),
    "after a loop": "select\n{% for i in range(9) %}\n1,\n{% endfor %}\nnope -- here\n" + FROM,
    "in a loop": "select {% for c in ['id', 'no'] -%}\n{{ c }}, -- here\n{% endfor %}" + FROM,
    "after a macro": f"select {{{{ many() }}}}\nnope -- here\n{FROM}",
    "after a long call": "from {{ source('raw',\n'orders',\nformat: 'csv') }}\nwhere x -- here",
    "after a comment": f"{{# one\ntwo #}}\nselect id\n{FROM}\nwhere id > 0\nand nope -- here",
    "after a dead branch": f"{{% if false %}}\n\n\n{{% endif %}}select\nnope -- here\n{FROM}",
    "unknown function": f"select id,\nnope(id) -- here\n{FROM}",
    "at run time": f"select id,\namount,\ncustomer::int as n, -- here\n1 as one\n{FROM}",
    "join column": f"select 1\n{FROM} a\njoin {{{{ ref('base') }}}} b\nusing (nope) -- here",
}


def marked_line(sql):
    return sql[: sql.index("-- here")].count("\n") + 1


@pytest.mark.parametrize("files", [{}, EPHEMERAL], ids=["as written", "with an ephemeral"])
@pytest.mark.parametrize("sql", WRONG.values(), ids=list(WRONG))
def test_in_a_pipeline(make, sql, files):
    error = make(MACRO | files, base=READ_ORDERS, p=sql).attempt().error
    assert place(error) == ("PZ0501", "pipelines/p.sql", marked_line(sql))
    assert "LINE" not in error.message


@pytest.mark.parametrize("materialization", ["ephemeral", "view"])
@pytest.mark.parametrize("mistake", ["nope", "customer::int"])
def test_in_what_a_pipeline_reads(make, materialization, mistake):
    base = f"select id,\n\n{mistake} as n\nfrom {{{{ source('raw', 'orders') }}}}"
    project = make(
        sidecar("base", materialization=materialization), base=base, p=f"select n {FROM}"
    )
    assert place(project.attempt().error) == ("PZ0501", "pipelines/base.sql", 3)


def test_in_a_check(make):
    text = """\
        pipeline: base
        checks:
          - not_null: [nope]
          - custom_sql:
              name: c
              sql: |
                from {{ this }}
                where nope
        """
    errors = make({"pipelines/configs/b.yml": text}, base=READ_ORDERS).attempt().errors
    assert sorted(map(place, errors)) == [("PZ0501", "pipelines/configs/b.yml", n) for n in (3, 8)]


def test_a_readers_own_mistake_is_not_blamed_on_a_view(make):
    view = "select i, (i || 'x')::int as unread from range(3) t(i)"
    project = make(sidecar("base", materialization="view"), base=view, a=f"select nope {FROM}")
    assert project.attempt().error.file == "pipelines/a.sql"
