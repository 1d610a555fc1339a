"""A folder that cannot be imported gets one clear error, and nothing is written."""

import pytest

BROKEN = {
    "no dbt project": ({"dbt_project.yml": None}, "PZ0701", "", 0),
    "no name": ({"dbt_project.yml": "profile: shop"}, "PZ0701", "dbt_project.yml", 1),
    "yaml": ({"models/s.yml": "models:\n  - name: a\n  b: [1"}, "PZ0101", "models/s.yml", 3),
    "profile": ({"profiles.yml": "a: 1\npassword: 'hunter2"}, "PZ0101", "profiles.yml", 2),
    "no list": ({"models/s.yml": "\nmodels: {a: 1}"}, "PZ0101", "models/s.yml", 2),
    "nameless": ({"models/s.yml": "sources:\n  - schema: a"}, "PZ0101", "models/s.yml", 2),
    "jinja": ({"models/a.sql": "select\n{{ 1 + }}"}, "PZ0104", "models/a.sql", 2),
    "open macro": ({"macros/m.sql": "\n{% macro m() %}"}, "PZ0104", "macros/m.sql", 2),
    "in a macro": (
        {"macros/m.sql": "\n{% macro m() %}\n{% if %}{% endmacro %}"},
        "PZ0104",
        "macros/m.sql",
        3,
    ),
    "not text": ({"models/a.sql": b"select\n'\xe9'"}, "PZ0102", "models/a.sql", 2),
}


@pytest.mark.parametrize(("files", "code", "file", "line"), BROKEN.values(), ids=list(BROKEN))
def test_a_broken_project_is_refused_at_its_line(import_dbt, tmp_path, files, code, file, line):
    imported = import_dbt(tmp_path, files)
    assert imported.result.exit_code == 2
    assert [note[:3] for note in imported.notes] == [(code, file, line)]
    assert "hint: " in imported.result.output
    assert "hunter2" not in imported.result.output
    assert [path.name for path in tmp_path.iterdir()] == ["dbt"]


@pytest.mark.parametrize(("new", "words"), [("dbt", "already exists"), ("dbt/pz", "is inside")])
def test_the_new_folder_must_be_new_and_elsewhere(import_dbt, tmp_path, new, words):
    imported = import_dbt(tmp_path, {}, new=new)
    [(code, _, _, message)] = imported.notes
    assert (imported.result.exit_code, code) == (2, "PZ0107")
    assert words in message
    assert {path.name for path in imported.dbt_root.iterdir()} == {
        "dbt_project.yml",
        "profiles.yml",
    }
