"""Avro and its registry: only an outage waits, and a bad record or schema is rejected alone."""

import itertools
import json
import random
import subprocess
import sys
import time
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from monitor.config import Settings
from monitor.config.input import InputSettings
from monitor.sources.messages.avro import AvroConverter
from monitor.sources.messages.decoder import Decoder, Messages
from monitor.sources.messages.schema_registry import Unavailable
from monitor.sources.rejections import RowErrors
from tests.support.schema_registry import MockRegistry, avro, framed, record

SCORE = record("Score", id="string", time="long", probability="double")
EVENT = {"id": "a", "time": 1709294400000, "probability": 0.25}
BODY = avro(SCORE, EVENT)


@pytest.fixture
def registry():
    with MockRegistry() as running:
        yield running


def read(registry, values, frames=None, **subject):
    """Each record as its JSON value, or as its rejection."""
    row_errors = RowErrors(len(values))
    reader = AvroConverter(InputSettings(**registry.input))
    texts = reader.to_json(values, frames or [None] * len(values), row_errors, **subject)
    refused = {int(each.position): each for each in row_errors.rejections("predictions", str)}
    return [json.loads(text) if row_errors.valid[row] else refused.get(row) for row, text in enumerate(texts)]


def decode(registry, values, **input):
    decoder = Decoder(Settings(horizon="1d", input=registry.input | input), "predictions")
    return decoder.decode(Messages(values, str), time.time())


def score_with(extra, **attributes):
    return SCORE | {"fields": [*SCORE["fields"], {"name": "extra", "type": extra, **attributes}]}


def logical(kind, name, /, **attributes):
    return {"type": kind, "logicalType": name, **attributes}


def array(items):
    return {"type": "array", "items": items}


@pytest.mark.parametrize(
    ("schema", "extra", "value"),
    [
        (score_with("string", default=None), avro("string", "x"), "x"),
        (score_with("int", default="0", aliases="old"), avro("int", 3), 3),
        (score_with(array("int"), default=None), b"\0", []),
        (score_with({"type": {"type": "int"}}), avro("int", 3), 3),
        (score_with({"type": "enum", "name": "E", "symbols": ["a", "n/a"], "default": "b"}), b"\2", "n/a"),
        (score_with(logical("bytes", "decimal")), avro("bytes", b"\1"), "out of range"),
        (score_with(logical("int", "of-our-own")), avro("int", 3), 3),
    ],
)
def test_a_schema_is_read_whatever_it_holds_besides_its_layout(registry, schema, extra, value):
    assert read(registry, [framed(registry.register(schema), BODY + extra)]) == [EVENT | {"extra": value}]


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        (logical("long", "timestamp-micros"), datetime(2024, 3, 1, tzinfo=UTC), "2024-03-01T00:00:00+00:00"),
        (logical("int", "date"), date(2024, 3, 1), "2024-03-01"),
        (logical("bytes", "decimal", precision=4, scale=3), Decimal("0.125"), "0.125"),
        (logical("fixed", "decimal", name="D", size=4, precision=4, scale=1), Decimal("-1.5"), "-1.5"),
        (logical("string", "uuid"), "A" * 32, str(uuid.UUID("a" * 32))),
        ({"type": "fixed", "name": "F", "size": 2}, b"\1\xff", "01ff"),
        ({"type": "map", "values": ["null", array("null")]}, {"a": [None] * 3}, {"a": [None] * 3}),
    ],
)
def test_types_that_json_lacks_become_text(registry, kind, value, text):
    body = avro(score_with(kind), EVENT | {"extra": value})
    assert read(registry, [framed(registry.register(score_with(kind)), body)]) == [EVENT | {"extra": text}]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (logical("long", "timestamp-millis"), 2**63 - 1),
        (logical("long", "timestamp-millis"), 1709294400000000),
        (logical("long", "local-timestamp-micros"), -(2**63)),
        (logical("int", "date"), 2**31 - 1),
        (logical("int", "time-millis"), 86_400_000),
        (logical("string", "uuid"), ""),
    ],
)
def test_a_value_outside_its_logical_type_costs_the_event_only_if_it_is_mapped(registry, kind, value):
    values = [framed(registry.register(score_with(kind)), BODY + avro(kind["type"], value))]
    assert decode(registry, values).predictions["id"].to_pylist() == ["a"]
    (rejection,) = decode(registry, values, time="extra").rejections
    assert rejection.reason == ("missing_field" if value == "" else "bad_time")


