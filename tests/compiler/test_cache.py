"""A large project is compiled once, and again after any change to what that was made from."""

import os
import shutil
import subprocess
import sys

import pytest

import pz_core
from pz_dagster import load_definitions
from support.dagster_runs import specs
from support.projects import CONNECTIONS, READ_ORDERS, REPO, copy_example, into, settings, sidecar

CACHE = ".pz/target/cache"
FILLER = {f"pipelines/filler_{n}.sql": "select 1" for n in range(100)}
VARS = {"n": 1, "suffix": "${SUFFIX:-}"}
SETTINGS = {"vars": VARS, "targets": {"dev": {"vars": {"n": 5}, "shared": ["lake"]}}}
QUERY = "select {{ var('n') }} + {{ extra() }} as n, '{{ var('suffix') }}' as suffix"


def macro(number):
    return {"macros/extra.sql": f"{{% macro extra() %}}{number}{{% endmacro %}}"}


@pytest.fixture
def project(make, monkeypatch):
    monkeypatch.delenv("SUFFIX", raising=False)
    files = FILLER | settings(**SETTINGS) | macro(10)
    project = make(files, a=into("a", QUERY), b=into("b", READ_ORDERS))
    result = project.pz("compile")
    assert result.exit_code == 0, result.output
    return project


def version(project):
    found = (project.root / CACHE).stat()
    return found.st_ino, found.st_ctime_ns


def written(project, *flags):
    result = project.pz("run", "a", *flags)
    assert result.exit_code == 0, result.output
    return project.text("out/a/a.csv").split()[1]


def test_a_project_that_has_not_changed_is_not_compiled_again(project):
    before = version(project)
    assert written(project) == '11,""'
    assert "lake/a" in specs(load_definitions(project.root))
    assert version(project) == before


def test_a_project_from_the_cache_runs_as_it_does_without(tmp_path):
    project = copy_example(tmp_path / "example").write(FILLER)
    first = project.pz("plan", "--all").output
    before = version(project)
    assert project.pz("plan", "--all").output == first
    result = project.pz(
        "run", "--all", "--exclude", "src_py__churn_score+", "--exclude", "filler_*"
    )
    assert result.exit_code == 0, result.output
    assert version(project) == before


CHANGES = {
    "sql": ({"pipelines/a.sql": into("a", QUERY.replace("+", "-"))}, '-9,""'),
    "macro": (macro(20), '21,""'),
    "project.yml": (settings(**SETTINGS | {"vars": VARS | {"n": 2}}), '12,""'),
    ".env": ({".env": "SUFFIX=x"}, "11,x"),
}


@pytest.mark.parametrize(("files", "row"), CHANGES.values(), ids=list(CHANGES))
def test_an_edit_is_seen_though_the_size_and_time_of_the_file_stay(project, files, row):
    before = {path: path.stat() for path in project.root.rglob("*.*")}
    project.write(files)
    for path, found in before.items():
        os.utime(path, ns=(found.st_atime_ns, found.st_mtime_ns))
    assert written(project) == row


def test_vars_targets_and_variables_are_seen(project, monkeypatch):
    assert written(project, "--vars", '{"n": 3}') == '13,""'
    assert written(project) == '11,""'
    assert written(project, "--target", "dev") == '15,""'
    for suffix in ("x", "y"):
        monkeypatch.setenv("SUFFIX", suffix)
        assert written(project) == f"11,{suffix}"


def test_files_that_come_and_go_are_seen(project):
    project.write(sidecar("a", checks=[{"row_count": {"min": 2}}]))
    assert project.pz("run", "a").exit_code == 1
    (project.root / "pipelines/a.sql").unlink()
    assert "PZ0111" in project.pz("compile").output


def test_a_link_that_makes_two_sinks_one_is_seen(project):
    project.write(
        {"connections.yml": CONNECTIONS + "other: {connector: localfiles, root: elsewhere}"},
        c=into("a", "select 1", "other", strategy="replace", format="csv"),
    )
    assert project.pz("compile").exit_code == 0
    (project.root / "elsewhere").symlink_to("out")
    assert "PZ0206" in project.pz("compile").output


def test_it_holds_no_secret(project, monkeypatch):
    monkeypatch.setenv("SUFFIX", "from-the-process")
    api = "api: {connector: http, base_url: 'http://127.0.0.1:9', headers: {X-Key: in-the-yaml}}"
    project.write({".env": "OTHER=from-the-file", "connections.yml": CONNECTIONS + api})
    for _ in ("with the variable", "without it"):
        assert project.pz("compile").exit_code == 0
        for secret in (b"from-the-process", b"from-the-file", b"in-the-yaml"):
            assert secret not in project.artifacts()
        monkeypatch.delenv("SUFFIX", raising=False)


def test_one_that_is_damaged_or_cannot_be_written_is_done_without(project):
    cache = project.root / CACHE
    cache.write_bytes(cache.read_bytes().replace(b"1 + 10", b"1 + 99"))
    assert written(project) == '11,""'
    cache.unlink()
    cache.mkdir()
    assert written(project) == '11,""'


def test_one_that_came_with_the_project_is_not_loaded(project, tmp_path_factory):
    content = (project.root / CACHE).read_bytes()
    copy = shutil.move(project.root, tmp_path_factory.mktemp("moved"))
    shutil.copytree(copy, project.root)
    assert project.pz("compile").exit_code == 0
    assert (project.root / CACHE).read_bytes() != content


def test_an_edit_to_pz_itself_is_seen(project, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    shutil.copytree(REPO / "pz_core", site / "pz_core")
    command = [sys.executable, "-m", "pz_core", "compile", "--project", project.root]
    subprocess.run(command, cwd=site, check=True, capture_output=True)
    module = site / "pz_core/compiler/unused.py"
    module.write_text(module.read_text().replace("has no sink", "lacks a sink"))
    assert b"lacks a sink" in subprocess.run(command, cwd=site, capture_output=True).stderr


def test_compile_project_writes_nothing(project):
    shutil.rmtree(project.root / ".pz")
    pz_core.compile_project(project.root)
    assert not (project.root / ".pz").exists()
