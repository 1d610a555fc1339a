import pytest

from support.increments import Feed


@pytest.fixture
def timed(tmp_path):
    return Feed(tmp_path / "project", "id,note,ts")
