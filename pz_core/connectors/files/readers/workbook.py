"""Excel workbooks: a sheet is copied out as text, and then read like any delimited file."""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from pz_core.connectors.files.readers.csv_reader import csv_reader
from pz_core.connectors.files.readers.delimited import load_tables
from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.connectors.files.readers.records import quoted
from pz_core.connectors.files.readers.sheet import (
    SheetCopy,
    copy_sheet,
    decimal_mark,
    refusing_damage,
)
from pz_core.connectors.files.readers.table import survey
from pz_core.errors import Code, ConnectorError

_WORKBOOK = "xl/workbook.xml"
MAX_EXPANSION = 200
ALWAYS_ALLOWED_BYTES = 256 * 2**20


def read_workbooks(files: Sequence[LocalFile], job: Job) -> None:
    known = {"delimiter": ",", "quote": '"'}
    texts = []
    for file in files:
        copy = _copy(file, job)
        texts.append(replace(file, path=_padded(copy, job), is_sheet=True))
        if copy.has_fractions:
            # A cell that is the number 1.234 must not be taken for 1234.
            known["decimal_separator"] = decimal_mark(job.options)
    job = replace(job, options=job.options.model_copy(update=known))
    load_tables([survey(file, job) for file in texts], job)


def _copy(file: LocalFile, job: Job) -> SheetCopy:
    with refusing_damage(file):
        _refuse_bomb(file)
        if _has_placeholder_results(file):
            message = "this workbook's formulas have not been calculated, and are read as 0"
            job.warn(file, message, "open the workbook and save it")
    path = job.stage.scratch_file()
    try:
        return copy_sheet(file, job.options, path, job.stage)
    except UserWarning as warning:
        message = f"openpyxl warns, and this process makes errors of warnings: {warning}"
        hint = 'call warnings.filterwarnings("ignore", module="openpyxl") before the run'
        raise ConnectorError(Code.NOT_SUPPORTED, message, hint, file=file.label) from None


def _padded(copy: SheetCopy, job: Job) -> Path:
    """A second copy, in which every row is as wide as the widest."""
    path = job.stage.scratch_file()
    with (
        copy.path.open(encoding="utf-8", newline="") as ragged,
        path.open("w", encoding="utf-8", newline="") as padded,
    ):
        for row in csv_reader(ragged):
            cells = [quoted(cell or None) for cell in row]
            cells += [""] * (copy.width - len(row))
            padded.write(",".join(cells) + "\n")
    return path


def _refuse_bomb(file: LocalFile) -> None:
    with zipfile.ZipFile(file.path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * file.path.stat().st_size):
        message = f"this unpacks to {unpacked // 2**20:,} MB, over {MAX_EXPANSION} times its size"
        raise ConnectorError(Code.LIMIT, message, "export the sheet as CSV", file=file.label)


def _has_placeholder_results(file: LocalFile) -> bool:
    """Whether its formulas have the result 0 until Excel opens it, as XlsxWriter saves them."""
    with zipfile.ZipFile(file.path) as archive:
        names = archive.namelist()
        if _WORKBOOK not in names or b'fullCalcOnLoad="1"' not in archive.read(_WORKBOOK):
            return False
        for name in names:
            if name.startswith("xl/worksheets/"):
                with archive.open(name) as sheet:
                    if _contains(sheet, b"</f><v>0</v>"):
                        return True
    return False


def _contains(stream: IO[bytes], wanted: bytes) -> bool:
    recent = b""
    while block := stream.read(2**20):
        overlap = recent[-len(wanted) :]  # It may begin in the block before.
        recent = overlap + block
        if wanted in recent:
            return True
    return False
