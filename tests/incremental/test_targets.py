"""Each target has its own vars, connections and state."""

import pytest
import yaml

import pz_core
from support.increments import ALL_CONNECTIONS, EVENTS, NEW_EVENTS, appending
from support.projects import READ_ORDERS, Outcome, into, place, settings

DEV = {"connections": {"lake": {"root": "out/dev"}}}


def run(project, target, select=None):
    outcome = Outcome(pz_core.run(pz_core.compile_project(project.root, target=target), select))
    assert outcome.status == "success", outcome.errors
    return outcome


def refusal(project, target="dev", select=None, **variables):
    with pytest.raises(pz_core.ProjectError) as caught:
        pz_core.run(pz_core.compile_project(project.root, variables, target=target), select)
    return caught.value.problems


def test_a_target_has_its_own_positions_and_run_history(feed):
    feed.write(settings(targets={"dev": DEV}), a=appending("t", NEW_EVENTS)).add(1).run()
    assert run(feed.add(2), "dev")["lake.t"].rows == 2
    assert feed.run()["lake.t"].rows == 1
    feed.add(3).write(a=appending("t", f"select nope from ({NEW_EVENTS})"))
    assert feed.pz("run", "--target", "dev").exit_code == 1
    assert "nothing to retry" in feed.pz("retry").output
    assert feed.write(a=appending("t", NEW_EVENTS)).pz("retry", "--target", "dev").exit_code == 0
    assert "id = 3" in feed.pz("state", "show", "--target", "dev").output
    assert "id = 2" in feed.pz("state", "show").output
    assert "removed 3 runs" in feed.pz("clean", "--target", "dev").output


def test_a_target_that_borrows_sources_reads_them_while_the_store_is_off(feed):
    feed.write(settings(targets={"dev": DEV | {"sources_from": "default"}}))
    feed.write(a=into("t", f"from {EVENTS}")).add(1).run()
    assert run(feed.add(2), "dev", "lake.t")["lake.t"].rows == 2


@pytest.mark.server
@pytest.mark.xdist_group("postgres")
def test_targets_share_no_position_in_postgres(feed, postgres_place):
    state = {"backend": "postgres", "connection": "pg"}
    connections = ALL_CONNECTIONS + yaml.safe_dump({"pg": postgres_place.connection})
    feed.write(settings(targets={"dev": DEV}, state=state) | {"connections.yml": connections})
    feed.write(a=appending("t", NEW_EVENTS)).add(1).run()
    assert run(feed.add(2), "dev")["lake.t"].rows == 2
    assert feed.run()["lake.t"].rows == 1


def test_the_flag_wins_over_the_environment_and_that_over_the_env_file(make, monkeypatch):
    targets = {name: {"vars": {"who": name}} for name in ("flag", "process", "file")}
    project = make(
        settings(vars={"who": "nobody", "kept": 1}, targets=targets),
        a="select '{{ var('who') }}' || {{ var('kept') }}",
    )

    def who(*flags):
        return project.pz("preview", "a", *flags).stdout.split()[-1]

    assert who() == "nobody1"
    project.write({".env": "PZ_TARGET=file"})
    assert who() == "file1"
    monkeypatch.setenv("PZ_TARGET", "process")
    assert (who(), who("--target", "flag")) == ("process1", "flag1")
    assert who("--target", "default") == "nobody1"
    assert who("--vars", '{"who": "me"}') == "me1"


def test_an_empty_name_never_means_default(make, monkeypatch):
    project = make(settings(targets={"dev": DEV}), a=into("t", READ_ORDERS))
    assert "is empty" in project.pz("run", "--target", "").output
    monkeypatch.setenv("PZ_TARGET", "")
    assert (project.pz("run").exit_code, project.files()) == (2, [])
    assert project.write(settings(vars={})).pz("run").exit_code == 0


