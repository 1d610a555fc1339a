"""What a write to an API sends, and what it says when it stops halfway."""

import pytest

from support.servers.http_api import Reply

pytestmark = pytest.mark.server

FIVE = "select range as id from range(5)"
MERGE = {"strategy": "merge", "keys": ["ID"], "path": "/t/{key}"}


def test_rows_go_in_batches_after_one_announcement(http):
    announced = []
    http.stage.on_commit = lambda receipt: announced.append(len(http.api.calls))
    http.write(FIVE, rows_per_request=3, body_format="ndjson")
    assert [call.body.count(b"\n") for call in http.api.calls] == [3, 2]
    assert http.api.calls[0].headers["Content-Type"] == "application/x-ndjson"
    assert (announced, http.api.rows("t")) == ([0], [{"id": n} for n in range(5)])


def test_numbers_are_exact_and_nan_stops_every_row(http):
    query = "select if(range = 4, 'nan'::double, 1) as x from range(5)"
    assert (http.refused(query, rows_per_request=1).code, http.api.calls) == ("PZ0332", [])
    http.write(f"select 98765432109876543.21 as d, {2**100 + 1}::hugeint as h")
    assert http.api.calls[0].body == b'[{"d":98765432109876543.21,"h":%d}]' % (2**100 + 1)


def test_a_key_stays_within_its_segment(http):
    assert http.write("select '../a b?é' as id", **MERGE) == f"{http.api.url}/t"
    assert http.refused("select unnest(['a', '..']) as id", **MERGE).code == "PZ0521"
    assert [(c.method, c.target) for c in http.api.calls] == [("PUT", "/t/..%2Fa%20b%3F%C3%A9")]


def test_a_failure_counts_the_rows_and_the_engine_does_not_start_again(http_trial, http_api):
    http_api.on("/t", http_api.serve, Reply(status=503))
    assert "2 of 5 rows had gone out" in http_trial.refused(FIVE, rows_per_request=2).message
    assert len(http_api.calls) == 1 + 3


def test_only_a_redirect_that_keeps_the_rows_is_followed(http):
    http.api.on("/t", Reply([], 308, {"Location": "/u"}), Reply([], 302, {"Location": "/u"}))
    http.write(FIVE)
    assert "redirected" in http.refused(FIVE).message
    assert len(http.api.rows("u")) == 5
