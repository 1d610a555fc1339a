"""The connector behind every kind of file store."""

import hashlib
from typing import Self

from pz_core.connectors.files.globs import matches
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.store import Store, StoredFile
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.files.writing.delivery import write_files, written_pattern
from pz_core.connectors.options import ReadOptions, WriteOptions
from pz_core.connectors.protocol import ABSENT, C, Connector, Read, Write
from pz_core.connectors.stage import Stage
from pz_core.errors import Code, ConnectorError
from pz_core.sql import identifier, literal


class FileConnector(Connector[C, FileReadOptions, FileWriteOptions]):
    read_options = FileReadOptions
    write_options = FileWriteOptions

    def store(self, options: FileReadOptions | FileWriteOptions) -> Store:
        raise NotImplementedError

    @classmethod
    def kind(cls, options: ReadOptions | WriteOptions) -> str | None:
        return getattr(options, "file_format", None)

    def address(self, entity: str, options: FileReadOptions | FileWriteOptions) -> str:
        if isinstance(options, FileWriteOptions):
            return self.store(options).address(written_pattern(entity, options))
        return self.store(options).address(_pattern(Read(entity=entity, options=options)))

    def fingerprint(self, request: Read[FileReadOptions]) -> str:
        return _fingerprint(sorted(self.store(request.options).find(_pattern(request))))

    def overlaps(
        self, request: Read[FileReadOptions], writer: Self, entity: str, options: FileWriteOptions
    ) -> bool:
        written = writer.address(entity, options).replace("*", "0" * 32)
        return matches(self.store(request.options).address(_pattern(request)), written)

    def read(self, request: Read[FileReadOptions], stage: Stage) -> str:
        options, store = request.options, self.store(request.options)
        file_format, pattern = options.file_format, _pattern(request)
        if options.path is None and isinstance(request.written, FileWriteOptions):
            file_format = request.written.format
        files = sorted(store.find(pattern))
        paths = [str(store.fetch(file, stage)) for file in files]
        if not paths:
            raise ConnectorError(
                Code.NOT_FOUND,
                f"no file matches {store.label(pattern)}",
                "check `path`, which is relative to the connection's `root`",
            )
        arguments = [literal(paths), "union_by_name = true"]
        if file_format != "parquet":
            arguments.append("sample_size = -1")
        if delimiter := options.delimiter or {"tsv": "\t"}.get(file_format):
            arguments.append(f"delim = {literal(delimiter)}")
        reader = "csv" if file_format == "tsv" else file_format
        columns = ", ".join(
            f"CAST({identifier(name)} AS {type_}) AS {identifier(name)}"
            for name, type_ in (options.columns or {}).items()
        )
        stage.db.execute(
            f"CREATE TABLE {stage.relation} AS SELECT {columns or '*'} "
            f"FROM read_{reader}({', '.join(arguments)}){' LIMIT 0' * request.columns_only}"
        )
        return _fingerprint(files)

    def write(self, request: Write[FileWriteOptions], stage: Stage) -> str:
        return write_files(self.store(request.options), request, stage)


def _pattern(request: Read[FileReadOptions]) -> str:
    options = request.options
    if options.path is None and isinstance(request.written, FileWriteOptions):
        return written_pattern(request.entity, request.written)
    return options.path or f"{request.entity}.{options.file_format}"


def _fingerprint(files: list[StoredFile]) -> str:
    return hashlib.sha256(ascii(files).encode()).hexdigest()[:20] if files else ABSENT
