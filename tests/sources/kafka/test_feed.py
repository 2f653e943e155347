"""The feed's rules, on the real broker, with each client."""

import threading
import time

import pytest

from monitor.errors import StoreError
from monitor.sources.kafka import poller
from tests.support.product import eventually
from tests.support.topics import CLIENTS, Reading, Topics, predictions, read_all


def test_every_codec_is_read_from_the_earliest_offset(topics, settings):
    for number, codec in enumerate(["none", "gzip", "snappy", "lz4", "zstd"]):
        events = predictions(range(100 * number, 100 * number + 100))
        topics.send(topics.predictions, events, producer=topics.producer(compression_type=codec))
    assert read_all(settings).ids == list(range(500))


def test_bad_records_are_rejected_alone_with_their_positions(topics, settings):
    topics.send(topics.predictions, [None, b'{"id": "secret', *predictions([7])], partition=1)
    reading = read_all(settings)
    rejections = [rejection for batch in reading.batches for rejection in batch.rejections]
    assert reading.ids == [7]
    assert sorted(rejection.position for rejection in rejections) == [
        f"{topics.predictions} partition 1 offset {offset}" for offset in (0, 1)
    ]
    assert len({rejection.reason for rejection in rejections}) == 2


def test_state_moves_between_the_clients_and_the_group_only_follows(topics, client):
    (other,) = set(CLIENTS) - {client}
    topics.send(topics.predictions, predictions(range(5)), partition=0)
    first = read_all(topics.settings(client))
    topics.send(topics.predictions, predictions(range(5, 8)), partition=0)
    with Reading(topics.settings(other), first.positions) as second:
        assert second.catch_up().ids == [5, 6, 7]
        eventually(lambda: topics.committed().get((topics.predictions, 0)) == 8)
    assert read_all(topics.settings(client), first.positions).ids == [5, 6, 7]


def test_an_idle_feed_reads_through_and_stores_nothing(topics, settings):
    topics.send(topics.predictions, predictions([1]), partition=0)
    with Reading(settings) as reading:
        stored = len(reading.catch_up().batches)
        assert len(reading.catch_up().catch_up().batches) == stored
        assert reading.status.waiting_for is None
        assert list(reading.status.lag.values()) == [0] * 4


def test_a_missing_topic_is_awaited_and_never_created(broker, client, caplog):
    topics = Topics(broker.address)
    with Reading(topics.settings(client)) as reading:
        reading.waits_for(f"the topics {topics.predictions}, {topics.outcomes}")
        topics.create(topics.predictions).send(topics.predictions, predictions([1]))
        eventually(lambda: reading.ids == [1])
        reading.waits_for(f"the topic {topics.outcomes}")
        assert reading.status.read_through is None
        assert f"Waiting for the topic {topics.outcomes}" in caplog.text
        topics.create(topics.outcomes)  # fails if it exists
        assert reading.catch_up().ids == [1]


def test_a_missing_broker_is_awaited_and_leaves_no_thread(client, nowhere, impatient):
    before = set(threading.enumerate())
    with Reading(Topics(nowhere).settings(client)) as reading:
        assert "refused" in reading.waits_for(f"the broker at {nowhere}: ").lower()
        assert reading.status.read_through is None
    assert not reading.batches
    eventually(lambda: set(threading.enumerate()) <= before)


def test_a_topic_recreated_between_runs_is_read_from_its_start(topics, settings, caplog):
    topics.send(topics.predictions, predictions(range(5)), partition=0)
    first = read_all(settings)
    topics.delete(topics.predictions)
    topics.create(topics.predictions, partitions=1).send(topics.predictions, predictions(range(10, 19)))
    second = read_all(settings, first.positions)
    assert second.ids == list(range(10, 19))
    assert read_all(settings, second.positions).ids == []
    assert caplog.text.count("was recreated") == 1


def test_a_topic_recreated_in_mid_poll_is_read_once(topics, settings, monkeypatch):
    def poll_across_both(client, ends):
        monkeypatch.setattr(poller, "poll_records", poll_records)
        poll_records(client, ends)
        topics.delete(topics.predictions)
        topics.create(topics.predictions).send(topics.predictions, predictions(range(6, 15)), partition=0)
        return poll_records(client, {(topics.predictions, 0): 9})

    poll_records = poller.poll_records
    topics.send(topics.predictions, predictions(range(5)), partition=0)
    with Reading(settings) as reading:
        reading.catch_up()
        monkeypatch.setattr(poller, "poll_records", poll_across_both)
        topics.send(topics.predictions, predictions([5]), partition=0)
        eventually(lambda: 6 in reading.ids)
        assert reading.catch_up().ids == [*range(5), *range(6, 15)]
        assert reading.lost == 1


