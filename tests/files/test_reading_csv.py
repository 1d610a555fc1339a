import gzip
import sys

import pytest

from support.projects import place

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CLEAN = "sku,qty,town\nA1,4,Málaga €\nB2,5,Köln\n"
ROWS = [("A1", "4", "Málaga €"), ("B2", "5", "Köln")]
SAVED = {
    "semicolons": (CLEAN.replace(",", ";"), "';'"),
    "tabs": (CLEAN.replace(",", "\t"), "'\\t'"),
    "bars": (CLEAN.replace(",", "|"), "'|'"),
    "sep line": ("sep=;\n" + CLEAN.replace(",", ";"), "';'"),
    "crlf": (CLEAN.replace("\n", "\r\n"), ""),
    "cr": (CLEAN.replace("\n", "\r"), ""),
    "mixed ends": (CLEAN.replace("\n", "\r\n", 2), ""),
    "no last end": (CLEAN.rstrip(), ""),
    "bom": (CLEAN.encode("utf-8-sig"), ""),
    "utf-16": (CLEAN.encode("utf-16"), "utf-16"),
    "utf-16 with no mark": (CLEAN.encode("utf-16-le"), "utf-16"),
    "title": ("Stock report\n" + CLEAN, "1 line above"),
    "quoted title": ('"Stock\nreport, 5"" pots"\n\n' + CLEAN, "3 lines above"),
    "preamble": ("Stock, May 2024\nBy:,Ann\n\n" + CLEAN, "3 lines above"),
    "comment": ("# made on 1 May, by hand\n" + CLEAN, "1 line above"),
    "blank rows": (CLEAN.replace("\nB2", "\n,,\n\n  \nB2") + ",,\n", "2 blank rows"),
    "header again": (CLEAN.replace("\nB2", "\nsku,qty,town\nB2"), "1 repeated header"),
    "padded header": (CLEAN.replace("sku,qty", " sku , qty"), ""),
    "spaces": (CLEAN.replace(",", ", "), "space after"),
    "spaces, but not before quotes": (CLEAN.replace(",", ", ").replace(" Köln", '"Köln"'), "space"),
    "trailing separator": (CLEAN.replace("\n", ",\n"), ""),
    "gzip": (gzip.compress(CLEAN.encode("utf-16")), "utf-16"),
    "zstd": (zstd.compress(CLEAN.encode()), ""),
}


@pytest.mark.parametrize("way", SAVED)
def test_an_ordinary_file_reads_like_a_clean_one(read, way):
    content, notice = SAVED[way]
    found = read(content)
    assert (found.types, found.rows) == (
        {"sku": "VARCHAR", "qty": "BIGINT", "town": "VARCHAR"},
        ROWS,
    )
    assert notice in found.notices if notice else not found.notices
    assert not found.warnings


def test_a_padded_title_is_skipped(read):
    found = read("Stock report May;\n;\nsku;qty\nA1;4\n;\n;\n")
    assert (list(found.types), found.rows) == (["sku", "qty"], [("A1", "4")])
    assert "skipped 2 lines above the header" in found.notices


def test_decimal_commas_do_not_pass_for_separators(read):
    assert read("item;price\ntea;4,25\nsofa;1.299,50\n").column("price") == ["4.25", "1299.5"]


def test_one_column_stays_one(read):
    assert read("note\nfine\nlate;damaged\n").rows == [("fine",), ("late;damaged",)]


def test_quotes_keep_separators_line_ends_and_emptiness(read):
    found = read('a,"b\r\nc"\n"x,""y""\r\nz",\n"",1\n')
    assert (list(found.types), found.rows) == (["a", "b\r\nc"], [('x,"y"\r\nz', None), ("", "1")])


def test_unnamed_and_repeated_columns_are_kept(read):
    assert read(",id,ID\n0,a,b\n").types == {
        "column1": "BIGINT",
        "id": "VARCHAR",
        "ID_2": "VARCHAR",
    }
    assert read(",total\nann,x\nbob,1\n").rows == [("ann", "x"), ("bob", "1")]


def test_declared_columns_bind_whatever_the_order_case_and_padding(read):
    found = read("Email , ID,other\na@b.c,1,x\n", columns={"id": "bigint", "email": "varchar"})
    assert (list(found.types), found.rows) == (["id", "email"], [("1", "a@b.c")])
    error = read.error("emails\nx\n", columns={"email": "varchar"})
    assert (*place(error)[:2], error.hint) == ("PZ0330", "data/t.csv", "did you mean 'emails'?")


