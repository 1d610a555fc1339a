"""The parents that the pages of a list name."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.http import documents
from pz_core.connectors.http.documents import MISSING, follow, steps_of
from pz_core.connectors.http.options.endpoint import Parents
from pz_core.connectors.http.reading.page import Page
from pz_core.connectors.http.reading.spool import spooling
from pz_core.connectors.http.reading.visits import Parent
from pz_core.errors import Code, counted

Fields = dict[str, Any]


class Listed(NamedTuple):
    fields: Fields
    page: Page


def fields_in(record: Any, parent: Parent, listing: Parents) -> Fields:
    """Those of a record of the list, after those of the parent that the list belongs to."""
    found = {name: follow(record, steps_of(pointer)) for name, pointer in listing.fields.items()}
    return dict(parent.fields) | {name: each for name, each in found.items() if each is not MISSING}


def listed_in(pages: Iterable[Page], listing: Parents) -> Iterator[Listed]:
    for page in pages:
        for record in page.records:
            yield Listed(fields_in(record, page.parent, listing), page)


def whole_list(listed: Iterator[Listed], listing: Parents, stage: Stage) -> Iterator[Fields]:
    """Reads the list to its end before it gives the first parent.

    Between slow pages, a token could expire, and more rows could shift.
    """
    file = stage.scratch_file()
    with spooling(stage) as spool:
        # The first parents of lists that are read at once are known only at the end.
        for fields, page in islice(listed, None if listing.for_each else listing.max_items):
            spool.add([documents.dump(fields)], page)
        rows = f"(SELECT cells[1] AS fields, parent, line FROM {spool.scan()})"
        repeats = sql.fetch_value(stage.db, f"SELECT count(*) - count(DISTINCT fields) FROM {rows}")
        is_first = "row_number() OVER (PARTITION BY fields ORDER BY parent, line) = 1"
        stage.db.execute(
            f"COPY (SELECT fields FROM {rows} {f'QUALIFY {is_first}' if listing.dedupe else ''} "
            f"ORDER BY parent, line LIMIT {sql.literal(listing.max_items)}) "
            f"TO {sql.literal(file)} (FORMAT json)"
        )
    _tell_of_repeats(repeats, listing, stage)
    if listing.max_items and spool.count >= listing.max_items:
        stage.notify(f"read no more than {counted(listing.max_items, 'parent')}, for `max_items`")
    with file.open("rb") as lines:
        for line in lines:
            yield documents.parse(documents.parse(line)["fields"])


def _tell_of_repeats(repeats: int, listing: Parents, stage: Stage) -> None:
    if repeats and listing.dedupe:
        stage.notify(f"passed over {counted(repeats, 'parent')} that came again")
    elif repeats:
        message = f"{counted(repeats, 'parent')} came again with the same `fields`"
        hint = "their rows are read twice; to read them once, set dedupe: true in `for_each`"
        stage.warn(Code.AMBIGUOUS, message, hint)
