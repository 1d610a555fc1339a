"""Turns a text file into the UTF-8 that DuckDB reads."""

import codecs
import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

from pz_core.connectors.files.readers.archives import chunks_of, scratch_copy, unpacked
from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.errors import Code, ConnectorError

# What Excel writes. Statistical detectors take many small Western files for Cyrillic or Japanese.
_GUESS = "windows-1252"


def as_utf8(file: LocalFile, job: Job, *, strip_mark: bool = False) -> LocalFile:
    """The file itself if it is UTF-8, else a copy in the scratch folder."""
    file = unpacked(file, job)
    # Whatever its name says, this tells the forms of Unicode apart in any text, marked or not.
    found = json.detect_encoding(file.first_bytes())
    encoding = _encoding_to_use(file, found, job).removesuffix("-sig")
    if encoding != "utf-8" or (strip_mark and found == "utf-8-sig"):
        return _converted(file, encoding, job)
    try:
        with _text_of(file, "utf-8", job) as texts:
            for _ in texts:
                pass  # Decoding it is the check.
    except ConnectorError as error:
        if job.options.encoding or found == "utf-8-sig":
            raise
        message = f"this is not UTF-8, so its `encoding` is guessed to be {_GUESS}"
        hint = f"set `encoding`: to {_GUESS} if that is right, or as in windows-1250"
        job.warn(file, message, hint, error.problems[0].line)
        return _converted(file, _GUESS, job)
    return file


def _encoding_to_use(file: LocalFile, found: str, job: Job) -> str:
    given = job.options.encoding
    if not given:
        if not found.startswith("utf-8"):
            job.stage.notify(f"read text encoded as {found}")
        return found
    if found.startswith(given):  # The name utf-16 leaves the order of the bytes open.
        return found
    if found != "utf-8" and not given.startswith(found):
        message = f"this looks like {found}, but is read as {given}, as `encoding` says"
        job.warn(file, message, "correct or remove `encoding`")
    return given


def _converted(file: LocalFile, encoding: str, job: Job) -> LocalFile:
    """A copy in UTF-8, with no byte-order mark."""
    with _text_of(file, encoding, job) as texts:
        first = next(texts, "").removeprefix("\ufeff")
        return scratch_copy(file, map(str.encode, chain([first], texts)), job)


@contextmanager
def _text_of(file: LocalFile, encoding: str, job: Job) -> Iterator[Iterator[str]]:
    """The file's text, in chunks. A byte that is wrong for the encoding is refused by line."""
    with file.path.open("rb") as stream:
        try:
            yield codecs.iterdecode(chunks_of(stream, job), encoding)
        except UnicodeError as error:
            offset = stream.tell()
            if isinstance(error, UnicodeDecodeError):
                offset -= len(error.object) - error.start
            raise ConnectorError(
                Code.AMBIGUOUS,
                f"this is not {encoding} text",
                "set `encoding`, as in windows-1250 or shift_jis, or save the file as UTF-8",
                file=file.label,
                line=_line_at(file, offset, job),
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
