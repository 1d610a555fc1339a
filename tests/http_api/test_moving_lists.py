"""Lists that change between two requests, and pages that are asked for by their place."""

from datetime import UTC, datetime
from itertools import count
from random import Random

import pytest

from pz_core.connectors.api import Bounds, Increment
from support.increments import merging
from support.projects import into

pytestmark = pytest.mark.server

SIZE = 5
OLDEST_FIRST = {"columns": {"id": "int", "u": "int"}, "cursor": "u", "cursor_order": "asc"}
PAGINGS = {
    "page": {"strategy": "page"},
    "offset": {"strategy": "offset"},
    "a link with an offset": {"strategy": "next_url", "pointer": "/link"},
    "a token that is an offset": {"strategy": "cursor", "pointer": "/token", "param": "at_row"},
}


def serve(api, rows, change=lambda: None, paging="page"):
    """`change` is called after each request. Returns the options that read the list."""

    def answer(call):
        start = int(call.query.get("offset") or call.query.get("at_row") or 0)
        start += SIZE * (int(call.query.get("page", 1)) - 1)
        body = {"rows": [dict(row) for row in rows[start : start + SIZE]]}
        if start + SIZE < len(rows):
            body |= {"link": f"/t?at_row={start + SIZE}", "token": start + SIZE}
        change()
        return body

    api.on("/t", answer)
    return {"items": "/rows", "pagination": PAGINGS[paging]}


def rows_up_to(end):
    return [{"id": n, "u": n} for n in range(end)]


@pytest.mark.parametrize("paging", PAGINGS)
@pytest.mark.parametrize("seed", range(8))
def test_every_row_that_stays_as_it_is_comes_once(http, paging, seed):
    random, clock = Random(seed), count(100)
    cursors = sorted(random.choices(range(random.choice([3, 99])), k=40))
    rows = [{"id": n, "u": u} for n, u in enumerate(cursors)]

    def change():
        for _ in range(random.choice([0, 1, 1]) if len(http.api.calls) < 14 else 0):
            row = rows.pop(random.randrange(len(rows)))
            if random.random() < 0.5:
                rows.append(row | {"u": next(clock)})

    read = http.read(**serve(http.api, rows, change, paging), **OLDEST_FIRST)
    assert len(set(read)) == len(read)
    assert {(row["id"], row["u"]) for row in rows if row["u"] < 100} <= set(read)


def test_a_list_that_moves_by_a_whole_page_fails_the_read(http):
    rows = rows_up_to(30)

    def change():
        if len(http.api.calls) == 3:
            del rows[:SIZE]

    options = serve(http.api, rows, change) | OLDEST_FIRST
    assert "had none of its records" in http.refused(**options).message


def test_a_first_page_whose_rows_have_all_gone_is_read_anew(http):
    rows = rows_up_to(12)

    def change():
        if len(http.api.calls) == 1:
            del rows[:SIZE]

    options = serve(http.api, rows, change) | OLDEST_FIRST
    assert http.read("id", **options) == [(n,) for n in range(12)]


def test_ties_in_no_fixed_order_fail_the_read(http):
    rows, random = [{"id": n, "u": 1} for n in range(8)], Random(0)
    options = serve(http.api, rows, lambda: random.shuffle(rows)) | OLDEST_FIRST
    assert "in another order each time" in http.refused(**options).message


@pytest.mark.parametrize(
    ("changes", "pages"),
    [
        ({}, "1 2 1 3 2 4"),
        ({"asked": {"bounds": Bounds(column="u", lower=7)}}, "1 2 3 2 4"),
        ({"partial": "accept"}, "1 2 3 4"),
        ({"cursor_order": None}, "1 2 3 4"),
    ],
)
def test_a_page_is_read_again_only_where_a_wanted_row_could_slip(http, changes, pages):
    http.read(**serve(http.api, rows_up_to(12)) | OLDEST_FIRST | changes)
    assert [call.query["page"] for call in http.api.calls] == pages.split()


def test_a_token_is_trusted_although_the_query_has_a_page_size(http):
    http.api.on("/t", {"rows": rows_up_to(2), "next": "/t?per_page=2&c=a"}, {"rows": [{"u": 3}]})
    paging = {"strategy": "next_url", "pointer": "/next"}
    http.read(items="/rows", query={"per_page": 2}, pagination=paging, **OLDEST_FIRST)
    assert len(http.api.calls) == 2


@pytest.mark.parametrize(("first", "last"), [(3, 6), (8, 11), (8, 30)])
def test_an_incremental_read_gets_the_rows_that_fill_a_short_page_behind_it(http, first, last):
    rows = rows_up_to(first)

    def grow():
        if len(http.api.calls) == first // SIZE + 1:
            rows[:] = rows_up_to(last)

    options = serve(http.api, rows, grow)
    assert http.ids(asked={"increment": Increment(cursor="u")}, **options) == list(range(last))


def test_a_record_that_is_pushed_onto_the_next_page_is_read_once(http):
    http.api.on("/t", [{"id": 5}, {"id": 4}], [{"id": 4}, {"id": 3}], [])
    assert http.ids(pagination={"strategy": "page"}) == [5, 4, 3]
    http.api.on("/t", [{"n": 5}, {"n": 4}], [{"n": 4}, {"n": 3}], [])
    assert len(http.read(pagination={"strategy": "page"})) == 4, "with no id, it may be another"
    http.api.on("/t", [{"id": 4, "views": 1}], [{"id": 4, "views": 2}], [])
    assert (http.ids(pagination={"strategy": "page"}), len(http.stage.warnings)) == ([4, 4], 1)


def test_a_row_that_changes_behind_the_read_is_not_lost_if_other_sql_reads_all(
    http_trial, http_api
):
    rows = [{"id": n, "u": "2026-01-01T00:00:00Z"} for n in range(8)]

    def change():
        if len(http_api.calls) == 1:
            for row in rows[0], rows[7]:
                row["u"] = datetime.now(UTC).isoformat()

    options = serve(http_api, rows, change)
    source = http_trial.source(columns={"id": "int", "u": "timestamptz"}, **options)
    new = f"from {source} where u > {{{{ watermark('it', 't') }}}}"
    http_trial.connect(also={"duck": {"connector": "duckdb", "path": "out.duckdb"}})
    http_trial.write(r=merging("copy", new), total=into("total", f"select count(*) from {source}"))
    assert "will load 1 row" in http_trial.run()["src_it__t"].notices[0]
    assert http_trial.output("total/*.csv") == [(8,)]
    assert [http_trial.run()["duck.copy"].rows for _ in range(2)] == [2, 0]
