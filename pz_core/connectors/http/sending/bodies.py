"""Takes in the body of an answer, in memory or in a file, and never more than its limit."""

import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from pz_core.connectors.api import Context
from pz_core.connectors.http.messages import Request
from pz_core.connectors.http.options.connection import HttpOptions
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen

KEPT_OF_A_FILE = 100_000
_CHUNK = 2**20


class Body(Frozen, kw_only=True):
    request: Request
    chunks: Iterable[bytes]
    """As they were sent. httpx would inflate each whole, however large."""
    encoding: str
    options: HttpOptions
    context: Context

    def read(self) -> bytes:
        megabytes = self.options.max_response_mb
        hint = "ask for smaller pages, or raise `max_response_mb`"
        body = io.BytesIO()
        self._copy(self._metered(), body, megabytes, hint)
        if self._is_compressed and body.tell():
            packed, body = body, io.BytesIO()
            self._copy(self._inflated(packed), body, megabytes, hint)
        return body.getvalue()

    def save(self, path: Path) -> bytes:
        """Returns the start of the file."""
        hint = "raise `max_download_mb`"
        with path.open("wb") as file:
            self._copy(self._metered(), file, self.options.max_download_mb, hint)
        if self._is_compressed and path.stat().st_size:
            packed_path = path.rename(path.with_name(f"{path.name}.packed"))
            with packed_path.open("rb") as packed, path.open("wb") as file:
                self._copy(self._inflated(packed), file, self.options.max_unpacked_mb, hint)
            packed_path.unlink()
        with path.open("rb") as file:
            return file.read(KEPT_OF_A_FILE)

    @property
    def _is_compressed(self) -> bool:
        return self.encoding.lower() not in ("", "identity")

    def _metered(self) -> Iterator[bytes]:
        for chunk in self.chunks:
            self.context.meter.add(size=len(chunk))
            yield chunk

    def _copy(self, chunks: Iterable[bytes], to: IO[bytes], megabytes: float, hint: str) -> None:
        for chunk in chunks:
            self.context.raise_if_cancelled()
            to.write(chunk)
            if to.tell() > megabytes * 2**20:
                message = f"the answer to {self.request} is over {megabytes:g} MB"
                raise ConnectorError(Code.REFUSED, message, hint)

    def _inflated(self, packed: IO[bytes]) -> Iterator[bytes]:
        """Raises EOFError if it is cut off."""
        packed.seek(0)
        if self.encoding.lower() in ("gzip", "x-gzip"):
            with gzip.GzipFile(fileobj=packed) as stream:
                while chunk := stream.read(_CHUNK):
                    yield chunk
            return
        inflater = zlib.decompressobj()
        while not inflater.eof:
            more = inflater.unconsumed_tail or packed.read(_CHUNK)
            if not more:
                raise EOFError
            yield inflater.decompress(more, _CHUNK)
