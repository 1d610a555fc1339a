"""Finds the models, seeds and snapshots, each with its properties and its config."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from pz_core.dbt.converting.configs import Configs
from pz_core.dbt.jinja.settings import SettingValues
from pz_core.dbt.notes import NotCarried, Notes
from pz_core.dbt.reading.folder import Found, items_at, map_at, maps_at, texts
from pz_core.dbt.reading.project import DbtProject, Entry
from pz_core.dbt.reading.tags import blocks_of, parse
from pz_core.errors import Location
from pz_core.project.yaml_reader import LocatedMap

Kind = Literal["model", "seed", "snapshot"]

# pz always writes descriptions as comments, so persist_docs has nothing to decide.
_OF_ANY_NODE = {"schema", "alias", "database", "tags", "group", "persist_docs", "materialized"}
_KNOWN_CONFIGS: dict[Kind, set[str]] = {
    "model": {
        *("contract", "unique_key", "incremental_strategy", "on_schema_change", "full_refresh"),
        *("incremental_predicates", "predicates", "merge_update_columns", "merge_exclude_columns"),
        *("merge_update_condition", "merge_insert_condition", "merge_update_set_expressions"),
        *("merge_clauses", "merge_on_using_columns", "location", "format", "options"),
    },
    "seed": {"column_types", "delimiter", "quote_columns"},
    "snapshot": {
        *("unique_key", "strategy", "updated_at", "check_cols", "target_schema", "target_database"),
        *("hard_deletes", "invalidate_hard_deletes", "dbt_valid_to_current"),
        "snapshot_meta_column_names",
    },
}
_KNOWN_PROPERTIES = {"name", "description", "config", "columns", "tests", "data_tests"}
_KNOWN_PROPERTIES |= {"constraints", "versions", "latest_version", "v", "defined_in", "relation"}


@dataclass(kw_only=True, eq=False)
class Node:
    kind: Kind
    name: str
    stem: str
    """The name of its file, which a version of a model has for itself."""
    folders: tuple[str, ...]
    start: Location
    template: str = ""
    version: str | None = None
    is_latest: bool = True
    entry: Entry | None = None
    config: LocatedMap = field(default_factory=lambda: LocatedMap(Location("")))
    is_enabled: bool = True
    failure: NotCarried | None = None

    @property
    def properties(self) -> LocatedMap:
        return self.entry.properties if self.entry else LocatedMap(self.start)

    @property
    def materialized(self) -> str:
        return str(self.config.get("materialized", "view")) if self.kind == "model" else self.kind

    @property
    def dbt_call(self) -> str:
        version = "" if self.version is None else f", v={self.version!r}"
        return f"ref({self.name!r}{version})"

    def __str__(self) -> str:
        return f"the {self.kind} {self.stem}"


class NodeFinder:
    def __init__(
        self, project: DbtProject, configs: Configs, values: SettingValues, notes: Notes
    ) -> None:
        self._project = project
        self._configs = configs
        self._values = values
        self._notes = notes

    def nodes(self) -> list[Node]:
        found = [*self._models(), *self._seeds(), *self._snapshots()]
        self._bind_properties(found)
        for node in found:
            with self._notes.about(str(node), node.start):
                self._configure(node)
        return found

    def _models(self) -> Iterator[Node]:
        for found in self._project.files("model", ".sql", ".py"):
            node = _node("model", found, found.stem)
            with self._notes.about(str(node), node.start):
                node.template = self._project.folder.text(found.file)
            if found.file.lower().endswith(".py"):
                hint = "write it in SQL, or as a Dagster asset between two pipelines"
                node.failure = NotCarried("it is written in Python", hint)
            else:
                parse(node.template, node.start)
            yield node

    def _seeds(self) -> Iterator[Node]:
        return (_node("seed", found, found.stem) for found in self._project.files("seed", ".csv"))

    def _snapshots(self) -> Iterator[Node]:
        for found in self._project.files("snapshot", ".sql"):
            text = self._project.folder.text(found.file)
            for block in blocks_of(text, found.file, ["snapshot"]):
                node = _node("snapshot", found, block.name)
                node.start = Location(found.file, text.count("\n", 0, block.opening.end) + 1)
                node.template = text[block.opening.end : block.closing.start]
                parse(node.template, node.start)
                yield node
        for properties, found in self._project.entries("snapshots"):
            if "relation" in properties:
                node = _node("snapshot", found, str(properties["name"]))
                node.start = properties.at("relation")
                node.template = f"select * from {{{{ {properties['relation']} }}}}\n"
                parse(node.template, node.start)
                yield node

    def _bind_properties(self, nodes: list[Node]) -> None:
        by_stem: dict[tuple[str, str], list[Node]] = {}
        for node in nodes:
            by_stem.setdefault((node.kind, node.stem), []).append(node)
        for kind in _KNOWN_CONFIGS:
            for entry in self._project.entries(f"{kind}s"):
                name = str(entry.properties["name"])
                for stem, properties in _versions(entry.properties, name):
                    self._notes.other_keys(properties, _KNOWN_PROPERTIES)
                    bound = by_stem.get((kind, stem)) or by_stem.get((kind, name), [])
                    if not bound:
                        message = f"there is no {kind} {stem} for these properties"
                        self._notes.dropped(properties.location, message, "dbt passes them by too")
                    for node in bound:
                        node.name, node.entry = name, Entry(properties, entry.found)
                        if "v" in properties:
                            node.version = str(properties["v"])
                            node.is_latest = node.version == _latest(entry.properties)

    def _configure(self, node: Node) -> None:
        path = [*node.folders, node.name]
        if node.version is not None:
            path.append(f"v{node.version}")
        if node.kind == "snapshot" and "relation" not in node.properties:
            path.insert(-1, Found(node.start.file, ()).stem)
        layers = [*self._configs.of_folders(f"{node.kind}s", path)]
        layers.append(map_at(node.properties, "config"))
        if node.failure is None:
            layers += self._values.config_calls(node.template, node.start)
        try:
            node.is_enabled = self._configs.why_disabled(layers) is None
            node.config = self._configs.merged(layers, _OF_ANY_NODE | _KNOWN_CONFIGS[node.kind])
        except NotCarried as cause:
            node.failure = node.failure or cause


def _node(kind: Kind, found: Found, name: str) -> Node:
    return Node(kind=kind, name=name, stem=name, folders=found.folders, start=found.location)


def _versions(properties: LocatedMap, name: str) -> Iterator[tuple[str, LocatedMap]]:
    """The stem of each version's file, with the properties that hold for that version."""
    versions = maps_at(properties, "versions", required="v")
    if not versions:
        yield name, properties
    for version in versions:
        own = properties.overlaid(version)
        own["config"] = map_at(properties, "config").overlaid(map_at(version, "config"))
        own["columns"] = _columns_of_version(properties, version)
        yield str(version.get("defined_in") or f"{name}_v{version['v']}"), own


def _columns_of_version(properties: LocatedMap, version: LocatedMap) -> list[LocatedMap]:
    columns = {column["name"]: column for column in maps_at(properties, "columns")}
    items = [item for item, _ in items_at(version, "columns") if isinstance(item, LocatedMap)]
    for item in items:
        if "include" in item:
            included = texts(item["include"])
            if included in (["all"], ["*"]):
                included = list(columns.keys() - set(texts(item.get("exclude"))))
            columns = {name: column for name, column in columns.items() if name in included}
    return list((columns | {item["name"]: item for item in items if "name" in item}).values())


def _latest(properties: LocatedMap) -> str:
    if properties.get("latest_version") is not None:
        return str(properties["latest_version"])
    versions = [version["v"] for version in properties["versions"]]
    are_numbers = all(isinstance(version, int | float) for version in versions)
    return str(max(versions) if are_numbers else max(map(str, versions)))
