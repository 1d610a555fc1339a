"""Answers that are files."""

import gzip
from decimal import Decimal

import pytest
import xlsxwriter

from support.archives import zipped
from support.projects import DB
from support.servers.http_api import Reply

pytestmark = pytest.mark.server

CSV = b"id,price\n1,1.50\n2,2.25\n"
ROWS = [(1, Decimal("1.50")), (2, Decimal("2.25"))]
LINES = b'{"id": 1, "price": 1.50}\n{"id": 2, "price": 2.25}\n'


FILES = {
    "csv": (CSV, {}),
    "as Excel saves it": ("Report\r\n\r\nid;price\r\n1;1,50\r\n2;2,25\r\n".encode("utf-16"), {}),
    "called a web page": (Reply(CSV, headers={"Content-Type": "text/html"}), {}),
    "gzip": (gzip.compress(CSV), {}),
    "zip, sent compressed": (
        Reply(gzip.compress(zipped({"a.csv": CSV})), headers={"Content-Encoding": "gzip"}),
        {},
    ),
    "zip from a Mac": (zipped({"a/x.jsonl": LINES, "__MACOSX/a/._x.jsonl": b"\0"}), {}),
    "members": (
        zipped({"b.csv": "id,price\n2,2.25", "../a.csv": "x", "a.csv": "id,price\n1,1.50"}),
        {"members": "*.csv"},
    ),
    "named by a header": (
        Reply(LINES, headers={"Content-Disposition": 'attachment; filename="a.ndjson"'}),
        {},
    ),
    "lines": (LINES, {"format": "json", "layout": "lines"}),
}


@pytest.mark.parametrize(("reply", "file"), FILES.values(), ids=list(FILES))
def test_a_file_is_read_as_a_local_one_is(http, reply, file):
    http.api.on("/t", reply)
    assert (http.read(file=file), http.stage.warnings) == (ROWS, [])


def test_parquet_a_workbook_and_a_document_are_read(http, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        workbook.add_worksheet().write_column(0, 0, ["id", 1, 2])
    DB.execute(f"copy (from range(1, 3) t(id)) to '{tmp_path}/a.parquet'")
    for name in ("a.xlsx", "a.parquet"):
        http.api.on(f"/{name}", (tmp_path / name).read_bytes())
        assert http.read(path=name, file={"file_column": "f"}) == [(1, name), (2, name)]
    http.api.on("/t", gzip.compress(b'{"all": [' + LINES.replace(b"\n", b",", 1) + b"]}"))
    assert http.read(file={"format": "json", "layout": "document"}, items="/all") == ROWS
    http.api.on("/t", {"all": [{"id": 1}], "has_more": True})
    http.read(file={"format": "json"}, items="/all")
    assert ["/has_more" in warning.message for warning in http.stage.warnings] == [True]
    http.api.on("/t", b"<TICKER>,<CLOSE>\nA,1\n")
    assert http.read(file={}) == [("A", 1)]


BOMB = b"id\n" + b"1\n" * 2**20
REFUSED = {
    "a web page": (b"\n<!DOCTYPE html><p>Sign in", {}, "PZ0313", "Sign in"),
    "an error in JSON": ({"message": "expired"}, {}, "PZ0313", "expired"),
    "the same for JSON": ({"error": "expired"}, {"format": "json"}, "PZ0313", "expired"),
    "the same for a zip": ({"message": "expired"}, {"members": "*"}, "PZ0313", "expired"),
    "an error in XML": (b"<response><error>Bad key</error></response>", {}, "PZ0313", "Bad key"),
    "a packed web page": (gzip.compress(b"<html>Sign in"), {}, "PZ0313", "Sign in"),
    "a packed error": (zipped({"a.csv": '{"message": "expired"}'}), {}, "PZ0313", "expired"),
    "a range": (Reply(CSV, headers={"Content-Range": "0-1/50"}), {}, "PZ0313", "only a part"),
    "not ready": (Reply(b"queued", 202), {}, "PZ0313", "not ready"),
    "a part": (Reply(CSV, 206), {}, "PZ0313", "only a part"),
    "a page": (Reply(CSV, headers={"Link": "<?p=2>; rel=next"}), {}, "PZ0313", "next page"),
    "cut": (Reply(CSV, cut=True), {}, "PZ0310", "failed"),
    "a cut zip": (zipped({"a.csv": CSV})[:-30], {}, "PZ0363", "cannot be unpacked"),
    "a cut gzip": (gzip.compress(CSV)[:-4], {}, "PZ0363", "cut off"),
    "several members": (zipped({"a.csv": CSV, "b.csv": CSV}), {}, "PZ0313", "a.csv, b.csv"),
    "no member": (zipped({"a.csv": CSV}), {"members": "b*"}, "PZ0313", "holds a.csv"),
    "large": (BOMB, {}, "PZ0313", "over 0.05 MB"),
    "a zip bomb": (zipped({"a.csv": BOMB}), {}, "PZ0313", "over 1 MB"),
    "a gzip bomb": (gzip.compress(BOMB), {}, "PZ0105", "over 1 MB"),
}


@pytest.mark.parametrize(("reply", "file", "code", "said"), REFUSED.values(), ids=list(REFUSED))
def test_what_is_not_the_whole_file_is_refused(http, reply, file, code, said):
    http.api.on("/t", reply)
    problem = http.connect(max_download_mb=0.05).refused(file=file)
    assert (problem.code, said in problem.message) == (code, True), problem.message


def test_a_bad_value_is_placed_in_its_member(http):
    http.api.on("/t", zipped({"a.csv": CSV}))
    problem = http.refused(file={}, columns={"price": "int"})
    assert (problem.file, problem.line) == (f"a.csv in GET {http.api.url}/t", 2)


def test_a_missing_member_may_be_no_rows(http):
    http.api.on("/t", zipped({"a.csv": CSV}))
    assert http.ids(file={"members": "b.csv", "if_missing": "empty"}) == []
    assert "no file that `members` matches" in http.stage.notices[0]


def test_each_parents_file_gets_its_fields(http_trial, http_api):
    http_api.add("exports", *({"id": n} for n in range(4)))
    http_api.on("/exports/*", lambda call: zipped({f"{call.key}.csv": f"n\n{call.key}0\n"}))
    source = http_trial.source(
        for_each={"path": "/exports", "fields": {"export": "/id"}, "concurrency": 3},
        path="/exports/{{ item.export }}",
        file={"file_column": "name"},
        columns={"export": "int", "n": "int"},
    )
    assert http_trial.write(r=f"from {source}").rows("r") == [
        (n, 10 * n, f"{n}.csv") for n in range(4)
    ]


def test_a_sensor_downloads_a_file_only_if_its_headers_do_not_tell(http):
    request = http.request({"file": {}})
    http.api.on("/t", Reply(CSV, headers={"ETag": '"a"'}))
    tagged = http.connector.fingerprint(request)
    assert [call.method for call in http.api.calls] == ["HEAD"]
    assert http.connector.read(request, http.stage) == tagged
    http.api.on("/t", CSV)
    plain = http.connector.fingerprint(request)
    assert http.connector.read(request, http.stage) == plain
    http.api.on("/t", CSV + b"3,1\n")
    assert http.connector.fingerprint(request) not in (tagged, plain)
