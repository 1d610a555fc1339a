"""Moves one object's bytes, whole or not at all."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from pz_core.connectors.api import Context
from pz_core.connectors.files.store import StoredFile, changed_while_read
from pz_core.connectors.files.stores.s3.client import answer_of

PART_BYTES = 8 * 2**20
_AT_ONCE = 8

T = TypeVar("T")
U = TypeVar("U")


def several_at_once(work: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """The results in order. After a failure, nothing more is started."""
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        futures = [pool.submit(work, item) for item in items]
        for finished in wait(futures, return_when=FIRST_EXCEPTION).done:
            finished.result()
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def download(api: Any, bucket: str, file: StoredFile, target: Path, context: Context) -> None:
    """Fetch the version that was listed or fail, so that the fingerprint is that of the rows.

    boto3's `download_file` takes no `IfMatch`, so it would fetch whichever version is there.
    """
    context.raise_if_cancelled()
    # An object is replaced in one step, so the next attempt finds a whole one.
    changed = changed_while_read(f"s3://{bucket}/{file.key}", transient=True)
    try:
        body = api.get_object(Bucket=bucket, Key=file.key, IfMatch=file.version)["Body"]
    except api.exceptions.ClientError as error:
        if answer_of(error).status in (404, 412):
            raise changed from None
        raise
    with closing(body), target.open("wb") as copy:
        for chunk in body.iter_chunks(2**20):
            context.raise_if_cancelled()
            copy.write(chunk)
        if copy.tell() != file.size:
            raise changed


def upload(api: Any, bucket: str, key: str, source: Path, context: Context) -> None:
    """boto3 sends a large file in parts, and discards them if it fails or is cancelled."""
    from boto3.s3.transfer import TransferConfig

    context.raise_if_cancelled()
    if source.stat().st_size <= PART_BYTES:
        # The callback below could report one request as cancelled after it had succeeded.
        api.put_object(Bucket=bucket, Key=key, Body=source.read_bytes())
        return
    config = TransferConfig(
        multipart_threshold=PART_BYTES,
        multipart_chunksize=PART_BYTES,
        max_concurrency=_AT_ONCE,
        preferred_transfer_client="classic",  # The other one ignores how our client is set up.
    )
    try:
        # Unlike `upload_file`, this leaves the server's status and code in the error.
        with source.open("rb") as file:
            api.upload_fileobj(
                file, bucket, key, Config=config, Callback=lambda _: context.raise_if_cancelled()
            )
    except Exception:
        context.raise_if_cancelled()  # botocore takes what the callback raises for a network error.
        raise
