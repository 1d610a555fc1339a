"""Small projects on disk, driven through the public API and the command line."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

import duckdb
import pytest
import yaml
from click.testing import CliRunner

import pz_core
from pz_core.cli import main

REPO = Path(__file__).parents[2]
SITE = REPO / "tests/support/site"
BIN = Path(sys.executable).parent
DB = duckdb.connect(config={"enable_external_file_cache": False})
DB.execute("set global TimeZone = 'UTC'")
SETTINGS = "name: test\nversion: 1\n"
CONNECTIONS = "raw: {connector: localfiles, root: data}\nlake: {connector: localfiles, root: out}\n"
ORDERS = "id,customer,amount\n1,ann,10\n2,bob,20\n3,ann,30\n"
READ_ORDERS = "select * from {{ source('raw', 'orders') }}"
# Runs until it is interrupted.
ENDLESS = "select count(*) as n from range(100000000000000) t(i) where hash(i) = 7"


def into(entity, query, connection="lake", **options):
    """A pipeline that writes `query` to a sink; by default it replaces a CSV file."""
    if connection == "lake":
        options = {"strategy": "replace", "format": "csv"} | options
    listed = "".join(f", {key}: {value!r}" for key, value in options.items())
    return f"INSERT INTO {{{{ sink('{connection}', '{entity}'{listed}) }}}}\n{query}"


def ref(name):
    return f"select * from {{{{ ref('{name}') }}}}"


def sidecar(pipeline, **keys):
    text = yaml.safe_dump({"pipeline": pipeline, **keys}, sort_keys=False)
    return {f"pipelines/configs/{pipeline}.yml": text}


def settings(**keys):
    return {"project.yml": SETTINGS + yaml.safe_dump(keys, sort_keys=False)}


def copy_example(folder):
    ignore = shutil.ignore_patterns(".pz", "out", "__pycache__")
    return Project(shutil.copytree(REPO / "example_project", folder, ignore=ignore))


class Outcome(dict):
    """A finished run: each node's result by name."""

    def __init__(self, events):
        self.events = list(events)
        self.status = self.events[-1].status
        self.run_id = self.events[-1].run_id
        super().__init__((node.name, node) for node in self.events[-1].nodes)

    def having(self, status):
        return {name for name, node in self.items() if node.status == status}

    @property
    def errors(self):
        return [node.error for node in self.values() if node.error]

    @property
    def error(self):
        [only] = self.errors
        return only


class Project:
    def __init__(self, root):
        self.root = Path(root)
        if not (self.root / "project.yml").exists():
            self.write(
                {"project.yml": SETTINGS, "connections.yml": CONNECTIONS, "data/orders.csv": ORDERS}
            )

    def write(self, files=None, /, **pipelines):
        named = {f"pipelines/{name}.sql": sql for name, sql in pipelines.items()}
        for name, content in ((files or {}) | named).items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return self

    def text(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def files(self, folder="out"):
        found = (self.root / folder).rglob("*")
        return sorted(path.relative_to(self.root).as_posix() for path in found if path.is_file())

    def compile(self, **variables):
        return pz_core.compile_project(self.root, variables)

    def problems(self):
        with pytest.raises(pz_core.ProjectError) as caught:
            self.compile()
        assert all(problem.hint for problem in caught.value.problems)
        return list(caught.value.problems)

    def problem(self):
        [only] = self.problems()
        return only

    def attempt(self, select=None, **options):
        return Outcome(pz_core.run(self.compile(), select, **options))

    def run(self, select=None, **options):
        outcome = self.attempt(select, **options)
        assert outcome.status == "success", "\n".join(error.render() for error in outcome.errors)
        return outcome

    @contextmanager
    def staging(self, outcome):
        file = self.root / ".pz/runs" / outcome.run_id / "staging.duckdb"
        with DB.cursor() as db:
            db.execute(f"attach '{file}' as pz (read_only); use pz")
            try:
                yield db
            finally:
                db.execute("use memory; detach pz")

    def rows(self, pipeline):
        """Run one pipeline, and return what it staged."""
        with self.staging(self.run([pipeline])) as db:
            return db.execute(f"from staging.{pipeline}").fetchall()

    def output(self, pattern, columns="*"):
        """The rows of the output files that match, sorted."""
        if not any((self.root / "out").glob(pattern)):
            return []
        query = f"select {columns} from '{self.root}/out/{pattern}' order by all"
        with DB.cursor() as db:
            return db.execute(query).fetchall()

    def run_while_closed(self, folder):
        """What `pz run --all` prints when it may not open the folder."""
        command = [BIN / "pz", "run", "--all"]
        if os.geteuid() == 0:  # Root may open any folder, unless it gives that up.
            command = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", *command]
        (self.root / folder).chmod(0)
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True, check=False)
        (self.root / folder).chmod(0o700)
        return done.stdout + done.stderr

    def pz(self, *arguments):
        arguments = [*arguments, "--project", str(self.root)]
        return CliRunner().invoke(main, arguments, env={"PZ_DEBUG": "1"}, catch_exceptions=False)

    def artifacts(self):
        """The bytes of everything in the work folder."""
        return b"\n".join((self.root / name).read_bytes() for name in self.files(".pz"))


def place(problem):
    return problem.code, problem.file, problem.line
