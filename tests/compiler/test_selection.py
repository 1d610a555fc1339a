import pytest

from support.projects import READ_ORDERS, into, ref, sidecar

SOURCE, A_CHECK, B_CHECK = "src_raw__orders", "check_a_unique_id", "check_b_unique_id"


@pytest.fixture
def project(make):
    unique = [{"unique": ["id"]}]
    return make(
        sidecar("a", checks=unique, tags=["x"], group="g")
        | sidecar("b", checks=unique, tags=["x", "y"])
        | {"pipelines/marts/c.sql": into("c", ref("b"))},
        a=into("a", READ_ORDERS),
        b=into("b", ref("a")),
        other=into("other", "select 1"),
    )


SELECTIONS = {
    "-s b": {"b", B_CHECK, "lake.b"},
    "-s +b": {SOURCE, "a", "b", B_CHECK, "lake.b"},
    "-s b+": {"b", B_CHECK, "lake.b", "c", "lake.c"},
    "-s 1+c": {"b", "c", "lake.c"},
    "-s a+1": {"a", A_CHECK, "lake.a", "b", B_CHECK, "lake.b"},
    "-s group:g": {"a", A_CHECK, "lake.a"},
    "-s path:./pipelines/marts/": {"c", "lake.c"},
    "-s path:pipelines/configs/b.yml": {"b", B_CHECK, "lake.b"},
    "-s lake.b": {"lake.b"},
    "-s check_*": {A_CHECK, B_CHECK},
    "-s tag:y": {"b", B_CHECK, "lake.b"},
    "-s source:raw.ord*": {SOURCE},
    "-s source:raw.orders+,lake.*": {"lake.a", "lake.b", "lake.c"},
    "-s c -s other": {"c", "lake.c", "other", "lake.other"},
    "-s tag:x --exclude b": {"a", A_CHECK, "lake.a"},
    "--all --exclude a+": {SOURCE, "other", "lake.other"},
    "b": {SOURCE, "a", "b", B_CHECK, "lake.b", "c", "lake.c"},
}


@pytest.mark.parametrize(("arguments", "nodes"), SELECTIONS.items(), ids=list(SELECTIONS))
def test_what_a_selection_matches(project, arguments, nodes):
    listed = project.pz("ls", *arguments.split()).stdout
    assert {line.split()[0] for line in listed.splitlines()} == nodes


def test_needed_ancestors_are_staged_and_their_sinks_left_alone(project):
    assert set(project.run("c other")) == {SOURCE, "a", "b", "c", "lake.c", "other", "lake.other"}
    assert project.files() == ["out/c/c.csv", "out/other/other.csv"]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("", "PZ0215"),
        ("a --all", "PZ0216"),
        ("a -s b", "PZ0216"),
        ("nope", "PZ0210"),
        ("-s a -s tag:z", "PZ0210"),
        ("-s a,other", "PZ0210"),
        ("--all --exclude nope", "PZ0210"),
    ],
)
def test_a_bad_selection_runs_nothing(project, arguments, code):
    result = project.pz("run", *arguments.split())
    assert (result.exit_code, result.stderr[:12]) == (2, f"error {code}")
    assert not (project.root / ".pz").exists()


def test_a_bare_run_works_on_one_flow(make):
    assert make(a=into("a", READ_ORDERS)).pz("run").exit_code == 0
