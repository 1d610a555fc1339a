"""Opens a table's Parquet files in turn."""

import io
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from pyiceberg.manifest import DataFile, FileFormat

from pz_core.connectors.files.stores.objects.client import AT_ONCE
from pz_core.connectors.files.stores.objects.parallel import several_at_once
from pz_core.connectors.iceberg.failures import unsupported
from pz_core.connectors.iceberg.storage import Storage

_SMALL_BYTES = 4 * 2**20


def streams_of(files: Sequence[DataFile], storage: Storage) -> Iterator[BinaryIO]:
    """Small ones are fetched whole, several at once. Of the others, only what is read."""

    def stream_of(file: DataFile) -> BinaryIO:
        if file.file_format != FileFormat.PARQUET:
            message = f"{file.file_path} is {file.file_format.name}, which is not supported"
            raise unsupported(message, "have the table's files written again as Parquet")
        if file.file_size_in_bytes <= _SMALL_BYTES:
            return io.BytesIO(storage.read(file.file_path))
        return storage.open(file.file_path, file.file_size_in_bytes)

    for start in range(0, len(files), AT_ONCE):
        yield from several_at_once(stream_of, files[start : start + AT_ONCE])
