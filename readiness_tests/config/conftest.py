import pytest

from readiness_tests.support.processes import reserve_closed_port


@pytest.fixture
def closed_port():
    """A local port for the URLs in settings, so that an unexpected connection is refused."""
    with reserve_closed_port() as port:
        yield port
