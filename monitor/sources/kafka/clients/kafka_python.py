"""The `Client` that uses kafka-python, the default library."""

import importlib
import logging
import pkgutil
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, OffsetAndMetadata, TopicPartition, errors
from kafka.net.compat import KafkaNetClient
from kafka.protocol.consumer import OffsetSpec
from pydantic import TypeAdapter, ValidationError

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
    "group_id": None,  # the admin client commits, so that reading never waits for a coordinator
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    "allow_auto_create_topics": False,
}
_DEFAULT_OPTIONS = {
    "client_id": "cdi-monitor",
    "bootstrap_timeout_ms": 3000,
    "request_timeout_ms": TIMEOUT_SECONDS * 1000,
    "reconnect_backoff_ms": 250,
    "fetch_max_wait_ms": 10,  # a fetch that waits on idle partitions holds up the busy ones
    "fetch_max_bytes": FETCH_BYTES,
    "max_partition_fetch_bytes": FETCH_BYTES // 4,
    "metrics_enabled": False,
}


def python_options(settings: KafkaSettings) -> dict[str, Any]:
    """The options of kafka-python's clients. Raises UsageError for settings that it cannot use."""
    if settings.sasl_mechanism == "AWS_MSK_IAM":
        _check_aws_region()
    own = {
        "bootstrap_servers": brokers(settings).split(","),
        "security_protocol": security_protocol(settings),
        "ssl_context": tls_context(settings) if settings.encrypted else None,
        "sasl_mechanism": settings.sasl_mechanism,
        "sasl_plain_username": settings.username,
        "sasl_plain_password": read_password(settings.password, settings.password_file),
        "sasl_oauth_token_provider": _token_provider(settings),
        **_FIXED_OPTIONS,
    }
    tls = [name for name in KafkaConsumer.DEFAULT_CONFIG if name.startswith("ssl_")]
    extra = user_options(settings, "_", reserved=[*own, *tls])
    return {**_DEFAULT_OPTIONS, **{name: _typed(name, value) for name, value in extra.items()}, **own}


def _typed(name: str, value: object) -> object:
    """The option in the type of its default, since the environment gives only text."""
    if name not in KafkaConsumer.DEFAULT_CONFIG:
        raise UsageError(f"kafka.options: kafka-python's consumer has no option {name}")
    if not isinstance(default := KafkaConsumer.DEFAULT_CONFIG[name], int):
        return int(str(value)) if name.endswith("_bytes") and str(value).isdecimal() else value
    try:
        return TypeAdapter(type(default)).validate_python(value)
    except ValidationError:
        raise UsageError(f"kafka.options: {name} needs a value like its default, {default}") from None


def _check_aws_region() -> None:
    """Check for botocore and a region. The library would do so only at login, and blame the broker."""
    try:
        session = importlib.import_module("botocore.session").Session()
    except ImportError:
        raise UsageError("AWS_MSK_IAM needs botocore: pip install botocore") from None
    try:
        region = session.get_config_variable("region")
    except importlib.import_module("botocore.exceptions").BotoCoreError as error:
        raise UsageError(f"AWS_MSK_IAM cannot read the AWS settings: {error}") from None
    if not region:
        raise UsageError(
            "AWS_MSK_IAM needs the cluster's region: set AWS_DEFAULT_REGION, or region in the AWS profile"
        )


def _token_provider(settings: KafkaSettings) -> object:
    if settings.sasl_mechanism != "OAUTHBEARER":
        return None
    if settings.token_provider is None:
        raise UsageError("OAUTHBEARER needs kafka.token_provider")
    try:
        return pkgutil.resolve_name(settings.token_provider)()
    except (ImportError, AttributeError) as error:
        raise UsageError(f"cannot load kafka.token_provider: {error}") from None


class _ConnectionFailure(logging.Handler):
    """Keeps why the last connection failed. The library only logs that, and then raises a timeout."""

    text: str | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if not str(record.msg).startswith(("Connection failed", "Bootstrap connection")):
            return
        for cause in record.args or ():
            # The deadline may cut the last attempt short, and then an earlier one says more.
            if isinstance(cause, Exception) and not (
                self.text and isinstance(cause, errors.KafkaTimeoutError)
            ):
                self.text = str(cause)
                # The library drops an answer that comes together with the end of the connection.
                if "socket disconnected" in self.text:
                    self.text += " (a broker hangs up when authentication fails or kafka.tls is wrong)"


