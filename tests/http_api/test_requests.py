"""Credentials, redirects, retries and limits, which reads and writes share."""

import gzip
import logging
import socket
import subprocess
import sys
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from threading import Event
from types import SimpleNamespace

import pytest

from pz_core.connectors.api import Cancelled
from pz_core.errors import ConnectorError
from support.certificates import AUTHORITY, write_certificate
from support.servers.http_api import TOKEN, Reply, serving

pytestmark = pytest.mark.server

ONE = [{"id": 1}]
LINKED = {"pagination": {"strategy": "link_header"}}
BASIC = b64encode(f"ann:{TOKEN}".encode()).decode()
AUTHS = {
    "header": ({"type": "api_key", "key": TOKEN, "header": "X-Key"}, f"x-key: {TOKEN}"),
    "param": ({"type": "api_key", "key": TOKEN, "param": "k"}, "k=p%40ss%2Fw%27rd%24-for-http"),
    "bearer": ({"type": "bearer", "token": TOKEN}, f"Bearer {TOKEN}"),
    "basic": ({"type": "basic", "user": "ann", "password": TOKEN}, f"Basic {BASIC}"),
}


def heard(call):
    return f"{call.target} {call.headers.get('Authorization')} x-key: {call.headers.get('X-Key')}"


def oauth(api):
    keys = {"token_url": f"{api.url}/token", "client_id": "me", "client_secret": TOKEN}
    return {"type": "oauth2_client_credentials"} | keys


@pytest.mark.parametrize(("auth", "sent"), AUTHS.values(), ids=list(AUTHS))
def test_credentials_go_with_every_page_and_show_nowhere(http, caplog, auth, sent):
    caplog.set_level(logging.DEBUG)
    http.api.on(
        "/t",
        lambda call: Reply(ONE, headers={"Link": f"<?{call.target[3:]}&p=2>; rel=next"}),
        lambda call: Reply(heard(call), 500),
    )
    problem = http.connect(auth=auth).refused(**LINKED)
    assert [heard(call).count(sent) for call in http.api.calls] == [1] * 4
    assert "***" in problem.message
    everything = problem.render() + caplog.text + str(http.stage.notices)
    assert "for-http" not in everything
    assert BASIC not in everything


def test_a_header_that_does_not_parse_is_in_no_log(http, caplog):
    caplog.set_level(logging.DEBUG)
    http.api.on("/t", Reply(ONE, headers={"No name": TOKEN}))
    problem = http.connect(auth=AUTHS["bearer"][0]).refused()
    assert problem.code == "PZ0310"
    assert "receive_response_headers.failed" in caplog.text
    assert "for-http" not in caplog.text + problem.render() + str(http.stage.notices)


