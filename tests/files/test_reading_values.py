import pytest

from support.projects import place
from support.reading import parquet, workbook

TZ = "TIMESTAMP WITH TIME ZONE"


def one_column(values, delimiter=","):
    return "".join(
        f'{n}{delimiter}"{v}"\n' for n, v in zip(["n", *range(999)], ["v", *values], strict=False)
    )


def test_types_hold_for_the_whole_file(read):
    found = read(
        "qty,code,day\n" + "3,410,2024-05-01\n" * 25_000 + "2.6,0075,2024-05-02 09:30:00\n"
    )
    assert found.types == {"qty": "DOUBLE", "code": "VARCHAR", "day": "TIMESTAMP"}
    assert len(found.rows) == 25_001
    assert found.rows[-1] == ("2.6", "0075", "2024-05-02 09:30:00")


@pytest.mark.parametrize(
    ("values", "type_", "expected"),
    [
        (["1", "-20", ""], "BIGINT", ["1", "-20", None]),
        ([" 1", "2 "], "BIGINT", ["1", "2"]),
        (["70000000000000000001", "70000000000000000002"], "DECIMAL(38,0)", None),
        (["9223372036854775808"], "DECIMAL(38,0)", None),
        (["7" * 40], "VARCHAR", None),
        (["12.34", "1e-07", "nan"], "DOUBLE", None),
        (["0.1234567890123456789", "2.0000000000000000000"], "DECIMAL(38,19)", None),
        (["9007199254740993", "0.5"], "DECIMAL(38,1)", ["9007199254740993.0", "0.5"]),
        (["1e+400"], "VARCHAR", None),
        (["0075", "12"], "VARCHAR", None),
        (["+4917012345"], "VARCHAR", None),
        (["12E3"], "VARCHAR", None),
        (["1_000"], "VARCHAR", None),
        (["NO"], "VARCHAR", None),
        (["TRUE", "false"], "BOOLEAN", ["true", "false"]),
        (["1,234.50", "7"], "DOUBLE", ["1234.5", "7.0"]),
        (["1,234,567", "12"], "BIGINT", ["1234567", "12"]),
        (["4,25", "1.299,50"], "DOUBLE", ["4.25", "1299.5"]),
        (["1\u00a0299,5"], "DOUBLE", ["1299.5"]),
        (["1'299.50"], "DOUBLE", ["1299.5"]),
        (["2024-02-29"], "DATE", None),
        (["2023-02-29"], "VARCHAR", None),
        (["03/04/2024", "25/06/2024"], "DATE", ["2024-04-03", "2024-06-25"]),
        (["3/4/2024", "6/25/2024"], "DATE", ["2024-03-04", "2024-06-25"]),
        (["25/06/2024", "06/25/2024"], "VARCHAR", None),
        (["03.04.2024"], "DATE", ["2024-04-03"]),
        (["2024/4/3"], "DATE", ["2024-04-03"]),
        (["3 Apr 2024", "4 March 2024"], "DATE", ["2024-04-03", "2024-03-04"]),
        (["April 3, 2024"], "DATE", ["2024-04-03"]),
        (["6/25/2024 1:05 PM"], "TIMESTAMP", ["2024-06-25 13:05:00"]),
        (["2024-01-02T10:00:00.123456789"], "TIMESTAMP_NS", ["2024-01-02 10:00:00.123456789"]),
        (["2024-01-02 10:00:00 +0200"], TZ, ["2024-01-02 08:00:00+00"]),
        (["2024-01-02 10:00:00Z", "2024-01-02 10:00:00"], "VARCHAR", None),
        (["10:00:00"], "TIME", None),
        ([" padded ", ""], "VARCHAR", None),
    ],
)
def test_a_type_is_inferred_only_if_every_value_survives(read, values, type_, expected):
    found = read(one_column(values))
    assert (found.types["v"], found.column("v")) == (type_, expected or values)
    assert not found.warnings


