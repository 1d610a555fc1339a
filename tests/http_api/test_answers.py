"""Answers whose status says success, while they hold an error or only a part of the rows."""

import time

import pytest

from pz_core.errors import ConnectorError
from support.projects import into
from support.servers.http_api import TOKEN, Reply

pytestmark = pytest.mark.server

ONE, TWO = [{"id": 1}], [{"id": 2}]
SLOW_DOWN = [{"message": "Slow down"}]
ROWS = {"items": "/rows"}
PAGED = ROWS | {"pagination": {"strategy": "page"}}
CURSOR = {"strategy": "cursor", "pointer": "/next", "param": "after"}
OFFSET = {"strategy": "offset", "size": 2}


def warnings_of(http):
    return [warning.render() for warning in http.stage.warnings]


def ranged(rows, content_range, status=206):
    return Reply(rows, status, {"Content-Range": content_range})


@pytest.mark.parametrize("good_pages", [0, 1])
def test_an_error_in_the_body_leaves_the_target_as_it_was(http_trial, http_api, good_pages):
    options = {"items": "/data/rows", "pagination": {"strategy": "page"}, "columns": {"id": "int"}}
    http_trial.write(r=into("copy", f"from {http_trial.source(**options)}"))
    http_api.on("/t", {"data": {"rows": ONE}}, {"data": {"rows": None}})
    http_trial.run()
    failure = {"data": {"rows": None}, "errors": SLOW_DOWN}
    http_api.on("/t", *[{"data": {"rows": TWO}}] * good_pages, failure)
    error = http_trial.attempt().error
    assert (error.code, "Slow down" in error.message) == ("PZ0313", True)
    assert http_trial.output("copy/*.csv") == [(1,)]


ERRORS = {
    "beside some rows": (ROWS, {"rows": ONE, "errors": SLOW_DOWN, "took": 3}),
    "beside an empty list": (PAGED, {"rows": [], "error": "Slow down"}),
    "in place of the list": (ROWS, {"error": {"code": 17, "message": "Slow down"}}),
    "in place of a bare list": (PAGED | {"items": ""}, {"error": "Slow down"}),
    "not ok": (ROWS, {"ok": False, "rows": [], "message": "Slow down"}),
    "no success": (ROWS, {"Success": False, "rows": None, "Message": "Slow down"}),
    "a status": (ROWS, {"status": "ERROR", "rows": [], "message": "Slow down"}),
    "failed": (ROWS, {"status": "FAILED", "rows": None, "message": "Slow down"}),
    "a code": (PAGED, {"code": 429, "msg": "Slow down", "rows": None}),
    "a success of 0": (ROWS, {"success": 0, "msg": "Slow down", "rows": []}),
    "errcode": (ROWS, {"errcode": 45009, "errmsg": "Slow down", "rows": []}),
    "within meta": (ROWS, {"meta": {"error": "Slow down"}, "rows": []}),
    "a flag": (ROWS, {"error": True, "rows": [], "reason": "Slow down"}),
    "further in": ({"items": "/a/rows"}, {"a": {"rows": [], "errorMessage": "Slow down"}}),
    "JSON-RPC": (ROWS, {"jsonrpc": "2.0", "id": 1, "rows": None, "error": SLOW_DOWN[0]}),
    "as a record": ({}, {"error": "Slow down", "request_id": "a1"}),
    "as a record, not ok": ({}, {"ok": False, "description": "Slow down"}),
    "as a record, further in": ({"items": "/user"}, {"user": {"error": "Slow down"}}),
    "GraphQL as a record": ({}, {"data": {"user": None}, "errors": SLOW_DOWN}),
    "with no declared key": ({"columns": {"n": "int"}}, {"error": "Slow down", "quota": 5}),
    "with one declared key": ({"columns": {"n": "int", "error": "text"}}, {"error": "Slow down"}),
    "with a pointer": (
        {"columns": {"n": {"type": "int", "pointer": "/data/n"}}},
        {"data": None, "errors": SLOW_DOWN},
    ),
}


@pytest.mark.parametrize(("options", "body"), ERRORS.values(), ids=list(ERRORS))
def test_an_error_fails_a_read_and_a_fingerprint_with_its_message(http, options, body):
    http.api.on("/t", Reply(body, headers={"ETag": '"a"'}))
    problem = http.refused(**options)
    assert (problem.code, "Slow down" in problem.message) == ("PZ0313", True)
    with pytest.raises(ConnectorError, match="Slow down"):
        http.connector.fingerprint(http.request(options))


