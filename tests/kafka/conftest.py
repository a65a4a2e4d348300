import pytest

from streamcost.kafka import connection, survey
from tests.support.brokers import faulty_broker


@pytest.fixture
def faulty():
    with faulty_broker() as running:
        yield running


@pytest.fixture(params=["kafka-python", "confluent"])
def client(request):
    return request.param


@pytest.fixture
def _quick_survey(monkeypatch):
    """For a transport in the test's own process: it notices changes sooner."""
    monkeypatch.setattr(survey, "INTERVAL", 0.1)
    monkeypatch.setattr(survey, "STALE_AFTER", 1.5)
    monkeypatch.setattr(connection, "STALE_AFTER", 1.5)
