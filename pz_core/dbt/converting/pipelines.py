"""Makes the pipelines of a model, a seed or a snapshot."""

from collections.abc import Mapping
from pathlib import PurePosixPath

from pz_core.dbt.converting.contracts import Columns
from pz_core.dbt.converting.incremental import Incrementals
from pz_core.dbt.converting.naming import Names
from pz_core.dbt.converting.nodes import Node
from pz_core.dbt.converting.parts import Part, Pipeline, Test
from pz_core.dbt.converting.queries import Queries
from pz_core.dbt.converting.seeds import seed_query
from pz_core.dbt.converting.snapshots import Snapshot
from pz_core.dbt.converting.warehouse import FILES, Warehouse, sink_call, writing
from pz_core.dbt.jinja.context import Scope
from pz_core.dbt.jinja.settings import SettingValues
from pz_core.dbt.jinja.templates import Carried
from pz_core.dbt.notes import NotCarried, Notes
from pz_core.dbt.reading.folder import DbtFolder
from pz_core.graph import fold

_FILE_FORMATS = ("parquet", "csv", "json")
_KEPT_AS_TABLES = ("table", "view", "materialized_view", "dynamic_table")


class Pipelines:
    def __init__(
        self,
        folder: DbtFolder,
        queries: Queries,
        values: SettingValues,
        parts: Mapping[str, Part],
        names: Names,
        notes: Notes,
    ) -> None:
        self._folder = folder
        self._queries = queries
        self._emulator = queries.templates.emulator
        self._values = values
        self._names = names
        self._notes = notes
        self._warehouse = Warehouse(self._emulator)
        self._incrementals = Incrementals(queries, self._warehouse, parts, notes)

    def add(self, node: Node, part: Part) -> None:
        """Give the part its pipelines. If it cannot be carried over, it gets one to be mended."""
        scope = Scope(start=node.start, this=part.relation, config=node.config)
        columns = Columns(node, self._values, self._notes)
        try:
            if node.failure:
                raise node.failure
            if node.kind == "seed":
                query = seed_query(node, part, self._folder, self._emulator.catalog, self._notes)
                part.pipelines = [Pipeline(name=part.name, sql=self._replacing(part, query))]
            elif node.kind == "snapshot":
                self._add_snapshot(node, part, scope)
            else:
                self._add_model(node, part, scope, columns)
        except NotCarried as cause:
            part.failure = cause
            self._add_unfinished(node, part, scope)
        part.checks += columns.constraints()
        for pipeline in part.pipelines:
            is_history = node.kind == "snapshot" and pipeline.name != part.name
            with_types = pipeline is part.pipelines[0]
            pipeline.settings |= {
                "description": self._values.description(node.properties),
                "tags": node.config.get("tags"),
                "group": fold(str(node.config.get("group") or "")),
                "columns": [] if is_history else columns.described(with_types=with_types),
            }

    def _add_model(self, node: Node, part: Part, scope: Scope, columns: Columns) -> None:
        table = part.relation.dbt_table
        adding, guards = None, list[Test]()
        if node.materialized == "incremental":
            carried, adding, guards = self._incrementals.load(node, part, scope)
        elif node.materialized in (*_KEPT_AS_TABLES, "ephemeral", "external"):
            carried = self._queries.carry(node.template, scope)
        else:
            reason = f"pz has no materialization {node.materialized}"
            raise NotCarried(reason, "give it a sink()", node.config.at("materialized"))
        if node.materialized in ("view", "dynamic_table"):
            message = "this view is now a table, which shows its sources as of the last run"
            self._notes.differs(node.start, message, "run the project as often as its readers need")
        self._take_edges(part, carried)
        names = self._queries.column_names(carried.sql)
        query = columns.in_contracts_shape(carried.text, names, self._emulator.profile.adapter)
        if adding:
            name = self._names.claim(f"{part.name}__load")
            whole = f"select * from {{{{ {self._warehouse.read_back(table).call} }}}}\n"
            part.pipelines = [
                Pipeline(name=name, sql=writing(adding, query), checks=guards),
                Pipeline(name=part.name, sql=whole, settings={"materialization": "view"}),
            ]
        elif node.materialized == "external":
            sinks = (
                f"[\n    {self._warehouse.replacing(table)},\n    {self._file_sink(node, part)}\n]"
            )
            part.pipelines = [Pipeline(name=part.name, sql=writing(sinks, query))]
        else:
            part.pipelines = [Pipeline(name=part.name, sql=self._replacing(part, query))]

    def _add_snapshot(self, node: Node, part: Part, scope: Scope) -> None:
        snapshot = Snapshot(node, part.relation.dbt_table, self._warehouse)
        carried = self._queries.carry(node.template, scope)
        self._take_edges(part, carried)
        history = self._names.claim(f"{part.name}__history")
        part.pipelines = [
            Pipeline(name=history, sql=snapshot.keeping(carried.text)),
            Pipeline(name=part.name, sql=snapshot.reading()),
        ]
        file = None
        if script := snapshot.copying(self._emulator):
            file = f"histories/{part.name}.sql"
            part.files[file] = script
        snapshot.note(self._notes, file)

    def _add_unfinished(self, node: Node, part: Part, scope: Scope) -> None:
        if node.start.file.lower().endswith(".py"):
            part.files[f"pipelines/{part.name}.py"] = node.template
        elif node.kind != "seed":
            query = self._queries.templates.macros.translate(node.template, scope)
            if node.materialized in ("incremental", "snapshot"):  # A replace would lose their past.
                query = writing("", query)
            else:
                query = self._replacing(part, query)
            part.pipelines = [Pipeline(name=part.name, sql=query)]

    def _take_edges(self, part: Part, carried: Carried) -> None:
        originals = {new: old for old, new in part.redirects.items()}
        part.parents = {originals.get(each, each).node for each in carried.relations}
        part.is_written_out = carried.is_written_out

    def _replacing(self, part: Part, query: str) -> str:
        sink = "" if part.is_ephemeral else self._warehouse.replacing(part.relation.dbt_table)
        return writing(sink, query)

    def _file_sink(self, node: Node, part: Part) -> str:
        config = node.config
        options = config.get("options") if isinstance(config.get("options"), dict) else {}
        options = {str(key).lower(): value for key, value in (options or {}).items()}
        suffix = PurePosixPath(str(config.get("location") or "")).suffix.removeprefix(".")
        stated = str(config.get("format") or options.pop("format", "") or suffix).lower()
        file_format = stated if stated in _FILE_FORMATS else "parquet"
        split = [name.strip() for name in str(options.pop("partition_by", "")).split(",") if name]
        entity = part.relation.dbt_table.name
        message = f"the files of {node} go to out/{entity}/, so that dbt's stay as they are"
        if options:
            message += f", and without the options {', '.join(options)}"
        if file_format != "parquet" or split:
            message += "; its readers get the query's own types, and not those found in the files"
        hint = f"once dbt is retired, set the `root` of the connection {FILES}"
        self._notes.differs(config.at("materialized"), message, hint)
        return sink_call(
            FILES, repr(entity), strategy="replace", format=file_format, partition_by=split
        )
