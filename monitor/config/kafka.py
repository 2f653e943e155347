"""The connection to Kafka."""

from typing import Literal

from monitor.config.base import Group
from monitor.config.input import InputSettings


class Topic(Group):
    name: str
    """The topic's name."""
    holds: Literal["predictions", "outcomes", "both"]
    """The kind of event on it."""
    input: InputSettings = InputSettings()
    """Keys of `input` that differ for this topic."""


class KafkaSettings(Group):
    brokers: str | None = None
    """`HOST:PORT` of one or more brokers, with commas between. Kafka is not used if not set."""
    topics: tuple[Topic, ...] = (
        Topic(name="predictions", holds="predictions"),
        Topic(name="outcomes", holds="outcomes"),
    )
    """The topics to read."""
