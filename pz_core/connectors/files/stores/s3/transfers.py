"""Moves one object's bytes, whole or not at all."""

import base64
import hashlib
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

from pz_core.connectors.api import Context
from pz_core.connectors.files.stores.protocol import StoredFile, changed_while_read
from pz_core.connectors.files.stores.s3.client import answer_of

PART_BYTES = 8 * 2**20
_MOST_PARTS = 10_000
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
    """Only the version that was listed, so that the fingerprint is that of the rows."""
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
    context.raise_if_cancelled()
    size, target = source.stat().st_size, {"Bucket": bucket, "Key": key}
    if size <= PART_BYTES:
        api.put_object(**target, **_body(source.read_bytes()))
        return
    part_bytes = max(PART_BYTES, size // _MOST_PARTS + 1)
    target["UploadId"] = api.create_multipart_upload(**target)["UploadId"]

    def send(offset: int) -> dict[str, object]:
        context.raise_if_cancelled()
        number = offset // part_bytes + 1
        with source.open("rb") as file:
            file.seek(offset)
            sent = api.upload_part(**target, PartNumber=number, **_body(file.read(part_bytes)))
        return {"PartNumber": number, "ETag": sent["ETag"]}

    try:
        parts = several_at_once(send, range(0, size, part_bytes))
        context.raise_if_cancelled()
        api.complete_multipart_upload(**target, MultipartUpload={"Parts": parts})
    except BaseException:
        with suppress(Exception):  # The first failure is the one to report.
            api.abort_multipart_upload(**target)
        raise


def _body(content: bytes) -> dict[str, object]:
    checksum = hashlib.md5(content, usedforsecurity=False).digest()
    return {"Body": content, "ContentMD5": base64.b64encode(checksum).decode()}
