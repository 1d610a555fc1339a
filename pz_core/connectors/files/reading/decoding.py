"""Turns a text file, however it is packed and encoded, into plain UTF-8."""

import codecs
import gzip
import json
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
_UTF_8 = ("utf-8", "utf-8-sig")
# No detector is asked, since those take many small Western files for Cyrillic or Chinese.
_USUAL_GUESS = "windows-1252"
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
    # This tells the forms of Unicode apart, by a mark or without one.
    announced, given = json.detect_encoding(start), job.options.encoding
    encoding = _given_encoding(file, given, announced, job) if given else announced
    if encoding not in _UTF_8:
        if not given:
            job.stage.notify(f"read text encoded as {encoding}")
    elif (offset := _first_foreign_byte(file, job)) is not None:
        if given or announced != "utf-8":
            raise _undecodable(file, "utf-8", offset)
        encoding = _USUAL_GUESS
        _warn_of_guess(file, offset, job)
    elif not (strip_mark and announced == "utf-8-sig"):
        return file
    return _copy(file, _as_utf8_chunks(file, encoding, job), job)


def _start(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(8)


def _given_encoding(file: LocalFile, given: str, announced: str, job: Job) -> str:
    if announced.startswith(given):  # The name utf-16 leaves the order of the bytes open.
        return announced
    if announced != "utf-8" and not given.startswith(announced):
        message = f"this looks like {announced}, but is read as {given}, as `encoding` says"
        file.warn(job, message, "correct or remove `encoding`")
    return given


def _first_foreign_byte(file: LocalFile, job: Job) -> int | None:
    """Where the file stops being UTF-8, if it does."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    with file.path.open("rb") as stream:
        try:
            for chunk in _chunks(stream, job):
                decoder.decode(chunk)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            return stream.tell() - len(error.object) + error.start
    return None


def _warn_of_guess(file: LocalFile, offset: int, job: Job) -> None:
    message = f"this is not UTF-8, so its `encoding` is guessed to be {_USUAL_GUESS}"
    hint = f"set `encoding`: to {_USUAL_GUESS} if that is right, or as in windows-1250"
    file.warn(job, message, hint, _line_at(file.path, offset))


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


def _as_utf8_chunks(file: LocalFile, encoding: str, job: Job) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    with file.path.open("rb") as stream:
        try:
            for number, chunk in enumerate(_chunks(stream, job)):
                text = decoder.decode(chunk)
                yield (text if number else text.removeprefix("\ufeff")).encode()
            yield decoder.decode(b"", final=True).encode()
        except UnicodeError as error:
            unread = len(error.object) - error.start if isinstance(error, UnicodeDecodeError) else 0
            raise _undecodable(file, encoding, stream.tell() - unread) from None


def _undecodable(file: LocalFile, encoding: str, offset: int) -> ConnectorError:
    message, line = f"this is not {encoding} text", _line_at(file.path, offset)
    return ConnectorError(Code.AMBIGUOUS, message, _ENCODING_HINT, file=file.label, line=line)


def _line_at(path: Path, offset: int) -> int:
    with path.open("rb") as stream:
        sizes = (min(_CHUNK, offset - start) for start in range(0, offset, _CHUNK))
        return 1 + sum(stream.read(size).count(b"\n") for size in sizes)


def _copy(file: LocalFile, chunks: Iterable[bytes], job: Job) -> LocalFile:
    path = job.stage.scratch_file()
    with path.open("wb") as copy:
        copy.writelines(chunks)
    return replace(file, path=path)
