"""The keys that a sink writes, and how to tell them from everyone else's."""

import glob
import posixpath
from collections.abc import Iterable
from urllib.parse import quote

from pz_core.connectors.api import Write, strategy_of
from pz_core.connectors.files import hive
from pz_core.connectors.files.write_options import FileWriteOptions

ANY_WINDOW = "[0-9][0-9][0-9][0-9]-[01][0-9]-*"
_TOKEN_DIGITS = 32

Partition = tuple[str | None, ...]
"""The values of the `partition_by` columns, as text."""


def dataset_folder(entity: str, options: FileWriteOptions) -> str:
    return posixpath.normpath(options.path or entity)


def file_key(request: Write[FileWriteOptions], partition: Partition) -> str:
    options = request.options
    stem = _stem(request.entity, options, request.window_name, request.token)
    folder = dataset_folder(request.entity, options)
    return _key(folder, map(hive.encoded, partition), stem, options)


def sample_key(entity: str, options: FileWriteOptions) -> str:
    """A typical key that the sink writes."""
    window = "2000-01-01" if options.window_column else None
    stem = _stem(entity, options, window, token="0" * _TOKEN_DIGITS)
    values = ["0" for _ in options.partition_by]
    return _key(dataset_folder(entity, options), values, stem, options)


def written_pattern(entity: str, options: FileWriteOptions, hex_digit: str = "[0-9a-f]") -> str:
    """A glob that matches the files that a sink has written, and no others."""
    window = ANY_WINDOW if options.window_column else None
    stem = _stem(glob.escape(entity), options, window, token=hex_digit * _TOKEN_DIGITS)
    return _in_every_partition(entity, options, stem)


def shown_pattern(entity: str, options: FileWriteOptions) -> str:
    """`written_pattern`, in a looser form that is short enough for people to read."""
    return written_pattern(entity, options, hex_digit="?")


def partitions_pattern(request: Write[FileWriteOptions]) -> str:
    """A glob for the file that a `replace` of this window writes, in every partition."""
    stem = glob.escape(f"{request.entity}-{request.window_name}")
    return _in_every_partition(request.entity, request.options, stem)


def _stem(entity: str, options: FileWriteOptions, window: str | None, token: str) -> str:
    """A file's name without its extension. Where each write adds files, its token is in it."""
    stem = entity
    if window:
        stem += f"-{window}"
    if strategy_of(options).duplicates_on_repeat:
        stem += f"-{token}"
    return stem


def _in_every_partition(entity: str, options: FileWriteOptions, stem: str) -> str:
    folder = glob.escape(dataset_folder(entity, options))
    return _key(folder, ["*" for _ in options.partition_by], stem, options)


def _key(folder: str, values: Iterable[str], stem: str, options: FileWriteOptions) -> str:
    pairs = zip(options.partition_by, values, strict=True)
    hive_folders = [f"{quote(column, safe='')}={value}" for column, value in pairs]
    return posixpath.normpath(posixpath.join(folder, *hive_folders, f"{stem}.{options.format}"))