def test_a_deleted_topic_is_not_brought_back(topics, settings):
    with Reading(settings) as reading:
        reading.catch_up()
        topics.delete(topics.outcomes)
        deleted = time.time()
        reading.waits_for(topics.outcomes)
        topics.send(topics.predictions, predictions([1]))
        eventually(lambda: reading.ids == [1])
        assert reading.status.read_through < deleted
        assert not topics.partitions(topics.outcomes)


def test_an_added_partition_is_read_before_time_moves_on(topics, settings):
    with Reading(settings) as reading:
        reading.catch_up()
        topics.widen(topics.predictions, 3)
        topics.send(topics.predictions, predictions([1, 2]), partition=2)
        assert reading.catch_up().ids == [1, 2]


def test_deleted_offsets_are_a_loud_gap_counted_once(topics, settings, caplog):
    topics.send(topics.predictions, predictions(range(5)), partition=0)
    topics.delete_before(topics.predictions, 0, 2)
    first = read_all(settings)
    assert (first.ids, first.lost) == ([2, 3, 4], 0)

    topics.send(topics.predictions, predictions(range(5, 10)), partition=0)
    topics.send(topics.predictions, predictions([10, 11]), partition=1)
    topics.delete_before(topics.predictions, 0, 8)
    topics.delete_before(topics.predictions, 1, 1)  # a partition that was idle until now
    second = read_all(settings, first.positions)
    assert (second.ids, second.lost) == ([8, 9, 11], 4)
    assert f"Lost 3 records of {topics.predictions} partition 0" in caplog.text
    assert read_all(settings, second.positions).lost == 0


def test_an_offset_beyond_the_end_is_read_again_from_the_start(topics, settings, caplog):
    topics.send(topics.predictions, predictions(range(5)), partition=0)
    ahead = [position._replace(offset=position.offset * 2) for position in read_all(settings).positions]
    with Reading(settings, ahead) as reading:
        eventually(lambda: reading.ids)
        assert reading.catch_up().ids == list(range(5))
        assert "rolled" in caplog.text


@pytest.mark.parametrize("fault", ["retention", "recreation"])
def test_a_full_store_bounds_what_is_held_and_what_is_lost_meanwhile_is_counted(topics, settings, fault):
    def full():
        raise StoreError("no space left")

    with Reading(settings) as reading:
        reading.catch_up().before_store = full
        events = predictions(range(700), features={"note": "x" * 200_000})
        topics.send(topics.predictions, events, 0, topics.producer(compression_type="none"))
        sent = time.time()
        assert "no space left" in reading.waits_for("the store")
        eventually(lambda: sum(reading.status.lag.values()) == 700)
        assert reading.status.read_through < sent
        if fault == "retention":
            topics.delete_before(topics.predictions, 0, 690)
        else:
            topics.delete(topics.predictions)
            topics.create(topics.predictions)
        reading.before_store = lambda: None
        reading.catch_up()
        assert reading.status.waiting_for is None
        assert reading.lost > 100
        assert len(set(reading.ids)) == len(reading.ids) == 700 - reading.lost


def test_any_other_failure_ends_the_run(settings):
    with pytest.raises(ZeroDivisionError), Reading(settings, before_store=lambda: 1 / 0) as reading:
        eventually(reading.run.done)


def test_fields_can_come_from_the_key_a_header_and_the_timestamp(topics, client):
    field_paths = {"id": "kafka:key", "model": "kafka:header:model", "time": "kafka:timestamp"}
    topic = {"name": topics.predictions, "holds": "predictions", "input": field_paths}
    record = {"key": "42", "headers": {"model": "sepsis"}, "timestamp": 1_700_000_000_000}
    topics.send(topics.predictions, [b'{"probability": 0.5}'], **record)
    (row,) = read_all(topics.settings(client, topics=[topic])).batches[-1].predictions.to_pylist()
    assert (row["id"], row["model"], row["time"]) == ("42", "sepsis", 1_700_000_000_000_000)


def test_a_missing_schema_registry_is_awaited(topics, client, nowhere):
    topic = {"name": topics.predictions, "holds": "both", "input": {"schema_registry": f"http://{nowhere}"}}
    topics.send(topics.predictions, [b"\0\0\0\0\1\2"])
    with Reading(topics.settings(client, topics=[topic])) as reading:
        reading.waits_for("the schema registry")
        assert sum(reading.status.lag.values()) == 1
        assert reading.status.read_through is None
