"""profiles.yml: where dbt's tables are, and where those of the new project go."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pz_core.dbt.notes import Notes
from pz_core.dbt.reading.credentials import (
    note_secret,
    variable_name,
    with_references,
    without_secret_defaults,
)
from pz_core.dbt.reading.folder import items_at, map_at
from pz_core.dbt.reading.project import DbtProject
from pz_core.project.yaml_reader import LocatedMap

Settings = dict[str, Any]
OWN_FILE: Settings = {"connector": "duckdb", "path": "out/warehouse.duckdb"}

_POSTGRES_KEYS = {
    "host": "host",
    "port": "port",
    "dbname": "database",
    "database": "database",
    "user": "user",
    "sslmode": "ssl_mode",
    "sslrootcert": "ssl_root_cert",
}
_OF_DBT_ITSELF = {"type", "schema", "threads", "retries", "keepalives_idle", "keep_open"}
# DuckDB has the first three built in, and the others serve reads that pz does by itself.
_NEEDLESS_EXTENSIONS = {"icu", "json", "parquet", "httpfs", "aws", "sqlite", "postgres"}
_OF_POSTGRES = (
    "; a char(n) keeps its padding, so = 'ab' misses 'ab  '; an enum is text, so < and ORDER BY go "
    "by the alphabet; ~ must match the whole text; and a name in a seed or in YAML keeps its case"
)
_REFERENCE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


@dataclass(kw_only=True)
class Profile:
    adapter: str = "duckdb"
    target: str = "default"
    schema: str = "main"
    database: str = "main"
    databases: dict[str, Settings] = field(default_factory=dict)
    """The connection for each database that dbt could read, by its name in lower case."""
    warehouse: Settings = field(default_factory=OWN_FILE.copy)
    extensions: list[str] = field(default_factory=list)

    @property
    def shares_database(self) -> bool:
        """The new tables go beside those of dbt."""
        return self.warehouse != OWN_FILE


class ProfileReader:
    def __init__(self, project: DbtProject, new_root: Path, notes: Notes) -> None:
        self._project = project
        self._new_root = new_root
        self._notes = notes

    def read(self) -> Profile:
        settings = self._project.settings
        name = os.environ.get("DBT_PROFILE") or self._fixed(settings, "profile", "")
        written = self._find(name)
        outputs = map_at(written, "outputs")
        target = os.environ.get("DBT_TARGET") or self._fixed(written, "target", "default")
        if not outputs.get(target):
            message = (
                f"no profiles.yml has the target '{target}' of the profile '{name}', so the SQL is "
                "taken to be DuckDB's, and the schema to be main"
            )
            hint = "set DBT_PROFILES_DIR or DBT_TARGET, and import again"
            self._notes.differs(settings.at("profile"), message, hint)
            return Profile()
        for other in outputs.keys() - {target}:
            hint = "add it under `targets` in project.yml, or import with DBT_TARGET set to it"
            self._notes.dropped(outputs.at(other), f"the target '{other}' is not imported", hint)
        output = map_at(outputs, target)
        adapter = self._fixed(output, "type", "duckdb")
        schema = self._fixed(output, "dataset" if "dataset" in output else "schema", "main")
        profile = Profile(adapter=adapter, target=target, schema=schema)
        if adapter == "duckdb":
            self._read_duckdb(output, profile)
            return profile
        profile.database = self._fixed(output, "dbname" if "dbname" in output else "database", "db")
        message = (
            f"the SQL was written for {adapter}, and now runs on DuckDB, where the same text can "
            "give other values: 1 / 2 is 0.5, a bare NUMERIC has 3 places, FLOAT has 4 bytes, "
            "NULLs sort last, and text sorts by its bytes"
        )
        if adapter == "postgres":
            self._read_postgres(output, profile)
            message += _OF_POSTGRES
        else:
            message += "; and a column's name keeps the case that it is written in"
        self._notes.differs(output.at("type"), message, "compare the new tables with dbt's")
        return profile

    def moved(self, path: str) -> str:
        """A path of the dbt project as the new one has to spell it."""
        reference = _REFERENCE.match(path)
        if reference and reference[2]:
            return f"${{{reference[1]}:-{self.moved(reference[2])}}}{path[reference.end() :]}"
        if reference or path.startswith("~") or Path(path).is_absolute():
            return path
        return Path(os.path.relpath(self._project.folder.root / path, self._new_root)).as_posix()

    def _find(self, name: str) -> LocatedMap:
        root = self._project.folder.root
        chosen = os.environ.get("DBT_PROFILES_DIR")
        for folder in [Path(chosen).absolute()] if chosen else [root, Path.home() / ".dbt"]:
            if (folder / "profiles.yml").is_file():
                file = "profiles.yml" if folder == root else str(folder / "profiles.yml")
                return map_at(self._project.folder.yaml(file, is_copied=False), name)
        return LocatedMap(self._project.settings.location)

    def _spelt(self, settings: LocatedMap, key: str, written: str) -> str | None:
        return with_references(without_secret_defaults(written, settings.at(key), self._notes))

    def _fixed(self, settings: LocatedMap, key: str, otherwise: str) -> str:
        """A value that the new project cannot take from the environment."""
        written = str(settings.get(key) or otherwise)
        spelt = self._spelt(settings, key, written) or otherwise
        value = _REFERENCE.sub(lambda reference: reference[2] or otherwise, spelt)
        if value != written:
            message = f"`{key}` is worked out by Jinja, and is taken to be '{value}'"
            hint = "if that is not right, write it out in the dbt project, and import again"
            self._notes.differs(settings.at(key), message, hint)
        return value

    def _setting(self, settings: LocatedMap, key: str) -> Any:
        if not isinstance(settings[key], str):
            return settings[key]
        spelt = self._spelt(settings, key, settings[key])
        if spelt is not None:
            return spelt
        variable = variable_name("warehouse", key)
        message = f"`{key}` is worked out by Jinja, which connections.yml does not have"
        self._notes.differs(settings.at(key), message, f"set {variable} in .env")
        return f"${{{variable}}}"

    def _read_duckdb(self, output: LocatedMap, profile: Profile) -> None:
        known = {*_OF_DBT_ITSELF, "path", "database", "attach", "extensions", "settings"}
        self._notes.other_keys(output, known)
        settings = map_at(output, "settings")
        for key in settings:
            hint = "if it changes results, as TimeZone does, say the same in the SQL"
            self._notes.differs(settings.at(key), f"the DuckDB setting {key} is not made", hint)
        for extension, _ in items_at(output, "extensions"):
            name = str(extension.get("name") if isinstance(extension, dict) else extension)
            if name not in _NEEDLESS_EXTENSIONS:
                profile.extensions.append(name)
        profile.database = self._add_file(output, profile) or "memory"
        for attached, _ in items_at(output, "attach"):
            if isinstance(attached, LocatedMap):
                self._add_file(attached, profile)

    def _add_file(self, settings: LocatedMap, profile: Profile) -> str | None:
        """Add a database that is a local file, and return its name."""
        path = str(self._setting(settings, "path")) if settings.get("path") else ":memory:"
        plain = _REFERENCE.sub(lambda reference: reference[2] or reference[1], path)
        kind = str(settings.get("type") or "duckdb").lower()
        if kind not in ("duckdb", "sqlite") or re.match(r":memory:|\w\w+:", plain):
            return None
        if path.startswith("${"):
            message = "a relative path in this variable is now relative to the new project"
            self._notes.differs(settings.at("path"), message, "give it an absolute path")
        name = str(settings.get("alias") or settings.get("database") or "")
        name = name or Path(plain).name.lstrip(".").split(".")[0]
        profile.databases[name.lower()] = {"connector": kind, "path": self.moved(path)}
        return name

    def _read_postgres(self, output: LocatedMap, profile: Profile) -> None:
        self._notes.other_keys(output, {*_OF_DBT_ITSELF, *_POSTGRES_KEYS, "password", "pass"})
        connection: Settings = {"connector": "postgres"}
        for key, own_key in _POSTGRES_KEYS.items():
            if output.get(key) is not None:
                connection[own_key] = self._setting(output, key)
        for key in ("password", "pass"):
            if output.get(key):
                reference = _REFERENCE.fullmatch(with_references(str(output[key])) or "")
                variable = reference[1] if reference else "WAREHOUSE_PASSWORD"
                if not reference or reference[2]:
                    note_secret(self._notes, output.at(key), "the password", variable)
                connection["password"] = f"${{{variable}}}"
        profile.warehouse = profile.databases[profile.database.lower()] = connection
        message = "the new tables go to schemas whose names begin with pz_, so that dbt's stay"
        hint = "once dbt is retired, drop its views and set the var schema_prefix to ''"
        self._notes.differs(output.at("schema"), message, hint)
