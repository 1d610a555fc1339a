"""The optional parts of the distribution, and the modules that show each is installed."""

from contextlib import suppress
from importlib.util import find_spec

_MODULES = {
    "xlsx": ("openpyxl", "xlsxwriter", "defusedxml"),
    "postgres": ("psycopg",),
    "mysql": ("pymysql",),
    "s3": ("boto3",),
    "azureblob": ("azure.storage.blob", "azure.identity"),
    "gcs": ("google.cloud.storage", "boto3"),
    "sftp": ("paramiko",),
    "deltalake": ("deltalake", "pyarrow"),
    "iceberg": ("pyiceberg", "pyarrow", "sqlalchemy", "boto3"),
    "adbc": ("adbc_driver_manager", "pyarrow"),
    "http": ("httpx", "oauthlib"),
}


def missing_extra(name: str) -> str | None:
    """How to install the extra of this name, if there is one and it is missing."""
    with suppress(ModuleNotFoundError):  # For a dotted name whose package is missing.
        if all(map(find_spec, _MODULES.get(name, ()))):
            return None
    return f'run `pip install ".[{name}]"` in your clone of pz-dagster'
