"""A request for each parent."""

import json
import threading
import time
from datetime import UTC, datetime

import pytest

from pz_core.connectors.api import Bounds, Cancelled, Increment
from support.increments import appending
from support.servers.http_api import Reply

pytestmark = pytest.mark.server

ORDERS = {"path": "/orders", "fields": {"order_id": "/id"}}
LINES = "/orders/{{ item.order_id }}/lines"
COLUMNS = {"order_id": "varchar", "n": "int"}


def lines(http, select="*", columns=COLUMNS, asked=None, options=None, **for_each):
    options = {"path": LINES, "columns": columns} | (options or {})
    return http.read(select, asked, for_each=ORDERS | for_each, **options)


def orders(api, *ids):
    api.add("orders", *({"id": id_} for id_ in ids))


def warnings(http):
    return [warning.message for warning in http.stage.warnings]


@pytest.mark.parametrize("concurrency", [1, 8])
def test_every_page_of_every_parent_is_read_in_order(http, concurrency):
    def two_pages(call):
        time.sleep(0.02 if call.key == "0" else 0)
        return [{"n": 1}, {"n": 2}] if call.query["page"] == "1" else []

    http.api.page_size = 7
    orders(http.api, *range(30))
    http.api.on("/orders/*/lines", two_pages)
    rows = lines(
        http,
        options={"pagination": {"strategy": "page"}},
        pagination={"strategy": "link_header"},
        concurrency=concurrency,
    )
    assert rows == [(str(id_), n) for id_ in range(30) for n in (1, 2)]
    assert (len(http.api.calls), warnings(http)) == (5 + 60, [])


def test_as_many_requests_as_allowed_are_made_at_once_and_no_more(http):
    together, at_once, most = threading.Barrier(4, timeout=10), set(), []

    def meet(call):
        at_once.add(call.key)
        most.append(len(at_once))
        together.wait()
        at_once.remove(call.key)
        return [{"n": 1}]

    orders(http.api, *range(12))
    http.api.on("/orders/*/lines", meet)
    assert (len(lines(http, concurrency=4)), max(most)) == (12, 4)


def test_parents_wait_their_turn_under_a_rate_limit_and_after_a_429(http):
    arrivals = []

    def busy_once(call):
        arrivals.append(time.monotonic())
        return Reply([], 429, {"Retry-After": "0.3"}) if len(arrivals) == 1 else [{"n": 1}]

    orders(http.api, *range(6))
    http.api.on("/orders/*/lines", busy_once)
    began = time.monotonic()
    http.connect(rate_limit={"requests_per_minute": 3000}, retry={"base_delay": "1ms"})
    assert len(lines(http, concurrency=2)) == 6
    assert arrivals[-1] - began >= 0.3 + 4 * 0.02
    assert sum(each < arrivals[0] + 0.3 for each in arrivals) <= 3, "the others pause too"


def test_a_value_is_escaped_for_its_place(http):
    odd = 'a/b?c=d&e#f %2F "é" {{ watermark }}'
    http.api.on("/orders", f'[{{"id": {json.dumps(odd)}}}, {{"id": 1.50}}]'.encode())
    http.api.on("/orders/*/lines", [{"n": 1}])
    options = {"method": "POST", "query": {"q": "of:{{ item.order_id }}"}}
    options["body"] = {"id": "{{ item.order_id }}"}
    assert lines(http, options=options) == [(odd, 1), ("1.50", 1)]
    first, second = http.api.calls[1:]
    assert (first.key, first.query, json.loads(first.body)) == (
        odd,
        {"q": f"of:{odd}"},
        {"id": odd},
    )
    assert (second.target, second.body) == ("/orders/1.50/lines?q=of%3A1.50", b'{"id":1.50}')

    lines(http, options=options | {"body_format": "form"})
    assert http.api.calls[-2].body.startswith(b"id=a%2Fb%3Fc%3Dd%26e%23f+%252F")


UNUSABLE = {
    "dots": ("..", {}, "another URL"),
    "empty": ("", {}, "another URL"),
    "null": (None, {}, "parent 2 has no single value for the field 'order_id'"),
    "list": ([1], {}, "no single value"),
    "quote": ("O'Hara", {"query": {"$filter": "name eq '{{ item.order_id }}'"}}, "a quote"),
}


