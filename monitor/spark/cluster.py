"""What Spark does: run the tasks, shuffle the rows by id, and merge the shards' results."""

import contextlib
import dataclasses
import functools
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING

from monitor.config import Settings
from monitor.config.kafka import KafkaSettings
from monitor.config.spark import SparkSettings
from monitor.errors import UsageError
from monitor.ledger.settling.queries.results import QueryResult, merge
from monitor.spark.protocol import BatchSummary
from monitor.spark.tasks import ShuffleRecord, TaskPlan, merge_summaries, scratch_store

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import SparkSession

_RESULTS_AT_ONCE = 16


@contextlib.contextmanager
def connect(master: str | None) -> Iterator["SparkSession"]:
    """A session on `master`, or on the cluster that spark-submit chose."""
    if not find_spec("pyspark"):
        raise UsageError('Spark needs Java 17 or newer, and an extra: pip install ".[spark]" in a clone')
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    options = {
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "100000",
    }
    if master:
        options |= {"spark.master": master, "spark.log.level": "ERROR"}
    if master and master.startswith("local"):
        # Spark listens on every address unless told otherwise, and asks for no password.
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        options |= {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    try:
        spark = SparkSession.builder.appName("cdi-monitor").config(map=dict(options)).getOrCreate()
    except (PySparkException, Py4JError) as error:
        raise UsageError(f"Spark did not start; check Java and the master: {_first_lines(error)}") from None
    try:
        yield spark
    except (PySparkException, Py4JError) as error:
        raise ConnectionError(f"Spark failed, as its log tells: {_first_lines(error)}") from None
    finally:
        spark.stop()


def _first_lines(error: Exception) -> str:
    return " ".join(str(error).splitlines()[:2])


def for_executors(settings: Settings) -> Settings:
    """The settings without the secrets that only the driver needs."""
    bare = {"token": None, "kafka": KafkaSettings(topics=settings.kafka.topics), "spark": SparkSettings()}
    return settings.model_copy(update=bare)


def shuffle(
    read: Callable[[TaskPlan], "RDD[ShuffleRecord]"], plan: TaskPlan
) -> tuple[BatchSummary, "RDD[ShuffleRecord]"]:
    """The summary of all that `read` takes, and its rows with a partition for each shard."""
    while True:
        shuffled = read(plan).partitionBy(plan.shards + 1, int)
        (merged_summary,) = shuffled.context.runJob(
            shuffled, functools.partial(_merged_summary, plan), [plan.shards]
        )
        if isinstance(merged_summary, UsageError):
            raise merged_summary
        summary, is_final = merged_summary
        if is_final:
            return summary, shuffled
        tables = plan.ledger.tables | {"series": summary.series}
        plan = dataclasses.replace(plan, ledger=plan.ledger.model_copy(update={"tables": tables}))


def _merged_summary(
    plan: TaskPlan, shuffled: Iterable[ShuffleRecord]
) -> list[tuple[BatchSummary, bool] | UsageError]:
    return [merge_summaries(plan, shuffled)]


def on_shards(
    shuffled: "RDD[ShuffleRecord]",
    plan: TaskPlan,
    work: Callable[[int, Iterable[ShuffleRecord]], QueryResult],
) -> QueryResult:
    """Do the work for each shard. Results merge as a tree, so that the driver sees only a few."""
    shards, settings = plan.shards, plan.settings

    def merged(one: QueryResult, other: QueryResult) -> QueryResult:
        if not one or not other:
            return one or other
        with scratch_store(settings, {}) as session:
            return merge(session, [one, other])

    results = shuffled.mapPartitionsWithIndex(lambda n, some: [work(n, some)] if n < shards else [])
    return results.treeReduce(merged, max(1, math.ceil(math.log(shards, _RESULTS_AT_ONCE))))
