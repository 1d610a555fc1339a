"""Puts the parts in files: those that can run in their places, and the others in left_out/."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pz_core.dbt.conversion import Conversion
from pz_core.dbt.converting.parts import Files, Part, Pipeline, Test
from pz_core.dbt.converting.warehouse import FILES, SEEDS, WAREHOUSE
from pz_core.dbt.notes import NotCarried
from pz_core.dbt.yaml_writer import to_yaml, without_empty
from pz_core.errors import Location
from pz_core.project.environment import required_names

LEFT_OUT = "left_out"
_LIBRARY_FILE = "macros/from_dbt.sql"
_LIBRARY_COMMENT = "{# What this project used of the macros of dbt and dbt_utils. #}\n"


@dataclass
class Layout:
    conversion: Conversion
    refused: dict[Test, NotCarried]
    """The tests that pz has refused in an earlier layout."""
    files: Files = field(default_factory=dict)
    owners: dict[str, Part] = field(default_factory=dict)
    """By file."""
    tests: dict[str, list[Test]] = field(default_factory=dict)
    """The checks and unit tests in each file, in order."""
    left_out: list[tuple[str, Location, NotCarried]] = field(default_factory=list)
    required_variables: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._parts = self.conversion.parts
        self._entries_left_out: dict[str, dict[str, list[Any]]] = {}
        self._failures = self._with_dependents()
        self._kept = [part for name, part in self._parts.items() if name not in self._failures]
        self._read = {name for part in self._kept for name in part.parents}
        for part in self._kept:
            for test in _tests_of(part):
                if self._why_not(test) is None:
                    self._read |= test.needs - {part.name}
        for name, part in self._parts.items():
            if name in self._failures:
                self.left_out.append((part.what, part.location, self._failures[name]))
            self._add_part(part)
        self._add_connections()
        self._add_macros()
        self._add_settings()
        self.files |= {f"{LEFT_OUT}/{f}": text for f, text in self.conversion.unfinished.items()}

    def _with_dependents(self) -> dict[str, NotCarried]:
        failures = {name: part.failure for name, part in self._parts.items() if part.failure}
        pending = list(failures)
        while pending:
            parent = self._parts[pending.pop(0)]
            for name, part in self._parts.items():
                if parent.name in part.parents and name not in failures:
                    failures[name] = _since_it_needs(parent)
                    pending.append(name)
        return failures

    def _why_not(self, test: Test) -> NotCarried | None:
        missing = sorted(test.needs & self._failures.keys())
        return _since_it_needs(self._parts[missing[0]]) if missing else self.refused.get(test)

    def _usable(self, tests: list[Test], part: Part) -> list[Test]:
        if part.name in self._failures:
            # They stay in its sidecar, and only those that are not just its own need a word.
            for test in tests:
                is_singular = test.location.file.endswith(".sql") and test.location != part.location
                if is_singular or len(test.needs) > 1:
                    self.left_out.append((test.what, test.location, _since_it_needs(part)))
            return tests
        for test in tests:
            if cause := self._why_not(test):
                self._leave_out(test, part, cause)
        return [test for test in tests if self._why_not(test) is None]

    def _leave_out(self, test: Test, part: Part, cause: NotCarried) -> None:
        self.left_out.append((test.what, test.location, cause))
        entries = self._entries_left_out.setdefault(part.name, {})
        entries.setdefault("unit_tests" if "expect" in test.entry else "checks", []).append(
            test.entry
        )
        self.files[f"{LEFT_OUT}/tests/{part.name}.yml"] = to_yaml(entries)

    def _add_part(self, part: Part) -> None:
        prefix = f"{LEFT_OUT}/" if part.name in self._failures else ""
        self.files |= {prefix + file: content for file, content in part.files.items()}
        # pz keeps pipelines/configs/ for sidecars.
        folder = re.sub("^configs/", "configs_/", "".join(f"{name}/" for name in part.folders))
        for pipeline in part.pipelines:
            own = part.checks if pipeline.name == part.name else []
            checks = self._usable([*pipeline.checks, *own], part)
            unit_tests = self._usable(pipeline.unit_tests, part)
            is_needless = pipeline.settings.get("materialization") == "view" and not checks
            if is_needless and part.name not in self._read and not prefix:
                continue
            file = f"{prefix}pipelines/{folder}{pipeline.name}.sql"
            sidecar = f"{prefix}pipelines/configs/{pipeline.name}.yml"
            self.files[file] = pipeline.sql
            self.owners[file] = self.owners[sidecar] = part
            self.tests[sidecar] = [*checks, *unit_tests]
            settings = self._sidecar(part, pipeline, checks, unit_tests)
            if settings:
                document = {"pipeline": pipeline.name, **settings}
                self.files[sidecar] = _with_schema("../../schemas/sidecar", document)
            for test in unit_tests:
                self.files |= test.files

    def _sidecar(
        self, part: Part, pipeline: Pipeline, checks: list[Test], unit_tests: list[Test]
    ) -> dict[str, Any]:
        settings = dict(pipeline.settings)
        if part.is_ephemeral:
            # A view with no sink has no table either, and may have all that an ephemeral may not.
            is_nested = any(self._parts[name].is_ephemeral for name in part.parents)
            is_tested = any(part.name in t.needs for p in self._kept for t in _tests_of(p))
            is_plain = not (is_nested or is_tested or unit_tests)
            settings = {"materialization": "ephemeral" if is_plain else "view", **settings}
        settings["checks"] = [test.entry for test in checks]
        settings["unit_tests"] = [test.entry for test in unit_tests]
        return without_empty(settings)

    def _add_connections(self) -> None:
        settings = self.conversion.connections | {
            SEEDS: {"connector": "localfiles", "root": "seeds"},
            WAREHOUSE: self.conversion.templates.emulator.profile.warehouse,
        }
        connections = {name: {**each, "entities": {}} for name, each in settings.items()}
        if f"sink({FILES!r}" in "".join(map(str, self.files.values())):
            connections[FILES] = {"connector": "localfiles", "root": "out"}
        self.tests["connections.yml"] = []
        entities = [(part.entity, part) for part in self._parts.values() if part.entity]
        for (connection, name), part in sorted(entities, key=lambda e: [*settings].index(e[0][0])):
            checks = [] if part.pipelines else self._usable(part.checks, part)
            if part.name not in self._read:
                hint = "add it to the source's `checks` once a pipeline reads that"
                cause = NotCarried(f"nothing reads {part.what}", hint)
                for test in checks:
                    self._leave_out(test, part, cause)
                checks = []
            entity = without_empty(part.entity_settings | {"checks": [t.entry for t in checks]})
            self.tests["connections.yml"] += checks
            if entity:
                connections[connection]["entities"][name] = entity
        if not connections[SEEDS]["entities"]:
            del connections[SEEDS]
        document = {name: without_empty(each) for name, each in connections.items()}
        self.files["connections.yml"] = _with_schema("schemas/connections", document)
        self.required_variables += required_names(settings)

    def _add_macros(self) -> None:
        macros = self.conversion.templates.macros
        self.files |= macros.own_files()
        texts = [text for text in self.files.values() if isinstance(text, str)]
        if library := macros.library_file(texts):
            file = _LIBRARY_FILE
            while file in self.files:
                file = file.replace(".sql", "_.sql")
            self.files[file] = _LIBRARY_COMMENT + library

    def _add_settings(self) -> None:
        project, emulator = self.conversion.project, self.conversion.templates.emulator
        texts = {file: text for file, text in self.files.items() if isinstance(text, str)}
        live = "".join(text for file, text in texts.items() if not file.startswith(LEFT_OUT))
        variables = emulator.variables
        # pz needs every variable that a var names, and dbt only those of the vars in use.
        kept = {
            name: value
            for name, value in variables.of_pz.items()
            if re.search(rf"""var\(\s*['"]{re.escape(name)}['"]""", live)
            or not any(required_names(value))
        }
        asked = sorted(name for name in variables.env if f"env({name!r})" in live)
        self.required_variables += [*asked, *required_names(kept)]
        settings = {
            "name": project.name,
            "version": str(project.settings.get("version") or 1),
            "vars": kept,
            "env": sorted(variables.env),
            "extensions": emulator.profile.extensions,
            "engine": {"blocking_checks": True},  # As in `dbt build`.
            "store": True,
        }
        self.files["project.yml"] = _with_schema("schemas/project", without_empty(settings))


def _tests_of(part: Part) -> Iterator[Test]:
    yield from part.checks
    for pipeline in part.pipelines:
        yield from pipeline.unit_tests


def _since_it_needs(part: Part) -> NotCarried:
    hint = f"mend that, and then bring both back from {LEFT_OUT}/"
    return NotCarried(f"it needs {part.what}, which is left out", hint)


def _with_schema(schema: str, document: dict[str, Any]) -> str:
    return f"# yaml-language-server: $schema={schema}.json\n{to_yaml(document)}"
