"""Avro from the real broker, with a mock registry."""

import json

from monitor.config import Settings
from tests.support.schema_registry import MockRegistry, avro, framed, record
from tests.support.topics import Reading, read_all

SCORE = record(
    "Score",
    time={"type": "long", "logicalType": "timestamp-millis"},
    probability="double",
    features=record("Features", age="int", name="string"),
)
EVENT = {"time": 1709294400000, "probability": 0.25, "features": {"age": 71, "name": "Smith"}}
BODY = avro(SCORE, EVENT)


def keyed_settings(topics, client, registry):
    topic = {"name": topics.predictions, "holds": "predictions", "input": {"id": "kafka:key"}}
    kafka = topics.kafka(client, topics=[topic])
    return Settings(horizon="1d", kafka=kafka, input=registry.input | {"features": ["age"]})


def test_every_framing_is_read_once_the_registry_is_back(topics, client, caplog):
    with MockRegistry() as registry:
        key, as_json = registry.register('"string"'), registry.register("{}", schemaType="JSON")
        score = registry.register(SCORE)
        headers = {
            "__value_schema_id": b"\1" + registry.versions[-1].guid.bytes,
            "__key_schema_id": framed(key),
        }
        producer = topics.producer()
        for value, fields in [
            (framed(score, BODY), {"key": framed(key, avro("string", "1"))}),
            (BODY, {"key": avro("string", "2"), "headers": headers}),
            (framed(2**31, BODY), {"key": "junk"}),
            (framed(9, BODY), {"key": "unknown"}),
            (framed(score, BODY[:-3]), {"key": "cut"}),
            (framed(as_json, json.dumps(EVENT).encode()), {"key": "3"}),
        ]:
            topics.send(topics.predictions, [value], 0, producer, **fields)
        registry.failure = lambda path: 503
        with Reading(keyed_settings(topics, client, registry)) as reading:
            assert "hunter2" not in reading.waits_for("the schema registry") + caplog.text
            registry.failure = lambda path: None
            assert reading.catch_up().ids == [1, 2, 3]
    batch = reading.batches[-1]
    assert [json.loads(text) for text in batch.features([0, 1, 2])] == [{"age": 71}] * 3
    assert [(each.reason, each.position.split()[-1]) for each in batch.rejections] == [
        ("bad_avro", offset) for offset in "234"
    ]


def test_keys_and_values_are_read_by_the_schemas_of_their_topics_context(topics, client):
    with MockRegistry() as registry:
        registry.register('"long"'), registry.register(record("Other", text="string"))
        key = registry.register('"string"', f":.lab:{topics.predictions}-key")
        score = registry.register(SCORE, f":.lab:{topics.predictions}-value")
        topics.send(topics.predictions, [framed(score, BODY)], key=framed(key, avro("string", "7")))
        assert read_all(keyed_settings(topics, client, registry)).ids == [7]
