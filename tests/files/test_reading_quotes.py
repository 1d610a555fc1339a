import csv
import io

import pytest

from support.projects import place

FILMS = 'id\ttitle\tyear\n1\t"Open\t1990\n2\tMid\t1991\n3\tDisc 12"\t1992\n'


@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_stray_quotes_that_join_rows_are_pointed_at(read, delimiter):
    text = FILMS.replace("\t", delimiter)
    [warning] = read(text, columns={"id": "int"}).warnings
    assert (place(warning), "quote: none" in warning.hint) == (("PZ0333", "data/t.csv", 2), True)
    assert read(text, quote="none").column("title") == ['"Open', "Mid", 'Disc 12"']
    meant = read(text, quote='"')
    assert (len(meant.rows), meant.warnings) == (1, ())


def test_a_bare_none_in_a_call_means_no_quote(make):
    call = "source('raw', 't', format: 'tsv', quote: none)"
    assert len(make({"data/t.tsv": FILMS}, a=f"from {{{{ {call} }}}}").rows("a")) == 3


def test_values_of_several_lines_and_inch_marks_are_no_stray_quotes(read):
    assert not read('id,note,n\n1,"two\nlines",5\n').warnings
    assert not read('id,note\n1,12" disc\n2,"x"\n').warnings


@pytest.mark.parametrize(
    ("text", "values", "notice"),
    [
        ('n\tv\ty\n2\t"Heroes" live\t1977', ['"Heroes" live'], "part of the values"),
        ('n\tv\ty\n1\t"Open\t1990\n2\tMid\t1991\n', ['"Open', "Mid"], "part of the values"),
        ('n,v,y\n1,"a \\"big\\" box",3\n', ['a "big" box'], "escape"),
        ('n,v\n1,"\\"a\\",\nb"\n2,""\n3,\n4,C:\\dir\n', ['"a",\nb', "", None, "C:\\dir"], "escape"),
    ],
)
def test_the_only_quoting_that_fits_is_detected(read, text, values, notice):
    found = read(text)
    assert (found.column("v"), notice in found.notices, found.warnings) == (values, True, ())


@pytest.mark.parametrize(
    ("text", "option", "setting", "values"),
    [
        ('n\tv\n1\t"Heroes" live\n2\t"Low"\n', "quote", "none", ['"Heroes" live', '"Low"']),
        ('n,v\n1,"\\"a\\" \\\\ b"\n', "escape", "\\", ['"a" \\ b']),
        ('n\tv\n1\tx\n2\t"cut of', "quote", "none", ["x", '"cut of']),
    ],
)
def test_a_quoting_that_is_open_to_doubt_needs_its_option(read, text, option, setting, values):
    error = read.error(text)
    assert (error.code, f"set {option}: " in error.hint) == ("PZ0363", True)
    assert read(text, **{option: setting}).column("v") == values


@pytest.mark.parametrize("row", ['4,"x,y"', '4,x\\,y,z,\\"'])
def test_a_ragged_row_is_not_mended_by_another_quoting(read, row):
    assert place(read.error(f"a,b,c\n1,2,3\n{row}\n")) == ("PZ0363", "data/t.csv", 3)


@pytest.mark.parametrize(
    ("written", "options"),
    [
        ({"quotechar": "'"}, {"quote": "'"}),
        ({"escapechar": "\\", "doublequote": False}, {"escape": "\\"}),
        ({"escapechar": "^", "quotechar": "'"}, {"escape": "^", "quote": "'"}),
        ({"escapechar": "\\", "quoting": csv.QUOTE_NONE}, {"escape": "\\", "quote": "none"}),
        ({}, {"escape": '"'}),
    ],
)
def test_a_given_quoting_reads_what_was_written_with_it(read, written, options):
    values = ["a,b", "it's", "two\nlines", "C:\\dir\\", "^", " padded ", "',"]
    if options.get("quote") != "none":
        values += ['say "hi"', '"']
    stream = io.StringIO()
    csv.writer(stream, **written).writerows([("n", "v"), *enumerate(values)])
    assert read(stream.getvalue(), **options).column("v") == values


@pytest.mark.parametrize(
    ("path", "options", "code"),
    [
        ("t.csv", {"quote": "''"}, "PZ0301"),
        ("t.csv", {"escape": "none"}, "PZ0301"),
        ("t.csv", {"quote": ":", "delimiter": ":"}, "PZ0301"),
        ("t.csv", {"skip_footer": -1}, "PZ0301"),
        ("t.xlsx", {"quote": "none"}, "PZ0362"),
        ("t.json", {"skip_footer": 1}, "PZ0362"),
    ],
)
def test_a_bad_option_is_refused_when_it_compiles(read, path, options, code):
    assert read.prepare("", path, **options).problem().code == code


def test_joined_rows_are_warned_of_beside_a_value_that_is_rightly_quoted(read):
    found = read('id,title,year\n1,"Open,1990\n2,Mid,1991\n3,Disc 12",1992\n4,"a, b",1993\n')
    assert [(each.line, "`quote`" in each.message) for each in found.warnings] == [(2, True)]


def test_a_large_file_of_texts_whose_lines_look_like_rows_is_read(read):
    letters = [
        "Dear customer,\n" + "Main St 1, Springfield\n" * (n % 9) + "end" for n in range(90_000)
    ]
    content = "id,letter\n" + "".join(f'k{n},"{text}"\n' for n, text in enumerate(letters))
    assert read(content).column("letter") == letters


def test_a_byte_order_mark_in_the_first_value_outlasts_a_repair(read):
    assert read("a,b\r\n\ufeffx,1\ny,2\n").column("a") == ["\ufeffx", "y"]