def test_references_may_be_soft_deleted_shared_and_the_branches_of_a_union(registry):
    registry.register(record("lab.Code", code="int"), "a/b", deleted=True)
    registry.register(record("lab.Left", left="Code"), "left", ["a/b"])
    registry.register(record("Right", right="lab.Code"), "right", ["a/b", "union"])
    number = registry.register(["lab.Left", "Right"], "other", ["left", "right"])
    registry.register('"int"', "union", ["right"])  # a cycle
    assert read(registry, [framed(number, b"\0\2"), framed(number, b"\2\4")]) == [
        {"left": {"code": 1}},
        {"right": {"code": 2}},
    ]


@pytest.mark.parametrize("names_subjects", [True, False])
def test_ids_and_references_are_looked_up_in_the_subjects_context(registry, names_subjects):
    registry.names_subjects = names_subjects
    for context, topic, field in [("", "other", "wrong"), (":.lab:", "scores", "right")]:
        registry.register(record("Part", **{field: "int"}), f"{context}part")
        assert registry.register(record("Whole", **{field: "Part"}), f"{context}{topic}-value", ["part"]) == 2
    by_guid = b"\1" + registry.versions[-1].guid.bytes
    found = read(registry, [framed(2, b"\2"), b"\2"], [None, by_guid], subject="scores-value")
    assert found == [{"right": {"right": 1}}] * 2
    assert read(registry, [framed(2, b"\2")], subject="unknown-value") == [{"wrong": {"wrong": 1}}]


@pytest.mark.parametrize(
    ("bad", "advice"),
    [
        (lambda registry: framed(2**31), "no valid schema id"),
        (lambda registry: framed(2**32 - 1), "no valid schema id"),
        (lambda registry: b"\0\0", "no valid schema id"),
        (lambda registry: framed(99), "registry lacks"),
        (lambda registry: framed(registry.register('"Gone"', references=["gone"])), "registry lacks"),
        (lambda registry: framed(registry.register("{")), "not valid Avro"),
        (lambda registry: framed(registry.register("[" * 100_000)), "not valid Avro"),
        (lambda registry: framed(registry.register(record("R", a="Unknown"))), "not valid Avro"),
        (lambda registry: framed(registry.register("message M {}", schemaType="PROTOBUF")), "neither Avro"),
        (lambda registry: framed(1, BODY[:-1]), "does not fit"),
        (lambda registry: framed(1, BODY + b"\0"), "does not fit"),
    ],
)
def test_a_record_with_no_usable_schema_is_rejected_alone(registry, bad, advice):
    good = framed(registry.register(SCORE), BODY)
    rejection, event = read(registry, [bad(registry), good])
    assert event == EVENT
    assert rejection.reason == "bad_avro" and advice in rejection.advice


@pytest.mark.parametrize("status", [400, 40301, 404, 42201, 500])
def test_an_error_is_an_outage_unless_the_registry_answers_for_the_rest(registry, status):
    values = [framed(registry.register(SCORE), BODY) for _ in range(2)]
    registry.failure = lambda path: status if path == "/schemas/ids/1" else None
    rejection, event = read(registry, values)
    assert event == EVENT and f"HTTP status {str(status)[:3]}" in rejection.advice
    registry.failure = lambda path: status
    with pytest.raises(Unavailable, match=str(status)[:3]):
        read(registry, values)


@pytest.mark.parametrize("status", [401, 429, 502, 503])
def test_an_outage_that_hits_only_a_reference_rejects_nothing(registry, status):
    registry.register(SCORE, "score")
    value = framed(registry.register('"Score"', references=["score"]), BODY)
    registry.failure = lambda path: status if "versions" in path else None
    with pytest.raises(Unavailable):
        read(registry, [value])


@pytest.mark.parametrize("statuses", [[500, None], [500] * 4 + [None] * 9])
def test_errors_that_come_and_go_reject_nothing(registry, statuses):
    turns = itertools.cycle(statuses)
    registry.failure = lambda path: next(turns)
    assert read(registry, [framed(registry.register(SCORE), BODY)]) == [EVENT]


def test_a_flood_of_junk_ids_costs_few_requests_and_no_good_record(registry):
    draw = random.Random(0).randbytes
    batch = decode(
        registry, [*(b"\0" + draw(20) for _ in range(5000)), framed(registry.register(SCORE), BODY)]
    )
    assert len(batch.predictions) == 1
    assert sum(rejection.events for rejection in batch.rejections) == 5000
    assert len(registry.requests) <= 201


