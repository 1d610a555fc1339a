import pytest

from support.projects import into, place, ref, settings, sidecar

ROWS = """from (values
    (1, 'NO', now() - interval 2 hour), (1, 'it''s', null), (null, 'x', null), (null, null, null)
) t(id, "order id", seen)"""
FAILS = {"row_count": {"max": 0}}

CASES = [
    ({"not_null": ["id"]}, "not_null_id", 2),
    ({"not_null": {"columns": ["id", "seen"]}}, "not_null_id_seen", 3),
    ({"unique": ["id"]}, "unique_id", 2),
    ({"unique": {"columns": ["id", "order id"]}}, "unique_id_order_id", 0),
    ({"row_count": {"min": 4, "max": 4}}, "row_count", 0),
    ({"row_count": {"min": 5}}, "row_count", 1),
    ({"row_count": {"max": 3}}, "row_count", 1),
    ({"freshness": {"column": "seen", "max_age": "3h"}}, "freshness_seen", 0),
    ({"freshness": {"column": "seen", "max_age": "90m"}}, "freshness_seen", 1),
    ({"accepted_values": {"column": "id", "values": [1]}}, "accepted_values_id", 0),
    ({"accepted_values": {"column": "id", "values": [2, None]}}, "accepted_values_id", 2),
    ({"custom_sql": {"name": "own", "sql": "from {{ this }} where id = 1"}}, "own", 2),
]


@pytest.mark.parametrize(("check", "name", "violations"), CASES)
def test_a_check_counts_its_violations(make, check, name, violations):
    result = make(sidecar("a", checks=[check]), a=ROWS).attempt()[f"check_a_{name}"]
    assert result.rows == violations
    assert (result.error and result.error.code) == ("PZ0510" if violations else None)


def test_accepted_values_are_strings_and_the_column_is_quoted(make):
    text = """pipeline: a\nchecks:\n- accepted_values: {column: order id, values: [NO, "it's"]}"""
    result = make({"pipelines/configs/a.yml": text}, a=ROWS).attempt()
    assert result["check_a_accepted_values_order_id"].sample.rows == ((None, "x", None),)


def test_an_empty_table_is_not_fresh(make):
    check = {"freshness": {"column": "seen", "max_age": "1d"}}
    outcome = make(sidecar("a", checks=[check]), a=ROWS + " limit 0").attempt()
    assert outcome["check_a_freshness_seen"].rows == 1


def test_repeated_names_are_numbered(make):
    graph = make(sidecar("a", checks=[FAILS] * 3), a=ROWS).compile()
    assert list(graph.nodes) == ["a", *(f"check_a_row_count{n}" for n in ("", "_2", "_3"))]


def test_samples_are_few_masked_and_optional(make):
    check = {"not_null": ["x"]}
    files = sidecar(
        "a",
        checks=[check, check | {"sample_values": False}],
        columns=[{"name": "Email", "redact": True}],
    )
    project = make(files, a="select null as x, 'a@example.com' as email from range(9)")
    outcome = project.attempt()
    assert outcome["check_a_not_null_x"].sample.rows == ((None, "***"),) * 5
    assert outcome["check_a_not_null_x_2"].sample is None
    project.write(settings(engine={"check_samples": False}))
    assert project.attempt()["check_a_not_null_x"].sample is None


def flow(make, check, files=None):
    return make(
        sidecar("a", checks=[check]) | (files or {}), a=into("a", ROWS), b=into("b", ref("a"))
    )


def test_a_failed_check_fails_the_run_and_stops_nothing(make):
    project = flow(make, FAILS)
    outcome = project.attempt()
    assert (outcome.status, outcome.having("failed")) == ("failed", {"check_a_row_count"})
    assert project.files() == ["out/a/a.csv", "out/b/b.csv"]


@pytest.mark.parametrize("select", [None, ["lake.a", "lake.b"]])
@pytest.mark.parametrize(
    ("check", "files"),
    [
        (FAILS | {"blocking": True}, None),
        ({"row_count": {"max": 0, "blocking": True}}, None),
        (FAILS, settings(engine={"blocking_checks": True})),
    ],
)
def test_a_blocking_check_holds_back_selected_or_not(make, check, files, select):
    project = flow(make, check, files)
    outcome = project.attempt(select)
    assert outcome.having("skipped") == {"lake.a", "b", "lake.b"}
    assert outcome["lake.b"].held_by == "check_a_row_count"
    assert project.files() == []


def test_a_warning_reports_without_failing_or_holding_back(make):
    result = flow(make, FAILS | {"severity": "warn", "blocking": True}).run()["check_a_row_count"]
    assert (result.rows, [warning.code for warning in result.warnings]) == (1, ["PZ0510"])


def test_a_ref_in_custom_sql_is_an_edge_of_the_check(make):
    sql = "from {{ this }}, {{ ref('other') }} limit {{ var('n', 3) }}"
    project = make(
        sidecar("a", checks=[{"custom_sql": {"name": "c", "sql": sql}}]), a=ROWS, other=ROWS
    )
    outcome = project.attempt(["check_a_c"])
    assert (set(outcome), outcome["check_a_c"].rows) == ({"a", "other", "check_a_c"}, 3)


def test_a_blocking_check_cannot_need_what_it_holds_back(make):
    project = flow(make, {"custom_sql": {"name": "c", "sql": ref("b"), "blocking": True}})
    assert place(project.problem()) == ("PZ0202", "pipelines/configs/a.yml", 3)


@pytest.mark.parametrize(
    ("value", "values", "violations"),
    [
        ("1", [0.5, 2], 1),
        ("1.5", [1.54], 1),
        ("1.50", [1.5], 0),
        ("0.1::float", [0.1], 0),
        ("1", [1, "unknown"], 0),
        ("'01'", [1], 1),
        ("date '2026-01-01'", ["2026-01-01 10:00:00"], 1),
        ("date '2026-01-01'", ["2026-01-01"], 0),
        ("true", [True], 0),
    ],
)
def test_accepted_values_are_not_rounded_to_the_column(make, value, values, violations):
    check = {"accepted_values": {"column": "x", "values": values}}
    outcome = make(sidecar("a", checks=[check]), a=f"select {value} as x").attempt()
    assert outcome["check_a_accepted_values_x"].rows == violations


def test_redaction_reaches_through_an_ephemeral_and_a_join(make):
    files = sidecar("e", materialization="ephemeral", columns=[{"name": "mail", "redact": True}])
    project = make(files, e="select 'a@b' as mail", a="from {{ ref('e') }} x, {{ ref('e') }} y")
    assert project.run(preview_rows=1)["a"].sample.rows == (("***", "***"),)


def test_validate_warns_of_a_redaction_that_matches_no_column(make):
    files = sidecar("a", columns=[{"name": "emial", "redact": True}])
    assert "did you mean 'email'?" in make(files, a="select 1 as email").pz("validate").output
