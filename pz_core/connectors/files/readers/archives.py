"""Unpacks a compressed text file, and refuses one that is no text at all."""

import gzip
import sys
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import IO

from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.errors import Code, ConnectorError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_CHUNK = 2**20
_GZIP = b"\x1f\x8b"
_ZSTD = b"\x28\xb5\x2f\xfd"
_BINARY = {
    b"PK\x03\x04": ("a workbook or a zip archive", "write format: 'xlsx', or unpack it"),
    b"PAR1\x15": ("Parquet", "write format: 'parquet'"),
    b"\xd0\xcf\x11\xe0": ("an .xls workbook", "save it as .xlsx or .csv"),
}


def unpacked(file: LocalFile, job: Job) -> LocalFile:
    """The file, or an unpacked copy. DuckDB would take a cut-off archive for a shorter one."""
    if file.first_bytes().startswith((_GZIP, _ZSTD)):
        file = _decompressed(file, job)
    start = file.first_bytes()
    for magic, (what, hint) in _BINARY.items():
        if start.startswith(magic):
            raise file.damaged(f"this file is {what}, and not text", hint)
    return file


def _decompressed(file: LocalFile, job: Job) -> LocalFile:
    is_gzip = file.first_bytes().startswith(_GZIP)
    try:
        with gzip.open(file.path) if is_gzip else zstd.open(file.path) as stream:
            return scratch_copy(file, _within_limit(chunks_of(stream, job), file, job), job)
    except (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError) as error:
        message = f"this archive is cut off or damaged: {error}"
        raise file.damaged(message, "copy or export it again") from None


def _within_limit(chunks: Iterable[bytes], file: LocalFile, job: Job) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > job.most_unpacked_mb * 2**20:
            message = f"this file unpacks to over {job.most_unpacked_mb:g} MB"
            raise ConnectorError(Code.LIMIT, message, "raise `max_download_mb`", file=file.label)
        yield chunk


def chunks_of(stream: IO[bytes] | gzip.GzipFile | zstd.ZstdFile, job: Job) -> Iterator[bytes]:
    while chunk := stream.read(_CHUNK):
        job.stage.raise_if_cancelled()
        yield chunk


def scratch_copy(file: LocalFile, chunks: Iterable[bytes], job: Job) -> LocalFile:
    path = job.stage.scratch_file()
    with path.open("wb") as copy:
        copy.writelines(chunks)
    return replace(file, path=path)
