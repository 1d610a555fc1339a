"""Tells Parquet files that belong to a table with a log, and so may hold deleted rows."""

import glob
import posixpath

from pz_core.connectors.files.store import Store, StoredFile
from pz_core.errors import Code, ConnectorError


def table_format_of(store: Store, file: StoredFile) -> str | None:
    """The kind of table in whose folder, or in one of whose partitions, the file lies."""
    folder = posixpath.dirname(file.key)
    while "=" in posixpath.basename(folder) or posixpath.basename(folder) == "_delta_log":
        folder = posixpath.dirname(folder)
    logs = {"Delta": (folder, "_delta_log/*.json"), "Hudi": (folder, ".hoodie/hoodie.prop*")}
    if posixpath.basename(folder) == "data":
        logs["Iceberg"] = (posixpath.dirname(folder), "metadata/*.metadata.json")
    for name, (table, log) in logs.items():
        if _has_file(store, posixpath.join(glob.escape(table), log)):
            return name
    return None


def _has_file(store: Store, pattern: str) -> bool:
    try:
        return any(store.keys(pattern))
    except ConnectorError as error:
        if error.problems[0].code == Code.ACCESS_DENIED:  # A key may list only what it reads.
            return False
        raise
