"""Paths into the answers of model servers, which every source must read alike."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from monitor.config import Settings
from monitor.errors import UsageError
from monitor.sources.messages.decoder import Decoder, Messages
from monitor.sources.tables.read import read_tables

NOW = 1.8e9
TIME = "2026-03-01T12:00:00Z"


@pytest.fixture(params=["messages", "json lines", "csv", "arrow"])
def read(request, save):
    """The scores, the features and the reasons for rejection that one source makes of events."""

    def run(events, **input_settings):
        settings = Settings(input=input_settings)
        events = [{"id": number, "time": TIME} | event for number, event in enumerate(events)]
        if request.param == "messages":
            messages = Messages([json.dumps(event).encode() for event in events], str)
            batch = Decoder(settings, "predictions").decode(messages, NOW)
        else:
            batch = next(read_tables(table(events), None, settings, NOW))
        features = batch.features(np.arange(len(batch.predictions)))
        reasons = [each.reason for each in batch.rejections for _ in range(each.events)]
        return batch.predictions["probability"].to_pylist(), list(map(json.loads, features)), reasons

    def table(events):
        if request.param == "arrow":
            return pa.Table.from_pylist(events)
        if request.param == "csv":
            frame = pd.DataFrame(events).map(lambda cell: cell if isinstance(cell, str) else json.dumps(cell))
            return save(frame.to_csv(index=False))
        return save("\n".join(map(json.dumps, events)))

    return run


def v2(shape, data):
    return {"outputs": [{"name": "p", "shape": shape, "data": data}, {"name": "q", "shape": [1]}]}


ROW = [0.75, 0.25]
# For each path: an answer that holds one prediction, and one that holds a batch.
ANSWERS = {
    "v2": ("outputs[0].data[1]", v2([1, 2], ROW), v2([8, 2], ROW * 8)),
    "v2 vector": ("outputs[0].data[1]", v2([3], [0.5, 0.25, 0.25]), v2([3], [0.1, 0.25, 0.3])),
    "v2 column": ("outputs[0].data[1]", v2([2, 1], ROW), v2([2, 1], [0.1, 0.25])),
    "v2 nested": ("outputs[0].data[0][1]", v2([1, 2], [ROW]), v2([2, 2], [ROW, ROW[::-1]])),
    "v2 labels": ("outputs[0].data[1]", v2([1, 3], [0.9, 0.25, 0.8]), v2([2, 3], [0.9, 0.25, 0.8] * 2)),
    "v2 over grpc": (
        "outputs[0].contents.fp32Contents[0]",
        *({"outputs": [{"shape": [str(n), "1"], "contents": {"fp32Contents": [0.25] * n}}]} for n in (1, 3)),
    ),
    "v1": ("predictions[0][1]", {"predictions": [ROW]}, {"predictions": [ROW, ROW[::-1]]}),
    "v1 scores": ("predictions[0]", {"predictions": [0.25]}, {"predictions": [0.25, 0.5]}),
    "v1 classes": ("predictions[1]", {"predictions": ROW}, {"predictions": [0.5, 0.25]}),
    "v1 objects": ("predictions[0].p", *({"predictions": [{"p": 0.25}, {"p": p}]} for p in (0.75, 0.5))),
    "ndarray": ("data.ndarray[0][1]", *({"data": {"ndarray": [ROW] * n}} for n in (1, 2))),
    "tensor": (
        "data.tensor.values[1]",
        *({"data": {"tensor": {"shape": [n, 2], "values": ROW * n}}} for n in (1, 2)),
    ),
    "tftensor": (
        "t.floatVal[1]",
        *({"t": {"tensorShape": {"dim": [{"size": n}, {"size": 2}]}, "floatVal": ROW * n}} for n in (1, 2)),
    ),
    "predict_proba": ("proba[0][1]", {"proba": [ROW]}, {"proba": [ROW, ROW]}),
    "sigmoid": ("outputs[0][0]", {"outputs": [[0.25]]}, {"outputs": [[0.25], [0.75]]}),
    "in a string": (
        "out.data.predictions[0]",
        *({"out": {"data": json.dumps({"predictions": [0.25] * n})}} for n in (1, 2)),
    ),
}


@pytest.mark.parametrize("answer", ANSWERS)
def test_one_score_is_never_taken_out_of_a_batch(read, answer):
    path, single, batch = ANSWERS[answer]
    scores, _, reasons = read([batch, single, batch], probability=path)
    assert (scores, reasons) == ([0.25], ["batched_scores"] * 2)


@pytest.mark.parametrize(
    ("event", "input_settings"),
    [
        ({"risks": [0.1, 0.25, 0.3]}, {"probability": "risks[1]"}),
        ({"by_day": [[30, 0.1], [90, 0.25]]}, {"probability": "by_day[1][1]"}),
        ({"outputs": [[1], [0.75, 0.25]]}, {"probability": "outputs[1][1]"}),
        ({"predictions": [0.33, 0.25, 0.41]}, {"probability": "predictions[1]"}),
        ({"predictions": [75, 25]}, {"probability": "predictions[1]", "scale": "percent"}),
        ({"predictions": [0.1, 0.25]}, {"probability": "predictions[1]", "unbatched": True}),
    ],
)
def test_other_lists_are_no_batch(read, event, input_settings):
    assert read([event], **input_settings)[0] == [0.25]


def test_check_names_a_batch_as_the_cause(command, save):
    events = [{"id": n, "time": TIME} | v2([n, 2], ROW * n) for n in (1, 8, 8)]
    for some in (events, events[1:]):
        file = save("\n".join(map(json.dumps, some)))
        done = command("check", file, "--set", "input.probability=outputs[0].data[1]")
        said = " ".join((done.out + done.err).split())
        assert "and 1 more: probability: is one of a batch of scores" in said and "batched_scores" in said


def captured(request, answer):
    """A record as SageMaker's data capture writes it."""
    return {"captureData": {"endpointInput": {"data": request}, "endpointOutput": {"data": answer}}}


