"""Reading the start of each topic for `check`, without storing events or committing offsets."""

import time
from collections.abc import Iterator
from contextlib import closing

from monitor.config.kafka import Topic
from monitor.config.settings import Settings
from monitor.errors import UsageError
from monitor.events import Batch
from monitor.sources.kafka.clients.base import TIMEOUT_SECONDS, BrokerError, Client, OutOfRange, Records
from monitor.sources.kafka.clients.connect import connector
from monitor.sources.kafka.cursors import partitions_of
from monitor.sources.kafka.decoding import TopicDecoders
from monitor.sources.kafka.poller import poll_records
from monitor.sources.kafka.watermarks import reached
from monitor.sources.messages.decoder import Unavailable


def sample_topics(settings: Settings, records: int) -> Iterator[tuple[Topic, Batch]]:
    """Up to `records` of the oldest records of each topic, in one batch or more, even if it is empty.

    The oldest, because their outcomes have had the most time to arrive.
    """
    decoders = TopicDecoders(settings)
    connect = connector(settings.kafka, decoders.detailed)
    for topic in settings.kafka.topics:
        try:
            with closing(connect()) as client:
                for polled in _oldest(client, topic.name, records):
                    yield (
                        topic,
                        decoders.decode(topic.name, polled, time.time()) if polled.offsets else Batch(),
                    )
        except BrokerError as error:
            raise UsageError(f"cannot read from the broker at {settings.kafka.brokers}: {error}") from None
        except OutOfRange:
            raise UsageError(
                f"the broker deleted records of {topic.name} as they were read; try again"
            ) from None
        except Unavailable as error:
            raise UsageError(str(error)) from None


def _oldest(client: Client, topic: str, limit: int) -> Iterator[Records]:
    if not (partitions := partitions_of(client.describe([topic]))):
        raise UsageError(f"the broker has no topic {topic}; create it, or name yours in kafka.topics")
    ends = client.offsets(partitions, "stable")
    client.assign(client.offsets(partitions, "start"))
    count, deadline = 0, time.monotonic() + TIMEOUT_SECONDS
    while count < limit and not reached(client.positions(), ends):
        if polled := poll_records(client, ends, limit - count).get(topic):
            yield polled
            count, deadline = count + len(polled.offsets), time.monotonic() + TIMEOUT_SECONDS
        elif time.monotonic() > deadline:
            break
    if not count:
        yield Records()
