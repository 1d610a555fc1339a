"""`infer_columns`, which reads records as those of a JSON file are read."""

import pytest

from support.increments import appending
from support.servers.http_api import Reply

pytestmark = pytest.mark.server

RECORDS = b"""[
{"id": 1, "price": 98765432109876543.21, "zip": "01234", "at": "2026-01-02T03:04:05+01:00",
 "user": {"name": "ann", "tags": ["a"]}, "mixed": 1.50},
{"id": 2, "price": 2, "late": true, "user": null, "mixed": "x"}]"""


def test_records_get_the_columns_and_values_of_the_same_file(http_trial, http_api):
    http_api.on("/t", RECORDS)
    http_trial.write({"data/t.json": RECORDS})
    sources = [http_trial.source(infer_columns=True), "{{ source('raw', 't', format: 'json') }}"]
    from_api, from_file = (
        http_trial.write(r=f"select typeof(columns(*)), columns(*)::varchar from {each}").rows("r")
        for each in sources
    )
    assert from_api == from_file
    assert {"DECIMAL(38,2)", "98765432109876543.21", "01234", "1.50"} <= set(from_api[0])


def test_a_load_of_few_rows_or_none_has_the_columns_of_the_first_records(http_trial, http_api):
    http_api.add("t", {"updated_at": 1, "amount": 1.25, "note": "a"})
    sync = {"mode": "incremental", "cursor": "updated_at"}
    source = http_trial.source(infer_columns=True, sync=sync, query={"since": "{{ watermark }}"})
    http_trial.write(r=appending("copy", f"select updated_at, amount * 2, note from {source}"))
    http_trial.run()
    http_api.on("/t", lambda call: [] if call.query else http_api.serve(call))
    assert http_trial.run()["lake.copy"].rows == 0
    new = [{"updated_at": 2, "amount": None}]
    http_api.on("/t", lambda call: new if call.query else http_api.serve(call))
    assert http_trial.run()["lake.copy"].rows == 1


def test_a_mirror_gets_no_row_of_the_sample(http_trial, http_api):
    http_api.add("t", {"id": 1, "updated_at": 1}, {"id": 2, "updated_at": 2})
    sync = {"mode": "mirror", "keys": ["id"], "cursor": "updated_at", "deletes": "ignore"}
    source = http_trial.source(infer_columns=True, sync=sync, query={"since": "{{ watermark }}"})
    http_trial.write(r=f"from {source}").run()
    http_api.add("t", {"id": 3, "updated_at": 3})
    assert str(http_trial.run()["src_it__t"].changes).startswith("2 fetched, 1 inserted, 0 updated")


def test_a_parents_fields_and_a_typed_cursor_are_columns_too(http):
    http.api.on("/t", [{"Created": 1767323045, "n": 1}])
    options = {"for_each": {"values": [{"shop": 7}]}, "infer_columns": True, "epoch_unit": "s"}
    options |= {"cursor": "created", "cursor_type": "timestamp"}
    assert http.read("shop, created::varchar, n", **options) == [(7, "2026-01-02 03:04:05", 1)]


@pytest.mark.parametrize(("records", "said"), [([], "declare its `columns`"), ([1], "no object")])
def test_what_has_no_keys_is_refused(http, records, said):
    http.api.on("/t", records)
    assert said in http.refused(infer_columns=True).render()


def test_a_mirrors_text_is_not_spelt_anew(http_trial, http_api):
    at = "2026-01-01T10:00:00+02:00"
    http_api.page_size = 1
    http_api.add(
        "t", *({"id": n, "updated_at": n, "due": due} for n, due in enumerate([at, "soon", at]))
    )
    sync = {"mode": "mirror", "keys": ["id"], "cursor": "updated_at", "deletes": "ignore"}
    options = {"query": {"since": "{{ watermark }}"}, "pagination": {"strategy": "link_header"}}
    http_trial.write(
        r=f"select due from {http_trial.source(infer_columns=True, sync=sync, **options)}"
    )
    assert http_trial.rows("r") == http_trial.rows("r") == [(at,), ("soon",), (at,)]


def test_an_api_that_needs_its_bounds_is_told_apart(http):
    http.api.on("/t", Reply("since is required", 400))
    options = {"infer_columns": True, "query": {"since": "{{ watermark }}"}}
    assert "`first_watermark`" in http.refused(asked={"columns_only": True}, **options).hint
