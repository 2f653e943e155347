"""What passes between the cluster and the ledger. None of it grows with the rows."""

import base64
from typing import Annotated, Any

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from monitor.config import Settings
from monitor.config.joining import JoinSettings
from monitor.events import Rejection
from monitor.ledger.settling.queries.row_store import ShardQuery

_ROW_SETTINGS = {
    *JoinSettings.model_fields,
    *("stratum", "developed", "versions", "pool_versions", "max_weight", "max_features"),
}


def _to_text(table: pa.Table) -> str:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as stream:
        stream.write_table(table)
    return base64.b64encode(sink.getvalue()).decode()


def _from_text(value: object) -> pa.Table:
    if isinstance(value, pa.Table):
        return value
    try:
        table = pa.ipc.open_stream(base64.b64decode(str(value))).read_all()
        table.validate(full=True)
    except (OSError, pa.ArrowException):
        raise ValueError("not an Arrow table") from None
    return table


Table = Annotated[Any, PlainValidator(_from_text), PlainSerializer(_to_text)]


class Message(BaseModel):
    """A body of a request or a response. The job and the daemon must be of one release."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, defer_build=True)


class LedgerState(Message):
    """What the cluster must know of the ledger."""

    row_settings: str
    """The settings that bear on rows, as JSON."""
    batch: int
    """The last one stored, or -1."""
    seq: int
    """The number of the last row that was stored."""
    tables: dict[str, Table]
    """Rows of the store's tables: series, segments, sample periods, rates of `sample` and expired ticks."""
    public_key: str
    """The ledger's, for which the job seals the key of its text."""
    query: ShardQuery | None = None
    """What the ledger needs run on the rows next, if anything."""


class BatchSummary(Message):
    """All that `Ledger.append` would have stored of some events, but for their rows."""

    series: Table
    sightings: Table
    samples: Table
    input_samples: Table
    sealed_key: str = ""
    """Opens the names in `sightings` and the features in the samples. It is set when all tasks are in."""
    counts: list[tuple[str, str, str, int]]
    seq: int
    rejections: list[Rejection]
    usable: set[str]
    """The kinds of which some event was valid."""
    heaviest: dict[str, float]
    """The largest weight of each model's predictions."""


class BatchCommit(Message):
    """A micro-batch whose rows are on shared storage, for the ledger to store under its number."""

    batch: int
    summary: BatchSummary


class QueryResponse(Message):
    """A query's result, with the query and its settings, so that a stale one can be ignored."""

    query: ShardQuery
    row_settings: str
    result: dict[str, Table]


class JobRequest(Message):
    """From the job, which gets a `LedgerState` in return. It can be repeated to no further effect."""

    job: str
    committed: int
    """The last batch that the job knows to be stored."""
    read_through: float | None = None
    commit: BatchCommit | None = None
    response: QueryResponse | None = None


class JobStatus(Message):
    """The job's heartbeat.

    Its fields are those of `FeedStatus`, with `lag` as topic, partition and records.
    """

    waiting_for: str | None
    lag: list[tuple[str, int, int]]
    read_through: float | None


def row_settings_json(settings: Settings) -> str:
    """The settings that bear on storing and joining rows, which the job takes from the daemon."""
    shared = dict.fromkeys([*_ROW_SETTINGS, "timezone", "sample", "retention", "min_count", "limits"], True)
    return settings.model_dump_json(
        include={**shared, "models": {"__all__": _ROW_SETTINGS}}, exclude_unset=True
    )