@contextmanager
def broker_errors() -> Iterator[None]:
    """Raise the library's errors as UsageError, OutOfRange or BrokerError, and keep its log quiet."""
    library = logging.getLogger("kafka")
    library.propagate = False  # it logs every retry
    if library.level != logging.WARNING:  # below this, it logs passwords and records
        library.setLevel(logging.WARNING)
    library.addHandler(cause := _ConnectionFailure())
    try:
        yield
    except errors.KafkaConfigurationError as error:
        raise UsageError(f"kafka.options: {error}") from None
    except errors.OffsetOutOfRangeError as error:
        raise OutOfRange(list(error.args[0])) from None
    except errors.LogTruncationError as error:
        raise OutOfRange(list(error.divergent_offsets)) from None
    except (errors.KafkaError, OSError) as error:
        raise BrokerError(cause.text or str(error)) from None
    finally:
        library.removeHandler(cause)


def open_client(kind: Any, options: Mapping[str, Any], opened: ExitStack) -> Any:
    """Make a consumer, producer or admin client of class `kind`. `opened` closes it, even if it fails."""

    def network(**configuration: Any) -> Any:
        client = KafkaNetClient(**configuration)
        client.cluster.config["allow_auto_create_topics"] = False  # the library drops this option
        opened.callback(client.close)
        return client

    known = {name: value for name, value in options.items() if name in kind.DEFAULT_CONFIG}
    client = kind(**known, kafka_client=network)
    opened.callback(client.close)
    return client


class KafkaPythonClient:
    """A `Client` made of a consumer that reads records and an admin client for all other requests."""

    def __init__(self, settings: KafkaSettings, detailed: Collection[str]) -> None:
        options = python_options(settings)
        self._group, self._detailed = settings.group, detailed
        with broker_errors(), ExitStack() as opened:
            # On the consumer's connection, a request would queue behind megabytes of records.
            self._admin = open_client(KafkaAdminClient, options, opened)
            self._consumer = open_client(KafkaConsumer, options, opened)
            self._opened = opened.pop_all()

    @broker_errors()
    def describe(self, topics: Sequence[str]) -> dict[str, TopicMetadata]:
        """The metadata of the topics that exist. The id is all zeros if the broker gives none."""
        metadata = {}
        for topic in self._admin.describe_topics(list(topics)):
            error = errors.for_code(topic["error_code"])
            if error is errors.NoError:
                topic_id = topic.get("topic_id") or uuid.UUID(int=0)
                metadata[topic["name"]] = TopicMetadata(str(topic_id), len(topic["partitions"]))
            elif error is not errors.UnknownTopicOrPartitionError:
                raise BrokerError(f"topic {topic['name']}: {error.message}")
        return metadata

    @broker_errors()
    def offsets(self, partitions: Collection[Partition], edge: Edge) -> Offsets:
        """Each partition's offset at an edge. The isolation level selects the stable or the high end."""
        spec = OffsetSpec.EARLIEST if edge == "start" else OffsetSpec.LATEST
        specs = {TopicPartition(*partition): spec for partition in partitions}
        isolation = "read_committed" if edge == "stable" else "read_uncommitted"
        found = self._admin.list_partition_offsets(specs, isolation_level=isolation)
        return {partition: answer.offset for partition, answer in found.items()}

    @broker_errors()
    def assign(self, offsets: Offsets) -> None:
        """Begin to read at these offsets, without joining the consumer group."""
        self._consumer.assign([TopicPartition(*partition) for partition in offsets])
        for partition, offset in offsets.items():
            self._consumer.seek(TopicPartition(*partition), offset)

    @broker_errors()
    def poll(self, into: Mapping[str, Records], limit: int, seconds: float) -> tuple[int, int]:
        """Append records as `Client.poll` says. Keys and headers count in the size where they are kept."""
        count = size = 0
        for (topic, partition), polled in self._consumer.poll(int(seconds * 1000), limit).items():
            records = into[topic]
            size += records.add_values([record.value for record in polled])
            records.partitions += [partition] * len(polled)
            records.offsets += [record.offset for record in polled]
            count += len(polled)
            if topic in self._detailed:
                records.keys += [record.key for record in polled]
                records.headers += [record.headers for record in polled]
                records.timestamps += [record.timestamp for record in polled]
                size += sum(each.serialized_key_size + each.serialized_header_size for each in polled)
        return count, size

    @broker_errors()
    def positions(self) -> Offsets:
        """The next offset that the consumer will give in each assigned partition."""
        assigned = self._consumer.assignment()
        return {
            partition: self._consumer.position(partition, TIMEOUT_SECONDS * 1000) for partition in assigned
        }

    @broker_errors()
    def commit(self, offsets: Offsets) -> None:
        """Set the group's offsets through the admin client, since the consumer is not a member."""
        asked = {TopicPartition(*key): OffsetAndMetadata(offset, "", -1) for key, offset in offsets.items()}
        for error in self._admin.alter_group_offsets(self._group, asked).values():
            if error is not errors.NoError:
                raise error

    def close(self) -> None:
        """Close both clients and their sockets."""
        self._opened.close()
