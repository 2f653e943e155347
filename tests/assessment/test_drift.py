import csv
import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

from monitor.assessment.drift.alerts import Check, incidents
from monitor.assessment.drift.archived import WindowTest
from monitor.periods import from_micros
from tests.support.product import Rig, replay

DAY = 86400


def stream(days, per_day=20, features=4, seed=0):
    """A table from 2020-01-01 on, and the day of each row."""
    rng = np.random.default_rng(seed)
    day = np.repeat(np.arange(days), per_day)
    table = {
        "id": np.arange(day.size).astype(str),
        "time": (np.datetime64("2020-01-01T12:00") + day.astype("m8[D]")).astype(str),
        "probability": np.full(day.size, 0.3),
        "outcome": (rng.random(day.size) < 0.3) * 1,
    }
    return table | {f"x{i}": rng.normal(size=day.size) for i in range(features)}, day


def part(table, rows):
    return {name: column[rows] for name, column in table.items()}


def assess(table, **settings):
    return replay(table, **settings).models[0]


def drift_alerts(model):
    return [alert for alert in model.alerts if alert.name == "FeatureDrift"]


def dates(model):
    return [
        tuple(time and f"{time:%F}" for time in (alert.fired_at, alert.resolved_at))
        for alert in drift_alerts(model)
    ]


def findings(model):
    return model.drift, [stratum.drift for stratum in model.strata], drift_alerts(model)


def codes(model):
    return {note.code for note in model.notes}


def test_one_step_is_one_incident_and_is_attributed():
    table, day = stream(1096)
    table["x2"][day >= 366] += 1
    model = assess(table)
    assert dates(model) in ([("2021-02-01", None)], [("2021-03-01", None)])
    assert re.search(r"led by x2 \(up 0\.\d sd\)\.", drift_alerts(model)[0].summary)
    first, quiet, *_, last = (stratum.drift for stratum in model.strata)
    assert first is None
    assert quiet.p_value > 0.01
    assert (last.p_value, last.features[0].name) == (0.005, "x2")
    assert last.features[0].share > 0.9
    assert sum(feature.share for feature in last.features) == pytest.approx(1, abs=1e-4)
    rolling = model.drift.rolling
    assert (rolling.start, rolling.mmd2) == (datetime(2022, 10, 1, tzinfo=UTC), last.mmd2)
    assert rolling.distributions[0].name == "x2"
    assert model.drift.trajectory.slope_interval[0] > 0


def test_an_incident_resolves_when_the_window_is_clean_again():
    table, day = stream(731, per_day=40)
    table["x0"][(day >= 182) & (day < 274)] += 2
    assert dates(assess(table)) == [("2020-08-01", "2021-01-01")]


def test_a_trivial_shift_in_many_rows_is_no_alert():
    table, day = stream(366, per_day=300)
    table["x0"][day >= 91] += 0.01
    assert not dates(assess(table))


def test_a_constant_and_a_category_drift_only_when_they_change():
    table, day = stream(366)
    table["unit"] = np.where(day < 274, 5, 6)
    table["ward"] = np.where((day >= 274) & (table["x0"] > 0), "new", np.where(table["x1"] > 0, "a", "b"))
    *_, before, after = (stratum.drift for stratum in assess(table).strata)
    assert min(before.p_value, *(feature.p_value for feature in before.features)) > 0.01
    assert [feature.name for feature in after.features if feature.p_value < 1e-9] == ["unit", "ward"]


def test_blanks_leave_other_features_alone():
    table, day = stream(274)
    clean = assess(table).strata[-1].drift
    table["x0"][::1000] = np.nan
    table["late"] = np.where(day < 91, np.nan, 1.0)
    model = assess(table)
    drift = model.strata[-1].drift
    assert model.drift.ignored == {"late": "blank"}
    assert drift.mmd2 == pytest.approx(clean.mmd2, abs=2e-5)
    assert {f.name: f.psi for f in drift.features}["x1"] == {f.name: f.psi for f in clean.features}["x1"]
    assert not dates(model)


def test_ids_times_and_text_do_not_drift():
    table, day = stream(366)
    table |= {"n": np.arange(day.size), "admitted": table["time"], "visit": np.char.add("v", table["id"])}
    model = assess(table)
    assert model.drift.ignored == {"n": "id", "admitted": "time", "visit": "id"}
    assert not dates(model)


