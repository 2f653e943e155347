"""Writing the demo's events to Kafka."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from monitor.config.settings import Settings
from monitor.errors import UsageError
from monitor.events import Kind
from monitor.sources.kafka.clients.base import BrokerError


class Publisher:
    """Writes with kafka-python to the topics of the settings, and creates those that are missing."""

    def __init__(self, settings: Settings) -> None:
        from kafka import KafkaAdminClient, KafkaProducer

        from monitor.sources.kafka.clients.kafka_python import open_client, python_options

        kafka = self._settings = settings.kafka
        if kafka.client != "kafka-python":
            kafka = kafka.model_copy(update={"options": {}})  # they are another library's
        options = python_options(kafka)
        with self._as_usage_errors(), ExitStack() as opened:
            admin = open_client(KafkaAdminClient, options, opened)
            if missing := {topic.name for topic in kafka.topics} - set(admin.list_topics()):
                admin.create_topics(sorted(missing), wait_for_metadata=True)
            batching = {"linger_ms": 20, "batch_size": 2**18}
            self._producer = open_client(KafkaProducer, options | batching, opened)
            self._opened = opened.pop_all()

    def send(self, kind: Kind, values: Iterable[bytes]) -> None:
        """Write to the first topic that holds this kind, and return once the broker has it all."""
        topics = [topic.name for topic in self._settings.topics if topic.holds in (kind, "both")]
        if not topics:
            raise UsageError(f"no topic in kafka.topics holds {kind}")
        with self._as_usage_errors():
            failures: list[Exception] = []
            for value in values:
                self._producer.send(topics[0], value).add_errback(failures.append)
            self._producer.flush()
            if failures:
                raise failures[0]

    def close(self) -> None:
        """Close the connections to the broker."""
        self._opened.close()

    @contextmanager
    def _as_usage_errors(self) -> Iterator[None]:
        from monitor.sources.kafka.clients.kafka_python import broker_errors

        try:
            with broker_errors():
                yield
        except BrokerError as error:
            raise UsageError(f"cannot write to the broker at {self._settings.brokers}: {error}") from None