def test_an_error_in_any_script_counts(http):
    http.api.on("/t", {"rows": [], "error": "请稍后再试"})
    assert "请稍后再试" in http.refused(**ROWS).message


NO_ERRORS = [[], {}, None, False, "", 0, "OK", "No error", [None], {"code": 0, "message": "Done"}]


@pytest.mark.parametrize("nothing", NO_ERRORS, ids=repr)
def test_an_api_may_say_that_there_is_no_error(http, nothing):
    fine = {"ok": True, "error": nothing, "errors": nothing}
    http.api.on("/t", fine | {"rows": ONE}, fine | {"rows": None})
    assert (http.ids(**PAGED), warnings_of(http)) == ([1], [])


DATA = {
    "records in a list": ({}, [{"error": "disk full"}]),
    "records in an envelope": (ROWS, {"rows": [{"ok": False, "errors": SLOW_DOWN}]}),
    "a list of errors": ({"items": "/errors"}, {"errors": SLOW_DOWN}),
    "a count of errors": (ROWS, {"rows": ONE, "errors": 3}),
    "a margin of error": (ROWS, {"rows": ONE, "error": 0.03}),
    "the status of a job": (ROWS, {"rows": ONE, "status": "error"}),
    "one record with an id": ({}, {"id": 7, "error": "disk full"}),
    "one declared record": ({"columns": {"host": "text"}}, {"host": "a", "error": "disk full"}),
    "a declared health check": ({"columns": {"ok": "boolean"}}, {"ok": False}),
    "202 with rows": ({}, Reply(ONE, 202)),
    "202 with a declared key": ({"columns": {"job": "int"}}, Reply({"job": 7}, 202)),
    "a whole range": ({}, ranged(ONE, "0-0/1")),
    "a range with no total": ({}, ranged(ONE, "0-0/*", 200)),
    "a range to the end": ({"query": {"offset": 4}}, ranged(ONE, "items 4-4/5")),
    "a range inside one record": ({}, ranged({"rows": ONE + TWO}, "0-1/2")),
    "a range of bytes": ({}, ranged(ONE, "bytes 0-10/11")),
    "a total that was reached": (ROWS, {"rows": ONE, "total": 1, "pages": 1, "isLast": True}),
    "an order's total": (ROWS, {"id": 7, "total": 250, "rows": ONE}),
    "a total of something else": (ROWS, {"rows": ONE, "_shards": {"total": 5}}),
    "one record with a count": ({}, {"count": 5, "next": "b"}),
    "a stale token": (ROWS, {"rows": ONE, "has_more": False, "next_cursor": "a"}),
    "a token on the last page": (ROWS, {"rows": ONE, "isLast": True, "nextPageToken": "a"}),
    "a next page of -1": (ROWS, {"rows": ONE, "next_page": -1, "offset": "0"}),
    "other links": (ROWS, {"rows": ONE, "links": [{"rel": "self", "href": "/t"}, "/u"]}),
    "an empty link": (ROWS, {"rows": ONE, "_links": {"next": {"href": None}}}),
    "an empty link in a list": (ROWS, {"rows": ONE, "links": [{"rel": "next", "href": None}]}),
    "a time zone": (ROWS, {"rows": ONE, "timezone": {"offset": "UTC+01:00"}}),
    "no next page": (ROWS, {"rows": ONE, "next": None, "has_more": False}),
}


@pytest.mark.parametrize(("options", "reply"), DATA.values(), ids=list(DATA))
def test_data_is_read_whatever_its_fields_are_called(http, options, reply):
    http.api.on("/t", reply)
    assert (http.read("count(*)", **options), warnings_of(http)) == ([(1,)], [])


