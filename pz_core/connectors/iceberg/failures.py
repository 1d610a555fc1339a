"""What can go wrong with any table, and the library's errors as ours."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
from pydantic import ValidationError

from pz_core.connectors.api import Cancelled
from pz_core.errors import Code, ConnectorError, PzError

LONGEST_REASON = 300
WORDED = (PzError, Cancelled, duckdb.Error, MemoryError)
"""The errors that need no other words."""


class Conflict(ConnectorError):
    """A commit was surely not made, since the table was no longer as it required."""


def conflict(table: str) -> Conflict:
    message = f"another commit to {table} came first"
    hint = "run again, or raise `retry.max_attempts` if the table has many writers"
    return Conflict(Code.REFUSED, message, hint, transient=True)


def unsupported(message: str, hint: str) -> ConnectorError:
    return ConnectorError(Code.NOT_SUPPORTED, message, hint)


def bad_property(table: str, reason: str) -> ConnectorError:
    message = f"{table} has a property that cannot be used: {reason}"
    return ConnectorError(Code.REFUSED, message, "correct or remove it, with another engine")


def gone(location: str) -> ConnectorError:
    """Not PZ0312, by which a table would count as not yet written."""
    message = f"{location} is gone, though its table names it"
    hint = "expiring snapshots removes their files; read a newer one, or repair the table"
    return ConnectorError(Code.DAMAGED_FILE, message, hint)


def damaged(location: str, reason: str) -> ConnectorError:
    hint = "restore the file, or roll the table back to a snapshot from before it"
    return ConnectorError(Code.DAMAGED_FILE, f"cannot read {location}: {reason}", hint)


def cut_short(location: str) -> ConnectorError:
    return damaged(location, "it is cut short")


@contextmanager
def parsing(location: str) -> Iterator[None]:
    """For a block that decodes this file. A decoder raises nearly anything for bad bytes."""
    try:
        yield
    except WORDED:
        raise
    except Exception as error:
        raise damaged(location, reason_of(error)) from None


def reason_of(error: BaseException) -> str:
    """Without the input that pydantic would quote, which can be a catalog's whole answer."""
    for each in (error, error.__cause__):
        if isinstance(each, ValidationError):
            first = each.errors()[0]
            return f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
    return " ".join(str(error).split())[:LONGEST_REASON] or type(error).__name__


@contextmanager
def loading_library() -> Iterator[None]:
    """pyiceberg parses its own settings as it is imported, though pz uses none of them."""
    try:
        yield
    except ImportError:
        raise
    except Exception:
        # The library's own message would quote the file, which holds tokens.
        message = "pyiceberg cannot load, since its own settings are not valid"
        hint = "mend or remove .pyiceberg.yaml and the PYICEBERG_ variables; pz needs neither"
        raise ConnectorError(Code.ENVIRONMENT, message, hint) from None