def test_the_output_and_the_commands_in_its_hints_name_the_target(feed):
    feed.write(settings(targets={"dev": DEV}, on_source_drift="fail", store="on"))
    run(feed.write(a=appending("t", NEW_EVENTS)).add(1), "dev")
    failed = feed.write({"data/events.csv": "id\n2\n"}).pz("run", "--target", "dev")
    assert "`pz schema accept raw.events --target dev`" in failed.stdout
    assert failed.stderr == "target: dev\n"
    assert (
        "`pz state show --target dev`" in feed.pz("state", "clear", "x", "--target", "dev").output
    )


@pytest.mark.parametrize(
    "changes",
    [{"raw": {"entities": {"ordrs": {}}}}, {"rwa": {"connector": "localfiles", "root": "few"}}],
)
def test_a_misspelt_name_among_its_connections_gets_a_warning(make, changes):
    project = make(settings(targets={"dev": {"connections": changes}}), a=into("t", READ_ORDERS))
    [warning] = pz_core.compile_project(project.root, target="dev").warnings
    assert (warning.file, "did you mean" in warning.hint) == ("project.yml", True)


def test_connections_are_merged_and_another_connector_keeps_only_the_entities(make):
    connections = """
        raw:
          connector: localfiles
          root: data
          entities: {orders: {read: {path: orders.csv, columns: {id: varchar}}}}
        mart:
          connector: postgres
          host: ${NO_SUCH_HOST}
          database: x
          entities: {t: {write: {strategy: replace}}}
    """
    changes = {
        "raw": {"entities": {"orders": {"read": {"path": "few.csv"}}}},
        "mart": {"connector": "duckdb", "path": "dev.duckdb"},
    }
    files = {"connections.yml": connections, "data/few.csv": "id,other\n7,x\n"}
    project = make(files | settings(targets={"dev": {"connections": changes}}))
    project.write(a=into("t", READ_ORDERS, "mart"))
    sink = run(project, "dev")["mart.t"]
    assert (sink.rows, sink.columns) == (1, (("id", "VARCHAR"),))
    assert sink.destination == f"{project.root}/dev.duckdb#t"


class TestASinkOfDefault:
    def test_is_refused_before_anything_runs_unless_it_is_shared(self, make):
        project = make(settings(targets={"dev": {}}), a=into("t", READ_ORDERS))
        assert [place(each) for each in refusal(project)] == [("PZ0207", "pipelines/a.sql", 1)]
        for command in ("run", "validate", "plan"):
            assert project.pz(command, "--target", "dev").exit_code == 2
        assert project.files(".pz") == project.files("out") == []
        assert project.pz("preview", "a", "--target", "dev").exit_code == 0
        run(project.write(settings(targets={"dev": {"shared": ["lake"]}})), "dev")

    def test_is_known_under_any_spelling_and_any_sinks_name(self, make):
        project = make(
            {
                "connections.yml": "lake: {connector: localfiles, root: out}\n"
                "other: {connector: localfiles, root: b}"
            },
            a=into("t", "select 1"),
            b=into("t", "select 1", "other", strategy="replace", format="csv"),
        )
        crossed = {"lake": {"root": "dev"}, "other": {"root": "./link"}}
        (project.root / "link").symlink_to("out")
        [problem] = refusal(project.write(settings(targets={"dev": {"connections": crossed}})))
        assert "other.t" in problem.message

    def test_follows_vars_even_where_default_lacks_its_variables(self, make):
        sink = "sink('lake', 't', strategy: 'replace', path: var('folder'))"
        project = make(a=f"INSERT INTO {{{{ {sink} }}}} select '{{{{ var('key') }}}}'")
        dev = {"vars": {"folder": "dev", "key": "k"}}
        project.write(settings(vars={"folder": "prod", "key": "${UNSET}"}, targets={"dev": dev}))
        run(project, "dev")
        assert [each.code for each in refusal(project, folder="prod")] == ["PZ0207"]

    @pytest.mark.parametrize(
        ("of_default", "of_dev", "is_refused"),
        [("env=prod", ".", True), (".", "env=dev", True), ("env=prod", "env=dev", False)],
    )
    def test_takes_in_the_hive_folders_below_it(self, make, of_default, of_dev, is_refused):
        sink = "sink('lake', 't', strategy: 'replace', path: var('folder'))"
        dev = {"vars": {"folder": of_dev}}
        project = make(settings(vars={"folder": of_default}, targets={"dev": dev}))
        project.write(a=f"INSERT INTO {{{{ {sink} }}}} select 1")
        assert ("PZ0207" in project.pz("run", "--target", "dev").output) == is_refused

    @pytest.mark.parametrize("kinds", [("localfiles", "deltalake"), ("deltalake", "localfiles")])
    def test_is_known_where_files_and_a_delta_table_would_share_a_folder(self, make, kinds):
        of_default, of_dev = kinds
        lake = {"lake": {"connector": of_default, "root": "out"}}
        dev = {"connections": {"lake": {"connector": of_dev, "root": "out"}}}
        project = make(settings(targets={"dev": dev}) | {"connections.yml": yaml.safe_dump(lake)})
        project.write(a="INSERT INTO {{ sink('lake', 't', strategy: 'replace') }} select 1 as id")
        assert [each.code for each in refusal(project)] == ["PZ0207"]

    @pytest.mark.parametrize("change", [{"root": "bucket//lake"}, {"endpoint": "LocalHost:9"}])
    def test_is_known_in_s3_under_another_spelling(self, make, change):
        s3 = "s3: {connector: s3, root: bucket/lake, endpoint: '127.0.0.1:9'}"
        project = make({"connections.yml": s3}, a=into("t", "select 1", "s3"))
        project.write(settings(targets={"dev": {"connections": {"s3": change}}}))
        assert refusal(project)[0].code == "PZ0207"

    def test_is_known_for_an_api(self, make):
        api = "api: {connector: http, base_url: 'http://127.0.0.1:9/v1'}"
        project = make({"connections.yml": api}, a=into("t", "select 1", "api"))
        assert refusal(project.write(settings(targets={"dev": {}})))[0].code == "PZ0207"


