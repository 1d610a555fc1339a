"""The tutorial and the guides, each followed from its own text by `support.manual.follow`."""

import io
import os
import re
import shlex
from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml
from dotenv import dotenv_values

from pz_dagster import load_definitions
from support.dagster_runs import Daemon, DevServer, materialize, materialized, specs
from support.manual import block_with, execute, follow
from support.processes import free_port, require_program, started, wait_until
from support.projects import BIN, REPO, Project

ON_POSTGRES = pytest.mark.xdist_group("postgres")


def page(name):
    return (REPO / "docs" / name).read_text()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def erp(postgres_place, monkeypatch):
    """The database of postgres.md, for pz and for psql. The environment wins over `.env`."""
    psql = require_program("psql", "postgresql", *Path("/usr/lib/postgresql").glob("*/bin"))
    monkeypatch.setenv("PATH", str(Path(psql).parent), prepend=os.pathsep)
    monkeypatch.setenv("PSQLRC", os.devnull)
    for key in ("host", "port", "database", "user", "password"):
        for prefix in ("ERP_", "PG"):
            monkeypatch.setenv(prefix + key.upper(), str(postgres_place.connection[key]))
    return postgres_place


@pytest.fixture
def payments(http_api, monkeypatch):
    """The API of api.md, which serves the file that the page has the reader save."""
    monkeypatch.setenv("PAYMENTS_URL", http_api.url)
    http_api.on("/refunds", lambda _: Path("api/refunds").read_bytes())
    return http_api


@pytest.fixture
def archive(bucket, monkeypatch):
    """The bucket of api.md."""
    s3 = bucket.s3_connection()
    monkeypatch.setenv("ARCHIVE_ROOT", s3["root"])
    monkeypatch.setenv("ARCHIVE_KEY", s3["access_key"])
    monkeypatch.setenv("ARCHIVE_SECRET", s3["secret_key"])
    monkeypatch.setenv("ARCHIVE_ENDPOINT", s3["endpoint"])
    monkeypatch.setenv("ARCHIVE_SSL", "false")
    return bucket


def connections_with_s3():
    """Those of api.md, once its reader has replaced the folder with a bucket."""
    text = page("guides/api.md")
    first, s3 = block_with(text, "# connections.yml"), block_with(text, "connector: s3")
    return yaml.safe_load(first) | yaml.safe_load(s3)


def ids_in(bucket):
    keys = bucket.keys()
    files = [pq.read_table(io.BytesIO(bucket.get(key))) for key in keys]
    return sorted(number for file in files for number in file["id"].to_pylist())


def test_getting_started():
    follow(page("getting-started.md"))
    shown = materialized(materialize(load_definitions(".")))
    assert shown["lake/daily_sales"]["reused"]


@pytest.mark.parametrize("name", ["history", "dev-and-prod"])
def test_a_guide_that_needs_only_its_own_commands(name):
    follow(page(f"guides/{name}.md"))


def test_test_and_review():
    text = page("guides/test-and-review.md")
    follow(text)
    execute("git update-ref refs/remotes/origin/main main")
    in_ci = [shlex.split(line)[1:] for line in block_with(text, "origin/main").splitlines()]
    assert [Project(".").pz(*arguments).exit_code for arguments in in_ci] == [0, 0, 0]


def test_landing_folder():
    follow(page("guides/landing-folder.md"))
    project = Project(Path.cwd()).write({"data/sales_0108.csv": "id,shop,amount\n6,Quay,1.00\n"})
    with Daemon(project) as daemon:
        assert daemon.run_until_quiet() == [True]
    assert project.output("shop_totals/*.csv", "sum(sales)") == [(6,)]


@pytest.mark.server
@ON_POSTGRES
def test_postgres(erp):
    follow(page("guides/postgres.md"))
    erp.sql("insert into orders values (5, 'Corner Shop', 1, 'new')")
    with Daemon(Project(Path.cwd())) as daemon:
        assert [each.cron_schedule for each in daemon.definitions().schedules] == ["0 2 * * *"]
        assert daemon.run_until_quiet() == [True]
    assert erp.sql("select count(*) from reporting.totals") == [(3,)]


