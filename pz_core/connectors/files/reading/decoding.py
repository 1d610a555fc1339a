"""Turns a text file, however it is packed and encoded, into plain UTF-8."""

import codecs
import gzip
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from pz_core.connectors.files.reading.local_file import Job, LocalFile
from pz_core.errors import Code, ConnectorError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_CHUNK = 2**20
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
]
_BINARY = {
    b"PK\x03\x04": ("a workbook or a zip archive", "write format: 'xlsx', or unpack it"),
    b"PAR1\x15": ("Parquet", "write format: 'parquet'"),
    b"\xd0\xcf\x11\xe0": ("an .xls workbook", "save it as .xlsx or .csv"),
}
_ENCODING_HINT = "set `encoding`, as in windows-1250 or shift_jis, or save the file as UTF-8"


def as_utf8(file: LocalFile, job: Job, *, strip_mark: bool = False) -> LocalFile:
    """The file itself if it needs nothing, else a copy in the scratch folder."""
    file = _unpacked(file, job)
    start = _start(file.path)
    for magic, (what, hint) in _BINARY.items():
        if start.startswith(magic):
            raise file.damaged(f"this file is {what}, and not text", hint)
    encoding = _announced(start) or job.options.encoding
    if encoding in (None, "utf-8", "utf-8-sig"):
        try:
            for _ in _decoded(file, "utf-8", job):
                pass
        except ConnectorError:
            if encoding or not _is_western(file, job):
                raise
            encoding = "windows-1252"
        else:
            if not (strip_mark and start.startswith(codecs.BOM_UTF8)):
                return file
            encoding = "utf-8-sig"
    assert encoding is not None
    if job.options.encoding is None and encoding != "utf-8-sig":
        job.stage.notify(f"read text encoded as {encoding}")
    return _copy(file, (text.encode() for text in _decoded(file, encoding, job)), job)


def _start(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(8)


def _announced(start: bytes) -> str | None:
    if marked := next((name for mark, name in _MARKS if start.startswith(mark)), None):
        return marked
    if re.fullmatch(rb"([^\0]\0){4}", start):
        return "utf-16-le"
    return "utf-16-be" if re.fullmatch(rb"(\0[^\0]){4}", start) else None


def _unpacked(file: LocalFile, job: Job) -> LocalFile:
    """Here and not in DuckDB, which takes a cut-off archive for a shorter one."""
    start = _start(file.path)
    if not start.startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd")):
        return file
    try:
        with gzip.open(file.path) if start[0] == 0x1F else zstd.open(file.path) as stream:
            return _copy(file, _chunks(stream, job), job)
    except (EOFError, gzip.BadGzipFile, zlib.error, zstd.ZstdError) as error:
        message = f"this archive is cut off or damaged: {error}"
        raise file.damaged(message, "copy or export it again") from None


def _chunks(stream: IO[bytes] | gzip.GzipFile | zstd.ZstdFile, job: Job) -> Iterator[bytes]:
    while chunk := stream.read(_CHUNK):
        job.stage.raise_if_cancelled()
        yield chunk


def _decoded(file: LocalFile, encoding: str, job: Job) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(encoding)()
    with file.path.open("rb") as stream:
        try:
            yield from map(decoder.decode, _chunks(stream, job))
            yield decoder.decode(b"", final=True)
        except UnicodeError as error:
            unread = len(error.object) - error.start if isinstance(error, UnicodeDecodeError) else 0
            line = _line_at(file.path, stream.tell() - unread)
            message = f"this is not {encoding} text"
            raise ConnectorError(
                Code.AMBIGUOUS, message, _ENCODING_HINT, file=file.label, line=line
            ) from None


def _line_at(path: Path, offset: int) -> int:
    with path.open("rb") as stream:
        sizes = (min(_CHUNK, offset - start) for start in range(0, offset, _CHUNK))
        return 1 + sum(stream.read(size).count(b"\n") for size in sizes)


def _is_western(file: LocalFile, job: Job) -> bool:
    """Accented letters stand alone or nearly. Other scripts, and stretches of UTF-8, do not."""
    foreign = re.compile(rb"[\x80-\xff]{4}|[\xc2-\xc5][\x80-\xbf]|\xe2[\x80-\x82][\x80-\xbf]")
    with file.path.open("rb") as stream:
        return not any(map(foreign.search, _chunks(stream, job)))


def _copy(file: LocalFile, chunks: Iterable[bytes], job: Job) -> LocalFile:
    path = job.stage.scratch_file()
    with path.open("wb") as copy:
        copy.writelines(chunks)
    return replace(file, path=path)
