"""Writes YAML that pz reads back with the same values."""

import re
from datetime import date
from typing import Any

import yaml

_NO_FOLDING = 10**6


class Row(dict[str, Any]):
    """A map that is written on one line."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    style = None
    if "\n" in text:
        style = "|"
    elif re.fullmatch("[-.0-9][-+.0-9eE]*", text):  # PyYAML sees no number in 1e3, and pz does.
        style = "'"
    elif "'" in text and "{{" in text:
        style = '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _row(dumper: _Dumper, row: Row) -> yaml.Node:
    return dumper.represent_mapping("tag:yaml.org,2002:map", row, flow_style=True)


def _list(dumper: _Dumper, items: list[Any]) -> yaml.Node:
    is_flat = not any(isinstance(item, dict | list) for item in items)
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_flat)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(Row, _row)
_Dumper.add_representer(list, _list)


def to_yaml(document: dict[str, Any]) -> str:
    plain = _plain(document)
    return yaml.dump(plain, None, _Dumper, sort_keys=False, allow_unicode=True, width=_NO_FOLDING)


def without_empty(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value not in (None, "", [], {})}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        entries = {_plain(key): _plain(item) for key, item in value.items()}
        return Row(entries) if isinstance(value, Row) else entries
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, date):
        return str(value)
    return value
