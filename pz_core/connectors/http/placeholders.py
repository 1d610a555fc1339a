"""Fills in a request's `{{ watermark }}` and the like, each value escaped for its place."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

from pz_core.connectors.http.documents import MISSING, as_text
from pz_core.errors import Code, ConnectorError

BOUNDS = ("watermark", "window_upper")
NAMES = (*BOUNDS, "run_date")
ITEM = "item."
"""Begins the name of a parent's field."""

HOW_TO_GIVE_BOUNDS = (
    "say what to send at first, as in first_watermark: '1970-01-01'. {{ window_upper }} needs a "
    "`max_window` or partitions, and declared `columns`"
)

Values = Mapping[str, Any]
"""By the name of each placeholder that has one."""

_PLACEHOLDER = re.compile(r"\{\{\s*(.*?)\s*\}\}")
# As in `updated_at ge datetime'{{ watermark }}'` and `created:{{ watermark }}..{{ window_upper }}`.
_ONE_CONDITION = re.compile(
    r"""\s*([\w./$@-]+(\s+(g|l)(t|e|te))?)?[\s:<>=\[(]*(\w*['"])?"""
    r"""\{\{[^}]*\}\}(\W+(TO )?\{\{[^}]*\}\})?(T[0-9:.+-]+Z?)?\W*"""
)


def names_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from _PLACEHOLDER.findall(value)
    elif isinstance(value, dict):
        yield from names_in(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from names_in(item)


def only_name_in(text: str) -> str | None:
    """The name of the placeholder, if the text is one and nothing else."""
    names = list(names_in(text))
    return names[0] if len(names) == 1 and not _PLACEHOLDER.sub("", text) else None


def texts_lost_without(template: Any, values: Values) -> Iterator[str]:
    """The texts that `filled` would leave out, although they say more than a missing bound."""
    if isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from texts_lost_without(item, values)
    elif isinstance(template, str):
        names = set(names_in(template))
        is_only_bounds = names <= set(BOUNDS) and _ONE_CONDITION.fullmatch(template)
        if not names <= values.keys() and not is_only_bounds:
            yield template


def filled(template: Any, values: Values) -> Any:
    """A query or a body with the values in the place of its placeholders.

    A text whose placeholder has no value is left out of its map or list.
    """
    if isinstance(template, dict):
        pairs = ((key, filled(item, values)) for key, item in template.items())
        return {key: item for key, item in pairs if item is not MISSING}
    if isinstance(template, list):
        items = (filled(item, values) for item in template)
        return [item for item in items if item is not MISSING]
    if not isinstance(template, str):
        return template
    if any(name not in values for name in names_in(template)):
        return MISSING
    if name := only_name_in(template):
        return values[name]  # So that a number stays a number in a JSON body.
    return filled_text(template, values)


def filled_text(template: str, values: Values) -> str:
    """A text with quotes is in some language of the API's, whose way to escape them is unknown."""
    marks = [mark for mark in "'\"" if mark in template]

    def value_of(match: re.Match[str]) -> str:
        text = _text_of(match[1], values)
        if match[1].startswith(ITEM) and marks and any(mark in text for mark in [*marks, "\\"]):
            raise ConnectorError(
                Code.REFUSED,
                f"{match[0]} stands in a text with quotes, and a parent's value has a quote or a "
                "backslash of its own",
                "give it a parameter or a key to itself, as among GraphQL's `variables`",
            )
        return text

    return _PLACEHOLDER.sub(value_of, template)


def filled_path(template: str, values: Values) -> str:
    """A parent's value stays within its segment. A time's format may have slashes of its own."""

    def value_of(match: re.Match[str]) -> str:
        safe = "" if match[1].startswith(ITEM) else "/:"
        return quote(_text_of(match[1], values), safe=safe)

    path, mark, query = template.partition("?")
    segments = []
    for written in path.split("/"):
        segment = _PLACEHOLDER.sub(value_of, written)
        if segment != written and segment in ("", ".", ".."):
            message = f"a parent makes '{segment}' of {written}, which would lead to another URL"
            raise ConnectorError(Code.REFUSED, message, "check `fields` in `for_each`")
        segments.append(segment)
    return "/".join(segments) + mark + _PLACEHOLDER.sub(value_of, query)


def shown_path(template: str) -> str:
    """As in /orders/{id}/lines."""
    return _PLACEHOLDER.sub(lambda match: f"{{{match[1].removeprefix(ITEM)}}}", template)


def _text_of(name: str, values: Values) -> str:
    if name not in values:
        raise ConnectorError(
            Code.BAD_OPTION,
            f"the request cannot do without {{{{ {name} }}}}, which has no value here",
            HOW_TO_GIVE_BOUNDS,
        )
    return as_text(values[name])
