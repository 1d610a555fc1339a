"""Fetches an answer that is a file, and refuses one that only stands in its place."""

import codecs
import hashlib
import re
from dataclasses import replace
from email.message import Message
from http import HTTPStatus
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pz_core.connectors.api import digest
from pz_core.connectors.http import documents
from pz_core.connectors.http.messages import Answer
from pz_core.connectors.http.reading.completeness import is_part_of_range
from pz_core.connectors.http.reading.page import heed_error_reports
from pz_core.connectors.http.reading.visits import Visit
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen

# A header such as <TICKER>,<DATE> has none of these.
_MARKUP = re.compile(rb"</|/>|<!|<\?xml|<html", re.I)


class Download(Frozen):
    visit: Visit
    answer: Answer
    path: Path

    @property
    def has_no_content(self) -> bool:
        return self.answer.status == HTTPStatus.NO_CONTENT

    @property
    def name(self) -> str:
        """The one that the server suggests, or else the end of the URL."""
        header = Message()
        header["content-disposition"] = self.answer.headers.get("content-disposition", "")
        name = header.get_filename() or unquote(urlsplit(self.answer.request.url).path)
        return name.rstrip("/").rpartition("/")[2]

    def fingerprint(self) -> str:
        if stated := stated_version(self.answer):
            return digest(stated)
        with self.path.open("rb") as file:
            return digest(hashlib.file_digest(file, "sha256").hexdigest())

    def refusal(self, what: str, hint: str) -> ConnectorError:
        return ConnectorError(Code.REFUSED, f"the answer to {self.answer.request} {what}", hint)

    def require_data(self, start: bytes, file_format: str) -> None:
        """A web page or an error in JSON would pass for a table with a header and no rows.

        `start` is that of the download, or of a file within it.
        """
        text = start.removeprefix(codecs.BOM_UTF8).lstrip()
        document = documents.parse_or_none(text)
        is_markup = text.startswith(b"<") and _MARKUP.search(text)
        is_said_to_be_json = "json" in self.answer.headers.get("content-type", "")
        is_json = text.startswith((b"{", b"[")) and (is_said_to_be_json or document is not None)
        if is_markup or (is_json and file_format != "json"):
            excerpt = self.visit.client.excerpt(replace(self.answer, body=start))
            hint = "check `path` and `format`, and that `auth` is accepted"
            raise self.refusal(f"is no {file_format} file{excerpt}", hint)
        if document is not None:
            heed_error_reports(document, f"the answer to {self.answer.request}", self.visit)


def stated_version(answer: Answer) -> str | None:
    return answer.headers.get("etag") or answer.headers.get("last-modified")


def download(visit: Visit, path: Path) -> Download:
    answer = visit.first_answer(replace(visit.request(), save_to=path))
    found = Download(visit, answer, path)
    if answer.status == HTTPStatus.ACCEPTED:
        what = f"is not ready: the API answered 202 Accepted{visit.client.excerpt(answer)}"
        raise found.refusal(what, "run it again later")
    if visit.endpoint.partial is None:
        hint = "a file is read in one request; if a part will do, set partial: accept"
        if answer.status == HTTPStatus.PARTIAL_CONTENT:
            raise found.refusal("is only a part: the API answered 206 Partial Content", hint)
        if is_part_of_range(answer):
            raise found.refusal("is only a part, by Content-Range", hint)
        if answer.next_link:
            raise found.refusal("links to a next page", hint)
    return found
