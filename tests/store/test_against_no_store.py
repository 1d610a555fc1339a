"""Whatever is edited, selected, broken or swept, each sink holds what a run with no store gives.

That run is given the versions of the sources that the rules choose, and the model is those rules.
"""

import shutil
import tempfile
from pathlib import Path

from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import pz_core
from support.projects import Outcome, Project, into, ref, settings, sidecar

SOURCES = {"x": "src_raw__x", "y": "src_raw__y"}
READS = {"one": {"x"}, "two": {"y"}, "both": {"x", "y"}}
"""The sources below each sink."""
FOLDERS = {"default": "out", "dev": "out/dev"}
STORES = {"default": ".pz/store/v1", "dev": ".pz/targets/dev/store/v1"}
DEV = {"vars": {"v": 1}, "connections": {"lake": {"root": "out/dev"}}, "sources_from": "default"}
TARGETS = st.sampled_from(["default", "default", "dev"])
SMALL = st.integers(0, 2)


def sql_files(edit, macro, materialization):
    failing = "{% if var('broken', '') == 'sql' %} where n::varchar::date is null {% endif %}"
    gate = {"name": "open", "sql": "select 1 where '{{ var('broken', '') }}' = 'gate'"}
    pipelines = {
        "a": "select n * 10 + {{ m() }} as n from {{ source('raw', 'x') }}",
        "middle": f"select n * 10 + {edit} as n from {{{{ ref('a') }}}}",
        "e": "select n * 10 + {{ var('v') }} as n from {{ source('raw', 'y') }}",
        "b": "select n, [n] as listed from {{ ref('e') }}",
        "one": into("one", ref("middle")),
        "two": into("two", ref("b") + failing),
        "both": into("both", "from {{ ref('middle') }} cross join {{ ref('b') }} order by all"),
    }
    return {
        **{f"pipelines/{name}.sql": sql for name, sql in pipelines.items()},
        "macros/m.sql": f"{{% macro m() %}}{macro}{{% endmacro %}}",
        **sidecar("e", materialization="ephemeral"),
        **sidecar("middle", materialization=materialization),
        **sidecar("a", checks=[{"custom_sql": gate, "blocking": True}]),
    }


def data_files(versions):
    return {f"data/{name}.csv": f"n\n{first}\n{first + 1}\n" for name, first in versions.items()}


class Runs(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.project, self.plain = Project(self.folder / "a"), Project(self.folder / "b")
        self.live = {"x": 0, "y": 0}
        self.latest = {target_name: {} for target_name in FOLDERS}
        """For each stored source, when it was read and what it held."""
        self.clock = 0
        self.expected = {}
        self.plain.write(settings(vars={"v": 0}))
        self.project.write(data_files(self.live))
        self.edit(0, 0, "table")

    @initialize(size=st.sampled_from(["1KB", "100KB", "1GB"]))
    def start(self, size):
        self.resize(size)

    @rule(size=st.sampled_from(["1KB", "1GB"]))
    def resize(self, size):
        self.project.write(settings(store={"max_size": size}, vars={"v": 0}, targets={"dev": DEV}))

    @rule(edit=SMALL, macro=SMALL, materialization=st.sampled_from(["table", "view"]))
    def edit(self, edit, macro, materialization):
        for each in (self.project, self.plain):
            each.write(sql_files(edit, macro, materialization))

    @rule(source=st.sampled_from("xy"), version=SMALL)
    def change_data(self, source, version):
        self.live[source] = version
        self.project.write(data_files({source: version}))

    @rule(target_name=TARGETS, choice=st.integers(0, 1000), how=st.sampled_from(["cut", "remove"]))
    def damage(self, target_name, choice, how):
        store = self.project.root / STORES[target_name]
        # By age, since their names are random.
        files = sorted(store.glob("[di]*/*"), key=lambda file: file.stat().st_mtime_ns)
        if not files:
            return
        file = files[choice % len(files)]
        for source, node in SOURCES.items():
            for record in store.glob(f"index/{node}-*"):
                latest, _, _ = record.read_text().partition('"others"')
                if record == file or file.name in latest:
                    self.latest[target_name].pop(source, None)
        if how == "cut":
            file.write_bytes(file.read_bytes()[:-9])
        else:
            file.unlink()

    @rule(target_name=TARGETS)
    def clean(self, target_name):
        assert self.project.pz("clean", "--store", "--target", target_name).exit_code == 0
        self.latest[target_name].clear()

    @rule(
        target_name=TARGETS,
        sinks=st.sets(st.sampled_from(sorted(READS)), min_size=1),
        sources=st.sets(st.sampled_from("xy")),
        variables=st.fixed_dictionaries(
            {}, optional={"v": SMALL, "broken": st.sampled_from(["sql", "gate"])}
        ),
        fresh=st.sampled_from([False, False, False, True]),
    )
    def run(self, target_name, sinks, sources, variables, fresh):
        needed = sources.union(*(READS[sink] for sink in sinks))
        versions = {
            each: self.choose(target_name, each, fresh or each in sources) for each in needed
        }
        names = [f"lake.{sink}" for sink in sinks] + [SOURCES[each] for each in sources]
        graph = pz_core.compile_project(self.project.root, variables, target=target_name)
        outcome = Outcome(pz_core.run(graph, names, fresh=fresh))

        self.plain.write(data_files(versions))
        in_force = (DEV["vars"] if target_name == "dev" else {}) | variables
        plain = Outcome(pz_core.run(self.plain.compile(**in_force), names))
        assert outcome.having("success") == plain.having("success")
        for sink in sinks:
            if plain[f"lake.{sink}"].status == "success":
                path = f"{sink}/{sink}.csv"
                self.expected[f"{FOLDERS[target_name]}/{path}"] = self.plain.text(f"out/{path}")

    def choose(self, target_name, source, is_read):
        self.clock += 1
        stored = [self.latest[each].get(source) for each in {target_name, "default"}]
        if any(stored) and not is_read:
            _, version = max(filter(None, stored))
            return version
        self.latest[target_name][source] = (self.clock, self.live[source])
        return self.live[source]

    # Runs are what matters, so they are drawn more often than any other step.
    @rule(target_name=TARGETS, sink=st.sampled_from(sorted(READS)))
    def run_one_sink(self, target_name, sink):
        self.run(target_name, {sink}, set(), {}, fresh=False)

    @rule(target_name=TARGETS)
    def run_everything(self, target_name):
        self.run(target_name, set(READS), set(SOURCES), {}, fresh=False)

    @invariant()
    def sinks_hold_what_a_run_with_no_store_gave(self):
        assert {name: self.project.text(name) for name in self.project.files()} == self.expected

    def teardown(self):
        shutil.rmtree(self.folder)


TestRuns = Runs.TestCase
TestRuns.settings = hypothesis_settings(max_examples=8, stateful_step_count=25)
