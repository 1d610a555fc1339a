"""Mistakes in the options of an http connection are found when the project compiles."""

import subprocess
import sys

import pytest

from pz_core.connectors.http.options.read import HttpReadOptions
from support.projects import into

START = "api:\n  connector: http\n  base_url: http://127.0.0.1\n"
READ = "  entities:\n    t:\n      read:\n        path: /t\n        "
MISTAKES = {
    "  auth: {type: api_key, key: k}": "either `header` or `param`",
    "  auth: {type: bearer}": "needs `token`",
    "  auth: {type: bearer, token: t, user: u}": "`user` has no effect",
    '  headers: {X-Key: "a\\nb"}': "cannot carry",
    "  allow_hosts: ['http://127.0.0.1']": "is no host",
    READ + "items: data.rows": "no JSON pointer",
    READ + "query: {since: '{{ watermrk }}'}": "did you mean 'watermark'?",
    READ + "body: {a: 1}": "method: POST",
    READ + "pagination: {strategy: cursor, pointer: /next}": "needs `param`",
    READ + "pagination: {strategy: page, stop_on_short_page: true}": "needs `size`",
    READ + "columns:\n          a: int\n          b: {type: int, ponter: /b}": "'pointer'?",
    READ + "columns:\n          a: int\n          b: {type: bigin, pointer: /b}": "'bigint'?",
    READ + "query: {of: '{{ item.id }}'}": "add `for_each`",
    READ + "for_each: {path: /p}": "needs `path` and `fields`",
    READ + "for_each: {path: /p, fields: {Id: /id}}": "cannot name a field",
    READ + "for_each: {values: [{a: 1}], path: /p}": "does not go with `values`",
    READ + "for_each: {values: [{a: 1}, {b: 1}]}": "different keys",
    READ + "for_each: {values: [{a: 1}], for_each: {values: [{a: 2}]}}": "in the inner",
    READ + "for_each: {values: [{a: 1}], for_each: {value: 1}}": "did you mean 'values'?",
    READ + "pagination: {strategy: cursor, pointer: /n, param: /after}": "add `location: body`",
    READ + "pagination: {strategy: page, location: body}": "add `method: POST`",
    READ + "on_status: [{status: 5xx, action: skip}]": "add `body_contains`",
    READ + "on_status: [{status: 200, action: transient}]": "no status of an error",
    READ + "pagination: {strategy: page, has_more: /isLast}": "`is_last: /isLast`",
    READ + "stop_at_watermark: true": "cursor_order: desc",
    READ + "watermark_format: yyyy-mm-dd": "no pattern",
    READ + "epoch_unit: s": "no column to act on",
    READ + "infer_columns: true\n        columns: {a: int}": "does not go with `infer_columns`",
    READ + "file: {}\n        pagination: {strategy: page}": "does not go with `file`",
    READ + "file: {format: json, delimiter: ';'}": "an option of csv",
    "  auth: {type: session, login: {path: /a, url: 'http://127.0.0.1'}}": "`path` or `url`",
    "  auth: {type: session, login: {path: /a}, inject: bearer}": "needs `token_pointer`",
}


@pytest.mark.parametrize(("lines", "said"), MISTAKES.items(), ids=list(MISTAKES.values()))
def test_a_mistake_is_reported_on_its_line(make, lines, said):
    text = START + lines
    problem = make({"connections.yml": text}, r="from {{ source('api', 't') }}").problem()
    assert (problem.file, problem.line) == ("connections.yml", len(text.splitlines()))
    assert said in problem.render()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"strategy": "replace"}, "PZ0324"),
        ({"strategy": "merge", "keys": ["a", "b"], "path": "/t/{key}"}, "one key"),
        ({"strategy": "merge", "keys": ["a"]}, "needs a path with {key}"),
        ({"strategy": "append", "path": "/t/{key}"}, "cannot fill in"),
    ],
)
def test_a_write_that_cannot_work_is_refused(make, options, said):
    project = make({"connections.yml": START}, w=into("t", "select 1 a, 2 b", "api", **options))
    assert said in project.problem().render()


def test_pointers_are_in_the_schema_and_the_dump_but_not_in_the_types():
    options = HttpReadOptions.model_validate({"columns": {"a": {"type": "int", "pointer": "/b"}}})
    assert (options.columns, options.model_dump()["pointers"]) == ({"a": "INTEGER"}, {"a": "/b"})
    assert "PointedColumn" in str(HttpReadOptions.model_json_schema()["properties"]["columns"])


def test_the_connector_loads_without_its_driver():
    code = "import sys; sys.modules['httpx'] = None; import pz_core.connectors.http.connector"
    subprocess.run([sys.executable, "-c", code], check=True)
