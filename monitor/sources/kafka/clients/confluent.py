"""The `Client` that uses confluent-kafka, which comes with the extra `fast`."""

import logging
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from monitor.config.kafka import KafkaSettings
from monitor.errors import UsageError
from monitor.sources.kafka.clients.base import (
    FETCH_BYTES,
    TIMEOUT_SECONDS,
    BrokerError,
    Edge,
    Offsets,
    OutOfRange,
    Partition,
    Records,
    TopicMetadata,
)
from monitor.sources.kafka.clients.options import (
    brokers,
    read_password,
    security_protocol,
    tls_context,
    user_options,
)

_FIXED_OPTIONS = {
    "enable.auto.commit": False,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
    "allow.auto.create.topics": False,
    "enable.partition.eof": True,
}
_DEFAULT_OPTIONS = {
    "client.id": "cdi-monitor",
    "check.crcs": True,
    "socket.timeout.ms": TIMEOUT_SECONDS * 1000,
    "fetch.max.bytes": FETCH_BYTES,
    "max.partition.fetch.bytes": FETCH_BYTES // 4,
    "queued.max.messages.kbytes": 2 * FETCH_BYTES // 1024,
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 20,  # the default idles for a second whenever the queue is full
    "enable.metrics.push": False,
}
_SILENT_LOGGER = logging.Logger("librdkafka", logging.CRITICAL + 1)  # it logs every retry


def confluent_options(settings: KafkaSettings) -> dict[str, Any]:
    """The options of librdkafka's clients. Raises UsageError for settings that it cannot use."""
    if settings.sasl_mechanism == "AWS_MSK_IAM" or settings.token_provider:
        raise UsageError('AWS_MSK_IAM and kafka.token_provider need kafka.client = "kafka-python"')
    if settings.encrypted:
        tls_context(settings)  # for its clear errors
    own = {
        "bootstrap.servers": brokers(settings),
        "group.id": settings.group,
        "security.protocol": security_protocol(settings),
        "ssl.ca.location": settings.ca_file,
        "ssl.certificate.location": settings.cert_file,
        "ssl.key.location": settings.key_file or settings.cert_file,
        "ssl.key.password": read_password(settings.key_password, settings.key_password_file),
        "sasl.mechanism": settings.sasl_mechanism,
        "sasl.username": settings.username,
        "sasl.password": read_password(settings.password, settings.password_file),
        **_FIXED_OPTIONS,
    }
    extra = user_options(settings, ".", reserved=own)
    return {**_DEFAULT_OPTIONS, **extra, **{name: value for name, value in own.items() if value is not None}}


