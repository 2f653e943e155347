"""The job under spark-submit, on two executors and a real Kafka, gives what the single daemon gives."""

import contextlib
import json
import os
import signal
import time
from datetime import datetime

import pytest

from tests.spark.cluster import Submitted
from tests.spark.parity import assert_agree, mixed_events
from tests.support.product import Daemon, eventually
from tests.support.topics import Topics, predictions

TOKEN = "a token of some length"


class Both:
    """A daemon that reads the topics, and one that Spark feeds from them."""

    def __init__(self, broker, folder, stack):
        self.job_folder = folder
        self.topics = topics = Topics(broker.address)
        topics.create(topics.predictions, partitions=3).create(topics.outcomes, partitions=2)
        config = f"""
            horizon = "30d"
            settle_pause = "1s"
            [kafka]
            brokers = "{broker.address}"
            topics = [
                {{name = "{topics.predictions}", holds = "predictions"}},
                {{name = "{topics.outcomes}", holds = "outcomes", input = {{id = "kafka:key"}}}},
            ]
        """
        spark = f'[spark]\nfolder = "{folder}"\nshards = 2\ninterval = "1s"'
        env = {"CDI_TOKEN": TOKEN, "CDI_ASSESS_EVERY": "1s"}
        self.single = stack.enter_context(Daemon(config=config, env=env))
        self.fed = stack.enter_context(Daemon(config=config + spark, env=env))
        self.job = Submitted(self.fed)

    def send(self, scores, labels):
        producer = self.topics.producer()
        for event in scores:
            producer.produce(self.topics.predictions, json.dumps(event))
        for event in labels:
            producer.produce(self.topics.outcomes, json.dumps(event | {"id": None}), event.get("id"))
        assert producer.flush(90) == 0

    def assessment(self, daemon):
        return json.loads(daemon.request("/v1/assessment", headers={"Authorization": f"Bearer {TOKEN}"})[1])

    def read_through(self, daemon):
        through = self.assessment(daemon)["kafka"]["read_through"]
        return datetime.fromisoformat(through).timestamp() if through else 0

    def lag(self, daemon):
        lags = self.assessment(daemon)["kafka"]["lag"]
        return {(lag["topic"], lag["partition"]): lag["records"] for lag in lags if lag["records"]}

    def agree(self):
        now = time.time()

        def has_read(daemon):
            if self.job.process.poll() is not None:
                pytest.fail("the job has ended")
            return self.read_through(daemon) > now + 2

        eventually(lambda: has_read(self.single) and has_read(self.fed), 300)
        eventually(lambda: not assert_agree(self.assessment(self.fed), self.assessment(self.single)), 120)


@pytest.fixture
def both(broker, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Both(broker, tmp_path / "job", stack)


def test_the_job_gives_the_single_daemons_assessment(both):
    def is_all_that_is_unread(*partition):
        lag = both.lag(both.fed)
        return list(lag) == [partition] and lag[partition] > 1 and lag == both.lag(both.single)

    scores, labels = mixed_events()
    both.send(scores[50:], labels[50:])
    both.topics.open_transaction(both.topics.predictions, predictions(range(9))).abort_transaction()
    with both.job:
        both.agree()
        assert len(both.job.executors()) == 2
        undecided = both.topics.open_transaction(both.topics.outcomes, ["{}"], partition=1)
        opened = time.time()
        both.send(scores[:50], labels[:50])  # late, for ticks that have settled
        eventually(lambda: is_all_that_is_unread(both.topics.outcomes, 1), 120)
        time.sleep(5)  # two rounds of the job's watch
        assert both.read_through(both.fed) < opened
        undecided.abort_transaction()
        both.agree()
        assert not both.lag(both.fed)
        assert both.assessment(both.fed)["events"]["accepted"] == len(scores) + len(labels) - 1
        assert both.fed.request("/v1/spark", b"{}", {"Content-Type": "application/json"})[0] == 401


@pytest.mark.skipif("not config.getoption('--spark-faults')", reason="takes minutes; give --spark-faults")
def test_it_still_does_after_an_executor_the_job_and_the_daemon_are_killed(both):
    scores, labels = mixed_events(100, 60)

    def in_the_midst_of(batch):
        both.send(scores[batch::4], labels[batch::4])
        planned, done = (both.job_folder / "checkpoint" / name for name in ("offsets", "commits"))
        eventually(lambda: len(list(planned.glob("[0-9]*"))) > len(list(done.glob("[0-9]*"))), 120)
        time.sleep(1)

    both.send(scores[::4], labels[::4])
    with both.job:
        both.agree()
        in_the_midst_of(1)
        os.kill(both.job.executors()[0], signal.SIGKILL)
        both.agree()
        assert "Lost executor" in both.job.log
        in_the_midst_of(2)
        both.job.kill()
        eventually(lambda: "Spark job" in json.dumps(both.assessment(both.fed)["alerts"]), 90)
        both.job.start()
        both.agree()
        in_the_midst_of(3)
        both.fed.kill()
        both.fed.start()
        both.agree()
        both.job.kill()
        both.job.start()  # with nothing new to read
        both.agree()
