"""A read from an API: as records with declared or inferred columns, or as files."""

from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from dataclasses import replace

from pz_core.connectors.api import Read, Stage
from pz_core.connectors.http.options.read import HttpReadOptions
from pz_core.connectors.http.placeholders import BOUNDS
from pz_core.connectors.http.reading.columns import known_columns, stage_columns
from pz_core.connectors.http.reading.crawl import Crawl
from pz_core.connectors.http.reading.fingerprints import fingerprint_of_page
from pz_core.connectors.http.reading.gaps import named_period, warn_of_rows_outside
from pz_core.connectors.http.reading.page import Page
from pz_core.connectors.http.sending.client import Client
from pz_core.errors import Code, ConnectorError


def read_entity(
    client: Client, read: Read[HttpReadOptions], stage: Stage, texts: Collection[str] = ()
) -> str | None:
    """Create the stage's relation. Return the fingerprint, if one answer was all of the entity.

    Inferred columns that are named in `texts` are read as text.
    """
    crawl = Crawl(client, read, stage)
    period = named_period(read)
    if period and period.is_empty and (columns := known_columns(read.options)):
        stage.create_empty(columns)  # The next day's answer is not due yet.
        return None
    if read.options.file:
        from pz_core.connectors.http.reading.files import stage_files  # Only files pay for it.

        fingerprint = stage_files(crawl)
    else:
        fingerprint = _stage_records(crawl, texts)
    if period:
        warn_of_rows_outside(period, read, stage)
    return fingerprint


def _stage_records(crawl: Crawl, texts: Collection[str]) -> str | None:
    read, stage = crawl.read, crawl.stage
    fingerprint = None

    def noting_fingerprint(pages: Iterator[Page]) -> Iterator[Page]:
        nonlocal fingerprint
        for page in pages:
            is_whole = page.number == 1 and read.bounds is None and not read.options.for_each
            fingerprint = fingerprint_of_page(page) if is_whole else None
            stage.meter.add(rows=len(page.records))
            yield page

    with closing(_needed_pages(crawl)) as pages:
        if read.options.infer_columns:
            from pz_core.connectors.http.reading.inferred import stage_inferred

            stage_inferred(noting_fingerprint(pages), _sample(crawl), texts, read, stage)
        else:
            stage_columns(noting_fingerprint(pages), read, stage)
    return fingerprint


def _needed_pages(crawl: Crawl) -> Generator[Page, None, None]:
    read = crawl.read
    try:
        with closing(crawl.pages()) as pages:
            for page in pages:
                yield page
                if (read.columns_only and page.records) or (read.any_row and _has_row(page, crawl)):
                    return
    except ConnectorError as error:
        [problem] = error.problems
        used = read.options.used_placeholders
        if problem.code != Code.REFUSED or not read.columns_only or used.isdisjoint(BOUNDS):
            raise
        message = f"{problem.message}\nthis request was to learn the columns, and had no bounds"
        hint = "if the API needs them, declare the `columns`, or set `first_watermark`"
        raise ConnectorError(problem.code, message, hint) from None


def _has_row(page: Page, crawl: Crawl) -> bool:
    """Whether the page surely has a row within the bounds."""
    cursor = crawl.cursor
    if crawl.read.bounds is None or cursor is None:
        return bool(page.records)
    values = (cursor.if_plain(record, page.parent) for record in page.records)
    return any(value is not None and cursor.is_within_bounds(value) for value in values)


def _sample(crawl: Crawl) -> Iterator[Page]:
    """The first records with no bounds, since a few new ones, or none, say little of the types."""
    if crawl.read.bounds is None:
        return
    look = replace(crawl.read, bounds=None, increment=None, any_row=False, columns_only=True)
    quiet = replace(crawl.stage, notices=[], warnings=[])
    yield from _needed_pages(Crawl(replace(crawl.client, context=quiet), look, quiet))
