"""Keys of PipelineZ's projects work here, or are refused as unsupported."""

from datetime import UTC, datetime, timedelta

import pytest

from support.increments import appending, synced
from support.projects import CONNECTIONS, ENDLESS, SETTINGS, place, ref, settings

API = "connector: http\n  base_url: http://127.0.0.1\n  "
UNSUPPORTED = [
    *(f"connector: {name}" for name in ("sqlserver", "ducklake", "snowflake", "github", "quack")),
    API + "proxy: none",
    API + "tls: {ca_file: a.pem}",
    API + "auth: {type: azure_ad, method: managed_identity, scope: a}",
    API + "entities: {t: {read: {export: {job_id: /id}}}}",
    API + "entities: {t: {read: {delta_pointer: /next}}}",
    API + "entities: {t: {read: {watermark_time_zone: UTC}}}",
    API + "entities: {t: {read: {file: {format: xml, records: /a/b}}}}",
    "state: {backend: sqlserver, artifacts: true, events: false}",
    "state: {backend: http, url: 'http://127.0.0.1', timeout_seconds: 5}",
]


@pytest.mark.parametrize("lines", UNSUPPORTED)
def test_what_pz_lacks_is_called_unsupported(make, lines):
    if lines.startswith("state"):
        project = make({"project.yml": SETTINGS + lines}, r="select 1")
    else:
        project = make({"connections.yml": f"it:\n  {lines}"}, r="from {{ source('it', 't') }}")
    for problem in project.problems():
        assert "is not supported" in problem.message
        assert "did you mean" not in problem.hint


def test_a_column_of_any_source_can_be_redacted(make):
    columns = {"id": "int", "customer": {"type": "varchar", "redact": True}}
    project = make(r=f"from {{{{ source('raw', 'orders', columns: {columns}) }}}}")
    project.write(
        {"connections.yml": CONNECTIONS.replace("}", ", allow_unsigned_extensions: true}")}
    )
    outcome = project.run(preview_rows=1)
    assert [node.sample.rows for node in outcome.values()] == [(("1", "***"),)] * 2


def test_a_node_that_takes_too_long_fails_and_the_run_goes_on(make):
    engine = {"node_timeout": "50ms", "threads": 1}
    outcome = make(settings(engine=engine), a=ENDLESS, b=ENDLESS, below=ref("a")).attempt()
    assert sorted(map(place, outcome.errors)) == [("PZ0525", f"pipelines/{n}.sql", 1) for n in "ab"]
    assert outcome.having("skipped") == {"below"}


@pytest.mark.parametrize(("type_", "loaded"), [("date", [1]), ("timestamp", [1, 2])])
def test_until_now_stops_before_today_or_before_this_moment(feed, type_, loaded):
    today = datetime.now(UTC).date()
    days = "".join(f"{n},{today + timedelta(days=3 * n - 6)}\n" for n in (1, 2, 3))
    query = synced(cursor="day", until="now").replace(
        "sync:", f"columns: {{id: 'int', day: '{type_}'}}, sync:"
    )
    feed.write({"data/events.csv": "id,day\n" + days}, a=appending("t", query)).run()
    if datetime.now(UTC).date() == today:
        assert feed.output("t/*.csv", "id") == [(n,) for n in loaded]


def test_an_empty_window_does_not_move_the_position_to_now(feed):
    start = datetime.now(UTC).replace(tzinfo=None) - timedelta(hours=1)
    query = synced(cursor="ts", initial=start.isoformat(), max_window="1d", until="now")
    feed.write({"data/events.csv": "id,ts\n1,2020-01-01 00:00:00\n"}, a=appending("t", query)).run()
    feed.add(f"2,{start + timedelta(minutes=1)}").run()
    assert feed.output("t/*.csv", "id") == [(2,)]


def test_a_limit_cannot_be_given_under_both_its_names(make):
    server = (
        "it: {connector: postgres, host: h, database: d, timeout: 1s, command_timeout_seconds: 0}"
    )
    project = make({"connections.yml": CONNECTIONS + server}, r="select 1")
    assert "another name for `timeout`" in project.problem().message
