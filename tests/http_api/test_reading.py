"""Pages, columns and bounds of a read from an API."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from pz_core.connectors.api import Bounds
from support.increments import appending
from support.projects import sidecar
from support.servers.http_api import Reply

pytestmark = pytest.mark.server


def page(*ids, headers=None, **rest):
    return Reply({"rows": [{"id": n} for n in ids], **rest}, headers=headers or {})


NEXT_URL = {"strategy": "next_url", "pointer": "/@odata.nextLink"}
CURSOR = {"strategy": "cursor", "pointer": "/next", "param": "after"}
LINKS = '</t?p=9>; rel="last"; title="a, b", </t?p=2,3>; rel="next prefetch"'
WALKS = {
    "link": (
        {"strategy": "link_header"},
        [page(1, 2, headers={"Link": LINKS}), page(3)],
        ["", "p=2,3"],
    ),
    "odata": (NEXT_URL, [page(1, 2, **{"@odata.nextLink": "?$skip=2"}), page(3)], ["", "$skip=2"]),
    "cursor": (
        CURSOR,
        [page(1, next="a&b"), page(next=0), page(2, 3, next="")],
        ["", "after=a%26b", "after=0"],
    ),
    "cursor in a header": (
        {"strategy": "cursor", "header": "X-Next", "param": "c"},
        [page(1, 2, headers={"x-next": "7"}), page(3)],
        ["", "c=7"],
    ),
    "null rows": ({"strategy": "page"}, [page(1, 2, 3), {"rows": None}], ["page=1", "page=2"]),
    "short page": (
        {"strategy": "page", "start": 0, "size_param": "n", "size": 2, "stop_on_short_page": True},
        [page(1, 2), page(3)],
        ["page=0&n=2", "page=1&n=2"],
    ),
    "offset with a capped size": (
        {"strategy": "offset", "size": 5},
        [page(1, 2), page(3), Reply(b"", 204)],
        ["offset=0&limit=5", "offset=2&limit=5", "offset=3&limit=5"],
    ),
    "has_more": (
        CURSOR | {"has_more": "/more"},
        [page(1, 2, next="a", more=True), page(3, next="b", more=False)],
        ["", "after=a"],
    ),
}


@pytest.mark.parametrize(("pagination", "replies", "queries"), WALKS.values(), ids=list(WALKS))
def test_each_page_is_read_once(http, pagination, replies, queries):
    http.api.on("/t", *replies)
    assert http.ids(items="/rows", pagination=pagination) == [1, 2, 3]
    assert [call.target.partition("?")[2] for call in http.api.calls] == queries


@pytest.mark.parametrize(
    "link",
    [
        '</t?p=2>; rel="next last"',
        "</t?p=2>; REL=Next",
        "</t?p=2;size=1>; rel=next",
        '</t?p=2>; title="p=2"; rel=next',
    ],
)
def test_a_next_link_is_found_however_it_is_written(http, link):
    http.api.on("/t", page(1, headers={"Link": link}), page(2))
    assert http.ids(items="/rows", pagination={"strategy": "link_header"}) == [1, 2]


def fresh_token(call):
    return page(1, next=call.query.get("after", "") + "x")


BROKEN = {
    "same token": ({"pagination": CURSOR}, [page(1, next="a"), page(2, next="a")], "made already"),
    "same rows, new token": ({"pagination": CURSOR}, [fresh_token], "repeats the records"),
    "endless page": ({"pagination": {"strategy": "page"}}, [page(1), page(2)], "page 3 of"),
    "endless offset": ({"pagination": {"strategy": "offset"}}, [page(1)], "repeats the records"),
    "max_pages": ({"pagination": CURSOR, "max_pages": 2}, [fresh_token], "`max_pages`"),
    "misspelt items": ({"items": "/row"}, [page(1)], "did you mean '/rows'?"),
    "no items": ({"items": "", "pagination": CURSOR}, [page(1)], "write `items: /rows`"),
    "lost page": ({"pagination": CURSOR}, [page(1, next="a"), Reply(status=404)], "on page 2"),
    "more, but nowhere": ({"pagination": CURSOR | {"has_more": "/m"}}, [page(m=True)], "not where"),
    "html": ({}, [b"<h1>Sign in</h1>"], "Sign in"),
    "repeated key": ({}, [b'{"rows": [{"id": 1, "id": 2}]}'], "'id' is repeated"),
    "NaN": ({}, [b'{"rows": [{"id": NaN}]}'], "no NaN"),
    "half a character": ({}, [rb'{"rows": ["\ud83d"]}'], "surrogate"),
}


@pytest.mark.parametrize(("options", "replies", "said"), BROKEN.values(), ids=list(BROKEN))
def test_a_read_that_cannot_be_whole_fails(http, options, replies, said):
    http.api.on("/t", *replies)
    problem = http.refused(**{"items": "/rows"} | options)
    assert problem.code == "PZ0313"
    assert said in problem.render()


def test_numbers_keep_every_digit(http):
    record = '{"n":98765432109876543.21,"deep":{"a/b":[0.10000000000000000001]},"Z":1.50}'
    http.api.on("/t", f"[{record}]".encode())
    assert http.read("payload::varchar, pz_page") == [(record, 1)]
    columns = {
        "n": "decimal(22,2)",
        "list": {"type": "decimal(38,20)[]", "pointer": "/deep/a~1b"},
        "z": "varchar",
        "deep": "json",
        "absent": "int",
    }
    tiny = "0.10000000000000000001"
    assert http.read(columns=columns) == [
        (Decimal("98765432109876543.21"), [Decimal(tiny)], "1.50", f'{{"a/b":[{tiny}]}}', None)
    ]
    assert ["'absent'" in warning.message for warning in http.stage.warnings] == [True]
    assert "'1.50' in the column 'Z'" in http.refused(columns={"Z": "int"}).message


SPELLINGS = {
    "both in one record": ([[{"p": 5, "P": 17}, {"P": None, "p": 6}]], [17, None]),
    "two keys, as a later page shows": ([[{"p": 4}], [{"p": 5, "P": 17}]], [None, 17]),
    "one key in two spellings": ([[{"P": 17}], [{"p": 4}, {"P": 18}]], [17, 4, 18]),
    "only the other case": ([[{"p": 4}]], [4]),
}


@pytest.mark.parametrize(("pages", "values"), SPELLINGS.values(), ids=list(SPELLINGS))
def test_an_exact_name_wins_over_another_case(http, pages, values):
    http.api.on("/t", *pages, [])
    rows = http.read(columns={"P": "bigint"}, pagination={"strategy": "page"})
    assert (rows, http.stage.warnings) == ([(value,) for value in values], [])


MOMENT = datetime(2026, 1, 2, 3, 4, 5, 600, tzinfo=UTC)


@pytest.mark.parametrize(
    ("format_", "edge", "lower", "upper"),
    [
        ("iso8601", MOMENT, "2026-01-02T03:04:05.000600Z", "2026-01-02T03:04:05.000600Z"),
        ("iso8601", date(2026, 1, 2), "2026-01-02", "2026-01-02"),
        ("epoch_s", MOMENT.replace(tzinfo=None), "1767323045", "1767323046"),
        ("epoch_ms", MOMENT, "1767323045000", "1767323045001"),
        ("date", MOMENT, "2026-01-02", "2026-01-03"),
        ("iso8601", Decimal("1E+2"), "100", "100"),
    ],
)
def test_bounds_round_outwards(http, format_, edge, lower, upper):
    http.api.on("/t", [])
    http.read(
        asked={"bounds": Bounds(column="at", lower=edge, upper=edge)},
        query={"from": "{{ watermark }}", "to": "le:{{window_upper}}", "all": True},
        watermark_format=format_,
    )
    assert http.api.calls[0].query == {"from": lower, "to": f"le:{upper}", "all": "true"}


def test_a_placeholder_with_no_value_is_left_out_of_a_body(http):
    http.api.on("/t", [])
    body = {"range": {"gt": "{{ watermark }}", "lt": "{{ window_upper }}"}}
    http.read(asked={"bounds": Bounds(column="id", lower=7)}, method="post", body=body)
    assert [(call.method, call.body) for call in http.api.calls] == [
        ("POST", b'{"range":{"gt":7}}')
    ]


def test_a_look_reads_no_more_than_it_needs(http):
    http.api.page_size = 1
    http.api.add("t", *({"id": n} for n in range(5)))
    options = {"pagination": {"strategy": "link_header"}, "cursor": "id"}
    assert http.read(asked={"columns_only": True}, cursor_type="int", **options) == []
    assert http.api.calls == []
    assert http.read(asked={"columns_only": True}, **options) == []
    assert len(http.api.calls) == 1
    probe = {"any_row": True, "bounds": Bounds(column="id", lower=1, includes_lower=False)}
    assert http.read("id", asked=probe, **options) == [(0,), (1,), (2,)]


def test_a_fingerprint_follows_the_records_or_the_etag(http):
    tagged = [page(1, headers={"ETag": tag}) for tag in ('"a"', '"b"')]
    http.api.on("/t", Reply(status=404), page(1, took=1), page(1, took=2), page(2), *tagged)
    found = [http.connector.fingerprint(http.request({"items": "/rows"})) for _ in range(6)]
    assert found[0] == "absent"
    assert found[1] == found[2]
    assert len(set(found)) == 5


def test_an_incremental_load_sends_its_watermark(http_trial, http_api):
    source = http_trial.source(
        sync={"mode": "incremental", "cursor": "updated_at"}, query={"since": "{{ watermark }}"}
    )
    http_trial.write(r=appending("copy", f"select payload ->> 'id' as id from {source}"))
    for day in (1, 2):
        http_api.add("t", {"id": day, "updated_at": f"2026-01-0{day}T10:00:00Z"})
        http_trial.run()
    assert http_trial.output("copy/*.csv") == [(1,), (2,)]
    assert [call.query for call in http_api.calls[-2:]] == [{}, {"since": "2026-01-01T10:00:00Z"}]


def test_a_partition_sends_its_window(http_trial, http_api):
    http_api.add("t", {"at": "2026-01-02T00:00:00Z"}, {"at": "2026-01-03T00:00:00Z"})
    query = {"a": "{{ watermark }}", "b": "{{ window_upper }}"}
    source = http_trial.source(window_column="at", cursor_type="timestamptz", query=query)
    http_trial.write(
        sidecar("r", partitions={"every": "day", "start": "2026-01-01"}), r=f"from {source}"
    )
    assert http_trial.run(partition="2026-01-02")["r"].rows == 1
    assert [call.query for call in http_api.calls] == [
        {"a": "2026-01-02T00:00:00Z", "b": "2026-01-03T00:00:00Z"}
    ]
