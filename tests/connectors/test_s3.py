import base64
import gzip
import hashlib
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from pz_core.connectors.api import Cancelled, Stage
from pz_core.connectors.files.stores.objects.client import PART_BYTES
from pz_core.connectors.files.stores.s3.connector import S3
from pz_core.connectors.files.stores.s3.options import S3Options, S3ReadOptions
from pz_core.errors import ConnectorError
from support.certificates import AUTHORITY, write_certificate
from support.increments import NEW_EVENTS
from support.places import Place, Trial
from support.projects import Project
from support.servers.object_store import ACCESS_KEY, SECRET_KEY, minio_server, s3_client

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("s3")]

THREE = "select range as id from range(3)"


@pytest.fixture
def trial(tmp_path, s3_place):
    return Trial(tmp_path / "project", s3_place)


@pytest.fixture
def stage(tmp_path):
    return Stage(db=None, relation="", scratch=tmp_path / "scratch")


@pytest.fixture
def store(bucket):
    settings = bucket.s3_connection()
    del settings["connector"]
    return S3(S3Options(**settings), Path()).store(S3ReadOptions())


@contextmanager
def answering(status, code):
    """A server that refuses everything, in the ways that a healthy one does not."""

    class Refusal(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(f"<Error><Code>{code}</Code></Error>".encode())

    with HTTPServer(("127.0.0.1", 0), Refusal) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server.server_port
        server.shutdown()


def on_each_call(store, listener):
    with store._calling(".") as bucket:
        bucket.api.meta.events.register(
            "provide-client-params.s3", lambda model, params, **_: listener(model.name, params)
        )


def test_files_go_to_the_root_and_a_replace_removes_only_ours(trial, bucket):
    bucket.put("lake/theirs.parquet", b"x")
    trial.put(THREE)
    trial.put("select *, 'a b/' || id % 2 as p from range(3) t(id)", "replace", partition_by="p")
    assert trial.get("id, p") == [(0, "a b/0"), (1, "a b/1"), (2, "a b/0")]
    trial.put(THREE, "replace")
    assert bucket.keys() == ["lake/t.parquet", "lake/theirs.parquet"]


def test_bucket_stands_in_for_the_root_and_a_read_follows_the_write(trial, bucket):
    trial.connect(root="not-there").put(THREE, "replace", bucket=bucket.name, path="./a/../b/")
    assert bucket.keys() == ["b/t.parquet"]
    assert trial.get() == [(0,), (1,), (2,)]


def test_globs_and_odd_keys(trial, bucket):
    keys = ["in/a[1] é+%20#?.csv", "in/x=1/b.csv", "in/x=1/deep/c.csv", "in/.hidden.csv"]
    for n, key in enumerate(keys):
        bucket.put(f"lake/{key}", f"id\n{n}\n")
    bucket.put("lake/in/", b"")
    bucket.put("top.csv.gz", gzip.compress(b"id\n9\n"))
    expected = {keys[0]: [0], "./in/*": [0], "in/x*/*.csv": [1], "in/**": [0, 1, 2], "/top.*": [9]}
    for path, ids in expected.items():
        assert trial.get("id", path=path, format="csv") == [(n,) for n in ids], path


def test_a_listing_starts_at_the_fixed_prefix_and_pages(store, bucket):
    def with_small_pages(name, params):
        calls.append(params["Prefix"])
        return params | {"MaxKeys": 2}

    for n in range(5):
        bucket.put(f"lake/in/day-{n}.csv", b"")
    calls = []
    on_each_call(store, with_small_pages)
    assert len(set(store.find("in/day-*.csv"))) == 5
    assert calls == ["lake/in/day-"] * 3


def test_an_exact_key_is_not_listed_and_is_fetched_only_as_it_was_found(store, bucket, stage):
    bucket.put("lake/a.csv", b"old")
    calls = []
    on_each_call(store, lambda name, params: calls.append(name))
    files = list(store.find("a.csv"))
    assert store.fetch(files, stage)[0].read_bytes() == b"old"
    assert calls == ["HeadObject", "GetObject"]
    bucket.put("lake/a.csv", b"new")
    files = list(store.find("a.csv"))
    bucket.put("lake/a.csv", b"now")
    with pytest.raises(ConnectorError, match="changed while") as caught:
        store.fetch(files, stage)
    assert caught.value.transient


def test_a_large_file_goes_in_parts_which_cancelling_discards(store, bucket, stage, tmp_path):
    draft, content = tmp_path / "draft", b"a" * PART_BYTES + b"end"
    draft.write_bytes(content)
    store.publish(draft, "whole", stage)
    assert bucket.get("lake/whole") == content
    on_each_call(store, lambda name, params: stage.stopping.set() if "Part" in name else None)
    with pytest.raises(Cancelled):
        store.publish(draft, "cancelled", stage)
    assert bucket.keys() == ["lake/whole"]
    assert "Uploads" not in bucket.client.list_multipart_uploads(Bucket=bucket.name)


@pytest.fixture
def large_draft(tmp_path):
    draft = tmp_path / "draft"
    draft.write_bytes(b"a" * PART_BYTES + b"end")
    return draft


def test_each_upload_and_part_carries_an_md5_and_no_newer_checksum(store, stage, large_draft):
    def note(request, **_):
        assert not [name for name in request.headers if "checksum" in name.lower()]
        if request.method == "PUT":
            sent.append(base64.b64decode(request.headers["Content-MD5"]))

    sent = []
    with store._calling(".") as bucket:
        bucket.api.meta.events.register("before-send.s3", note)
    store.publish(large_draft, "large", stage)
    whole_part = b"a" * PART_BYTES
    large_draft.write_bytes(whole_part)
    store.publish(large_draft, "one request", stage)
    expected = [hashlib.md5(content).digest() for content in (whole_part, b"end", whole_part)]
    assert sorted(sent) == sorted(expected)


def test_a_cut_part_leaves_the_old_object_and_no_parts(store, bucket, stage, large_draft):
    bucket.put("lake/a", b"old")
    bucket.proxy.cut(after_bytes=300_000, times=2)
    with pytest.raises(ConnectorError, match="PZ0310") as caught:
        store.publish(large_draft, "a", stage)
    assert (caught.value.transient, bucket.get("lake/a")) == (True, b"old")
    assert "Uploads" not in bucket.client.list_multipart_uploads(Bucket=bucket.name)


def test_a_refused_large_upload_says_why(bucket, stage, large_draft):
    settings = bucket.s3_connection() | bucket.key_that_may("s3:GetObject")
    del settings["connector"]
    store = S3(S3Options(**settings), Path()).store(S3ReadOptions())
    with pytest.raises(ConnectorError, match=r"PZ0311.*403 AccessDenied"):
        store.publish(large_draft, "a", stage)


def test_a_large_object_that_is_replaced_by_one_of_its_size_is_noticed(store, bucket, stage):
    bucket.put("lake/a", b"a" * (PART_BYTES + 1))
    files = list(store.find("a"))
    bucket.put("lake/a", b"b" * (PART_BYTES + 1))
    with pytest.raises(ConnectorError, match="changed while"):
        store.fetch(files, stage)


def test_an_append_whose_answer_is_lost_adds_its_rows_once(trial, bucket):
    bucket.proxy.cut(on=b"PAR1", times=2)
    trial.put(THREE)
    assert (bucket.proxy.cuts, trial.get()) == (2, [(0,), (1,), (2,)])


def test_a_missing_key_bucket_and_host_are_told_apart(trial, bucket, closed_port):
    def failure(**changes):
        error = trial.connect(retry={"max_attempts": 1}, **changes).attempt().error
        return f"{error.code} {error.message}"

    trial.write(r=f"from {trial.source()}")
    assert failure() == f"PZ0312 no file matches s3://{bucket.name}/lake/t.parquet"
    assert failure(root="not-there").endswith("has no bucket 'not-there'")
    assert failure(endpoint=f"127.0.0.1:{closed_port}").startswith("PZ0310 cannot reach")
    assert failure(root=None) == "PZ0301 no bucket is named"
    trial.write(r="select 1").sink(THREE, bucket="not-there")
    assert "has no bucket 'not-there'" in trial.pz("validate", "--connect").output


def test_an_incremental_append_needs_only_the_right_to_write(trial, bucket):
    trial.connect(**bucket.key_that_may("s3:PutObject", "s3:AbortMultipartUpload"))
    trial.write({"data/events.csv": "id\n1\n"})
    [warning] = trial.put(NEW_EVENTS, duplicates="accept").warnings
    assert "may have held rows" in warning.message
    trial.write({"data/events.csv": "id\n1\n2\n"})
    assert trial.put(NEW_EVENTS, duplicates="accept").warnings == ()
    assert trial.connect().get() == [(1,), (2,)]


def test_a_replace_that_may_not_list_writes_nothing(trial, bucket):
    trial.put(THREE)
    trial.connect(**bucket.key_that_may("s3:PutObject", "s3:AbortMultipartUpload"))
    assert trial.refused(THREE, "replace").code == "PZ0311"
    assert trial.connect().sink(THREE).get() == [(0,), (1,), (2,)]


def test_an_exact_key_needs_only_the_right_to_read_it(trial, bucket):
    trial.put(THREE, "replace")
    trial.connect(**bucket.key_that_may("s3:GetObject"))
    assert trial.get(path="t.parquet") == trial.get() == [(0,), (1,), (2,)]


def test_without_keys_the_credential_chain_signs_in(trial, bucket, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    trial.connect(access_key=None, secret_key=None).put(THREE, "replace")
    assert bucket.keys() == ["lake/t.parquet"]


@pytest.mark.parametrize(
    ("place", "option"), [("s3_place", "secret_key"), ("deltalake_place", "secret_access_key")]
)
def test_a_wrong_secret_key_is_named_and_not_shown(request, tmp_path, place, option):
    trial = Trial(tmp_path, request.getfixturevalue(place)).connect(**{option: "hunter22"})
    error = trial.refused(THREE)
    assert (error.code, "hunter22" in error.render()) == ("PZ0311", False)


@pytest.mark.parametrize("place", ["s3_place", "deltalake_place"])
def test_an_endpoint_that_is_an_address_needs_no_url_style(request, tmp_path, place):
    trial = Trial(tmp_path, request.getfixturevalue(place)).connect(url_style="vhost")
    trial.put(THREE)
    assert trial.get() == [(0,), (1,), (2,)]


@pytest.fixture(scope="module")
def dotted_bucket(tmp_path_factory):
    """The endpoint of a server with TLS and the bucket `data.example`, and its authority."""
    folder = tmp_path_factory.mktemp("s3-tls")
    write_certificate(folder)
    authority = str(folder / "authority.pem")
    AUTHORITY.cert_pem.write_to_path(authority)
    with minio_server(folder) as port:
        with closing(s3_client(f"https://localhost:{port}", verify=authority)) as client:
            client.create_bucket(Bucket="data.example")
        yield f"localhost:{port}", authority


@pytest.mark.parametrize(
    "connection",
    [
        {"connector": "s3", "access_key": ACCESS_KEY, "secret_key": SECRET_KEY},
        {"connector": "deltalake", "access_key_id": ACCESS_KEY, "secret_access_key": SECRET_KEY},
    ],
    ids=["s3", "deltalake"],
)
def test_a_bucket_with_dots_is_reached_over_tls(dotted_bucket, connection, tmp_path, monkeypatch):
    endpoint, authority = dotted_bucket
    root = f"s3://data.example/{connection['connector']}"
    trial = Trial(tmp_path, Place(connection | {"root": root, "endpoint": endpoint}))
    assert trial.refused(THREE).code == "PZ0310"
    monkeypatch.setenv("AWS_CA_BUNDLE", authority)
    monkeypatch.setenv("SSL_CERT_FILE", authority)
    trial.put(THREE)
    assert trial.get() == [(0,), (1,), (2,)]


@pytest.mark.parametrize(
    ("status", "answer", "code", "words"),
    [
        (403, "InvalidAccessKeyId", "PZ0311", "does not know the access key"),
        (403, "SignatureDoesNotMatch", "PZ0311", "does not accept the secret key"),
        (403, "AccessDenied", "PZ0311", "access to s3://"),
        (503, "SlowDown", "PZ0310", "busy"),
        (301, "PermanentRedirect", "PZ0313", "region"),
        (501, "NotImplemented", "PZ0313", "501"),
    ],
)
@pytest.mark.parametrize("place", ["s3_place", "deltalake_place"])
def test_what_an_answer_means(request, tmp_path, place, status, answer, code, words):
    trial = Trial(tmp_path, request.getfixturevalue(place))
    with answering(status, answer) as port:
        trial.connect(endpoint=f"127.0.0.1:{port}", retry={"max_attempts": 1})
        error = trial.write(r=f"from {trial.source()}").attempt().error
    assert (error.code, words in error.message) == (code, True), error.render()


@pytest.mark.parametrize(
    "option", ["root: /x", "endpoint: 'http://x'", "access_key: a", "region: a b"]
)
def test_a_bad_connection_is_refused_before_it_is_used(tmp_path, option):
    files = {"connections.yml": f"it: {{connector: s3, {option}}}"}
    project = Project(tmp_path).write(files, r="from {{ source('it', 't') }}")
    assert project.problem().code == "PZ0301"


def test_importing_the_connectors_loads_no_driver():
    script = (
        "import sys, pz_core.connectors.files.stores.s3.connector;"
        "import pz_core.connectors.delta.connector;"
        "assert not {'boto3', 'botocore', 'deltalake', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
