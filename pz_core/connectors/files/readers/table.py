"""A delimited file whose separator and header are known."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.layout import Layout, find_layout
from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.connectors.files.readers.punctuation import Punctuation
from pz_core.connectors.files.readers.records import Record, lines_of, parse
from pz_core.connectors.values.columns import distinct_names
from pz_core.errors import counted
from pz_core.frozen import Frozen

USUAL_RECORD_BYTES = 2_000_000


class Table(Frozen, kw_only=True):
    file: LocalFile
    layout: Layout
    header: tuple[str, ...] | None
    """The header's cells, as they are written."""
    names: tuple[str, ...]
    """A distinct name for each column."""
    repaired: Path | None = None
    """A copy with the data records alone, one kind of line end, and no escapes."""
    longest_record: int = USUAL_RECORD_BYTES

    @property
    def punctuation(self) -> Punctuation:
        return self.layout.punctuation

    @property
    def lines_above(self) -> int:
        return self.layout.first.last_line if self.header else self.layout.first.line - 1

    def lines(self) -> Iterator[str]:
        """The lines below the header."""
        return islice(lines_of(self.file), self.lines_above, None)

    def records(self, *, strict: bool = False) -> Iterator[Record]:
        first_line = self.lines_above + 1
        return parse(self.file, self.lines(), self.punctuation, first_line, strict=strict)

    def rows(self) -> Iterator[Record]:
        """The records as a user would number them: in a sheet, each is one line."""
        for number, record in enumerate(self.records(), self.lines_above + 1):
            yield record._replace(line=number, last_line=number) if self.file.is_sheet else record


def survey(file: LocalFile, job: Job) -> Table:
    """Find a file's layout, and name its columns."""
    options = job.options
    job.stage.raise_if_cancelled()
    layout = find_layout(file, options)
    cells = layout.first.cells
    titles = layout.first.line - 1 - (options.skip_lines or 0)
    if titles:
        job.stage.notify(f"skipped {counted(titles, 'line')} above the header")
    if options.header:
        names = distinct_names(cell.strip() for cell in cells)
    elif options.columns and len(options.columns) == len(cells):
        names = list(options.columns)  # With no names to match, declared columns go in order.
    else:
        names = distinct_names("" for _ in cells)
    header = tuple(cells) if options.header else None
    return Table(file=file, layout=layout, header=header, names=tuple(names))
