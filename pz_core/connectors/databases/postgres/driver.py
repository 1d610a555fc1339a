"""Connects with psycopg, and words its errors."""

import re
import ssl
from pathlib import Path
from typing import Any

import psycopg

from pz_core.connectors.databases import failures, tls
from pz_core.connectors.databases.postgres.options import PostgresOptions
from pz_core.errors import Code, ConnectorError

Connection = psycopg.Connection[tuple[Any, ...]]

# By SQLSTATE: a broken connection, too many of them, or a server that is starting or stopping.
_GONE = ("08", "53300", "57P")
# A serialization failure, a deadlock, a lock time-out, or a slot that is in use.
_WORTH_REPEATING = ("40001", "40P01", "55P03", "55006")
# A failed sign-in, or a missing right.
_DENIED = ("28", "42501")
_NO_SUCH_TABLE = "42P01"
_VERIFYING = ("verify-ca", "verify-full")


def open_connection(
    options: PostgresOptions, project_dir: Path, *, replicates: bool = False
) -> Connection:
    ssl_mode, authority = _tls_settings(options, project_dir)
    return psycopg.connect(
        host=options.host,
        port=options.port,
        dbname=options.database,
        user=options.user,
        password=options.password.get_secret_value() if options.password else None,
        sslmode=ssl_mode,
        sslrootcert=authority,
        connect_timeout=max(round(options.longest_connect.total_seconds()), 1),
        keepalives_idle=30,
        keepalives_interval=10,
        keepalives_count=3,
        client_encoding="UTF8",
        application_name="pz",
        replication="database" if replicates else None,
        autocommit=True,
        prepare_threshold=None,  # A pooler may not keep prepared statements.
    )


def _tls_settings(options: PostgresOptions, project_dir: Path) -> tuple[str | None, str | None]:
    """libpq's `sslmode` and `sslrootcert`."""
    if not tls.trusts_system(options, project_dir):
        file = tls.authority_file(options, project_dir, must_exist=options.ssl_mode in _VERIFYING)
        return options.ssl_mode, str(file) if file else None
    mode = options.ssl_mode or "verify-full"  # As in libpq.
    if mode not in _VERIFYING:
        return mode, None
    # psycopg's wheel has an OpenSSL of its own, which cannot find this machine's authorities.
    return mode, ssl.get_default_verify_paths().cafile or "system"


def explain(error: psycopg.Error, options: PostgresOptions) -> ConnectorError:
    state = error.sqlstate
    if not state:
        return _explain_by_text(error, options)
    # Not the detail, which may quote a whole row.
    reason = error.diag.message_primary or state
    if column := re.search(r", column (.*?)(: |$)", error.diag.context or "", re.M):
        reason += f", in the column '{column[1]}'"
    if state.startswith(_GONE):
        return failures.unreachable(options, reason)
    if state.startswith(_DENIED):
        return failures.denied(reason)
    if state == _NO_SUCH_TABLE:
        return ConnectorError(Code.NOT_FOUND, reason, "check the table's name, schema and case")
    return failures.refusal(reason, transient=state in _WORTH_REPEATING)


def _explain_by_text(error: psycopg.Error, options: PostgresOptions) -> ConnectorError:
    """For an error with no SQLSTATE, as is each that libpq gives while it connects."""
    first_line, _, _ = str(error).partition("\n")
    _, _, cause = first_line.rpartition("failed: ")
    reason = " ".join(cause.split())
    if re.search("authentication failed|no password|pg_hba|role .* (not|does)|denied for", reason):
        return failures.denied(reason.removeprefix("FATAL: "))
    if re.search("certificate verify failed|does not match host name", reason):
        return tls.untrusted(options, reason)
    if unread := re.search('could not read root certificate file "(.*)": (.*)', reason):
        return tls.unusable_authority(Path(unread[1]), unread[2])
    if re.search("database .* does not exist", reason):
        return failures.no_database(options)
    if "startup parameter: replication" in reason:
        message = f"a full load under cdc needs a replication connection: {reason}"
        hint = "connect to the server itself, and not through a pooler"
        return ConnectorError(Code.CANNOT_MIRROR, message, hint)
    return failures.unreachable(options, reason)