LINKED = Reply(ONE, headers={"Link": '</t?p=2>; rel="next"'})
DOUBTS = {
    "a failed job's steps": (ROWS, [{"id": 7, "error": "step 3", "rows": ONE}], "step 3"),
    "an unknown object": ({}, [{"host": "a", "error": "disk full"}], "disk full"),
    "a link": ({}, [LINKED], "link_header"),
    "a link in the body": (ROWS, [{"rows": ONE, "links": {"next": "/t?p=2"}}], "/links/next"),
    "a list of links": (ROWS, [{"rows": ONE, "link": [{"relation": "next"}]}], "/link"),
    "another list's end": (ROWS, [{"rows": ONE, "next": "a", "x": {"hasNext": False}}], "/next"),
    "a URI": (ROWS, [{"rows": ONE, "next_page_uri": "/t?p=2"}], "/next_page_uri"),
    "a token named offset": (ROWS, [{"rows": ONE, "offset": "itr1/rec2"}], "/offset"),
    "result_info": (ROWS, [{"rows": ONE, "result_info": {"total_count": 9}}], "stated 9"),
    "has_more": (ROWS, [{"rows": ONE, "has_more": True}], "/has_more"),
    "has_more as a number": (ROWS, [{"rows": ONE, "has_more": 1}], "/has_more"),
    "has_more as text": (ROWS, [{"rows": ONE, "has_more": "true"}], "/has_more"),
    "the next offset": (ROWS, [{"rows": ONE, "next_offset": 1}], "/next_offset"),
    "isLast": (ROWS, [{"rows": ONE, "isLast": False}], "/isLast"),
    "a total": (ROWS, [{"rows": ONE, "total": 5000}], "1 of a stated 5,000"),
    "a total in meta": (ROWS, [{"rows": ONE, "meta": {"page": {"total_count": 9}}}], "stated 9"),
    "a total in a header": ({}, [Reply(ONE, headers={"X-Total-Count": "9"})], "stated 9"),
    "a number of pages": (ROWS, [{"rows": ONE, "totalPages": 3}], "2 pages"),
    "pages that count from 0": (PAGED, [{"rows": ONE, "nbPages": 2}, {"rows": []}], "1 page"),
    "a total of 0 at the end": (
        PAGED,
        [{"rows": ONE, "total": 9}, {"rows": [], "total": 0}],
        "stated 9",
    ),
    "Elasticsearch": (ROWS, [{"rows": ONE, "total": {"value": 9, "relation": "eq"}}], "stated 9"),
    "a list of two": ({"items": "/1"}, [[{"total": 9}, ONE]], "stated 9"),
    "an envelope as the record": ({}, [{"next": "/t?p=2", "results": ONE}], "/next"),
    "pages that end early": (PAGED, [{"rows": ONE, "total": 9}, {"rows": []}], "stated 9"),
    "a link where a header is expected": (
        ROWS | {"pagination": {"strategy": "link_header"}},
        [{"rows": ONE, "next": "/t?p=2"}],
        "at /next",
    ),
    "a header where a token is expected": ({"pagination": CURSOR}, [LINKED], "link_header"),
    "a short page": ({"pagination": OFFSET | {"stop_on_short_page": True}}, [LINKED], "is short"),
    "a limit that was asked for": ({"query": {"limit": 1}}, [ranged(ONE, "0-0/9")], "1 of 9"),
    "204 after a token": (
        ROWS | {"pagination": CURSOR},
        [{"rows": ONE, "next": "a"}, Reply(b"", 204)],
        "204",
    ),
}


@pytest.mark.parametrize(("options", "replies", "said"), DOUBTS.values(), ids=list(DOUBTS))
def test_a_read_that_may_not_be_whole_is_warned_of(http, options, replies, said):
    http.api.on("/t", *replies)
    assert http.read("count(*)", **options) == [(1,)]
    [warning] = warnings_of(http)
    assert said in warning


def test_a_part_or_an_error_can_be_accepted(http):
    http.api.on("/t", ranged({"rows": ONE, "total": 9, "errors": SLOW_DOWN}, "0-0/9"))
    assert http.ids(**ROWS, partial="accept", errors_in_body="ignore") == [1]
    http.write(NOTES, errors_in_body="ignore")
    assert warnings_of(http) == []


def test_no_records_beside_a_total_are_warned_of(http):
    http.api.on("/t", {"rows": None, "total": 500})
    assert (http.ids(**ROWS), "stated 500" in warnings_of(http)[0]) == ([], True)


@pytest.mark.parametrize(("total", "warned"), [(2, 1), (3, 0), (1, 0)])
def test_more_rows_than_the_stated_total_are_warned_of(http, total, warned):
    pages = [ONE, TWO, [{"id": 3}], []]
    http.api.on("/t", *({"rows": rows, "count": total} for rows in pages))
    assert (http.ids(**PAGED), len(warnings_of(http))) == ([1, 2, 3], warned)