@pytest.mark.parametrize(
    ("values", "declared", "option", "setting", "meant"),
    [
        (["03/04/2024", "05/06/2024"], "date", "date_format", "%m/%d/%Y", "2024-03-04"),
        (["25/04/24"], "date", "date_format", "%d/%m/%y", "2024-04-25"),
        (["1,234", "12"], "bigint", "thousands_separator", ",", "1234"),
        (["1.234"], "double", "decimal_separator", ".", "1.234"),
    ],
)
def test_what_is_ambiguous_is_never_guessed(read, values, declared, option, setting, meant):
    text = one_column(values, ";")
    found = read(text)
    assert found.column("v") == values
    assert [option in warning.hint for warning in found.warnings] == [True]
    error = read.error(text, columns={"v": declared})
    assert (*place(error), option in error.hint) == ("PZ0333", "data/t.csv", 2, True)
    assert read(text, **{option: setting}).column("v")[0] == meant
    assert read(text, columns={"v": declared}, **{option: setting}).column("v")[0] == meant


def test_an_address_is_not_a_number_with_thousands(read):
    assert read(one_column(["192.168.100.200"])).column("v") == ["192.168.100.200"]


def test_a_late_day_settles_the_order(read):
    found = read("paid\n" + "03/04/2024\n" * 5000 + "13/04/2024\n")
    assert found.rows[0] == ("2024-04-03",)
    assert "%d/%m/%Y" in found.notices


@pytest.mark.parametrize("before", [1, 5000])
def test_a_marker_for_no_value_is_pointed_out(read, before):
    text = "n,v\n" + "1,5\n" * before + "2,NA\n"
    assert "null_values: ['NA']" in read(text).warnings[0].hint
    found = read(text, null_values="NA")
    assert (found.types["v"], found.rows[-1]) == ("BIGINT", ("2", None))


@pytest.mark.parametrize(
    ("type_", "good", "bad"),
    [
        ("bigint", "3", "2.6"),
        ("bigint", "3.0", "x"),
        ("tinyint", "3", "300"),
        ("decimal(9,2)", "1.5", "1.005"),
        ("decimal(4,2)", "1.5", "100"),
        ("decimal(9,2)", "1.5", "1e-3"),
        ("decimal(30,10)", "1.5", "3.643898e-07"),
        ("double", "1.5", "1e400"),
        ("float", "1.5", "16777217"),
        ("date", "2024-05-01", "2024-05-02 09:30:00"),
        ("date", "25.04.2024", "25.04.2024 09:30"),
        ("date", "2024-05-01", "2024-02-30"),
        ("timestamp", "2024-05-01", "2024-05-02 09:30:00.1234567"),
        ("timestamp_s", "2024-05-01", "2024-05-02 09:30:00.5"),
        ("time", "09:30", "09:30:00.1234567"),
        ("time", "09:30", "10:00:00+02:00"),
        ("boolean", "yes", "2"),
        ("int[]", "[1, 2]", "[1.5]"),
        ("uuid", "8c1f0a52-6a53-4b5e-9a0f-0d5f6f1c2b3a", "nope"),
    ],
)
def test_a_declared_type_refuses_what_it_would_change(read, type_, good, bad):
    error = read.error(one_column([good, good, bad, good]), columns={"v": type_})
    assert place(error) == ("PZ0332", "data/t.csv", 4)
    assert f"'{bad}' in the column 'v'" in error.message


def test_a_misfit_is_found_far_down_in_the_second_file_past_a_quoted_line_break(read):
    files = {"a.csv": "v,w\n1,x\n", "b.csv": 'v,w\n1,"x\ny"\n' + "1,x\n" * 30_000 + "2.6,x\n"}
    error = read.error(files, "[ab].csv", columns={"v": "bigint"})
    assert place(error) == ("PZ0332", "data/b.csv", 30_004)


