"""What SFTP, Azure and Google Cloud Storage must all do, beyond the contract of every connector."""

import gzip
import logging
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest
import yaml
from click.testing import CliRunner

from pz_core.cli import main
from pz_core.connectors.api import Cancelled, Stage
from pz_core.connectors.files.stores.objects.client import PART_BYTES
from pz_core.connectors.registry import build_connector
from pz_core.errors import ConnectorError
from support.manual import files_in
from support.mirrors import KEEPING, MIRROR, fetched, mirror_of
from support.places import Trial
from support.projects import REPO, Project, into, sidecar
from support.proxy import serving

FILES = {"azureblob": "container", "gcs": "gcs_bucket", "hmac": "bucket", "sftp": "sftp_folder"}
"""For each place, the fixture that reaches its files directly."""
THREE = "select range as id from range(3)"


def on(*places):
    groups = {"hmac": "s3"}
    marked = [
        pytest.param(
            each, marks=[pytest.mark.server, pytest.mark.xdist_group(groups.get(each, each))]
        )
        for each in places or FILES
    ]
    return pytest.mark.parametrize("it", marked, indirect=True)


class Remote(NamedTuple):
    name: str
    trial: Trial
    files: object
    prefix: str

    def put(self, key, content):
        self.files.put(self.prefix + key, content)

    def names(self):
        return [key.removeprefix(self.prefix) for key in self.files.keys()]  # noqa: SIM118

    def store(self):
        connector = build_connector(self.trial.compile().project, "it")
        return connector.store(connector.read_options())


@pytest.fixture
def it(request, tmp_path):
    name = request.param
    trial = Trial(tmp_path / "project", request.getfixturevalue(f"{name}_place"))
    files = request.getfixturevalue(FILES[name])
    return Remote(name, trial, files, prefix="" if name == "sftp" else "lake/")


@pytest.fixture
def stage(tmp_path):
    return Stage(db=None, relation="", scratch=tmp_path / "scratch")


@on()
def test_every_format_is_written_and_read_back_and_no_log_has_a_secret(it, caplog):
    caplog.set_level(logging.DEBUG)
    formats = ["csv", "tsv", "json", "parquet", "xlsx"]
    rows = "select range as id, 'a b/' || range % 2 as p, date '2026-01-01' as day from range(3)"
    for name in formats:
        by = {"partition_by": "p", "path": "h"}
        if name == "csv":
            by = {"partition_by": "day", "path": "d/{yyyy}/{MM}"}
        sink = into(name, rows, "it", strategy="replace", format=name, **by)
        source = into(name, f"select id::int, p from {it.trial.source(name)}")
        it.trial.write(**{f"w_{name}": sink, f"r_{name}": source})
    it.put("h/p=old/json.json", "{}")
    it.put("h/theirs.json", "{}")
    it.trial.run()
    for name in formats:
        assert it.trial.output(f"{name}/*.csv") == [(0, "a b/0"), (1, "a b/1"), (2, "a b/0")]
    assert [key for key in it.names() if key.endswith((".csv", ".json", ".tmp"))] == [
        "d/2026/01/csv.csv",
        "h/p=a%20b%2F0/json.json",
        "h/p=a%20b%2F1/json.json",
        "h/theirs.json",
    ]
    assert len(caplog.records) > 10
    assert it.trial.place.secret not in caplog.text + it.trial.artifacts().decode(errors="ignore")


@on("azureblob", "gcs", "sftp")
def test_globs_folders_odd_names_and_dates(it):
    keys = ["in/a[1] é+%20#?.csv", "in/x=1/b.csv", "in/x=1/deep/c.csv", "in/.hidden.csv"]
    for n, key in enumerate(keys):
        it.put(key, f"id\n{n}\n")
    it.put("top.csv.gz", gzip.compress(b"id\n9\n"))
    it.put("e/2026/01/05/a.csv", "id,ts\n5,2026-01-05\n")
    it.put("e/2026/01/07/a.csv", "id,ts\nragged\n1,2,3\n")
    if it.name == "gcs":
        it.files.front.page_size = 1
    expected = {keys[0]: [0], "./in/*": [0], "in/x*/*.csv": [1], "in/**": [0, 1, 2], "top.*": [9]}
    expected |= {"in": [0, 1], "e/{yyyy}/{MM}/{dd}": [5]}
    for n, path in enumerate(expected):
        window = {"window_column": "ts"} if "{" in path else {}
        source = it.trial.source(f"s{n}", path=path, format="csv", **window)
        it.trial.write({f"pipelines/p{n}.sql": f"select list(id order by id) from {source}"})
    it.trial.write(sidecar(f"p{n}", partitions={"every": "day", "start": "2026-01-01"}))
    outcome = it.trial.run(partition="2026-01-05")
    with it.trial.staging(outcome) as db:
        found = [db.execute(f"from staging.p{n}").fetchone()[0] for n in range(len(expected))]
    assert found == list(expected.values())


