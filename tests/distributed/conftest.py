"""A cluster of two processes on the loopback address, for the tests of this folder."""

import pytest

from tests.local_cluster import local_client


@pytest.fixture(scope="package")
def client():
    """It is not Dask's default, so a test that does not name it runs on threads."""
    with local_client(default=False) as client:
        yield client
