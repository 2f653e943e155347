"""The published schemas, and the manual's table of rejections, agree with the code."""

import json
import re
from pathlib import Path
from typing import get_args

import pytest
from pydantic import ValidationError

from monitor.config import Settings
from monitor.ledger.intake.intake import INTAKE_REJECTIONS
from monitor.sources.messages.decoder import Decoder, Messages
from monitor.sources.rejections import RejectionReason
from monitor.sources.schemas import Heartbeat, Outcome, Prediction

TIME = {"time": "2026-03-01T12:00:00Z"}
PLAIN = {
    Prediction: TIME | {"id": "a", "probability": 0.25, "outcome": 1},
    Outcome: TIME | {"id": "a", "outcome": 1},
    Heartbeat: TIME | {"model": "m"},
}
TEXTS = [
    *(
        "a",
        " a ",
        "",
        " ",
        "\u2003",
        "a\nb",
        "a\x7f",
        "a=b",
        "ü",
        "{a}",
        '{"a": 1}',
        " {}",
        "[a]",
        "[1]",
        " [[]]",
    ),
    *("1e5", "1e+5", " 1.23E+15 ", "1.5e3", *Settings().input.missing, " NA ", "na"),
    *("x" * length for length in (200, 201, 512, 513)),
]
TIMES = ["2026-03-01", "2026-03-01T12:00:00", "1900-01-02", "1899-12-31", "0001-01-01T00:00:00Z", "soon"]
VALUES = {
    "id": [*TEXTS, 7, -7, 2**64, 10**40, {"a": 1}, None],
    "time": [*TIMES, None],
    "outcome_time": TIMES,
    "probability": [0, 1, 1e-318, 23, -0.1, None, float("nan")],
    "weight": [0, 1e-51, 1e-50, 2.5, 1e50, 1e51, -1, float("inf")],
    "outcome": [0, 1, 2, "censored", None],
    **dict.fromkeys(("model", "version", "outcome_type"), TEXTS),
    "segments": [
        *({text: "v"} for text in TEXTS),
        *({"s": value} for value in [*TEXTS, 1.5, 1e300, True, None, [1], {"a": 1}]),
        *({f"s{i}": "v" for i in range(count)} for count in (16, 17)),
    ],
    "features": [{}, {"": None, "a\0": ["\0", {"b": 10**40}]}],
}
# Values that a schema refuses and the readers take, as a further spelling of something else.
SPELLINGS = {(Heartbeat, "id"): ["", " ", "\u2003", " NA ", *Settings().input.missing]}


def fits(schema, event):
    try:
        return bool(schema.model_validate_json(json.dumps(event), strict=True))
    except ValidationError:
        return False


def accepted(schema, events):
    """Whether the readers take each event, as one of the schema's kind."""
    kind = "predictions" if schema is Prediction else "outcomes"
    decoder = Decoder(Settings(horizon="30d"), kind)
    for event in events:
        table = getattr(decoder.decode(Messages([json.dumps(event).encode()], str), 1.8e9), kind)
        yield len(table) == 1 and (table["id"].null_count == 1) == (schema is Heartbeat)


@pytest.mark.parametrize(
    ("schema", "field"), [(each, field) for each in PLAIN for field in each.model_fields]
)
def test_a_schema_allows_what_the_readers_accept(schema, field):
    values = [value for value in VALUES[field] if value not in SPELLINGS.get((schema, field), [])]
    events = [PLAIN[schema] | {field: value} for value in values]
    taken = accepted(schema, events)
    assert [event[field] for event in events if fits(schema, event) != next(taken)] == []


def test_the_json_schema_holds_the_rules_of_the_model():
    fields = Prediction.model_json_schema()["properties"]
    assert (fields["weight"]["minimum"], fields["weight"]["maximum"]) == (1e-50, 1e50)
    assert "max_weight" in fields["weight"]["description"]
    for field, rule in {"id": fields["id"]["anyOf"][0], "model": fields["model"]}.items():
        allowed = [
            t for t in TEXTS if len(t) <= rule["maxLength"] and not re.search(rule["not"]["pattern"], t)
        ]
        assert allowed == [text for text in TEXTS if fits(Prediction, PLAIN[Prediction] | {field: text})]


def test_the_table_of_rejections_has_every_reason_and_no_other():
    page = (Path(__file__).parents[2] / "docs/reference/events.md").read_text()
    table = page.partition("| Reason | Cause |")[2].partition("\n\n")[0]
    listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"(?m)^\|([^|]*)", table)))
    assert sorted(listed) == sorted([*get_args(RejectionReason), *INTAKE_REJECTIONS])
