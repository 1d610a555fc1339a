import pytest

from support.tables import Tables


@pytest.fixture
def tables(request, tmp_path):
    """For a test that is marked with `support.tables.on`."""
    return Tables(request.param, request, tmp_path)
