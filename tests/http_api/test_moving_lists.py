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


SHAPES = {
    "an id by another name, and a link that is signed anew": lambda n, call: {
        "orderId": n,
        "link": call,
    },
    "a nested id, and some links that are signed anew": lambda n, call: {
        "sys": {"id": n, "links": [f"{n}-{call}"] if n % 2 else []}
    },
    "an id, and one of the request": lambda n, call: {"id": n, "request_id": call},
    "a uuid that is new in each answer": lambda n, call: {"uuid": f"{call}-{n}"},
    "an id that neighbours share": lambda n, call: {"order_id": n // 2},
    "an id that two share across a page's end": lambda n, call: {"order_id": n - (n == 6)},
    "no id": lambda n, call: {},
}
BY_N = OLDEST_FIRST | {"columns": {"n": "int", "u": "int"}}


def remove_one(rows):
    del rows[1]


def add_a_late_one(rows):
    rows.insert(1, rows[0] | {"n": -1})


EVENTS = {
    "nothing": {},
    "a removal": {1: remove_one},
    "a removal before the second look": {2: remove_one},
    "a late row": {1: add_a_late_one},
}


def read_shaped(http, rows, shape, events):
    """`events` has what happens after a request, by its number."""

    def change():
        if event := events.get(len(http.api.calls)):
            event(rows)
        for row in rows:
            row.update(shape(row["n"], len(http.api.calls)))

    change()
    return [n for (n,) in http.read("n", **serve(http.api, rows, change) | BY_N)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize("tie", [1, 4, 99])
def test_records_of_any_shape_come_once(http, shape, event, tie):
    rows = [{"n": n, "u": n // tie} for n in range(12)]
    read = read_shaped(http, rows, SHAPES[shape], EVENTS[event])
    assert (read, http.stage.warnings) == (list(range(12)), [])


def test_a_record_that_may_be_a_changed_one_is_loaded_and_warned_of(http):
    rows = [{"n": n, "u": 1} for n in range(12)]
    read = read_shaped(http, rows, lambda n, call: {"order_id": 4}, {1: lambda rows: rows.pop(4)})
    assert read == list(range(12))
    assert ["cannot tell" in warning.message for warning in http.stage.warnings] == [True]


def test_a_lone_signed_link_with_no_id_is_warned_of_if_it_moves(http):
    rows = [{"n": n, "u": n} for n in range(12)]
    read_shaped(http, rows, lambda n, call: {"link": call if n == 5 else None}, {2: remove_one})
    assert ["cannot tell" in warning.message for warning in http.stage.warnings] == [True]


def test_a_report_is_known_by_its_ids_and_its_cursor_together(http):
    rows = [{"n": n, "u": n // 3} for n in range(12)]
    read = read_shaped(http, rows, lambda n, call: {"id": n % 3, "link": call}, {1: remove_one})
    assert (read, http.stage.warnings) == (list(range(12)), [])


def test_records_that_are_equal_are_all_kept_with_a_warning(http):
    rows = [{"n": n % 2, "u": 1} for n in range(12)]
    options = serve(http.api, rows, paging="a link with an offset") | BY_N
    assert len(http.read(**options)) == 12
    assert ["some are equal" in warning.message for warning in http.stage.warnings] == [True]


def test_records_that_late_rows_push_onto_the_next_page_come_once(http):
    rows = [{"n": n, "u": n} for n in range(12)]
    events = {1: add_a_late_one, 2: lambda rows: rows.insert(1, {"n": -2, "u": 0})}
    assert read_shaped(http, rows, SHAPES["no id"], events) == list(range(12))


@pytest.mark.parametrize(("length", "warnings"), [(4, 0), (12, 1)])
def test_a_row_that_changes_in_a_full_read_comes_once_or_is_warned_of(http, length, warnings):
    rows = [{"id": n, "u": f"2026-01-01T00:00:{n:02}Z"} for n in range(length)]

    def change():
        if len(http.api.calls) == 2:
            rows.append(rows.pop(1) | {"u": datetime.now(UTC).isoformat()})

    options = OLDEST_FIRST | {"columns": {"id": "int", "u": "timestamptz"}}
    read = http.read("id", **serve(http.api, rows, change), **options)
    assert (len(read) - length, len(http.stage.warnings)) == (warnings, warnings)


def test_a_page_number_in_a_links_path_is_known_for_one(http):
    http.api.on("/t", {"rows": rows_up_to(2), "next": "/t/page/2"})
    http.api.on("/t/page/2", {"rows": [{"u": 3}]})
    paging = {"strategy": "next_url", "pointer": "/next"}
    http.read(items="/rows", pagination=paging, **OLDEST_FIRST)
    assert [call.path for call in http.api.calls] == ["/t", "/t/page/2", "/t"]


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


def serve_a_tie(api, key, pages):
    """As ORDER BY with LIMIT can give: the same for one page, and another order for the next."""
    api.on("/t", lambda call: [{key: n, "u": 1} for n in pages[int(call.query["page"]) - 1]])
    return {"pagination": {"strategy": "page"}} | OLDEST_FIRST


REPEATS = [
    [[1, 2, 3], [3, 5, 6], []],
    [[1, 2, 3], [5, 1, 6], []],
    [[1, 2, 3], [4, 5, 6], [8, 2], []],
]


@pytest.mark.parametrize("pages", REPEATS)
def test_a_tie_in_another_order_for_each_page_fails_the_read(http, pages):
    assert "no fixed order" in http.refused(**serve_a_tie(http.api, "id", pages)).message


@pytest.mark.parametrize("pages", REPEATS)
def test_such_a_tie_is_warned_of_if_the_records_have_no_id(http, pages):
    http.read(**serve_a_tie(http.api, "n", pages) | BY_N)
    assert ["no fixed order" in warning.message for warning in http.stage.warnings] == [True]


@pytest.mark.parametrize("key", ["id", "n"])
def test_a_slip_that_cuts_a_tie_with_no_fixed_order_fails_the_read(http, key):
    """1 is removed, and both pages then take 5 for theirs, so that 4 is on neither."""
    answers = [[1, 2, 3], [5, 6], [2, 3, 5], [5, 6]]
    http.api.on("/t", *([{key: n, "u": 4 if n == 5 else n} for n in page] for page in answers))
    options = {"pagination": {"strategy": "page"}} | OLDEST_FIRST
    assert "no fixed order" in http.refused(**options).message


def test_an_id_that_repeats_in_a_tie_with_other_values_is_kept_and_warned_of(http):
    """They may be two lines of one order, or one record with its `row_number`."""
    rows = [{"n": n, "u": 1} for n in range(12)]
    assert read_shaped(http, rows, lambda n, call: {"id": n - (n == 5)}, {}) == list(range(12))
    assert ["share an id" in warning.message for warning in http.stage.warnings] == [True]


def test_a_page_that_is_read_again_is_not_to_come_from_a_cache(http):
    http.read(**serve(http.api, rows_up_to(3)) | OLDEST_FIRST)
    assert [call.headers.get("cache-control") for call in http.api.calls] == [
        None,
        None,
        "no-cache",
    ]


@pytest.mark.parametrize(
    ("paging", "link"),
    [
        ({"strategy": "next_url", "pointer": "/next"}, "/t?from=1767225600"),
        ({"strategy": "next_url", "pointer": "/next"}, "/t?from_id=2"),
        ({"strategy": "next_url", "pointer": "/next"}, "/t?after=x&per_page=2"),
        ({"strategy": "cursor", "pointer": "/rows/-1/id", "param": "at", "has_more": "/more"}, ""),
    ],
)
def test_a_link_that_includes_the_last_record_is_no_place(http, paging, link):
    rows = rows_up_to(4)
    first = {"rows": rows[1:3], "next": link, "more": True}
    http.api.on("/t", first, {"rows": rows[2:], "more": False})
    assert http.read("id", items="/rows", pagination=paging, **OLDEST_FIRST) == [(1,), (2,), (3,)]
    assert len(http.api.calls) == 2


@pytest.mark.parametrize(
    ("changes", "pages"),
    [
        ({}, "1 2 1 3 2 4 3"),
        ({"asked": {"bounds": Bounds(column="u", lower=7)}}, "1 2 3 2 4 3"),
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


@pytest.mark.parametrize(("first", "last"), [(3, 6), (3, 8), (8, 11), (8, 30)])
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
