"""The connection to Kafka."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from monitor.config.base import Group
from monitor.config.input import InputSettings

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "GSSAPI", "AWS_MSK_IAM"]


class Topic(Group):
    """One entry of `kafka.topics`: a topic to read, and how its events are written."""

    name: str = Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")
    """The topic's name."""
    holds: Literal["predictions", "outcomes", "both"]
    """The kind of event on it."""
    input: InputSettings = InputSettings()
    """Keys of `input` that differ for this topic."""


class KafkaSettings(Group):
    """The table `[kafka]`: the brokers, the topics to read, and how to encrypt and log in."""

    brokers: str | None = None
    """`HOST:PORT` of one or more brokers, with commas between. Kafka is not used if not set."""
    topics: tuple[Topic, ...] = (
        Topic(name="predictions", holds="predictions"),
        Topic(name="outcomes", holds="outcomes"),
    )
    """The topics to read."""
    client: Literal["kafka-python", "confluent-kafka"] = "kafka-python"
    """The library that reads. `confluent-kafka` is faster, and comes with the extra `fast`."""
    group: str = Field("cdi-monitor", min_length=1)
    """The consumer group that shows the monitor's progress to lag tools. Its offsets are never read."""
    tls: bool | None = None
    """Whether to encrypt the connection. If not set, any certificate or SASL mechanism turns it on."""
    ca_file: Path | None = None
    """PEM certificates of the authorities that vouch for the brokers. The system's if not set."""
    cert_file: Path | None = None
    """The monitor's PEM certificate, for mutual TLS."""
    key_file: Path | None = None
    """The PEM key of that certificate, unless `cert_file` holds it too."""
    key_password: SecretStr | None = None
    """The password of an encrypted key."""
    key_password_file: Path | None = None
    """A file that holds the key's password."""
    sasl_mechanism: Mechanism | None = None
    """How to log in. `AWS_MSK_IAM` needs botocore, and a region in `AWS_DEFAULT_REGION` or the profile."""
    username: str | None = None
    """The user, for PLAIN and SCRAM."""
    password: SecretStr | None = None
    """The password, for PLAIN and SCRAM."""
    password_file: Path | None = None
    """A file that holds the password. It is read at each connection, so it can be rotated."""
    token_provider: str | None = Field(None, pattern=r"^[\w.]+:[\w.]+$")
    """For OAUTHBEARER with kafka-python: `module:Class` of an `AbstractTokenProvider`."""
    options: dict[str, SecretStr | bool | int] = Field(default_factory=dict)
    """Further options of the client library, under its own names. Their values are never printed."""

    @property
    def encrypted(self) -> bool:
        """Whether the connection uses TLS: as `tls` says, or else if there is a certificate or SASL."""
        return bool(self.ca_file or self.cert_file or self.sasl_mechanism) if self.tls is None else self.tls

    @field_validator("brokers")
    @classmethod
    def _valid_addresses(cls, brokers: str | None) -> str | None:
        if brokers is None:
            return None
        addresses = [address.strip() for address in brokers.split(",")]
        matches = [re.fullmatch(r"(?:[\w.-]+|\[[\w:.]+\]):(\d{1,5})", address) for address in addresses]
        if not all(match and 0 < int(match[1]) < 2**16 for match in matches):
            raise ValueError("give HOST:PORT, with commas between several brokers")
        return ",".join(addresses)

    @field_validator("topics")
    @classmethod
    def _distinct_topics(cls, topics: tuple[Topic, ...]) -> tuple[Topic, ...]:
        if not topics or len({topic.name for topic in topics}) < len(topics):
            raise ValueError('name one topic or more, each once; one with two kinds has holds = "both"')
        return topics

    @model_validator(mode="after")
    def _consistent_credentials(self) -> Self:
        needs_password = self.sasl_mechanism in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
        password = self.password or self.password_file
        if needs_password and not (self.username and password):
            raise ValueError(f"{self.sasl_mechanism} needs username, and password or password_file")
        if (self.username or password) and not needs_password:
            raise ValueError(
                "a username or password needs sasl_mechanism to be PLAIN or SCRAM-SHA-256 or -512"
            )
        if (self.password and self.password_file) or (self.key_password and self.key_password_file):
            raise ValueError("give a password or its file, not both")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if not self.encrypted and (self.ca_file or self.cert_file or self.sasl_mechanism == "AWS_MSK_IAM"):
            raise ValueError("certificates and AWS_MSK_IAM need TLS; remove tls = false")
        return self
