"""Makes checks of data tests and of a source's freshness."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pz_core.dbt.converting.configs import Configs
from pz_core.dbt.converting.generic_tests import THRESHOLDS, GenericTest, column_name, generic_tests
from pz_core.dbt.converting.parts import Files, Part, Test
from pz_core.dbt.converting.queries import Queries
from pz_core.dbt.converting.sources import SourceTable
from pz_core.dbt.jinja.context import Scope
from pz_core.dbt.jinja.relations import Relation
from pz_core.dbt.jinja.settings import SettingValues
from pz_core.dbt.notes import NotCarried, Notes
from pz_core.dbt.reading.folder import Found, map_at
from pz_core.dbt.reading.macros import LIBRARY
from pz_core.dbt.reading.project import DbtProject
from pz_core.dbt.reading.tags import parse
from pz_core.graph import reachable
from pz_core.project.yaml_reader import LocatedMap

_KNOWN = ("severity", "where", *THRESHOLDS)
_UNITS = {"minute": "m", "hour": "h", "day": "d"}


class DataTests:
    def __init__(
        self,
        project: DbtProject,
        queries: Queries,
        configs: Configs,
        values: SettingValues,
        parts: Mapping[str, Part],
        notes: Notes,
    ) -> None:
        self._project = project
        self._queries = queries
        self._emulator = queries.templates.emulator
        self._configs = configs
        self._values = values
        self._parts = parts
        self._notes = notes
        self._awaited: dict[str, set[str]] = defaultdict(set)
        """For each part, what its blocking checks read."""
        self.unfinished: Files = {}

    def add_generic(self, part: Part, subject: str, properties: LocatedMap, found: Found) -> None:
        """`subject` is dbt's call for the part."""
        tests = list(generic_tests(properties))
        never_null = {
            test.column
            for test in tests
            if test.kind == "not_null"
            and all(set(layer) <= {"description"} for layer in test.layers)
        }
        for test in tests:
            what = f"the test {test.name}"
            with (
                self._notes.about(part.what, part.location),
                self._notes.about(what, test.location),
            ):
                try:
                    self._add_generic(test, part, subject, found, never_null)
                except NotCarried as cause:
                    self._notes.left_out(what, test.location, cause)

    def add_singular(self) -> None:
        entries = {
            str(e.properties["name"]): e.properties for e in self._project.entries("data_tests")
        }
        for found in self._project.files("test", ".sql"):
            if found.folders[:1] not in (("generic",), ("fixtures",)):
                with self._notes.about(f"the test {found.stem}", found.location):
                    self._add_singular(found, entries.get(found.stem, LocatedMap(found.location)))

    def add_freshness(self, table: SourceTable) -> None:
        """It holds nothing back, since `dbt build` does not look at it."""
        freshness, place = table.config.get("freshness") or {}, table.config.at("freshness")
        field = table.config.get("loaded_at_field")
        for key, severity in (("warn_after", "warn"), ("error_after", "error")):
            limit = freshness.get(key)
            if not isinstance(limit, dict) or not isinstance(limit.get("count"), int):
                continue
            what = f"the freshness of {table.part.what}"
            if not field or str(limit.get("period")) not in _UNITS:
                cause = NotCarried(
                    "it has no loaded_at_field or no period", "add a freshness check"
                )
                self._notes.left_out(what, place, cause)
                continue
            count, period, column = limit["count"], limit["period"], column_name(field)
            entry: dict[str, Any]
            if column and not freshness.get("filter"):
                entry = {"freshness": {"column": column, "max_age": f"{count}{_UNITS[period]}"}}
            else:
                query = (
                    f"select max({field})::timestamptz as newest from {{{{ this }}}} "
                    f"where {freshness.get('filter') or 'true'} "
                    f"having coalesce(newest < now() - interval {count} {period}, true)"
                )
                entry = {"custom_sql": {"name": "freshness", "sql": query}}
            entry |= {"severity": "warn"} if severity == "warn" else {"blocking": False}
            table.part.checks.append(Test(what=what, location=place, entry=entry))

    def _add_singular(self, found: Found, properties: LocatedMap) -> None:
        text, start = self._project.folder.text(found.file), found.location
        parse(text, start)
        self._notes.other_keys(properties, {"name", "config"})
        layers = [*self._of_folders(found, found.stem), map_at(properties, "config")]
        layers += self._values.config_calls(text, start)
        try:
            scope = Scope(start=start, config=self._configs.merged(layers, _KNOWN))
            self._add(found.stem, text, scope, self._emulator.render(text, scope).relations)
        except NotCarried as cause:
            self._notes.left_out(f"the test {found.stem}", start, cause)
            translation = self._queries.templates.macros.translate(text, Scope(start=start))
            self.unfinished[f"tests/{found.stem}.sql"] = translation

    def _add_generic(
        self, test: GenericTest, part: Part, subject: str, found: Found, never_null: set[str | None]
    ) -> None:
        package, _, name = test.kind.rpartition(".")
        macros, macro_name = self._emulator.macros, f"test_{name}"
        macro = macros.named(macro_name, self._project.name)
        if package:
            macro = macros.within(package, macro_name)
        if macro is None:
            hint = (
                "write it as a custom_sql check; for a package's, run `dbt deps` and import again"
            )
            raise NotCarried(f"{test.kind} is not known", hint)
        layers = list(self._of_folders(found, test.name))
        if macro.package != LIBRARY:
            layers += self._emulator.configs(test.template(subject, None), test.location).configs
        config = self._configs.merged([*layers, *test.layers], _KNOWN)
        template = test.template(subject, config.get("where"))
        scope = Scope(start=test.location, config=config)
        read = self._emulator.render(template, scope).relations
        plain = None
        # A `ref` of the project's own may give other rows than the table's.
        is_changed = config.get("where") or macros.own("ref") or macros.own("source")
        if macro.package == LIBRARY and not (is_changed or _has_thresholds(config)):
            plain = test.plain_check(never_null) or _relationship(test, read)
        self._add(test.name, template, scope, [part.relation, *read], plain)

    def _of_folders(self, found: Found, name: str) -> Iterator[LocatedMap]:
        for section in ("tests", "data_tests"):
            yield from self._configs.of_folders(section, [*found.folders, name])

    def _add(
        self,
        name: str,
        template: str,
        scope: Scope,
        read: Sequence[Relation],
        plain: dict[str, Any] | None = None,
    ) -> None:
        """The first that it reads is to have the check, and a `plain` one is about that."""
        needs = list(dict.fromkeys(relation.node for relation in read))
        if not needs:
            raise NotCarried("it reads no model or source", "add it to a sidecar as a custom_sql")
        is_warning = str(scope.config.get("severity")).lower() == "warn"
        host = needs[0] if is_warning else self._last_of(needs)
        if plain and host in (needs[0], None):
            entries = [plain | {"severity": "warn"} if is_warning else plain]
        else:
            query = self._queries.carry(template, scope).text
            entries = list(_entries(name, query, scope.config, is_warning))
        if host is None:
            message = "this test holds nothing back when it fails, since that would make a cycle"
            self._notes.differs(scope.start, message, "the run still fails")
            entries = [entry | {"blocking": False} for entry in entries]
        elif not is_warning:
            self._awaited[host].update(set(needs) - {host})
        self._parts[host or needs[0]].checks += [
            Test(what=f"the test {name}", location=scope.start, entry=entry, needs=set(needs))
            for entry in entries
        ]

    def _last_of(self, needs: list[str]) -> str | None:
        """A check holds back all below its pipeline, so it cannot read any of that."""

        def waits_for(name: str) -> list[str]:
            parents = self._parts[name].parents
            return [*parents, *(each for parent in parents for each in self._awaited[parent])]

        for host in needs:
            above_others = [parent for name in needs if name != host for parent in waits_for(name)]
            if host not in reachable(above_others, waits_for):
                return host
        return None


