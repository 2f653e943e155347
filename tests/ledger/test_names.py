"""What the store keeps of the text among the features, and that drift is none the worse for it."""

import csv
import json
import random
import tracemalloc

import numpy as np
import pytest

from monitor.features.rows import parse
from monitor.features.selection import select
from monitor.features.stand_ins import SCRUBBED, hide_key
from monitor.stats.drift.feature_tests import Reference
from tests.support.events import score
from tests.support.product import Daemon, Rig
from tests.support.stores import in_clear, sampled_rows

DAY = 86400


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path / "state", horizon="30d", stratum="month") as made:
        yield made


def patients(count, per_day=20, **features):
    """Predictions whose features are functions of their number."""
    return [
        score(n, n / per_day, outcome=0, features={name: draw(n) for name, draw in features.items()})
        for n in range(count)
    ]


def identified(count, per_day=20):
    return patients(
        count,
        per_day,
        age=lambda n: 20 + n * 37 % 70,
        ward=lambda n: ("Cardiology", "Oncology")[n % 2],
        patient_name=lambda n: "Secret Smith" if n % 50 == 0 else f"Secret Name{n}",
        note=lambda n: f"told a secret to nurse {n}" if n % 3 else "no secret was told",
        mrn=lambda n: 48_100_000 + 3 * n,
        contacts=lambda n: {f"Secret Friend{n}": "secret phone"},
    )


def drift_of(rig):
    model = rig.assess().models[0]
    return model.drift, [stratum.drift for stratum in model.strata]


def labels(drift):
    return {each.name: [one.label for one in each.bins] for each in drift.rolling.distributions}


def test_names_notes_and_record_numbers_are_in_no_file_and_no_backup(rig, tmp_path):
    events = identified(1300)
    for start, end in ((0, 30), (30, 1300)):
        rig.send("predictions", events[start:end])
        assert in_clear(rig.folder, "secret name", "nurse", "friend", "48100012", "Oncology") == ["Oncology"]
    assert drift_of(rig)[0].ignored == {"mrn": "id", "patient_name": "id", "note": "text"}
    rig.expire()
    (backups := tmp_path / "backups").mkdir()
    rig.ledger.back_up(backups / "ledger.duckdb")
    assert not in_clear(rig.folder, "secret", "48100012") + in_clear(backups, "secret", "48100012")


def test_no_upload_outlasts_its_load_or_the_next_start(tmp_path):
    (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, identified(300))))
    daemon = Daemon("--horizon", "30d")
    (daemon.state / "uploads").mkdir(parents=True)
    (daemon.state / "uploads" / "left-by-a-kill.csv").write_text("Secret Name1")
    with daemon:
        assert daemon.cli("load", file).returncode == 0
        daemon.kill()
        assert in_clear(daemon.state, "secret", "Oncology") == ["Oncology"]


def test_text_is_named_once_enough_different_ids_share_it(rig):
    def visit(key, day=0):
        return score(key, day, features={"ward": "Oncology", "codes": {"Leprosy": 1}})

    often = [visit(key, quarter / 96) for key in range(10) for quarter in range(30)]
    for _ in range(2):
        rig.send("predictions", often)
        rig.restart()
    assert not in_clear(rig.folder, "Oncology", "Leprosy")
    rig.send("predictions", [visit(10)])
    assert in_clear(rig.folder, "Oncology", "Leprosy") == ["Oncology", "Leprosy"]


def test_a_record_number_is_no_feature_for_coming_with_each_of_a_patients_scores(rig):
    events = identified(100, per_day=5)
    rig.send(
        "predictions", [e | score(e["id"], n / 5 + k / 96) for n, e in enumerate(events) for k in range(12)]
    )
    assert drift_of(rig)[0].ignored == {"mrn": "id", "patient_name": "id", "note": "text"}


def test_a_name_is_taken_back_when_more_rows_show_a_column_to_hold_ids(rig):
    events = patients(1000, per_day=40, holder=lambda n: "Secret Smith" if n < 12 else f"person{n}")
    rig.send("predictions", events[:30])
    assert in_clear(rig.folder, "Secret Smith")
    rig.send("predictions", events[30:])
    rig.assess()
    rig.expire()
    rig.send("predictions", events[:30])
    assert not in_clear(rig.folder, "Secret Smith")


def test_ids_and_text_are_scrubbed_once_the_reference_is_frozen(rig):
    rig.send("predictions", identified(2400, per_day=10))
    before = drift_of(rig)
    for wait in (0, 31 * DAY):
        rig.assess(wait)
        rig.expire()
    for table in ("reference", "samples"):
        kept = {(row["mrn"], row["patient_name"], row["note"]) for row in sampled_rows(rig.folder, table)}
        assert kept == {(SCRUBBED["id"], SCRUBBED["id"], SCRUBBED["text"])}
    rig.restart(tolerance=0.06)  # so that no cache can answer
    assert drift_of(rig) == before
    rig.restart(input={"features": ["age", "mrn"]})
    assert "features_scrubbed" in [note.code for note in rig.assess().models[0].notes]


