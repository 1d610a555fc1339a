"""Reads some files through a project, and returns what was staged."""

import io
import zipfile
from dataclasses import dataclass

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq


def parquet(int96=False, /, **columns):
    stream = io.BytesIO()
    pq.write_table(pa.table(columns), stream, use_deprecated_int96_timestamps=int96)
    return stream.getvalue()


def workbook(formats=None, **sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell, number_format in (formats or {}).items():
            sheet[cell].number_format = number_format
    book.save(stream)
    return stream.getvalue()


def edited(content, member, old, new):
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(stream, "w") as copy:
        for name in source.namelist():
            data = source.read(name)
            if name == member:
                assert old in data
                data = data.replace(old, new)
            copy.writestr(name, data)
    return stream.getvalue()


@dataclass
class Staged:
    types: dict
    rows: list
    notices: str
    warnings: tuple

    def column(self, name):
        return [row[list(self.types).index(name)] for row in self.rows]


class Reader:
    def __init__(self, project):
        self.project = project

    def prepare(self, content, path="t.csv", **options):
        """`content` is one file's, or a map of several."""
        files = content if isinstance(content, dict) else {path: content}
        for name, text in files.items():
            self.project.write({f"data/{name}": text if isinstance(text, bytes) else text.encode()})
        listed = "".join(f", {key}: {value!r}" for key, value in options.items())
        return self.project.write(a=f"from {{{{ source('raw', 't', path: {path!r}{listed}) }}}}")

    def __call__(self, content, path="t.csv", **options):
        outcome = self.prepare(content, path, **options).run(["src_raw__t"])
        node = outcome["src_raw__t"]
        with self.project.staging(outcome) as db:
            rows = db.execute("select columns(*)::varchar from staging.src_raw__t").fetchall()
        return Staged(dict(node.columns), rows, "\n".join(node.notices), node.warnings)

    def error(self, content, path="t.csv", **options):
        error = self.prepare(content, path, **options).attempt().error
        assert error.hint
        return error
