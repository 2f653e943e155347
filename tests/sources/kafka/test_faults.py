"""The real daemon under faults. Each ends in the assessment of a clean run, or in a loud, counted loss.

The long form: pytest tests/sources/kafka/test_faults.py --kills 50 --pause 60
"""

import json
import random
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta

from tests.support.disk import SmallDisk
from tests.support.product import eventually
from tests.support.topics import Topics, daemon_on, read_through

START = datetime.fromisoformat("2023-01-01T00:00:00Z")


class Traffic:
    """Simulated predictions over a year, each with its outcome, and a bad record in each burst."""

    def __init__(self, topics):
        self.topics, self.predictions, self.events, self.bad = topics, 0, 0, 0
        self._random = random.Random(0)

    def burst(self, size=1000, partition=-1):
        draw, predictions, outcomes = self._random.random, [], []
        for id in range(self.predictions, self.predictions + size):
            at, score = START + timedelta(days=364 * draw()), round(draw(), 3)
            event = {"id": id, "time": at.isoformat(), "probability": score, "features": {"x": draw()}}
            happened = int(draw() < score)
            predictions.append(json.dumps(event))
            outcomes.append(json.dumps({"id": id, "time": str(at + timedelta(days=3)), "outcome": happened}))
            self.events += happened
        self.topics.send(self.topics.predictions, [*predictions, "{"], partition)
        self.topics.send(self.topics.outcomes, outcomes)
        self.predictions, self.bad = self.predictions + size, self.bad + 1

    def mature(self):
        heartbeat = json.dumps({"model": "default", "time": "2024-06-01T00:00:00Z"})
        self.topics.send(self.topics.outcomes, [heartbeat])

    @contextmanager
    def flowing(self):
        def flow():
            while not done.wait(0.25):
                self.burst(250)

        done = threading.Event()
        with ThreadPoolExecutor(1) as thread:
            flowed = thread.submit(flow)
            try:
                yield
            finally:
                done.set()
            flowed.result()


def caught_up(daemon):
    now = time.time()
    eventually(lambda: read_through(daemon) >= now, seconds=180)


def findings(daemon, predictions):
    """What the daemon makes of the events, once this many have settled."""

    def settled():
        assessment = daemon.assessment()
        (model,) = assessment["models"]
        assert sum(stratum["n"] or 0 for stratum in model["strata"]) == predictions
        assert all(stratum["closed"] for stratum in model["strata"])
        events = {key: assessment["events"][key] for key in ("accepted", "rejected")}
        return {**events, **{key: model[key] for key in ("strata", "cdi", "forecast")}}

    caught_up(daemon)
    return eventually(settled, seconds=180)


def assert_as_a_clean_run(daemon, traffic, client):
    traffic.mature()
    found = findings(daemon, traffic.predictions)
    assert (found["accepted"], found["rejected"]) == (2 * traffic.predictions + 1, traffic.bad)
    assert sum(stratum["events"] for stratum in found["strata"]) == traffic.events
    assert lost(daemon) == 0
    with daemon_on(traffic.topics, client) as clean:
        assert found == findings(clean, traffic.predictions)


def lost(daemon):
    return sum(count["total"] for count in daemon.assessment()["events"]["counts"] if count["fate"] == "lost")


def test_kills_at_random_moments_change_nothing(topics, client, pytestconfig):
    traffic, moments = Traffic(topics), random.Random(client)
    traffic.burst(5000)
    with daemon_on(topics, client) as daemon:
        with traffic.flowing():
            for _ in range(pytestconfig.getoption("kills")):
                time.sleep(moments.uniform(0, 2))
                daemon.kill()
                daemon.start()
        assert_as_a_clean_run(daemon, traffic, client)


def test_a_daemon_outlasts_what_happens_to_its_broker(broker, client, pytestconfig):
    def waits_for(words):
        eventually(lambda: words in (daemon.assessment()["kafka"]["waiting_for"] or ""))
        assert f"Waiting for {words}" in daemon.log
        assert daemon.request("/readyz")[0] == daemon.request("/healthz")[0] == 200

    topics = Topics(broker.address)
    traffic = Traffic(topics)
    with daemon_on(topics, client) as daemon:
        waits_for("the topics")
        topics.create()
        with traffic.flowing():
            caught_up(daemon)
            broker.kill()
            try:
                waits_for(f"the broker at {broker.address}")
            finally:
                broker.start()
            caught_up(daemon)

            with broker.paused():
                since = time.time()
                time.sleep(pytestconfig.getoption("pause"))
                assert read_through(daemon) < since
            caught_up(daemon)
        topics.widen(topics.predictions, 3)
        traffic.burst(partition=2)
        assert_as_a_clean_run(daemon, traffic, client)
        with broker.paused():
            time.sleep(1)
            assert daemon.terminate() == 0
        traffic.burst(1)  # the next test needs the broker back


def test_a_full_disk_stops_the_reading_until_there_is_room(topics, client, tmp_path):
    def waits_for_the_store():
        disk.fill()  # again, since the store may have freed a file
        return "the store" in (daemon.assessment()["kafka"]["waiting_for"] or "")

    traffic = Traffic(topics)
    traffic.burst(5000)
    with SmallDisk(tmp_path) as disk, daemon_on(topics, client, disk) as daemon:
        with traffic.flowing():
            for restart in (False, True):
                caught_up(daemon)
                eventually(waits_for_the_store)
                assert "No space left" in daemon.log and daemon.request("/healthz")[0] == 200
                if restart:
                    daemon.kill()
                disk.free()
                if restart:
                    daemon.start()
        assert_as_a_clean_run(daemon, traffic, client)


def test_retention_overtaking_the_daemon_is_a_loud_counted_loss(topics, client):
    traffic = Traffic(topics)
    traffic.burst(partition=0)
    with daemon_on(topics, client) as daemon:
        caught_up(daemon)
        assert daemon.terminate() == 0
        traffic.burst(partition=0)
        topics.delete_before(topics.predictions, 0, 1001 + 300)
        traffic.mature()
        daemon.start()
        findings(daemon, 2000 - 300)
        assert lost(daemon) == 300
        assert f"Lost 300 records of {topics.predictions} partition 0" in daemon.log
        assert re.search(r"^cdi_\S*lost\S* 300(\.0)?$", daemon.metrics(), re.MULTILINE)
        assert daemon.assessment()["alerts"]
