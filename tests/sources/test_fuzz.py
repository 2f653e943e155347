"""Whatever the readers are given, they give events, rejections or a UsageError, and a bad event falls alone.

The suite tries a few seeded examples. For a long search, set FUZZ_EXAMPLES to some thousands.
"""

import contextlib
import gzip
import io
import json
import lzma
import os
import re
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from monitor.config import Settings, load_settings
from monitor.config.input import InputSettings
from monitor.config.kafka import KafkaSettings
from monitor.config.loading import parse_value
from monitor.errors import UsageError
from monitor.sources.messages.decoder import Body, Decoder, Messages
from monitor.sources.parsing.paths import values_at_steps
from monitor.sources.parsing.times import read_times
from monitor.sources.tables.read import read_reference, read_tables

NOW = 1.8e9
fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 25)),
    derandomize="FUZZ_EXAMPLES" not in os.environ,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def made_of(*pieces, most=6):
    """Text from pieces that mean something to a reader, with any character among them."""
    piece = st.one_of(st.sampled_from(pieces), st.sampled_from(pieces), st.characters(codec="utf-8"))
    return st.lists(piece, max_size=most).map("".join)


@st.composite
def damaged(draw, originals, splinters):
    """An original with a few runs of its bytes replaced."""
    data = draw(originals)
    data = data.encode() if isinstance(data, str) else data
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(data)))
        new = draw(splinters.map(str.encode) | st.binary(max_size=2))
        data = data[:at] + new + data[at + draw(st.sampled_from([0, 0, 1, 3, 20])) :]
    return data


SIGNS = (*"\"'\\,;\t| \n\r\0\x1a{}[]:.-+%$*#/~=\ufeff\xa0²٣", "\\u0000", "\\ud800", '""')
NUMBERS = (
    "0",
    "1",
    "-1",
    "0.5",
    "0,5",
    "1e400",
    "-1e308",
    "1e-400",
    "9" * 25,
    "nan",
    "inf",
    "NA",
    "1.0",
    "0x1",
)
TIMES = (
    *("2024-01-05", "2024-02-30", "0001-01-01", "9999-12-31", "1900-01-01", "01/02/2024", "13.1.24", "5 Jan"),
    *(
        "2024",
        "T",
        " ",
        "12:30",
        ":59",
        ".123456789",
        "Z",
        "+23:59",
        "-0800",
        " PM",
        "20240105",
        "1700000000",
    ),
)
KEYS = ("id", "time", "probability", "outcome", "outcome_time", "model", "weight", "segments", "features")
STEPS = ("a", "b", "0", "1", "data", "shape", "predictions")

texts = made_of(*SIGNS, *NUMBERS, *TIMES, most=3) | st.sampled_from([*NUMBERS, *TIMES])
keys = st.sampled_from(STEPS) | made_of(*SIGNS, *KEYS, most=2)
documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3) | inner.map(json.dumps)
    ),
    max_leaves=8,
)
field_paths = made_of(
    *STEPS, *KEYS, ".", ".", "[0]", "[1]", "[-1]", *SIGNS, "fixed:", "kafka:key"
) | st.lists(st.sampled_from([*STEPS, "features"]), min_size=1, max_size=4).map(".".join)
time_formats = made_of(*(f"%{code}" for code in "YmdHMSfzZjyIpbcUn%"), "-", " ") | st.sampled_from(
    ["excel", "epoch_ns", "days since 1960", "hours since 9999-12-31T23:00-23:59", "seconds since 0001-01-01"]
)
zones = st.sampled_from(["UTC", "America/Sao_Paulo", "Pacific/Apia"])
reading = st.fixed_dictionaries(
    {},
    optional={
        "scale": st.sampled_from(["percent", "logit"]),
        "decimal": st.just(","),
        "date_order": st.just("dmy"),
        "features_in": st.just("."),
        "segments": st.just(["a", "features.b"]),
        "ignore": st.just(["a.b"]),
    },
)
GOOD = {"id": "good", "time": "2024-01-05T12:00:00Z", "probability": 0.25, "outcome": 1, "features": {"a": 1}}
events = st.dictionaries(st.sampled_from([*KEYS, *STEPS]) | keys, documents, max_size=3).map(
    lambda changes: GOOD | {"id": "other"} | changes
)
records = damaged(events.map(json.dumps), made_of(*SIGNS, *NUMBERS, most=2))


