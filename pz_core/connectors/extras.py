"""The optional parts of the distribution, and the modules that show each is installed."""

from importlib.util import find_spec

_MODULES = {
    "xlsx": ("openpyxl", "xlsxwriter", "defusedxml"),
    "postgres": ("psycopg",),
    "mysql": ("pymysql",),
    "s3": ("boto3",),
    "deltalake": ("deltalake", "pyarrow"),
    "iceberg": ("pyiceberg", "pyarrow", "sqlalchemy", "boto3"),
    "http": ("httpx",),
}


def missing_extra(name: str) -> str | None:
    """How to install the extra of this name, if there is one and it is missing."""
    if all(map(find_spec, _MODULES.get(name, ()))):
        return None
    return f'run `pip install ".[{name}]"` in your clone of pz-dagster'
