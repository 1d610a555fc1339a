"""The last lines of a delimited file."""

import os
import shutil
from dataclasses import replace

from pz_core.connectors.files.reading.layout import DELIMITERS, find_layout
from pz_core.connectors.files.reading.local_file import Job, LocalFile

MOST_FOOTER_LINES = 50
"""A longer footer can be skipped, but is not recognised as one."""


def is_blank(line: str, delimiters: str) -> bool:
    """A row of empty values is blank too."""
    return not line.strip(f' \t\r\n"\x1a\0{delimiters}')


def last_lines(file: LocalFile, count: int, delimiters: str) -> tuple[int, list[str]]:
    """The last lines before any blank ones at the end, and the offset at which they begin."""
    size, window = file.path.stat().st_size, 4096
    while True:
        start = max(size - window, 0)
        with file.path.open("rb") as stream:
            stream.seek(start)
            lines = stream.read().splitlines(keepends=True)
        while lines and is_blank(lines[-1].decode(errors="replace"), delimiters):
            lines.pop()
        # With one to spare, since the first may be only the end of a line.
        if len(lines) > count or start == 0:
            offset = start + sum(map(len, lines[:-count]))
            return offset, [line.decode() for line in lines[-count:]]
        window *= 4


def without_footer(file: LocalFile, job: Job) -> LocalFile:
    """A copy that lacks the lines that `skip_footer` counts, if there are any."""
    if not job.options.skip_footer:
        return file
    count = job.options.skip_footer
    offset, _ = last_lines(file, count, job.options.delimiter or "")
    if not job.options.delimiter and last_lines(file, count, DELIMITERS)[0] != offset:
        # A last line such as ||| is a blank row or a footer, according to the delimiter.
        offset, _ = last_lines(file, count, find_layout(file, job.options).dialect.delimiter)
    copy = shutil.copyfile(file.path, job.stage.scratch_file())
    os.truncate(copy, offset)
    return replace(file, path=copy)
