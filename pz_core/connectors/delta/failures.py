"""The driver's errors as ours. It gives few classes and no codes, so the text has to tell."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from pz_core.connectors.api import Cancelled
from pz_core.connectors.delta.location import TableLocation
from pz_core.connectors.files.stores.s3.failures import no_credentials, refusal, unreachable
from pz_core.errors import Code, ConnectorError, PzError

_LONGEST_REASON = 600
_NETWORK = (
    "error sending request|HTTP error|error decoding response body|request or response body error"
)


@contextmanager
def translating(location: TableLocation) -> Iterator[None]:
    """Turns the driver's errors within the block into `ConnectorError`."""
    try:
        yield
    except (PzError, Cancelled, duckdb.Error):
        raise
    except Exception as error:
        if not _is_from_driver(error):
            raise
        raise _translate(error, location) from None


def _is_from_driver(error: Exception) -> bool:
    from deltalake.exceptions import DeltaError
    from pyarrow import ArrowException

    # Besides its own classes, the driver raises OSError, ValueError and plain Exception.
    is_plain = type(error) is Exception
    return is_plain or isinstance(error, DeltaError | ArrowException | OSError | ValueError)


def _conflict(location: TableLocation) -> ConnectorError:
    message = f"another commit to {location.uri} came first"
    hint = "run again, or raise `retry.max_attempts` if the table has many writers"
    return ConnectorError(Code.REFUSED, message, hint, transient=True)


def _translate(error: Exception, location: TableLocation) -> ConnectorError:
    uri = location.uri
    undecorated = re.sub(r"\x1b\[\d+m|↳", "", str(error))  # Its colours and arrows.
    text = " ".join(undecorated.split())
    # A preview of the rows may follow, which could hold any words and any private value.
    text = text.partition("Preview of invalid data")[0].strip()
    if location.in_s3:
        failure = _s3_failure(text, location)
        if failure:
            return failure
    if re.search(
        r"Failed to commit transaction: (\d+|.*[Cc]oncurrent|.*changed)|already exists", text
    ):
        return _conflict(location)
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
    before_body, _, _ = text.partition("<?xml")
    return ConnectorError(Code.REFUSED, f"{uri}: {before_body[:_LONGEST_REASON]}", hint)


def _s3_failure(text: str, location: TableLocation) -> ConnectorError | None:
    """None if the text tells of nothing that is particular to S3."""
    uri, options = location.uri, location.options
    if found_status := re.search(r"status(?: code)?:? (\d{3})\b", text):
        status = int(found_status[1])
        found_code = re.search(r"<Code>(\w+)</Code>", text)
        code = found_code[1] if found_code else ""
        if status in (409, 412):
            return _conflict(location)
        if code != "NoSuchKey":
            return refusal(options, status, code, uri)
    if "redirect without LOCATION" in text:
        return refusal(options, 301, "", uri)
    if re.search("(?i)loading credentials|credential provider|provide credentials", text):
        return no_credentials(options, "the AWS credential chain gave none")
    if re.search(_NETWORK, text):
        if "timed out" in text:
            return unreachable(options, "it did not answer in time")
        return unreachable(options, text[-80:])  # The cause comes last.
    return None
