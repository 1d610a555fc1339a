"""Works out the Jinja in YAML values and `config()` calls. pz's YAML has none."""

import re
from typing import Any

from pz_core.dbt.jinja.context import Rendering, Scope
from pz_core.dbt.jinja.emulator import Emulator
from pz_core.dbt.jinja.variables import STAND_IN
from pz_core.dbt.notes import NotCarried, Notes
from pz_core.dbt.reading.credentials import has_jinja
from pz_core.dbt.reading.tags import Tag, own_names, parse, tags_of
from pz_core.errors import Location
from pz_core.project.yaml_reader import LocatedMap

_CAN_CHANGE = {"var", "target", "env_var"}
_LONE_EXPRESSION = re.compile(r"\s*\{\{-?((?:(?!\}\}).)*?)-?\}\}\s*", re.S)


class SettingValues:
    def __init__(self, emulator: Emulator, notes: Notes) -> None:
        self._emulator = emulator
        self._notes = notes
        self.guessed: set[Location] = set()
        """The settings that have asked for an environment variable with no default."""

    def get(self, settings: LocatedMap, key: str) -> Any:
        """Raises NotCarried if the value cannot be known."""
        return self._rendered(settings.get(key), key, settings.at(key))

    def description(self, properties: LocatedMap) -> str:
        text = str(properties.get("description") or "")
        place = properties.at("description")
        try:
            return str(self._rendered(text, "description", place)).strip()
        except NotCarried:
            message = "this description is copied with its Jinja, which could not be rendered"
            self._notes.dropped(place, message, "write it out in the sidecar")
            return text.strip()

    def config_calls(self, template: str, start: Location) -> list[LocatedMap]:
        """What the template gives to `config()`, with the line of each key."""
        calls = [tag for tag in tags_of(template) if "config(" in tag.words]
        rendering = self._emulator.configs(template, start)
        if not (rendering.configs or rendering.value):  # It has failed before it came to them.
            only_calls = "".join(template[tag.start : tag.end] for tag in calls)
            rendering = self._emulator.configs(only_calls, start)
        for tag in calls:
            call = rendering
            if _stands_alone(tag, template, start):
                call = self._emulator.configs(template[tag.start : tag.end], start)
            places = [
                (
                    token.text,
                    Location(start.file, start.line + template.count("\n", 0, token.start)),
                )
                for token in tag.tokens
            ]
            asking = next((place for text, place in places if text in _CAN_CHANGE), places[0][1])
            self._note_if_fixed("a value of config()", call, asking)
            for text, place in places:
                if call.has_guessed:
                    self.guessed.add(place)
                for config in rendering.configs:
                    config.places.setdefault(text.strip("'\""), place)
        return rendering.configs

    def _rendered(self, value: Any, key: str, place: Location) -> Any:
        if isinstance(value, dict):
            return {name: self._rendered(item, key, place) for name, item in value.items()}
        if isinstance(value, list):
            return [self._rendered(item, key, place) for item in value]
        if isinstance(value, str) and has_jinja(value):
            parse(value, place)
            if lone := _LONE_EXPRESSION.fullmatch(value):
                rendering = self._emulator.evaluate(lone[1], Scope(start=place))
            else:
                rendering = self._emulator.render(value, Scope(start=place))
            value = rendering.value
            self._note_if_fixed(f"`{key}`", rendering, place)
        if unknown := re.search(rf"{STAND_IN}(\w+)", str(value), re.I):
            hint = "give env_var() a default there, and import again"
            reason = f"`{key}` comes from the environment variable {unknown[1]}"
            raise NotCarried(reason, hint, place)
        return value

    def _note_if_fixed(self, what: str, rendering: Rendering, place: Location) -> None:
        if rendering.has_guessed:
            self.guessed.add(place)
            message = (
                f"{what} depends on an environment variable that has no default, and is now fixed "
                "at what a made-up value gives"
            )
            self._notes.differs(place, message, "give env_var() a default there, and import again")
        elif rendering.reads & _CAN_CHANGE:
            message = (
                f"{what} depends on a var, the target or the environment, and is now fixed at what "
                "the project's own values and defaults give"
            )
            hint = "if that is not right, change it in the new project"
            self._notes.differs(place, message, hint)


def _stands_alone(call: Tag, template: str, start: Location) -> bool:
    """Whether it is in no branch, and uses no name that the template has set."""
    before = [tag.keyword for tag in tags_of(template) if tag.start < call.start]
    used = {token.text for at, token in enumerate(call.tokens) if call.text_at(at + 1) != "="}
    is_in_branch = before.count("if") > before.count("endif")
    return not is_in_branch and used.isdisjoint(own_names(parse(template, start)))


def as_expression(value: Any) -> str:
    """Jinja for an argument of a generic test, in whose texts dbt renders calls and tags."""
    if isinstance(value, list):
        return "[" + ", ".join(map(as_expression, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{k!r}: {as_expression(v)}" for k, v in value.items()) + "}"
    if value is None or isinstance(value, int | float):
        return repr(value)
    text = str(value)
    if re.fullmatch(r"\s*(env_var|ref|var|source)\s*\(.+\)\s*", text):
        return text.strip()
    if "{%" in text:
        raise NotCarried("an argument holds a {% ... %} tag", "write it as a custom_sql check")
    # The odd parts are the expressions.
    parts = enumerate(re.split(r"\{\{\s*(.*?)\s*\}\}", text, flags=re.S))
    return " ~ ".join(f"({part})" if i % 2 else repr(part) for i, part in parts if part) or "''"
