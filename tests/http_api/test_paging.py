"""Tokens in a body or a header, rules for statuses, and times as APIs spell them."""

import json
from datetime import UTC, date, datetime, timedelta

import pytest

from pz_core.connectors.api import Bounds, Increment
from support.increments import appending
from support.servers.http_api import Reply

pytestmark = pytest.mark.server


def test_graphql_is_paged_through_its_variables(http):
    def answer(id_, has_next):
        info = {"endCursor": f"c{id_}", "hasNextPage": has_next}
        return {"data": {"issues": {"nodes": [{"id": id_}], "pageInfo": info}}}

    query = "query($after: String) { issues(after: $after) { nodes { id }}}"
    options = {"method": "post", "body": {"query": query}, "items": "/data/issues/nodes"}
    options["pagination"] = {
        "strategy": "cursor",
        "location": "body",
        "param": "/variables/after",
        "pointer": "/data/issues/pageInfo/endCursor",
        "has_more": "/data/issues/pageInfo/hasNextPage",
    }
    http.api.on("/t", answer(1, True), answer(2, False))
    assert (http.ids(**options), http.stage.warnings) == ([1, 2], [])
    assert [json.loads(call.body) for call in http.api.calls] == [
        {"query": query},
        {"query": query, "variables": {"after": "c1"}},
    ]


def test_the_last_record_can_be_the_token(http):
    def rows(*ids, more):
        return {"data": [{"id": n, "sort": [n, "a"]} for n in ids], "has_more": more}

    paging = {"strategy": "cursor", "pointer": "/data/-1/id", "param": "starting_after"}
    http.api.on("/t", rows(1, 2, more=True), rows(3, more=False))
    assert http.ids(items="/data", pagination=paging | {"has_more": "/has_more"}) == [1, 2, 3]
    assert http.api.calls[1].query == {"starting_after": "2"}

    paging |= {"pointer": "/data/-1/sort", "param": "search_after", "location": "body"}
    http.api.on("/t", rows(1, 2, more=True), rows(more=False))
    assert http.ids(items="/data", method="POST", pagination=paging) == [1, 2]
    assert [call.body for call in http.api.calls[2:]] == [b"{}", b'{"search_after":[2,"a"]}']

    http.api.on("/t", rows(1, more=True))
    misspelt = paging | {"pointer": "/data/-1/sorted"}
    assert "nothing at" in http.refused(items="/data", method="POST", pagination=misspelt).message


def test_numbers_go_in_a_body_or_a_form_and_a_token_in_a_header(http):
    paging = {"strategy": "offset", "location": "body", "size": 5}
    for body_format in ("json", "form"):
        http.api.on("/t", [{"id": 1}], [])
        http.ids(method="POST", body={"q": "a b"}, body_format=body_format, pagination=paging)
    assert [(call.target, call.body) for call in http.api.calls[1::2]] == [
        ("/t", b'{"q":"a b","offset":1,"limit":5}'),
        ("/t", b"q=a+b&offset=1&limit=5"),
    ]

    paging = {"strategy": "cursor", "header": "X-Go", "location": "header", "param": "X-From"}
    http.api.on("/t", Reply([{"id": 1}], headers={"X-Go": '{"at":1}'}), [{"id": 2}])
    assert http.ids(pagination=paging) == [1, 2]
    assert [call.headers["X-From"] for call in http.api.calls[-2:]] == [None, '{"at":1}']


def test_a_text_body_is_sent_as_it_is(http):
    http.api.on("/t", [])
    asked = {"bounds": Bounds(column="id", lower=7)}
    http.read(asked=asked, method="POST", content_type="text/plain", body="id > {{ watermark }}")
    [call] = http.api.calls
    assert (call.headers["Content-Type"], call.body) == ("text/plain", b"id > 7")


def test_an_error_is_found_where_the_pointer_says(http):
    options = {"items": "/rows", "error_pointer": "/head/fault"}
    for fault in (None, False, 0, "", [], {}):
        http.api.on("/t", {"head": {"fault": fault}, "rows": [{"id": 1}]})
        assert http.ids(**options) == [1]
    http.api.on("/t", {"head": {"fault": {"why": "half done"}}, "rows": [{"id": 1}]})
    assert "half done" in http.refused(errors_in_body="ignore", **options).message


