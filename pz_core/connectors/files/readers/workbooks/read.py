"""A sheet is copied out as text, and then read like any delimited file."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace

from pz_core.connectors.files.readers.delimited import load_tables
from pz_core.connectors.files.readers.job import Job
from pz_core.connectors.files.readers.local_file import LocalFile
from pz_core.connectors.files.readers.table import survey
from pz_core.connectors.files.readers.workbooks.book import Book
from pz_core.connectors.files.readers.workbooks.parts import Parts
from pz_core.connectors.files.readers.workbooks.sheet import SheetCopy, copy_sheet, decimal_mark
from pz_core.errors import Code, ConnectorError

MAX_EXPANSION = 200
ALWAYS_ALLOWED_BYTES = 256 * 2**20
# What reading raises for a file that is no whole workbook. A fault in XML is a SyntaxError.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, SyntaxError)
# It is no place in the sheet, and the parser has not counted the plain rows.
_PLACE_IN_XML = re.compile(r": line \d+, column \d+$")


def read_workbooks(files: Sequence[LocalFile], job: Job) -> None:
    known = {"delimiter": ",", "quote": '"'}
    texts = []
    for file in files:
        copy = _copy(file, job)
        texts.append(replace(file, path=copy.path, is_sheet=True))
        if copy.has_fractions:
            # A cell that is the number 1.234 must not be taken for 1234.
            known["decimal_separator"] = decimal_mark(job.options)
    job = replace(job, options=job.options.model_copy(update=known))
    load_tables([survey(file, job) for file in texts], job)


def _copy(file: LocalFile, job: Job) -> SheetCopy:
    try:
        with zipfile.ZipFile(file.path) as archive:
            _refuse_bomb(file, archive)
            book = Book(Parts(archive))
            copy = copy_sheet(file, book, job)
    except _DAMAGE as error:
        reason = _PLACE_IN_XML.sub("", str(error))
        message = f"this is no readable .xlsx workbook: {reason}"
        hint = "save it again as an Excel Workbook (.xlsx), with no password"
        raise file.damaged(message, hint) from None
    # XlsxWriter saves each formula with the result 0, for Excel to calculate as it opens.
    if book.calculates_on_load and copy.has_zero_results:
        message = "this workbook's formulas have not been calculated, and are read as 0"
        job.warn(file, message, "open the workbook and save it")
    return copy


def _refuse_bomb(file: LocalFile, archive: zipfile.ZipFile) -> None:
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * file.path.stat().st_size):
        message = f"this unpacks to {unpacked // 2**20:,} MB, over {MAX_EXPANSION} times its size"
        raise ConnectorError(Code.LIMIT, message, "export the sheet as CSV", file=file.label)
