import socket

import pytest

from monitor.sources.kafka import poller
from monitor.sources.kafka.clients import confluent, kafka_python
from tests.support.topics import CLIENTS, Topics


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture
def topics(broker):
    return Topics(broker.address).create()


@pytest.fixture
def settings(topics, client):
    return topics.settings(client)


@pytest.fixture
def nowhere():
    """A loopback address that is ours, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(confluent, "TIMEOUT_SECONDS", 2)
    monkeypatch.setitem(kafka_python._DEFAULT_OPTIONS, "bootstrap_timeout_ms", 2500)


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(poller, "ROUND_SECONDS", 0.2)
