"""Moves each unit test to the sidecar of its model's pipeline."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from pz_core.dbt.converting.configs import Configs
from pz_core.dbt.converting.nodes import Node
from pz_core.dbt.converting.parts import Part, Test
from pz_core.dbt.jinja.context import Scope
from pz_core.dbt.jinja.emulator import Emulator
from pz_core.dbt.jinja.relations import Relation
from pz_core.dbt.jinja.settings import SettingValues
from pz_core.dbt.notes import NotCarried, Notes
from pz_core.dbt.reading.credentials import has_jinja, is_secret
from pz_core.dbt.reading.folder import map_at, maps_at, texts
from pz_core.dbt.reading.project import DbtProject
from pz_core.dbt.yaml_writer import Row, without_empty
from pz_core.project.yaml_reader import LocatedMap

_KEYS = {"name", "description", "model", "given", "expect", "overrides", "config", "versions"}


class UnitTests:
    def __init__(
        self,
        project: DbtProject,
        emulator: Emulator,
        configs: Configs,
        values: SettingValues,
        notes: Notes,
    ) -> None:
        self._project = project
        self._emulator = emulator
        self._configs = configs
        self._values = values
        self._notes = notes
        folders = [f"{path}/fixtures" for path in project.paths("test")]
        self._fixtures = {
            PurePosixPath(found.file).name: project.folder.root / found.file
            for found in project.folder.find(folders, ".csv", ".sql")
        }

    def add_all(self, parts: Mapping[Node, Part]) -> None:
        for written, found in self._project.entries("unit_tests"):
            self._notes.other_keys(written, _KEYS)
            what = f"the unit test {written['name']}"
            path = [*found.folders, str(written.get("model")), str(written["name"])]
            layers = [*self._configs.of_folders("unit_tests", path), map_at(written, "config")]
            tested = [part for node, part in parts.items() if _is_tested(node, written)]
            try:
                with self._notes.about(what, written.location):
                    self._configs.merged(layers, ())
                    if not any(part.pipelines for part in tested):
                        raise NotCarried("its model has no pipeline", "check its `model`")
                    for part in tested:
                        part.pipelines[0].unit_tests.append(self._test(what, written, part))
            except NotCarried as cause:
                self._notes.left_out(what, written.location, cause)

    def _test(self, what: str, written: LocatedMap, part: Part) -> Test:
        test = Test(what=what, location=written.location, entry={})
        given = []
        for each in maps_at(written, "given", required="input"):
            if str(each["input"]).strip() == "this":
                hint = "test its query alone, or give a watermark under `overrides`"
                raise NotCarried("a unit test in pz has no `this`", hint, each.at("input"))
            relation = self._emulator.evaluate(
                str(each["input"]), Scope(start=each.at("input"))
            ).value
            if not isinstance(relation, Relation):
                raise NotCarried("an input is no ref() or source()", "write one", each.at("input"))
            test.needs.add(relation.node)
            reference = part.redirects.get(relation, relation).reference
            given.append({"input": str(reference), **self._rows(each, test)})
        test.entry = without_empty(
            {
                "name": str(written["name"]),
                "description": self._values.description(written),
                "overrides": self._overrides(map_at(written, "overrides"), part),
                "given": given,
                "expect": self._rows(map_at(written, "expect"), test),
            }
        )
        return test

    def _rows(self, written: LocatedMap, test: Test) -> dict[str, Any]:
        row_format = str(written.get("format") or "dict")
        spelt = {} if row_format == "dict" else {"format": row_format}
        if not written.get("fixture"):
            rows = self._values.get(written, "rows")
            if isinstance(rows, list):
                rows = [Row(row) if isinstance(row, dict) else row for row in rows]
            return spelt | {"rows": rows} if rows else {"rows": []}
        name = f"{written['fixture']}.{'sql' if row_format == 'sql' else 'csv'}"
        if name not in self._fixtures:
            raise NotCarried(f"there is no fixture {name}", "add it", written.at("fixture"))
        test.files[f"tests/fixtures/{name}"] = self._fixtures[name]
        return spelt | {"fixture": str(written["fixture"])}

    def _overrides(self, overrides: LocatedMap, part: Part) -> dict[str, Any]:
        for name, value in map_at(overrides, "macros").items():
            if name != "is_incremental" or value:
                hint = "write it anew with `overrides`: `now`, `watermark` or `vars`"
                reason = f"a unit test in pz cannot override the macro {name}"
                raise NotCarried(reason, hint, overrides.at("macros"))
        variables = {key: map_at(overrides, key) for key in ("vars", "env_vars")}
        fixed = self._emulator.variables.templated & variables["vars"].keys()
        if fixed or (part.is_written_out and any(variables.values())):
            reason = "it overrides a var that its model's SQL no longer asks for"
            raise NotCarried(reason, "put var() back first", overrides.location)
        for values in variables.values():
            for name, value in values.items():
                if has_jinja(str(value)) or is_secret(name, value):
                    reason = f"the value that it gives {name} holds Jinja, or looks like a secret"
                    raise NotCarried(reason, "write it anew with a made-up value", values.at(name))
        texts_of_env = {name: str(value) for name, value in variables["env_vars"].items()}
        return without_empty({"vars": variables["vars"], "env_vars": texts_of_env})


def _is_tested(node: Node, test: LocatedMap) -> bool:
    versions = map_at(test, "versions")
    is_included = "include" not in versions or node.version in texts(versions["include"])
    is_chosen = is_included and node.version not in texts(versions.get("exclude"))
    return node.kind == "model" and node.name == test.get("model") and node.is_enabled and is_chosen
