"""A table of TPC-H orders that keeps changing, and each tool that copies it to a second server."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace

from benchmarks.environments import PZ
from benchmarks.postgres_server import Postgres
from benchmarks.projects import pz_files
from benchmarks.tpch import scaled, tables
from benchmarks.transfers import ORDERS
from benchmarks.workload import Bench, Command, Contender, write_files

_DLT_MERGE = """\
import dlt
from dlt.sources.sql_database import sql_table

url = {source!r}
orders = sql_table(
    url.replace("postgresql:", "postgresql+psycopg2:"),
    "orders",
    schema={schema!r},
    backend="connectorx",
    backend_kwargs=dict(conn=url),
    incremental=dlt.sources.incremental("revision", range_start="open"),
)
database = dlt.destinations.postgres({target!r})
pipeline = dlt.pipeline("bench", "state", destination=database, dataset_name={schema!r})
orders.apply_hints(write_disposition="merge", primary_key="o_orderkey")
pipeline.run(orders, loader_file_format="parquet")
"""


@dataclass(frozen=True, kw_only=True)
class ChangingOrders:
    """Each contender has its own, in a schema of that name on both servers."""

    bench: Bench
    source: Postgres
    target: Postgres
    schema: str
    scale: float = 1
    changes: Sequence[str] = ()
    """Statements for one transaction before each run. `:round` counts from 1."""
    variant: str = ""

    def by_pz(self, mode: str, memory_limit: str | None = None) -> Contender:
        sync = f", sync: {{ mode: '{mode}' }}"
        if mode == "cdc":
            sync += f", publication: '{self.schema}'"
        settings = {"memory_limit": memory_limit} if memory_limit else {}
        files = self._project(sync, ", on_delete: 'delete'", settings)
        files["project.yml"] += "store: on\n"
        return replace(self._contender("pz", files, [PZ, "run"], deletes=True), case=mode)

    def by_first_release(self) -> Contender:
        command: Command = [self.bench.program("release", "pz"), "run"]
        return self._contender("release", self._project("", "", {}), command, deletes=False)

    def by_dlt(self) -> Contender:
        script = _DLT_MERGE.format(
            source=self.source.url, target=self.target.url, schema=self.schema
        )
        command: Command = [self.bench.program("dlt", "python"), "run.py"]
        contender = self._contender("dlt", {"run.py": script}, command, deletes=False)
        return replace(contender, env={"DLT_DATA_DIR": str(contender.folder / "state")})

    def _project(self, read: str, write: str, settings: dict[str, str]) -> dict[str, str]:
        connections = {"erp": self.source.pz_connection, "mart": self.target.pz_connection}
        table = f"'{self.schema}.orders'"
        sink = f"sink('mart', {table}, strategy: 'merge', keys: ['o_orderkey']{write})"
        source = f"source('erp', {table}{read})"
        query = "INSERT INTO {{ " + sink + " }}\nSELECT * FROM {{ " + source + " }}"
        return pz_files(connections, duckdb=settings) | {"pipelines/orders.sql": query}

    def _contender(
        self, tool: str, files: dict[str, str], command: Command, *, deletes: bool
    ) -> Contender:
        folder = self.bench.folder / self.schema
        write_files(folder, files)
        export = f"\\copy {self.schema}.orders TO 'out/orders.csv' CSV HEADER"
        # The vacuum and the checkpoint keep one tool from paying for what another has left.
        after = [self.target.psql(export, f"VACUUM {self.schema}.orders", "CHECKPOINT")]
        rows = f"FROM '{folder}/out/orders.csv'"
        if not deletes:
            keys = f"\\copy {self.schema}.orders (o_orderkey) TO 'out/keys.csv' CSV HEADER"
            after.append(self.source.psql(keys))
            rows += f" SEMI JOIN '{folder}/out/keys.csv' USING (o_orderkey)"
        return Contender(
            tool=tool,
            variant=self.variant,
            folder=folder,
            setup=[self._fill(), command],
            before=[self._change()],
            commands=[command],
            after=after,
            outputs={"orders": rows},
        )

    def _fill(self) -> Command:
        scale = scaled(self.bench, self.scale)
        path = tables(self.bench, "csv", scale, ["orders"])["orders"]
        subprocess.run(self.target.psql(f"CREATE SCHEMA {self.schema}"), check=True)
        return self.source.psql(
            f"CREATE SCHEMA {self.schema}",
            f"SET search_path = {self.schema}",
            "CREATE SEQUENCE rounds",
            f"CREATE TABLE orders {ORDERS}",
            f"\\copy orders FROM '{path}' CSV HEADER",
            "ALTER TABLE orders ADD PRIMARY KEY (o_orderkey), ADD revision bigint DEFAULT 0",
            f"CREATE PUBLICATION {self.schema} FOR TABLE orders",
            "VACUUM ANALYZE orders",
        )

    def _change(self) -> Command:
        changes = [each.replace(":round", "(SELECT currval('rounds'))") for each in self.changes]
        return self.source.psql(
            f"SET search_path = {self.schema}",
            "SELECT nextval('rounds')",
            "BEGIN",
            *changes,
            "COMMIT",
            "CHECKPOINT",
        )
