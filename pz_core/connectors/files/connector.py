"""The connector behind every kind of file store."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from pz_core import sql
from pz_core.connectors.api import (
    ABSENT,
    FILE,
    Bounds,
    C,
    Connector,
    Context,
    ExactVersion,
    Fetched,
    Identity,
    Read,
    ReadOptions,
    Refresh,
    Stage,
    Survey,
    Write,
    WriteOptions,
    digest,
    strategy_names,
    warn_of_rows_already_there,
)
from pz_core.connectors.files.dataset import Dataset
from pz_core.connectors.files.dated_path import DatedPath
from pz_core.connectors.files.file_names import (
    dataset_folder,
    shown_pattern,
    window_patterns,
)
from pz_core.connectors.files.identity import read_identity, written_identity
from pz_core.connectors.files.options import FormatOptions
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.source import Source
from pz_core.connectors.files.store import Store, StoredFile
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.files.writers.drafts import rehearse_files
from pz_core.connectors.files.writers.publish import PUBLISHERS, settle_files, write_files
from pz_core.connectors.files.writers.replaced import ReplacedFiles
from pz_core.connectors.values.inferences import Inferences
from pz_core.errors import Code, ConnectorError
from pz_core.project.model import OptionError

FILE_STRATEGIES = strategy_names(PUBLISHERS)
"""For the `Abilities` of every file store."""
_MOST_FILES_COUNTED = 2000
_MOST_BYTES_COUNTED = 20 * 10**6


class FileConnector(Connector[C, FileReadOptions, FileWriteOptions], ABC):
    """A subclass gives its `abilities`, and says where the files are."""

    read_options: ClassVar[type[FileReadOptions]] = FileReadOptions
    write_options: ClassVar[type[FileWriteOptions]] = FileWriteOptions

    def __init__(self, options: C, project_dir: Path) -> None:
        super().__init__(options, project_dir)
        self._replaced = ReplacedFiles()

    @abstractmethod
    def store(self, options: FileReadOptions | FileWriteOptions) -> Store:
        """The one that keeps the files of an entity with these options."""

    @abstractmethod
    def canonical(self, address: str) -> str:
        """The one address of a file that several lead to, as through a symbolic link."""

    @classmethod
    def kind(cls, options: ReadOptions | WriteOptions) -> str | None:
        return options.file_format if isinstance(options, FormatOptions) else None

    def address(self, entity: str, options: FileReadOptions | FileWriteOptions) -> str:
        if isinstance(options, FileWriteOptions):
            return self.store(options).address(shown_pattern(entity, options))
        return self.store(options).address(Source(Read(entity=entity, options=options)).pattern)

    def fingerprint(self, request: Read[FileReadOptions]) -> str:
        return _fingerprint(self.files(request))

    def exact_version(
        self, request: Read[FileReadOptions], context: Context
    ) -> ExactVersion | None:
        store = self._read_store(request)
        return store.exact_version(Source(request).files_to_read(store, context), context)

    def written_version(self, request: Write[FileWriteOptions]) -> ExactVersion | None:
        store = self.store(request.options)
        if request.window_name:
            files = [file for each in window_patterns(request) for file in store.find(each)]
        else:
            files = Dataset(store, request.entity, request.options).files()
        return store.written_version(files) if files else None

    def files(self, request: Read[FileReadOptions]) -> list[StoredFile]:
        return Source(request).files(self._read_store(request))

    def read_identity(self, request: Read[FileReadOptions]) -> Identity:
        return read_identity(Source(request), self._locator(self._read_store(request)))

    def write_identity(self, entity: str, options: FileWriteOptions) -> Identity:
        return written_identity(entity, options, self._locator(self.store(options)))

    def _locator(self, store: Store) -> Callable[[str], str]:
        return lambda key: self.canonical(store.address(key))

    def skips_by_time(self, request: Read[FileReadOptions]) -> bool:
        return Source(request).dated is not None

    def read(self, request: Read[FileReadOptions], stage: Stage) -> str | None:
        from pz_core.connectors.files.fetching import job_for, read_stored  # A sink needs none.

        source, store = Source(request), self._read_store(request)
        files = source.files_to_read(store, stage)
        wanted = files
        if self.abilities.remote and request.columns_only and request.options.columns:
            # One download will do. Undeclared columns would be those of all the files together.
            wanted = files[:1]
        job = job_for(source, files, stage, with_file=bool(source.limits))
        read_stored(store, wanted, source, job)
        if source.limits:
            stage.db.execute(f"ALTER TABLE {stage.relation} DROP {FILE}")
        return None if source.is_limited else _fingerprint(files)

    @classmethod
    def require_mirroring(cls, options: FileReadOptions) -> None:
        assert options.sync is not None
        sync = options.sync
        if sync.lookback and not (sync.keeps_deleted and DatedPath.of(options.path)):
            message = "`lookback` has no effect on files, since each that has changed is read"
            hint = (
                "remove it; it limits only a `path` with calendar tokens, under `deletes: ignore`"
            )
            raise OptionError(message, hint)
        if sync.keeps_deleted and sync.cursor and not sync.keys:
            raise OptionError("`cursor` has no effect on files without `keys`", "add `keys: [id]`")

    def fetch_changes(self, request: Refresh[FileReadOptions], stage: Stage) -> Fetched:
        # Only a mirror pays for these.
        from pz_core.connectors.files.fetching import job_for, read_stored
        from pz_core.connectors.files.mirrors.following import FollowingMirror
        from pz_core.connectors.files.mirrors.keeping import KeepingMirror
        from pz_core.connectors.files.mirrors.reading import Reader

        source, store = _mirrored_source(request), self._read_store(request.read)
        try:
            files = source.files_to_read(store, stage)
        except ConnectorError as error:
            [problem] = error.problems
            has_rows = request.sync.keeps_deleted and (request.held or request.former)
            if problem.code != Code.NOT_FOUND or not has_rows:
                raise
            if request.held:
                stage.notify(problem.message)
            else:  # The path may be new, and mistyped.
                stage.warn(problem.code, problem.message, problem.hint)
            files = []

        def read(some: Sequence[StoredFile], inferences: Inferences, stage: Stage) -> None:
            job = job_for(source, files, stage, with_file=True)
            read_stored(store, some, source, replace(job, inferences=inferences))

        reader = Reader(read, stage)
        mirror: KeepingMirror | FollowingMirror
        if request.sync.keeps_deleted:
            mirror = KeepingMirror(
                store=store, files=files, request=request, reader=reader, limits=source.limits
            )
        else:
            mirror = FollowingMirror(store=store, files=files, request=request, reader=reader)
        fingerprint = None if source.is_limited else _fingerprint(files)
        return replace(mirror.fetch_changes(), fingerprint=fingerprint)

    def write(self, request: Write[FileWriteOptions], stage: Stage) -> str:
        store = self.store(request.options)
        # Files that are missing may have been collected, so only those that are there count.
        if request.expects == "no rows":
            _warn_unless_empty(store, request, stage)
        return write_files(store, request, stage, self._replaced)

    def check_write(self, request: Write[FileWriteOptions], stage: Stage) -> None:
        rehearse_files(request.options, stage)

    def settle(self, request: Write[FileWriteOptions], receipt: str, stage: Stage) -> bool:
        return settle_files(self.store(request.options), receipt)

    def survey(
        self, request: Write[FileWriteOptions], tokens: Collection[str] | None, stage: Stage
    ) -> Survey:
        store = self.store(request.options)
        exists = store.may_have_folder(dataset_folder(request.entity, request.options))
        if not exists or not tokens:
            return Survey(is_table=False, exists=exists)
        by_stem = Dataset(store, request.entity, request.options).keys_if_allowed() or {}
        keys = by_stem.get(request.entity, ())
        held = frozenset(token for token in tokens if any(token in key for key in keys))
        return Survey(is_table=False, exists=True, tokens=held)

    def count_rows(self, request: Write[FileWriteOptions], stage: Stage) -> int | None:
        """Parquet files say how many rows they have, and others have to be read."""
        if self.abilities.remote:
            return None
        options = FileReadOptions.model_construct()
        read = Read(entity=request.entity, options=options, written=request.options)
        files = self.files(read)
        if not files or len(files) > _MOST_FILES_COUNTED:
            return None if files else 0
        if request.options.format == "parquet":
            paths = sql.glob_literal(self._read_store(read).fetch(files, stage))
            query = f"SELECT sum(num_rows) FROM parquet_file_metadata({paths})"
        elif sum(file.size for file in files) <= _MOST_BYTES_COUNTED:
            self.read(read, stage)
            query = f"SELECT count(*) FROM {stage.relation}"
        else:
            return None
        return int(sql.fetch_value(stage.db, query))

    def _read_store(self, request: Read[FileReadOptions]) -> Store:
        return self.store(Source(request).written or request.options)


def _mirrored_source(request: Refresh[FileReadOptions]) -> Source:
    """A mirror takes a new file whatever its date, unless `lookback` says how far back to look."""
    sync, bounds = request.sync, None
    if sync.lookback and sync.cursor:
        bounds = request.read.bounds or Bounds(column=sync.cursor)
    return Source(replace(request.read, bounds=bounds))


def _warn_unless_empty(store: Store, request: Write[FileWriteOptions], context: Context) -> None:
    place = store.label(dataset_folder(request.entity, request.options))
    by_stem = Dataset(store, request.entity, request.options).keys_if_allowed()
    if by_stem is None or by_stem[request.entity]:
        warn_of_rows_already_there(place, context, is_sure=by_stem is not None)


def _fingerprint(files: list[StoredFile]) -> str:
    return digest(files) if files else ABSENT
