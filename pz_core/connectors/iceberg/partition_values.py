"""Mends the values of a file's partition, two kinds of which the library reads wrongly."""

import struct
from dataclasses import dataclass
from typing import Any, cast
from uuid import UUID

from pyiceberg.avro.decoder import BinaryDecoder
from pyiceberg.avro.file import AvroFile
from pyiceberg.avro.reader import Reader
from pyiceberg.io import InputFile
from pyiceberg.manifest import MANIFEST_ENTRY_SCHEMAS, DataFile, ManifestEntry
from pyiceberg.typedef import Record


def with_true_partitions(entries: list[ManifestEntry], manifest: InputFile) -> list[ManifestEntry]:
    """It rounds a double to 32 bits, and gives a UUID as itself or as bytes, by who wrote it."""
    files = [entry.data_file for entry in entries]
    if any(isinstance(value, float) for file in files for value in _values(file.partition)):
        exact = _exact_partitions(manifest)
    else:
        exact = {}
    for file in files:
        for position, value in enumerate(_values(exact.get(file.file_path, file.partition))):
            file.partition[position] = value.bytes if isinstance(value, UUID) else value
    return entries


def _values(partition: Record) -> list[Any]:
    return [partition[position] for position in range(len(partition))]


def _exact_partitions(manifest: InputFile) -> dict[str, Record]:
    """By the location of each file."""
    classes: dict[int, Any] = {-1: ManifestEntry, 2: DataFile}
    with AvroFile[ManifestEntry](manifest, MANIFEST_ENTRY_SCHEMAS[2], classes) as entries:
        entries.reader = _ExactReader(entries.reader)
        return {entry.data_file.file_path: entry.data_file.partition for entry in entries}


@dataclass
class _ExactReader(Reader):
    reader: Reader

    def read(self, decoder: BinaryDecoder) -> Any:
        return self.reader.read(cast(BinaryDecoder, _ExactDecoder(decoder)))

    def skip(self, decoder: BinaryDecoder) -> None:
        self.reader.skip(decoder)


@dataclass
class _ExactDecoder:
    decoder: BinaryDecoder

    def read_double(self) -> float:
        return float(struct.unpack("<d", self.decoder.read(8))[0])

    def __getattr__(self, name: str) -> Any:
        return getattr(self.decoder, name)
