"""Makes a connection of each source, and an entity of each of its tables."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from pz_core.dbt.converting.configs import Configs, picked
from pz_core.dbt.converting.naming import Names
from pz_core.dbt.converting.parts import Part, Pipeline
from pz_core.dbt.converting.warehouse import FILES, SEEDS, WAREHOUSE
from pz_core.dbt.jinja.emulator import Emulator
from pz_core.dbt.jinja.relations import TableName
from pz_core.dbt.jinja.settings import SettingValues
from pz_core.dbt.notes import NotCarried, Notes
from pz_core.dbt.reading.credentials import has_jinja, with_references
from pz_core.dbt.reading.folder import Found, map_at, maps_at
from pz_core.dbt.reading.profile import ProfileReader, Settings
from pz_core.dbt.reading.project import DbtProject
from pz_core.errors import Location
from pz_core.project.connections import entity_name_problem
from pz_core.project.references import Reference
from pz_core.project.yaml_reader import LocatedMap
from pz_core.sql import literal

_FRESHNESS_KEYS = ("freshness", "loaded_at_field")
_FILE_KEYS = ("external_location", "formatter", "plugin")
_PROPERTIES = {"name", "description", "config", "meta", *_FRESHNESS_KEYS}
_FORMATS = {"csv": "csv", "tsv": "tsv", "json": "json", "jsonl": "json", "ndjson": "json"}
_PLAIN_READ = re.compile(r"read_(?P<format>parquet|csv|json)(_auto)?\(\s*'(?P<path>[^']+)'\s*\)")
_READ_WITH_OPTIONS = re.compile(r"(read_\w+\(\s*)'([^':$]+)'(\s*,.*\))", re.S)


class SourceTable(NamedTuple):
    part: Part
    dbt_call: str
    properties: LocatedMap
    found: Found
    config: LocatedMap


class Sources:
    def __init__(
        self,
        project: DbtProject,
        reader: ProfileReader,
        emulator: Emulator,
        configs: Configs,
        values: SettingValues,
        pipelines: Names,
        notes: Notes,
    ) -> None:
        self._project = project
        self._reader = reader
        self._profile = emulator.profile
        self._catalog = emulator.catalog
        self._configs = configs
        self._values = values
        self._pipelines = pipelines
        self._notes = notes
        self._names = Names(WAREHOUSE, FILES, SEEDS)
        self._by_place: dict[tuple[str, str], str] = {}
        self.connections: dict[str, Settings] = {}

    def tables(self, built: Mapping[str, Part]) -> Iterator[SourceTable]:
        """Also makes them known to `source()`. `built` has the project's own tables, by name."""
        known = dict(built)
        for source, found in self._project.entries("sources"):
            self._notes.other_keys(source, {*_PROPERTIES, "database", "schema", "tables"})
            for table in maps_at(source, "tables"):
                own_keys = {"identifier", "columns", "tests", "data_tests"}
                self._notes.other_keys(table, _PROPERTIES | own_keys)
                names = (str(source["name"]), str(table["name"]))
                what, call = f"the source {'.'.join(names)}", f"source{names!r}"
                try:
                    with self._notes.about(what, table.location):
                        layers = self._layers(source, table, found)
                        config = self._configs.merged(layers, _FRESHNESS_KEYS)
                        part = self._part(source, table, found, known)
                except NotCarried as cause:
                    self._notes.left_out(what, table.location, cause)
                    reason = f"it reads {what}, which is left out"
                    self._catalog.sources[names] = NotCarried(reason, "mend that first")
                else:
                    self._catalog.sources[names] = part.relation
                    yield SourceTable(part, call, table, found, config)

    def _of_folders(self, source: LocatedMap, table: LocatedMap, found: Found) -> list[LocatedMap]:
        path = [*found.folders, str(source["name"]), str(table["name"])]
        return list(self._configs.of_folders("sources", path))

    def _layers(self, source: LocatedMap, table: LocatedMap, found: Found) -> list[LocatedMap]:
        layers = self._of_folders(source, table, found)
        for properties in (source, table):
            layers += [picked(properties, *_FRESHNESS_KEYS), map_at(properties, "config")]
        return [layer.without("meta", *_FILE_KEYS) for layer in layers]

    def _meta(self, source: LocatedMap, table: LocatedMap, found: Found) -> LocatedMap:
        """dbt-duckdb takes the settings of a file from `meta` and from `config` alike."""
        meta = LocatedMap(table.location)
        for config in self._of_folders(source, table, found):
            meta = meta.overlaid(map_at(config, "meta")).overlaid(picked(config, *_FILE_KEYS))
        for properties in (source, table):
            config = map_at(properties, "config")
            meta = meta.overlaid(map_at(properties, "meta")).overlaid(map_at(config, "meta"))
            meta = meta.overlaid(picked(config, *_FILE_KEYS))
        return meta

    def _part(
        self, source: LocatedMap, table: LocatedMap, found: Found, known: dict[str, Part]
    ) -> Part:
        name = TableName(
            database=str(self._values.get(source, "database") or self._profile.database),
            schema=str(self._values.get(source, "schema") or source["name"]),
            name=str(self._values.get(table, "identifier") or table["name"]),
        )
        meta = self._meta(source, table, found)
        if "plugin" in meta:
            hint = "read it with one of pz's connectors"
            raise NotCarried("a plugin of dbt-duckdb loads it", hint, meta.at("plugin"))
        if "external_location" in meta:
            return self._file_part(source, table, name, meta)
        self._notes.other_keys(meta, ())
        # If the project builds this table itself, dbt's copy of it would grow stale.
        if built := known.get(name.folded):
            message = f"this source is {built.what}, so its readers now ref() that and wait for it"
            self._notes.differs(
                table.location, message, "check that none wants an earlier run's rows"
            )
            return built
        key = f"{source['name']} {name.folded}"
        if key not in known:
            entity = f"{name.schema}.{name.name}"
            if "." in name.name or entity_name_problem(entity, table.location):
                hint = "make a view of it with a plain name, and read that"
                raise NotCarried("pz cannot name a table with a space or a dot in it", hint)
            connection = self._connection(source, self._database(source, name))
            known[key] = self._new_part(source, table, name, Reference(connection, entity))
        return known[key]

    def _database(self, source: LocatedMap, name: TableName) -> Settings:
        if settings := self._profile.databases.get(name.database.lower()):
            return settings
        if self._profile.shares_database:
            return self._profile.warehouse | {"database": name.database}
        path = f"data/{source['name']}.duckdb"
        message = f"pz cannot reach the source {source['name']} as dbt did, and looks in {path}"
        hint = "put its tables in that file, or give it another connector in connections.yml"
        self._notes.differs(source.location, message, hint)
        return {"connector": "duckdb", "path": path}

    def _file_part(
        self, source: LocatedMap, table: LocatedMap, name: TableName, meta: LocatedMap
    ) -> Part:
        place = meta.at("external_location")
        location = self._location(str(table["name"]), name, meta)
        if re.search(r"\w://", location):
            hint = "add an s3 or an http connection for it"
            raise NotCarried("its files are not on this machine", hint, place)
        plain = _PLAIN_READ.fullmatch(location)
        if not plain and "(" in location:
            return self._reading_part(source, table, name, location, place)
        path = plain["path"] if plain else location.strip("'")
        suffix = path.lower().removesuffix(".gz").removesuffix(".zst").rpartition(".")[2]
        file_format = plain["format"] if plain else _FORMATS.get(suffix, "parquet")
        root, rest = _root_and_rest(path)
        if "${" in rest:
            hint = "keep the variable to the folder"
            raise NotCarried("the name of its file comes from the environment", hint, place)
        if file_format != "parquet":
            message = "pz infers the types of such a file by its own rules, which are not DuckDB's"
            hint = "compare them with `pz preview`, and declare `columns` where they differ"
            self._notes.differs(place, message, hint)
        settings = {"connector": "localfiles", "root": self._reader.moved(root)}
        reference = Reference(self._connection(source, settings), re.sub(r"\W", "_", table["name"]))
        part = self._new_part(source, table, name, reference)
        part.entity_settings["read"] = {"path": rest, "format": file_format}
        return part

    def _location(self, table: str, name: TableName, meta: LocatedMap) -> str:
        place = meta.at("external_location")
        pattern = with_references(str(meta["external_location"]))
        if pattern is None:
            pattern = str(self._values.get(meta, "external_location"))
        names = {"name": table, "identifier": name.name, "schema": name.schema}
        fields = names | {"database": name.database} | meta
        # A reference to a variable is no field, so each text between two is filled in by itself.
        pieces = (
            re.split(r"(\$\{[^}]*\})", pattern)
            if has_jinja(meta["external_location"])
            else [pattern]
        )
        try:
            pieces[::2] = [_filled(each, meta.get("formatter"), fields) for each in pieces[::2]]
        except (KeyError, ValueError, IndexError, TypeError):
            hint = "write the path out"
            raise NotCarried("its external_location cannot be filled in", hint, place) from None
        return "".join(pieces).strip()

    def _reading_part(
        self, source: LocatedMap, table: LocatedMap, name: TableName, call: str, place: Location
    ) -> Part:
        """DuckDB's options are not pz's, so only the call itself keeps the meaning."""
        parts = _READ_WITH_OPTIONS.fullmatch(call)
        if parts is None or "${" in call:
            hint = "describe the files in connections.yml"
            raise NotCarried("its external_location is SQL that names no one file", hint, place)
        path = (self._project.folder.root / Path(parts[2]).expanduser()).as_posix()
        reference = Reference(None, self._pipelines.claim(f"{source['name']}_{table['name']}"))
        message = (
            f"this source is the pipeline {reference.name}, which has the file's absolute path"
        )
        hint = "to move the project or to watch the file, describe it in connections.yml"
        self._notes.dropped(place, message, hint)
        part = self._new_part(source, table, name, reference)
        query = self._catalog.as_template(f"select * from {parts[1]}{literal(path)}{parts[3]}\n")
        settings = {"materialization": "view", **part.entity_settings}
        part.pipelines = [Pipeline(name=part.name, sql=query, settings=settings)]
        part.folders, part.entity = ("sources",), None
        return part

    def _new_part(
        self, source: LocatedMap, table: LocatedMap, name: TableName, reference: Reference
    ) -> Part:
        description = self._values.description(table) or self._values.description(source)
        for column in maps_at(table, "columns"):
            self._notes.other_keys(column, {"name", "quote", "tests", "data_tests"})
        return Part(
            what=f"the source {source['name']}.{table['name']}",
            location=table.location,
            relation=self._catalog.add(name, reference),
            entity=(reference.connection or "", reference.name),
            entity_settings={"description": description},
        )

    def _connection(self, source: LocatedMap, settings: Settings) -> str:
        """One for each place that a source has tables in. The first has the source's name."""
        key = (str(source["name"]), str(settings))
        if key not in self._by_place:
            name = re.sub(r"[^A-Za-z0-9]+", "_", key[0]).strip("_") or "source"
            if name in self.connections and settings["connector"] == "localfiles":
                name += "_files"
            self._by_place[key] = self._names.claim(name)
            self.connections[self._by_place[key]] = settings
        return self._by_place[key]


def _filled(pattern: str, formatter: object, fields: dict[str, Any]) -> str:
    if formatter == "oldstyle":
        return pattern % fields
    if formatter == "template":
        return Template(pattern.replace("$${", "${")).substitute(fields)
    return pattern.format_map(fields)


def _root_and_rest(path: str) -> tuple[str, str]:
    """The folder before the first wildcard, and the pattern below it."""
    before_wildcards = re.split(r"[*?\[]", path)[0]
    root, slash, _ = before_wildcards.rpartition("/")
    return root or slash or ".", path[len(root + slash) :]
