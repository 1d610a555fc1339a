import json
import re

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from pz_core.cli import main
from support.projects import REPO


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schemas") / "demo"
    CliRunner().invoke(main, ["init", str(folder), "--template", "daily"], catch_exceptions=False)
    return folder


def is_valid(schema_file, text):
    schema = json.loads(schema_file.read_text())
    document = json.loads(json.dumps(yaml.safe_load(text), default=str))
    return jsonschema.Draft202012Validator(schema).is_valid(document)


def test_init_wires_each_file_to_the_schema_that_export_writes(demo, tmp_path):
    files = list(demo.rglob("*.yml"))
    assert len(files) == 3
    CliRunner().invoke(
        main, ["schema", "export", "--output", str(tmp_path)], catch_exceptions=False
    )
    for file in files:
        schema = (
            file.parent / re.match(r"# yaml-language-server: \$schema=(.*)", file.read_text())[1]
        )
        jsonschema.Draft202012Validator.check_schema(json.loads(schema.read_text()))
        assert is_valid(schema, file.read_text())
        assert schema.read_text() == (tmp_path / schema.name).read_text()


def test_the_example_and_the_manual_fit_the_schemas(demo):
    texts = [(file.name, file.read_text()) for file in (REPO / "example_project").rglob("*.yml")]
    for page in (REPO / "docs").rglob("*.md"):
        texts += re.findall(r"```yaml\n# (?:\S+/)?(\w+\.yml)\n(.*?)```", page.read_text(), re.S)
    for name, text in texts:
        kind = (
            name.removesuffix(".yml") if name in ("project.yml", "connections.yml") else "sidecar"
        )
        assert is_valid(demo / f"schemas/{kind}.json", text), text


@pytest.mark.parametrize(
    ("kind", "text", "valid"),
    [
        ("project", "{name: a, version: 1, retention: 'off', vars: }", True),
        ("project", "{name: a, version: 1, engine: {thread: 2}}", False),
        (
            "connections",
            "d: {connector: postgres, host: h, database: d, port: '${P}', entities: {t: }}",
            True,
        ),
        ("connections", "d: {connector: postgres, host: h, database: d, port: x}", False),
        ("connections", "d: {connector: localfiles, entities: {t: {read: {query: x}}}}", False),
        ("connections", "d: {connector: postgress}", False),
        ("sidecar", "{pipeline: a, tags: x, checks: [{unique: id, blocking: true}]}", True),
        ("sidecar", "{pipeline: a, checks: [{row_count: {least: 1}}]}", False),
    ],
)
def test_an_editor_is_told_of_mistakes(demo, kind, text, valid):
    assert is_valid(demo / f"schemas/{kind}.json", text) is valid