@pytest.mark.parametrize(("value", "options", "said"), UNUSABLE.values(), ids=list(UNUSABLE))
def test_a_value_that_would_change_the_request_is_refused(http, value, options, said):
    orders(http.api, 1, value)
    http.api.on("/orders/*/lines", [])
    assert said in http.refused(for_each=ORDERS, path=LINES, **options).message
    assert len(http.api.calls) == 2


def test_lists_nest_and_may_be_given_as_values(http):
    http.api.on("/regions/*/shops", lambda call: [{"id": f"{call.key}{n}"} for n in (1, 2)])
    http.api.on("/shops/*/sales", lambda call: [{"at": call.query["in"]}])
    regions = {"values": [{"region": "eu", "vat": 0.2}, {"region": "us", "vat": None}]}
    shops = {"path": "/regions/{{ item.region }}/shops", "fields": {"shop": "/id"}}
    options = {"path": "/shops/{{ item.shop }}/sales", "query": {"in": "{{ item.region }}"}}
    options["for_each"] = shops | {"for_each": regions | {"concurrency": 2}, "concurrency": 3}
    assert http.read("pz_item::varchar, payload ->> 'at'", **options)[1:3] == [
        ('{"region":"eu","vat":0.2,"shop":"eu2"}', "eu"),
        ('{"region":"us","vat":null,"shop":"us1"}', "us"),
    ]
    assert http.connector.address("t", http.request(options).options).endswith(
        "/shops/{shop}/sales"
    )


def test_a_parents_own_link_is_followed_only_where_links_may_lead(http):
    http.api.on(
        "/orders", [{"id": f"{http.api.url}/x/1?s=a%2Fb"}], [{"id": "http://127.0.0.1:9/x"}]
    )
    http.api.on("/x/1", [{"n": 1}])
    options = {"path": "{{ item.order_id }}"}
    assert (lines(http, "n", options=options), http.api.calls[1].target) == ([(1,)], "/x/1?s=a%2Fb")
    assert "allow_hosts" in http.refused(for_each=ORDERS, **options).hint


def test_a_parent_that_is_gone_fails_the_read_unless_it_is_to_be_skipped(http):
    orders(http.api, 1, 2, 3)
    http.api.on("/orders/*/lines", lambda call: Reply([{"n": 1}], 404 if call.key == "2" else 200))
    problem = http.refused(for_each=ORDERS | {"concurrency": 2}, path=LINES)
    assert (problem.code, "on_missing" in problem.hint) == ("PZ0313", True)
    assert "/orders/{order_id}/lines for 'order_id' = '2' answered 404" in problem.message
    assert not [thread for thread in threading.enumerate() if thread.name == "pz-http"]

    assert lines(http, on_missing="skip") == [("1", 1), ("3", 1)]
    assert (http.stage.notices[0][:20], warnings(http)) == ("passed over 1 parent", [])
    lines(http, asked={"increment": Increment(cursor="n")}, on_missing="skip")
    assert "the position moves on" in http.stage.warnings.pop().hint
    assert lines(http, options={"path": "/typo/{{ item.order_id }}"}, on_missing="skip") == []
    assert warnings(http)[0].startswith("passed over every parent")

    http.api.on("/orders/*/lines", Reply([{"n": 1}], headers={"Link": "</gone>; rel=next"}))
    paging = {"strategy": "link_header"}
    problem = http.refused(for_each=ORDERS | {"on_missing": "skip"}, path=LINES, pagination=paging)
    assert "on page 2" in problem.message


def test_repeated_parents_are_warned_of_or_read_once_and_a_cap_is_told(http):
    orders(http.api, 2, 1, 2, 3)
    http.api.on("/orders/*/lines", [{"n": 1}])
    assert lines(http, "order_id", dedupe=True) == [("2",), ("1",), ("3",)]
    assert lines(http, "order_id", max_items=2) == [("2",), ("1",)]
    assert (len(http.stage.notices), warnings(http)) == (2, [])
    assert len(lines(http)) == 4
    assert warnings(http) == ["1 parent came again with the same `fields`"]
    asked = {"increment": Increment(cursor="n")}
    problem = http.refused(asked=asked, for_each=ORDERS | {"max_items": 2}, path=LINES)
    assert problem.hint == "remove `max_items`"


def test_a_field_that_hides_a_records_own_value_is_warned_of(http):
    orders(http.api, 1)
    http.api.on("/orders/*/lines", [{"order_id": "1", "n": 1}], [{"order_id": 7, "n": 1}])
    assert (lines(http), warnings(http)) == ([("1", 1)], [])
    own = {"order_id": {"type": "int", "pointer": "/order_id"}}
    assert (lines(http, columns=own), warnings(http)) == ([(7,)], [])
    assert lines(http) == [("1", 1)]
    assert "the parent's value" in warnings(http)[0]