def rows_of(batch):
    """The events of a batch, each prediction with its features."""
    rows = batch.predictions.to_pylist()
    for row, text in zip(rows, batch.features(np.arange(len(rows))), strict=True):
        row["features"] = json.loads(text, parse_constant=str)
        assert isinstance(row["features"], dict) and 0 <= row["probability"] <= 1
    return rows + batch.outcomes.to_pylist()


def from_messages(values, chosen, holds="both"):
    batch = Decoder(chosen, holds).decode(Messages(values, str), NOW)
    rows = rows_of(batch)
    assert len(rows) + sum(each.events for each in batch.rejections) == len(values)
    return rows


@contextlib.contextmanager
def saved(content):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "file")).write_bytes(content)
        yield file


def from_file(content, chosen):
    with saved(content) as file:
        return [row for batch in read_tables(file, None, chosen, NOW) for row in rows_of(batch)]


@fuzz
@given(records, reading)
def test_a_message_is_read_as_if_it_were_alone(record, input_settings):
    chosen, good = Settings(input=input_settings), json.dumps(GOOD).encode()
    (neighbour,), alone = (from_messages([each], chosen) for each in (good, record))
    together = from_messages([good, record, good], chosen)
    assert sorted(together, key=repr) == sorted([neighbour, neighbour, *alone], key=repr)
    for lines in (True, False):
        Decoder(chosen, "outcomes").decode_bodies([Body.of(b"[" * (not lines) + record + b"]", lines)], NOW)


@fuzz
@given(records, st.integers(0, 2))
def test_a_line_of_json_takes_no_other_with_it(record, position):
    lines = [json.dumps(GOOD).encode()] * 3
    (alone,) = from_file(lines[0], Settings())
    lines.insert(position, record)
    try:
        rows = from_file(b"\n".join(lines), Settings())
    except UsageError as error:
        assert "ambiguous" in str(error)
    else:
        assert rows.count(alone) >= 3


HEADER, LINE = "id,time,probability,outcome,a,b", "good,2024-01-05,0.25,1,7,north"
lines_of_cells = st.lists(st.tuples(st.integers(0, 6), texts | documents.map(json.dumps)), max_size=2).map(
    lambda changes: ",".join(dict([*enumerate(LINE.replace("good", "other").split(",")), *changes]).values())
)


@fuzz
@given(damaged(lines_of_cells, made_of(*SIGNS, most=2)), st.integers(1, 4))
def test_a_row_of_csv_takes_no_other_with_it(row, position):
    lines = [HEADER.encode(), *[LINE.encode()] * 3]
    (alone,) = from_file(b"\n".join(lines[:2]), Settings())
    lines.insert(position, row)
    try:
        rows = from_file(b"\n".join(lines), Settings())
    except UsageError as error:
        assert re.search("ambiguous|quote|is not utf-8", str(error))
    else:
        assert rows.count(alone) >= 3


TABLES = [
    "\n".join([HEADER, LINE, LINE]),
    'Export\n\nTime;Probability;a\n13.01.2024;0,25;"1.234,5"\n14.01.2024;0,5;"two\nlines"\n',
    '"time" "probability" "features"\n"1" 2024-01-05 0.25 "{""a"": [1]}"\n',
    json.dumps([GOOD, GOOD]),
    json.dumps({"time": 1700000000, "probability": "25%", "a": {"b": [1]}, "segments": {"s": "t"}}),
]


def packed(text):
    """The ways in which a file may hold the text's table."""
    with zipfile.ZipFile(zipped := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("table.csv"), text)
    data = text.encode()
    return [
        zipped.getvalue(),
        gzip.compress(data, mtime=0),
        lzma.compress(data),
        pa.compress(data, "zstd", True),
    ]


