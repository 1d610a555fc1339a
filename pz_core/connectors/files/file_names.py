"""The keys that a sink writes, and how to tell them from everyone else's."""

import glob
import posixpath
from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import quote

from pz_core.connectors.api import Write, strategy_of
from pz_core.connectors.files import hive
from pz_core.connectors.files.date_limits import DateLimits
from pz_core.connectors.files.dated_path import DatedPath
from pz_core.connectors.files.write_options import FileWriteOptions

ANY_WINDOW = "[0-9][0-9][0-9][0-9]-[01][0-9]-*"
_TOKEN_DIGITS = 32

Partition = tuple[str | None, ...]
"""The values of the `partition_by` columns as text, or the digits of a path's date."""


def dataset_folder(entity: str, options: FileWriteOptions) -> str:
    """The one that holds all of the sink's files, at whatever depth."""
    if dated := options.dated_folder:
        return dated.fixed_folder
    return written_folder(entity, options)


def written_folder(entity: str, options: FileWriteOptions) -> str:
    """The sink's `path`, with any calendar tokens."""
    return posixpath.normpath(options.path or entity)


def folder_pattern(entity: str, options: FileWriteOptions, digit: str = "[0-9]") -> str:
    """A glob for `written_folder`."""
    escaped = glob.escape(written_folder(entity, options))
    return DatedPath(escaped).with_each_digit_as(digit) if options.dated_folder else escaped


def file_key(request: Write[FileWriteOptions], partition: Partition) -> str:
    options = request.options
    stem = _stem(request.entity, options, request.window_name, request.token)
    if dated := options.dated_folder:
        [digits] = partition
        return _key(dated.filled(digits or dated.no_date), (), stem, options)
    folder = written_folder(request.entity, options)
    return _key(folder, map(hive.encoded, partition), stem, options)


def sample_key(entity: str, options: FileWriteOptions) -> str:
    """A typical key that the sink writes."""
    window = "2000-01-01" if options.window_column else None
    stem = _stem(entity, options, window, token="0" * _TOKEN_DIGITS)
    values = ["0" for _ in options.hive_columns]
    return _key(written_folder(entity, options), values, stem, options)


def written_pattern(entity: str, options: FileWriteOptions) -> str:
    """A glob that matches the files that a sink has written, and no others."""
    return _in_every_partition(folder_pattern(entity, options), _any_stem(entity, options), options)


def dated_pattern(entity: str, options: FileWriteOptions) -> DatedPath | None:
    """`written_pattern` with its calendar tokens, if it has any."""
    return _in_every_date(_any_stem(entity, options), options)


def shown_pattern(entity: str, options: FileWriteOptions) -> str:
    """`written_pattern`, in a looser form that is short enough for people to read."""
    stem = _any_stem(entity, options, hex_digit="?")
    return _in_every_partition(folder_pattern(entity, options, digit="?"), stem, options)


def window_patterns(request: Write[FileWriteOptions]) -> list[str]:
    """Globs for the file that a `replace` of this window writes, in every partition."""
    options, window = request.options, request.window
    stem = glob.escape(f"{request.entity}-{request.window_name}")
    dated = _in_every_date(stem, options)
    if dated and window and window.column.lower() == options.partition_by[0].lower():
        # A backfill would otherwise look into every folder for each of its windows.
        return DateLimits(dated, replace(window, includes_null=True)).globs()
    return [_in_every_partition(folder_pattern(request.entity, options), stem, options)]


def _any_stem(entity: str, options: FileWriteOptions, hex_digit: str = "[0-9a-f]") -> str:
    window = ANY_WINDOW if options.window_column else None
    return _stem(glob.escape(entity), options, window, token=hex_digit * _TOKEN_DIGITS)


def _stem(entity: str, options: FileWriteOptions, window: str | None, token: str) -> str:
    """A file's name without its extension. Where each write adds files, its token is in it."""
    stem = entity
    if window:
        stem += f"-{window}"
    if strategy_of(options).duplicates_on_repeat:
        stem += f"-{token}"
    return stem


def _in_every_partition(folder: str, stem: str, options: FileWriteOptions) -> str:
    return _key(folder, ["*" for _ in options.hive_columns], stem, options)


def _in_every_date(stem: str, options: FileWriteOptions) -> DatedPath | None:
    dated = options.dated_folder
    return DatedPath(_key(glob.escape(dated.text), (), stem, options)) if dated else None


def _key(folder: str, values: Iterable[str], stem: str, options: FileWriteOptions) -> str:
    pairs = zip(options.hive_columns, values, strict=True)
    hive_folders = [f"{quote(column, safe='')}={value}" for column, value in pairs]
    return posixpath.normpath(posixpath.join(folder, *hive_folders, f"{stem}.{options.format}"))