@on("azureblob", "gcs", "sftp")
def test_a_mirror_fetches_only_what_changed_and_knows_the_same_bytes_again(it):
    mirror = mirror_of(it.trial).read_with(MIRROR, path="t", format="csv")
    kept = it.trial.source("kept", path="t", format="csv", sync=KEEPING | {"keys": "id"})
    it.trial.write(kept=f"select note from {kept} where id = 1")
    old = "id,note\n" + "".join(f"{n},{n * 7919:x}old\n" for n in range(20_000))
    it.put("t/a.csv", old)
    it.trial.run([mirror.source, "kept"])
    it.put("t/b.csv", "id,note\n1,new\n")
    before = it.trial.place.proxy.carried
    outcome = it.trial.run([mirror.source, "kept"])
    assert fetched(outcome[mirror.source])[0] == 1
    assert it.trial.place.proxy.carried - before < len(old) / 4
    it.put("t/a.csv", old)
    assert it.trial.rows("kept") == [("new",)]


@on()
def test_a_file_is_fetched_only_as_it_was_found(it, stage):
    it.put("a.csv", "old")
    it.put("b.csv", "gone")
    store = it.store()
    changed, gone = sorted(store.find("*.csv"))
    it.put("a.csv", "newer" if it.name == "sftp" else "new")
    store.remove("b.csv")
    store.remove("b.csv")
    for file in changed, gone:
        with pytest.raises(ConnectorError, match="changed while") as caught:
            store.fetch([file], stage)
        assert caught.value.transient


@on("azureblob", "gcs", "sftp")
def test_a_large_file_arrives_whole_or_if_cancelled_not_at_all(it, stage, tmp_path):
    class StoppedOnTheWay(Stage):
        def raise_if_cancelled(self):
            if it.trial.place.proxy.carried > before + 2**20:
                raise Cancelled

    draft, content = tmp_path / "draft", b"0123456789" * (PART_BYTES // 10) + b"and a second part"
    draft.write_bytes(content)
    store = it.store()
    with store.drafting(".", "0" * 32, stage):
        store.publish(draft, "whole", stage)
        [copy] = store.fetch(list(store.find("whole")), stage)
        assert copy.read_bytes() == content
        before = it.trial.place.proxy.carried
        with pytest.raises(Cancelled):
            store.publish(draft, "cancelled", StoppedOnTheWay(**vars(stage)))
    assert it.names() == ["whole"]


@on("azureblob", "gcs", "hmac")
def test_an_append_whose_answer_is_lost_adds_its_rows_once(it):
    it.trial.place.proxy.cut(on=b"PAR1", times=2)
    it.trial.put(THREE)
    assert (it.trial.place.proxy.cuts, len(it.names())) == (2, 1)


@on()
def test_a_wrong_host_a_wrong_key_and_a_missing_file_are_told_apart(it, closed_port):
    def failure(**changes):
        error = it.trial.connect(retry={"max_attempts": 1}, **changes).attempt().error
        assert "hunter22" not in error.render()
        return f"{error.code} {error.message}"

    nobody = {"endpoint": f"http://127.0.0.1:{closed_port}"}
    if it.name == "sftp":
        nobody = {"port": closed_port}
        wrong_key = {"private_key_path": str(it.files.server.folder / "host_ed25519")}
    elif it.name == "gcs":
        wrong_key = {"key_json": it.files.key("hunter22")}
    else:
        wrong_key = {"account_key" if it.name == "azureblob" else "secret": "hunter22"}
    it.trial.write(r=f"from {it.trial.source(path='t.csv')}")
    assert failure().startswith("PZ0312 no file matches ")
    assert failure(**nobody).startswith(f"PZ0310 cannot reach 127.0.0.1:{closed_port}")
    assert failure(**nobody).endswith("nothing listens there")
    assert failure(**wrong_key).startswith("PZ0311 ")
    if it.name != "sftp":
        noun = "container" if it.name == "azureblob" else "bucket"
        assert failure(root="not-there").endswith(f"has no {noun} 'not-there'")
        assert failure(root=None) == f"PZ0301 no {noun} is named"
        it.trial.write(r="select 1").sink(THREE, **{noun: "not-there"})
        assert f"has no {noun} 'not-there'" in it.trial.pz("validate", "--connect").output


@on("azureblob", "gcs", "hmac")
def test_a_web_server_that_agrees_to_everything_is_not_taken_for_the_store(it):
    class Agreeable(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(201 if it.name == "azureblob" and self.command == "PUT" else 200)
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"{}")

        do_GET = do_HEAD = do_POST = do_PUT = answer

    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Agreeable)) as server:
        account = "/account" if it.name == "azureblob" else ""
        it.trial.connect(endpoint=f"http://127.0.0.1:{server.server_port}{account}")
        written = it.trial.refused(THREE)
        read = it.trial.write(r=f"from {it.trial.source('u')}").attempt(["r"]).error
    for error in written, read:
        assert (error.code, "answered unlike" in error.message) == ("PZ0313", True)


