"""Topics of a test's own on the real broker, a feed that stores in memory, and a daemon that reads them."""

import json
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from confluent_kafka import ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from monitor.config.settings import Settings
from monitor.sources.kafka.feed import KafkaFeed
from tests.support.product import Daemon, eventually

CLIENTS = ("kafka-python", "confluent-kafka")


def predictions(ids, **fields):
    event = {"time": "2024-03-01T12:00:00Z", "probability": 0.25, **fields}
    return [json.dumps({"id": str(id), **event}).encode() for id in ids]


def _done(futures):
    return [future.result() for future in futures.values()]


class Topics:
    """Names for a pair of topics and a group that no other test uses. It creates nothing by itself."""

    def __init__(self, address):
        self.address, self.group = address, uuid.uuid4().hex[:8]
        self.predictions, self.outcomes = f"predictions-{self.group}", f"outcomes-{self.group}"
        self._options = {"bootstrap.servers": address, "log_level": 0, "reconnect.backoff.max.ms": 200}
        self._admin = AdminClient(self._options)

    def kafka(self, client, **changes):
        topics = [
            {"name": self.predictions, "holds": "predictions"},
            {"name": self.outcomes, "holds": "outcomes"},
        ]
        return {"brokers": self.address, "client": client, "group": self.group, "topics": topics, **changes}

    def settings(self, client, **changes):
        return Settings.model_validate({"horizon": "30d", "kafka": self.kafka(client, **changes)})

    def partitions(self, topic):
        known = self._admin.list_topics(timeout=60).topics
        return len(known[topic].partitions) if topic in known else 0

    def _await_broker(self):
        """After a pause the broker is fenced for a moment, and the admin client does not ask again."""
        eventually(lambda: self._admin.list_topics(timeout=60).controller_id >= 0)

    def create(self, *topics, partitions=2):
        topics = topics or (self.predictions, self.outcomes)
        self._await_broker()
        _done(self._admin.create_topics([NewTopic(topic, partitions) for topic in topics]))
        eventually(lambda: all(map(self.partitions, topics)))
        return self

    def delete(self, topic):
        _done(self._admin.delete_topics([topic]))
        eventually(lambda: not self.partitions(topic))

    def widen(self, topic, partitions):
        self._await_broker()
        _done(self._admin.create_partitions([NewPartitions(topic, partitions)]))
        eventually(lambda: self.partitions(topic) == partitions)

    def delete_before(self, topic, partition, offset):
        """What retention does, at a moment of the test's choosing."""
        _done(self._admin.delete_records([TopicPartition(topic, partition, offset)]))

    def committed(self):
        (found,) = _done(self._admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(self.group)]))
        return {(at.topic, at.partition): at.offset for at in found.topic_partitions}

    def producer(self, **options):
        options = {name.replace("_", "."): value for name, value in options.items()}
        quick = {"enable.idempotence": True, "allow.auto.create.topics": False, "retry.backoff.ms": 20}
        return Producer(self._options | quick | options)

    def send(self, topic, values, partition=-1, producer=None, **record):
        producer = self.producer() if producer is None else producer
        outcomes = []
        for value in values:
            producer.produce(
                topic, value, partition=partition, on_delivery=lambda e, _: outcomes.append(e), **record
            )
        assert producer.flush(90) == 0
        assert not any(outcomes)

    def open_transaction(self, topic, values, partition=0, **record):
        """A new producer that has written the values, and has yet to commit or abort."""
        producer = self.producer(transactional_id=uuid.uuid4().hex, transaction_timeout_ms=900_000)
        producer.init_transactions(60)
        producer.begin_transaction()
        self.send(topic, values, partition, producer, **record)
        return producer


class Reading:
    """A running feed, in a `with` block. `before_store` may block or raise."""

    def __init__(self, settings, positions=(), before_store=lambda: None):
        self.batches, self.before_store = [], before_store
        self._positions = list(positions)
        self._feed = KafkaFeed(settings, positions, self._store)
        self._stop = threading.Event()

    def _store(self, batches):
        self.before_store()
        self.batches += batches

    def __enter__(self):
        self._thread = ThreadPoolExecutor(1)
        self.run = self._thread.submit(self._feed.run, self._stop)
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.shutdown()
        self.run.result()

    @property
    def status(self):
        if self.run.done():
            self.run.result()
        return self._feed.status

    def catch_up(self):
        now = time.time()
        eventually(lambda: (self.status.read_through or 0) >= now)
        return self

    def waits_for(self, words):
        return eventually(lambda: words in (reason := self.status.waiting_for or "") and reason)

    @property
    def ids(self):
        return sorted(int(id) for batch in self.batches for id in batch.predictions["id"].to_pylist())

    @property
    def lost(self):
        return sum(batch.lost for batch in self.batches)

    @property
    def positions(self):
        moves = self._positions + [position for batch in self.batches for position in batch.positions]
        return list({(move.topic, move.partition): move for move in moves}.values())


def read_all(settings, positions=()):
    with Reading(settings, positions) as reading:
        return reading.catch_up()


def daemon_on(topics, client, disk=None, config=""):
    config += f"""
        horizon = "30d"
        settle_pause = "0s"
        kafka.group = "{topics.group}"
        kafka.topics = [
            {{ name = "{topics.predictions}", holds = "predictions" }},
            {{ name = "{topics.outcomes}", holds = "outcomes" }},
        ]
    """
    return Daemon("--kafka", topics.address, config=config, env={"CDI_KAFKA__CLIENT": client}, disk=disk)


def read_through(daemon):
    through = daemon.assessment()["kafka"]["read_through"]
    return datetime.fromisoformat(through).timestamp() if through else 0
