import pytest

from tests.deployment.configurations import DeployedNginx, DeployedPgBouncer


@pytest.fixture
def nginx():
    with DeployedNginx() as running:
        yield running


@pytest.fixture
def https(nginx):
    """An HTTP/1.1 client of `nginx`, which checks its certificate."""
    with nginx.client() as client:
        yield client


@pytest.fixture
def pooler(dsn):
    with DeployedPgBouncer(dsn) as running:
        yield running
