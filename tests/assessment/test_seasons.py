"""A yearly cycle in the features is learned, and faults are not."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from monitor.stats.drift.embedding import combined, embed
from monitor.stats.drift.mmd import mmd_test
from tests.assessment.test_drift import DAY, assess, codes, dates, drift_alerts, findings, part, stream
from tests.support.product import Rig


def seasonal(days, seed=0):
    table, day = stream(days, per_day=12, seed=seed)
    table["x0"] += 1.5 * np.cos(2 * np.pi * day / 365.25)
    table["weather"] = np.where(day % 365.25 < 182, "cold", "warm")
    return table, day


def test_the_distance_of_embeddings_is_about_the_mmd():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 1000, 6))
    for shift in (0, 0.5):
        exact = mmd_test(x, y + shift, permutations=1)
        sides = [embed(side.T / exact.bandwidth, np.arange(1000)) for side in (x, y + shift)]
        difference = combined([1, -1], sides)
        assert difference.mmd2 == pytest.approx(exact.mmd2, rel=0.15, abs=1e-4)
        assert difference.noise_sd == pytest.approx(exact.null_sd, rel=0.25)


def test_a_cycle_fires_in_its_first_year_only_though_old_rows_are_deleted(tmp_path):
    table, day = seasonal(1310)
    with Rig(tmp_path, horizon="7d") as rig:
        for start in range(0, 1310, 131):
            rig.load(part(table, (day >= start) & (day < start + 131)))
            for _ in range(2):
                rig.assess(wait=31 * DAY)
                rig.expire()
        rig.restart(tolerance=0.04)  # voids every cache
        model = rig.assess().models[0]
        periods = rig.assessor.history(rig.ledger.versions()[0]).sample_periods
    assert sum(not period.size for period in periods) > 30
    assert dates(model) == [("2020-05-01", "2021-04-01")]
    assert model.drift.seasonal and "drift_seasonal" in codes(model)
    assert findings(model) == findings(assess(table, horizon="7d"))


def test_a_shift_beside_a_cycle_fires_under_its_own_name_and_for_as_long_as_it_lasts():
    table, day = seasonal(1826)
    table["x2"][(day >= 912) & (day < 1461)] += 1.5
    model = assess(table)
    assert dates(model)[1:] in ([("2022-08-01", "2024-04-01")], [("2022-09-01", "2024-04-01")])
    assert "led by x2 (up" in drift_alerts(model)[1].summary and "x0" not in drift_alerts(model)[1].summary


def test_a_year_in_the_reference_teaches_the_cycle_at_once():
    assert not dates(assess(seasonal(1096)[0], developed="2021-01-01"))


def test_a_cycle_is_learned_against_a_file_of_all_seasons(tmp_path):
    training = {name: column for name, column in seasonal(365, seed=1)[0].items() if name[0] in "xw"}
    pyarrow.parquet.write_table(pa.table(training), tmp_path / "training.parquet")
    found = dates(assess(seasonal(1096)[0], reference=tmp_path / "training.parquet"))
    assert found and all(resolved and resolved <= "2021-04-01" for _, resolved in found)


@pytest.mark.parametrize(
    "faults",
    [[(121, 1400)], [(152, 244), (883, 975)], [(517, 609), (883, 975)], [(91, 700), (883, 975)]],
    ids=["it lasts", "it skips a year", "the first year lacked it", "it outlasted a year"],
)
def test_a_fault_is_not_taken_for_a_season(faults):
    table, day = stream(1096, per_day=12)
    for start, end in faults:
        table["x0"][(day >= start) & (day < end)] += 1.5
    found = dates(assess(table))
    assert [resolved is None for _, resolved in found] == [end > 1096 for _, end in faults]
