"""The columns of several files as one table: joined by name, with those of their Hive folders."""

from collections.abc import Iterator, Mapping, Sequence

from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.connectors.values.columns import find_column, folded
from pz_core.errors import Code, ConnectorError
from pz_core.sql import identifier, literal


def hive_columns(files: Sequence[LocalFile], taken: Sequence[str]) -> dict[str, str]:
    """SQL for the value of each `key=value` folder in a scan of `files`, but for those `taken`."""
    found = [file.hive_values() for file in files]
    names = dict.fromkeys(name for values in found for name in values)
    columns = {}
    for name in names:
        if folded(name) not in map(folded, taken):
            by_file = [values.get(name) for values in found]
            columns[name] = f"{literal(by_file)}[file_index::BIGINT + 1]::VARCHAR"
    return columns


def joined_names(groups: Sequence[tuple[LocalFile, Sequence[str]]], job: Job) -> list[str]:
    """Every column of some files, spelt as where it first appears.

    `groups` has a file and its column names for each group of like files.
    """
    first_file, _ = groups[0]
    names: dict[str, str] = {}
    for file, own in groups:
        if names and names.keys().isdisjoint(map(folded, own)):
            message = f"this file has no column in common with {first_file.label}"
            hint = "narrow `path`; if its first line is no header, set header or skip_lines"
            raise ConnectorError(Code.FILES_DISAGREE, message, hint, file=file.label)
        for name in job.options.columns or ():
            find_column(name, own, file.label)  # Raises if the file lacks it.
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
