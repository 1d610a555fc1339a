"""Parquet, whose files bring their own types."""

from collections.abc import Sequence

import duckdb

from pz_core import sql
from pz_core.connectors.files.reading.local_file import (
    Job,
    LocalFile,
    hive_columns,
    joined_names,
    selected,
)
from pz_core.connectors.values.binding import folded
from pz_core.connectors.values.candidates import conversion
from pz_core.connectors.values.choosing import Misfit, Values
from pz_core.connectors.values.loading import Input, Place, RawColumn, load
from pz_core.errors import Code, ConnectorError
from pz_core.sql import glob_literal, identifier, literal


def read_parquet(files: Sequence[LocalFile], job: Job) -> None:
    try:
        load(_input(files, job), job.options.columns, job.stage, job.columns_only)
    except (duckdb.InterruptException, duckdb.OutOfMemoryException):
        raise
    except duckdb.Error:
        for file in files:
            _refuse_if_damaged(file, job)
        raise


def _scan(files: Sequence[LocalFile]) -> str:
    return f"read_parquet({glob_literal([file.path for file in files])}, hive_partitioning = false)"


def _input(files: Sequence[LocalFile], job: Job) -> Input:
    db, groups = job.stage.db, _alike(files, job)
    stored = [dict(sql.columns_of(db, _scan(group))) for group in groups]
    columns = [
        {name: identifier(name) for name in types} | hive_columns(group, list(types))
        for group, types in zip(groups, stored, strict=True)
    ]
    names = joined_names([(g[0], list(own)) for g, own in zip(groups, columns, strict=True)], job)
    wanted = set(map(folded, job.options.columns or names))
    names = [name for name in names if folded(name) in wanted]
    scans = [
        f"SELECT {', '.join(selected(names, own))} FROM {_scan(group)}"
        for group, own in zip(groups, columns, strict=True)
    ]
    query = " UNION ALL ".join(scans)
    joined = sql.columns_of(db, f"({query})")
    for group, types in zip(groups, stored, strict=True) if len(groups) > 1 else ():
        _require_lossless_join(group, types, {folded(n): type_ for n, type_ in joined}, job)
    in_files = {folded(name) for types in stored for name in types}
    return Input(
        query=query,
        may_be_view=job.in_place,
        columns=[RawColumn(n, t, None if folded(n) in in_files else "anything") for n, t in joined],
        locate=lambda column, text: _locate(files, column, text, job),
    )


def _alike(files: Sequence[LocalFile], job: Job) -> list[list[LocalFile]]:
    """Files by schema: in one scan, DuckDB would cast them all to the first one's types."""
    schemas = job.stage.db.execute(
        "SELECT file_name, list((name, type, num_children, converted_type, scale, precision, "
        "logical_type) ORDER BY column_id)::VARCHAR, any_value(name) FILTER (precision > 38) "
        f"FROM parquet_schema({glob_literal([file.path for file in files])}) GROUP BY 1"
    ).fetchall()
    found = {name: (schema, too_wide) for name, schema, too_wide in schemas}
    groups: dict[str, list[LocalFile]] = {}
    for file in files:
        schema, too_wide = found[str(file.path)]
        declared = {folded(name): type_ for name, type_ in (job.options.columns or {}).items()}
        if too_wide and (not declared or declared.get(folded(too_wide), "DOUBLE") != "DOUBLE"):
            message = f"'{too_wide}' is a decimal of over 38 digits, which DuckDB would round"
            hint = "declare it double to accept that, or leave it out of `columns`"
            raise ConnectorError(Code.INEXACT, message, hint, file=file.label)
        groups.setdefault(schema, []).append(file)
    return list(groups.values())


def _require_lossless_join(
    files: Sequence[LocalFile], own: dict[str, str], joined: dict[str, str], job: Job
) -> None:
    for name, type_ in own.items():
        common = joined.get(folded(name), type_)
        if common == type_ or type_ == '"NULL"':
            continue
        job.stage.notify(f"'{name}' has several types among the files, and is read as {common}")
        values = Values(job.stage.db, f"(SELECT {identifier(name)} AS v FROM {_scan(files)})")
        found = values.choose([conversion(type_, common, nearest=False)])
        if isinstance(found, Misfit):
            raise ConnectorError(
                Code.FILES_DISAGREE,
                f"'{name}' is {type_} here and {common} among all the files, "
                f"which cannot hold {found.text}",
                "read the two kinds of file as two sources, and cast them in SQL",
                file=_locate(files, name, found.text, job)[0],
            )


def _locate(files: Sequence[LocalFile], column: str, text: str, job: Job) -> Place:
    for file in files:
        names = {folded(name): name for name, _ in sql.columns_of(job.stage.db, _scan([file]))}
        if name := names.get(folded(column)):
            test = f"trim({identifier(name)}::VARCHAR) = trim({literal(text)})"
            query = f"SELECT file_row_number + 1 FROM {_scan([file])} WHERE {test} LIMIT 1"
            for (row,) in job.stage.db.execute(query).fetchall():
                return file.label, row
    return None, None


def _refuse_if_damaged(file: LocalFile, job: Job) -> None:
    try:
        job.stage.db.execute(f"SELECT max(hash(COLUMNS(*))) FROM {_scan([file])}").fetchall()
    except (duckdb.InterruptException, duckdb.OutOfMemoryException):
        raise
    except duckdb.Error as error:
        reason = sql.explain_error(error).message.replace(str(file.path), file.label)
        hint = "if it was cut off, copy it again; if it is no Parquet, set `format`"
        raise file.damaged(f"this is no readable Parquet: {reason}", hint) from None
