"""What the database connectors do before they connect."""

import subprocess
import sys

import pytest
from pydantic import ValidationError

from pz_core.connectors.databases.mysql.options import MySqlOptions
from pz_core.connectors.databases.postgres.options import PostgresOptions

SERVER = {"host": "127.0.0.1", "database": "d"}


@pytest.mark.parametrize(
    ("model", "written", "mode"),
    [
        (PostgresOptions, "allow", "allow"),
        (PostgresOptions, "VerifyFull", "verify-full"),
        (PostgresOptions, "verify_ca", "verify-ca"),
        (MySqlOptions, "None", "disabled"),
        (MySqlOptions, "disable", "disabled"),
        (MySqlOptions, "prefer", "preferred"),
        (MySqlOptions, "require", "required"),
        (MySqlOptions, "REQUIRED", "required"),
        (MySqlOptions, "verify-ca", "verify_ca"),
        (MySqlOptions, "VerifyFull", "verify_identity"),
    ],
)
def test_an_ssl_mode_gets_the_databases_own_name(model, written, mode):
    assert model(**SERVER, ssl_mode=written).ssl_mode == mode


@pytest.mark.parametrize(
    ("model", "written"), [(PostgresOptions, "required"), (MySqlOptions, "allow")]
)
def test_an_ssl_mode_that_only_the_other_database_has_is_refused(model, written):
    with pytest.raises(ValidationError, match="is unknown"):
        model(**SERVER, ssl_mode=written)


def test_finding_a_connector_loads_no_driver():
    script = (
        "import sys; from pz_core.connectors.registry import connector_named;"
        "[connector_named(name) for name in ('postgres', 'mysql', 'deltalake')];"
        "assert not {'psycopg', 'pymysql', 'deltalake', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