def test_options_replace_detection(read):
    text = "a:b\nx:y\n1:東京都港区\n".encode("shift_jis")
    found = read(text, encoding="shift_jis", delimiter=":", skip_lines=2, header=False)
    assert (list(found.types), found.rows) == (["column1", "column2"], [("1", "東京都港区")])
    assert read("1,x\n", header=False, columns={"n": "int", "t": "text"}).rows == [("1", "x")]


@pytest.mark.parametrize(
    ("content", "code", "line", "word"),
    [
        ("id,kg\n1,5\n2,6,x\n", "PZ0363", 3, "3 values"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "PZ0363", 3, "3 values"),
        ("a,b\n1,2,3\n4,5,6\n", "PZ0363", 2, "3 values"),
        ("a,b\n" + "1,2\n" * 50_000 + "3", "PZ0363", 50_002, "1 value"),
        ('a,b\n1,2\n3,"cut\n4,5\n', "PZ0363", 3, "never closed"),
        ('a,b\n1,"x"y\n2,"z"\n', "PZ0363", 2, "closing quote"),
        ("", "PZ0363", None, "empty"),
        (gzip.compress(b"a\n" + b"1\n" * 9999, mtime=0)[:-9], "PZ0363", None, "cut off"),
        (zstd.compress(b"a\n" + b"1\n" * 9999)[:-3], "PZ0363", None, "cut off"),
        (b"PK\x03\x04 and so on", "PZ0363", None, "xlsx"),
        ("a\nKöln\n".encode("utf-8-sig") + "Köln\n".encode("cp1252"), "PZ0333", 3, "encoding"),
        ("name\nSmith, Jo\nDoe, Al\n", "PZ0333", 1, "skip_lines"),
        ("a;b,c\nx;y,z\n", "PZ0333", 1, "delimiter"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_damaged_or_ambiguous_file_is_refused(read, content, code, line, word):
    error = read.error(content)
    assert place(error) == (code, "data/t.csv", line)
    assert word in error.render()


def test_a_header_alone_is_an_empty_table(read):
    assert read("a,b\n").rows == []
    assert read("a,b", columns={"b": "date"}).types == {"b": "DATE"}


def test_a_long_line_is_read_and_an_endless_one_refused(read):
    assert len(read("a,b\n1," + "x" * 9_000_000 + "\n").rows[0][1]) == 9_000_000
    assert place(read.error("a,b\n1," + "x" * 70_000_000)) == ("PZ0105", "data/t.csv", 2)


def test_a_glob_joins_files_by_name_with_their_folders(read):
    found = read(
        {
            "s/day=2024-01-01/zip=0075/a[1].csv": "id,name\n1,ann\n",
            "s/day=2024-01-02/zip=a%2Fb/b.csv": "NAME;ID;age\nbob;2;30\n",
            "s/day=__HIVE_DEFAULT_PARTITION__/zip=1/c.csv": "id,name\n3,cy\n",
        },
        "s/**/*.csv",
    )
    assert list(found.types.items())[2:] == [("day", "DATE"), ("zip", "VARCHAR"), ("age", "BIGINT")]
    assert sorted(found.rows) == [
        ("1", "ann", "2024-01-01", "0075", None),
        ("2", "bob", "2024-01-02", "a/b", "30"),
        ("3", "cy", None, "1", None),
    ]
    assert "age: NULL for files like" in found.notices


def test_files_that_disagree_are_refused(read):
    files = {"s/a.csv": "id,kg\n1,5\n", "s/b.csv": "2,6\n3,7\n"}
    assert place(read.error(files, "s/*.csv"))[:2] == ("PZ0364", "data/s/b.csv")
    error = read.error({"s/b.csv": "id,kilos\n2,6\n"}, "s/*.csv", columns={"kg": "int"})
    assert place(error)[:2] == ("PZ0330", "data/s/b.csv")


def test_the_run_shows_what_was_detected(read):
    output = read.prepare("a;b\nx;1,5\n").pz("run").output
    assert "note: read values separated by ';'" in output
    assert "note: read numbers with the decimal separator ',' in b" in output


def test_a_header_with_an_empty_corner_is_no_title(read):
    assert read(",name,city\n\nA,ann,Rome\nB,bob,Oslo\n").column("name") == ["ann", "bob"]
