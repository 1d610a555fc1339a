"""Reaching catalogs and their storage, and what is said when that fails."""

import logging
import os
import socket
import subprocess
import threading

import pytest
import yaml
from click.testing import CliRunner

from pz_core.cli import main
from pz_core.connectors.api import Cancelled
from pz_core.connectors.iceberg.catalogs import rest
from support.lakes import Direct, failure
from support.manual import files_in
from support.places import Place, Trial
from support.projects import BIN, REPO, Project, into
from support.servers.object_store import SECRET_KEY
from support.servers.seaweed import CLIENT, TOKEN, storage_keys

ONE = "select 1 as id"
NO_STORAGE_KEYS = {"storage_key_id": None, "storage_secret_key": None}
SQLITE = {"connector": "iceberg", "catalog": "sql", "uri": "sqlite:///a #b/c.db"}


def over_rest(test):
    return pytest.mark.server(pytest.mark.xdist_group("iceberg")(test))


@over_rest
def test_a_wrong_host_key_and_table_are_told_apart_and_no_secret_is_shown(
    iceberg_place, tmp_path, closed_port, caplog
):
    def problem(entity="t", **changes):
        found = failure(Direct(iceberg_place.connection, tmp_path, **changes).read, entity=entity)
        said.append(found.render())
        return found.code, found.render()

    said, nowhere = [], f"127.0.0.1:{closed_port}"
    caplog.set_level(logging.DEBUG)
    Direct(iceberg_place.connection, tmp_path).write(ONE)
    oauth = CLIENT | {"token": None}
    for changes, code, words in [
        ({"endpoint": f"http://{nowhere}"}, "PZ0310", "nothing listens"),
        ({"token": "wrong-token"}, "PZ0311", "does not accept the credentials"),
        ({"token": None}, "PZ0311", "does not accept the credentials"),
        (oauth | {"client_secret": "wrong-secret"}, "PZ0311", "the sign-in"),
        ({"warehouse": "other"}, "PZ0301", "no such warehouse"),
        ({"entity": "gone"}, "PZ0312", "has no table default.gone"),
        ({"entity": "gone.t"}, "PZ0312", "has no table gone.t"),
        ({"storage_secret_key": "wrong-key"}, "PZ0311", "check storage_key_id and storage_secret_"),
    ]:
        found, text = problem(**changes)
        assert (found, words in text) == (code, True), text
    for status, code in (403, "PZ0311"), (503, "PZ0310"):
        iceberg_place.gate.refusal = status
        found, text = problem(**oauth)
        assert (found, "not for ***" in text) == (code, True), text
    secrets = [TOKEN, "issued-", "wrong-", CLIENT["client_secret"], SECRET_KEY]
    assert [secret for secret in secrets if secret in "".join(said) + caplog.text] == []


@over_rest
def test_a_client_signs_in_again_and_uses_the_keys_that_the_catalog_hands_out(
    iceberg_place, bucket, tmp_path
):
    gate, key = iceberg_place.gate, bucket.key_that_may("s3:GetObject", "s3:PutObject")
    gate.vended = {
        "s3.access-key-id": key["access_key"],
        "s3.secret-access-key": key["secret_key"],
        "s3.session-token": key["session_token"],
    }
    direct = Direct(iceberg_place.connection, tmp_path, token=None, **CLIENT, **NO_STORAGE_KEYS)
    direct.write("select range as id, md5(range::text) as note from range(300000)", entity="a.b")
    gate.tokens[:] = [TOKEN]  # Its own have expired.
    before = bucket.proxy.carried
    assert direct.read("count(id)", entity="a.b", columns={"id": "long"}) == [(300000,)]
    [size] = [len(bucket.get(key)) for key in bucket.keys() if key.endswith("parquet")]  # noqa: SIM118
    assert bucket.proxy.carried - before < size / 2

    gate.vended = {"s3.access-key-id": "never", "s3.secret-access-key": "asked for"}
    assert Direct(iceberg_place.connection, tmp_path).read("count(*)", entity="a.b") == [(300000,)]


