import socket

import pytest

from monitor.sources.kafka import confluent_client, python_client, reader
from tests.streaming.topics import CLIENTS, Topics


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
    monkeypatch.setattr(confluent_client, "TIMEOUT_SECONDS", 2)
    monkeypatch.setitem(python_client._TUNING, "bootstrap_timeout_ms", 2500)


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(reader, "ROUND_SECONDS", 0.2)
