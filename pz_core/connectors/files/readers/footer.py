"""The last lines of a delimited file."""

import os
import shutil
from dataclasses import replace

from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.layout import DELIMITERS, find_layout
from pz_core.connectors.files.readers.local_file import LocalFile

MOST_FOOTER_LINES = 50
"""A longer footer can be skipped, but is not recognised as one."""


def is_blank(line: str, delimiters: str) -> bool:
    """Whether a line holds nothing, or only empty values."""
    return not line.strip(f' \t\r\n"\x1a\0{delimiters}')


def last_lines(file: LocalFile, count: int, delimiters: str) -> tuple[int, list[str]]:
    """The offset of the last `count` lines, and those lines. Blank ones at the end do not count."""
    size = file.path.stat().st_size
    tail_bytes = 4096
    while True:
        start = max(size - tail_bytes, 0)
        with file.path.open("rb") as stream:
            stream.seek(start)
            lines = stream.read().splitlines(keepends=True)
        while lines and is_blank(lines[-1].decode(errors="replace"), delimiters):
            lines.pop()
        # With one to spare, since the first may be only the end of a line.
        if len(lines) > count or start == 0:
            offset = start + sum(map(len, lines[:-count]))
            return offset, [line.decode() for line in lines[-count:]]
        tail_bytes *= 4


def without_footer(file: LocalFile, job: Job) -> LocalFile:
    """A copy that lacks the lines that `skip_footer` counts, if there are any."""
    count = job.options.skip_footer
    if not count:
        return file
    offset, _ = last_lines(file, count, job.options.delimiter or "")
    if not job.options.delimiter:
        # A last line such as ||| is a blank row or a footer, according to the delimiter.
        offset_if_blank, _ = last_lines(file, count, DELIMITERS)
        if offset_if_blank != offset:
            delimiter = find_layout(file, job.options).punctuation.delimiter
            offset, _ = last_lines(file, count, delimiter)
    copy = shutil.copyfile(file.path, job.stage.scratch_file())
    os.truncate(copy, offset)
    return replace(file, path=copy)
