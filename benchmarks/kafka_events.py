"""Simulated events for the Kafka benchmark: predictions of about 300 bytes, each with its outcome."""

import json

import numpy as np
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

PARTITIONS = 3
DAYS = 365
HEARTBEAT = json.dumps({"model": "readmission", "time": "2024-06-01T00:00:00Z"})  # matures every prediction


def messages(predictions, days=DAYS):
    """Each id, with its prediction and its outcome as JSON."""
    rng = np.random.default_rng(0)
    seconds = np.sort(rng.integers(days * 86400, size=predictions))
    times = np.datetime64("2023-01-01T00:00:00") + seconds
    scores = rng.beta(2, 8, predictions).round(5)
    columns = (
        np.datetime_as_string(times, timezone="UTC"),
        np.datetime_as_string(times + rng.integers(29 * 86400, size=predictions), timezone="UTC"),
        scores,
        (rng.random(predictions) < scores).astype(int),
        rng.normal(size=(predictions, 10)).round(3),
    )
    names = [f"feature{number}" for number in range(10)]
    for row, (time, later, score, outcome, features) in enumerate(
        zip(*(column.tolist() for column in columns), strict=True)
    ):
        id = f"enc-{row:08d}"
        prediction = {"model": "readmission", "version": "3", "id": id, "time": time, "probability": score}
        prediction["features"] = dict(zip(names, features, strict=True))
        yield id, json.dumps(prediction), json.dumps({"id": id, "time": later, "outcome": outcome})


def publish(address, messages):
    """Fill both topics, keyed by id so that they are co-partitioned."""
    options = {"bootstrap.servers": address, "linger.ms": 50, "log_level": 3, "enable.idempotence": True}
    admin = AdminClient(options)
    topics = [NewTopic(name, PARTITIONS) for name in ("predictions", "outcomes")]
    for created in admin.create_topics(topics).values():
        created.result()
    producer = Producer(options)
    for row, (id, prediction, outcome) in enumerate(messages):
        producer.produce("predictions", prediction, id)
        producer.produce("outcomes", outcome, id)
        if row % 20_000 == 0:
            producer.flush()
    producer.produce("outcomes", HEARTBEAT, "heartbeat")
    producer.flush()


def requests(messages, size):
    """The same as posts of `size` events each, by route."""
    for first in range(0, len(messages), size):
        _, predictions, outcomes = zip(*messages[first : first + size], strict=True)
        yield "predictions", "\n".join(predictions).encode()
        yield "outcomes", "\n".join(outcomes).encode()
    yield "outcomes", HEARTBEAT.encode()