@pytest.mark.server
def test_api(payments, archive):
    text = page("guides/api.md")
    follow(text)
    first, second = payments.calls
    assert first.headers["Authorization"] == "Bearer practice-token"
    assert (first.query, second.query) == ({}, {"since": "2026-01-06T09:30:00Z"})

    connections = connections_with_s3()
    project = Project(Path.cwd()).write({"connections.yml": yaml.safe_dump(connections)})
    assert project.pz("run", "--all", "--full-refresh").exit_code == 0
    assert ids_in(archive) == [1, 2, 3]

    mirror = block_with(text, "mode: mirror").replace("updated_at", "created_at")
    connections["payments"]["entities"]["refunds"]["read"] |= yaml.safe_load(mirror)
    project.write({"connections.yml": yaml.safe_dump(connections)})
    project.run("source:payments.refunds")
    project.write({"api/refunds": '{"data": []}'})
    assert project.run("source:payments.refunds")["src_payments__refunds"].rows == 3


def refund(number):
    return {"id": number, "order_id": 1, "amount": 1.5, "created_at": f"2026-01-0{number}T10:00:00"}


@pytest.mark.server
@ON_POSTGRES
def test_postgres_an_api_and_s3_run_together_under_dagster(erp, http_api, archive, monkeypatch):
    http_api.token, http_api.page_size, http_api.since_key = "a-bearer-token", 2, "created_at"
    http_api.add("refunds", *map(refund, (1, 2, 3)))
    monkeypatch.setenv("PAYMENTS_URL", http_api.url)
    monkeypatch.setenv("PAYMENTS_TOKEN", http_api.token)
    connections = connections_with_s3()
    del connections["payments"]["entities"]["refunds"]["read"]["items"]  # It sends a bare list.

    execute("pz init shop --template postgres")
    execute("psql -q -f shop/sample_orders.sql")
    project, api = Project("shop"), page("guides/api.md")
    project.write(
        {
            "connections.yml": project.text("connections.yml") + yaml.safe_dump(connections),
            "pipelines/configs/refunds.yml": block_with(api, "pipeline: refunds"),
        },
        refunds=block_with(api, "INSERT INTO"),
        customer_totals=block_with(page("guides/postgres.md"), "INSERT INTO"),
    )
    assert project.pz("validate", "--connect").exit_code == 0
    defs = load_definitions(project.root)
    assert materialize(defs).success

    erp.sql("update orders set customer = 'Harbour Cafe' where id = 2")
    http_api.add("refunds", refund(4))
    shown = materialized(materialize(defs))
    assert shown["erp/public.orders"]["rows fetched"] == 1
    assert shown["payments/refunds"]["dagster/row_count"] == 1
    totals = erp.sql("select customer, orders from reporting.totals order by 1")
    assert totals == [("Harbour Cafe", 3), ("Orchard Bakery", 1)]
    assert ids_in(archive) == [1, 2, 3, 4]
    for secret in (erp.secret, http_api.token, os.environ["ARCHIVE_SECRET"]):
        assert secret.encode() not in project.artifacts() + str(shown).encode()


SCHEDULES = """{ repositoriesOrError { ... on RepositoryConnection {
    nodes { schedules { scheduleState { status } } } } } }"""


def scheduler_is_healthy(server):
    query = '{ instance { daemonHealth { daemonStatus(daemonType: "SCHEDULER") { healthy } } } }'
    return server.ask(query)["instance"]["daemonHealth"]["daemonStatus"]["healthy"]


@pytest.mark.server
def test_deploy(tmp_path, monkeypatch):
    """It starts the units' commands as systemd would, without systemd."""
    port = free_port()
    text = page("guides/deploy.md").replace("/srv/pz/venv/bin", str(BIN))
    text = text.replace("/srv/pz", str(tmp_path)).replace("--port 3000", f"--port {port}")
    for name, value in dotenv_values(stream=io.StringIO(block_with(text, "DAGSTER_HOME="))).items():
        monkeypatch.setenv(name, value)
    follow(text)
    execute("pz run --all")
    to_back_up = re.findall(r"^\| the \w+, in `(.*?)`", text, re.M)
    assert [(tmp_path / folder).is_dir() for folder in to_back_up] == [True, True]

    execute(block_with(text, "dagster instance info"))
    [folder] = re.findall(r"^WorkingDirectory=(.*)", text, re.M)
    server = DevServer(port)
    with ExitStack() as stack:
        daemon, webserver = [
            stack.enter_context(started(shlex.split(command), cwd=folder, log=tmp_path / "log"))
            for command in re.findall(r"^ExecStart=(.*)", text, re.M)
        ]
        wait_until(lambda: server.is_up() or webserver.poll() is not None, every=0.5)
        assert server.assets() == set(specs(load_definitions(folder)))
        [location] = server.ask(SCHEDULES)["repositoriesOrError"]["nodes"]
        assert location["schedules"] == [{"scheduleState": {"status": "RUNNING"}}]
        wait_until(lambda: scheduler_is_healthy(server) or daemon.poll() is not None, every=0.5)
        assert daemon.poll() is None
