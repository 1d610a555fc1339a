"""The macros that a template can call: the project's, its packages', and pz's stand-ins."""

from dataclasses import dataclass
from pathlib import Path

from pz_core.dbt.notes import NotCarried, Notes
from pz_core.dbt.reading.project import DbtProject
from pz_core.dbt.reading.tags import Block, Edit, blocks_of, edited, parse
from pz_core.errors import Location

LIBRARY = "pz:library"
"""The package of the macros that stand in for those of dbt and dbt_utils."""

_LIBRARY_FOLDER = Path(__file__).with_name("library")
_NAMES_OF_PZ = {"env", "ref", "run_id", "sink", "source", "this", "var", "watermark"}


@dataclass(frozen=True, kw_only=True, eq=False)
class Macro:
    package: str
    name: str
    file: str
    block: Block
    text: str
    """Its definition. That of a generic test is spelt as a macro."""

    @property
    def location(self) -> Location:
        return Location(self.file, self.block.opening.line)

    @property
    def new_name(self) -> str:
        """Jinja keeps a name that begins with an underscore to its own file."""
        if self.name.startswith("_"):
            return f"private{self.name}"
        return f"{self.name}_macro" if self.name in _NAMES_OF_PZ else self.name


class Macros:
    def __init__(self, project: DbtProject, adapter: str, notes: Notes) -> None:
        self._project = project
        self._prefixes = [f"{adapter}__", "default__"]
        if adapter == "redshift":
            self._prefixes.insert(1, "postgres__")
        self._notes = notes
        self._packages: dict[str, dict[str, Macro]] = {"dbt": {}, "dbt_utils": {}}
        self.texts: dict[str, str] = {}
        """Each file's text."""
        for file in sorted(_LIBRARY_FOLDER.glob("*.sql")):
            self._add(LIBRARY, f"{LIBRARY}/{file.name}", file.read_text(encoding="utf-8"))
        generic_tests = [f"{path}/generic" for path in project.paths("test")]
        packages = project.packages() | {project.name: [*project.paths("macro"), *generic_tests]}
        for package, paths in packages.items():
            self._packages[package] = {}
            for found in project.folder.find(paths, ".sql"):
                self._add(package, found.file, project.folder.text(found.file))

    def _add(self, package: str, file: str, text: str) -> None:
        self.texts[file] = text
        for block in blocks_of(text, file, ("macro", "test", "materialization")):
            location = Location(file, block.opening.line)
            if block.opening.keyword != "materialization":
                name, definition = _definition(text, block)
                if package == self._project.name:
                    parse(definition, location)
                macro = Macro(package=package, name=name, file=file, block=block, text=definition)
                self._packages.setdefault(package, {})[name] = macro
            elif package == self._project.name:
                message = f"this materialization, '{block.name}', is not used"
                hint = "if it changes any rows, do the same in the SQL of its models"
                self._notes.differs(location, message, hint)

    def of(self, package: str) -> dict[str, Macro]:
        return self._packages.get(package, {})

    def own(self, name: str) -> Macro | None:
        """The project's replacement for one of dbt's macros."""
        return self.of(self._project.name).get(name) or self._variant(name, [self._project.name])

    def is_package(self, name: str) -> bool:
        return name in self._packages

    def named(self, name: str, caller: str) -> Macro | None:
        """What a bare name means in a template of the package `caller`."""
        if caller == LIBRARY:
            return self.of(LIBRARY).get(name)
        own = self.of(caller).get(name) or self.of(self._project.name).get(name)
        return own or self.within("dbt", name)

    def within(self, package: str, name: str) -> Macro | None:
        """What `package.name` means."""
        stand_in = self.of(LIBRARY).get(f"{package}_{name}")
        if package == "dbt" or stand_in:
            return self._variant(name, self._search_order(package)[:-1]) or stand_in
        return self.of(package).get(name)

    def dispatched(self, name: str, namespace: str | None, caller: str) -> Macro:
        packages = self._search_order(namespace) if namespace else [caller, self._project.name]
        macro = self._variant(name, packages) or self.within(namespace or "dbt", name)
        if macro is None:
            raise NotCarried(f"adapter.dispatch() finds no default__{name}", "write that macro")
        return macro

    def _search_order(self, namespace: str) -> list[str]:
        for entry in self._project.settings.get("dispatch") or []:
            if isinstance(entry, dict) and entry.get("macro_namespace") == namespace:
                others = [each for each in entry.get("search_order", []) if each != namespace]
                return [*others, namespace]
        return [self._project.name, namespace]

    def _variant(self, name: str, packages: list[str]) -> Macro | None:
        for package in packages:
            for prefix in self._prefixes:
                if macro := self.of(package).get(prefix + name):
                    return macro
        return None


def _definition(text: str, block: Block) -> tuple[str, str]:
    """The name and the text of a macro, or of a generic test as the macro that it is."""
    opening, closing = block.opening, block.closing
    name = block.name
    if opening.keyword == "test" and name:
        name = f"test_{name}"
        edits = [
            Edit(opening.tokens[0].start, opening.tokens[1].end, f"macro {name}"),
            Edit(closing.tokens[0].start, closing.tokens[0].end, "endmacro"),
        ]
        return name, edited(text[: closing.end], edits)[opening.start :]
    return name, text[opening.start : closing.end]
