"""Refresh tokens and sessions."""

import json
import logging
from itertools import count
from types import SimpleNamespace
from urllib.parse import parse_qsl

import pytest

from support.servers.http_api import TOKEN, Reply

pytestmark = pytest.mark.server

ONE = [{"id": 1}]
LOGIN = {"path": "/login", "body": {"user": "ann", "secrets": [TOKEN], "keep": True}}
SESSION = {"type": "session", "login": LOGIN, "token_pointer": "/data/token"}


def refreshing(api, **more):
    keys = {"token_url": f"{api.url}/token", "client_id": "me", "refresh_token": TOKEN}
    return {"type": "oauth2_refresh_token"} | keys | more


def form(call):
    return dict(parse_qsl(call.body.decode()))


def test_a_refresh_token_is_exchanged(http):
    http.api.on("/token", {"access_token": "a", "refresh_token": TOKEN, "scope": "read more"})
    http.api.on("/t", ONE)
    auth = refreshing(http.api, scope="read", params={"audience": "a b"})
    assert http.connect(auth=auth).ids() == [1]
    asked, read = http.api.calls
    sent = {"grant_type": "refresh_token", "refresh_token": TOKEN, "scope": "read"}
    assert form(asked) == sent | {"client_id": "me", "audience": "a b"}
    assert read.headers["Authorization"] == "Bearer a"

    http.connect(auth=auth | {"client_secret": "s", "client_auth": "basic"}).ids()
    asked = http.api.calls[2]
    assert (asked.headers["Authorization"], "client_id" in form(asked)) == ("Basic bWU6cw==", False)


def test_a_new_refresh_token_is_refused_or_used_for_the_run(http, caplog):
    caplog.set_level(logging.DEBUG)
    http.api.on("/token", {"access_token": "access-a", "refresh_token": "rotated-b"})
    http.api.on("/t", Reply(status=401), Reply("access-a rotated-b", 400))
    assert "rotation: ignore" in http.connect(auth=refreshing(http.api)).refused().hint
    problem = http.connect(auth=refreshing(http.api, rotation="ignore")).refused()
    sent = [form(call)["refresh_token"] for call in http.api.calls if call.path == "/token"]
    assert sent == [TOKEN, TOKEN, "rotated-b"]
    assert (problem.message.endswith('"*** ***"'), len(http.stage.notices)) == (True, 1)
    assert not any(secret in caplog.text for secret in ("for-http", "access-a", "rotated-b"))


@pytest.mark.parametrize(
    ("reply", "code", "said"),
    [
        (Reply({"error": "invalid_grant", "error_description": TOKEN}, 400), "PZ0311", "revoked"),
        (Reply(b"<h1>Not here</h1>", 404), "PZ0313", "`token_url`"),
        (["access_token"], "PZ0313", "no usable access_token"),
        ({"access_token": "two\nlines"}, "PZ0313", "no usable access_token"),
    ],
)
def test_a_refused_exchange_says_why(http, reply, code, said):
    http.api.on("/token", reply)
    problem = http.connect(auth=refreshing(http.api)).refused()
    assert (problem.code, said in problem.render()) == (code, True)
    assert "for-http" not in problem.render()


INJECTED = {
    "by default": ({}, "Authorization", "Bearer 12345678"),
    "header": ({"inject": {"header": "X-Id", "prefix": "Id "}}, "X-Id", "Id 12345678"),
    "query": ({"inject": {"query": "sid"}}, None, "/t?sid=12345678"),
    "cookies": ({"token_pointer": None}, "Cookie", "sid=12345678; lang=de"),
}


@pytest.mark.parametrize(("keys", "header", "sent"), INJECTED.values(), ids=list(INJECTED))
def test_a_sessions_token_goes_where_it_is_told_and_shows_nowhere(http, keys, header, sent):
    cookies = {"Set-Cookie": ["sid=12345678; Path=/; HttpOnly", "lang=de"]}
    http.api.on("/login", Reply({"data": {"token": 12345678}}, headers=cookies))
    http.api.on("/t", Reply(f"12345678 and {TOKEN}", 400))
    auth = {key: value for key, value in (SESSION | keys).items() if value}
    problem = http.connect(auth=auth, headers={"X-Tenant": "a"}).refused()
    login, read = http.api.calls
    assert (json.loads(login.body), login.headers["X-Tenant"]) == (LOGIN["body"], None)
    assert (read.headers[header] if header else read.target) == sent
    assert problem.message.endswith('"*** and ***"')


def test_a_session_is_begun_again_when_it_ends(http, monkeypatch):
    clock, numbers = SimpleNamespace(monotonic=lambda: 0), count(1)
    monkeypatch.setattr("pz_core.connectors.http.sending.credentials.time", clock)
    http.api.on("/login", lambda call: {"data": {"token": next(numbers), "for": "600"}})
    http.api.on("/t", ONE, ONE, ONE, Reply(status=440), ONE)
    login = {"path": "/login", "body_format": "form", "body": {"password": TOKEN}}
    ends = {"expires_in_pointer": "/data/for", "reauth_status": [440]}
    http.connect(auth=SESSION | ends | {"login": login})
    for now in (0, 500, 590, 591):
        clock.monotonic = lambda now=now: now
        assert http.ids() == [1]
    used = [call.headers["Authorization"][-1] for call in http.api.calls if call.path == "/t"]
    assert (used, form(http.api.calls[0])) == (list("11223"), {"password": TOKEN})


def test_a_wrong_password_is_tried_once_and_is_in_no_artifact(http_trial, http_api):
    http_api.on("/login", lambda call: Reply(call.body, 401))
    for_each = {"values": [{"n": n} for n in range(8)], "concurrency": 8}
    http_trial.connect(auth=SESSION).write(r=f"from {http_trial.source(for_each=for_each)}")
    assert (http_trial.attempt().error.code, len(http_api.calls)) == ("PZ0311", 1)
    assert b"for-http" not in http_trial.artifacts()


@pytest.mark.parametrize(
    ("reply", "logins"),
    [({"ok": False}, 1), (Reply(status=422), 1), (Reply(headers={"Set-Cookie": "sid=nobody"}), 2)],
)
def test_a_login_that_does_not_work_is_given_up_on(http, reply, logins):
    http.api.on("/login", reply)
    http.api.on("/t", Reply(status=401))
    http.connect(auth={"type": "session", "login": LOGIN})
    assert {http.refused().code for _ in range(4)} == {"PZ0311"}
    assert [call.path for call in http.api.calls].count("/login") == logins


def test_a_token_that_expires_during_a_wait_is_renewed_first(http, monkeypatch):
    clock, numbers = SimpleNamespace(monotonic=lambda: sum(http.waits)), count(1)
    monkeypatch.setattr("pz_core.connectors.http.sending.credentials.time", clock)
    http.api.on("/token", lambda call: {"access_token": f"t{next(numbers)}", "expires_in": 60})
    http.api.on("/t", Reply([], 429, {"Retry-After": "90"}), ONE)
    http.connect(auth=refreshing(http.api)).ids()
    assert http.api.calls[-1].headers["Authorization"] == "Bearer t2"
