"""Projects on the ADBC drivers for files, and ways to make a real driver act like another."""

import re
from contextlib import contextmanager

import adbc_driver_manager as manager
import pyarrow as pa
import sqlglot

from pz_core.operations import fingerprint_sources
from support.places import Trial
from support.projects import into
from support.tables import FilePlace


class OnFile(Trial):
    """Its connection `it` is a file, by a relative `uri`. `sql` reaches it without ADBC."""

    def __init__(self, folder, driver):
        place = FilePlace({"connector": "adbc", "driver": driver, "uri": "tables.db"})
        super().__init__(folder / "project", place)
        self.sql = FilePlace({"connector": driver, "path": self.root / "tables.db"}).sql


def put_each(trial, strategy="append", **queries):
    """In one run, write each query to the table of its name. Returns each one's result."""
    sinks = {
        f"into_{name}": into(name, query, "it", strategy=strategy)
        for name, query in queries.items()
    }
    outcome = trial.write(**sinks).attempt([f"it.{name}" for name in queries])
    return {name: outcome[f"it.{name}"] for name in queries}


def get_each(trial, **queries):
    """In one run, the rows of each query as sorted texts, or else its source's error."""
    outcome = trial.write(**queries).attempt(list(queries))
    found = {}
    with trial.staging(outcome) as db:
        for name, query in queries.items():
            [entity] = re.findall(r"source\('it', '(\w+)'", query)
            texts = f"from (select columns(*)::varchar from staging.{name}) order by all"
            found[name] = outcome[f"src_it__{entity}"].error or db.execute(texts).fetchall()
    return found


def fingerprint(trial, entity="t"):
    graph = trial.write(r=f"from {trial.source(entity)}").compile()
    [found] = fingerprint_sources(graph, [graph.nodes[f"src_it__{entity}"]]).values()
    assert isinstance(found, str), found
    return found


class Disguise:
    """Stands between pz and a real driver. Its attributes may be changed between runs."""

    def __init__(self, monkeypatch, vendor):
        self.statements = []
        self.has_transactions = True
        self.rewrite = lambda text: text
        self.ingest = lambda rows: rows
        self.tables = {}
        """By each one's quoted name: the Arrow rows that any query of it gives."""
        self.announced = {}
        """For some of those, how many rows the driver says that it will give."""
        disguise = self

        class Database(manager.AdbcDatabase):
            def __init__(self, **settings):
                super().__init__(**{k: v for k, v in settings.items() if ".sql." not in k})

        class Connection(manager.AdbcConnection):
            def get_info(self, codes):
                names = [vendor, f"A driver for {vendor}"]
                return pa.table({"info_name": list(map(int, codes)), "info_value": names})

            def set_autocommit(self, enabled):
                if not disguise.has_transactions:
                    raise manager.NotSupportedError("no transactions")
                disguise.statements.append("BEGIN")
                super().set_autocommit(enabled)

        class Statement(manager.AdbcStatement):
            def set_sql_query(self, text):
                disguise.statements.append(text)
                self.table = "".join(re.findall(r"FROM (\S+)", text))
                if self.table not in disguise.tables:
                    super().set_sql_query(disguise.rewrite(text))

            def bind_stream(self, rows):
                super().bind_stream(disguise.ingest(rows))

            def execute_query(self):
                if self.table in disguise.tables:
                    return disguise.tables[self.table], disguise.announced.get(self.table, -1)
                return super().execute_query()

        monkeypatch.setattr(manager, "AdbcDatabase", Database)
        monkeypatch.setattr(manager, "AdbcConnection", Connection)
        monkeypatch.setattr(manager, "AdbcStatement", Statement)

    @contextmanager
    def failing_at(self, pattern):
        """Each statement that begins so finds the connection broken."""

        def rewrite(text):
            if re.match(pattern, text):
                raise manager.OperationalError("broken pipe", status_code=manager.AdbcStatusCode.IO)
            return text

        self.rewrite = rewrite
        yield
        self.rewrite = lambda text: text


def from_bigquery(text):
    """For DuckDB. It fails for what sqlglot does not take as BigQuery's SQL."""
    if "INFORMATION_SCHEMA.COLUMNS" in text:
        declared = "replace(data_type, 'DECIMAL(10,2)', 'NUMERIC(10, 2)')"
        table = text.rpartition(" WHERE ")[2]
        return f"SELECT column_name, {declared} FROM information_schema.columns WHERE {table}"
    [statement] = sqlglot.transpile(text, "bigquery", "duckdb", unsupported_level="IGNORE")
    if re.match("SELECT \\*|CREATE TABLE \\S+ OPTIONS", text):  # These lose a decimal's size there.
        widened = "(SELECT * REPLACE (price::DECIMAL(38,9) AS price) FROM prices)"
        statement = statement.replace('"prices" WHERE', f"{widened} WHERE")
    return statement