def test_no_features_give_no_drift_and_a_note():
    model = assess(stream(274, features=0)[0])
    assert [stratum.drift for stratum in model.strata] == [None] * 3
    assert "no_features" in codes(model)


def test_features_past_the_limit_are_counted():
    model = assess(stream(182)[0], max_features=3)
    assert (model.drift.features, model.drift.features_over_limit) == (3, 1)
    assert "features_over_limit" in codes(model)


def test_rows_before_a_mid_quarter_development_are_the_reference():
    table, day = stream(182)
    table["x0"][day >= 45] += 1
    model = assess(table, developed="2020-02-15")
    assert (model.drift.reference_rows, model.strata[0].drift.rows) == (900, 920)
    assert model.strata[0].drift.p_value == 0.005


def test_a_reference_file_gives_drift_from_the_first_stratum(tmp_path):
    with (tmp_path / "reference.csv").open("w") as file:
        csv.writer(file).writerows([["x0", "x1"], *np.random.default_rng(9).normal([1, 0], size=(5000, 2))])
    model = assess(stream(91)[0], reference=tmp_path / "reference.csv")
    assert (model.drift.reference_rows, model.drift.reference_end) == (1000, None)
    assert "x0 (down" in drift_alerts(model)[0].summary


def test_a_label_in_the_reference_is_no_missing_feature_but_one_that_stops_is(tmp_path):
    with (tmp_path / "training.csv").open("w") as file:
        csv.writer(file).writerows([["x0", "x1", "died"], *np.random.default_rng(9).normal(size=(2000, 3))])
    table, day = stream(300, features=2)
    model = assess(table, reference=tmp_path / "training.csv")
    assert model.drift.ignored == {"died": "unsent"} and not drift_alerts(model)
    assert any("died" in note.text for note in model.notes)
    table["x1"][day >= 150] = np.nan
    assert [each.name for each in assess(table, reference=tmp_path / "training.csv").drift.missing] == ["x1"]


def test_small_counts_are_withheld():
    table, day = stream(190)
    table["ward"] = np.where(day < 91, "a", "b").astype(object)
    table["ward"][::400] = "a rare disease"
    model = assess(part(table, (day < 182) | (np.arange(day.size) >= day.size - 10)))
    assert model.strata[-1].drift is None
    bins = {b.label: (b.reference, b.now) for b in model.drift.rolling.distributions[0].bins}
    assert list(bins) == ["a", "b", "(other)"]
    assert bins["(other)"] == (None, None)
    assert "rare disease" not in model.model_dump_json()


def test_nothing_stored_holds_a_value_a_rare_category_or_free_text(tmp_path):
    table, day = stream(274)
    table["x0"][day >= 91] += 2
    table["ward"] = np.where(np.arange(day.size) % 300, np.where(day < 91, "a", "b"), "secret ward")
    table["note"] = np.char.add("a secret note on visit ", table["id"])
    with Rig(tmp_path, horizon="7d") as rig:
        rig.load(table)
        rig.assess()
        rig.restart()
        stored = str(rig.ledger.reader.results(rig.ledger.versions()[0].series))
    assert "(other)" in stored
    assert "secret" not in stored
    assert not set(re.findall(r"-?\d\.\d{8}", stored)) & {f"{value:.8f}" for value in table["x0"]}


def test_a_missing_feature_is_seen_in_days_and_stays_one_incident(tmp_path):
    table, day = stream(366)
    table["x1"][(day >= 196) & (day < 244)] = np.nan  # from 15 July to the end of August
    with Rig(tmp_path, horizon="7d") as rig:
        seen, loaded = [], 0
        for until in (196, 199, 214, 250, 366):
            rig.load(part(table, (day >= loaded) & (day < until)))
            model, loaded = rig.assess().models[0], until
            seen.append((dates(model), [feature.name for feature in model.drift.missing]))
    firing = ([("2020-07-01", None)], ["x1"])
    assert seen == [([], []), firing, firing, firing, ([("2020-07-01", "2020-12-01")], [])]
    assert "Gone missing: x1" in drift_alerts(model)[0].summary


