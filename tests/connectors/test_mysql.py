from contextlib import closing

import pytest
from pymysql.cursors import SSCursor

from pz_core.connectors.databases.mysql import driver
from pz_core.connectors.databases.mysql.types import column_of_result
from support.places import Trial

pytestmark = pytest.mark.server


@pytest.fixture(
    params=[
        pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ("mysql", "mariadb")
    ]
)
def trial(request, tmp_path):
    return Trial(tmp_path / "project", request.getfixturevalue(f"{request.param}_place"))


def test_zero_dates_are_counted_and_a_tinyint_is_a_number(trial):
    trial.place.sql(
        "create table t (day date, flag tinyint(1), ts timestamp null)",
        "insert into t values ('0000-00-00', 3, '2024-01-01 15:30:00')",
    )
    assert trial.get("columns(*)::varchar") == [(None, "3", "2024-01-01 10:00:00+00")]
    assert trial.run()["src_it__t"].warnings[0].message == "read 1 zero date in 'day' as NULL"
    trial.place.sql("update t set day = '2024-00-00'")
    assert "'2024-00-00' in the column 'day'" in trial.attempt().error.message


def test_values_reach_a_twin_table_unchanged(trial):
    values = {
        "bigint unsigned": "18446744073709551615",
        "decimal(65,30)": "1.000000000000000000000000000001",
        "float": "16777215",
        "double": "0.30000000000000004",
        "bit(9)": "257",
        "time(6)": "'-838:59:58.000001'",
        "year": "2024",
        "varbinary(4)": "x'00ff275c'",
        "json": "'[1,\\n1.10]'",
        "enum('a', 'B')": "'B'",
        "text charset latin1": "'é\\0\\\\'",
        "int(4) zerofill": "7",
        "float(10,2)": "1234567.9",
        "set('a', 'b')": "'a,b'",
        "binary(4)": "'a'",
        "point": "point(1, 2)",
    }
    columns = ", ".join(f"c{index} {native}" for index, native in enumerate(values))
    trial.place.sql(
        f"create table a ({columns})",
        "create table b like a",
        f"insert into a values ({', '.join(values.values())})",
        "insert into a () values ()",
    )
    trial.put(f"from {trial.source('a')}", entity="b")
    assert trial.place.sql("select *, c2 + 0e0 from b") == trial.place.sql(
        "select *, c2 + 0e0 from a"
    )


def test_keys_that_differ_in_case_stay_apart_or_are_refused(trial):
    both = "select unnest(['a', 'A']) as id, [1] as list"
    trial.put(both, "merge", keys="id")
    assert trial.get() == [("A", "[1]"), ("a", "[1]")]
    trial.place.sql("create table loose (id varchar(9) collate utf8mb4_general_ci, list text)")
    assert trial.refused(both, "merge", "loose", keys="id").code == "PZ0522"


def test_what_cannot_be_stored_or_undone_is_refused(trial):
    assert trial.refused("select 'nan'::double as x").code == "PZ0332"
    trial.place.sql("create table old (x int) engine = MyISAM")
    assert "InnoDB" in trial.refused("select 1 as x", entity="old").hint
    trial.place.sql("create view over_old as select x from old")
    assert "old ENGINE = InnoDB" in trial.refused("select 1 as x", entity="over_old").hint


def test_the_drivers_private_fields_still_tell_signs_and_character_sets(trial):
    with closing(trial.place.open()) as db, db.cursor() as cursor:
        cursor.execute("select ~0 as n, x'00' as b, 'a' as t, -1.50 as d")
        columns = [column_of_result(column) for column in driver.result_columns(cursor)]
    assert [(column.name, column.type) for column in columns] == [
        ("n", "UBIGINT"),
        ("b", "BLOB"),
        ("t", "VARCHAR"),
        ("d", "DECIMAL(3,2)"),
    ]


def test_the_drivers_private_result_can_still_be_abandoned_half_read(trial):
    with closing(trial.place.open()) as db:
        cursor = db.cursor(SSCursor)
        cursor.execute("select 1 union all select 2")
        cursor.fetchone()
        driver.abandon_result(db)
    cursor.close()  # It raises if the driver goes on reading from the closed connection.
