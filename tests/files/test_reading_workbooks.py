"""Workbooks, as several programs save them."""

import io
import zipfile
from datetime import date, datetime, time, timedelta
from random import Random

import pytest
import xlsxwriter

from support.projects import place
from support.reading import edited, workbook

SHEET = "xl/worksheets/sheet1.xml"
MAIN = b"http://schemas.openxmlformats.org/spreadsheetml/2006/main"


def by_xlsxwriter(rows, **options):
    """Each cell is a value, or a value and its format."""
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, options) as book:
        sheet = book.add_worksheet()
        for y, row in enumerate(rows):
            for x, cell in enumerate(row):
                value, code = cell if isinstance(cell, tuple) else (cell, "General")
                sheet.write(y, x, value, book.add_format({"num_format": code}))
    return stream.getvalue()


def with_rows(xml):
    """A sheet with the header a, b, and below it rows in the file's own words."""
    return edited(workbook(s=[["a", "b"]]), SHEET, b"</sheetData>", f"{xml}</sheetData>".encode())


def test_a_sheet_is_read_whole(read):
    rows = [["id", "remark"], [1, None], [], [2, 'late,\n"damaged"']]
    found = read(workbook(s=rows), "t.xlsx")
    assert found.rows == [("1", None), ("2", 'late,\n"damaged"')]


def test_a_sheet_with_a_title_and_a_margin_keeps_its_cells(read):
    rows = [
        [None, "Stock"],
        [],
        [None, "zip", "day", "at", "kg", "ok"],
        [None, 501, date(2024, 1, 2), datetime.fromisoformat("2024-01-02 09:30"), 1.234, True],
    ]
    found = read(workbook({"B4": "00000"}, notes=[["x"]], Stock=rows), "t.xlsx", sheet="stock")
    assert list(found.types.values()) == ["VARCHAR", "DATE", "TIMESTAMP", "DOUBLE", "BOOLEAN"]
    assert found.rows == [("00501", "2024-01-02", "2024-01-02 09:30:00", "1.234", "true")]


def test_a_bad_cell_is_refused_with_its_row(read):
    for cell, code in [("#DIV/0!", "PZ0363"), ("=1+1", "PZ0363"), (2.6, "PZ0332")]:
        content = workbook(s=[["n", "t"], [1, "two\nlines"], [cell, "x"]])
        assert place(read.error(content, "t.xlsx", columns={"n": "int"})) == (
            code,
            "data/t.xlsx",
            3,
        )
    assert read(workbook(s=[["n", "t"], ["#N/A", "x"]]), "t.xlsx", null_values="#N/A").rows == [
        (None, "x")
    ]


def test_a_wrong_sheet_a_cut_off_workbook_and_a_bomb_are_refused(read):
    content = workbook(Stock=[["a"]])
    assert read.error(content, "t.xlsx", sheet="Stok").hint == "did you mean 'Stock'?"
    assert read.error(content[:-40], "t.xlsx").code == "PZ0363"
    stream = io.BytesIO(content)
    with (
        zipfile.ZipFile(stream, "a", zipfile.ZIP_DEFLATED) as archive,
        archive.open("x", "w") as big,
    ):
        big.writelines([bytes(2**20)] * 300)
    assert read.error(stream.getvalue(), "t.xlsx").code == "PZ0105"


def test_a_cell_that_is_a_number_is_never_read_as_another(read):
    assert read(workbook(s=[["n"], [1.234]]), "t.xlsx", thousands_separator=".").rows == [
        ("1.234",)
    ]
    assert read(workbook(s=[["n"], [1.234], ["1,5"]]), "t.xlsx").rows == [("1.234",), ("1,5",)]


CELLS = [
    (0, "0"),
    (-7, "-7"),
    (1e20, "1e+20"),
    (0.1, "0.1"),
    ((42, "00000"), "00042"),
    (True, "true"),
    ((date(2024, 2, 29), "dd/mm/yyyy"), "2024-02-29"),
    ((date(2024, 2, 29), "yyyy-mm-dd hh:mm"), "2024-02-29 00:00:00"),
    ((datetime.fromisoformat("2024-02-29 23:59:59.250"), 14), "2024-02-29 23:59:59.250000"),
    ((date(2024, 2, 29), 31), "2024-02-29"),  # Built into Chinese and Japanese Excel.
    ((time(9, 30), "h:mm"), "09:30:00"),
    ((timedelta(hours=30, seconds=5), "[h]:mm:ss"), "30:00:05"),
    ('  <a> & "b"\r\n\x01 ', '  <a> & "b"\r\n\x01 '),
    ("_x0041_ and x005F_", "_x0041_ and x005F_"),
]


@pytest.mark.parametrize("options", [{}, {"constant_memory": True}, {"date_1904": True}])
def test_each_kind_of_cell_has_its_exact_text(read, options):
    content = by_xlsxwriter([["cell"], *([cell] for cell, _ in CELLS)], **options)
    found = read(content, "t.xlsx", columns={"cell": "varchar"})
    assert found.column("cell") == [text for _, text in CELLS]


def test_a_long_sheet_that_widens_late_keeps_each_cell_in_its_column(read):
    rows = [[n, f"two\nlines {n}"] for n in range(2000)]
    rows[1500] += [None, "late"]
    found = read(by_xlsxwriter(rows), "t.xlsx", header=False)
    assert found.rows == [
        (str(n), f"two\nlines {n}", None, "late" if n == 1500 else None) for n in range(2000)
    ]


