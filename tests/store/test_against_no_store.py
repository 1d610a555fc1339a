"""Whatever is edited, selected, broken or swept, each sink holds what a run with no store gives.

That run is given the versions of the sources that the rules choose, and the model is those rules.
"""

from random import Random

import pytest

import pz_core
from support.projects import Outcome, Project, into, ref, settings, sidecar

SOURCES = {"x": "src_raw__x", "y": "src_raw__y"}
READS = {"one": {"x"}, "two": {"y"}, "both": {"x", "y"}}
"""The sources below each sink."""
FOLDERS = {"default": "out", "dev": "out/dev"}
STORES = {"default": ".pz/store/v1", "dev": ".pz/targets/dev/store/v1"}
DEV = {"vars": {"v": 1}, "connections": {"lake": {"root": "out/dev"}}, "sources_from": "default"}
STEPS = 24


def sql_files(edit, macro, materialization):
    failing = "{% if var('broken', '') == 'sql' %} where n::varchar::date is null {% endif %}"
    gate = {"name": "open", "sql": "select 1 where '{{ var('broken', '') }}' = 'gate'"}
    pipelines = {
        "a": "select n * 10 + {{ m() }} as n from {{ source('raw', 'x') }}",
        "middle": f"select n * 10 + {edit} as n from {{{{ ref('a') }}}}",
        "e": "select n * 10 + {{ var('v') }} as n from {{ source('raw', 'y') }}",
        "b": "select n, [[n]] as listed from {{ ref('e') }}",  # Not kept as Parquet.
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


class Model:
    """A project with a store, its twin with none, and what the rules say that the store holds."""

    def __init__(self, folder, random):
        self.random = random
        self.project, self.twin = Project(folder / "stored"), Project(folder / "twin")
        self.live = {"x": 0, "y": 0}
        self.latest = {target: {} for target in FOLDERS}
        """For each stored source, when it was read and what it held."""
        self.clock = 0
        self.expected = {}
        self.twin.write(settings(vars={"v": 0}))
        self.project.write(data_files(self.live))
        self.resize()
        self.edit()

    def change_something(self):
        weights = {self.change_data: 8, self.damage: 5, self.edit: 3, self.resize: 2, self.clean: 1}
        [change] = self.random.choices(list(weights), list(weights.values()))
        change()

    def any_target(self):
        return self.random.choice(["default", "default", "dev"])

    def resize(self):
        store = {"max_size": self.random.choice(["1KB", "100KB", "1GB"])}
        self.project.write(settings(store=store, vars={"v": 0}, targets={"dev": DEV}))

    def edit(self):
        edit, macro = self.random.randrange(2), self.random.randrange(2)
        files = sql_files(edit, macro, self.random.choice(["table", "view"]))
        self.project.write(files)
        self.twin.write(files)

    def change_data(self):
        source = self.random.choice("xy")
        self.live[source] = (self.live[source] + self.random.randint(1, 3)) % 4
        self.project.write(data_files({source: self.live[source]}))

    def damage(self):
        target = self.any_target()
        store = self.project.root / STORES[target]
        # By age, since their names are random.
        files = [*store.glob("data/*"), *store.glob("index/*")]
        files.sort(key=lambda file: file.stat().st_mtime_ns)
        for file in self.random.sample(files, min(len(files), 4)):
            self.forget_sources_that_need(file, target)
            if self.random.random() < 0.5:
                file.write_bytes(file.read_bytes()[:-9])
            else:
                file.unlink()

    def forget_sources_that_need(self, file, target):
        for source, node in SOURCES.items():
            for record in self.project.root.glob(f"{STORES[target]}/index/{node}-*"):
                latest, _, _ = record.read_text().partition('"others"')
                if record == file or file.name in latest:
                    self.latest[target].pop(source, None)

    def clean(self):
        target = self.any_target()
        assert self.project.pz("clean", "--store", "--target", target).exit_code == 0
        self.latest[target].clear()

    def run_something(self):
        random = self.random
        variables = {"v": random.randrange(3)} if random.random() < 0.3 else {}
        if random.random() < 0.15:
            variables["broken"] = random.choice(["sql", "gate"])
        self.run(
            target=self.any_target(),
            sinks=random.sample(sorted(READS), random.randint(1, 3)),
            sources=[source for source in SOURCES if random.random() < 0.3],
            variables=variables,
            fresh=random.random() < 0.1,
        )

    def run(self, *, target, sinks, sources, variables, fresh):
        needed = set(sources).union(*(READS[sink] for sink in sinks))
        versions = {
            source: self.version_of(source, target, is_read=fresh or source in sources)
            for source in needed
        }
        names = [f"lake.{sink}" for sink in sinks] + [SOURCES[source] for source in sources]
        graph = pz_core.compile_project(self.project.root, variables, target=target)
        outcome = Outcome(pz_core.run(graph, names, fresh=fresh))

        self.twin.write(data_files(versions))
        in_force = (DEV["vars"] if target == "dev" else {}) | variables
        of_twin = Outcome(pz_core.run(self.twin.compile(**in_force), names))
        assert outcome.having("success") == of_twin.having("success")
        for sink in sinks:
            if of_twin[f"lake.{sink}"].status == "success":
                path = f"{sink}/{sink}.csv"
                self.expected[f"{FOLDERS[target]}/{path}"] = self.twin.text(f"out/{path}")

    def version_of(self, source, target, *, is_read):
        self.clock += 1
        stored = [self.latest[each].get(source) for each in (target, "default")]
        if any(stored) and not is_read:
            _, version = max(filter(None, stored))
            return version
        self.latest[target][source] = (self.clock, self.live[source])
        return self.live[source]


@pytest.mark.parametrize("seed", range(2))
def test_each_sink_holds_what_a_run_with_no_store_gives(tmp_path, seed):
    model = Model(tmp_path, Random(seed))
    for _ in range(STEPS):
        model.change_something()
        model.run_something()
        written = {name: model.project.text(name) for name in model.project.files()}
        assert written == model.expected