class ConfluentClient:
    """A `Client` made of a consumer that reads records and an admin client for all other requests."""

    def __init__(self, settings: KafkaSettings, detailed: Collection[str]) -> None:
        self._group, self._detailed = settings.group, detailed
        self._reached: dict[Partition, int] = {}
        self._causes = causes = dict[int, str]()

        def note(error: KafkaError) -> None:
            if error.code() != KafkaError._ALL_BROKERS_DOWN:
                causes[error.code()] = error.str()

        options = {**confluent_options(settings), "logger": _SILENT_LOGGER, "error_cb": note}
        try:
            self._admin = AdminClient(options)
            self._consumer = Consumer(options)
        except KafkaException as error:
            problem = error.args[0].str()
            for value in user_options(settings, ".", reserved=()).values():
                problem = problem.replace(f'"{value}"', "(hidden)")
            raise UsageError(f"confluent-kafka refuses its options: {problem}") from None

    @contextmanager
    def _broker_errors(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            self._admin.poll(0)  # a request only times out; why it did comes by callback
            raise BrokerError("; ".join(self._causes.values()) or error.args[0].str()) from None
        self._admin.poll(0)
        self._causes.clear()

    def describe(self, topics: Sequence[str]) -> dict[str, TopicMetadata]:
        """The metadata of the topics that exist, with each id converted from Java's two signed halves."""
        metadata = {}
        with self._broker_errors():
            asked = self._admin.describe_topics(
                TopicCollection(list(topics)), request_timeout=TIMEOUT_SECONDS
            )
            for name, answer in asked.items():
                if not (failure := answer.exception()):
                    topic = answer.result()
                    halves = (
                        topic.topic_id.get_most_significant_bits(),
                        topic.topic_id.get_least_significant_bits(),
                    )
                    topic_id = uuid.UUID(bytes=b"".join(half.to_bytes(8, signed=True) for half in halves))
                    metadata[name] = TopicMetadata(str(topic_id), len(topic.partitions))
                elif failure.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise failure
        return metadata

    def offsets(self, partitions: Collection[Partition], edge: Edge) -> Offsets:
        """Each partition's offset at an edge. The isolation level selects the stable or the high end."""
        spec = OffsetSpec.earliest() if edge == "start" else OffsetSpec.latest()  # type: ignore[no-untyped-call]
        isolation = IsolationLevel.READ_COMMITTED if edge == "stable" else IsolationLevel.READ_UNCOMMITTED
        if not partitions:
            return {}
        with self._broker_errors():
            asked = self._admin.list_offsets(
                {TopicPartition(*partition): spec for partition in partitions},
                isolation_level=isolation,
                request_timeout=TIMEOUT_SECONDS,
            )
            return {(key.topic, key.partition): answer.result().offset for key, answer in asked.items()}

    def assign(self, offsets: Offsets) -> None:
        """Begin to read at these offsets, without joining the consumer group."""
        self._reached = dict(offsets)
        with self._broker_errors():
            self._consumer.assign([TopicPartition(*key, offset) for key, offset in offsets.items()])

    def poll(self, into: Mapping[str, Records], limit: int, seconds: float) -> tuple[int, int]:
        """Append records as `Client.poll` says. The library's end and error messages are not counted."""
        with self._broker_errors():
            messages: list[Any] = self._consumer.consume(limit, seconds)
        if any(map(Message.error, messages)):
            messages = [message for message in messages if self._is_record(message)]
        size = 0
        for topic, run in groupby(messages, Message.topic):
            polled, records = list(run), into[str(topic)]
            size += records.add_values(list(map(Message.value, polled)))
            records.partitions += [message.partition() for message in polled]
            records.offsets += [message.offset() for message in polled]
            if topic in self._detailed:
                keys, headers = (
                    list(map(Message.key, polled)),
                    [message.headers() or [] for message in polled],
                )
                records.keys += keys
                records.headers += headers
                records.timestamps += [message.timestamp()[1] for message in polled]
                size += sum(len(key or b"") for key in keys)
                size += sum(len(name) + len(value or b"") for pairs in headers for name, value in pairs)
        return len(messages), size

    def _is_record(self, message: Any) -> bool:
        if not (error := message.error()):
            return True
        partition = message.topic(), message.partition()
        if error.code() == KafkaError._PARTITION_EOF:  # only this shows aborted records at the end
            self._reached[partition] = message.offset()
        elif error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
            raise OutOfRange([partition])
        elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:  # reading needs no group
            raise BrokerError(error.str())
        return False

    def positions(self) -> Offsets:
        """The consumer's position in each partition, or the end that it last reported if that is later."""
        with self._broker_errors():
            polled = self._consumer.position([TopicPartition(*partition) for partition in self._reached])
        return {
            key: max(end, at.offset) for (key, end), at in zip(self._reached.items(), polled, strict=True)
        }

    def commit(self, offsets: Offsets) -> None:
        """Set the group's offsets through the admin client, since the consumer is not a member."""
        asked = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        with self._broker_errors():
            request = [ConsumerGroupTopicPartitions(self._group, asked)]
            answers = self._admin.alter_consumer_group_offsets(request, request_timeout=TIMEOUT_SECONDS)
            for partition in answers[self._group].result().topic_partitions:
                if partition.error:
                    raise KafkaException(partition.error)

    def close(self) -> None:
        """Close the consumer. The admin client is released when it is garbage collected."""
        self._consumer.close()
