"""The files in a download: itself, or those that `members` picks from a zip archive."""

import lzma
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pz_core.connectors.api import Stage
from pz_core.connectors.files.globs import matches
from pz_core.connectors.http.options.file import FileAnswer
from pz_core.connectors.http.reading.downloads import Download
from pz_core.errors import Code, ConnectorError, listed

_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
# zipfile raises the last two for a password, and for a compression that it lacks.
_UNREADABLE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


class Member(NamedTuple):
    download: Download
    name: str
    path: Path

    @property
    def label(self) -> str:
        request = str(self.download.answer.request)
        return request if self.path == self.download.path else f"{self.name} in {request}"


def members_of(download: Download, options: FileAnswer, stage: Stage) -> list[Member]:
    if download.has_no_content:
        return []
    if not _is_archive(download, options):
        return [Member(download, download.name, download.path)]
    try:
        with zipfile.ZipFile(download.path) as archive:
            members = list(_unpacked(archive, download, options, stage))
    except _UNREADABLE as error:
        download.require_data(download.answer.body, "zip")
        message = f"the answer to {download.answer.request} cannot be unpacked: {error}"
        raise ConnectorError(Code.DAMAGED_FILE, message, "check `path` and `archive`") from None
    download.path.unlink()
    return members


def _is_archive(download: Download, options: FileAnswer) -> bool:
    if options.archive != "auto":
        return options.archive == "zip"
    if options.members:
        return True
    # A workbook is a zip archive too.
    is_workbook = options.format == "xlsx" or download.name.lower().endswith(".xlsx")
    return download.answer.body.startswith(_ZIP_STARTS) and not is_workbook


def _unpacked(
    archive: zipfile.ZipFile, download: Download, options: FileAnswer, stage: Stage
) -> Iterator[Member]:
    entries = _chosen(archive, download, options, stage)
    megabytes = download.visit.client.api.options.max_unpacked_mb
    # zipfile gives no more of an entry than its stated size.
    if sum(entry.file_size for entry in entries) > megabytes * 2**20:
        raise download.refusal(f"unpacks to over {megabytes:g} MB", "raise `max_download_mb`")
    for entry in entries:
        stage.raise_if_cancelled()
        path = stage.scratch_file()  # And not the entry's name, which could lead anywhere.
        with archive.open(entry) as packed, path.open("wb") as file:
            shutil.copyfileobj(packed, file)
        yield Member(download, entry.filename, path)


def _chosen(
    archive: zipfile.ZipFile, download: Download, options: FileAnswer, stage: Stage
) -> list[zipfile.ZipInfo]:
    files = [entry for entry in archive.infolist() if not entry.is_dir()]
    files.sort(key=lambda entry: entry.filename)
    chosen = [entry for entry in files if matches(options.members or "**", entry.filename)]
    names = listed([entry.filename for entry in files]) or "nothing"
    if options.members is None and len(chosen) > 1:
        what = f"is a zip archive of several files: {names}"
        raise download.refusal(what, "choose among them with `members`, as in members: '*.csv'")
    if not chosen:
        what = f"has no file that `members` matches, and holds {names}"
        if options.if_missing == "error":
            raise download.refusal(what, "correct it, or set if_missing: empty")
        stage.notify("passed over an archive with no file that `members` matches")
    return chosen
