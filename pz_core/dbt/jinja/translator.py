"""Rewrites the tags of a dbt template for pz, and leaves all its other text as it is."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pz_core.dbt.jinja.context import Scope, target_values
from pz_core.dbt.jinja.emulator import Emulator
from pz_core.dbt.jinja.relations import RELATION_MARK, Relation
from pz_core.dbt.notes import NotCarried
from pz_core.dbt.reading.macros import Macro
from pz_core.dbt.reading.tags import Edit, Tag, edited, own_names, parse, removal, tags_of

_WITHOUT_EFFECT = re.compile(r"(do)?(config|log|print|exceptions\.warn)\(")
_CONVERSIONS = ("as_bool", "as_native", "as_number", "as_text")
_RENAMED = {
    "execute": "true",
    "invocation_id": "run_id",
    "run_started_at": "dbt_start_of_run()",
}
_REWRITTEN = {
    "is_incremental()": "false",
    "should_full_refresh()": "false",
    "api.Column.translate_type": "dbt_translate_type",
    "adapter.quote": "dbt_quote",
    "run_started_at.strftime": "dbt_start_of_run",
    "run_started_at.isoformat()": "dbt_start_of_run() | replace(' ', 'T')",
    "run_started_at.date()": "dbt_start_of_run('%Y-%m-%d')",
}


@dataclass(kw_only=True)
class Translator:
    """For one template. What it cannot rewrite it leaves, for the caller to find."""

    emulator: Emulator
    scope: Scope
    is_carried: Callable[[Macro], bool]
    _own_names: Collection[str] = ()
    _text: str = ""
    _edits: list[Edit] = field(default_factory=list)

    def translate(self, text: str) -> str:
        self._text = text
        self._own_names = own_names(parse(text, self.scope.start))
        for tag in tags_of(text):
            if _is_without_effect(tag):
                self._edits.append(removal(text, tag.start, tag.end))
                continue
            if tag.is_output:
                self._edits += _missing_elses(tag)
            index = 2 if tag.keyword == "macro" else 0
            while index < len(tag.tokens):
                last = index
                with suppress(NotCarried):
                    last = self._rewrite(tag, index)
                index = last + 1
        return edited(text, self._edits)

    def _rewrite(self, tag: Tag, at: int) -> int:
        """Rewrite what begins at a token, and return the index of the last token of that."""
        name, before = tag.text_at(at), tag.text_at(at - 1)
        if before == "|" and name in _CONVERSIONS:
            return self._replace(tag, at - 1, at, "")
        is_label = tag.text_at(at + 1) == "="
        if tag.tokens[at].kind != "name" or before in (".", "|", "is") or is_label:
            return at
        if name == "end" and at == 0 and tag.is_output:  # pz takes it for a misspelt block.
            return self._replace(tag, at, at, "(end)")
        if name in self._own_names and not self.emulator.macros.named(name, self._project):
            return at
        if found := self._macro_at(tag, at):
            macro, last = found
            if self.is_carried(macro):
                return self._replace(tag, at, last, macro.new_name)
            return self._write_out(tag, at, tag.closing(last + 1))
        for last in range(at + 4, at, -1):
            words = "".join(token.text for token in tag.tokens[at : last + 1])
            if words in _REWRITTEN and last < len(tag.tokens):
                return self._replace(tag, at, last, _REWRITTEN[words])
        if name in _RENAMED:
            return self._replace(tag, at, at, _RENAMED[name])
        if name == "project_name":
            return self._replace(tag, at, at, repr(self._project))
        if name == "target":
            return self._rewrite_target(tag, at)
        if name in ("ref", "source", "env_var", "var") and tag.text_at(at + 1) == "(":
            return self._rewrite_call(tag, at, tag.closing(at + 1))
        return at

    @property
    def _project(self) -> str:
        return self.emulator.catalog.project

    def _macro_at(self, tag: Tag, at: int) -> tuple[Macro, int] | None:
        """The macro that is called here, and the index of the last token that names it."""
        macros, name = self.emulator.macros, tag.text_at(at)
        macro, last = macros.named(name, self._project), at
        if name == "adapter" and tag.text_at(at + 2) == "dispatch":
            last = tag.closing(at + 3)
            wanted, *namespace = self._constants(tag, at + 3, last)
            macro = macros.dispatched(wanted, next(iter(namespace), None), self._project)
        elif macros.is_package(name) and tag.text_at(at + 1) == ".":
            macro, last = macros.within(name, tag.text_at(at + 2)), at + 2
        return (macro, last) if macro and tag.text_at(last + 1) == "(" else None

    def _rewrite_target(self, tag: Tag, at: int) -> int:
        key = tag.text_at(at + 2).strip("'\"")
        value = target_values(self.emulator.profile).get(key)
        if value is None or tag.text_at(at + 1) not in (".", "["):
            return at
        last = at + 2 if tag.text_at(at + 1) == "." else at + 3
        return self._replace(tag, at, last, self.emulator.variables.add(f"target_{key}", value))

    def _rewrite_call(self, tag: Tag, at: int, last: int) -> int:
        name, variables = tag.text_at(at), self.emulator.variables
        if name == "var":
            is_templated = tag.text_at(at + 2).strip("'\"") in variables.templated
            return self._write_out(tag, at, last) if is_templated else at
        if name == "env_var":
            call = variables.env_call(*self._constants(tag, at + 1, last))
            return self._replace(tag, at, last, call)
        if name == "source" and self._has_own_names(tag, at + 2, last):
            return self._rewrite_chosen_table(tag, at, last)
        relation = self._evaluate(tag, at, last)
        written = self._text[tag.tokens[at].start : tag.tokens[last].end]
        if re.sub(r"\s", "", written).replace('"', "'") == relation.call.replace(" ", ""):
            return last
        return self._replace(tag, at, last, relation.call)

    def _rewrite_chosen_table(self, tag: Tag, at: int, last: int) -> int:
        """As in `source('shop', table)` in a loop, where the entity needs its schema too."""
        sources = self.emulator.catalog.sources
        for (source, table), relation in sources.items():
            is_this_source = source == tag.text_at(at + 2).strip("'\"")
            if is_this_source and isinstance(relation, Relation) and relation.name == table:
                prefix = relation.reference.name.removesuffix(table)
                start, end = tag.tokens[at + 4].start, tag.tokens[last].start
                self._edits += [Edit(start, start, f"{prefix!r} ~ ("), Edit(end, end, ")")]
                break
        return at

    def _write_out(self, tag: Tag, at: int, last: int) -> int:
        """Put what a call gives in its place, if it must always give that."""
        value = self._evaluate(tag, at, last)
        if tag.is_output and (at, last) == (0, len(tag.tokens) - 1):
            text = self.emulator.catalog.as_template(str(value).strip())
            self._edits.append(Edit(tag.start, tag.end, text))
            return last
        return self._replace(tag, at, last, _constant(value))

    def _evaluate(self, tag: Tag, first: int, last: int) -> Any:
        if self._has_own_names(tag, first + 1, last):
            raise _CannotBeFixed
        text = self._text[tag.tokens[first].start : tag.tokens[last].end]
        rendering = self.emulator.evaluate(text, self.scope)
        if rendering.reads:
            raise _CannotBeFixed
        return rendering.value

    def _constants(self, tag: Tag, opening: int, closing: int) -> list[Any]:
        """The arguments of a call, if they are all constants."""
        if self._has_own_names(tag, opening, closing):
            raise _CannotBeFixed
        arguments = self._text[tag.tokens[opening].start : tag.tokens[closing].end]
        rendering = self.emulator.evaluate(f"listed{arguments}", self.scope, listed=_listed)
        if rendering.reads or not rendering.value:
            raise _CannotBeFixed
        return list(rendering.value)

    def _has_own_names(self, tag: Tag, first: int, last: int) -> bool:
        return any(
            tag.text_at(index) in (*self._own_names, "loop", "this", "varargs", "kwargs")
            for index in range(first, last)
            if tag.text_at(index + 1) != "=" and tag.text_at(index - 1) != "."
        )

    def _replace(self, tag: Tag, first: int, last: int, text: str) -> int:
        self._edits.append(Edit(tag.tokens[first].start, tag.tokens[last].end, text))
        return last


class _CannotBeFixed(NotCarried):
    def __init__(self) -> None:
        super().__init__("what a call gives can change from one run to the next", "")


def _is_without_effect(tag: Tag) -> bool:
    if not _WITHOUT_EFFECT.match(tag.words):
        return False
    opening = [token.text for token in tag.tokens].index("(")
    return tag.closing(opening) == len(tag.tokens) - 1


def _missing_elses(tag: Tag) -> Iterator[Edit]:
    """In dbt `',' if not loop.last` gives nothing for the last item, and in pz it is an error."""
    for start, token in enumerate(tag.tokens):
        if token.text == "if":
            index = start + 1
            while tag.text_at(index) not in ("else", ",", ")", "]", "}", ""):
                index = tag.closing(index) + 1
            if tag.text_at(index) != "else":
                end = tag.tokens[index - 1].end
                yield Edit(end, end, " else ''")


def _listed(*arguments: Any, **options: Any) -> list[Any]:
    return [*arguments, *options.values()]


def _constant(value: Any) -> str:
    if isinstance(value, Relation):
        return value.call
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_constant, value)) + "]"
    if isinstance(value, dict):
        items = (f"{_constant(key)}: {_constant(item)}" for key, item in value.items())
        return "{" + ", ".join(items) + "}"
    if not isinstance(value, str | int | float | None) or RELATION_MARK.search(str(value)):
        raise _CannotBeFixed
    return repr(value)
