"""`file`: stages the answers through the readers of local files."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from pz_core import sql
from pz_core.connectors.api import FILE, Read, Stage
from pz_core.connectors.files.read_options import FileReadOptions
from pz_core.connectors.files.readers.archives import unpacked
from pz_core.connectors.files.readers.formats import read_files
from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.connectors.files.store import StoredFile
from pz_core.connectors.http import documents
from pz_core.connectors.http.options.read import HttpReadOptions
from pz_core.connectors.http.reading.completeness import Completeness
from pz_core.connectors.http.reading.crawl import Crawl
from pz_core.connectors.http.reading.downloads import Download, download
from pz_core.connectors.http.reading.members import Member, members_of
from pz_core.connectors.http.reading.page import page_of
from pz_core.connectors.http.reading.visits import Visit
from pz_core.connectors.http.sending.bodies import KEPT_OF_A_FILE
from pz_core.connectors.values.columns import folded
from pz_core.errors import Code, ConnectorError

Added = dict[str, list[str | None]]
"""The columns that no file has itself, each with its value for each file."""


def stage_files(crawl: Crawl) -> str | None:
    """Return the fingerprint, if one download was all of the entity."""
    read, stage = crawl.read, crawl.stage
    options = read.options
    assert options.file is not None

    def fetch(visit: Visit) -> Iterator[Download]:
        yield download(visit, stage.scratch_file())

    fingerprint = None
    members: list[Member] = []
    with closing(crawl.visit_each(fetch)) as downloads:
        for each in downloads:
            if options.for_each is None and read.bounds is None:
                fingerprint = each.fingerprint()
            members += members_of(each, options.file, stage)
            if read.columns_only and members:
                break
    members.sort(key=lambda member: member.download.visit.parent.number)
    if members:
        _stage_members(members, read, stage)
    elif options.staged_columns:
        stage.create_empty(options.staged_columns)
    else:
        message = "there is no file to read, so the columns are not known"
        raise ConnectorError(Code.MISSING_COLUMN, message, "declare its `columns`")
    return fingerprint


def _stage_members(members: Sequence[Member], read: Read[HttpReadOptions], stage: Stage) -> None:
    added = _added_columns(members, read.options)
    for name in added.keys() & read.options.parent_fields:
        if all(name not in member.download.visit.parent.fields for member in members):
            message = f"no parent has a value for the column '{name}', so it is NULL"
            stage.warn(Code.MISSING_COLUMN, message, "check its pointer in `fields`")
    job = Job(
        options=_reader_options(members, added, read.options),
        stage=stage,
        columns_only=read.columns_only,
        in_place=False,
        used_columns=None,
        ours=False,
        file_columns=[FILE] if added else [],
        most_unpacked_mb=members[0].download.visit.client.api.options.max_unpacked_mb,
    )
    files = []
    for number, member in enumerate(members, 1):
        file = LocalFile(path=member.path, label=member.label, key=f"{number}/{member.name}")
        if job.options.file_format not in ("parquet", "xlsx"):
            file = unpacked(file, job)
        with file.path.open("rb") as stream:
            member.download.require_data(stream.read(KEPT_OF_A_FILE), job.options.file_format)
        files.append(_records_of_document(file, member, job) if read.options.items else file)
    read_files(files, job)
    if added:
        _add_columns(added, stage)


def _added_columns(members: Sequence[Member], options: HttpReadOptions) -> Added:
    assert options.file is not None
    added: Added = {}
    if options.file.file_column:
        added[options.file.file_column] = [member.name for member in members]
    for name in options.parent_fields:
        if options.columns is None or name in map(folded, options.columns):
            values = [member.download.visit.parent.fields.get(name) for member in members]
            added[name] = [None if each is None else documents.as_text(each) for each in values]
    return added


def _reader_options(
    members: Sequence[Member], added: Added, options: HttpReadOptions
) -> FileReadOptions:
    assert options.file is not None
    taken = set(map(folded, added))
    own = {
        name: type_ for name, type_ in (options.columns or {}).items() if folded(name) not in taken
    }
    names = [StoredFile(member.name, size=0, version="") for member in members]
    return options.file.for_readers(own or None).for_files(names)


def _records_of_document(file: LocalFile, member: Member, job: Job) -> LocalFile:
    """A file of the records that `items` points to. The document is parsed whole, like a page."""
    visit, path = member.download.visit, file.path
    megabytes = visit.client.api.options.max_response_mb
    if path.stat().st_size > megabytes * 2**20:
        message = f"this document is over {megabytes:g} MB, and `items` needs all of it in memory"
        raise ConnectorError(Code.LIMIT, message, "raise `max_response_mb`", file=file.label)
    page = page_of(replace(member.download.answer, body=path.read_bytes()), visit)
    if visit.endpoint.partial is None:
        completeness = Completeness(visit.client, visit.endpoint)
        completeness.count(page)
        completeness.judge(page)
    records = job.stage.scratch_file()
    # Half of a surrogate pair is written as its escape, which the reader refuses by name.
    records.write_bytes(documents.dump(page.records).encode(errors="backslashreplace"))
    return replace(file, path=records)


def _add_columns(added: Added, stage: Stage) -> None:
    """In the place of FILE, which begins with the number of each row's file."""
    own = {folded(column.name) for column in sql.columns_of(stage.db, stage.relation)}
    number = f"split_part({FILE}, '/', 1)::BIGINT"
    columns = []
    for name, values in added.items():
        if folded(name) in own:
            message = f"the files have a column '{name}' of their own"
            hint = "give the field or the `file_column` another name, or declare the `columns`"
            raise ConnectorError(Code.NAME_CLASH, message, hint)
        columns.append(f"({sql.literal(values)}::VARCHAR[])[{number}] AS {sql.identifier(name)}")
    stage.db.execute(
        f"CREATE OR REPLACE TABLE {stage.relation} AS "
        f"SELECT * EXCLUDE ({FILE}), {', '.join(columns)} FROM {stage.relation}"
    )
