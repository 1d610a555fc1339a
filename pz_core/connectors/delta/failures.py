"""The driver's errors as ours. It gives few classes and no codes, so the text has to tell."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import duckdb

from pz_core.connectors.api import Cancelled
from pz_core.connectors.delta.location import TableLocation
from pz_core.connectors.delta.options import DeltaOptions
from pz_core.connectors.files.stores.azure import failures as azure
from pz_core.connectors.files.stores.gcs import failures as google
from pz_core.connectors.files.stores.objects.failures import NO_ANSWER, NOBODY_THERE
from pz_core.connectors.files.stores.s3 import failures as s3
from pz_core.errors import Code, ConnectorError, PzError

_LONGEST_REASON = 600
_NO_TOKEN = (
    "(?i)performing token request|invalid access key|decode service account|reading pem file"
    "|invalid RSA key"
)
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
    text = re.sub(r"\bsig=[^&\s)]+", "sig=***", text)  # Of Azure's shared access signature.
    if location.options.cloud:
        failure = _cloud_failure(text, location)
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


class _Wording(NamedTuple):
    """One cloud's errors, for one connection."""

    refusal: Callable[[int, str, str], ConnectorError]
    unreachable: Callable[[str], ConnectorError]
    not_signed_in: Callable[[], ConnectorError]


def _wording(options: DeltaOptions) -> _Wording:
    if options.cloud == "az":
        return _Wording(
            partial(azure.refusal, options.azure),
            partial(azure.unreachable, options.azure),
            partial(azure.not_signed_in, options.azure, "it got no token, or the key is damaged"),
        )
    if options.cloud == "gs":
        return _Wording(
            partial(google.refusal, options.google),
            partial(google.unreachable, options.google),
            partial(google.not_signed_in, options.google, "it got no token, or the key is damaged"),
        )
    return _Wording(
        partial(s3.refusal, options),
        partial(s3.unreachable, options),
        partial(s3.no_credentials, options, "the AWS credential chain gave none"),
    )


def _cloud_failure(text: str, location: TableLocation) -> ConnectorError | None:
    """None if the text tells of nothing that is particular to a cloud."""
    uri, wording = location.uri, _wording(location.options)
    is_of_signing_in = location.options.cloud != "s3" and re.search(_NO_TOKEN, text)
    if is_of_signing_in and not re.search(_NETWORK, text):
        return wording.not_signed_in()
    if found_status := re.search(r"status(?: code)?:? (\d{3})\b", text):
        status = int(found_status[1])
        found_code = re.search(r"<Code>(\w+)</Code>", text)
        code = found_code[1] if found_code else ""
        if status in (409, 412):
            return _conflict(location)
        if code not in ("NoSuchKey", "BlobNotFound"):
            return wording.refusal(status, code, uri)
    if "redirect without LOCATION" in text:
        return wording.refusal(301, "", uri)
    if re.search("(?i)loading credentials|credential provider|provide credentials", text):
        return wording.not_signed_in()
    if re.search(_NETWORK, text):
        return wording.unreachable(_network_fault(text))
    return None


def _network_fault(text: str) -> str:
    if "timed out" in text:
        return NO_ANSWER
    if re.search("Connection refused|dns error", text):
        return NOBODY_THERE
    _, _, whole_words = text[-80:].partition(" ")  # The cause comes last.
    return whole_words
