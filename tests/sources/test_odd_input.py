"""Inputs that once crashed a reader, took sound events with them, or took the square of their size."""

import io
import json
import time
import zipfile

import pytest

from monitor.config import Settings, load_settings
from monitor.config.loading import parse_value
from monitor.errors import UsageError
from monitor.sources.tables.read import read_tables

HEADER, LINE = "time,probability,note\n", "2024-01-05,0.25,fine\n"
EVENT = {"id": 1, "Time": "2024-01-05", "probability": 0.25}


def counts(file, **input_settings):
    """The rows that are accepted, and those that are rejected."""
    batches = list(read_tables(file, None, Settings(input=input_settings), 1.8e9))
    rejected = sum(rejection.events for batch in batches for rejection in batch.rejections)
    return sum(len(batch.predictions) for batch in batches), rejected


def before_two_events(first):
    return "".join(json.dumps(event) + "\n" for event in (first, EVENT, EVENT))


NEIGHBOURS = {
    "a long cell": (HEADER + LINE.replace("fine", "x" * 200_000) + LINE, (2, 0)),
    "a long cell and a line break": (
        HEADER + LINE * 99 + LINE.replace("fine", f'"{"x" * 200_000}\n"'),
        (100, 0),
    ),
    "a long ragged row": (HEADER + LINE + "," * 200_000 + "x\n" + LINE, (2, 1)),
    "many blank lines first": ("\n" * 100 + HEADER + LINE, (1, 0)),
    "too many keys": (before_two_events(EVENT | dict.fromkeys(map("k{}".format, range(2000)))), (2, 1)),
    "a long key": (before_two_events(EVENT | {"k" * 1001: 1}), (2, 1)),
    "a key with a space": (before_two_events(EVENT | {" id": 2}), (3, 0)),
    "a field in another case": (before_two_events({key.lower(): EVENT[key] for key in EVENT}), (3, 0)),
    "a list first": (before_two_events([EVENT]), (2, 1)),
}


@pytest.mark.parametrize("case", NEIGHBOURS)
def test_an_odd_row_takes_no_other_with_it(save, case):
    content, expected = NEIGHBOURS[case]
    assert counts(save(content)) == expected


def test_a_feature_may_differ_from_a_field_in_case_alone(save):
    file = save(json.dumps({"Time": 17, "time": "2024-01-05", "probability": 0.25}))
    (batch,) = read_tables(file, None, Settings(), 1.8e9)
    assert [json.loads(row) for row in batch.features([0])] == [{"Time": 17}]


def deflate64():
    """A zip that claims the method which Windows uses for large files."""
    with zipfile.ZipFile(sink := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", HEADER + LINE)
        archive.infolist()[0].compress_type = 9
    return sink.getvalue()


REFUSALS = {
    "unpack it": deflate64(),
    "JSON array, but is damaged, cut short": json.dumps([EVENT, EVENT])[:-9],
    "name of over 1,000 characters": "x" * 1001 + "," + HEADER + "1," + LINE,
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause(save, cause):
    with pytest.raises(UsageError, match=cause):
        counts(save(REFUSALS[cause]))


@pytest.mark.parametrize("input_settings", [{"features": ["fixed:a"]}, {"features_in": "fixed:a"}])
def test_a_fixed_path_for_features(save, input_settings):
    assert counts(save(HEADER + LINE), **input_settings) == (1, 0)


def test_a_time_pattern_with_a_code_that_is_not_ascii(save):
    with pytest.raises(UsageError, match="is not a pattern"):
        counts(save(HEADER + LINE), time_format="%Y%年")


@pytest.mark.parametrize("key", ["*", "**", '"', "\\", "'", "#-1", "a b", "$"])
def test_any_key_may_hold_the_score_in_a_list_of_classes(save, key):
    events = ({"time": "2024-01-05", "results": [{key: p, "n": 7} for p in (0.25, q)]} for q in (0.75, 0.5))
    assert counts(save("\n".join(map(json.dumps, events))), probability=f"results[0].{key}") == (1, 1)


def test_a_long_run_of_accents_is_read_quickly(save):
    file = save(HEADER + LINE.replace("fine", "a" + "\u0315\u0300" * 100_000))
    start = time.process_time()
    assert counts(file) == (1, 0)
    assert time.process_time() - start < 5  # to order them would take half a minute


@pytest.mark.parametrize("value", ["[" * 9999, "[" + "1" * 9999 + "]"], ids=["deep", "long"])
def test_a_setting_too_deep_or_too_long_for_the_parser(save, value):
    with pytest.raises(UsageError, match="too long or too deep"):
        load_settings(save(f"thresholds = {value}"), {}, {})
    with pytest.raises(UsageError, match="thresholds in the options"):
        load_settings(None, {"thresholds": parse_value(value)}, {})
