"""Carries a template over, and makes sure that pz renders the SQL that dbt would have."""

import re
from pathlib import Path

from pz_core.compiler.templates.renderer import NO_RUN, Renderer
from pz_core.dbt.jinja.carried_macros import CarriedMacros
from pz_core.dbt.jinja.context import Rendering, Scope
from pz_core.dbt.jinja.emulator import Emulator
from pz_core.dbt.jinja.relations import Relation
from pz_core.dbt.jinja.variables import STAND_IN
from pz_core.dbt.notes import NotCarried, Notes
from pz_core.dbt.reading.tags import Edit, edited, tags_of
from pz_core.dbt.yaml_writer import to_yaml
from pz_core.errors import Location, Problem, ProjectError
from pz_core.frozen import Frozen
from pz_core.parsing.query import tokenize
from pz_core.project.environment import Environment, expand, required_names
from pz_core.project.loader import Project
from pz_core.project.pipeline_files import PipelineFile
from pz_core.project.settings import Settings
from pz_core.project.sidecar import Sidecar
from pz_core.project.targets import DEFAULT_TARGET
from pz_core.project.yaml_reader import LocatedMap, parse_yaml

_NAME_OR_VAR = re.compile(r"\w+|var\([^()]*\)")
_CAVEATS = {
    "dbt_utils_union_relations": "dbt_utils.union_relations cast a column to its type in the "
    "first relation, and here it has a type that suits them all",
    "dbt_utils_deduplicate": "dbt_utils.deduplicate lost the rows that have a NULL on some "
    "databases, DuckDB among them, and here they are kept",
}


class Carried(Frozen, kw_only=True):
    text: str
    """The template for pz."""
    sql: str
    """What it gives with the project's own values."""
    relations: tuple[Relation, ...]
    asks_if_incremental: bool
    is_written_out: bool


class _StandIns(Environment):
    """Only the variables that have no default are set, and none to its real value."""

    def __init__(self) -> None:
        super().__init__({})
        self.required: set[str] = set()

    def get(self, name: str) -> str | None:
        return STAND_IN + name if name in self.required else None


class Templates:
    def __init__(self, emulator: Emulator, notes: Notes) -> None:
        self.emulator = emulator
        self.macros = CarriedMacros(emulator, notes)
        self._notes = notes
        self._problems: list[Problem] = []
        self._vars: dict[str, object] = {}
        self._settings = LocatedMap(Location("project.yml"))
        self._environment = _StandIns()
        self._renderer = Renderer(self._project(), self._vars, NO_RUN, self._problems)
        if self._problems:  # With a macro file that does not load, every comparison would fail.
            raise ProjectError(*self._problems)

    def carry(self, text: str, scope: Scope) -> Carried:
        rendering = self.emulator.render(text, scope)
        sql = self.emulator.catalog.as_sql(rendering.value)
        for name in rendering.macros & _CAVEATS.keys():
            self._notes.differs(scope.start, _CAVEATS[name], "compare the result with dbt's")
        translation = self._translation(text, sql, scope)
        if translation is not None:
            for name in self.macros.unknown_names(translation, scope):
                message = f"pz has no `{name}`, so this fails if it comes to the part that uses it"
                self._notes.dropped(scope.start, message, "rewrite that part, or remove it")
        return Carried(
            text=translation or self._written_out(rendering, scope),
            sql=sql,
            relations=tuple(rendering.relations),
            asks_if_incremental="is_incremental" in rendering.reads,
            is_written_out=translation is None,
        )

    def _translation(self, text: str, sql: str, scope: Scope) -> str | None:
        """None if pz would render it to any other SQL."""
        translation = self.macros.translate(text, scope)
        if self._gives(translation, sql, scope):
            return translation
        # pz doubles the quotes in a var and writes true for True, unless that is part of a text.
        edits = [
            Edit(tag.tokens[-1].end, tag.tokens[-1].end, " ~ ''")
            for tag in tags_of(translation)
            if tag.is_output and _NAME_OR_VAR.fullmatch(tag.words)
        ]
        if not edits or not self._gives(edited(translation, edits), sql, scope):
            return None
        for edit in list(edits):
            others = [each for each in edits if each != edit]
            if self._gives(edited(translation, others), sql, scope):
                edits = others
        return edited(translation, edits)

    def _written_out(self, rendering: Rendering, scope: Scope) -> str:
        if changing := rendering.reads & {"env_var", "run_started_at"}:
            reason = f"its Jinja has no counterpart in pz, and its SQL depends on {min(changing)}"
            raise NotCarried(
                reason, "rewrite its Jinja with var(), env() and macros that give text"
            )
        message = (
            "pz would not render this Jinja as dbt does, so the SQL that it gave is written out"
        )
        if rendering.reads & {"var", "target"}:
            hint = "put var() back where a value is to change"
            self._notes.differs(scope.start, f"{message}, and vars no longer change it", hint)
        else:
            self._notes.dropped(scope.start, message, "edit that SQL from now on")
        return self.emulator.catalog.as_template(_without_runs_of_blank_lines(rendering.value))

    def _gives(self, template: str, sql: str, scope: Scope) -> bool:
        variables = self.emulator.variables
        self._settings["env"] = list(variables.env)
        self._environment.required = {*variables.env, *required_names(variables.of_pz)}
        if new := {name: v for name, v in variables.of_pz.items() if name not in self._vars}:
            # By way of YAML, as pz will get them.
            self._vars |= expand(parse_yaml(to_yaml(new), "project.yml"), self._environment)
        self._problems.clear()
        try:
            node = scope.this.node if scope.this else ""
            rendered = self._renderer.render(template, scope.start, node)
        except ProjectError:
            return False
        return not self._problems and _words(rendered.text.text) == _words(sql)

    def _project(self) -> Project:
        """Enough of one to render templates in."""
        catalog = self.emulator.catalog
        relations = [*catalog.refs.values(), *catalog.sources.values()]
        sidecar = Sidecar.model_construct(pipeline="")
        return Project(
            root=Path(),
            target_name=DEFAULT_TARGET,
            settings=Settings.model_construct(name=catalog.project, version="1"),
            written_settings=self._settings,
            written_connections=None,
            connections=None,
            pipelines={
                each.node: PipelineFile(name=each.node, file="", template=None, sidecar=sidecar)
                for each in relations
                if isinstance(each, Relation)
            },
            macros=self.macros.own_files() | {"library": self.macros.library_file()},
            environment=self._environment,
        )


def _words(sql: str) -> list[str]:
    words = [token.text for token in tokenize(sql) if token.text and not token.is_comment]
    return [word.lower() if word.lower() in ("true", "false") else word for word in words]


def _without_runs_of_blank_lines(sql: str) -> str:
    """Tags leave them behind. Those within a text are part of its value."""
    tidy = re.sub(r"[ \t]*\n(\s*\n)?", "\n", sql).strip() + "\n"
    return tidy if _words(tidy) == _words(sql) else sql
