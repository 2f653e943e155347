import pytest

from tests.broker import Broker


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=3, help="SIGKILLs of the daemon in the Kafka fault test")
    parser.addoption("--pause", type=float, default=3, help="seconds for which that test freezes the broker")
    parser.addoption("--spark-faults", action="store_true", help="also kill parts of the Spark job")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """A real Kafka for each test process. Tests share it, so each brings topics of its own."""
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running
