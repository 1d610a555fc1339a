import pytest

from support.mirrors import Landing


@pytest.fixture
def landing(tmp_path):
    return Landing(tmp_path / "project")
