"""A file that is ready to be read, and how the files of one read become one input."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from pz_core.connectors.api import Stage
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.values.columns import find_column, folded
from pz_core.connectors.values.converter import Spelling
from pz_core.errors import Code, ConnectorError, Problem
from pz_core.sql import identifier, literal

MAX_RECORD_BYTES = 64 * 2**20


@dataclass(frozen=True, kw_only=True)
class LocalFile:
    path: Path
    label: str
    key: str
    is_sheet: bool = False
    """Its rows, and not its lines, are what messages count."""

    def first_bytes(self) -> bytes:
        with self.path.open("rb") as stream:
            return stream.read(8)

    def damaged(self, message: str, hint: str, line: int | None = None) -> ConnectorError:
        return ConnectorError(Code.DAMAGED_FILE, message, hint, file=self.label, line=line)

    def too_long(self, line: int) -> ConnectorError:
        message = f"a record is longer than {MAX_RECORD_BYTES // 2**20} MB"
        hint = "look for a quote that is never closed, and check `format` and `quote`"
        return ConnectorError(Code.LIMIT, message, hint, file=self.label, line=line)

    def warn(self, job: "Job", message: str, hint: str, line: int | None = None) -> None:
        """Warn of a doubtful reading. Of a glob's many like files, only the first is named."""
        if all(earlier.message != message for earlier in job.stage.warnings):
            job.stage.warnings.append(
                Problem(code=Code.AMBIGUOUS, message=message, hint=hint, file=self.label, line=line)
            )

    def hive_values(self) -> dict[str, str | None]:
        pairs = (folder.partition("=") for folder in self.key.split("/")[:-1])
        return {
            unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for name, equals, value in pairs
            if name and equals
        }


@dataclass(frozen=True, kw_only=True)
class Job:
    """One read of some files."""

    options: FileReadOptions
    stage: Stage
    columns_only: bool
    in_place: bool
    used_columns: frozenset[str] | None
    ours: bool
    """The project wrote the files, so that no row in them is decoration."""

    def spelling(self, *, point_may_group: bool = False) -> Spelling:
        return Spelling(
            decimal_separator=self.options.decimal_separator,
            thousands_separator=self.options.thousands_separator,
            date_format=self.options.date_format,
            timestamp_format=self.options.timestamp_format,
            point_may_group=point_may_group and not self.ours,
        )


def hive_columns(files: Sequence[LocalFile], taken: Sequence[str]) -> dict[str, str]:
    """SQL for each folder's value, in a scan of `files`. A file's own column goes first."""
    found = [file.hive_values() for file in files]
    names = dict.fromkeys(name for values in found for name in values)
    return {
        name: f"{literal([values.get(name) for values in found])}[file_index::BIGINT + 1]::VARCHAR"
        for name in names
        if folded(name) not in map(folded, taken)
    }


def joined_names(groups: Sequence[tuple[LocalFile, Sequence[str]]], job: Job) -> list[str]:
    """Every column of some files, spelt as where it first appears."""
    names: dict[str, str] = {}
    for file, own in groups:
        if names and not names.keys() & set(map(folded, own)):
            message = f"this file has no column in common with {groups[0][0].label}"
            hint = "narrow `path`; if its first line is no header, set header or skip_lines"
            raise ConnectorError(Code.FILES_DISAGREE, message, hint, file=file.label)
        for name in job.options.columns or ():
            find_column(name, own, file.label)
        names |= {folded(name): name for name in own if folded(name) not in names}
    if not job.options.columns:
        for file, own in groups:
            present = set(map(folded, own))
            if missing := [names[name] for name in names if name not in present]:
                job.stage.notify(
                    f"{', '.join(missing)}: NULL for files like {file.label}, which lack it"
                )
    return list(names.values())


def selected(names: Sequence[str], own: Mapping[str, str], absent: str = "NULL") -> Iterator[str]:
    """A select list with each of `names`, from the SQL of a file's `own` columns."""
    by_folded = {folded(name): expression for name, expression in own.items()}
    return (f"{by_folded.get(folded(name), absent)} AS {identifier(name)}" for name in names)