PARTS = {
    "206": ({}, [ranged(ONE, "0-0/5000")], "1 of 5,000 rows"),
    "200": ({}, [ranged(ONE, "0-0/5000", 200)], "1 of 5,000 rows"),
    "a unit": ({}, [ranged(ONE, "posts 0-0/5000", 200)], "1 of 5,000 rows"),
    "no total": ({}, [ranged(ONE, "0-0/*")], "206"),
    "no range": ({}, [Reply(ONE, 206)], "206"),
    "capped below the limit": ({"query": {"limit": 9}}, [ranged(ONE, "0-0/9")], "1 of 9"),
    "capped below the size": (
        {"pagination": OFFSET | {"stop_on_short_page": True}},
        [ranged(ONE, "0-0/9")],
        "1 of 9",
    ),
    "an early end": ({"pagination": OFFSET}, [ranged(ONE, "0-0/9"), ranged([], "*/9")], "1 of 9"),
    "202 at first": ({}, [Reply({"state": "queued"}, 202)], "not ready"),
    "202 with no body": ({}, [Reply(b"", 202)], "not ready"),
    "202 later": (PAGED, [{"rows": ONE}, Reply({"rows": []}, 202)], "not ready"),
    "204 after has_more": (
        ROWS | {"pagination": {"strategy": "page", "has_more": "/more"}},
        [{"rows": ONE, "more": True}, Reply(b"", 204)],
        "said that there is more",
    ),
}


@pytest.mark.parametrize(("options", "replies", "said"), PARTS.values(), ids=list(PARTS))
def test_a_part_is_not_taken_for_the_whole(http, options, replies, said):
    http.api.on("/t", *replies)
    problem = http.refused(**options)
    assert (problem.code, said in problem.message) == ("PZ0313", True), problem.render()


@pytest.mark.parametrize("totals", [(2, 2, 2), (3, 2, 2), (2, 3, 3)])
def test_ranges_are_paged_through_while_their_total_changes(http, totals):
    pages = zip([ONE, TWO, []], ["0-0", "1-1", "*"], totals, strict=True)
    http.api.on("/t", *(ranged(rows, f"{span}/{total}") for rows, span, total in pages))
    assert (http.ids(pagination=OFFSET), warnings_of(http)) == ([1, 2], [])


JOBS = "select range as id, 'disk full' as error from range(2)"
NOTES = "select range as id, 'x' as note from range(2)"
PAYMENTS = "from (values (0, 'paid', 5), (1, 'failed', 7)) t(id, status, amount)"
REFUSED_WRITES = {
    "a status that a row has too": (PAYMENTS, {"status": "failed", "message": "Down"}, "Down"),
    "another row's status": (PAYMENTS, [{"id": 0, "status": "failed"}], "failed"),
    "an error": (NOTES, {"errors": SLOW_DOWN}, "Slow down"),
    "not ok": (NOTES, {"ok": False}, '"ok":false'),
    "a count": (NOTES, {"inserted": 1, "errors": 1}, '"errors":1'),
    "one row's result": (NOTES, [{"id": 0}, {"id": 1, "error": "too long"}], "too long"),
    "a list of results": (NOTES, {"results": [{"success": True}, {"success": False}]}, "false"),
    "further in": (NOTES, {"data": {"items": [{"error": "too long"}]}}, "too long"),
    "a status of another value": (
        "select range as id, 'a' as email, 'active' as status from range(2)",
        {"results": [{"id": 1, "status": "error"}]},
        "error",
    ),
    "lines": (NOTES, b'{"success":true}\n{"success":false}', "false"),
    "an item's code": (NOTES, [{"id": 1, "code": "422", "message": "too long"}], "too long"),
    "an item's status": (NOTES, {"responses": [{"status": 201}, {"status": 429}]}, "429"),
    "named like a column": (JOBS, {"error": "Slow down"}, "Slow down"),
}


@pytest.mark.parametrize(
    ("query", "body", "said"), REFUSED_WRITES.values(), ids=list(REFUSED_WRITES)
)
def test_an_error_in_the_answer_fails_a_write(http, query, body, said):
    http.api.on("/t", body)
    message = http.refused(query).message
    assert said in message
    assert "0 of 2 rows had gone out" in message


@pytest.mark.parametrize(
    "reply",
    [
        lambda call: call.body,
        lambda call: b'{"data":%b}' % call.body,
        b"stored",
        Reply(b"", 204),
        Reply({}, 202),
        {"errors": 0, "ok": True, "ignore_errors": True, "max_errors": 10},
    ],
    ids=["the rows again", "the rows in an envelope", "text", "204", "202", "no errors"],
)
def test_other_answers_to_a_write_are_success(http, reply):
    http.api.on("/t", reply)
    http.write(JOBS, rows_per_request=1)
    assert (len(http.api.calls), warnings_of(http)) == (2, [])


