"""A virtual environment for each peer, installed once."""

import compileall
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

PYTHON = Path(sys.executable)
PZ = PYTHON.with_name("pz")

_DUCKDB = f"duckdb=={version('duckdb')}"
_CLONE = Path(__file__).resolve().parents[1].as_uri()
_FIRST_RELEASE = "a9094bcbf689e4c1d702d282cff1a0d98a71dc22"
REQUIREMENTS = {
    "release": [f"pz-dagster[postgres,xlsx] @ git+{_CLONE}@{_FIRST_RELEASE}", _DUCKDB],
    "bare": [_DUCKDB, "adbc-driver-postgresql", "pyarrow", "tpchgen-cli==4.*"],
    "dbt": ["dbt-core==1.11.*", "dbt-duckdb", "dagster-dbt", "dagster==1.13.27", _DUCKDB],
    # On DuckDB 2, SQLMesh fails with "Resource In Use".
    "sqlmesh": ["sqlmesh==0.236.*", "duckdb==1.*"],
    "dlt": [
        "dlt[postgres,parquet,sql_database,sqlalchemy]==1.31.*",
        "connectorx",
        "adbc-driver-postgresql",
        "pymysql[rsa]",
    ],
}

_OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DBT_VERSION_CHECK": "false",
    "DO_NOT_TRACK": "1",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
}


def process_environment() -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"} | _OFFLINE


def install(work: Path, name: str) -> None:
    folder = work / "envs" / name
    python, receipt = folder / "bin" / "python", folder / "requirements.txt"
    wanted = "\n".join(REQUIREMENTS[name])
    if receipt.exists() and receipt.read_text(encoding="utf-8") == wanted:
        return
    create: list[str | Path] = [PYTHON, "-m", "venv"]
    add: list[str | Path] = [python, "-m", "pip", "install", "-q", "--compile"]
    if uv := shutil.which("uv"):
        create = [uv, "venv", "-q", "--python", PYTHON]
        add = [uv, "pip", "install", "-q", "--compile-bytecode", "--python", python]
    if not python.exists():
        subprocess.run([*create, folder], check=True)
    subprocess.run([*add, *REQUIREMENTS[name]], check=True)
    receipt.write_text(wanted, encoding="utf-8")


def compile_pz() -> None:
    """An editable install has no bytecode, and the peers have theirs."""
    for package in ("pz_core", "pz_dagster"):
        spec = find_spec(package)
        if spec and spec.origin:
            compileall.compile_dir(Path(spec.origin).parent, quiet=1)


def installed_versions(work: Path, name: str) -> str:
    packages = [wanted.split("==")[0].split("[")[0] for wanted in REQUIREMENTS[name]]
    script = (
        "from importlib.metadata import version\n"
        f"print(', '.join(p + ' ' + version(p) for p in {packages}))"
    )
    python = work / "envs" / name / "bin" / "python"
    return subprocess.check_output([python, "-c", script], text=True).strip()
