"""An Iceberg catalog in Postgres, with its tables in a folder."""

import pytest

from support.lakes import Direct, lake_in_postgres


@pytest.fixture
def lake(postgres_port, tmp_path):
    with lake_in_postgres(postgres_port, tmp_path / "lake") as place:
        yield place


@pytest.fixture
def on_lake(lake, tmp_path):
    return Direct(lake.connection, tmp_path)