RULES = [
    {"status": 400, "body_contains": "NO DATA", "action": "skip"},
    {"status": [403, 409], "body_contains": "slow", "action": "transient", "retry_after": "90s"},
    {"status": "5xx", "body_contains": "retired", "action": "permanent"},
]


def test_the_first_rule_that_fits_decides(http):
    http.api.on("/t", Reply("too slow", 403), [{"id": 1}])
    assert (http.ids(on_status=RULES), http.waits) == ([1], [90])
    http.api.on("/t", Reply("retired", 503))
    assert "permanent" in http.refused(on_status=RULES).hint
    http.api.on("/t", Reply("forbidden", 403))
    assert (http.refused(on_status=RULES).code, http.waits) == ("PZ0311", [90])


def test_only_a_first_page_with_no_position_is_skipped(http):
    nothing = Reply("No data today", 400)
    http.api.on("/t", nothing)
    assert http.ids(on_status=RULES) == []
    assert http.stage.notices[0].startswith("read no rows, since GET")
    asked = {"increment": Increment(cursor="id")}
    assert "no position" in http.refused(asked=asked, on_status=RULES).hint
    http.api.on("/t", [{"id": 1}], nothing)
    assert "on page 2" in http.refused(on_status=RULES, pagination={"strategy": "page"}).message


def test_a_wait_may_be_in_a_header_of_the_apis_own(http):
    http.api.on("/t", Reply([], 429, {"X-Wait": "7500"}), [])
    http.connect(retry_after={"header": "x-wait", "kind": "ms"}).read()
    assert http.waits == [7.5]


def test_unix_times_keep_every_digit_and_a_wrong_unit_is_refused(http):
    columns = {"at": "timestamp", "id": "bigint"}
    texts = "1767323045.000200", '"1767323045.5"', "-86400.25", '"2026-01-02T00:00:00Z"', "0"
    records = ",".join(f'{{"id": 1767323045, "at": {text}}}' for text in texts)
    http.api.on("/t", f"[{records}]".encode())
    assert http.read('"at"::varchar, id', columns=columns, epoch_unit="s") == [
        ("2026-01-02 03:04:05.0002", 1767323045),
        ("2026-01-02 03:04:05.5", 1767323045),
        ("1969-12-30 23:59:59.75", 1767323045),
        ("2026-01-02 00:00:00", 1767323045),
        ("1970-01-01 00:00:00", 1767323045),
    ]
    assert "`epoch_unit`" in http.refused(columns=columns).hint
    assert "no likely Unix time in ms" in http.refused(columns=columns, epoch_unit="ms").message

    http.api.on("/t", [{"meta": {"ms": 1767323045001}}])
    cursor = {"cursor": "at", "cursor_type": "timestamptz", "cursor_pointer": "/meta/ms"}
    assert http.read('"at"::varchar', epoch_unit="ms", **cursor) == [
        ("2026-01-02 03:04:05.001+00",)
    ]
    assert http.refused(epoch_unit="s", **cursor).code == "PZ0332"


@pytest.mark.parametrize(
    ("pattern", "lower", "upper"),
    [
        ("yyyy-MM-dd HH:mm:ss", "2026-12-31 23:59:05", "2026-12-31 23:59:06"),
        ("yyyyMMddTHHmmZ", "20261231T2359Z", "20270101T0000Z"),
        ("d.M.yy", "31.12.26", "1.1.27"),
        ("yyyy/MM", "2026/12", "2027/01"),
        ("yyyy-MM-dd'at'HH:mm:ss.fff", "2026-12-31at23:59:05.000", "2026-12-31at23:59:05.001"),
    ],
)
def test_a_pattern_rounds_outwards(http, pattern, lower, upper):
    moment = datetime(2026, 12, 31, 23, 59, 5, 600, tzinfo=UTC)
    http.api.on("/t", [])
    http.read(
        asked={"bounds": Bounds(column="at", lower=moment, upper=moment)},
        query={"from": "{{ watermark }}", "to": "{{ window_upper }}"},
        watermark_format=pattern,
    )
    assert http.api.calls[0].query == {"from": lower, "to": upper}


