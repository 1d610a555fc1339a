"""Fetches a source's files from their store, and hands them to the reader of their format."""

from collections.abc import Sequence

from pz_core.connectors.api import FILE, Stage
from pz_core.connectors.files.guard import Guard
from pz_core.connectors.files.options import usual_delimiter
from pz_core.connectors.files.read_options import FILENAME, FileReadOptions
from pz_core.connectors.files.readers.formats import read_files
from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.connectors.files.selection_report import warn_of_table_log
from pz_core.connectors.files.source import Source
from pz_core.connectors.files.store import Store, StoredFile
from pz_core.connectors.files.write_options import FileWriteOptions


def read_stored(store: Store, files: Sequence[StoredFile], source: Source, job: Job) -> None:
    guard = Guard(store, files)
    size = sum(file.size for file in files)
    job.stage.meter.restart(size=size)
    # The folders that a sink has named by a date, such as year=2026, were none of its columns.
    is_hive = not (source.written and source.dated)
    local = [
        LocalFile(path=path, label=store.label(file.key), key=file.key, is_hive=is_hive)
        for file, path in zip(files, store.fetch(files, job.stage), strict=True)
    ]
    if job.options.file_format == "parquet" and not job.ours and files[0].key != source.pattern:
        warn_of_table_log(store, files[0], job.stage)
    job.stage.meter.restart(size=size)  # From downloading them to reading them.
    with guard.reading():
        read_files(local, job)
    if source.limits:
        source.limits.require_rows_near_their_dates(store, job.stage)
    if source.request.in_place:
        job.stage.confirm_unchanged = guard.confirm_unchanged


def job_for(source: Source, files: list[StoredFile], stage: Stage, *, with_file: bool) -> Job:
    """`with_file` adds the column FILE."""
    request, written = source.request, source.written
    options = _as_written(request.options, written) if written else request.options.for_files(files)
    file_columns = [FILENAME] if options.filename else []
    if with_file:
        file_columns.append(FILE)
    return Job(
        options=options.of_the_files_own_columns(),
        stage=stage,
        columns_only=request.columns_only,
        in_place=request.in_place,
        used_columns=request.used_columns,
        ours=written is not None,
        file_columns=file_columns,
    )


def _as_written(options: FileReadOptions, written: FileWriteOptions) -> FileReadOptions:
    """Options that read the project's own files as they were written, with nothing detected."""
    known = {
        "format": written.format,
        "delimiter": written.delimiter or usual_delimiter(written.format),
        "header": written.header,
        "quote": '"',
        "escape": None,
        "skip_lines": 0,
        "skip_footer": 0,
        "encoding": "utf-8",
        "decimal_separator": ".",
        "thousands_separator": "",
    }
    return options.model_copy(update=known)
