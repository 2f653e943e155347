"""Choosing the Kafka library that the settings name."""

from collections.abc import Callable, Collection
from functools import partial
from importlib.util import find_spec

from monitor.config.kafka import KafkaSettings
from monitor.errors import UsageError
from monitor.sources.kafka.clients.base import Client


def connector(settings: KafkaSettings, detailed: Collection[str]) -> Callable[[], Client]:
    """Check the settings now, and give a function that opens a connection.

    For the topics in `detailed`, its clients also collect keys, headers and timestamps.
    """
    if settings.client == "kafka-python":
        from monitor.sources.kafka.clients.kafka_python import KafkaPythonClient, python_options

        python_options(settings)
        return partial(KafkaPythonClient, settings, detailed)
    if not find_spec("confluent_kafka"):
        raise UsageError('kafka.client = "confluent-kafka" needs cdi-monitor installed with the extra `fast`')
    from monitor.sources.kafka.clients.confluent import ConfluentClient, confluent_options

    confluent_options(settings)
    return partial(ConfluentClient, settings, detailed)