def _relationship(test: GenericTest, read: Sequence[Relation]) -> dict[str, Any] | None:
    field = column_name(test.arguments.get("field"))
    if test.kind != "relationships" or not (test.column and field) or len(read) != 2:
        return None
    to = str(read[1].reference)
    return {"relationships": {"column": test.column, "to": to, "field": field}}


def _has_thresholds(config: Mapping[str, Any]) -> bool:
    return any(config.get(key) for key in ("error_if", "warn_if", "fail_calc"))


def _entries(
    name: str, query: str, config: Mapping[str, Any], is_warning: bool
) -> Iterator[dict[str, Any]]:
    """A test with two thresholds is two checks."""
    query = query.strip().removesuffix(";")
    conditions = {"warn": config.get("warn_if"), "error": config.get("error_if")}
    severities = ["warn"] if is_warning else ["error"]
    if not is_warning and conditions["error"]:
        severities.append("warn")
    for severity in severities:
        sql = query
        if _has_thresholds(config):
            rows = f"(\n{query}\n)"
            if config.get("limit"):
                rows = f"(select * from {rows} limit {config['limit']})"
            count = f"select {config.get('fail_calc') or 'count(*)'} as failures from {rows}"
            sql = f"select * from ({count}) where failures {conditions[severity] or '!= 0'}"
        entry: dict[str, Any] = {"custom_sql": {"name": name, "sql": sql}}
        yield entry | {"severity": "warn"} if severity == "warn" else entry
