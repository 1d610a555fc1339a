"""YAML that was pasted from a web page or a terminal is refused with its cause."""

import pytest

from support.projects import SETTINGS, Project, place

PASTED = {
    "no-break indent": (SETTINGS + "vars:\n\xa0\xa0a: 1\n", 4, "no-break"),
    "no-break after a key": (SETTINGS + "vars:\xa0{}\n", 3, "no-break"),
    "no-break after the first key": ("name:\xa0test\n", 1, "no-break"),
    "markdown fence": (f"```yaml\n{SETTINGS}```\n", 1, "Markdown"),
    "escape code after accents": (f"# {'é' * 40}\n# \x1b[0m\n{SETTINGS}", 2, ""),
}


@pytest.mark.parametrize(("text", "line", "hint"), PASTED.values(), ids=list(PASTED))
def test_pasted_yaml_is_refused_at_its_line(tmp_path, text, line, hint):
    problem = Project(tmp_path).write({"project.yml": text.encode()}).problem()
    assert place(problem) == ("PZ0101", "project.yml", line)
    assert hint in problem.hint
