"""SuddenInputChange, from events to the alert."""

import itertools
import json
import lzma
import math
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from benchmarks.input_changes import BREAKS, stream
from monitor.config import Settings
from monitor.features.codes import BLANK, column_code, value_codes
from monitor.ledger.inputs import detectors
from monitor.ledger.inputs.pieces import read_sample
from monitor.ledger.store.session import FILE_NAME
from monitor.outputs.prometheus.exposition import Exporter
from monitor.periods import DAY, to_micros
from tests.ledger.test_formats import FIXTURES, SETTINGS
from tests.spark.pair import Pair
from tests.support.events import START, at
from tests.support.product import Rig, cli, replay
from tests.support.stores import in_clear

RULES = {"horizon": "30d"}
MONTH = 31 * 86400


def table(days, per_day=80, *faults, seed=0):
    """A simulated stream. Each fault is a name in `BREAKS`, with the days on which it begins and ends."""
    day, columns = stream(np.random.default_rng(seed), days, per_day)
    sound = {name: columns[name] for name in ("id", "probability", "dose", "fever", "ward", "distance")}
    columns = dict(sound)
    for name, start, end in faults:
        broken = (day >= start) & (day < end)
        columns |= {key: np.where(broken, each, columns[key]) for key, each in BREAKS[name](sound).items()}
    return columns | {"time": (to_micros(START) + day * DAY).astype("M8[us]")}


def days_of(columns):
    return (columns["time"].astype(int) - to_micros(START)) / DAY


def rows_of(columns, kept):
    return {name: each[kept] for name, each in columns.items()}


def events_of(columns):
    rows = pa.table(columns).drop_columns("time").to_pylist()
    fields = ("id", "probability", "version")
    return [
        {"time": at(day), **{key: row.pop(key) for key in fields if key in row}, "features": row}
        for day, row in zip(days_of(columns), rows, strict=True)
    ]


def alerts(model):
    return [alert for alert in model.alerts if alert.name == "SuddenInputChange"]


def incidents(model):
    """The days on which each fired and resolved."""
    moments = ((alert.fired_at, alert.resolved_at) for alert in alerts(model))
    return [tuple(each and (each - START) / timedelta(days=1) for each in pair) for pair in moments]


def days(model):
    """The same, rounded up to midnights."""
    return [tuple(each and math.ceil(each) for each in pair) for pair in incidents(model)]


def findings(assessment):
    return [(model.input_changes, alerts(model)) for model in assessment.models]


UNIT, RECODED, CONSTANT = "A unit 100 times smaller", "Recoded categories", "A constant score"


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (CONSTANT, "the score has one value in most rows"),
        ("A reversed score", "the score has shifted"),
        (UNIT, "dose has values unlike any before"),
        ("Fahrenheit turned to Celsius", "fever has values unlike any before"),
        ("Zeros in place of values", "dose has one value in most rows"),
        ("Blanks in place of values", "dose has gone blank"),
        (RECODED, "ward has values unlike any before"),
    ],
)
def test_a_gross_break_fires_within_a_day(fault, words):
    model = replay(table(71.6, 300, (fault, 70.55, 99)), **RULES).models[0]
    (alert,) = alerts(model)
    ((fired, resolved),) = incidents(model)
    assert 70.55 < fired < 71.55 and resolved is None and alert.known_at == alert.fired_at
    assert alert.since < alert.fired_at
    assert alert.summary == f"A sudden change of input: {words}."
    assert [each.words for each in model.input_changes.changed] == [words]


