"""Finishes a write's files where no reader sees them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pz_core.connectors.api import Stage, Write, strategy_of
from pz_core.connectors.files.file_names import dataset_folder, file_key
from pz_core.connectors.files.store import Store
from pz_core.connectors.files.write_options import FileWriteOptions
from pz_core.connectors.files.writers.delimited import write_delimited
from pz_core.connectors.files.writers.json_text import write_json
from pz_core.connectors.files.writers.parquet import write_parquet
from pz_core.connectors.files.writers.xlsx import write_xlsx
from pz_core.connectors.values.times import is_moment
from pz_core.errors import Code, ConnectorError, suggest
from pz_core.sql import columns_of, fetch_value, identifier

_WRITERS = {
    "csv": write_delimited,
    "tsv": write_delimited,
    "json": write_json,
    "parquet": write_parquet,
    "xlsx": write_xlsx,
}


class Draft(NamedTuple):
    path: Path
    key: str
    """Where it is to be published."""


@contextmanager
def draft_files(
    store: Store, request: Write[FileWriteOptions], stage: Stage
) -> Iterator[list[Draft]]:
    """Every file of the write, finished. Those that the block does not publish are dropped."""
    options = request.options
    by = _partition_columns(options, stage)
    empty = not fetch_value(stage.db, f"SELECT EXISTS (FROM {stage.relation})")
    if empty and not strategy_of(options).removes_other_rows:
        yield []
        return
    if not empty:  # A source with no rows may have no types yet.
        _require_dates(by, options, stage)
    with store.drafting(dataset_folder(request.entity, options), request.token, stage) as folder:
        parts = _WRITERS[options.format](stage, options, folder, () if empty else by)
        # With no rows, one file keeps the columns, in the folder where NULL values would be.
        nulls = (None,) * len(by)
        drafts = [Draft(part.path, file_key(request, part.partition or nulls)) for part in parts]
        _refuse_shared_keys(drafts, folder)
        yield drafts


def rehearse_files(options: FileWriteOptions, stage: Stage) -> None:
    """Write the columns with no rows to the scratch folder, to find what the format refuses."""
    _require_dates(_partition_columns(options, stage), options, stage)
    folder = stage.scratch_file()
    folder.mkdir()
    _WRITERS[options.format](stage, options, folder, ())


def _partition_columns(options: FileWriteOptions, stage: Stage) -> list[str]:
    names = {column.name.lower(): column.name for column in columns_of(stage.db, stage.relation)}
    for name in options.partition_by:
        if name.lower() not in names:
            message = f"partition_by names '{name}', which is not a column"
            raise ConnectorError(Code.MISSING_COLUMN, message, suggest(name, names.values()))
    return [names[name.lower()] for name in options.partition_by]


def _require_dates(by: list[str], options: FileWriteOptions, stage: Stage) -> None:
    """Refuse a row whose date the path's calendar tokens cannot spell."""
    if options.dated_folder is None:
        return
    [name], years = by, options.dated_folder.years
    type_ = dict(columns_of(stage.db, stage.relation))[name]
    if not is_moment(type_):
        message = (
            f"the calendar tokens in `path` need a date or a timestamp, and '{name}' is {type_}"
        )
        raise ConnectorError(Code.BAD_OPTION, message, "cast it, or name another in `partition_by`")
    column = identifier(name)
    is_outside = f"NOT isfinite({column}) OR year({column}) NOT BETWEEN {years[0]} AND {years[-1]}"
    value = fetch_value(
        stage.db, f"SELECT min({column})::VARCHAR FROM {stage.relation} WHERE {is_outside}"
    )
    if value is not None:
        raise ConnectorError(
            Code.INEXACT,
            f"column '{name}' holds {value}, and `path` has the years {years[0]} to {years[-1]}",
            "write {yyyy} for any year up to 9999, and make any other date NULL",
        )


def _refuse_shared_keys(drafts: list[Draft], folder: Path) -> None:
    """Refuse two drafts for one file, as on macOS or Windows if their keys differ only in case."""
    ignores_case = folder.with_name(folder.name.upper()).exists()
    seen: dict[str, Draft] = {}
    for draft in drafts:
        name = draft.key.lower() if ignores_case else draft.key
        if name in seen:
            raise ConnectorError(
                Code.INEXACT,
                f"{seen[name].key} and {draft.key} would be one file",
                "partition by a column whose values differ in more than case, as lower() gives",
            )
        seen[name] = draft
