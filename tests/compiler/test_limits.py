"""A runaway file is refused with its line, in little memory; a large honest one compiles."""

import os
import re
import subprocess
import sys

import pytest

from support.projects import BIN, Project, place

MEMORY_CAP = 2**30
BIG = "{% set big = 'x' * 10**6 %}"


def doubling(start, step):
    loop = f"{{% for i in range(99) %}}{{% set ns.v = {step} %}}{{% endfor %}}"
    return f"{{% set ns = namespace(v={start}) %}}{loop}"


def repeated(body):
    return f"{BIG}{{% set l = [] %}}{{% for i in range(99999) %}}{body}{{% endfor %}}"


RUNAWAYS = {
    "silent_loops": (repeated("{% for j in range(99999) %}{% endfor %}"), "loops run"),
    "filtered_loops": (repeated("{% for j in range(99999) if false %}{% endfor %}"), "loops run"),
    "long_range": ("{{ range(10**30) | list }}", "range holds"),
    "forking_macro": (
        "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}"
        "{{ m(60) }}",
        "macros are called",
    ),
    "text_output": (repeated("x" * 50_000), "writes more"),
    "value_output": (repeated("{{ big }}"), "writes more"),
    "captured_text": ("{% set s %}" + repeated("x" * 50_000) + "{% endset %}", "writes more"),
    "captured_values": ("{% set s %}" + repeated("{{ big ~ i }}") + "{% endset %}", "writes more"),
    "appended": (repeated("{% do l.append(big ~ i) %}"), "lists take"),
    "extended": (doubling("['x' * 999]", "ns.v.extend(ns.v) or ns.v"), "lists take"),
    "growing_loop": (
        "{% set l = ['a'] %}{% for c in l %}{% do l.append(c ~ '_raw') %}{% endfor %}",
        "lists take",
    ),
    "updated": ("{% set d = {} %}" + repeated("{% do d.update({i: big ~ i}) %}"), "lists take"),
    "recursive_loop": (
        "{% for x in range(10) recursive %}"
        "{% if loop.depth < 10 %}{{ loop(range(10)) }}{% endif %}{% endfor %}",
        "macros are called",
    ),
    "endless_filter": ("{{ [1, 2] | slice(20260101) | list }}", "value takes"),
    "nested_and_joined": (
        doubling("'x' * 999", "[ns.v, ns.v]") + "{{ ns.v | join }}",
        "value takes",
    ),
    "nested_lists": (doubling("'x' * 999", "[ns.v, ns.v]") + "{{ ns.v }}", "writes more"),
    "power": ("{{ 9 ** (9**9) }}", "number takes"),
    "squared": (doubling("3", "ns.v * ns.v"), "number takes"),
    "tilde": (doubling("'x'", "ns.v ~ ns.v"), "value takes"),
    "plus_text": (doubling("'x'", "ns.v + ns.v"), "value takes"),
    "plus_list": (doubling("[1]", "ns.v + ns.v"), "value takes"),
    "percent": (doubling("'x'", "'%s, %s' % (ns.v, ns.v)"), "value takes"),
    "formatted": (doubling("'x'", "'{0}, {0}'.format(ns.v)"), "value takes"),
    "joined": (doubling("'xxx'", "ns.v | join(ns.v)"), "value takes"),
    "replaced": (doubling("'x'", "ns.v | replace('x', 'xx')"), "value takes"),
    "escaped": (doubling('"\'"', "ns.v | literal"), "value takes"),
}
HUGE_VALUES = [
    "'x' * 10**10",
    "10**10 * [1]",
    "[big] * 9999",
    "'x' | center(10**10)",
    "'x' | center(width=10**10)",
    "'x'.ljust(10**10)",
    "'x'.rjust(10**10)",
    "'1'.zfill(10**10)",
]
RUNAWAYS |= {
    f"huge_{number}": (f"{BIG}{{{{ {value} }}}}", "value takes")
    for number, value in enumerate(HUGE_VALUES)
}
RUNAWAYS["beyond_memory"] = (BIG + "{{ big.replace('x', big) }}", "does not fit in memory")

