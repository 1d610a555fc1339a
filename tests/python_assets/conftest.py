import pytest

from support.python_assets import WithPython


@pytest.fixture
def project(tmp_path):
    return WithPython(tmp_path / "project")
