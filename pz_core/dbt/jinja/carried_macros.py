"""Decides which macros pz can have as macros, and writes their files."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from jinja2 import nodes

from pz_core.dbt.jinja.context import Scope
from pz_core.dbt.jinja.emulator import Emulator
from pz_core.dbt.jinja.translator import Translator
from pz_core.dbt.notes import NotCarried, Notes
from pz_core.dbt.reading.macros import LIBRARY, Macro
from pz_core.dbt.reading.tags import (
    Edit,
    blocks_of,
    edited,
    outside_names,
    parse,
    removal,
    tags_of,
)

NAMING_MACROS = re.compile(r"(\w+__)?generate_(schema|alias|database)_name")
# These need what only an import knows: the names that dbt gives its relations.
_ONLY_WRITTEN_OUT = {"dbt_utils_union_relations", "dbt_generate_schema_name_for_env"}
# A template gets to `exceptions` only in order to fail, and so it does in pz.
_NAMES_IN_PZ = {"ref", "source", "var", "env", "this", "run_id", "exceptions"}
_LOADS_A_FILE = (nodes.Include, nodes.Import, nodes.FromImport, nodes.Extends)
_STEPS_OF_DBT = re.compile(
    r"(\w+__)?(create_(table|view)_as|create_csv_table|load_csv_rows|get_where_subquery"
    r"|get_(test|merge|delete_insert_merge|incremental_\w+|create_\w+_as)_sql"
    r"|snapshot_(get_time|hash_arguments|merge_sql|staging_table|\w+_strategy))"
)


class CarriedMacros:
    def __init__(self, emulator: Emulator, notes: Notes) -> None:
        self._emulator = emulator
        self._notes = notes
        self._library = emulator.macros.of(LIBRARY)
        self._own = emulator.macros.of(emulator.catalog.project)
        self._known = _NAMES_IN_PZ | self._library.keys()
        self._texts: dict[Macro, str | None] = {}
        """None for one that is not carried over."""
        for macro in self._own.values():
            self.is_carried(macro)
            if _STEPS_OF_DBT.fullmatch(macro.name):
                message = f"{macro.name} replaces a step of dbt's own, and has no such effect in pz"
                notes.differs(macro.location, message, "if it changed any rows, do that in the SQL")

    def is_carried(self, macro: Macro) -> bool:
        if macro.package == LIBRARY:
            return macro.name not in _ONLY_WRITTEN_OUT
        if macro not in self._own.values() or NAMING_MACROS.fullmatch(macro.name):
            return False
        if macro not in self._texts:
            self._texts[macro] = macro.text  # For a macro that calls itself.
            self._known.add(macro.new_name)
            self._texts[macro] = self._translation(macro)
            if self._texts[macro] is None:
                self._known.discard(macro.new_name)
        return self._texts[macro] is not None

    def translate(self, text: str, scope: Scope) -> str:
        translator = Translator(emulator=self._emulator, scope=scope, is_carried=self.is_carried)
        return translator.translate(text)

    def unknown_names(self, translation: str, scope: Scope) -> list[str]:
        tree = parse(translation, scope.start)
        filters = {each.name for each in tree.find_all(nodes.Filter)}
        filters -= self._emulator.filters.keys() - {"random"}
        return sorted((outside_names(tree) - self._known) | filters)

    def own_files(self) -> dict[str, str]:
        """The project's macro files, with their comments, less the macros that pz cannot have."""
        files: dict[str, str] = {}
        carried = {(m.file, m.block): text for m, text in self._texts.items() if text}
        for file in sorted({file for file, _ in carried}):
            text = self._emulator.macros.texts[file]
            blocks = blocks_of(text, file, ("macro", "test", "materialization"))
            edits = []
            for block in blocks:
                start, end = block.opening.start, block.closing.end
                new = carried.get((file, block))
                edits.append(Edit(start, end, new) if new else removal(text, start, end))
            for tag in tags_of(text):  # dbt passes over a tag outside a macro, and pz would not.
                if not any(b.opening.start <= tag.start < b.closing.end for b in blocks):
                    edits.append(removal(text, tag.start, tag.end))
            parts = [part.lstrip(".") for part in PurePosixPath(file).parts if part.lstrip(".")]
            files["macros/" + "/".join(parts).removeprefix("macros/")] = edited(text, edits)
        return files

    def library_file(self, users: Iterable[str] | None = None) -> str:
        """Those of pz's stand-ins that the given templates need, or else all."""
        names = set(self._library) - _ONLY_WRITTEN_OUT
        pending = [" ".join(f"{name}(" for name in names)] if users is None else list(users)
        needed: set[str] = set()
        while pending:
            called = names.intersection(re.findall(r"(\w+)\s*\(", pending.pop())) - needed
            needed |= called
            pending += [self._library[name].text for name in called]
        return "".join(f"\n{self._library[name].text}\n" for name in sorted(needed))

    def _translation(self, macro: Macro) -> str | None:
        scope = Scope(start=macro.location)
        try:
            text = self.translate(_without_returns(macro), scope)
            if unknown := self.unknown_names(text, scope):
                raise NotCarried(f"it uses {unknown[0]}", "")
            if next(parse(text, scope.start).find_all(_LOADS_A_FILE), None):
                raise NotCarried("it loads another file", "")
        except NotCarried as cause:
            message = f"the macro {macro.name} is not carried over, since {cause.reason}"
            hint = "where its result can be worked out, that is written in the place of its call"
            self._notes.dropped(macro.location, message, hint)
            return None
        return re.sub(r"(macro\s+)\w+", rf"\g<1>{macro.new_name}", text, count=1)


def _without_returns(macro: Macro) -> str:
    """A macro in pz gives only its output, so `return()` can stay only as all of that."""
    tags = [tag for tag in tags_of(macro.text) if "return(" in tag.words]
    if not tags:
        return macro.text
    definition = next(parse(macro.text, macro.location).find_all(nodes.Macro))
    if not _only_returns_text(definition.body):
        raise NotCarried("it uses return(), and a macro in pz can only give text", "")
    edits = []
    for tag in tags:
        opening = [token.text for token in tag.tokens].index("(")
        value = macro.text[tag.tokens[opening].end : tag.tokens[-1].start].strip()
        edits.append(Edit(tag.start, tag.end, f"{{{{- {value} -}}}}"))
    return edited(macro.text, edits)


def _only_returns_text(body: list[nodes.Node]) -> bool:
    """Whether the statements write nothing, and end on every path in a return() of text."""
    steps: list[nodes.Node] = []
    for statement in body:
        steps += statement.nodes if isinstance(statement, nodes.Output) else [statement]
    steps = [s for s in steps if not (isinstance(s, nodes.TemplateData) and s.data.isspace())]
    if not steps or not all(isinstance(s, nodes.Assign | nodes.AssignBlock) for s in steps[:-1]):
        return False
    last = steps[-1].node if isinstance(steps[-1], nodes.ExprStmt) else steps[-1]
    if isinstance(last, nodes.If):
        branches = [last.body, last.else_, *(each.body for each in last.elif_)]
        return all(map(_only_returns_text, branches))
    match last:
        case nodes.Call(node=nodes.Name(name="return"), args=[value]):
            is_dispatch = isinstance(value, nodes.Call) and isinstance(value.node, nodes.Call)
            is_text = isinstance(value, nodes.Const) and isinstance(value.value, str)
            return is_dispatch or is_text or isinstance(value, nodes.Concat)
    return False
