"""Connections to each database over TLS, and whom they trust."""

import ssl
from contextlib import contextmanager
from pathlib import Path

import pytest
import trustme

from support.certificates import AUTHORITY, write_certificate
from support.increments import appending
from support.places import Trial
from support.projects import settings
from support.servers.databases import new_database, server_folder
from support.servers.mysql import mariadb_server, mysql_server
from support.servers.postgres import postgres_server

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("tls")]

WORD = "eavesdropper"
ROW = f"select '{WORD}' as {WORD}"


@contextmanager
def tls_server(name):
    """Yields the connector and the port of a server that offers TLS, and does not insist on it."""
    owner = {"postgres": "postgres", "mysql": None, "mariadb": "mysql"}[name]
    with server_folder(owner) as (folder, how):
        certificate, key = write_certificate(folder, owner=how["user"])
        if name == "postgres":
            files = [f"ssl_cert_file={certificate}", f"ssl_key_file={key}"]
            with postgres_server("fsync=off", "ssl=on", *files) as port:
                yield "postgres", port
        else:
            start = mysql_server if name == "mysql" else mariadb_server
            with start(f"--ssl-cert={certificate}", f"--ssl-key={key}") as port:
                yield "mysql", port


@pytest.fixture(scope="module", params=["postgres", "mysql", "mariadb"])
def server(request):
    with tls_server(request.param) as found:
        yield found


@pytest.fixture
def trial(server, tmp_path):
    """Its project holds the server's authority in ca.pem, and a stranger in other.pem."""
    authorities = {"ca.pem": AUTHORITY.cert_pem.bytes(), "other.pem": trustme.CA().cert_pem.bytes()}
    with new_database(*server) as database:
        yield Trial(tmp_path / "project", database).write(authorities)


def is_encrypted(trial):
    """Writes and reads a row, and tells whether the proxy between could not see it."""
    trial.place.proxy.cut(on=WORD.encode())
    trial.put(ROW, "replace")
    assert trial.get() == [(WORD,)]
    return trial.place.proxy.cuts == 0


CONNECTS = {
    "by default": {},
    "require": {"ssl_mode": "require"},
    "require, with the system's": {"ssl_mode": "require", "ssl_root_cert": "system"},
    "verify-ca, by any name": {"ssl_mode": "verify-ca", "ssl_root_cert": "ca.pem"},
    "verify-full": {"ssl_mode": "verify-full", "ssl_root_cert": "ca.pem", "host": "localhost"},
}


@pytest.mark.parametrize("options", CONNECTS.values(), ids=list(CONNECTS))
def test_rows_travel_encrypted(trial, options):
    assert is_encrypted(trial.connect(**options))


def test_tls_can_be_turned_off(trial):
    assert not is_encrypted(trial.connect(ssl_mode="disable"))


REFUSED = {
    "wrong authority": ("verify-ca", "other.pem", "localhost", "PZ0310", "is not trusted"),
    "wrong authority, full": ("verify-full", "other.pem", "localhost", "PZ0310", "is not trusted"),
    "not the system's": ("verify-full", "system", "localhost", "PZ0310", "is not trusted"),
    "wrong name": ("verify-full", "ca.pem", "127.0.0.1", "PZ0310", "is not trusted"),
    "no such file": ("verify-ca", "gone.pem", "localhost", "PZ0301", "gone.pem"),
    "no such home": ("verify-ca", "~no-one/ca.pem", "localhost", "PZ0301", "~no-one"),
    "no certificate": ("verify-ca", "project.yml", "localhost", "PZ0301", "project.yml"),
}


@pytest.mark.parametrize(
    ("mode", "authority", "host", "code", "said"), REFUSED.values(), ids=list(REFUSED)
)
def test_a_server_that_cannot_be_verified_is_refused(trial, mode, authority, host, code, said):
    error = trial.connect(ssl_mode=mode, ssl_root_cert=authority, host=host).refused(ROW)
    assert (error.code, said in error.message) == (code, True), error.render()
    assert "ssl_root_cert" in error.hint


def test_the_authority_may_be_in_the_home_folder(trial, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (trial.root / "ca.pem").rename(tmp_path / "ca.pem")
    assert is_encrypted(trial.connect(ssl_mode="verify-ca", ssl_root_cert="~/ca.pem"))


def test_the_authority_may_be_one_of_the_systems(trial, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(trial.root / "ca.pem"))
    trial.connect(ssl_mode="verify-full", ssl_root_cert="system", host="localhost")
    assert is_encrypted(trial)


def test_a_file_named_system_is_still_that_file(trial):
    (trial.root / "ca.pem").rename(trial.root / "system")
    assert is_encrypted(trial.connect(ssl_mode="verify-ca", ssl_root_cert="system"))


@pytest.mark.parametrize("server", ["postgres"], indirect=True)
def test_state_is_verified_in_full_if_only_the_systems_authorities_are_named(trial, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(trial.root / "ca.pem"))
    trial.write(settings(state={"backend": "postgres", "connection": "it"}), w=appending("t", ROW))
    assert "is not trusted" in trial.connect(ssl_root_cert="system").pz("run").output
    assert trial.connect(ssl_root_cert="system", host="localhost").run()["lake.t"].rows == 1


def test_mysql_is_verified_by_the_authority_that_it_generated(tmp_path, monkeypatch):
    usual_context = ssl.create_default_context

    def context_of_python_3_13(*arguments, **options):
        context = usual_context(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", context_of_python_3_13)
    with mysql_server() as port, new_database("mysql", port) as database:
        [(folder,)] = database.sql("select @@datadir")
        authority = str(Path(folder, "ca.pem"))
        trial = Trial(tmp_path / "project", database)
        assert is_encrypted(trial.connect(ssl_mode="verify-ca", ssl_root_cert=authority))