def test_a_month_that_starts_on_a_blank_weekend_is_no_alert(tmp_path):
    table, day = stream(215, per_day=40)  # to Sunday 2 August
    table["x0"][np.isin(day % 7, (3, 4))] = np.nan
    with Rig(tmp_path, horizon="7d") as rig:
        rig.load(table)
        assert not dates(rig.assess().models[0])


def test_a_feature_that_goes_missing_during_drift_is_told():
    table, day = stream(547)
    table["x0"][day >= 182] += 2
    table["x1"][day >= 425] = np.nan
    assert dates(assess(table)) == [("2020-08-01", "2021-03-01"), ("2021-03-01", None)]


def test_order_restarts_and_deleted_rows_change_nothing(tmp_path):
    table, day = stream(640)
    table["x0"][day >= 274] += 1
    with Rig(tmp_path / "whole", horizon="7d") as rig:
        rig.load(part(table, np.random.default_rng(0).permutation(day.size)))
        whole = rig.assess().models[0]
    with Rig(tmp_path / "pieces", horizon="7d") as rig:
        for start in range(0, 640, 130):
            rig.load(part(table, (day >= start) & (day < start + 130)))
            for _ in range(2):
                rig.assess(wait=31 * DAY)
                rig.expire()
            rig.restart(tolerance=0.05 + start / 1e5)  # voids every cache
        pieces = rig.assess().models[0]
        periods = rig.assessor.history(rig.ledger.versions()[0]).sample_periods
        assert sum(not period.size for period in periods) > 12
        assert findings(pieces) == findings(whole)
        rig.restart()
        assert findings(rig.assess().models[0]) == findings(whole)

        rig.restart(input={"ignore": ["x0"]})
        changed = rig.assess().models[0]
    assert "drift_outdated" in codes(changed)
    assert changed.strata[3].drift == whole.strata[3].drift
    assert changed.drift.rolling.p_value > 0.01


def test_retirement_resolves_an_incident():
    table, day = stream(640)
    table["x0"][day >= 182] += 2
    table["version"] = np.where(day < 320, "1", "2")
    old = assess(table)
    assert old.retired_at
    assert [alert.resolved_at for alert in drift_alerts(old)] == [old.retired_at]


def decaying(days):
    table, day = stream(days, per_day=100, features=2)
    years = day / 365.25
    table["x0"] += 0.45 * np.sqrt(years)
    table["outcome"] = (np.random.default_rng(1).random(day.size) < 0.3 + 0.08 * np.log1p(years)) * 1
    return table, day


def test_the_models_own_threshold_takes_over_and_leaves_the_past_alone():
    table, day = decaying(1461)
    early, late = assess(part(table, day < 366), tolerance=0.1), assess(table, tolerance=0.1)
    assert (early.drift.threshold.source, late.drift.threshold.source) == ("default", "model")
    assert late.drift.threshold.mmd2 == pytest.approx(late.drift.tau)
    assert late.drift.tau > 4 * early.drift.threshold.mmd2
    assert drift_alerts(late) == drift_alerts(early) != []


def test_a_threshold_near_zero_is_floored_and_a_setting_wins():
    table, day = decaying(1096)
    table["outcome"] = np.maximum(table["outcome"], np.arange(day.size) % 5 == 0)
    table["x0"] += 0.3 * day / 365.25
    assert assess(table).drift.threshold.model_dump() == {"mmd2": pytest.approx(0.001), "source": "model"}
    fixed = assess(table, mmd_threshold=5)
    assert (fixed.drift.threshold.source, dates(fixed)) == ("setting", [])


@pytest.mark.parametrize(
    ("mmd2", "null_sd", "count"),
    [
        ([0.006, 0.004, 0.006, 0.003, 0.006], 0.0003, 1),  # it hovers about the threshold
        ([0.06, 0.0, 0.0, 0.06], 0.004, 1),  # small samples dip by chance
        ([0.06, 0.0, 0.0, 0.0, 0.06], 0.004, 2),
        ([0.02] * 5, 0.004, 0),  # large, but not significant
        ([0.004] * 5, 0.0001, 0),  # significant, but small
    ],
)
def test_incidents_need_effect_and_significance_and_do_not_flap(mmd2, null_sd, count):
    tests = [WindowTest(mmd2=value, null_sd=null_sd, leading=[]) for value in mmd2]
    checks = [Check(i, i + 1, i, [], test, 0.005) for i, test in enumerate(tests)]
    assert len(incidents(checks, 0.001, None)) == count


