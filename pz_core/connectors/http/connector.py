"""The http connector. What needs httpx is imported when the first request is made."""

import threading
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from pz_core import sql
from pz_core.connectors.api import (
    Abilities,
    Connector,
    Context,
    Fetched,
    Identity,
    Read,
    Refresh,
    Retry,
    Stage,
    Write,
    digest,
    strategy_names,
    with_one_loopback,
)
from pz_core.connectors.http.documents import parse_or_none
from pz_core.connectors.http.messages import Request
from pz_core.connectors.http.options.connection import HttpOptions
from pz_core.connectors.http.options.read import HttpReadOptions
from pz_core.connectors.http.options.write import KEY, HttpWriteOptions
from pz_core.connectors.http.placeholders import shown_path
from pz_core.connectors.http.urls import below, shown
from pz_core.connectors.http.writing.batches import HTTP_STRATEGIES

if TYPE_CHECKING:
    from pz_core.connectors.http.sending.client import Api, Client


class Http(Connector[HttpOptions, HttpReadOptions, HttpWriteOptions]):
    abilities = Abilities(
        strategies=strategy_names(HTTP_STRATEGIES), remote=True, bounded_reads=True
    )
    connection_options = HttpOptions
    read_options = HttpReadOptions
    write_options = HttpWriteOptions

    def __init__(self, options: HttpOptions, project_dir: Path) -> None:
        super().__init__(options, project_dir)
        self._api: Api | None = None
        self._lock = threading.Lock()

    def read(self, request: Read[HttpReadOptions], stage: Stage) -> str | None:
        from pz_core.connectors.http.reading.columns import known_columns
        from pz_core.connectors.http.reading.read import read_entity

        if request.columns_only and (columns := known_columns(request.options)):
            stage.create_empty(columns)
            return None
        with self._client(stage, request.options.retry) as client:
            return read_entity(client, request, stage)

    def fetch_changes(self, request: Refresh[HttpReadOptions], stage: Stage) -> Fetched:
        from pz_core.connectors.http.reading.read import read_entity

        options, keys = request.read.options, request.sync.keys
        texts = []
        if options.infer_columns and request.held:
            # A few new values could pass for times or numbers, and would be spelt anew as such.
            texts = _text_columns(request.held.open(), stage)
        with self._client(stage, options.retry) as client:
            fingerprint = read_entity(client, request.read, stage, texts)
        return Fetched(
            position="cursor",
            match_by=keys,
            key_names=keys,
            unseen=["pz_page", "pz_fetched_at"] if options.has_payload else [],
            fingerprint=fingerprint,
        )

    def write(self, request: Write[HttpWriteOptions], stage: Stage) -> str:
        from pz_core.connectors.http.writing.write import send_rows

        options = request.options
        with self._client(stage, options.retry) as client:
            send_rows(client, self._url(request.entity, options), options, stage)
        return self.address(request.entity, options)

    def check(self, stage: Stage) -> None:
        from pz_core.connectors.http.error_reports import in_place_of_record

        base_url = self.options.base_url
        with self._client(stage) as client:
            if self.options.check_path is None:
                answer = client.send(Request(url=base_url))
                if answer.status in (401, 403):
                    raise client.refusal(answer)
                return
            answer = client.fetch(Request(url=below(base_url, self.options.check_path)))
            document = parse_or_none(answer.body)
            if isinstance(document, dict):
                hint = "check `auth` and `check_path`"
                client.heed(in_place_of_record(document, ()), str(answer.request), hint)

    def address(self, entity: str, options: HttpReadOptions | HttpWriteOptions) -> str:
        """The entity's URL, without its query and without the key of a merge."""
        collection, _, _ = shown(self._url(entity, options)).partition(KEY)
        return collection.rstrip("/")

    def write_identity(self, entity: str, options: HttpWriteOptions) -> Identity:
        """With the query, which can choose a database. As a digest, since it can hold a key."""
        query = urlsplit(self._url(entity, options)).query
        return Identity(digest([with_one_loopback(self.address(entity, options)), query]))

    def fingerprint(self, request: Read[HttpReadOptions]) -> str:
        from pz_core.connectors.http.reading.fingerprints import fingerprint_of_entity

        with self._client(Context(stopping=request.stopping), request.options.retry) as client:
            return fingerprint_of_entity(client, request)

    def time_of_read_column(self, options: HttpReadOptions) -> str | None:
        return "pz_fetched_at" if options.has_payload else None

    def _url(self, entity: str, options: HttpReadOptions | HttpWriteOptions) -> str:
        path = quote(entity, safe="") if options.path is None else shown_path(options.path)
        return below(self.options.base_url, path)

    def _client(
        self, context: Context, retry: Retry | None = None
    ) -> AbstractContextManager["Client"]:
        from pz_core.connectors.http.sending.client import Api

        with self._lock:
            if self._api is None:
                self._api = Api(self.options)
        return self._api.client(context, retry)


def _text_columns(relation: str, stage: Stage) -> list[str]:
    """Without those that are text only for want of a value."""
    columns = sql.columns_of(stage.db, relation)
    counts = sql.fetch_row(stage.db, f"SELECT count(COLUMNS(*)) FROM {relation}")
    pairs = zip(columns, counts, strict=True)
    return [column.name for column, count in pairs if count and column.type == "VARCHAR"]