@pytest.mark.parametrize(
    ("chosen", "features"),
    [
        ({}, {"age": 70, "ward": "b"}),
        ({"features": ["age"]}, {"age": 70}),
        ({"ignore": ["age"]}, {"ward": "b"}),
    ],
)
def test_a_path_goes_on_into_json_in_a_string(read, chosen, features):
    request = json.dumps({"instances": [{"mrn": "m1", "age": 70, "ward": "b"}]})
    answers = [
        json.dumps({"result": {"score": 0.25}}),
        json.dumps({"result": json.dumps({"score": 0.5})}, indent=2),
        '{"result": {"score": 0.1',
        '{"result": ' + "[" * 9999 + "]" * 9999 + "}",
    ]
    assert read(
        [captured(request, answer) for answer in answers],
        id="captureData.endpointInput.data.instances[0].mrn",
        probability="captureData.endpointOutput.data.result.score",
        features_in="captureData.endpointInput.data.instances[0]",
        **chosen,
    ) == ([0.25, 0.5], [features] * 2, ["missing_field"] * 2)


def test_a_string_may_hold_a_list_or_the_features_themselves(read):
    input_settings = {
        "probability": "captureData.endpointOutput.data[1]",
        "features_in": "captureData.endpointInput.data",
    }
    assert read([captured('{"age": 70}', "[0.75, 0.25]")], **input_settings) == ([0.25], [{"age": 70}], [])


def test_a_path_that_leads_nowhere_in_a_table_is_still_refused(save):
    file = save(json.dumps({"time": TIME} | captured("1,2", '{"score": 0.25}')))
    with pytest.raises(UsageError, match="has no column"):
        list(
            read_tables(file, None, Settings(input={"probability": "captureData.endpointOutput.data.p"}), NOW)
        )