def test_one_doubt_is_told_once_for_all_parents(http):
    orders(http.api, *range(5))
    http.api.on("/orders/*/lines", Reply([{"n": 1}], headers={"Link": "<?p=2>; rel=next"}))
    lines(http)
    assert len(warnings(http)) == 1


def test_a_pointer_that_no_parents_page_has_is_noted(http):
    orders(http.api, 1, 2)
    http.api.on("/orders/*/lines", {"rows": [{"n": 1}]})
    paging = {"strategy": "cursor", "pointer": "/typo", "param": "c"}
    lines(http, options={"items": "/rows", "pagination": paging})
    assert http.stage.notices == [
        "read one page only of each parent, since it has nothing at /typo"
    ]


def test_a_cancelled_read_stops_its_threads(http):
    orders(http.api, *range(500))
    http.api.on("/orders/*/lines", lambda call: http.stage.stopping.set() or [])
    with pytest.raises(Cancelled):
        lines(http, concurrency=4)
    assert len(http.api.calls) <= 1 + 2 * 4
    assert not [thread for thread in threading.enumerate() if thread.name == "pz-http"]


def test_with_a_parents_cursor_only_new_parents_are_asked_about(http):
    http.api.page_size = 2
    http.api.add("orders", *({"id": day, "at": f"2026-01-0{day}"} for day in range(9, 0, -1)))
    http.api.on("/orders/*/lines", [{"n": 1}])
    since = Bounds(column="at", lower=datetime(2026, 1, 7), includes_lower=False)  # noqa: DTZ001
    rows = lines(
        http,
        'day("at")',
        columns={"at": "timestamp", "n": "int"},
        asked={"bounds": since},
        options={"cursor_order": "desc", "stop_at_watermark": True},
        fields={"order_id": "/id", "at": "/at"},
        pagination={"strategy": "link_header"},
    )
    assert rows == [(9,), (8,)]
    assert [call.path for call in http.api.calls] == [
        *["/orders", "/orders"],
        *["/orders/9/lines", "/orders/8/lines"],
    ]


@pytest.mark.parametrize("digits", ["seconds", "microseconds"])
def test_a_row_that_changes_behind_the_read_is_not_lost(http_trial, http_api, digits):
    """The first parent gets a row after its turn, and the second a later one before its turn."""
    children = {"1": [{"n": 1, "at": "2026-01-01T00:00:00Z"}], "2": []}

    def serve(call):
        if call.key == "2" and not children["2"]:
            for key, n in ("1", 2), ("2", 3):
                children[key].append({"n": n, "at": datetime.now(UTC).isoformat(timespec=digits)})
        return children[call.key]

    orders(http_api, 1, 2)
    http_api.on("/orders/*/lines", serve)
    source = http_trial.source(
        for_each=ORDERS,
        path=LINES,
        columns={"n": "int", "at": "timestamptz"},
        sync={"mode": "incremental", "cursor": "at"},
    )
    http_trial.write(r=appending("copy", f"select n from {source}"))
    assert "changed during the read" in http_trial.run()["src_it__t"].notices[0]
    if digits == "seconds":
        time.sleep(1 - time.time() % 1)  # Or this run would begin in that second too.
    http_trial.run()
    assert http_trial.output("copy/*.csv") == [(1,), (2,), (3,)]


def test_a_redacted_field_is_in_no_message(http_trial, http_api):
    orders(http_api, "ann@example.com")
    columns = {"order_id": {"type": "varchar", "redact": True}}
    http_trial.write(r=f"from {http_trial.source(for_each=ORDERS, path=LINES, columns=columns)}")
    http_api.on("/orders/*/lines", Reply(status=403))
    assert "for 'order_id' = ***" in http_trial.attempt().error.message
    assert b"example.com" not in http_trial.artifacts()


def test_a_sensor_watches_the_list(http):
    http.api.on("/orders", [{"id": 1}], [{"id": 1}], [{"id": 2}])
    request = http.request({"for_each": ORDERS, "path": LINES})
    first, same, other = (http.connector.fingerprint(request) for _ in range(3))
    assert (first == same != other, len(http.api.calls)) == (True, 3)
