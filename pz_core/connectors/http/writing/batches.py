"""The strategies that an API can be written with, and the requests that each makes of the rows."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple, Protocol
from urllib.parse import quote

from pz_core import sql
from pz_core.connectors.api import APPEND, MERGE, Stage, Strategy
from pz_core.connectors.http import documents
from pz_core.connectors.http.messages import Request
from pz_core.connectors.http.options.write import KEY, HttpWriteOptions
from pz_core.connectors.values.columns import find_column
from pz_core.errors import Code, ConnectorError


class Batch(NamedTuple):
    request: Request
    row_count: int


class Batcher(Protocol):
    """Making one checks the stage's rows, so that an unusable row stops the write as a whole."""

    def batches(self, url: str, rows: Iterator[bytes]) -> Iterator[Batch]:
        """The requests for these rows, each of which is a JSON object."""


class _Appends:
    """Many rows in each request."""

    def __init__(self, options: HttpWriteOptions, stage: Stage) -> None:
        self._options = options

    def batches(self, url: str, rows: Iterator[bytes]) -> Iterator[Batch]:
        method = self._options.method or "POST"
        while taken := list(islice(rows, self._options.rows_per_request)):
            if self._options.body_format == "ndjson":
                body = b"\n".join(taken) + b"\n"
                content_type = "application/x-ndjson"
            else:
                body = b"[" + b",".join(taken) + b"]"
                content_type = "application/json"
            request = Request(method=method, url=url, body=body, content_type=content_type)
            yield Batch(request, len(taken))


class _Merges:
    """One request for each row, to a URL that holds its key."""

    def __init__(self, options: HttpWriteOptions, stage: Stage) -> None:
        self._method = options.method or "PUT"
        columns = [column.name for column in sql.columns_of(stage.db, stage.relation)]
        self._key = find_column(options.keys[0], columns)
        _refuse_unusable_values(self._key, stage)

    def batches(self, url: str, rows: Iterator[bytes]) -> Iterator[Batch]:
        for row in rows:
            value = documents.as_text(documents.parse(row)[self._key])
            row_url = url.replace(KEY, quote(value, safe=""))
            yield Batch(Request(method=self._method, url=row_url, body=row), 1)


def _refuse_unusable_values(key: str, stage: Stage) -> None:
    """An empty key or a dot would address the collection itself, and two dots its parent."""
    text = f"{sql.identifier(key)}::VARCHAR"
    unusable = stage.db.execute(
        f"SELECT {text} FROM {stage.relation} WHERE coalesce({text}, '') IN ('', '.', '..') LIMIT 1"
    ).fetchall()
    if unusable:
        [(value,)] = unusable
        message = f"the key '{key}' holds {sql.literal(value)}, which cannot stand in a URL"
        raise ConnectorError(Code.NULL_KEY, message, "filter out such rows, or give them a key")


HTTP_STRATEGIES: dict[Strategy, Callable[[HttpWriteOptions, Stage], Batcher]] = {
    APPEND: _Appends,
    MERGE: _Merges,
}
