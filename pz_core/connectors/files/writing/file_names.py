"""The keys that a sink writes, and how to tell them from everyone else's."""

import glob
import posixpath
import re
from collections.abc import Iterable
from urllib.parse import quote

from pz_core.connectors.api import Write
from pz_core.connectors.files.write_options import FileWriteOptions

NULL_SEGMENT = "__HIVE_DEFAULT_PARTITION__"
ANY_WINDOW = "[0-9][0-9][0-9][0-9]-[01][0-9]-*"

Partition = tuple[str | None, ...]
"""The values of the `partition_by` columns, as text."""


def dataset_folder(entity: str, options: FileWriteOptions) -> str:
    return posixpath.normpath(options.path or entity)


def file_key(request: Write[FileWriteOptions], partition: Partition) -> str:
    entity, options = request.entity, request.options
    parts = [entity, request.window_name, request.token if options.strategy == "append" else None]
    stem = "-".join(filter(None, parts))
    return _key(dataset_folder(entity, options), map(_segment, partition), stem, options)


def sample_key(entity: str, options: FileWriteOptions) -> str:
    """A typical key that the sink writes."""
    window = "2000-01-01" if options.window_column else None
    request = Write(entity=entity, options=options, token="0" * 32, window_name=window)
    return file_key(request, ("0",) * len(options.partition_by))


def written_pattern(entity: str, options: FileWriteOptions) -> str:
    """A glob that matches the files that a sink has written, and no others."""
    stem = glob.escape(entity)
    if options.window_column:
        stem += f"-{ANY_WINDOW}"
    if options.strategy == "append":
        stem += "-" + "[0-9a-f]" * 32
    folder = glob.escape(dataset_folder(entity, options))
    return _key(folder, ["*"] * len(options.partition_by), stem, options)


def partitions_pattern(request: Write[FileWriteOptions]) -> str:
    """A glob for the file that a `replace` of this window writes, in every partition."""
    entity, options = request.entity, request.options
    folder = glob.escape(dataset_folder(entity, options))
    stem = glob.escape(f"{entity}-{request.window_name}")
    return _key(folder, ["*"] * len(options.partition_by), stem, options)


def _key(folder: str, segments: Iterable[str], stem: str, options: FileWriteOptions) -> str:
    pairs = zip(options.partition_by, segments, strict=True)
    hive = [f"{quote(column, safe='')}={segment}" for column, segment in pairs]
    return posixpath.normpath(posixpath.join(folder, *hive, f"{stem}.{options.format}"))


def _segment(value: str | None) -> str:
    if value is None:
        return NULL_SEGMENT
    if value == NULL_SEGMENT or value.upper() == "NULL":  # Readers would take these for NULL.
        return f"%{ord(value[0]):02X}{value[1:]}"
    # Windows drops a folder name's final dot.
    return re.sub(r"\.$", "%2E", quote(value, safe=""))