def test_a_listed_column_is_watched_and_never_scrubbed(tmp_path):
    with Rig(tmp_path, horizon="30d", stratum="month", input={"features": ["mrn", "patient_name"]}) as rig:
        rig.send("predictions", identified(2400, per_day=10))
        for wait in (0, 31 * DAY):
            rig.assess(wait)
            rig.expire()
        rig.restart(tolerance=0.06)
        drift = drift_of(rig)[0]
        assert (drift.features, drift.rolling.features[0].name) == (2, "mrn")
        assert not in_clear(tmp_path, "Secret Name", "48100012")


def test_a_reference_file_keeps_the_columns_that_it_watches_from_being_scrubbed(tmp_path):
    (file := tmp_path / "reference.csv").write_text("\n".join(["note", *["none", "some"] * 50]))
    with Rig(tmp_path / "state", horizon="30d", reference=file) as rig:
        rig.send("predictions", identified(400))
        rig.assess()
        rig.expire()
        rows = [{hide_key("mrn"): row.get("mrn")} | row for row in sampled_rows(rig.folder)]
    assert {row.get("mrn", row[hide_key("mrn")]) for row in rows} == {SCRUBBED["id"]}
    assert SCRUBBED["text"] not in json.dumps(rows)


def diagnoses():
    """700 of them, and one that is rare in the first month and common from the third."""
    rng = random.Random(0)
    return patients(
        3000,
        per_day=25,
        diagnosis=lambda n: "Measles" if rng.random() < (0.004, 0.3)[n > 1500] else f"D{rng.randrange(700)}",
        Sex=lambda n: rng.choice(["female", "male", "NA", " TRUE", "4"]),
    )


def test_drift_is_that_of_the_clear_text_whatever_the_key_order_and_batching(tmp_path):
    events = diagnoses()
    with Rig(tmp_path / "whole", horizon="30d", stratum="month") as rig:
        rig.send("predictions", events)
        whole = drift_of(rig)
    with Rig(tmp_path / "pieces", horizon="30d", stratum="month") as rig:
        rig.send("predictions", events[:30])
        assert drift_of(rig)[0].ignored == {"diagnosis": "id"}
        rig.expire()
        rest = random.Random(1).sample(events, len(events))
        for start in range(0, len(rest), 500):
            rig.send("predictions", rest[start : start + 500])
        assert drift_of(rig) == whole
    measles = whole[0].rolling.distributions[0].bins[0]
    assert (measles.label, measles.reference) == ("Measles", None)  # withheld, and not 0

    january, april = (
        [json.dumps(e["features"]) for e in events if e["time"][5:7] == m] for m in ("01", "04")
    )
    clear = Reference(select(january, limit=256, min_count=11).features, parse(january))
    table = clear.read(parse(april))
    assert whole[1][-1].mmd2 == pytest.approx(clear.kernel.measure([clear.prepare(table)])[0], rel=1e-3)
    assert [each.psi for each in whole[1][-1].features] == pytest.approx(
        [each.psi for each in clear.compare(table)], rel=1e-3
    )


def test_a_reference_file_compares_with_text_that_has_no_name_yet(tmp_path):
    rng = np.random.default_rng(0)
    with (file := tmp_path / "reference.csv").open("w") as opened:
        csv.writer(opened).writerows([["Care Unit"], *([f"U{n}"] for n in rng.integers(0, 40, 1000))])
    events = [score(n % 5, n / 30, features={"care_unit": f"U{rng.integers(40)}"}) for n in range(900)]
    with Rig(tmp_path / "state", horizon="30d", reference=file) as rig:
        rig.send("predictions", events)
        drift = drift_of(rig)[0]
        assert rig.rows_in("names") == 0
    assert (drift.features, drift.missing) == (1, []) and drift.rolling.p_value > 0.05


def test_a_category_of_one_patient_is_not_shown(rig):
    events = patients(1200, ward=lambda n: "ab"[n > 620 and n % 2])
    often = [score("one", 40 + n / 96, features={"ward": "Secret Ward"}) for n in range(200)]
    rig.send("predictions", events + often)
    assert labels(drift_of(rig)[0]) == {"ward": ["a", "b", "(other)"]}


def test_wide_rows_take_the_room_of_max_features_also_after_a_restart(rig):
    wave = list(range(20_000))
    events = patients(60, ecg=lambda n: wave, vitals=lambda n: [n % 7, n % 5], weight=lambda n: n % 30)
    rig.send("predictions", events)
    assert {len(row) for row in sampled_rows(rig.folder)} == {512}
    rig.restart()
    tracemalloc.start()
    drift = drift_of(rig)[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    assert (drift.features, drift.features_over_limit) == (256, 20_003 - 256)
