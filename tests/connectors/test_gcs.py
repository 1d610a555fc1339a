import gzip
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pz_core.connectors.registry import build_connector
from support.increments import NEW_EVENTS
from support.places import Place, Trial
from support.projects import settings
from support.proxy import serving

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("gcs")]

THREE = "select range as id from range(3)"


@pytest.fixture
def trial(tmp_path, gcs_place):
    return Trial(tmp_path / "project", gcs_place)


def test_a_key_file_is_relative_to_the_project_and_a_bad_one_is_not_shown(trial, gcs_bucket):
    def with_key(text):
        return trial.write({"keys/k.json": text}).connect(key_json=None, key_file="keys/k.json")

    with_key(gcs_bucket.key()).put(THREE, "replace", bucket=gcs_bucket.name, path="out")
    assert gcs_bucket.keys() == ["out/t.parquet"]
    damaged = json.loads(gcs_bucket.key()) | {"private_key": "hunter22"}
    for text, words in ("hunter22", "not the JSON"), (json.dumps(damaged), "damaged"):
        error = with_key(text).refused(THREE)
        assert (error.code, words in error.message) == ("PZ0311", True)
        assert "hunter22" not in error.render()
    error = trial.connect(key_json=None, key_file=gcs_bucket.key()).refused(THREE)
    assert (error.code, "PRIVATE" in error.render()) == ("PZ0311", False)
    assert trial.connect(key_json=None, key_file="~no-home/k").refused(THREE).code == "PZ0311"


def test_an_account_that_may_only_create_objects_can_append(trial, gcs_bucket):
    gcs_bucket.front.refuses = lambda method, _: None if method == "POST" else 403
    trial.write({"data/events.csv": "id\n1\n"})
    [warning] = trial.put(NEW_EVENTS, duplicates="accept").warnings
    assert "may have held rows" in warning.message
    assert (trial.refused(THREE, "replace").code, len(gcs_bucket.keys())) == ("PZ0311", 1)


def test_one_busy_answer_is_passed_over_and_a_second_is_reported(trial, gcs_bucket):
    def refusing(times):
        answers = [503] * times
        gcs_bucket.front.refuses = lambda method, _: (
            answers.pop() if method == "POST" and answers else None
        )
        return trial.connect(retry={"max_attempts": 1})

    refusing(1).put(THREE)
    error = refusing(2).refused(THREE)
    assert (error.code, "busy" in error.message, len(gcs_bucket.keys())) == ("PZ0310", True, 1)


def test_hmac_asks_for_the_stored_bytes_and_takes_a_missing_object_for_deleted(tmp_path):
    """In both, Google's S3 protocol differs from Amazon's and from MinIO's."""
    packed = gzip.compress(b"id\n7\n")

    class Google(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_HEAD(self):
            self.send_response(200)
            self.send_header("ETag", '"1"')
            if self.headers["Accept-Encoding"] == "gzip":
                self.send_header("Content-Encoding", "gzip")
                self.send_header("Content-Length", str(len(packed)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            is_taken = self.headers["Accept-Encoding"] == "gzip"
            self.wfile.write(packed if is_taken else gzip.decompress(packed))

        def do_DELETE(self):
            deleted.append(self.path)
            self.send_response(404)
            self.end_headers()
            self.wfile.write(b"<Error><Code>NoSuchKey</Code></Error>")

    deleted = []
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Google)) as server:
        connection = {"connector": "gcs", "auth": "hmac", "key_id": "a", "secret": "b"}
        connection |= {"root": "lake", "endpoint": f"http://127.0.0.1:{server.server_port}"}
        trial = Trial(tmp_path, Place(connection))
        assert trial.get(path="t.csv") == [(7,)]
        connector = build_connector(trial.compile().project, "it")
        connector.store(connector.read_options()).remove("gone")
        assert deleted == ["/lake/gone"]
        trial.write(settings(store={"connection": "it"}))
        assert "has no conditional writes" in " ".join(trial.pz("run", "--all").output.split())
