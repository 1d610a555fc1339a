"""The value of `--vars`."""

import json
from typing import Any

from pz_core.errors import bad_argument
from pz_core.project.yaml_reader import WrittenNumber


def parse_vars(text: str | None) -> dict[str, Any]:
    try:
        parsed = {} if text is None else json.loads(text, parse_float=WrittenNumber)
    except ValueError:
        parsed = None
    if not isinstance(parsed, dict):
        hint = """write --vars '{"name": "value"}'"""
        raise bad_argument("--vars is not a JSON object", hint)
    return parsed