def test_a_silent_catalog_is_given_up_and_the_wait_can_be_cancelled(tmp_path, monkeypatch):
    monkeypatch.setattr(rest, "_SILENCE_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        direct = Direct({"connector": "iceberg", "endpoint": endpoint}, tmp_path)
        assert "did not answer in time" in failure(direct.read).message
        monkeypatch.undo()
        stage = direct.stage()
        threading.Timer(0.05, stage.stopping.set).start()
        with pytest.raises(Cancelled):
            direct.connector.check(stage)


@over_rest
def test_neither_the_librarys_settings_nor_a_tables_properties_redirect_a_connection(
    bucket, tmp_path, closed_port
):
    nowhere = f"http://127.0.0.1:{closed_port}"
    connection = SQLITE | {"warehouse": f"s3://{bucket.name}/lake"} | storage_keys(bucket)
    trial = Trial(tmp_path / "project", Place(connection))
    direct = Direct(connection, trial.root)
    direct.write(ONE)
    [key] = [key for key in bucket.keys() if "00001-" in key]  # noqa: SIM118
    theirs = f'"properties":{{"py-io-impl":"no.Such","s3.endpoint":"{nowhere}",'
    bucket.put(key, bucket.get(key).replace(b'"properties":{', theirs.encode()))

    other = {"uri": "sqlite:///other.db", "s3.endpoint": nowhere, "token": "from-the-file"}
    settings = tmp_path / ".pyiceberg.yaml"
    settings.write_text(yaml.safe_dump({"catalog": {"default": other}}))
    env = os.environ | {
        "PYICEBERG_HOME": str(tmp_path),
        "PYICEBERG_CATALOG__DEFAULT__WAREHOUSE": str(tmp_path / "other"),
        "PYICEBERG_DOWNCAST_NS_TIMESTAMP_TO_US_ON_WRITE": "true",
    }

    def run():
        command = [BIN / "pz", "run", "--all"]
        done = subprocess.run(command, cwd=trial.root, env=env, capture_output=True, text=True)
        return done.stdout + done.stderr

    too_fine = into("fine", "select '2026-01-01 00:00:00.000000001'::timestamp_ns as t", "it")
    trial.sink("select 2 as id").write(fine=too_fine)
    output = run()
    assert ("PZ0332" in output, direct.read()) == (True, [(1,), (2,)]), output
    settings.write_text("catalog: {default: {token: from-the-file}}")
    output = run()
    assert ("PZ0103" in output, "from-the-file" in output) == (True, False), output


def test_a_catalog_in_sqlite_is_made_by_a_write_and_by_nothing_else(tmp_path):
    direct = Direct(SQLITE | {"warehouse": "a #b/tables"}, tmp_path)
    direct.connector.check(direct.stage())
    assert "there is no catalog" in failure(direct.read).message
    assert failure(Direct(SQLITE, tmp_path).write, ONE).hint == "give it a `warehouse`"
    assert list(tmp_path.iterdir()) == []
    direct.write(ONE, entity="a.b.c")
    assert (direct.read(entity="a.b.c"), failure(direct.read).code) == ([(1,)], "PZ0312")
    (tmp_path / "a #b/c.db").write_text("no database at all")
    assert failure(direct.read).code == "PZ0370"


@pytest.mark.server
@pytest.mark.xdist_group("postgres")
def test_a_wrong_host_password_and_database_are_told_apart(lake, tmp_path, closed_port):
    uri = lake.connection["uri"]
    for changes, code in [
        ({"uri": f"postgres://pz@127.0.0.1:{closed_port}/postgres"}, "PZ0310"),
        ({"password": "wrong-password"}, "PZ0311"),
        ({"uri": uri.removesuffix("postgres") + "gone"}, "PZ0301"),
        ({"uri": uri.removesuffix("postgres") + "template1"}, "PZ0312"),
    ]:
        found = failure(Direct(lake.connection, tmp_path, **changes).read)
        assert (found.code, "wrong-password" in found.render()) == (code, False), found


def test_a_connection_that_cannot_work_is_refused_before_it_is_used(make):
    endpoint = {"endpoint": "http://127.0.0.1"}
    cases = [
        ({"catalog": "glue"}, "PZ0106"),
        ({"catalog": "s3_tables", "warehouse": "arn"}, "PZ0106"),
        (endpoint | {"storage": "azure"}, "PZ0106"),
        (endpoint | {"storage_account_key": "hunter2"}, "PZ0106"),
        (endpoint | {"storage_scope": "s3://b"}, "PZ0106"),
        (SQLITE | {"warehouse": "gs://bucket"}, "PZ0106"),
        ({}, "PZ0301"),
        ({"endpoint": "https://user:hunter2@127.0.0.1"}, "PZ0301"),
        (endpoint | {"client_id": "a"}, "PZ0301"),
        (endpoint | {"token": "hunter2\n"}, "PZ0301"),
        (endpoint | {"storage_endpoint": "http://127.0.0.1"}, "PZ0301"),
        (SQLITE | endpoint, "PZ0301"),
        (SQLITE | {"uri": "postgresql://pz:hunter2@127.0.0.1/db"}, "PZ0301"),
        (SQLITE | {"uri": "postgresql://pz:12/hunter2@127.0.0.1/db"}, "PZ0301"),
        (SQLITE | {"warehouse": "file://out"}, "PZ0301"),
        (SQLITE | {"uri": "mysql://127.0.0.1/db"}, "PZ0301"),
    ]
    given = {f"c{n:02}": {"connector": "iceberg"} | keys for n, (keys, _) in enumerate(cases)}
    problems = make({"connections.yml": yaml.safe_dump(given)}, r=ONE).problems()
    assert [problem.code for problem in problems] == [code for _, code in cases]
    assert not any(word in p.render() for p in problems for word in ("hunter2", "did you mean"))


@over_rest
def test_the_manuals_example_runs(iceberg_place, tmp_path, monkeypatch):
    CliRunner().invoke(main, ["init", str(tmp_path / "demo")], catch_exceptions=False)
    project, shown = (
        Project(tmp_path / "demo"),
        dict(files_in(REPO / "docs/reference/connectors/iceberg.md")),
    )
    connections = yaml.safe_load(shown["connections.yml"])
    for key in (
        "endpoint",
        "warehouse",
        "storage_endpoint",
        "storage_url_style",
        "storage_use_ssl",
    ):
        connections["lakehouse"][key] = iceberg_place.connection[key]
    iceberg_place.gate.vended = {
        "s3.access-key-id": iceberg_place.connection["storage_key_id"],
        "s3.secret-access-key": SECRET_KEY,
    }
    monkeypatch.setenv("CATALOG_SECRET", CLIENT["client_secret"])
    shown["connections.yml"] = project.text("connections.yml") + yaml.safe_dump(connections)
    project.write(shown)
    assert project.pz("validate", "--connect").exit_code == 0
    outcome = project.run()
    assert (
        outcome["lakehouse.sales.orders"].changes.inserted == outcome["sandbox.big_orders"].rows + 2
    )
