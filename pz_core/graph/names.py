"""How nodes and their relations are named."""

import re

MAIN_CATALOG = "pz"
"""The catalog of the staging file."""


def fold(text: str) -> str:
    return re.sub("[^A-Za-z0-9_]", "_", text)


def source_name(connection: str, entity: str) -> str:
    return f"src_{fold(connection)}__{fold(entity)}"


def sink_name(connection: str, entity: str) -> str:
    return f"{connection}.{entity}"


def staged(name: str) -> str:
    """The relation of a source or pipeline. After the dot, even a reserved word needs no quotes."""
    return f"staging.{name}"
