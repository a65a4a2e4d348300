from contextlib import ExitStack

import pytest

from tests.support.brokers import faulty_broker


@pytest.fixture
def faulty():
    with faulty_broker() as running:
        yield running


@pytest.fixture(params=["kafka-python", "confluent"])
def client(request):
    return request.param


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack
