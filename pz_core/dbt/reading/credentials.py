"""Keeps secrets out of the new project, and turns `env_var()` in a setting into `${NAME}`."""

import re

from pz_core.dbt.notes import Notes
from pz_core.errors import Location

_SECRET_NAME = re.compile(
    r"(^|[_\W])(pass(word|wd|phrase)?|pwd|secret|token|credentials?|salt|pepper|dsn"
    r"|(api|access|private|secret|encryption|signing|hash)_?key)($|[_\W])|password",
    re.I,
)
_PASSWORD_IN_TEXT = re.compile(r"://[^/\s]*:[^/\s]*@|(password|token|secret)=", re.I)
_CALL_WITH_DEFAULT = re.compile(
    r"""\b(?P<function>env_var|var)\(\s*(?P<quoted>['"](?P<name>\w+)['"])\s*,\s*(default\s*=\s*)?"""
    r"""(?P<default>'(\\.|[^'\\])+'|"(\\.|[^"\\])+"|\d+)\s*\)"""
)
_ENV_VAR_TAG = re.compile(
    r"""\{\{\s*env_var\(\s*['"](?P<name>[A-Za-z_]\w*)['"]\s*"""
    r"""(,\s*(default\s*=\s*)?(['"](?P<text>[^'"}]*)['"]|(?P<number>\d+))\s*)?\)"""
    r"""(\s*\|\s*(int|string|as_number|as_text|as_native))*\s*\}\}"""
)


def is_secret(name: str, value: str) -> bool:
    """Goes by the name, as in API_KEY, or by a password within an address."""
    return bool(_SECRET_NAME.search(name) or _PASSWORD_IN_TEXT.search(value))


def variable_name(*words: str) -> str:
    return re.sub(r"\W+", "_", "_".join(words), flags=re.A).upper()


def note_secret(notes: Notes, location: Location, what: str, variable: str) -> None:
    hint = f"set {variable} in the environment, or in .env beside project.yml"
    notes.differs(location, f"{what} looks like a secret, and is not copied", hint)


def without_secret_defaults(text: str, start: Location, notes: Notes) -> str:
    """The template with an environment variable in the place of each secret default."""

    def replace(call: re.Match[str]) -> str:
        name = call["name"]
        is_a_count = call["function"] == "var" and call["default"].isdigit()
        if is_a_count or not is_secret(name, call["default"]):
            return call[0]
        location = Location(start.file, start.line + text.count("\n", 0, call.start()))
        same_lines = "\n" * call[0].count("\n")
        if call["function"] == "env_var":
            note_secret(notes, location, f"the default of {name}", name)
            return f"env_var({call['quoted']}{same_lines})"
        note_secret(notes, location, f"the default of the var '{name}'", variable_name(name))
        return f"var({call['quoted']}, env_var('{variable_name(name)}'){same_lines})"

    return _CALL_WITH_DEFAULT.sub(replace, text)


def with_references(setting: str) -> str | None:
    """The setting as pz spells it, or None if it has any Jinja but plain calls of `env_var()`."""

    def reference(call: re.Match[str]) -> str:
        default = call["number"] or call["text"]
        if default is None:
            return "${" + call["name"] + "}"
        return "${" + call["name"] + ":-" + default + "}"

    if has_jinja(_ENV_VAR_TAG.sub("", setting)):
        return None
    return _ENV_VAR_TAG.sub(reference, setting.replace("${", "$${"))


def has_jinja(text: str) -> bool:
    return any(opening in text for opening in ("{{", "{%", "{#"))