@fuzz
@given(
    damaged(
        st.sampled_from(TABLES) | st.sampled_from(TABLES + packed(TABLES[0])),
        made_of(*SIGNS, *KEYS, *NUMBERS, most=3),
    ),
    reading,
)
def test_a_damaged_file(content, input_settings):
    chosen = Settings(input=input_settings)
    with saved(content) as file:
        with contextlib.suppress(UsageError):
            assert all(json.loads(row) is not None for row in read_reference(file, chosen).features)
        with contextlib.suppress(UsageError):
            assert sum(len(rows_of(batch)) for batch in read_tables(None, file, chosen, NOW))
    with contextlib.suppress(UsageError):
        assert from_file(content, chosen)


@fuzz
@given(st.lists(made_of(*TIMES, *NUMBERS, most=4), min_size=2, max_size=4), st.none() | time_formats, zones)
def test_a_time_is_read_as_if_it_were_alone(column, time_format, zone):
    with contextlib.suppress(UsageError):
        chosen = load_settings(None, {"input": {"time_format": time_format, "date_order": "dmy"}}, {})
        Decoder(chosen, "both")
        together = np.column_stack(read_times(pa.array(column), chosen.input, zone))
        for time, read in zip(column, together, strict=True):
            assert list(read) == [each[0] for each in read_times(pa.array([time]), chosen.input, zone)]


@fuzz
@given(st.lists(st.tuples(keys | st.integers(0, 2), st.booleans()), min_size=1, max_size=4), documents)
def test_a_path_finds_what_was_put_there(way, other):
    value = "found"
    for step, in_a_string in reversed(way):
        value = [other] * step + [value] if isinstance(step, int) else {"other": other, step: value}
        value = json.dumps(value) if in_a_string else value
    path = ("top", *(str(step) for step, _ in way))
    if not re.search("[\0-\x1f]", "".join(path)):
        texts = pa.array([json.dumps({"top": value}), "{}"])
        assert values_at_steps(texts, [path])[0][path].to_pylist() == ["found", None]


PATH_SETTINGS = ("id", "time", "probability", "model", "weight", "outcome", "outcome_time", "features_in")
LISTED = ("segments", "features", "ignore", "missing")


@fuzz
@given(
    st.dictionaries(st.sampled_from(PATH_SETTINGS), field_paths, max_size=1),
    st.dictionaries(st.sampled_from(LISTED), st.lists(field_paths, max_size=2), max_size=1),
    events,
)
def test_any_place(fields, lists, event):
    lines = [json.dumps(each).encode() for each in (event, GOOD)]
    with contextlib.suppress(UsageError):
        chosen = load_settings(None, {"input": fields | lists}, {})
        from_messages(lines, chosen)
        assert from_file(b"\n".join(lines), chosen)


SETTINGS = [
    *Settings.model_fields,
    *(f"input.{key}" for key in InputSettings.model_fields if "registry" not in key),
    *(f"kafka.{key}" for key in KafkaSettings.model_fields),
    *("models.m.horizon", "models.m.versions.1.developed", "kafka.options.a", "input.outcome_values.a"),
]
WORDS = (
    "30d",
    "99999999y",
    "0s",
    "true",
    "UTC",
    "Europe",
    "utf-16",
    "idna",
    "hex",
    "undefined",
    "a = ",
    "..",
)
values = made_of(*SIGNS, *NUMBERS, *WORDS, *TIMES[:5], most=3) | st.sampled_from([*WORDS, *NUMBERS])
TOML = """horizon = "30d"\nthresholds = [0.1]\ndeveloped = 2024-01-05\n[models.m]\ngrace = "1d"\n[input]
outcome_values = { died = 1 }\n[[kafka.topics]]\nname = "t"\nholds = "both"\ninput.id = "kafka:key"\n"""


@fuzz
@given(
    damaged(st.just(TOML), values) | st.just(b""),
    st.dictionaries(st.sampled_from(SETTINGS), values.map(parse_value) | documents, max_size=2),
)
def test_any_settings(content, flags):
    try:
        with saved(content) as file:
            chosen = load_settings(file, flags, {})
    except UsageError as error:
        assert not re.search(r"should match pattern|function-|constrained-|\^\(", str(error))
        return
    assert chosen.of("m").maturity is None or chosen.of("m").horizon
    with contextlib.suppress(UsageError):
        from_messages([json.dumps(GOOD).encode()], chosen)
        from_file(TABLES[0].encode(), chosen)
