"""`cursor_order`: reads that end early, and lose no row by it."""

from random import Random

import pytest

from pz_core.connectors.api import Bounds
from pz_core.errors import ConnectorError
from support.increments import appending, merging
from support.projects import into

pytestmark = pytest.mark.server

LINKED = {"pagination": {"strategy": "link_header"}}
COLUMNS = {"id": "bigint", "updated_at": "bigint"}
OLDEST_FIRST = LINKED | {"columns": COLUMNS, "cursor_order": "asc", "max_pages": 2}
SYNC = {"mode": "incremental", "cursor": "updated_at"}
SINCE = {"since": "{{ watermark }}"}


def add(api, *cursors):
    first = len(api.collections.get("t", ()))
    api.add("t", *({"id": id_, "updated_at": at} for id_, at in enumerate(cursors, first)))


def copied(trial):
    return [id_ for (id_,) in trial.output("copy/*.csv", "id")]


def test_max_pages_ends_a_load_and_the_next_goes_on_from_before_the_tie(http_trial, http_api):
    http_api.page_size = 2
    add(http_api, 1, 2, 3, 3, 3, 4, 5, 6)
    source = http_trial.source(sync=SYNC, query=SINCE, **OLDEST_FIRST)
    http_trial.write(r=appending("copy", f"from {source}"))
    first = http_trial.run()
    assert (copied(http_trial), first["lake.copy"].behind) == ([0, 1], True)
    assert {call.query.get("from") for call in http_api.calls} == {None, "2"}
    assert first["src_it__t"].notices == ("stopped after 2 pages, for `max_pages`",)
    assert http_trial.pz("run", "--all", "--until-caught-up").exit_code == 0
    assert copied(http_trial) == list(range(8))
    assert not http_trial.run()["lake.copy"].behind


FORMS = {
    "sync": ({"sync": SYNC, "query": SINCE}, "true"),
    "an API with no filter": ({"sync": SYNC | {"initial": 0}}, "true"),
    "windows": ({"sync": SYNC | {"initial": 0, "max_window": 6}, "query": SINCE}, "true"),
    "a lookback": ({"query": SINCE}, "updated_at > {{ watermark('it', 't') }} - 4"),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_run_of_ties_is_loaded_whole(http_trial, http_api, form):
    random, (options, condition) = Random(form), FORMS[form]
    cursors = [at for at in range(1, 15) for _ in range(random.choice([0, 1, 1, 2, 7]))]
    http_api.page_size = 3
    add(http_api, *cursors)
    query = f"from {http_trial.source(**OLDEST_FIRST, **options)} where {condition}"
    http_trial.write(r=appending("copy", query))
    result = http_trial.pz("run", "--all", "--until-caught-up")
    assert (result.exit_code, "not caught up" in result.output) == (0, False)
    assert "for `max_pages`" in result.output
    ids = copied(http_trial)
    assert (sorted(set(ids)) if form == "a lookback" else ids) == list(range(len(cursors)))


def test_a_read_whose_rows_are_all_needed_does_not_end_early(http_trial, http_api):
    http_api.page_size = 1
    add(http_api, 1, 2, 3)
    source = http_trial.source(**OLDEST_FIRST)
    new = f"from {source} where updated_at > {{{{ watermark('it', 't') }}}}"
    http_trial.connect(also={"duck": {"connector": "duckdb", "path": "out.duckdb"}})
    http_trial.write(r=merging("copy", new), total=into("total", f"select count(*) from {source}"))
    assert "reaches `max_pages`" in http_trial.attempt().error.message

    mirror = {"mode": "mirror", "keys": ["id"], "cursor": "updated_at", "deletes": "ignore"}
    http_trial.write(r=f"from {http_trial.source(sync=mirror, **OLDEST_FIRST)}", total="select 1")
    assert "reaches `max_pages`" in http_trial.attempt().error.message


def test_an_order_that_is_not_kept_fails_the_read(http):
    http.api.page_size = 2
    add(http.api, 1, None, 2, 2, 1)
    options = OLDEST_FIRST | {"cursor": "updated_at", "max_pages": 9}
    assert "'updated_at' has '1' after '2'" in http.refused(**options).message
    assert "'2' after '1'" in http.refused(**options | {"cursor_order": "desc"}).message
    http.api.on("/t", [{"updated_at": "yesterday"}])
    assert "cannot put in order" in http.refused(**options).message


@pytest.mark.parametrize(("includes_lower", "pages"), [(False, 2), (True, 3)])
def test_a_newest_first_feed_is_read_down_to_the_position(http, includes_lower, pages):
    http.api.page_size = 2
    add(http.api, 9, 8, 7, 5, 5, 4, 3, 2, 1)
    options = LINKED | {"columns": COLUMNS, "cursor_order": "desc", "stop_at_watermark": True}
    asked = {"bounds": Bounds(column="UPDATED_AT", lower=5, includes_lower=includes_lower)}
    assert len(http.read(asked=asked, **options)) == 2 * pages
    assert (len(http.api.calls), http.stage.warnings) == (pages, [])
    assert len(http.read(**options)) == 9


def test_a_sensor_refuses_a_feed_whose_first_page_never_changes(http):
    with pytest.raises(ConnectorError, match="PZ0250"):
        http.connector.fingerprint(http.request(OLDEST_FIRST))


def test_a_cursor_in_nanoseconds_has_windows(http_trial, http_api):
    http_api.add("t", {"at": "2026-01-03T00:00:00.123456789"})
    sync = {"mode": "incremental", "cursor": "at", "initial": "2026-01-01", "max_window": "1d"}
    source = http_trial.source(columns={"at": "timestamp_ns"}, sync=sync | {"until": "now"})
    http_trial.write(r=appending("copy", f"from {source}"))
    assert [http_trial.run()["lake.copy"].rows for _ in range(3)] == [0, 0, 1]
