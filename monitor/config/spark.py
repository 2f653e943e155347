"""The live job on Apache Spark."""

from datetime import timedelta
from pathlib import Path

from pydantic import Field, SecretStr

from monitor.config.base import Duration, Group


class SparkSettings(Group):
    """The table `[spark]`: where the live job keeps its rows, and how it divides its work."""

    folder: Path | None = None
    """Where the job keeps its rows and its checkpoint, mounted alike on the driver and on every executor.
    If it is set, `run` takes its events from the job alone."""
    shards: int = Field(64, ge=1)
    """The parts into which the job divides the ids. It is fixed at the job's first start."""
    interval: Duration = timedelta(seconds=30)
    """The shortest time from one micro-batch to the next."""
    batch_records: int = Field(50_000_000, ge=1, le=2**27)
    """The most records in one micro-batch."""
    options: dict[str, SecretStr | bool | int] = Field(default_factory=dict)
    """Further options of Spark's Kafka source, such as `kafka.sasl.jaas.config`. They are never printed."""