def test_years_of_nights_weekends_and_seasons_raise_nothing():
    day, columns = stream(np.random.default_rng(1), 800, 70)
    columns["time"] = (to_micros(START) + day * DAY).astype("M8[us]")
    columns |= {"month": day // 30 % 12 + 1, "record_id": np.arange(day.size), "year": 2024 + day // 365}
    model = replay(columns, **RULES).models[0]
    assert not alerts(model) and model.input_changes.watched == 10
    assert "is_weekend" in model.input_changes.volatile and "dose" not in model.input_changes.volatile


def test_heavy_traffic_fires_within_an_hour_and_the_day_adds_no_second_incident():
    ((fired, resolved),) = incidents(replay(table(13, 40_000, (UNIT, 11.35, 11.9)), **RULES).models[0])
    assert 0 < fired - 11.35 <= 1 / 24 and 0 < resolved - 11.9 < 0.2


def test_light_traffic_waits_for_enough_rows():
    ((fired, _),) = incidents(replay(table(260, 8, (UNIT, 230, 999)), **RULES).models[0])
    assert 233 < fired < 246


def test_one_fault_is_one_incident_and_a_later_one_takes_its_place():
    faults = (UNIT, 30, 50), (CONSTANT, 31, 33), (RECODED, 40, 42), (RECODED, 60, 61)
    model = replay(table(70, 100, *faults), **RULES).models[0]
    # The new unit is accepted on day 45, and so its end on day 50 is a change too.
    assert days(model) == [(31, 41), (41, 45), (51, 61), (61, 65)]


def test_nothing_is_sudden_after_a_pause_of_months():
    columns = table(150, 100, (UNIT, 40, 999), (RECODED, 140, 999))
    day = days_of(columns)
    assert days(replay(rows_of(columns, (day < 40) | (day > 110)), **RULES).models[0]) == [(141, None)]
    assert days(replay(rows_of(columns, (day < 40) | (day >= 60)), **RULES).models[0])[0] == (61, 75)


def released(*faults):
    """Three versions in turn, the second of which is a reversed model."""
    columns = table(100, 100, ("A reversed score", 40, 50), *faults)
    return columns | {"version": np.digitize(days_of(columns), [40, 50]).astype(str)}


def test_a_new_version_has_the_models_past_for_features_and_its_own_for_the_score():
    assert list(map(days, replay(released(), **RULES).models)) == [[], [], []]
    assert list(map(days, replay(released((UNIT, 50, 53)), **RULES).models)) == [[], [], [(51, 54)]]


def test_a_release_that_mends_a_break_starts_clean_and_retiring_resolves(tmp_path):
    columns = released((UNIT, 37, 40))
    with Rig(tmp_path, **RULES) as rig:
        rig.load(rows_of(columns, days_of(columns) < 43.5))
        assert list(map(days, rig.assess().models)) == [[(38, None)], []]
        rig.ledger.retire(rig.ledger.versions()[0])
        old = rig.assess().models[0]
        assert 43 < incidents(old)[0][1] < 43.5 and not old.input_changes.changed


def test_weekly_releases_watch_the_score_and_accept_a_lasting_change():
    columns = table(70, 100, (UNIT, 24, 99), (CONSTANT, 60, 61))
    columns["version"] = (days_of(columns) // 7 + 10).astype(int).astype(str)
    found = [
        (day, alert.summary)
        for model in replay(columns, **RULES).models
        for (day, _), alert in zip(days(model), alerts(model), strict=True)
    ]
    assert sorted((day, "score" in words) for day, words in found) == [
        (25, False),
        (29, False),
        (36, False),
        (61, True),
    ]


def test_an_upgraded_store_learns_from_its_new_predictions(tmp_path):
    (tmp_path / FILE_NAME).write_bytes(lzma.decompress((FIXTURES / "store-2.duckdb.xz").read_bytes()))
    columns = table(20, 100, (CONSTANT, 18, 99))
    columns["time"] += np.timedelta64(210, "D")
    with Rig(tmp_path, now=json.loads((FIXTURES / "store-2.json").read_text())["now"], **SETTINGS) as rig:
        assert rig.assess().models[0].input_changes.watched == 0
        rig.load(columns | {"id": columns["id"] + 10**6})
        assert days(rig.assess().models[0]) == [(229, None)]


def story():
    return released((UNIT, 25.3, 28), (RECODED, 50, 999), (CONSTANT, 90, 92))


@pytest.mark.parametrize("shuffled", [False, True])
def test_order_batching_duplicates_restarts_and_source_change_nothing(tmp_path, shuffled):
    expected, rng = findings(replay(story(), **RULES)), np.random.default_rng(0)
    assert sum(len(each) for _, each in expected) == 3
    events = events_of(story())
    order = np.append(np.arange(len(events)), rng.choice(len(events), 2000))
    order = order[np.argsort(order + rng.normal(0, 1e6 if shuffled else 300, len(order)))]
    with Rig(tmp_path, **RULES) as rig:
        for number, some in enumerate(np.array_split(order, 9)):
            rig.send("predictions", [events[row] for row in some])
            found = findings(rig.assess())
            if number % 4 == 1:
                rig.restart()
        assert found == expected


def test_a_late_row_that_enters_no_reservoir_is_still_seen(tmp_path):
    columns = table(31, 300, (UNIT, 25, 26))
    is_late, rng = abs(days_of(columns) - 25.5) < 0.5, np.random.default_rng(0)
    with Rig(tmp_path, **RULES) as rig:
        rig.load(rows_of(columns, ~is_late | (rng.random(len(is_late)) < 0.01)))
        assert not alerts(rig.assess().models[0])
        rig.ledger._session.rows("UPDATE periods SET bar = 0")
        rig.load(rows_of(columns, is_late))
        assert days(rig.assess().models[0]) == [(26, 27)]


def test_samples_expire_and_the_findings_stay(tmp_path):
    columns = story()
    day = days_of(columns)
    with Rig(tmp_path, **RULES, retention="10d") as rig:
        for start, end in itertools.pairwise(np.linspace(0, 100, 13)):
            rig.load(rows_of(columns, (day >= start) & (day < end)))
            rig.assess(wait=(end - start) * 86400)
            rig.expire()
        assert (
            rig.ledger._session.value("SELECT min(first) FROM input_samples") >= to_micros(START) + 74 * DAY
        )
        expected = findings(replay(columns, **RULES))
        assert findings(rig.assess()) == expected
        rig.now += MONTH
        rig.expire()
        rig.restart()
        assert rig.rows_in("input_samples") == 0 and findings(rig.assess()) == expected


def test_a_new_block_reads_only_the_latest_days_even_after_a_restart(tmp_path, monkeypatch):
    columns, spans = table(300), []
    day = days_of(columns)

    def noted(session, cipher, series, start, end):
        spans.append((end - start) / DAY)
        return read_sample(session, cipher, series, start, end)

    with Rig(tmp_path, **RULES) as rig:
        rig.load(rows_of(columns, day < 298.5))
        rig.assess()
        rig.restart()
        monkeypatch.setattr(detectors, "read_sample", noted)
        rig.load(rows_of(columns, day >= 298.5))
        rig.assess()
        assert 1 < sum(spans) < 3


def test_spark_gives_the_daemons_findings_and_keeps_few_rows(tmp_path):
    columns = table(24, 400, (RECODED, 21, 99))
    events = events_of(columns)
    with Pair(tmp_path, **RULES) as pair:
        for some in (events[:5000], events[5000:], events[-20:-10]):
            pair.send("predictions", some)
        found, session = pair.assess(), pair.ledger._session
        assert session.value("SELECT sum(octet_length(sample)) FROM input_samples") < 24 * 160 * 60
    assert findings(found) == findings(replay(columns, **RULES)) and days(found.models[0]) == [(22, None)]


def test_a_file_and_json_give_the_same_codes_for_messy_columns(tmp_path):
    columns = {
        "plain": ["1.5", "-0", "1e300"],
        "Padded Name": [" 2 ", "NA", ""],
        "coded": ["-999", "3", "inf"],
        "mixed": ["<5", "7", "TRUE"],
        "t": ["1", "2", "3"],
        "T": ["4", "5", "6"],
    }
    fields = {"id": ["a", "b", "c"], "time": [at(0.1), at(0.2), at(0.3)], "probability": [0.1, 0.2, 0.3]}
    read = {"padded_name" if name == "Padded Name" else name: each for name, each in columns.items()}
    read["coded"] = [None, 3, None]
    codes = sorted(map(column_code, read))
    expected = [value_codes(read[name]) for name in sorted(read, key=column_code)]
    events = [
        {name: each[row] for name, each in fields.items()}
        | {"features": {name: each[row] for name, each in columns.items()}}
        for row in range(3)
    ]
    for source in ("table", "json"):
        with Rig(tmp_path / source, **RULES, input={"missing": ["NA", "-999"]}) as rig:
            rig.load(fields | columns) if source == "table" else rig.send("predictions", events)
            series, cipher = rig.ledger._session.value("FROM series"), rig.ledger.reader.detectors.cipher
            sample = read_sample(rig.ledger._session, cipher, series, 0, 2**62)
            np.testing.assert_equal(sample.table(codes, BLANK), expected)


def test_no_value_is_in_clear_or_shown(tmp_path):
    columns = table(30, 100, (RECODED, 27, 99))
    columns["ward"] = np.where(
        days_of(columns) < 27, columns["ward"], np.char.add("Secret", columns["id"].astype(str))
    )
    with Rig(tmp_path, **RULES) as rig:
        rig.load(columns)
        assessment = rig.assess()
        rig.restart()
        scrape = Exporter(Settings()).render(assessment).decode()
        assert 'cdi_input_changed{model="default",feature="ward",kind="new_values"} 1' in scrape
        assert "Secret" not in scrape + assessment.model_dump_json()
        assert not in_clear(tmp_path, "Secret")
        stored = b"".join(each for (each,) in rig.ledger._session.rows("SELECT sample FROM input_samples"))
        assert sum(np.float32(dose).tobytes() in stored for dose in columns["dose"]) < 5


def test_the_command_reports_it_with_no_labels_at_all(tmp_path):
    pyarrow.csv.write_csv(pa.table(table(30, 100, (UNIT, 27, 99))), tmp_path / "scores.csv")
    done = cli(
        "replay", tmp_path / "scores.csv", "--horizon", "1y", "--json", "--html", tmp_path / "report.html"
    )
    (changed,) = json.loads(done.stdout)["models"][0]["input_changes"]["changed"]
    assert (changed["feature"], changed["kind"]) == ("dose", "new_values")
    assert "2024-01-27" < changed["since"] <= "2024-01-28T00:00:00Z"
    assert "Yes: <b><bdi>dose has values unlike any before" in (tmp_path / "report.html").read_text()
