"""The driver's errors as ours. It gives few classes and no codes, so the text has to tell."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from pz_core.connectors.api import Cancelled
from pz_core.connectors.delta.location import TableLocation
from pz_core.connectors.files.stores.s3.failures import no_credentials, refusal, unreachable
from pz_core.errors import Code, ConnectorError, PzError

_NETWORK = (
    "error sending request|HTTP error|error decoding response body|request or response body error"
)


@contextmanager
def translating(location: TableLocation) -> Iterator[None]:
    try:
        yield
    except (PzError, Cancelled, duckdb.Error):
        raise
    except Exception as error:
        # The driver also raises OSError, ValueError and plain Exception. Any other is a bug.
        ours = type(error).__module__.partition(".")[0] not in ("_internal", "deltalake", "pyarrow")
        if ours and type(error) is not Exception and not isinstance(error, OSError | ValueError):
            raise
        raise _translate(error, location) from None


def conflict(location: TableLocation) -> ConnectorError:
    message = f"another commit to {location.uri} came first"
    hint = "run again, or raise `retry.max_attempts` if the table has many writers"
    return ConnectorError(Code.REFUSED, message, hint, transient=True)


def _translate(error: Exception, location: TableLocation) -> ConnectorError:
    uri, options = location.uri, location.options
    text = " ".join(re.sub(r"\x1b\[\d+m|↳", "", str(error)).split())
    # A preview of the rows may follow, which could hold any words and any private value.
    text = text.partition("Preview of invalid data")[0].strip()
    if location.in_s3:
        if status := re.search(r"status(?: code)?:? (\d{3})\b", text):
            code = re.search(r"<Code>(\w+)</Code>", text)
            if status[1] in ("409", "412"):
                return conflict(location)
            if not code or code[1] != "NoSuchKey":
                return refusal(options, int(status[1]), code[1] if code else "", uri)
        if "redirect without LOCATION" in text:
            return refusal(options, 301, "", uri)
        if re.search("(?i)loading credentials|credential provider|provide credentials", text):
            return no_credentials(options, "the AWS credential chain gave none")
        if re.search(_NETWORK, text):
            late = re.search("timed out", text)
            return unreachable(options, "it did not answer in time" if late else text[-80:])
    if re.search(
        r"Failed to commit transaction: (\d+|.*[Cc]oncurrent|.*changed)|already exists", text
    ):
        return conflict(location)
    if isinstance(error, PermissionError) or "Permission denied" in text:
        hint = "check who may read and write the folder"
        return ConnectorError(Code.ACCESS_DENIED, f"access to {uri} is denied", hint)
    if isinstance(error, NotADirectoryError) or re.search("No space left|Read-only file", text):
        hint = "check that it is a folder, and that its disk has room"
        return ConnectorError(Code.STORAGE, f"cannot use {uri}: {text}", hint)
    if re.search(r"(?i)NoSuchKey|Object at location .* not found|file not found", text):
        message = f"a file that the log of {uri} names is gone"
        hint = "VACUUM removes the files of old versions; read a newer one, or repair the table"
        return ConnectorError(Code.DAMAGED_FILE, message, hint)
    hint = "check the table's constraints and features against the rows and the Delta library"
    return ConnectorError(Code.REFUSED, f"{uri}: {text.partition('<?xml')[0][:600]}", hint)