@on("azureblob", "gcs", "sftp")
def test_the_manuals_example_runs(it, tmp_path):
    page = (
        REPO / "docs/reference/connectors" / {"azureblob": "azure.md"}.get(it.name, f"{it.name}.md")
    )
    project = Project(tmp_path / "example").write(dict(files_in(page)))
    [(name, shown)] = yaml.safe_load(project.text("connections.yml")).items()
    ours = it.trial.place.connection
    assert shown.keys() - {"entities"} <= ours.keys()
    project.write({"connections.yml": yaml.safe_dump({name: shown | ours})})
    it.put("incoming/orders-1.csv", "id,customer,amount\n1,ann,10\n2,ann,5\n")
    result = project.pz("run")
    assert result.exit_code == 0, result.output
    [written] = [key for key in it.names() if key.startswith("reports/")]
    assert it.trial.get(path=written) == [("ann", 15)]


@pytest.mark.parametrize(
    ("connection", "words"),
    [
        ("connector: azureblob, auth: account_key, account_name: abc", "needs account_key"),
        ("connector: azureblob, auth: connection_string, connection_string: hunter22", "BlobEnd"),
        ("connector: azureblob, auth: credential_chain, account_name: a.b/c", "no name of a"),
        (
            "connector: azureblob, auth: managed_identity, account_name: abc, endpoint: 'http://a'",
            "TLS",
        ),
        ("connector: gcs, auth: adc, endpoint: 'https://a/?sig=hunter22'", "no query"),
        ("connector: gcs, auth: adc, endpoint: 'localhost:1'", "must be a URL"),
        ("connector: gcs, auth: hmac, key_id: a", "needs secret"),
        ("connector: gcs, auth: hmac, key_id: a, secret: b, root: lake_", "names no bucket"),
        ("connector: gcs, auth: service_account", "one of key_file and key_json"),
        ("connector: sftp, host: a, username: u", "exactly one of password and"),
        ("connector: sftp, host: 'u:hunter22@a', username: u, password: p", "alone"),
        ("connector: sftp, host: a, username: u, password: p, host_key_fingerprint: 'a:b'", "SHA"),
        ("connector: deltalake, root: 'az://lake'", "needs an `auth`"),
        ("connector: deltalake, root: 'gs://lake', auth: hmac", "no conditional writes"),
        ("connector: deltalake, root: 's3://lake', endpoint: 'http://a'", "no scheme"),
    ],
)
def test_a_bad_connection_is_refused_before_it_is_used(make, connection, words):
    problem = make(
        {"connections.yml": f"it: {{{connection}}}"}, r="from {{ source('it', 't') }}"
    ).problem()
    assert (problem.file, problem.line, words in problem.message) == ("connections.yml", 1, True)
    assert "hunter22" not in problem.render()


def test_pz_connectors_lists_them_as_installed():
    lines = CliRunner().invoke(main, ["connectors"]).output.splitlines()
    listed = {line.split()[0]: line for line in lines}
    assert all(
        listed[name].rstrip().endswith("append, replace") for name in FILES if name != "hmac"
    )


def test_importing_the_connectors_loads_no_driver():
    script = (
        "import sys; from pz_core.connectors.registry import connector_named;"
        "[connector_named(name) for name in ('azureblob', 'gcs', 'sftp', 'deltalake')];"
        "drivers = {'azure.core', 'google.auth', 'boto3', 'paramiko', 'requests'};"
        "assert not drivers & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
