"""dbt_project.yml, the property files and the doc blocks."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pz_core.dbt.notes import Notes
from pz_core.dbt.reading.folder import DbtFolder, Found, items_at, map_at, maps_at, texts
from pz_core.errors import Code, Problem, ProjectError
from pz_core.project.yaml_reader import LocatedMap

_DEFAULT_PATHS = {
    "model": "models",
    "seed": "seeds",
    "snapshot": "snapshots",
    "test": "tests",
    "macro": "macros",
    "analysis": "analyses",
    "function": "functions",
}
_FORMER_KEYS = {"model": "source-paths", "seed": "data-paths"}
_SECTIONS = {"models", "seeds", "snapshots", "sources", "tests", "data_tests", "unit_tests"}
_HOOKS = ("on-run-start", "on-run-end")
# These concern only the dbt program and its own folders.
_OF_DBT_ITSELF = {"config-version", "require-dbt-version", "target-path", "log-path"}
_OF_DBT_ITSELF |= {"clean-targets", "packages-install-path", "docs-paths", "asset-paths"}
_KNOWN_KEYS = {"name", "version", "profile", "vars", "dispatch", *_SECTIONS, *_HOOKS}
_KNOWN_KEYS |= {*_OF_DBT_ITSELF, *_FORMER_KEYS.values()}
_KNOWN_KEYS |= {f"{kind}-paths" for kind in _DEFAULT_PATHS}
_DOCS_BLOCK = re.compile(r"\{%-?\s*docs\s+(\w+)\s*-?%\}(.*?)\{%-?\s*enddocs\s*-?%\}", re.S)


class Entry(NamedTuple):
    """An item of a list such as `models:` in a property file."""

    properties: LocatedMap
    found: Found


class DbtProject:
    def __init__(self, root: Path, notes: Notes) -> None:
        if not (root / "dbt_project.yml").is_file():
            message = f"there is no dbt_project.yml in {root}"
            hint = "give the dbt project's folder first, and the new folder second"
            raise ProjectError(Problem(code=Code.NO_DBT_PROJECT, message=message, hint=hint))
        self._notes = notes
        self.folder = DbtFolder(root, notes)
        self.settings = self.folder.yaml("dbt_project.yml")
        if not re.fullmatch(r"[^\W\d]\w*", str(self.settings.get("name") or "")):
            message = "dbt_project.yml has no `name` that dbt would take"
            hint = "give it one of letters, digits and _"
            raise ProjectError(self.settings.at("name").problem(Code.NO_DBT_PROJECT, message, hint))
        self.name = str(self.settings["name"])
        paths = [path for kind in _DEFAULT_PATHS for path in self.paths(kind)]
        self._property_files = [
            (self.folder.yaml(found.file), found)
            for found in self.folder.find(paths, ".yml", ".yaml")
            if "/" in found.file
        ]
        self.docs = {
            name: re.sub(r"\{%-?\s*(end)?raw\s*-?%\}", "", text).strip()
            for found in self.folder.find(texts(self.settings.get("docs-paths")) or paths, ".md")
            for name, text in _DOCS_BLOCK.findall(self.folder.text(found.file))
        }
        self._note_what_has_no_counterpart()

    def paths(self, kind: str) -> list[str]:
        for key in (f"{kind}-paths", _FORMER_KEYS.get(kind, "")):
            if key in self.settings:
                return texts(self.settings[key])
        return [_DEFAULT_PATHS[kind]]

    def files(self, kind: str, *suffixes: str) -> Iterator[Found]:
        return self.folder.find(self.paths(kind), *suffixes)

    def entries(self, section: str) -> Iterator[Entry]:
        for document, found in self._property_files:
            for properties in maps_at(document, section):
                yield Entry(properties, found)

    def vars(self) -> LocatedMap:
        """Those under the project's own name win. Another package's apply only to its models."""
        written = map_at(self.settings, "vars")
        packages = self.packages()
        for package in written.keys() & packages.keys():
            hint = "they apply only to that package's own models"
            self._notes.dropped(written.at(package), f"the vars of {package} are dropped", hint)
        return written.without(self.name, *packages).overlaid(map_at(written, self.name))

    def packages(self) -> dict[str, list[str]]:
        """The macro paths of each package that `dbt deps` has installed, or that is local."""
        installed = self.folder.root / str(
            self.settings.get("packages-install-path", "dbt_packages")
        )
        folders = sorted(installed.glob("*"))
        folders += [self.folder.root / str(e["local"]) for e in self._wanted() if "local" in e]
        packages = {}
        for folder in folders:
            if (folder / "dbt_project.yml").is_file():
                settings = self.folder.yaml(str(folder / "dbt_project.yml"), is_copied=False)
                paths = [*texts(settings.get("macro-paths", "macros")), "tests/generic"]
                packages[str(settings.get("name"))] = [str(folder / path) for path in paths]
        return packages

    def _wanted(self) -> Iterator[LocatedMap]:
        for file in ("packages.yml", "dependencies.yml"):
            if (self.folder.root / file).is_file():
                document = self.folder.yaml(file)
                for key in ("packages", "projects"):
                    yield from (e for e, _ in items_at(document, key) if isinstance(e, LocatedMap))

    def _note_what_has_no_counterpart(self) -> None:
        notes = self._notes
        notes.other_keys(self.settings, _KNOWN_KEYS)
        for hook in _HOOKS:
            if self.settings.get(hook):
                hint = "if it makes or changes data, do that in a pipeline or a Dagster asset"
                notes.differs(self.settings.at(hook), f"`{hook}` is not run", hint)
        flags = map_at(self.settings, "flags")
        if flags.get("duckdb_float_as_double"):
            message = "float has 4 bytes again in `column_types` and dbt.type_float()"
            notes.differs(flags.at("duckdb_float_as_double"), message, "write double there")
        for document, _ in self._property_files:
            notes.other_keys(document, {"version", "anchors", *_SECTIONS})
        for package in self._wanted():
            # A git address may hold a token, so only a registered name is shown.
            name = str(package.get("package", "this package"))
            if not name.endswith("/dbt_utils"):
                hint = "copy the models that you need into the dbt project, and import again"
                notes.dropped(package.location, f"the models of {name} are not imported", hint)
        for kind in ("analysis", "function"):
            for found in self.files(kind, ".sql", ".py"):
                hint = "make a pipeline or a macro of it, if you need it"
                notes.dropped(found.location, f"this {kind} is not imported", hint)
        if (self.folder.root / "selectors.yml").is_file():
            selectors = self.folder.yaml("selectors.yml").location
            notes.dropped(selectors, "selectors are not imported", "use tags and --select")