def varied_rows(random, odd_row):
    """Numbers, texts and gaps, with a formula in the row of that number."""
    plain = [None, (None, "0.0"), True, 0, -1.5e-9, 12345678901234, "a", 'é"<', (45000, 14)]
    rows = [[random.choice(plain) for _ in range(random.randrange(9))] for _ in range(1500)]
    rows[odd_row:odd_row] = [["=1+1", 7]]
    return [list("abcdefgh"), *rows]


@pytest.mark.parametrize("odd_row", [0, 700, 1500])
def test_plain_rows_are_read_as_the_xml_parser_reads_them(read, odd_row):
    content = by_xlsxwriter(varied_rows(Random(odd_row), odd_row))
    for_the_parser = edited(content, SHEET, b"<sheetData>", b"<sheetData >")
    found = read(content, "t.xlsx")
    assert found == read(for_the_parser, "t.xlsx")
    assert len(found.rows) > 1000


@pytest.mark.parametrize(
    ("at", "comment"),
    [(b'<row r="2"', "<!--{}-->"), (b"<sheetData>", "<!--<sheetData>{}-->")],
    ids=["among the rows", "before them"],
)
def test_a_row_within_a_comment_is_no_row(read, at, comment):
    hidden = comment.format('<row r="2"><c r="A2"><v>9</v></c></row>').encode()
    content = edited(by_xlsxwriter([["a"], [1]]), SHEET, at, hidden + at)
    assert read(content, "t.xlsx").rows == [("1",)]


def test_only_the_sheet_that_is_read_is_searched_for_formulas_with_no_result(read):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as book:
        book.add_worksheet("data").write_column(0, 0, ["a", 0])
        book.add_worksheet("sums").write_column(0, 0, ["a", "=1+1"])
    assert read(stream.getvalue(), "t.xlsx", sheet="data").warnings == ()
    [warning] = read(stream.getvalue(), "t.xlsx", sheet="sums").warnings
    assert "not been calculated" in warning.message


RUNS = "<r><t>東</t></r><r><rPr><b/></rPr><t>京</t></r><rPh sb='0' eb='2'><t>トウキョウ</t></rPh>"
SPELLINGS = {
    "no addresses": ("<row><c><v>1</v></c><c><v>2</v></c></row>", ("1", "2")),
    "indented": ("<row r='2'>\n <c r='B2'>\n  <v>2</v>\n </c>\n</row>\n", (None, "2")),
    "runs": (f"<row><c t='inlineStr'><is>{RUNS}</is></c></row>", ("東京", None)),
    "iso date": ("<row><c t='d'><v>2024-01-02T00:00:00</v></c></row>", ("2024-01-02", None)),
    "formulas": (
        "<row><c><f>1+1</f><v>2</v></c><c t='str'><f>T(1)</f><v></v></c></row>",
        ("2", None),
    ),
}


@pytest.mark.parametrize(("xml", "row"), SPELLINGS.values(), ids=list(SPELLINGS))
def test_the_ways_in_which_programs_write_a_row(read, xml, row):
    assert read(with_rows(xml), "t.xlsx").rows == [row]


def test_a_strict_workbook_is_read(read):
    strict = b"http://purl.oclc.org/ooxml/spreadsheetml/main"
    content = by_xlsxwriter([["day"], [(date(2024, 1, 2), 14)]])
    for part in (SHEET, "xl/workbook.xml", "xl/sharedStrings.xml", "xl/styles.xml"):
        content = edited(content, part, MAIN, strict)
    assert read(content, "t.xlsx").column("day") == ["2024-01-02"]


DAMAGED = {
    "rows out of order": with_rows("<row r='3'><c><v>1</v></c></row><row r='2'/>"),
    "cells out of order": with_rows("<row><c r='B2'><v>1</v></c><c r='A2'><v>2</v></c></row>"),
    "plain cells out of order": edited(
        by_xlsxwriter([["a", "b"], [1, 2]]), SHEET, b'"A2"', b'"C2"'
    ),
    "no such text": with_rows("<row><c t='s'><v>9</v></c></row>"),
    "cut off": edited(workbook(s=[["a"], [1]]), SHEET, b"</worksheet>", b""),
    "an entity": edited(
        workbook(s=[["a"], [1]]), SHEET, b"<worksheet", b'<!DOCTYPE w [<!ENTITY e "x">]><worksheet'
    ),
    "a day after the year 9999": by_xlsxwriter([["a"], [(10**7, 14)]]),
}


@pytest.mark.parametrize("content", DAMAGED.values(), ids=list(DAMAGED))
def test_a_damaged_sheet_is_refused(read, content):
    error = read.error(content, "t.xlsx")
    assert place(error)[:2] == ("PZ0363", "data/t.xlsx")
    assert ", column " not in error.message


def test_an_inline_text_wins_over_a_value_and_may_escape_an_emoji(read):
    cells = (
        '<c t="inlineStr"><v>0</v><is><t>real</t></is></c>'
        '<c t="inlineStr"><is><t>_xD83D__xDE00_</t></is></c>'
    )
    assert read(with_rows(f'<row r="2">{cells}</row>'), "t.xlsx").rows == [("real", "😀")]
