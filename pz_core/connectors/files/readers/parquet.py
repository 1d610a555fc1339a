"""Parquet, whose files bring their own types."""

from collections.abc import Sequence

import duckdb

from pz_core import sql
from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.joined_columns import hive_columns, joined_names, selected
from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.connectors.files.readers.parquet_exact import nanoseconds, wide_decimals
from pz_core.connectors.files.readers.parquet_schemas import Schema, scan, schemas_of
from pz_core.connectors.values.best_fit import Misfit, Values
from pz_core.connectors.values.candidates import Holds, conversion
from pz_core.connectors.values.columns import folded, shared_names
from pz_core.connectors.values.loader import load
from pz_core.connectors.values.nested_types import UNTYPED
from pz_core.connectors.values.raw_input import Input, Place, RawColumn
from pz_core.connectors.values.several_files import FILE_NUMBER
from pz_core.errors import Code, ConnectorError
from pz_core.frozen import Frozen
from pz_core.sql import identifier, literal


class _Group(Frozen, kw_only=True):
    """Files that have one schema."""

    files: list[LocalFile]
    relation: str
    """Their scan, joined row by row with the columns that had to be read apart."""
    is_one_scan: bool
    columns: dict[str, str]
    """SQL for each column, within `relation`."""
    wide_decimals: list[str]
    """The columns that are decimals, and come as text."""


def read_parquet(files: Sequence[LocalFile], job: Job) -> None:
    try:
        load(_input(files, job), job.options.columns, job.stage, job.columns_only)
    except (duckdb.InterruptException, duckdb.OutOfMemoryException):
        raise
    except duckdb.Error:
        for file in files:
            _refuse_if_damaged(file, job)
        raise


def _input(files: Sequence[LocalFile], job: Job) -> Input:
    groups = _groups(files, job)
    columns = [group.columns | hive_columns(group.files, list(group.columns)) for group in groups]
    named = [(group.files[0], list(own)) for group, own in zip(groups, columns, strict=True)]
    names = joined_names(named, job)
    wanted = set(map(folded, job.options.columns or names))
    names = [name for name in names if folded(name) in wanted]
    scans = []
    in_order: list[LocalFile] = []
    for group, own in zip(groups, columns, strict=True):
        number = f"{len(in_order)} + file_index::BIGINT AS {FILE_NUMBER}"
        values = [*selected(names, own), *([number] if job.file_columns else [])]
        scans.append(f"SELECT {', '.join(values)} FROM {group.relation}")
        in_order += group.files
    query = " UNION ALL ".join(scans)
    joined = sql.columns_of(job.stage.db, f"({query})")[: len(names)]
    if len(groups) > 1:
        for group in groups:
            _require_lossless_join(group, {folded(name): type_ for name, type_ in joined}, job)
    holds: dict[str, Holds | None] = {}
    for group in groups:
        holds |= {folded(name): None for name in group.columns}
    for group in groups:
        holds |= {folded(name): "decimals" for name in group.wide_decimals}
    # Any other column comes from the name of a folder, and is text with no type yet.
    raw = [RawColumn(name, type_, holds.get(folded(name), "anything")) for name, type_ in joined]
    return Input(
        query=query,
        may_be_view=job.in_place and all(group.is_one_scan for group in groups),
        columns=raw,
        added=job.added_columns(in_order),
        inferences=job.inferences,
        locate=lambda column, text: _locate(groups, column, text, job),
    )


def _groups(files: Sequence[LocalFile], job: Job) -> list[_Group]:
    schemas = schemas_of(files, job)
    stored = [job.stage.db.sql(f"FROM {scan(schema.files)}").columns for schema in schemas]
    written = [[field.name for field in schema.fields] for schema in schemas]
    names = shared_names(written, stored, job.options.columns or ())
    return [
        _group(schema, in_duckdb, ours, job)
        for schema, in_duckdb, ours in zip(schemas, stored, names, strict=True)
    ]


def _group(schema: Schema, stored: Sequence[str], names: Sequence[str], job: Job) -> _Group:
    """`stored` has DuckDB's name for each field, and `names` has ours."""
    declared = {folded(name): type_ for name, type_ in (job.options.columns or {}).items()}
    relations = [scan(schema.files)]
    columns = {}
    wide = []
    for field, own, name in zip(schema.fields, stored, names, strict=True):
        columns[name] = identifier(own)
        if declared and folded(name) not in declared:
            continue
        exact = None
        if field.has_wide_decimal and "DOUBLE" not in declared.get(folded(name), ""):
            exact = wide_decimals(schema.files, field, job)
            wide.append(name)
        elif field.has_int96:
            exact = nanoseconds(schema.files, field, own, job)
        if exact:
            columns[name] = f"__pz_exact{len(relations)}"
            relations.append(f"({exact}) exact{len(relations)}({columns[name]})")
    return _Group(
        files=schema.files,
        relation=" POSITIONAL JOIN ".join(relations),
        is_one_scan=len(relations) == 1,
        columns=columns,
        wide_decimals=wide,
    )


def _require_lossless_join(group: _Group, joined: dict[str, str], job: Job) -> None:
    listed = ", ".join(selected(list(group.columns), group.columns))
    for name, type_ in sql.columns_of(job.stage.db, f"(SELECT {listed} FROM {group.relation})"):
        common = joined.get(folded(name), type_)
        if common == type_ or type_ == UNTYPED:
            continue
        job.stage.notify(f"'{name}' has several types among the files, and is read as {common}")
        values = Values(job.stage.db, f"(SELECT {group.columns[name]} AS v FROM {group.relation})")
        found = values.choose([conversion(type_, common, nearest=False)])
        if isinstance(found, Misfit):
            raise ConnectorError(
                Code.FILES_DISAGREE,
                f"'{name}' is {type_} here and {common} among all the files, "
                f"which cannot hold {found.text}",
                "read the two kinds of file as two sources, and cast them in SQL",
                file=_locate([group], name, found.text, job).file,
            )


def _locate(groups: Sequence[_Group], column: str, text: str, job: Job) -> Place:
    for group in groups:
        values = {folded(name): value for name, value in group.columns.items()}
        if value := values.get(folded(column)):
            found = job.stage.db.execute(
                f"SELECT file_index, file_row_number + 1 FROM {group.relation} "
                f"WHERE trim({value}::VARCHAR) = trim({literal(text)}) LIMIT 1"
            ).fetchall()
            if found:
                [(index, row)] = found
                return Place(group.files[index].label, row)
    return Place()


def _refuse_if_damaged(file: LocalFile, job: Job) -> None:
    try:
        job.stage.db.execute(f"SELECT max(hash(COLUMNS(*))) FROM {scan([file])}").fetchall()
    except (duckdb.InterruptException, duckdb.OutOfMemoryException):
        raise
    except duckdb.Error as error:
        reason = sql.explain_error(error).message.replace(str(file.path), file.label)
        hint = "if it was cut off, copy it again; if it is no Parquet, set `format`"
        raise file.damaged(f"this is no readable Parquet: {reason}", hint) from None
