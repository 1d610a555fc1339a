"""Sends rows as JSON: in batches to append them, and one by one to merge them."""

from collections.abc import Iterator
from itertools import islice
from urllib.parse import quote

from pz_core import sql
from pz_core.connectors.api import Stage
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.files.writing.json_text import write_json
from pz_core.connectors.http import documents
from pz_core.connectors.http.client import Client
from pz_core.connectors.http.wire import Request
from pz_core.connectors.http.write_options import KEY, HttpWriteOptions
from pz_core.connectors.http.write_reports import reports_after_write
from pz_core.connectors.values.columns import find_column
from pz_core.errors import Code, ConnectorError

Batches = Iterator[tuple[Request, int]]
"""Each request, with the number of its rows."""


def send_rows(client: Client, url: str, options: HttpWriteOptions, stage: Stage) -> None:
    total = sql.fetch_value(stage.db, f"SELECT count(*) FROM {stage.relation}")
    columns = [column.name for column in sql.columns_of(stage.db, stage.relation)]
    key = _usable_key(options, columns, stage) if options.strategy == "merge" else None
    # Every row is spelled before any is sent, so that a value which JSON lacks stops them all.
    folder = stage.scratch_file()
    folder.mkdir()
    [part] = write_json(stage, FileWriteOptions.model_construct(layout="ndjson"), folder, ())
    stage.before_commit()
    sent = 0
    with part.path.open("rb") as stream:
        rows = filter(None, map(bytes.strip, stream))
        batches = _appends(rows, url, options) if key is None else _merges(rows, url, options, key)
        for request, size in batches:
            try:
                _send(client, request, options)
            except ConnectorError as error:
                problem = error.problems[0]
                message = (
                    f"{problem.message}\n{sent:,} of {total:,} rows had gone out, "
                    f"not counting the {size:,} in this request; another run sends them again"
                )
                raise ConnectorError(problem.code, message, problem.hint) from None
            sent += size


def _send(client: Client, request: Request, options: HttpWriteOptions) -> None:
    answer = client.fetch(request, writes=True)
    if options.errors_in_body == "ignore":
        return
    reports = reports_after_write(request.body or b"", answer)
    hint = (
        "act on what the API says; it may have kept some rows of this request. "
        "If this is no failure, set errors_in_body: ignore"
    )
    client.heed(reports, f"the answer to {request}", hint)


def _usable_key(options: HttpWriteOptions, columns: list[str], stage: Stage) -> str:
    """An empty key or a dot would address the collection itself, and two dots its parent."""
    key = find_column(options.keys[0], columns)
    text = f"{sql.identifier(key)}::VARCHAR"
    unusable = f"SELECT {text} FROM {stage.relation} WHERE coalesce({text}, '') IN ('', '.', '..')"
    for (value,) in stage.db.execute(f"{unusable} LIMIT 1").fetchall():
        message = f"the key '{key}' holds {sql.literal(value)}, which cannot stand in a URL"
        raise ConnectorError(Code.NULL_KEY, message, "filter out such rows, or give them a key")
    return key


def _appends(rows: Iterator[bytes], url: str, options: HttpWriteOptions) -> Batches:
    while batch := list(islice(rows, options.rows_per_request)):
        if options.body_format == "ndjson":
            body, type_ = b"\n".join(batch) + b"\n", "application/x-ndjson"
        else:
            body, type_ = b"[" + b",".join(batch) + b"]", "application/json"
        method = options.method or "POST"
        yield Request(method=method, url=url, body=body, content_type=type_), len(batch)


def _merges(rows: Iterator[bytes], url: str, options: HttpWriteOptions, key: str) -> Batches:
    for row in rows:
        value = quote(documents.as_text(documents.parse(row)[key]), safe="")
        yield Request(method=options.method or "PUT", url=url.replace(KEY, value), body=row), 1
