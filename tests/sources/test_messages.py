import itertools
import json

import numpy as np
import pytest
from pydantic import ValidationError

from monitor.config.settings import Settings
from monitor.periods import DAY, HOUR
from monitor.sources.decode import Decoder, Messages
from monitor.sources.schemas import Heartbeat, Outcome, Prediction

NOW = 1.8e9
NOON = 1772366400_000000
GOOD = {"id": "a", "time": "2026-03-01T12:00:00Z", "probability": 0.25}


def decode(*events, holds="predictions", timezone="UTC", metadata=None, **form):
    values = [json.dumps(event).encode() if isinstance(event, dict) else event for event in events]
    decoder = Decoder(Settings(timezone=timezone, input=form), holds)
    return decoder.decode(Messages(values, str, **(metadata or {})), NOW)


def fits(schema, event):
    try:
        return bool(schema.model_validate(event))
    except ValidationError:
        return False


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


@pytest.mark.parametrize(
    "change",
    [{"probability": p} for p in (0, 1, 23, -0.1, None, float("nan"))]
    + [{"weight": w} for w in (0, 2.5, float("inf"))]
    + [{"id": key} for key in ("", "x" * 512, "x" * 513, "a\nb", {"a": 1}, 7)]
    + [{"model": "m" * n} for n in (200, 201)]
    + [{"segments": {f"s{i}": "v" for i in range(n)}} for n in (16, 17)]
    + [{"outcome": y} for y in (0, 1, 2, "censored")],
)
def test_the_published_schema_agrees(change):
    assert len(decode(GOOD | change).predictions) == fits(Prediction, GOOD | change)


@pytest.mark.parametrize(
    "event",
    [{"id": key, "outcome": y} for key in ("a", 7, "", "x" * 513, None) for y in (1, "censored", 2, None)]
    + [{"id": "a", "outcome": 0, field: "m" * n} for field in ("model", "outcome_type") for n in (200, 201)]
    + [{"model": "m"}, {"model": "m" * 201}, {"model": ""}, {}, {"model": "m", "time": None}]
    + [{"model": "m", "id": "a"}, {"model": "m", "outcome": 1}],
    ids=lambda event: str(event)[:40],
)
def test_the_published_schemas_of_outcomes_agree(event):
    event = {"time": GOOD["time"]} | event
    assert len(decode(event, holds="outcomes").outcomes) == (fits(Outcome, event) or fits(Heartbeat, event))
