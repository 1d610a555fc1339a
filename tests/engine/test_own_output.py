"""A project that reads an entity which it also writes."""

import pytest

from support.projects import READ_ORDERS, into


@pytest.mark.parametrize("file_format", ["csv", "tsv", "json", "parquet"])
def test_the_read_waits_for_the_write(make, file_format):
    project = make(z=into("t", READ_ORDERS, format=file_format), a="from {{ source('lake', 't') }}")
    assert project.run()["a"].rows == 3
    assert project.pz("validate").exit_code == 0


def test_the_edge_orders_only_nodes_that_are_both_selected(make):
    project = make(z=into("t", READ_ORDERS), a="from {{ source('lake', 't') }}")
    assert set(project.run("z+")) == {"src_raw__orders", "z", "lake.t"}
    assert set(project.run("+a")) == {"src_lake__t", "a"}


def test_a_failed_write_holds_back_the_read(make):
    project = make(z=into("t", "select nope"), a="from {{ source('lake', 't') }}")
    assert project.attempt()["a"].held_by == "z"


def test_a_pipeline_that_reads_its_destination_sees_the_old_rows(make):
    query = "select coalesce(max(n), 0) + 1 as n from {{ source('lake', 't'%s) }}"
    project = make(a=into("t", query % "", strategy="append"))
    assert "columns" in project.attempt().error.hint
    project.write(a=into("t", query % ", columns: {n: 'bigint'}", strategy="append"))
    for _ in range(3):
        project.run()
    assert project.output("t/*.csv") == [(1,), (2,), (3,)]
