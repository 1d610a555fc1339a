"""What a sensor compares: the first answer of a read."""

import tempfile
from dataclasses import replace
from pathlib import Path

from pz_core.connectors.api import ABSENT, Read, digest
from pz_core.connectors.http import placeholders
from pz_core.connectors.http.options.endpoint import Endpoint
from pz_core.connectors.http.options.read import HttpReadOptions
from pz_core.connectors.http.reading.downloads import download, stated_version
from pz_core.connectors.http.reading.page import Page
from pz_core.connectors.http.reading.visits import Parent, Skipped, Visit
from pz_core.connectors.http.reading.walk import Walk
from pz_core.connectors.http.sending.client import Client
from pz_core.errors import Code, ConnectorError


def fingerprint_of_page(page: Page) -> str:
    return digest(stated_version(page.answer) or page.digest)


def fingerprint_of_entity(client: Client, read: Read[HttpReadOptions]) -> str:
    """With `for_each`, that of the outermost list, for each of any `values` around it."""
    options = read.options
    endpoints: list[Endpoint] = [options, *(each for each in options.lists if not each.values)]
    endpoint = endpoints[-1]
    if options.cursor_order == "asc" and endpoint.pagination:
        message = "the oldest rows come first, so the first page would never show a change"
        raise ConnectorError(Code.BAD_SENSOR, message, "use a schedule")
    in_path = set(placeholders.names_in(endpoint.path))
    if not in_path.isdisjoint(placeholders.BOUNDS):
        message = "`path` holds a bound, so there is no one answer to watch"
        raise ConnectorError(Code.BAD_SENSOR, message, "use a schedule")
    read = replace(read, any_row=True)  # A mere look may leave out a filter that has a bound.
    parents: list[dict[str, object]] = [{}]
    for listing in endpoint.lists:
        parents = [fields | each for fields in parents for each in listing.values]
    client = replace(client, rules=endpoint.on_status)
    run_date = options.run_date.today()
    found = [
        _of_first_answer(Visit(client, endpoint, Parent(number, fields), read, run_date))
        for number, fields in enumerate(parents, 1)
    ]
    return found[0] if len(found) == 1 else digest(found)


def _of_first_answer(visit: Visit) -> str:
    options = visit.read.options
    try:
        if visit.endpoint is options and options.file:
            return _of_file(visit)
        return fingerprint_of_page(Walk(visit).fetch(1))
    except Skipped:
        return ABSENT
    except ConnectorError as error:
        if error.problems[0].code != Code.NOT_FOUND:
            raise
        return ABSENT


def _of_file(visit: Visit) -> str:
    """It is downloaded only if its headers do not tell."""
    if visit.endpoint.method == "GET":
        head = visit.client.follow(replace(visit.request(), method="HEAD"))
        if head.status == 200 and (stated := stated_version(head)):
            return digest(stated)
    with tempfile.TemporaryDirectory() as folder:
        return download(visit, Path(folder) / "file").fingerprint()