ALIASES = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))
RUNAWAY_YAML = {
    "aliases": (ALIASES, 19, "expands to"),
    "deep": ("a: 1\nb: " + "[" * 9999, 2, "nested over"),
    "large": ("#" * 9 * 2**20, 1, "larger than"),
}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    """What one `pz validate` says of every runaway file, by file."""
    if sys.platform != "linux":
        pytest.skip("only Linux enforces the memory cap")
    project = Project(tmp_path_factory.mktemp("runaways"))
    project.write(**{name: f"select\n1 as a,\n{text}" for name, (text, _) in RUNAWAYS.items()})
    project.write({f"pipelines/configs/{name}.yml": case[0] for name, case in RUNAWAY_YAML.items()})
    capped = f'ulimit -d {MEMORY_CAP // 1024} && exec "$@"'
    finished = subprocess.run(
        ["sh", "-c", capped, "sh", BIN / "pz", "validate", "--project", project.root],
        capture_output=True,
        text=True,
        # Each thread's buffers count against the cap.
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        timeout=300,
        check=False,
    )
    output = finished.stdout + finished.stderr
    assert finished.returncode == 2, output
    assert "Traceback" not in output
    found = re.findall(r"error (PZ\d+): (.+) \((.+):(\d+)\)\n  hint: \S", output)
    return {file: (code, int(line), message) for code, message, file, line in found}


@pytest.mark.xdist_group("refusals")
@pytest.mark.parametrize("name", RUNAWAYS)
def test_runaway_template_is_refused(refusals, name):
    code, line, message = refusals[f"pipelines/{name}.sql"]
    assert (code, line) == ("PZ0105", 3)
    assert RUNAWAYS[name][1] in message


@pytest.mark.xdist_group("refusals")
@pytest.mark.parametrize("name", RUNAWAY_YAML)
def test_runaway_yaml_is_refused(refusals, name):
    code, line, message = refusals[f"pipelines/configs/{name}.yml"]
    assert (code, line) == ("PZ0105", RUNAWAY_YAML[name][1])
    assert RUNAWAY_YAML[name][2] in message


def test_runaway_in_a_macro_points_at_the_macro(tmp_path):
    macro = "{% macro pad(n) %}\n{{ ' ' * n }}{% endmacro %}"
    project = Project(tmp_path).write({"macros/pad.sql": macro}, a="select 1 {{ pad(10**8) }}")
    assert place(project.problem()) == ("PZ0105", "macros/pad.sql", 2)


def test_a_recursion_with_no_end_is_refused_at_its_line(tmp_path):
    macro = "{% macro m(n) %}\n{{ m(n + 1) }}{% endmacro %}"
    problem = Project(tmp_path).write({"macros/m.sql": macro}, a="select {{ m(0) }}").problem()
    assert place(problem) == ("PZ0104", "macros/m.sql", 2)
    assert "give the recursion an end" in problem.hint


def test_each_template_has_its_own_budget(tmp_path):
    busy = "{% for i in range(600) %}{% for j in range(999) %}{% endfor %}{% endfor %}select 1"
    assert set(Project(tmp_path).write(a=busy, b=busy).compile().nodes) == {"a", "b"}


def test_five_thousand_generated_columns_compile(tmp_path):
    wide = """
        {% macro column(value, name) %}{{ value }} as {{ name | identifier }}{% endmacro %}
        {% set ns = namespace(names=[], text='') %}
        {% for i in range(5000) %}
          {% set ns.names = ns.names + ['column_%04d' % i] %}
          {% set ns.text = ns.text ~ ' column_{}'.format(i) %}
        {% endfor %}
        select {% for name in ns.names %}
          {{ column(loop.index - ns.names | length, name) }}{{ ',' if not loop.last else '' }}
        {% endfor %}
    """
    assert Project(tmp_path).write(wide=wide).rows("wide") == [tuple(range(-4999, 1))]


ORDINARY = {
    "'%d' % 10**12": "1000000000000",
    "'{} 20260101000000'.format(10**12)": "1000000000000 20260101000000",
    "1 ** (10**10) + 7 % 4 * 2": "7",
    "[1, 2] | reverse | join('-') ~ 3": "2-13",
    "'-'.join(['a', 'b'] | map('upper'))": "A-B",
    "'{}'.format([1, 2] | map('abs'))": "[1, 2]",
    "'7'.zfill(3) | center(5) | replace(' ', '_')": "_007_",
}


@pytest.mark.parametrize(("expression", "text"), ORDINARY.items())
def test_limited_operations_keep_their_meaning(tmp_path, expression, text):
    assert Project(tmp_path).write(a=f"select '{{{{ {expression} }}}}' as a").rows("a") == [(text,)]
