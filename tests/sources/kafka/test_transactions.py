"""Kafka transactions on the real broker: what counts, and what may settle meanwhile."""

import json
import threading
import time
from datetime import date, timedelta

from monitor.assessment.alerts.pipeline import assess_pipeline
from monitor.assessment.alerts.status import PipelineStatus
from monitor.events import FeedStatus
from monitor.sources.kafka import watermarks
from tests.support.product import eventually
from tests.support.topics import Reading, daemon_on, predictions, read_through


def test_only_committed_transactions_count_and_aborted_ones_leave_no_lag(topics, settings):
    def begin(ids):
        return topics.open_transaction(topics.predictions, predictions(ids))

    begin([0, 1]).commit_transaction(60)
    aborted, undecided = begin([2, 3]), begin([4])
    aborted.abort_transaction(60)  # its marker lies behind the open transaction
    with Reading(settings) as reading:
        eventually(lambda: reading.ids == [0, 1] and sum(reading.status.lag.values()) == 2)
        undecided.commit_transaction(60)
        begin([5]).abort_transaction(60)
        eventually(lambda: max(position.offset for position in reading.positions) == 6 + 4)
        assert reading.catch_up().ids == [0, 1, 4]
        assert not any(reading.status.lag.values())


def test_an_open_transaction_stops_the_marks_and_is_named_once_it_is_old(topics, settings, monkeypatch):
    with Reading(settings) as reading:
        reading.catch_up()
        producer = topics.open_transaction(topics.predictions, predictions([0]), partition=1)
        opened = time.time()
        topics.send(topics.predictions, predictions([1, 2]), partition=1)
        topics.send(topics.predictions, predictions([3]), partition=0)
        eventually(lambda: reading.ids == [3] and sum(reading.status.lag.values()) == 3)
        assert reading.status.waiting_for is None

        monkeypatch.setattr(watermarks, "OPEN_TRANSACTION_SECONDS", 0.5)
        reading.waits_for("transaction")
        assert reading.status.read_through < opened
        (alert,) = assess_pipeline(PipelineStatus(opened + 480, opened, {}, reading.status))
        assert alert.name == "ConsumerLagging"
        assert alert.summary.endswith(f"transaction that it left open on {topics.predictions} partition 1.")

        producer.abort_transaction(60)
        assert reading.catch_up().ids == [1, 2, 3]
        assert reading.status.waiting_for is None
        assert not any(reading.status.lag.values())


def test_time_moves_on_although_some_transaction_is_always_open(topics, settings):
    done, committed = threading.Event(), []
    producers = [topics.open_transaction(topics.predictions, predictions([id])) for id in (0, 1)]

    def take_turns():
        while not done.is_set():
            id = len(committed)
            producer = producers[id % 2]
            producer.commit_transaction(60)
            committed.append(id)
            producer.begin_transaction()
            topics.send(topics.predictions, predictions([id + 2]), 0, producer)

    (thread := threading.Thread(target=take_turns)).start()
    try:
        with Reading(settings) as reading:
            eventually(lambda: committed)
            for _ in range(3):
                before = list(committed)
                assert reading.catch_up().ids[: len(before)] == before
    finally:
        done.set()
        thread.join()


def test_events_behind_an_open_transaction_are_not_taken_for_non_events(topics, client):
    """A calibrated model, with half of its events hidden and a clock that the other half moves on."""
    days = [date(2023, 1, 1) + timedelta(days=id // 20) for id in range(6000)]
    scores = [json.dumps({"id": id, "time": str(day), "probability": 0.5}) for id, day in enumerate(days)]
    events = [
        json.dumps({"id": id, "time": str(days[id] + timedelta(days=3)), "outcome": 1})
        for id in range(0, len(days), 2)
    ]
    topics.send(topics.predictions, scores)
    producer = topics.open_transaction(topics.outcomes, events[:1], partition=1)
    topics.send(topics.outcomes, events[2::2], partition=1)
    topics.send(topics.outcomes, [*events[1::2], '{"model": "default", "time": "2024-06-01"}'], partition=0)

    def settled():
        (model,) = daemon.assessment()["models"]
        return [sum(stratum[key] or 0 for stratum in model["strata"]) for key in ("n", "events")]

    with daemon_on(topics, client, config='absent = "negative"') as daemon:
        eventually(lambda: daemon.assessment()["events"]["accepted"] == 6000 + 1500 + 1)
        time.sleep(2.5)  # two marks, after which the ticks would settle
        assert settled() == [0, 0]
        assert read_through(daemon) == 0
        assert sum(lag["records"] for lag in daemon.assessment()["kafka"]["lag"]) == 1500
        producer.commit_transaction(60)
        eventually(lambda: settled() == [6000, 3000])
        alerts = daemon.assessment()["models"][0]["alerts"]
        assert not [alert for alert in alerts if alert["severity"] == "critical"]


def test_a_lag_of_no_known_cause_names_its_longest_partition():
    feed = FeedStatus(lag={("predictions", 0): 5, ("outcomes", 2): 1200}, read_through=1)
    (alert,) = assess_pipeline(PipelineStatus(901, 1, {}, feed))
    assert alert.summary.endswith("1,205 records unread. The longest backlog is on outcomes partition 2.")
