"""Files whose quotes are not those of ordinary CSV."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from pz_core.connectors.files.read_options import NO_QUOTE
from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.layout import find_layout
from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.connectors.files.readers.records import lines_of
from pz_core.connectors.files.readers.repair import repair
from pz_core.connectors.files.readers.table import Table, survey
from pz_core.errors import ConnectorError

_BLOCK = 2**20
_ALL_BUT_QUOTES_AND_LINE_ENDS = bytes(set(range(256)) - set(b'"\r\n'))


def repair_any_quoting(table: Table, job: Job) -> Table:
    """Repair the file. If the usual quoting fails and none is given, try the others."""
    try:
        return repair(table, job)
    except ConnectorError:
        if job.options.quote or job.options.escape:
            raise
        by_notice = _repairs_with_other_quotings(table, job)
        if len(by_notice) != 1:  # A choice between two would be a guess.
            raise
    notice, repaired = by_notice.popitem()
    job.stage.notify(notice)
    return repaired


def _repairs_with_other_quotings(table: Table, job: Job) -> dict[str, Table]:
    by_notice = {}
    for notice, options in _other_quotings(table):
        options["delimiter"] = table.punctuation.delimiter
        other = replace(job, options=job.options.model_copy(update=options))
        with suppress(ConnectorError):
            layout = find_layout(table.file, other.options)
            if layout.first.line == table.layout.first.line:  # Or rows would become titles.
                by_notice[notice] = repair(survey(table.file, other), other)
    return by_notice


def _other_quotings(table: Table) -> Iterator[tuple[str, dict[str, str]]]:
    """A notice and the options for each other quoting that the file may have."""
    if _backslashes_escape_quotes(table.file, table.punctuation.delimiter):
        yield "read a backslash before a quote as its escape", {"escape": "\\"}
    if _quotes_are_text(table.file, table.punctuation.delimiter):
        yield "read quotes as part of the values", {"quote": NO_QUOTE}


def _backslashes_escape_quotes(file: LocalFile, delimiter: str) -> bool:
    """True if a backslash stands before a quote, and none before a backslash or a separator.

    Programs differ on what those two mean.
    """
    unclear = re.compile(rf"\\[\\\r\n{re.escape(delimiter)}]")
    found = False
    for line in lines_of(file):
        if unclear.search(line):
            return False
        found = found or '\\"' in line
    return found


def _quotes_are_text(file: LocalFile, delimiter: str) -> bool:
    """True if the file has quotes, and none of them can be meant to enclose a value."""
    mark = re.escape(delimiter)
    opening = re.compile(f'(?:^|{mark}) ?"')
    closing = re.compile(f'"(?:{mark}|[\\r\\n]|$)')
    found = False
    for line in lines_of(file):
        opened = opening.search(line)
        if opened is None:
            continue
        found = True
        if closing.search(line, opened.end()):
            return False
        # A lone quote is usual between tabs. Elsewhere, or in an unfinished line, it is damage.
        if line.count('"') % 2 == 1 and not (delimiter == "\t" and line.endswith(("\n", "\r"))):
            return False
    return found


def warn_of_joined_rows(table: Table, job: Job) -> None:
    """Warn where two stray quotes make one value of the rows between them, which is valid CSV."""
    punctuation = table.punctuation
    separators = len(table.names) - 1
    is_usual = job.options.quote is None and punctuation.quote and not punctuation.escape
    if not is_usual or separators == 0:
        return
    mark = re.escape(punctuation.delimiter)
    stays_open = re.compile(f'(?:^|{mark})"(?:[^"]|"")*+$')
    enclosed = re.compile(f'(?<![^{mark}])"(?:[^"]|"")*+"(?![^{mark}\\r\\n])')
    opened_at = None
    for number, line in enumerate(table.lines(), table.lines_above + 1):
        counts = {text.count(punctuation.delimiter) for text in (line, enclosed.sub("", line))}
        if separators not in counts and line.strip():
            return  # Without its quotes this would be no table, so they are meant.
        if opened_at is None and '"' in line and stays_open.search(line):
            opened_at = number
    if opened_at:
        job.warn(
            table.file,
            "a `quote` that opens here makes one row of lines that each look like a row",
            "if quotes are part of the values, set quote: none; if not, set quote: '\"'",
            opened_at,
        )


def has_unpaired_quote(file: LocalFile, job: Job) -> bool:
    """Whether a line has an odd number of quotes. It is quick, and clears most files."""
    with file.path.open("rb") as stream:
        while block := stream.read(_BLOCK) + stream.readline(_BLOCK):
            job.stage.raise_if_cancelled()
            if b'"' in block:
                marks = block.translate(None, _ALL_BUT_QUOTES_AND_LINE_ENDS)
                if marks.count(b'"') != 2 * marks.count(b'""'):
                    return True
    return False
