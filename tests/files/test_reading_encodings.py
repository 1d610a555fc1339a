import pytest

from support.projects import place

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("encoding", UNICODE)
def test_any_form_of_unicode_is_read_with_no_warning(read, encoding):
    town = "東京都港区\U0001f600" * 200
    found = read(f"id,town\n1,{town}\n".encode(encoding))
    assert (list(found.types), found.rows, found.warnings) == (["id", "town"], [("1", town)], ())


@pytest.mark.parametrize("word", ["Málaga €", "Þór", "it\u2019s", "çà", "µm"])
def test_windows_1252_is_a_guess(read, word):
    found = read(f"BMI,word\n1,{word}".encode("cp1252"))
    assert found.column("word") == [word]
    assert [place(warning) for warning in found.warnings] == [("PZ0333", "data/t.csv", 2)]
    assert "`encoding`" in found.warnings[0].message


def test_the_first_accent_may_be_far_into_the_file(read):
    found = read(("town\n" + f"{'x' * 99}\n" * 25_000 + "Köln\n").encode("cp1252"))
    assert (found.rows[-1], found.warnings[0].line) == (("Köln",), 25_002)


def test_a_stray_byte_in_utf_8_is_pointed_at(read):
    content = "a\nAcme™\n".encode() + b"caf\xe9\n"
    assert [warning.line for warning in read(content).warnings] == [3]
    assert place(read.error(content, encoding="utf-8")) == ("PZ0333", "data/t.csv", 3)


@pytest.mark.parametrize(
    ("path", "text"), [("t.csv", "town\nŁódź\n"), ("t.json", '{"town":"Łódź"}')]
)
def test_a_given_encoding_ends_the_guess(read, path, text):
    content = text.encode("cp1250")
    assert "`encoding`" in read(content, path).warnings[0].message
    found = read(content, path, encoding="windows-1250")
    assert (found.rows, found.warnings) == ([("Łódź",)], ())


def test_a_given_encoding_wins_over_a_mark_with_a_warning(read):
    found = read("a\né\n".encode("utf-8-sig"), encoding="latin-1")
    assert (found.rows, "utf-8" in found.warnings[0].message) == ([("Ã©",)], True)


@pytest.mark.parametrize(
    ("content", "given"),
    [
        ('{"town":"Köln"}'.encode("utf-16-be"), "utf-16"),
        ('\ufeff{"town":"Köln"}'.encode("utf-16-le"), "utf-16-le"),
    ],
)
def test_a_given_utf_16_is_read_with_or_without_its_mark(read, content, given):
    found = read(content, "t.json", encoding=given)
    assert (found.rows, found.warnings) == ([("Köln",)], ())


def test_a_glob_of_guessed_files_warns_once(read):
    files = {f"{name}.csv": "a\né\n".encode("cp1252") for name in ["t1", "t2"]}
    assert len(read(files, "t?.csv").warnings) == 1


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_tiny_utf_16_file_needs_no_mark(read, encoding):
    assert read("a\n1\n".encode(encoding)).rows == [("1",)]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_unmarked_utf_16_in_another_script_is_pointed_at(read, encoding):
    content = "имя\nЮля\n".encode(encoding)
    [warning] = read.prepare(content).attempt()["src_raw__t"].warnings
    assert encoding in warning.hint
    assert read(content, encoding=encoding).rows == [("Юля",)]


@pytest.mark.parametrize("header", ["id,n", '"id","n"'])
def test_marked_files_that_were_joined_have_one_header(read, header):
    parts = [f"{header}\n{n},{n}\n".encode("utf-8-sig") for n in (1, 2)]
    assert read(b"".join(parts)).rows == [("1", "1"), ("2", "2")]
