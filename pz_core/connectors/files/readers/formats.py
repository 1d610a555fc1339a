"""Hands files to the reader of their format."""

from collections.abc import Sequence

from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.local_file import LocalFile


def read_files(files: Sequence[LocalFile], job: Job) -> None:
    # Imported here, so that compiling a project pays for none of them, and xlsx can be an extra.
    match job.options.file_format:
        case "parquet":
            from pz_core.connectors.files.readers.parquet import read_parquet as read
        case "json":
            from pz_core.connectors.files.readers.json_files import read_json as read
        case "xlsx":
            from pz_core.connectors.files.readers.workbooks.read import read_workbooks as read
        case _:
            from pz_core.connectors.files.readers.delimited import read_delimited as read
    read(files, job)