def test_no_logger_of_the_process_is_changed():
    script = """
import logging, pz_core.connectors.http.sending.client
for name in ["", *logging.root.manager.loggerDict]:
    logger = logging.getLogger(name)
    assert not logger.filters and not logger.disabled, name
    assert not (name.startswith("http") and logger.level), name
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_fetched_token_is_in_no_artifact(http_trial, http_api):
    http_api.on("/token", {"access_token": "fetched-token"})
    http_api.on("/t", lambda call: Reply(heard(call), 403))
    error = (
        http_trial.connect(auth=oauth(http_api))
        .write(r=f"from {http_trial.source()}")
        .attempt()
        .error
    )
    assert (error.code, "Bearer ***" in error.message) == ("PZ0311", True)
    assert b"fetched-token" not in http_trial.artifacts()


def test_a_token_is_kept_then_renewed_before_expiry_and_on_a_401(http, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("pz_core.connectors.http.sending.credentials.time", clock)
    http.api.on("/token", *({"access_token": name, "expires_in": 600} for name in "abc"))
    http.api.on("/t", ONE, ONE, ONE, Reply(status=401), ONE)
    http.connect(auth=oauth(http.api))
    for now in (0, 500, 590, 591):
        clock.monotonic = lambda now=now: now
        assert http.ids() == [1]
    used = [call.headers["Authorization"][-1] for call in http.api.calls if call.path == "/t"]
    assert used == list("aabbc")


def test_a_client_secret_goes_in_a_header_if_the_form_is_refused(http):
    refusal = Reply({"error": "invalid_client"}, 401)
    http.api.on("/token", refusal, refusal, refusal, {"access_token": "a"})
    http.api.on("/t", ONE)
    problem = http.connect(auth=oauth(http.api)).refused()
    assert (problem.code, "invalid_client" in problem.message) == ("PZ0311", True)
    assert (http.refused(), len(http.api.calls)) == (problem, 2), "a refusal is not tried again"
    assert http.connect(auth=oauth(http.api)).ids() == [1]
    assert http.api.calls[3].headers["Authorization"].startswith("Basic ")


@pytest.mark.parametrize("how", ["link", "redirect"])
def test_another_origin_must_be_allowed_and_gets_no_credentials(http, how):
    with serving() as other:
        other.add("t", *ONE)
        link = Reply([], headers={"Link": f"<{other.url}/t>; rel=next"})
        http.api.on("/t", link if how == "link" else Reply([], 302, {"Location": f"{other.url}/t"}))
        secrets = {"auth": AUTHS["param"][0], "headers": {"X-Key": TOKEN}}
        assert "allow_hosts" in http.connect(**secrets).refused(**LINKED).hint
        assert other.calls == []
        assert http.connect(allow_hosts=[f"127.0.0.1:{other.port}"], **secrets).ids(**LINKED) == [1]
        assert list(map(heard, other.calls)) == ["/t None x-key: None"]


def test_loopback_ignores_a_proxy_in_the_environment(http, monkeypatch):
    with serving() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        http.api.add("t", *ONE)
        assert (http.ids(), proxy.calls) == ([1], [])


@pytest.fixture
def elsewhere(http, monkeypatch):
    """The URL of `http.api` under a name that does not count as loopback, and resolves to it."""
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: resolve("127.0.0.1", *rest))
    for name in ("http_proxy", "all_proxy", "no_proxy"):
        monkeypatch.setenv(name, "")
    return f"http://api.test:{http.api.port}"


@pytest.mark.parametrize("variable", ["http_proxy", "all_proxy"])
def test_a_proxy_is_used_and_its_requests_are_in_no_log(
    http, elsewhere, monkeypatch, caplog, variable
):
    caplog.set_level(logging.DEBUG)
    with serving() as proxy:
        monkeypatch.setenv(variable, f"127.0.0.1:{proxy.port}")
        proxy.on(f"{elsewhere}/t", lambda call: Reply(ONE, headers={"X-Self": call.target}))
        assert http.connect(base_url=elsewhere, auth=AUTHS["param"][0]).ids() == [1]
    assert ("for-http" in proxy.calls[0].target, http.api.calls) == (True, [])
    assert "for-http" not in caplog.text


def test_proxy_settings_that_a_request_does_not_need_do_no_harm(http, elsewhere, monkeypatch):
    http.api.add("t", *ONE)
    http.connect(base_url=elsewhere)
    monkeypatch.setenv("all_proxy", "unknown://127.0.0.1")
    assert "settings are unusable" in http.refused().message
    monkeypatch.setenv("no_proxy", "fd00::/8,api.test")
    assert http.ids() == [1]


def test_an_untrusted_certificate_is_not_tried_again(http, tmp_path, monkeypatch):
    with serving(write_certificate(tmp_path)) as api:
        api.add("t", *ONE)
        problem = http.connect(base_url=api.url).refused()
        assert (problem.code, "SSL_CERT_FILE" in problem.hint, http.waits) == ("PZ0310", True, [])
        AUTHORITY.cert_pem.write_to_path(tmp_path / "authority.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        assert http.ids() == [1]


def test_only_the_failed_request_is_repeated_after_the_wait_asked_for(http):
    later = format_datetime(datetime.now(UTC) + timedelta(minutes=50), usegmt=True)
    failures = [Reply([], 429, {"Retry-After": "90"}), Reply([], 503, {"Retry-After": later})]
    http.api.page_size = 1
    http.api.add("t", {"id": 1}, {"id": 2})
    serve = http.api.serve
    http.api.on("/t", serve, *failures, Reply(status=408), Reply(ONE, cut=True), serve)
    assert http.ids(retry={"max_attempts": 5, "max_delay": "2s"}, **LINKED) == [1, 2]
    assert [call.target for call in http.api.calls] == ["/t"] + ["/t?from=1"] * 5
    assert http.waits[0] == 90 < http.waits[1]
    assert max(http.waits[2:]) <= 2


BOMB = Reply(gzip.compress(b" " * 2**21), headers={"Content-Encoding": "gzip"})
FAILURES = {
    "401": (Reply(status=401), "PZ0311", "401", 1),
    "404": (Reply(status=404), "PZ0312", "404", 1),
    "422": (Reply({"error": "bad since"}, 422), "PZ0313", "bad since", 1),
    "500": (Reply(status=500), "PZ0313", "500", 3),
    "cut": (Reply(ONE, cut=True), "PZ0310", "failed", 3),
    "a day's wait": (Reply([], 429, {"Retry-After": "86400"}), "PZ0313", "86,400", 1),
    "redirect loop": (Reply([], 307, {"Location": "/t"}), "PZ0313", "redirected", 11),
    "large": (Reply(b" " * 2**21), "PZ0313", "over 1 MB", 1),
    "large once inflated": (BOMB, "PZ0313", "over 1 MB", 1),
}


@pytest.mark.parametrize(("reply", "code", "said", "calls"), FAILURES.values(), ids=list(FAILURES))
def test_failures(http, reply, code, said, calls):
    http.api.on("/t", reply)
    problem = http.connect(max_response_mb=1).refused()
    assert (problem.code, len(http.api.calls)) == (code, calls)
    assert said in problem.message


def test_gzip_is_read(http):
    http.api.on("/t", Reply(gzip.compress(b'[{"id": 1}]'), headers={"Content-Encoding": "gzip"}))
    assert http.ids() == [1]


def test_silence_times_out(http):
    done = Event()
    http.api.on("/t", lambda call: done.wait())
    problem = http.connect(timeout_seconds=0.02).refused()
    done.set()
    assert (problem.code, "timeout_seconds" in problem.hint) == ("PZ0310", True)


def test_a_rate_limit_spans_the_reads_of_a_connection(http, monkeypatch):
    monkeypatch.setattr(
        "pz_core.connectors.http.sending.rate_limits.time", SimpleNamespace(monotonic=lambda: 0)
    )
    http.api.add("t", *ONE)
    http.connect(rate_limit={"requests_per_minute": 6, "burst": 2})
    for _ in range(4):
        http.ids()
    assert http.waits == [10, 20]


def test_a_cancelled_read_asks_for_no_more(http):
    http.api.on("/t", lambda call: http.stage.stopping.set() or ONE)
    with pytest.raises(Cancelled):
        http.ids(pagination={"strategy": "page"})
    assert len(http.api.calls) == 1


def test_a_cancel_does_not_wait_for_a_silent_server(http):
    done = Event()
    http.api.on("/t", lambda call: http.stage.stopping.set() or done.wait())
    with pytest.raises(Cancelled):
        http.connect(timeout_seconds=86_400).read()
    done.set()


def test_a_check_is_strict_only_about_its_own_path(http):
    http.connector.check(http.stage)
    with pytest.raises(ConnectorError, match="PZ0312"):
        http.connect(check_path="/health").connector.check(http.stage)
    http.api.token = TOKEN
    with pytest.raises(ConnectorError, match="PZ0311"):
        http.connect().connector.check(http.stage)
