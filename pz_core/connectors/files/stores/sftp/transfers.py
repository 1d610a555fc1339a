"""Moves one file's bytes, with many requests under way at once."""

import errno
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

from pz_core.connectors.api import Context
from pz_core.connectors.files.stores.scratch import using_scratch
from pz_core.errors import Code, ConnectorError

if TYPE_CHECKING:
    from paramiko import SFTPClient, SFTPFile

_CHUNK_BYTES = 2**15
"""The most that every server takes in one request."""
_BATCH_BYTES = 2**23
"""The most that is asked for, or sent, before all its answers are awaited."""
_LONGEST_SENDING_SECONDS = 2
"""A server with small buffers may take no more requests until its answers are read."""
_STARTING_SENDER = threading.Lock()
"""So that no download takes another's thread for its own."""


def download(sftp: "SFTPClient", path: str, size: int, copy: IO[bytes], context: Context) -> None:
    """The first `size` bytes, or as many as there are."""
    with sftp.open(path, "rb") as remote:
        for start in range(0, size, _BATCH_BYTES):
            end = min(start + _BATCH_BYTES, size)
            _request_up_to(end, remote)
            while wanted := min(end - remote.tell(), _CHUNK_BYTES):
                context.raise_if_cancelled()
                chunk = remote.read(wanted)
                with using_scratch():  # Or its error would be taken for the server's.
                    copy.write(chunk)
                context.meter.add(size=len(chunk))
                if len(chunk) < wanted:
                    return


def _request_up_to(end: int, remote: "SFTPFile") -> None:
    """Sends all the requests before any answer is read.

    paramiko sends them from a thread. If a read overtakes that thread, paramiko asks for the rest
    again, one request at a time.
    """
    with _STARTING_SENDER:
        others = set(threading.enumerate())
        remote.prefetch(end)
        new = set(threading.enumerate()) - others
    for thread in new:
        if "prefetch" in thread.name:
            thread.join(_LONGEST_SENDING_SECONDS)


def upload(sftp: "SFTPClient", source: Path, path: str, context: Context) -> None:
    size = source.stat().st_size
    with source.open("rb") as local, sftp.open(path, "wb", bufsize=0) as remote:
        while chunk := local.read(_CHUNK_BYTES):
            context.raise_if_cancelled()
            # Only a write that is not pipelined makes paramiko read the answers to those before
            # it. Its own `put` ends without one, and so misses an error among the last hundred.
            ends_batch = local.tell() == size or local.tell() % _BATCH_BYTES == 0
            remote.set_pipelined(not ends_batch)
            remote.write(chunk)
            context.meter.add(size=len(chunk))
    if sftp.stat(path).st_size != size:  # paramiko also hides an error in closing a file.
        raise OSError(errno.EIO, "it has not kept all the bytes")


def rename(sftp: "SFTPClient", temporary: str, path: str, label: str) -> None:
    """The protocol's own rename may refuse to replace a file. OpenSSH's extension does not."""
    try:
        sftp.rename(temporary, path)
    except (TimeoutError, FileNotFoundError):
        raise
    except OSError:
        if not exists(sftp, path):
            raise
        _replace(sftp, temporary, path, label)


def _replace(sftp: "SFTPClient", temporary: str, path: str, label: str) -> None:
    try:
        sftp.posix_rename(temporary, path)
    except (TimeoutError, FileNotFoundError):
        raise
    except OSError as error:
        # To remove the old file first would leave a time with no file, or lose it in a crash.
        message = f"the server cannot replace {label} in one step: {error.strerror or error}"
        hint = (
            "check that the file may be replaced. If the server lacks posix-rename, write "
            "`strategy: 'append'`, which gives each file a new name"
        )
        raise ConnectorError(Code.REFUSED, message, hint) from None


def exists(sftp: "SFTPClient", path: str) -> bool:
    with suppress(FileNotFoundError):
        sftp.stat(path)
        return True
    return False
