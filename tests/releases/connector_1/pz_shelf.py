"""A connector from another package, written against the release of format 1. Never edit it.

It keeps an entity as a folder of Parquet files, and uses every member of that release's protocol.
"""

import os
from dataclasses import replace

from pydantic import SecretStr

from pz_core import (
    Abilities,
    ConnectionOptions,
    Connector,
    ConnectorError,
    ReadOptions,
    Stage,
    WriteOptions,
)


class ShelfOptions(ConnectionOptions):
    folder: str
    password: SecretStr


class ShelfReadOptions(ReadOptions):
    shortcut: str | None = None


class ShelfWriteOptions(WriteOptions):
    dies: str | None = None
    """Ends the process `before` or `after` the commit."""


class Shelf(Connector[ShelfOptions, ShelfReadOptions, ShelfWriteOptions]):
    abilities = Abilities(
        strategies=frozenset({"append", "replace"}), remote=True, bounded_reads=True
    )
    connection_options = ShelfOptions
    read_options = ShelfReadOptions
    write_options = ShelfWriteOptions

    def __init__(self, options, project_dir):
        super().__init__(options, project_dir)
        self.root = project_dir / options.folder

    @classmethod
    def kind(cls, options):
        return "parquet"

    def files(self, entity):
        return sorted((self.root / entity).glob("*.parquet"))

    def shortcut(self, request):
        return request.options.shortcut

    def read(self, request, stage):
        stage.raise_if_cancelled()
        if not self.files(request.entity):
            raise ConnectorError("PZ0312", f"there is no {request.entity}", "write it first")
        version = self.fingerprint(request)
        columns = ", ".join(sorted(request.used_columns)) if request.used_columns else "*"
        rows = f"SELECT {columns} FROM '{self.address(request.entity, request.options)}'"
        if request.bounds:
            rows += " WHERE " + request.bounds.condition(request.bounds.column, "'{}'".format)
        if request.columns_only or request.any_row:
            rows += f" LIMIT {int(request.any_row)}"
        kind = "VIEW" if request.in_place else "TABLE"
        stage.db.execute(f"CREATE {kind} {stage.relation} AS {rows}")
        stage.notify(f"a {kind} of {columns}, {'bounded' if request.bounds else 'whole'}")

        def confirm_unchanged():
            if self.fingerprint(request) != version:
                raise ConnectorError("PZ0364", "the shelf has changed", "run again")

        if request.in_place:
            stage.confirm_unchanged = confirm_unchanged
        return version

    def write(self, request, stage):
        if request.options.strategy == "append":
            assert request.tracked
            name = request.token
        else:
            name = request.window_name if request.window else "all"
        target, draft = self.root / request.entity / f"{name}.parquet", stage.scratch_file()
        stage.db.execute(f"COPY {stage.relation} TO '{draft}' (FORMAT parquet)")
        target.parent.mkdir(parents=True, exist_ok=True)
        stage.before_commit(target.name)
        if request.options.dies == "before":
            os._exit(9)
        draft.replace(target)
        if request.options.dies == "after":
            os._exit(9)
        stage.warn("PZ0313", f"signed in with {self.options.password.get_secret_value()}", "none")
        return self.address(request.entity, request.options)

    def settle(self, request, receipt, stage):
        self.sign_in(stage)
        assert receipt == f"{request.token}.parquet"
        return (self.root / request.entity / receipt).exists()

    def check(self, stage):
        self.sign_in(replace(stage, relation="probe"))

    def sign_in(self, stage):
        assert isinstance(stage, Stage)
        stage.sleep(0)
        stage.scratch_file().write_text(stage.relation)
        password = self.options.password.get_secret_value()
        if stage.db.execute("SELECT ? = 'open sesame'", [password]).fetchall() != [(True,)]:
            raise ConnectorError("PZ0311", f"{password} is wrong", "correct it", transient=False)

    def address(self, entity, options):
        return str(self.root / entity / "*.parquet")

    def fingerprint(self, request):
        return str(sum(file.stat().st_mtime_ns for file in self.files(request.entity)))

    def overlaps(self, request, writer, entity, options):
        return self.root / request.entity == writer.root / entity
