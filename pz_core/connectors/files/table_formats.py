"""Tells Parquet files that belong to a table with a log, and so may hold deleted rows."""

import glob
from pathlib import PurePosixPath

from pz_core.connectors.files.store import Store, StoredFile
from pz_core.errors import Code, ConnectorError


def table_format_of(store: Store, file: StoredFile) -> str | None:
    """The kind of table that the file lies in, however deep."""
    below = PurePosixPath(file.key)
    for folder in below.parents:
        logs = {"Delta": "_delta_log/*.json", "Hudi": ".hoodie/hoodie.prop*"}
        if below.name == "data":
            logs["Iceberg"] = "metadata/*.metadata.json"
        for name, log in logs.items():
            if _has_file(store, str(PurePosixPath(glob.escape(str(folder)), log))):
                return name
        below = folder
    return None


def _has_file(store: Store, pattern: str) -> bool:
    try:
        return any(store.keys(pattern))
    except ConnectorError as error:
        if error.problems[0].code == Code.ACCESS_DENIED:  # The right to list may end below it.
            return False
        raise
