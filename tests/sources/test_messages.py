import itertools
import json

import numpy as np
import pytest

from monitor.config.settings import Settings
from monitor.periods import DAY, HOUR
from monitor.sources.messages.decoder import Decoder, Messages

NOW = 1.8e9
NOON = 1772366400_000000
GOOD = {"id": "a", "time": "2026-03-01T12:00:00Z", "probability": 0.25}


def decode(*events, holds="predictions", timezone="UTC", metadata=None, **input_settings):
    values = [json.dumps(event).encode() if isinstance(event, dict) else event for event in events]
    decoder = Decoder(Settings(timezone=timezone, input=input_settings), holds)
    return decoder.decode(Messages(values, str, **(metadata or {})), NOW)


def test_one_instant_in_many_spellings():
    spellings = [
        *("2026-03-01T12:00:00Z", "2026-03-01T20:00:00+08:00", 1772366400, 1772366400000, "20260301130000"),
        *(
            "2026-03-01 13:00",
            "1 Mar 2026 1:00 PM",
            "2026-03-01T12:00:00.000000001Z",
            "2026/3/1 07:00:00 -0500",
        ),
    ]
    for times in [spellings, *([time] for time in spellings)]:
        batch = decode(*(GOOD | {"time": time} for time in times), timezone="Europe/Paris")
        assert batch.predictions["time"].to_pylist() == [NOON] * len(times)


def test_a_time_does_not_depend_on_its_neighbours():
    clocks = ("12", "12:30", "12:30:15", "12:30:15.5", "12:30:15.123456", "24", "12:60", "1", "12:30:15.")
    for parts in itertools.product(["2026-03-01"], "T ", clocks, ("", "Z", "+05", "-0230", "+23:00", "+24")):
        event = GOOD | {"time": "".join(parts)}
        assert decode(event).predictions == decode(event, GOOD | {"time": "?"}).predictions, parts


def test_a_bare_date_covers_its_local_day():
    batch = decode(
        {"id": 1, "time": "2026-03-29", "outcome": "yes"}, holds="outcomes", timezone="Europe/Paris"
    )
    (row,) = batch.outcomes.to_pylist()
    assert (row["time"] % DAY, row["until"] - row["time"]) == (23 * HOUR, 23 * HOUR - 1)


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (None, "empty_record"),
        (b'{"secret', "bad_json"),
        (b'{"id": "secret\xff"}', "bad_encoding"),
        (b'{"a":' + b"[" * 9999 + b"]" * 9999 + b"}", "too_deep"),
        (GOOD | {"note": "secret" * 50_000}, "too_large"),
        (GOOD | {"time": "2099-01-01"}, "future_time"),
        (GOOD | {"time": "1899-12-31"}, "bad_time"),
        (GOOD | {"time": "01-09-2018"}, "ambiguous_time"),
        (GOOD | {"outcome": "secret"}, "bad_outcome"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_event_is_rejected_alone(event, reason):
    batch = decode(event, GOOD | {"features": {"x": 7, "y": "NA"}})
    (rejection,) = batch.rejections
    assert (rejection.reason, rejection.position, len(batch.predictions)) == (reason, "0", 1)
    assert "secret" not in str(rejection)
    assert json.loads(batch.features(np.array([0]))[0]) == {"x": 7, "y": None}


@pytest.mark.parametrize(
    ("scale", "score", "read"),
    [
        *(("probability", score, 1) for score in (1.0000000000000002, 1.0000001192092896, "100.00001%")),
        *(("probability", score, 0) for score in (-2.2e-16, -1.1920929e-07)),
        *(("percent", score, 1) for score in (100.00000000000001, 100.00000762939453)),
        *(("probability", score, None) for score in (1.0001, -0.0001)),
        ("percent", 100.01, None),
    ],
)
def test_rounding_error_in_a_score_is_clipped(scale, score, read):
    batch = decode(GOOD | {"probability": score}, scale=scale)
    assert batch.predictions["probability"].to_pylist() == [read] * (read is not None)


@pytest.mark.parametrize(
    ("time_format", "count", "written"),
    [
        ("days since 1970-01-01", 20513, "2026-03-01"),
        ("days since 1970", -1, "1969-12-31"),
        ("days since 1960-01-01", "24166", "2026-03-01"),
        ("days since 1960-01-01", 24166 + 1 / 3, "2026-03-01 08:00"),
        ("days since 0001-01-01", 739675, "2026-03-01"),
        ("seconds since 1960-01-01", 2087985600, "2026-03-01 12:00"),
        ("milliseconds since 1960-01-01T00:00Z", 2087985600500, "2026-03-01T12:00:00.5Z"),
        ("hours since 2026-03-01 06:00+02:00", 24, "2026-03-02T04:00Z"),
        ("days since 1960-01-01", "2026-03-01", "2026-03-01"),
    ],
)
def test_a_time_counted_from_an_origin(time_format, count, written):
    def read(time, **input_settings):
        return decode(
            {"id": 1, "time": time, "outcome": 1}, holds="outcomes", timezone="Asia/Tokyo", **input_settings
        )

    (row,) = read(count, time_format=time_format).outcomes.to_pylist()
    assert [row] == read(written).outcomes.to_pylist()


def test_outcomes_may_count_time_in_a_unit_of_their_own():
    counted = decode(
        GOOD | {"time": 2087985600, "outcome": 1, "outcome_time": 24170},
        time_format="seconds since 1960",
        outcome_time_format="days since 1960",
    )
    assert counted.predictions == decode(GOOD | {"outcome": 1, "outcome_time": "2026-03-05"}).predictions


def test_ids_keep_their_digits():
    batch = decode(*(GOOD | {"id": key} for key in (2**53, 2**53 + 1, 42, "42", 42.0)))
    assert batch.predictions["id"].to_pylist() == [str(2**53), str(2**53 + 1), "42", "42", "42"]


def test_mapping():
    batch = decode(
        {"outputs": [{"data": [77, 23]}], "inputs": [1.5, 2], "meta": {"site": "north"}},
        metadata={"keys": [b"k"], "headers": [[("v", b"3")]], "timestamps": [NOON // 1000]},
        id="kafka:key",
        time="kafka:timestamp",
        version="kafka:header:v",
        model="fixed:m",
        probability="outputs[0].data[1]",
        scale="percent",
        features_in="inputs",
        ignore=["1"],
        segments=["meta.site"],
    )
    row = list(batch.predictions.to_pylist()[0].values())
    assert row[:7] == ["m", "3", "k", NOON, 0.23, 1, ["meta.site=north"]]
    assert json.loads(batch.features(np.array([0]))[0]) == {"0": 1.5}


def test_both_kinds_and_a_heartbeat_on_one_topic():
    time = {"time": GOOD["time"]}
    batch = decode(GOOD, time | {"id": "a", "outcome": "censored"}, time | {"model": "m"}, time, holds="both")
    assert (len(batch.predictions), batch.outcomes["outcome"].to_pylist()) == (1, [2, None])
    assert [(r.kind, r.reason) for r in batch.rejections] == [("outcomes", "missing_field")]