def test_a_path_can_name_a_day(http):
    def days(count):
        end = date(2026, 1, 1 + count)
        return {
            "bounds": Bounds(column="d", lower=date(2026, 1, 1), upper=end, includes_upper=False)
        }

    http.api.on("/days/*", [])
    http.read(asked=days(1), path="/days/{{ watermark }}")
    assert http.api.calls[0].path == "/days/2026-01-01"
    assert "2026-01-01 alone" in http.refused(asked=days(2), path="/days/{{ watermark }}").message
    assert "2026-01-02 alone" in http.refused(asked=days(1), path="/{{ window_upper }}").message
    since = {"bounds": Bounds(column="d", lower=date(2026, 1, 1))}
    assert "to the end" in http.refused(asked=since, path="/days/{{ watermark }}").message
    assert "first_watermark" in http.refused(path="/days/{{ watermark }}").hint

    before = datetime.now(UTC)
    http.read(path="/days/{{ run_date }}", run_date={"offset_days": -1, "format": "yyyyMMdd"})
    yesterdays = [f"{now - timedelta(days=1):%Y%m%d}" for now in (before, datetime.now(UTC))]
    assert http.api.calls[1].key in yesterdays


def test_daily_files_are_loaded_up_to_yesterday_and_never_by_the_wrong_bound(http_trial, http_api):
    def reading(bound):
        sync = {"mode": "incremental", "cursor": "day", "max_window": "1d", "until": "now"}
        sync["initial"] = str(today - timedelta(days=3))
        path = f"/days/{{{{ {bound} }}}}"
        source = http_trial.source(path=path, columns={"day": "date"}, sync=sync)
        return http_trial.write(r=appending("copy", f"from {source}"))

    today = datetime.now(UTC).date()
    http_api.on("/days/*", lambda call: [{"day": call.key}, {"day": "2020-01-01"}])
    assert reading("watermark").attempt().error.code == "PZ0213"
    output = reading("window_upper").pz("run", "--until-caught-up").output
    assert "has 1 row of another time" in output
    days = [today - timedelta(days=n) for n in (2, 1)]
    if datetime.now(UTC).date() == today:
        assert [call.key for call in http_api.calls] == list(map(str, days))
        assert http_trial.output("copy/*.csv") == [(day,) for day in days]


@pytest.mark.parametrize(
    ("text", "is_only_a_bound"),
    [
        ("updated:>={{ watermark }}", True),
        ("Created ge datetime'{{ watermark }}'", True),
        ("at:[{{ watermark }} TO {{ window_upper }}]", True),
        ("{{ watermark }}T00:00:00Z", True),
        ("project = OPS AND updated >= '{{ watermark }}'", False),
        ("updated:>{{ watermark }} is:issue", False),
        ("updated:>={{ watermark }}+state:open", False),
        ("bug updated:>{{ watermark }}", False),
    ],
)
def test_a_filter_is_left_out_only_if_it_is_nothing_but_the_bound(http, text, is_only_a_bound):
    http.api.on("/t", [])
    if is_only_a_bound:
        http.read(query={"q": text})
        assert http.api.calls[0].target == "/t"
    else:
        assert "first_watermark" in http.refused(query={"q": text}).hint
        http.read(query={"q": text}, first_watermark="1970-01-01")
        assert http.api.calls[0].query == {"q": text.replace("{{ watermark }}", "1970-01-01")}


def test_a_page_may_say_that_it_is_the_last(http):
    paging = {"strategy": "cursor", "pointer": "/after", "param": "c", "is_last": "/end"}
    http.api.on("/t", *({"rows": [{"id": n}], "after": "a", "end": n == 2} for n in (1, 2)))
    assert http.ids(items="/rows", pagination=paging) == [1, 2]


def test_a_throttle_that_answers_200_can_be_tried_again(http):
    http.api.on("/t", {"errors": [{"code": "THROTTLED"}]}, {"rows": [{"id": 1}]})
    rule = {"status": 200, "body_contains": "throttled", "action": "transient"}
    assert http.ids(items="/rows", on_status=[rule]) == [1]


def test_gaps_that_any_page_tells_of_are_warned_of(http):
    http.api.on("/t", {"rows": [{"id": 1}], "timed_out": True}, {"rows": [], "timed_out": False})
    http.ids(items="/rows", pagination={"strategy": "page"})
    assert ["/timed_out" in warning.message for warning in http.stage.warnings] == [True]
