"""The job and the daemon's ledger in one process, with lists in place of Spark, for speed."""

import functools
import json
from types import SimpleNamespace

from monitor.assessment.assessor import Assessor
from monitor.config import Settings
from monitor.ledger.ledger import Ledger
from monitor.sources.messages.decoder import Body, Decoder
from monitor.spark.live.coordinator import SparkCoordinator
from monitor.spark.live.driver import Job
from monitor.spark.protocol import JobRequest
from monitor.spark.tasks import ingest_task


class Lists:
    """The few calls made of a SparkContext and an RDD. A shuffle reverses rows: Spark's keeps no order."""

    defaultParallelism = 3

    def __init__(self, partitions=()):
        self.partitions, self.context, self.sparkContext = [list(each) for each in partitions], self, self

    def parallelize(self, _, count):
        return Lists([[]] * count)

    def broadcast(self, value):
        return SimpleNamespace(value=value)

    def runJob(self, rdd, work, partitions):
        return [result for number in partitions for result in work(rdd.partitions[number])]

    def getNumPartitions(self):
        return len(self.partitions)

    def mapPartitionsWithIndex(self, work):
        return Lists(work(number, iter(each)) for number, each in enumerate(self.partitions))

    def mapPartitions(self, work):
        return Lists(map(work, self.partitions))

    def partitionBy(self, count, key):
        pairs = [pair for each in self.partitions for pair in each][::-1]
        return Lists([pair for pair in pairs if key(pair[0]) == number] for number in range(count))

    def treeReduce(self, merge, depth):
        return functools.reduce(merge, [result for each in self.partitions for result in each])


class Pair:
    """Used like `tests.support.Rig`. `around_call` is given each call to the daemon, to make or to break."""

    def __init__(self, folder, now=1.8e9, **settings):
        self.folder, self.now, self.batch, self.ledger = folder, now, 0, None
        self.settings = Settings(spark={"folder": folder / "job", "shards": 2}, **settings)
        self.around_call = lambda call: call()
        self.restart()

    def restart(self):
        if self.ledger:
            self.ledger.close()
        self.exchange = SparkCoordinator(self.settings, lambda: self.now)
        self.ledger = Ledger(self.folder / "state", self.settings, clock=lambda: self.now, rows=self.exchange)
        self.assessor = Assessor(self.ledger, self.settings, live=True)
        self.job = Job(Lists(), self.settings, lambda _, body: self.around_call(lambda: self._receive(body)))

    def _receive(self, body):
        call = JobRequest.model_validate_json(body)
        return self.exchange.receive(call, self.ledger, self.assessor.assessed_versions())[
            0
        ].model_dump_json()

    def send(self, kind, events):
        """One micro-batch of two tasks."""

        def read(plan):
            halves = events[: len(events) // 2], events[len(events) // 2 :]
            bodies = ("\n".join(map(json.dumps, half)).encode() for half in halves)
            batches = [
                Decoder(plan.settings, kind).decode_bodies([Body.of(body, True)], self.now) for body in bodies
            ]
            return Lists(ingest_task(plan, task, [batch]) for task, batch in enumerate(batches))

        self.job.take(read, self.batch)
        (self.job.checkpoint / "commits" / str(self.batch)).mkdir(parents=True)
        self.batch += 1

    def assess(self, wait=301, read=True):
        self.now += wait
        if read:
            self.job.read_through = self.now
        self.job.keep_up()
        assessment = self.assessor.assess(self.now, self.exchange.status)
        self.assessor.save(self.now)
        return assessment

    def rows(self, kind):
        files = self.folder / "job" / "rows" / "*" / "*" / f"{kind}.parquet"
        return self.ledger._session.value(f"SELECT count(*) FROM '{files}'")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.ledger.close()