@pytest.mark.parametrize("status", ["failed", "FAILED"])
def test_a_value_that_was_sent_is_no_report_when_it_comes_back(http, status):
    http.api.on("/t", {"data": [{"id": "p1", "status": status}]})
    http.write("select 'x' as ref, 'failed' as status")
    assert warnings_of(http) == []


def test_a_part_of_a_row_that_comes_back_is_no_report(http):
    http.api.on("/t", [{"status": "error", "message": "boom"}])
    http.write("select 'api' as service, 'error' as status, 'boom' as message")
    assert warnings_of(http) == []


@pytest.mark.parametrize(
    "reply",
    [
        {"job_id": "j1", "status": "failed", "message": "No quota"},
        {"id": "batch_9", "status": "FAILED", "message": "No quota"},
        {"results": [{"index": 0, "status": "failed", "reason": "No quota"}]},
    ],
)
def test_a_failure_is_not_hidden_by_a_row_of_the_same_status(http, reply):
    http.api.on("/t", reply)
    http.write(PAYMENTS)
    [warning] = warnings_of(http)
    assert "No quota" in warning


DOUBTFUL_WRITES = {
    "ignored rows": {"inserted": 1, "ignored_invalid_rows": 1},
    "a count": {"imported": 1, "failed": 1},
    "a count in a summary": {"summary": {"error_count": 1}},
    "a status": [{"status": "rejected"}],
    "a code that may be the record's": {"data": [{"id": 9, "code": "501"}]},
    "207": Reply({}, 207),
    "a page": b"<html>Sign in",
}


@pytest.mark.parametrize("reply", DOUBTFUL_WRITES.values(), ids=list(DOUBTFUL_WRITES))
def test_a_doubtful_answer_to_a_write_is_warned_of(http, reply):
    http.api.on("/t", reply)
    http.write(NOTES)
    assert len(warnings_of(http)) == 1


def test_stored_rows_that_come_back_with_an_error_of_their_own_are_one_warning(http):
    http.api.on("/t", *({"id": n, "note": "x", "error": f"bounce {n}"} for n in range(2)))
    http.write(NOTES, rows_per_request=1)
    [warning] = warnings_of(http)
    assert "bounce 0" in warning


def test_a_reported_error_shows_no_secret(http):
    http.connect(auth={"type": "bearer", "token": TOKEN}, check_path="/t")
    http.api.on("/t", {"host": "a", "error": f"bad {TOKEN}"}, {"error": f"bad {TOKEN}"})
    http.read()
    with pytest.raises(ConnectorError) as checked:
        http.connector.check(http.stage)
    shown = [*warnings_of(http), http.refused().message, str(checked.value)]
    assert ["bad ***" in text for text in shown] == [True, True, True]


def test_403_that_asks_for_a_wait_is_a_rate_limit(http):
    used_up = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": int(time.time()) + 3000}
    http.api.on("/t", Reply({}, 403, {"Retry-After": "90"}), Reply({}, 403, used_up), ONE)
    assert http.ids() == [1]
    assert http.waits[0] == 90 < http.waits[1]


@pytest.mark.parametrize(
    ("headers", "code", "calls"),
    [({"Retry-After": "1"}, "PZ0313", 3), ({"X-RateLimit-Remaining": "59"}, "PZ0311", 1)],
)
def test_only_403_with_no_wait_blames_the_credentials(http, headers, code, calls):
    http.api.on("/t", Reply({}, 403, headers))
    assert (http.refused().code, len(http.api.calls)) == (code, calls)


@pytest.mark.parametrize(
    ("options", "body", "ids"),
    [
        (ROWS, {"rows": None, "message": "The database is resting"}, []),
        (ROWS, {"rows": [], "status": False, "message": "Invalid token"}, []),
        (ROWS, {"rows": [], "status": "UNKNOWN_ERROR"}, []),
        (ROWS, {"rows": ONE, "errorCode": 0, "errorMsg": "Erfolg"}, [1]),
        (ROWS, {"rows": ONE, "job_id": 7, "success": False}, [1]),
        (ROWS | {"pagination": CURSOR}, {"rows": ONE, "has_more": True, "next": None}, [1]),
    ],
)
def test_an_answer_that_is_in_doubt_is_read_with_a_warning(http, options, body, ids):
    http.api.on("/t", body)
    assert (http.ids(**options), len(warnings_of(http))) == (ids, 1)
