"""Footers, totals, units and summaries around a table."""

import csv
import io
import re
import zipfile

import pytest

from support.projects import place
from support.reading import workbook

BODY = "day,payee,amount\n2025-03-24,ann,5.5\n2025-03-25,bob,12.0\n"
ROWS = [("2025-03-24", "ann", "5.5"), ("2025-03-25", "bob", "12.0")]


def saved(text, path):
    return workbook(s=list(csv.reader(io.StringIO(text)))) if path == "t.xlsx" else text


def advised(problem, option):
    return {option: int(re.search(rf"{option}: (\d+)", problem.hint)[1])}


@pytest.mark.parametrize(
    ("footer", "line"),
    [
        ("*** END ***\n", 4),
        ("*** END ***", 4),
        ("\n\nFigures are provisional.\n\nAsk Ann, who knows.\n\n\n", 6),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_ragged_footer_is_refused_with_the_option_that_skips_it(read, footer, line, end):
    text = (BODY + footer).replace("\n", end)
    error = read.error(text)
    assert place(error) == ("PZ0363", "data/t.csv", line)
    assert read(text, **advised(error, "skip_footer")).rows == ROWS


@pytest.mark.parametrize("path", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize(
    ("footer", "line"),
    [
        ("Total,,17.5\n", 4),
        (",Total,17.5\n,,\n", 4),
        ('Total,,17.5\n,,\n"Figures are\nprovisional",,\n', 4),
        (",,\nFigures are provisional,,\nAsk Ann,,\n", 5),
    ],
)
def test_a_footer_that_parses_is_warned_of(read, path, footer, line):
    content = saved(BODY + footer, path)
    [warning] = read(content, path).warnings
    assert place(warning) == ("PZ0333", f"data/{path}", line)
    found = read(content, path, **advised(warning, "skip_footer"))
    assert (found.rows, found.warnings) == (ROWS, ())


def test_a_total_far_down_is_found_and_can_be_called_data(read):
    text = "payee,amount\n" + "ann,1\n" * 5000 + "Total,5000\n"
    assert [warning.line for warning in read(text).warnings] == [5002]
    assert not read(text, skip_footer=0).warnings
    assert len(read(text, skip_footer=1001).rows) == 4000


def test_a_total_under_a_declared_type_still_names_the_option(read):
    node = read.prepare(BODY + "Total,,17.5\n", columns={"day": "date"}).attempt()["src_raw__t"]
    assert (node.error.line, advised(node.warnings[0], "skip_footer")) == (4, {"skip_footer": 1})


def test_the_skipped_rows_of_a_sheet_may_hold_errors(read):
    content = workbook(s=[["#REF!"], ["n", "v"], [1, 2], ["Total", "=SUM(B3:B3)"]])
    assert read(content, "t.xlsx", skip_lines=1, skip_footer=1).rows == [("1", "2")]
    assert read.error(content, "t.xlsx", skip_lines=1).line == 4


def test_skipping_every_line_is_refused(read):
    assert "skipped" in read.error(BODY, skip_footer=9).message


@pytest.mark.parametrize("path", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize(
    ("above", "line"),
    [
        ("When,Who,How much\n", 2),
        (",Payment,Payment\n", 2),
        ("Region,Rows,Sum\nNorth,2,17.5\n,,\n", 4),
        ("Account,000111,\nPeriod,March,\n", 3),
    ],
)
def test_a_header_further_down_is_warned_of(read, path, above, line):
    content = saved(above + BODY, path)
    [warning] = read(content, path).warnings
    assert warning.line == line
    found = read(content, path, **advised(warning, "skip_lines"))
    assert (found.rows, found.warnings) == (ROWS, ())


@pytest.mark.parametrize("unit", ["kg", "%"])
def test_a_row_of_units_is_warned_of(read, unit):
    text = f"part,mass\n,{unit}\nbolt,0.5\n"
    [warning] = read(text).warnings
    assert (warning.line, "skip_lines: 2 and header: false" in warning.hint) == (2, True)
    declared = {"part": "varchar", "mass": "double"}
    assert read(text, skip_lines=2, header=False, columns=declared).rows == [("bolt", "0.5")]


@pytest.mark.parametrize("path", ["t.csv", "t.xlsx"])
def test_the_header_below_a_statements_summary_is_pointed_at(read, path):
    text = "Account,000111,,\nPeriod,March,,\n,,,\nDate,Payee,Memo,Amount\n2025-03-24,ann,tea,4.2\n"
    assert "set skip_lines: 3;" in read(saved(text, path), path).warnings[0].hint
    found = read(saved(text, path), path, skip_lines=3)
    assert (list(found.types), len(found.rows)) == (["Date", "Payee", "Memo", "Amount"], 1)


def test_a_table_is_not_taken_for_a_summary_of_the_wider_block_below_it(read):
    found = read("day,amount,,\n2025-01-01,5,,\n2025-01-02,7,,\n,,,\nn,sum,min,max\n2,12,5,7\n")
    assert (found.column("amount")[:2], bool(found.warnings)) == (["5", "7"], True)


@pytest.mark.parametrize("end", ["", '"",""\n', "\x1a"])
@pytest.mark.parametrize("label", ["Total for March", "Report Total", "Gesamtergebnis", "Average"])
def test_other_summaries_are_pointed_at_and_skipped(read, label, end):
    text = f"name,n\nann,5\nbob,7\n{label},12\n"
    assert "skip_footer: 1" in read(text).warnings[0].hint
    assert read(text + end, skip_footer=1).column("n") == ["5", "7"]


def test_a_header_may_end_in_a_separator_that_the_rows_lack(read):
    found = read("Posted,Amount,\n2025-03-24,4.20\n2025-03-25,1,\n")
    assert (found.types, len(found.rows)) == ({"Posted": "DATE", "Amount": "DOUBLE"}, 2)


@pytest.mark.parametrize(
    "text",
    [
        "sex,n\nMale,1\nTotal,1\nFemale,2\nTotal,2\n",
        "street,n\n12 Main St,1\n4 High St,2\nThe Old Mill,3\n",
        "name,note\nann,x\nbob,y\ncy,\n",
        "name,n\nann,\nbob,2\n",
        "country,2019,2020\nfr,5,7\n",
        "item,2025-01,2025-02\ntea,5,7\n",
        "id,1,2\n5,6,7\n",
        "region,2021,2022\nN,1720,1990\nS,800,950\n",
    ],
)
def test_ordinary_rows_are_not_suspected(read, text):
    assert not read(text).warnings


@pytest.mark.parametrize("end", ["|||\n", "end\n,\n", ";;\n,\n\n"])
def test_only_the_files_own_separators_make_a_last_line_blank(read, end):
    assert read("name,n\nann,5\nbob,7\n" + end, skip_footer=1).column("n") == ["5", "7"]


def test_a_cell_of_spaces_is_no_row_of_a_footer(read):
    content = workbook(s=[["name", "n"], ["ann", 5], ["Total", 5], [" "]])
    assert read(content, "t.xlsx", skip_footer=1).rows == [("ann", "5")]


def test_a_total_above_empty_rows_is_pointed_at_in_a_long_file(read):
    text = "name,note,n\n" + "ann,x,5\n" * 100 + 'Total,,500\n"","",""\n'
    assert [warning.line for warning in read(text).warnings] == [102]


@pytest.mark.parametrize(
    "text",
    [
        "name,n\nann,5\nbob,7\nTotal: Account,12\n",
        "name,n\nann,5\nbob,7\nTotal (2 items),12\n",
        "name,n\nann,5\nbob,7\n,12\n",
        "id,n\n1,5\n2,7\n,12\n",
        "name\nann\nbob\n(2 rows)\n",
    ],
)
def test_the_totals_of_other_programs_are_pointed_at(read, text):
    assert [warning.line for warning in read(text).warnings] == [4]


@pytest.mark.parametrize(
    "text",
    [
        "1,Ann,5.50\n2,Bob,7.25\n",
        "1,Ann,\n2,Bob,7.25\n",
        "1,Ann,NA\n2,Bob,7.25\n",
        "1,Ann,2000\n2,Bob,350\n",
        "2001,Ann\n2002,Bob\n",
        "1,Ann,2026-01-01\n",
        "Ann,5.50\n",
    ],
)
def test_a_first_line_that_looks_like_a_row_is_warned_of(read, text):
    assert "header: false" in read(text).warnings[0].hint
    assert read(text, header=True).warnings == ()


def test_a_missing_value_does_not_hide_a_missing_header(read):
    [warning] = read("Ann,5.50\nBob,NA\nCy,7.25\n", null_values=["NA"]).warnings
    assert "header: false" in warning.hint


def test_years_above_other_numbers_are_a_header(read):
    assert read("name,2023,2024\nann,5,7\nbob,6,8\n").warnings == ()


def test_formulas_with_a_placeholder_for_their_result_are_warned_of(read):
    plain, filled = io.BytesIO(workbook(s=[["a", "b"], [2, "=A2*5"]])), io.BytesIO()
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(filled, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>0</v>", old.read(name)))
    assert "not been calculated" in read(filled.getvalue(), "t.xlsx").warnings[0].message