MISTAKES = {
    "unknown connection": ("  dev:\n    connections:\n      lak: {root: x}", "PZ0203", 6, "lake"),
    "unknown shared": ("  dev:\n    shared: [lak]", "PZ0203", 5, "lake"),
    "unknown key": ("  dev:\n    var: {a: 1}", "PZ0101", 5, "vars"),
    "wrong option": ("  dev:\n    connections:\n      lake:\n        rot: x", "PZ0301", 7, "root"),
    "no such source": ("  dev:\n    sources_from: defalt", "PZ0101", 5, "default"),
    "bad name": ("  dev: {}\n  ../x: {}", "PZ0101", 5, "letters"),
    "long name": (f"  {'x' * 64}: {{}}", "PZ0101", 4, "up to 63"),
    "no map": ("  dev:\n    connections: {lake: x}", "PZ0101", 5, "name: value"),
}


@pytest.mark.parametrize(("text", "code", "line", "hint"), MISTAKES.values(), ids=list(MISTAKES))
def test_a_mistake_points_at_its_line_in_project_yml(make, text, code, line, hint):
    project = make({"project.yml": f"name: t\nversion: 1\ntargets:\n{text}"}, a="select 1")
    [problem] = refusal(project)
    assert place(problem) == (code, "project.yml", line)
    assert hint in problem.hint


@pytest.mark.parametrize("command", ["run", "retry", "clean", "ls"])
def test_an_unknown_target_is_refused(make, command):
    result = make(settings(targets={"dev": DEV}), a="select 1").pz(command, "--target", "dve")
    assert (result.exit_code, "there is no target 'dve'" in result.output) == (2, True)


def test_a_misspelt_var_of_a_target_is_a_warning(make):
    project = make(settings(vars={"days": 1}, targets={"dev": {"vars": {"dys": 7}}}))
    graph = pz_core.compile_project(project.root, target="dev")
    assert [warning.hint for warning in graph.warnings] == ["did you mean 'days'?"]