def test_a_passage_through_float32_is_no_drift():
    table, day = stream(366, features=1)
    rng = np.random.default_rng(1)
    for name, values in {"dose": [0.1, 0.3], "rate": [1 / 3, 0.7, 1.1, 2.3]}.items():
        column = rng.choice(values, day.size)
        table[name] = np.where(day < 182, column, column.astype(np.float32))
    model = assess(table)
    assert not dates(model) and min(each.p_value for each in model.drift.rolling.features) > 0.01


@pytest.mark.parametrize("told_by", ["gaps", "name", "setting", "type", None])
def test_a_move_between_neighbouring_codes_is_drift(told_by):
    table, day = stream(366)
    codes = np.random.default_rng(1).choice([110, 250, 428, 486, 780] if told_by == "gaps" else 40, day.size)
    codes = np.where(table["x0"] > 0, codes[0], codes) + (table["x0"] > 0.3) * (
        table["x1"] > 2.0 - 9 * (day > 273)
    )
    name = "ward_code" if told_by == "name" else "ward"
    table = pa.table(table | {name: pa.array(codes).dictionary_encode() if told_by == "type" else codes})
    model = assess(table, input={"categorical": ["Ward"] * (told_by == "setting")})
    assert bool(dates(model)) == bool(told_by)
    if told_by:
        leading = model.drift.rolling.distributions[0]
        assert (leading.name, leading.numeric) == (name, False)
        assert str(codes[0] + 1) in [each.label for each in leading.bins]


def test_a_sparse_vector_is_read_by_slot():
    table, day = stream(274, features=0)
    dense = (np.random.default_rng(1).random((day.size, 8)) < 0.3) * 1.0
    dense[day >= 182, 5] = 1
    sparse = [
        {"type": 0, "size": 8, "indices": row.nonzero()[0].tolist(), "values": row[row > 0].tolist()}
        for row in dense
    ]
    sparse[::3] = [{"type": 1, "values": row.tolist()} for row in dense[::3]]
    model = assess(table | {"v": sparse})
    assert model.drift.features == 8
    assert [each.name for each in model.drift.rolling.distributions] == ["v.values[5]"]


def rescored(days):
    """Two patients a day, each scored 24 times with the same features."""
    table, day = stream(days, per_day=2)
    rows = np.repeat(np.arange(day.size), 24)
    table = part(table, rows)
    table["time"] = (table["time"].astype("M8[m]") + 15 * (np.arange(rows.size) % 24)).astype(str)
    return table, day[rows]


def test_the_many_rows_of_one_id_are_no_evidence_of_drift():
    table, day = rescored(731)
    table["x3"][table["id"] == "900"] = np.nan
    model = assess(table, horizon="1d")
    assert not dates(model)
    assert min(stratum.drift.p_value for stratum in model.strata[1:]) > 0.005
    table["x0"][day >= 547] += 2
    assert [resolved for _, resolved in dates(assess(table, horizon="1d"))] == [None]


def test_a_few_ids_that_are_always_scored_still_show_a_shift():
    table, day = stream(366)
    table["id"] = (np.arange(day.size) % 20).astype(str)
    table["x1"] += np.arange(day.size) % 20
    table["x0"][day >= 274] += 1
    assert [resolved for _, resolved in dates(assess(table, horizon="1h"))] == [None]


def test_a_stratum_shorter_than_the_ticks_still_renews_the_reference(tmp_path):
    """Both settings are assessed by the day, but the reference ends with a stratum of the wanted unit."""
    with Rig(tmp_path, horizon="7d", stratum="day", retention="1h") as rig:
        rig.load(stream(20)[0])
        rig.assess()
        rig.now += DAY
        rig.expire()
        by_day = rig.assess().models[0]
        rig.restart(stratum="hour")
        by_hour = rig.assess().models[0]
        _, reference_end = rig.ledger.reader.reference(rig.ledger.versions()[0])
    assert (by_hour.tick, by_hour.stratum) == ("day", "day")
    assert by_day.drift.reference_end != by_hour.drift.reference_end == from_micros(reference_end)
