"""Finds out whether a Postgres connection has a server session to itself."""

import threading
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import timedelta

import psycopg

from pz_core.connectors.databases.postgres.driver import Connection
from pz_core.connectors.databases.watchdog import Watchdog

_ROUNDS = 4
_WAIT_FOR_THE_POOL = timedelta(seconds=2)


def shares_its_session(db: Connection, connect: Callable[[], Connection]) -> bool:
    """True behind a pooler in transaction or statement mode. Leaves nothing on the server.

    A pooler does not tell its mode, so a second connection takes turns with the first. In session
    mode, each stays with a server process of its own.
    """
    if _session_of(db) == db.info.backend_pid:
        return False  # A pooler makes up the process id that it announces.
    # Some proxies give a client its own session from its first SET on. This one changes nothing.
    db.execute("SET application_name = 'pz'")
    ours, theirs = {_session_of(db)}, set[int]()
    # A pool in session mode may have no second session to give, and that is no fault.
    with (
        suppress(psycopg.OperationalError),
        closing(connect()) as other,
        Watchdog(other.fileno(), threading.Event(), _WAIT_FOR_THE_POOL, lambda: None) as watchdog,
    ):
        # Two statements a turn, or a pool that rotates two sessions would look like session mode.
        for _ in range(_ROUNDS):
            with watchdog.waiting():
                theirs.update([_session_of(other), _session_of(other)])
            ours.update([_session_of(db), _session_of(db)])
    ours.update(_session_of(db) for _ in range(_ROUNDS))
    return len(ours) > 1 or not ours.isdisjoint(theirs)


def _session_of(db: Connection) -> int:
    """The id of the server process that answers this connection now."""
    [(process_id,)] = db.execute("SELECT pg_backend_pid()").fetchall()
    return int(process_id)
