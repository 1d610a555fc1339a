"""Keeps secrets out of the new project, and turns `env_var()` in a setting into `${NAME}`."""

import re

from pz_core.dbt.notes import Notes
from pz_core.errors import Location

# The first three are matched against a name's words, in lower case and joined by _.
_SECRET_WORD = (
    r"(password|passwd|passphrase|secret|token|credential|salt|webhook"
    r"|(?<![a-z])(pass|pwd|pepper|dsn|auth)"
    r"|(api|access|private|secret|encryption|signing|hash|license)_?key)s?"
)
_SECRET_NAME = re.compile(rf"password|{_SECRET_WORD}(_|$)")
_ABOUT_SOMETHING_ELSE = re.compile(
    r"_(symbol|name|type|method|status|column|field|table|schema|date|length)s?$"
)
_SECRET_TEXT = re.compile(
    r"://[^/\s]*:[^/\s]*@|(password|token|secret)=|^bearer \S+$|^[sr]k_(live|test)_|private key--",
    re.I,
)
_DATE_OR_FLAG = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?|true|false|none|", re.I)
_SMALL_NUMBER = re.compile(r"-?\d{1,7}(\.\d+)?")
_TICKER = re.compile(r"[A-Z]{2,5}")
_CALL_WITH_DEFAULT = re.compile(
    r"""\b(?P<function>env_var|var)\(\s*(?P<quoted>['"](?P<name>\w+)['"])\s*,\s*(default\s*=\s*)?"""
    r"""(?P<default>'(\\.|[^'\\])+'|"(\\.|[^"\\])+"|\d+)\s*\)"""
)
_ENV_VAR_TAG = re.compile(
    r"""\{\{\s*env_var\(\s*['"](?P<name>[A-Za-z_]\w*)['"]\s*"""
    r"""(,\s*(default\s*=\s*)?(['"](?P<text>[^'"}]*)['"]|(?P<number>\d+))\s*)?\)"""
    r"""(\s*\|\s*(int|string|as_number|as_text|as_native))*\s*\}\}"""
)


def is_secret(name: str, value: object) -> bool:
    """Goes by the name, as in apiToken, or by the value, as in an address with a password."""
    text = str(value)
    if _SECRET_TEXT.search(text):
        return True
    words = "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
    if _ABOUT_SOMETHING_ELSE.search(words) or _DATE_OR_FLAG.fullmatch(text):
        return False
    if _SMALL_NUMBER.fullmatch(text):  # pii_salt is one, and token_decimals is not.
        is_limit = words.startswith(("max_", "min_"))
        return not is_limit and bool(re.search(rf"password|{_SECRET_WORD}$", words))
    if _TICKER.fullmatch(text):
        words = words.replace("token", "")
    return bool(_SECRET_NAME.search(words))


def variable_name(*words: str) -> str:
    return re.sub(r"\W+", "_", "_".join(words), flags=re.A).upper()


def note_secret(notes: Notes, location: Location, what: str, variable: str) -> None:
    hint = f"set {variable} in the environment, or in .env beside project.yml"
    notes.differs(location, f"{what} looks like a secret, and is not copied", hint)


def without_secret_defaults(text: str, start: Location, notes: Notes) -> str:
    """The template with an environment variable in the place of each secret default."""

    def replace(call: re.Match[str]) -> str:
        name = call["name"]
        if not is_secret(name, call["default"].strip("'\"")):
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
