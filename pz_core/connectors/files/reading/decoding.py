"""Turns a text file into the UTF-8 that DuckDB reads."""

import codecs
import json
from collections.abc import Iterator

from pz_core.connectors.files.reading.local_file import Job, LocalFile
from pz_core.connectors.files.reading.unpacking import chunks_of, scratch_copy, unpacked
from pz_core.errors import Code, ConnectorError

# What Excel writes. Statistical detectors take many small Western files for Cyrillic or Japanese.
_GUESS = "windows-1252"
_ENCODING_HINT = "set `encoding`, as in windows-1250 or shift_jis, or save the file as UTF-8"


def as_utf8(file: LocalFile, job: Job, *, strip_mark: bool = False) -> LocalFile:
    """The file itself if it needs nothing, else a copy in the scratch folder."""
    file = unpacked(file, job)
    # Whatever its name says, this tells the forms of Unicode apart in any text, marked or not.
    found = json.detect_encoding(file.first_bytes())
    encoding = _given_encoding(file, found, job) or found
    if encoding.startswith("utf-8"):
        if (offset := _first_foreign_byte(file, job)) is None:
            if not (strip_mark and found == "utf-8-sig"):
                return file
        elif found == "utf-8" and not job.options.encoding:
            encoding = _GUESS
            message = f"this is not UTF-8, so its `encoding` is guessed to be {_GUESS}"
            hint = f"set `encoding`: to {_GUESS} if that is right, or as in windows-1250"
            file.warn(job, message, hint, _line_at(file, offset, job))
    elif not job.options.encoding:
        job.stage.notify(f"read text encoded as {encoding}")
    return scratch_copy(file, _transcoded(file, encoding, job), job)


def _given_encoding(file: LocalFile, found: str, job: Job) -> str | None:
    given = job.options.encoding
    if given and found.startswith(given):  # The name utf-16 leaves the order of the bytes open.
        return found
    if given and found != "utf-8" and not given.startswith(found):
        message = f"this looks like {found}, but is read as {given}, as `encoding` says"
        file.warn(job, message, "correct or remove `encoding`")
    return given


def _first_foreign_byte(file: LocalFile, job: Job) -> int | None:
    """Where the file stops being UTF-8, if it does."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    with file.path.open("rb") as stream:
        try:
            for chunk in chunks_of(stream, job):
                decoder.decode(chunk)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            return stream.tell() - len(error.object) + error.start
    return None


def _transcoded(file: LocalFile, encoding: str, job: Job) -> Iterator[bytes]:
    encoding = encoding.removesuffix("-sig")
    decoder = codecs.getincrementaldecoder(encoding)()
    with file.path.open("rb") as stream:
        try:
            for number, chunk in enumerate(chunks_of(stream, job)):
                text = decoder.decode(chunk)
                yield (text if number else text.removeprefix("\ufeff")).encode()
            yield decoder.decode(b"", final=True).encode()
        except UnicodeError as error:
            unread = len(error.object) - error.start if isinstance(error, UnicodeDecodeError) else 0
            line = _line_at(file, stream.tell() - unread, job)
            message = f"this is not {encoding} text"
            raise ConnectorError(
                Code.AMBIGUOUS, message, _ENCODING_HINT, file=file.label, line=line
            ) from None


def _line_at(file: LocalFile, offset: int, job: Job) -> int:
    line = 1
    with file.path.open("rb") as stream:
        for chunk in chunks_of(stream, job):
            line += chunk.count(b"\n", 0, offset)
            offset -= len(chunk)
            if offset <= 0:
                break
    return line