def test_a_wide_record_of_nulls_is_read(registry):
    names = [
        f"merchant_category_{number}_amount_standard_deviation_over_the_last_30_days"
        for number in range(2000)
    ]
    number = registry.register(record("Wide", **dict.fromkeys(names, ("null", "double"))))
    assert read(registry, [framed(number, bytes(2000))]) == [dict.fromkeys(names)]


_UNDER_A_CAP = """
import json, resource, sys
from monitor.config.input import InputSettings
from monitor.sources.messages.avro import AvroConverter
from monitor.sources.rejections import RowErrors

input, cases = json.load(sys.stdin)
converter = AvroConverter(InputSettings(**input))
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 2**27,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
for value in cases:
    converter.to_json([bytes.fromhex(value)] * 20, [None] * 20, row_errors := RowErrors(20))
    print(*[rejection.reason for rejection in row_errors.rejections("predictions", str)] or ["read"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_records_made_to_take_memory_or_time_are_rejected_under_a_cap(registry):
    def count(number):
        return avro("long", number)

    doubling = record("L0", a="null")
    for level in range(1, 31):
        doubling = record(f"L{level}", a=doubling, b=f"L{level - 1}")
    long_name = "a" * 100_000
    cases = [
        (array("null"), count(10**9) + b"\0", "bad_avro"),
        (array({"type": "null"}), count(9 * 10**6) + b"\0", "too_large"),
        (array(record("Empty")), count(9 * 10**6) + b"\0", "too_large"),
        (doubling, b"", "too_large"),
        (record("R") | {"fields": [{"name": "a", "type": "null"}] * 1000}, b"", "too_large"),
        (
            array({"type": "enum", "name": "E", "symbols": [long_name]}),
            count(10**5) + bytes(10**5 + 1),
            "too_large",
        ),
        (array(record("R", **{long_name: "int"})), count(10**5) + bytes(10**5 + 1), "too_large"),
        (record("R", next=["null", "R"]), b"\2" * 200_000 + b"\0", "too_deep"),
        (record("R", next="R"), b"", "too_deep"),
        (array("int"), count(2**60), "bad_avro"),
        ({"type": "bytes"}, count(2**40), "bad_avro"),
        (logical("bytes", "decimal", precision=9), avro("bytes", b"\1" * 250_000), "read"),
        (SCORE, BODY, "read"),
    ]
    values = [framed(registry.register(schema), body).hex() for schema, body, _ in cases]
    command, given = [sys.executable, "-c", _UNDER_A_CAP], json.dumps([registry.input, values])
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    assert done.stdout.split() == [result for _, _, result in cases], done.stderr


def test_random_records_read_as_written_and_damaged_ones_cost_no_other(registry):
    rng, names = random.Random(0), (f"n{number}" for number in itertools.count())

    def example(depth):
        """A type, and a value of it."""
        choices = [("null", None), ("boolean", True), ("long", rng.getrandbits(60)), ("double", rng.random())]
        choices += [("string", 'é"\0'), ({"type": "enum", "name": next(names), "symbols": ["a", "b"]}, "b")]
        if not depth or rng.random() < 0.3:
            return rng.choice(choices)
        (kind, value), (other, second) = example(depth - 1), example(depth - 1)
        pair = record(next(names), a=kind, b=other), {"a": value, "b": second}
        nested = [(array(kind), [value] * 3), ({"type": "map", "values": kind}, {"k": value})]
        return rng.choice([pair, (["null", pair[0]], pair[1]), *nested])

    values, expected, damaged = [], [], []
    for kind, value in (example(4) for _ in range(100)):
        number, body = registry.register(score_with(kind)), avro(score_with(kind), EVENT | {"extra": value})
        values.append(framed(number, body))
        expected.append(EVENT | {"extra": value})
        for at in rng.choices(range(len(body)), k=30):
            damaged.append(framed(number, body[:at] + rng.randbytes(rng.randrange(6)) + body[at + 1 :]))
    assert read(registry, values) == expected
    batch = decode(registry, damaged + values)
    assert len(batch.predictions) + sum(each.events for each in batch.rejections) == len(damaged + values)
    assert batch.predictions["id"].to_pylist()[-100:] == ["a"] * 100