@pytest.mark.parametrize(
    ("type_", "text", "expected"),
    [
        ("timestamp", "2024-01-02 10:00:00+02:00", "2024-01-02 08:00:00"),
        ("timestamp_ns", "2024-01-02 10:00:00.123456789+02", "2024-01-02 08:00:00.123456789"),
        ("timestamptz", "2024-01-02T10:00", "2024-01-02 10:00:00+00"),
        ("timestamp", "infinity", "infinity"),
        ("date", "2024-01-02 00:00:00", "2024-01-02"),
        ("date", "20240102", "2024-01-02"),
        ("double", "0.10000000000000001", "0.1"),
        ("bigint", "+0075", "75"),
        ("bigint", "1e3", "1000"),
        ("decimal(9,2)", "1.500000", "1.50"),
        ("decimal(9,2)", "1.299,5", "1299.50"),
        ("decimal(9,2)", "(1,299.50)", "-1299.50"),
        ("double", "7.75-", "-7.75"),
        ("bigint", "\u22127", "-7"),
        ("varchar", " 1.50", " 1.50"),
        ("struct(a int, b date[])", "{'a': 1, 'b': [2024-01-02]}", "{'a': 1, 'b': [2024-01-02]}"),
        ("map(int, double)", "{1=2.5}", "{1=2.5}"),
        ("bigint", "", None),
    ],
)
def test_a_declared_type_takes_what_it_can_hold(read, type_, text, expected):
    assert read(one_column([text]), columns={"v": type_}).rows == [(expected,)]


def test_a_stray_value_that_makes_a_column_text_is_named(read):
    found = read("id,zip\n1,00501\n2,12345\nTotal,90210\n")
    assert found.notices == "read 'id' as text, since it holds 'Total'"


def test_a_given_format_goes_before_numbers(read):
    found = read("day,n\n20240102,202412\n", date_format="%Y%m%d")
    assert found.types == {"day": "DATE", "n": "BIGINT"}


def test_decimal_commas_beside_it_make_a_point_ambiguous(read):
    assert read("a\tb\n1.234\t1,5\n").types == {"a": "VARCHAR", "b": "DOUBLE"}


@pytest.mark.parametrize(
    ("doubtful", "plain", "option", "setting"),
    [
        ("1,234", "1,5", "decimal_separator", ","),
        ("03/04/2024", "25/04/2024", "date_format", "%d/%m/%Y"),
    ],
)
def test_a_file_that_only_another_settles_is_warned_of(read, doubtful, plain, option, setting):
    files = {"t1.csv": one_column([plain, doubtful]), "t2.csv": one_column([doubtful])}
    [warning] = read(files, "t?.csv").warnings
    assert ("data/t2.csv" in warning.message, option in warning.hint) == (True, True)
    assert not read(files, "t?.csv", **{option: setting}).warnings


def test_whole_numbers_mean_the_same_in_every_file(read):
    assert not read({"t1.csv": one_column(["1,5"]), "t2.csv": "v\n12\n"}, "t?.csv").warnings


TWINS = {
    "t.csv": "p,P\n5,17\n",
    "t.json": '{"p":5,"P":17}',
    "t.parquet": parquet(p=[5], P=[17]),
    "t.xlsx": workbook(s=[["p", "P"], [5, 17]]),
}


@pytest.mark.parametrize("path", TWINS)
def test_an_exact_name_wins_over_one_in_another_case(read, path):
    assert read(TWINS[path], path, columns={"P": "bigint"}).rows == [("17",)]
    assert read(TWINS[path], path, columns={"p": "bigint"}).rows == [("5",)]
    found = read(TWINS[path], path)
    assert found.rows == [("5", "17")]
    assert read(TWINS[path], path, columns=found.types).rows == found.rows


def test_names_that_differ_in_case_are_not_swapped_between_files(read):
    files = {"t1.csv": "p,P\n1,2\n", "t2.csv": "P,p\n4,3\n", "t3.csv": "P\n6\n"}
    assert read(files, "t?.csv").rows == [("1", "2"), ("3", "4"), (None, "6")]
