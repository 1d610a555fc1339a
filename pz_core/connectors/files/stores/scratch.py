"""The local files of a store that is on a server: copies of what it reads, and drafts."""

import hashlib
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from pz_core.connectors.api import Stage
from pz_core.connectors.files.store import why_unwritable
from pz_core.errors import Code, ConnectorError


def place_for_copy(key: str, stage: Stage) -> Path:
    """It keeps the key's ending, such as ".csv.gz". The rest may be no legal name here."""
    ending = re.search(r"(\.[a-zA-Z0-9]{1,8}){0,2}$", key)
    return Path(f"{stage.scratch_file()}{ending[0] if ending else ''}")


def checksum_of(path: Path) -> str:
    with path.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()[:32]


@contextmanager
def drafting_in_scratch(stage: Stage) -> Iterator[Path]:
    with using_scratch():
        drafts = stage.scratch_file()
        drafts.mkdir()
        try:
            yield drafts
        except duckdb.IOException as error:
            reason = why_unwritable(error, drafts.name)
            if reason is None:  # It is about a file that a view reads.
                raise
            raise _no_room(reason) from None
        finally:
            shutil.rmtree(drafts, ignore_errors=True)


@contextmanager
def using_scratch() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _no_room(error.strerror or str(error)) from None


def _no_room(reason: str) -> ConnectorError:
    message = f"cannot keep a file in the work folder: {reason}"
    return ConnectorError(Code.STORAGE, message, "check that its disk has room")
