"""What each format writes reads back equal."""

from datetime import date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pz_core.sql import literal
from support.projects import Project, into

TRICKY = st.text(",;\"'\\\r\n\t =+0.1eé€\U0001f600_xNULL", max_size=8)
TEXT = TRICKY | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)
COLUMNS = {
    "bigint": st.integers(-(2**63), 2**63 - 1),
    "hugeint": st.integers(-(10**38) + 1, 10**38 - 1),
    "double": st.floats(allow_nan=False, allow_infinity=False).map(lambda x: x + 0.0),
    "decimal(38,9)": st.decimals(-(10**18), 10**18, places=9),
    "varchar": TEXT,
    "boolean": st.booleans(),
    "date": st.dates(date(1, 1, 1)),
    "timestamp": st.datetimes(datetime.fromisoformat("0001-01-01")),
    "timestamptz": st.datetimes(datetime.fromisoformat("1800-01-01")),
    "time": st.times(),
    "uuid": st.uuids(),
    "varchar[]": st.lists(st.none() | TRICKY, max_size=3),
}
ROWS = st.lists(
    st.tuples(*(st.none() | each for each in COLUMNS.values())), min_size=4, max_size=12
)


def constant(value, type_):
    if value is None or isinstance(value, list):
        return f"{literal(value)}::{type_}"
    return f"decode(from_hex('{str(value).encode().hex()}'))::{type_}"


@pytest.mark.parametrize("file_format", ["csv", "tsv", "json", "parquet", "xlsx"])
@settings(max_examples=8)
@given(rows=ROWS)
def test_rows_read_back_equal(tmp_path_factory, file_format, rows):
    if file_format == "xlsx":  # A cell cannot tell an empty text from none.
        rows = [tuple(None if value == "" else value for value in row) for row in rows]
    declared = {"n": "int"} | {f"c{index}": type_ for index, type_ in enumerate(COLUMNS)}
    values = ", ".join(
        f"({n}, {', '.join(map(constant, row, COLUMNS))})".replace("\r", "' || chr(13) || '")
        for n, row in enumerate(rows)
    )
    project = Project(tmp_path_factory.mktemp("trip")).write(
        a=into("t", f"from (values {values}) t({', '.join(declared)})", format=file_format),
        b=f"from {{{{ source('lake', 't', columns: {declared}) }}}}",
    )
    with project.staging(project.run()) as db:
        query = "select columns(*)::varchar from (from staging.{} order by n)"
        assert db.execute(query.format("b")).fetchall() == db.execute(query.format("a")).fetchall()
