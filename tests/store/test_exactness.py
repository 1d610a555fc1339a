"""A stored result is what was built: every type, every value, and the order of the rows."""

import pytest

from support.projects import DB, into, ref
from support.stores import ran

ALL_TYPES = [row[0] for row in DB.execute("describe from test_all_types()").fetchall()]
ODD = [
    "unnest(['-0.0', '0.0', 'nan', '-inf', '5e-324']::double[])",
    "unnest(['-0.0', '0.0', 'nan', '0.1']::float[])",
    "unnest([date 'infinity', date '-infinity'])",
    "unnest([timestamptz 'infinity', timestamptz '2020-01-01 00:00:00.000001+05'])",
    "unnest([interval 1 month, interval 30 day])",
    "unnest(['', null, 'NULL', chr(0), '🦆'])",
    "unnest([1::variant, '1'::variant])",
    "'{\"a\":  1.10}'::json",
    "null",
    "[]",
    "time '24:00:00'",
]


def described(rows):
    return f"select typeof(v) || ' ' || coalesce(v::varchar, 'none') as text from ({rows})"


def test_every_type_comes_back_as_it_was(storing):
    queries = [f'select "{name}" as v from test_all_types()' for name in ALL_TYPES]
    queries += [f"select {value} as v" for value in ODD]
    storing.write(**{f"p{number}": query for number, query in enumerate(queries)}).run()
    each = [f"select {n} as n, * from ({described(ref(f'p{n}'))})" for n in range(len(queries))]
    assert ran(storing.write(every=" union all ".join(each)).run()) == {"every"}
    found = storing.query("from every")
    for number, query in enumerate(queries):
        expected = [text for (text,) in DB.execute(described(query)).fetchall()]
        assert [text for n, text in found if n == number] == expected, query


def test_compression_changes_no_value_of_a_large_result(storing):
    """Odd values are scattered among plain ones, and the last column has only minus zero."""
    odd = "['-0.0', 'nan', '-inf', '5e-324', null][range % 1000]"
    values = f"coalesce({odd}, (range / 100)::varchar)"
    columns = [f"{values}::double", f"{values}::float", f"{odd}::double", "'-0.0'::double"]
    rows = f"select ({', '.join(columns)})::varchar as expected, {', '.join(columns)}"
    storing.write(a=f"{rows} from range(300000)").run()
    differing = "select count(*) from a where expected != (#2, #3, #4, #5)::varchar"
    assert storing.query(differing) == [(0,)]


@pytest.mark.parametrize("size", [3000, 400_000], ids=["small", "large"])
def test_rows_keep_their_order_and_names_their_spelling(storing, size):
    rows = f'select range as "Id; é", -0.0::double * (range % 2 - 1) as "a""b" from range({size})'
    storing.write(a=f"{rows} order by hash(range)").run()
    storing.write(b=into("t", ref("a"))).run()
    stored = storing.text("out/t/t.csv")
    storing.configure("off").run()
    assert stored == storing.text("out/t/t.csv")


def test_a_collation_holds(storing):
    storing.write(a="select unnest(['a', 'A']) collate nocase as v").run()
    storing.write(b="select count(*) from {{ ref('a') }} where v = 'a'").run()
    assert storing.query("from b") == [(2,)]


LOOKALIKES = [
    ("select 0.0::double", "select '-0.0'::double"),
    ("select interval 1 month", "select interval 30 day"),
    ("select null::varchar", "select ''"),
    ("select 'a;', 'b'", "select 'a', ';b'"),
    ("select 1, 23", "select 12, 3"),
    ("select [null::varchar]", "select ['NULL']"),
    ("select ['a, b']", "select ['a', 'b']"),
    ("select 1::variant", "select '1'::variant"),
    ("select 1::integer", "select 1::bigint"),
    ("select 'a'", "select 'a' collate nocase"),
    ("values (1), (2)", "values (2), (1)"),
    ("values (null::int)", "values (null::int), (null)"),
    ("values (1), (1), (2)", "values (2), (2), (2)"),
]


def test_rows_that_only_look_alike_are_two_versions(storing):
    def versions(side):
        with DB.cursor() as db:
            db.execute(f"attach '{storing.root}/d.duckdb' as d")
            for number, pair in enumerate(LOOKALIKES):
                db.execute(f"create or replace table d.t{number} as from ({pair[side]}) as t(a)")
                if number in (3, 4):
                    db.execute(
                        f"create or replace table d.t{number} as from ({pair[side]}) t(a, b)"
                    )
            db.execute("detach d")
        outcome = storing.run()
        return [outcome[f"src_duck__t{n}"].data_version for n in range(len(LOOKALIKES))]

    storing.write({"connections.yml": "duck: {connector: duckdb, path: d.duckdb}"})
    storing.write(
        **{f"p{n}": f"from {{{{ source('duck', 't{n}') }}}}" for n in range(len(LOOKALIKES))}
    )
    pairs = zip(LOOKALIKES, versions(0), versions(1), strict=True)
    assert [pair for pair, one, other in pairs if one == other] == []
