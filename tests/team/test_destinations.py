"""What `pz validate --connect` foresees of a write, and the comments of a new table."""

import json

import pytest
from deltalake import DeltaTable

from support.projects import into, sidecar
from support.tables import DATABASES, EVERY_TABLE, MYSQLS, SERVERS, on, sign_in_with, temporary

ROW = "select 1 as id, 'a' as note"


def foreseen(tables):
    """The pipelines with an error."""
    lines = tables.pz("validate", "--connect").stderr.splitlines()
    errors = [line for line in lines if line.startswith("error")]
    return {line.rpartition("pipelines/")[2].partition(".sql")[0] for line in errors}


def failed(tables):
    return {name.removeprefix("it.") for name in tables.attempt().having("failed")}


@on(*EVERY_TABLE)
def test_validate_foresees_exactly_the_writes_that_a_run_finds_refused(tables):
    first = "select 1 as id, 'a' as note, date '2026-01-01' as day"
    cases = {
        "same": (first, {}),
        "wider": ("select 2::tinyint as id, timestamp '2026-01-01' as day", {}),
        "extra": (f"{ROW}, 1 as more", {}),
        "added": (f"{ROW}, 1 as more", {"schema_policy": "additive"}),
        "moment": ("select date '2026-01-01' as id", {}),
        "nested": ("select [1] as id", {}),
        "followed": (
            "select date '2026-01-01' as id",
            {"schema_policy": "follow", "strategy": "replace"},
        ),
        "no_key": (first, {"strategy": "merge", "keys": ["nope"]}),
        "no_history": (first, {"strategy": "scd2", "keys": ["id"]}),
    }
    tables.write(**{name: into(name, first, "it") for name in cases}).run()
    pipelines = {
        name: into(name, query, "it", **options) for name, (query, options) in cases.items()
    }
    tables.write(**pipelines, fresh=into("fresh", first, "it"))
    refused = {"extra", "moment", "nested", "no_key", "no_history"}
    assert foreseen(tables) == refused
    assert len(tables.rows_of("added")[0]) == 3
    with pytest.raises(Exception, match=r"fresh|log"):
        tables.rows_of("fresh")
    assert failed(tables) == refused


@on(*DATABASES)
def test_validate_foresees_a_required_column_that_the_query_lacks(tables):
    tables.sql(
        "create table strict (id int, note text, n int not null)",
        "create table filled (id int, note text, n int not null default 1)",
    )
    tables.write(
        **{name: into(name, ROW, "it", strategy="replace") for name in ("strict", "filled")}
    )
    assert foreseen(tables) == failed(tables) == {"strict"}


@on("postgres")
def test_validate_foresees_a_generated_column_and_a_type_that_takes_no_number(tables):
    tables.sql(
        "create table made (id int, note text generated always as ('x') stored)",
        "create table coded (id uuid, note text)",
        "create table counted (id int generated always as identity, note text)",
    )
    names = ("made", "coded", "counted")
    tables.write(**{name: into(name, ROW, "it", strategy="replace") for name in names})
    assert foreseen(tables) == failed(tables) == {"made", "coded"}


@on(*SERVERS)
def test_validate_foresees_each_missing_right(tables):
    merge = {"strategy": "merge", "keys": ["id"]}
    cases = {
        "may_replace": ("insert, delete", {"strategy": "replace"}),
        "no_delete": ("insert", {"strategy": "replace"}),
        "no_insert": ("select, delete", {"strategy": "replace"}),
        "may_merge": ("select, insert, update", merge),
        "no_update": ("select, insert", merge),
        "no_token": ("insert", {"strategy": "append"}),
    }
    for name in cases:
        tables.sql(
            f"create table {name} (id int primary key, note text)",
            f"insert into {name} values (1, 'old')",
        )
    sign_in_with(
        tables, temporary(tables), *(f"{rights} on {name}" for name, (rights, _) in cases.items())
    )
    pipelines = {name: into(name, ROW, "it", **options) for name, (_, options) in cases.items()}
    tables.write(**pipelines, no_table=into("no_table", ROW, "it", strategy="replace"))
    refused = {"no_delete", "no_insert", "no_update", "no_token", "no_table"}
    assert foreseen(tables) == refused
    assert tables.rows_of("may_replace") == [(1, "old")]
    assert failed(tables) == refused


def comments(tables):
    """That of the table `t`, and those of its columns."""
    if tables.system == "delta":
        table = DeltaTable(tables.folder / "delta/t")
        fields = json.loads(table.schema().to_json())["fields"]
        return table.metadata().description, [each["metadata"].get("comment") for each in fields]
    if tables.system == "postgres":
        of_table = "select obj_description('t'::regclass)"
        of_columns = "select col_description('t'::regclass, n) from generate_series(1, 3) n"
    elif tables.system == "duckdb":
        of_table = "select comment from duckdb_tables() where table_name = 't'"
        of_columns = "select comment from duckdb_columns() where table_name = 't'"
    else:
        own = "where table_schema = database() and table_name = 't'"
        of_table = f"select table_comment from information_schema.tables {own}"
        of_columns = (
            f"select column_comment from information_schema.columns {own} order by ordinal_position"
        )
    [(text,)] = tables.sql(of_table)
    return text, [comment or None for (comment,) in tables.sql(of_columns)]


@on(*SERVERS, "duckdb", "delta")
def test_descriptions_become_comments_once_and_stay_text(tables):
    text = 'It\'s 100% \\ "so"; -- é\n%s'
    long = "😀" + "x" * 1100
    notes = [{"name": "ID", "description": text}, {"name": "more", "description": long}]
    tables.write(sidecar("w", description=text, columns=notes)).put(ROW, "merge", keys=["id"])
    tables.write(sidecar("w", description="Other words.", columns=notes))
    tables.put(f"{ROW}, 2 as more", "merge", keys=["id"], schema_policy="additive")
    tables.put(f"{ROW}, 3 as more", "replace")
    kept = None if tables.system == "delta" else long
    if tables.system in MYSQLS:
        kept = "?" + "x" * 1023
    assert comments(tables) == (text, [text, None, kept])
