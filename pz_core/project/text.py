"""Reads a project file as text, however an editor saved it."""

import io
import json
import os
from pathlib import Path

from pz_core.errors import Code, Location, ProjectError

MAX_FILE_BYTES = 8 * 2**20
_BLOCK_BYTES = 2**16


def read_text(root: Path, file: str) -> str:
    """The file's text, without a byte-order mark and with `\\n` line ends."""
    raw = b""
    try:
        # A Path and a buffer for each of thousands of files cost more than reading them.
        with io.FileIO(os.path.join(root, file)) as stream:  # noqa: PTH118
            while len(raw) <= MAX_FILE_BYTES and (block := stream.read(_BLOCK_BYTES)):
                raw += block
    except OSError as error:
        message = f"cannot read this file: {error.strerror}"
        hint = "check its permissions, and that it is a file"
        raise ProjectError(Location(file).problem(Code.UNREADABLE_FILE, message, hint)) from None
    if len(raw) > MAX_FILE_BYTES:
        message = f"this file is larger than {MAX_FILE_BYTES // 2**20} MB"
        hint = "keep data in a data file, and read it with source()"
        raise ProjectError(Location(file).problem(Code.LIMIT, message, hint))
    return _decode(raw, file).replace("\r\n", "\n").replace("\r", "\n")


def _decode(raw: bytes, file: str) -> str:
    # This tells only the forms of Unicode apart, and so never guesses.
    encoding = json.detect_encoding(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        bad_line = raw.count(b"\n", 0, error.start) + 1
    else:
        if "\0" not in text:
            return text
        bad_line = text.count("\n", 0, text.index("\0")) + 1
    raise ProjectError(
        Location(file, bad_line).problem(
            Code.UNREADABLE_FILE, "this file is not UTF-8 text", "save it with the encoding UTF-8"
        )
    )
