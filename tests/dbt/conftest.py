import re
from textwrap import dedent

import duckdb
import pytest
from click.testing import CliRunner

from pz_core.cli import main
from support.projects import Project

PROJECT = "name: shop\nprofile: shop\n"
PROFILE = "shop: {target: dev, outputs: {dev: {type: duckdb, path: shop.duckdb}}}\n"
NOTE = re.compile(r"^(?:warning|error) (PZ\d+): (.*?)(?: \((\S+):(\d+)\))?$", re.M)


class Import:
    """A dbt project, and what `pz import dbt` makes of it."""

    def __init__(self, folder, files, tables="", new="new", **environment):
        self.dbt_root = folder / "dbt"
        self.new_root = folder / new
        for name, text in ({"dbt_project.yml": PROJECT, "profiles.yml": PROFILE} | files).items():
            if text is not None:
                file = self.dbt_root / name
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(text if isinstance(text, bytes) else dedent(text).encode())
        if tables:
            self.change(tables)
        own = dict.fromkeys(["DBT_PROFILES_DIR", "DBT_PROFILE", "DBT_TARGET"])
        own |= {"HOME": str(folder), "PZ_DEBUG": "1"}
        arguments = ["import", "dbt", str(self.dbt_root), str(self.new_root)]
        self.result = CliRunner().invoke(
            main, arguments, env=own | environment, catch_exceptions=False
        )
        self.notes = [
            (code, file, int(line or 0), message)
            for code, message, file, line in NOTE.findall(self.result.output)
        ]

    @property
    def project(self):
        assert self.result.exit_code == 0, self.result.output
        return Project(self.new_root)

    def change(self, statements):
        with duckdb.connect(self.dbt_root / "shop.duckdb") as db:
            db.execute(statements)

    def notes_at(self, file, line):
        return [(code, text) for code, *place, text in self.notes if place == [file, line]]

    def all_text(self):
        files = [file for file in self.new_root.rglob("*") if file.is_file()]
        return self.result.output + "".join(file.read_text(errors="ignore") for file in files)

    def query(self, query):
        with duckdb.connect(self.new_root / "out/warehouse.duckdb", read_only=True) as db:
            return db.execute(query).fetchall()


@pytest.fixture(scope="session")
def import_dbt():
    return Import
