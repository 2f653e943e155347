"""The public names of `monitor`."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import utils
from sklearn.calibration import calibration_curve

import monitor


def stream(rows, shift=0.0, seed=0):
    rng = np.random.default_rng(seed)
    logit = rng.normal(-1.2, 1.1, rows)
    return rng.random(rows) < 1 / (1 + np.exp(-logit - shift)), 1 / (1 + np.exp(-logit))


@pytest.fixture(scope="module")
def frame():
    y, p = stream(3000)
    times = pd.date_range("2024-01-01", periods=3000, freq="2h")
    return pd.DataFrame({"time": times, "probability": p, "outcome": y, "site": ["<b>", "b", "b"] * 1000})


def test_every_public_name_exists_and_is_documented(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/reference/api.md").read_text()
    assert all(getattr(monitor, name).__doc__ and name in manual for name in monitor.__all__)
    assert not hasattr(monitor, "missing")


def test_pandas_polars_and_arrow_give_one_assessment(frame):
    shuffled = frame.sample(frac=1, random_state=0)
    tables = frame, shuffled, pl.from_pandas(frame), pa.table(frame)
    first, *others = (monitor.assess(table, segments="site") for table in tables)
    assert all(other == first for other in others)
    assert first.strata_table()["n"].to_pylist() == [1092, 1092, 816]
    assert (
        monitor.Assessment.model_validate_json(first.model_dump_json()).strata_table() == first.strata_table()
    )
    assert "Healthy" in repr(first) and "Healthy" in first._repr_html_() and "<b>" not in first._repr_html_()


def test_faults_are_told(frame):
    with pytest.warns(UserWarning, match="probability"):
        monitor.assess(frame.assign(probability=frame.probability.mask(frame.index == 3, 23)))
    with pytest.raises(monitor.UsageError, match="did you mean horizon"):
        monitor.assess(frame, horizn="30d")
    with pytest.raises(monitor.UsageError, match="probability"):
        monitor.assess(frame.drop(columns="probability"))


@pytest.mark.parametrize("bins", [7, 15])
def test_ece_agrees_with_scikit_learn(bins):
    y, p = stream(5000, 0.3)
    observed, predicted = calibration_curve(y, p, n_bins=bins)
    counts = np.histogram(p, bins, (0, 1))[0]
    assert monitor.ece(y, p, bins=bins) == pytest.approx(
        counts[counts > 0] @ abs(observed - predicted) / 5000
    )


def test_small_cases():
    assert monitor.ece([0, 1] * 5, [0.3] * 10, by_mass=True) == pytest.approx(0.2)
    assert monitor.ece([1, 0], [0.3, 0.3], weight=[3, 1]) == pytest.approx(0.45)
    found = monitor.calibration(np.zeros(200), np.linspace(0.01, 0.2, 200))
    assert found.ece and found.brier and found.slope is None and found.auc is None and found.reason


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_of_the_weights_does_not_matter(scale):
    y, p = stream(500, 0.3)
    plain, scaled = (monitor.calibration(y, p, weight=(1 + p) * each) for each in (1, scale))
    for name in ("ece_interval", "noise_floor", "oe_interval", "slope_interval", "auc"):
        assert getattr(scaled, name) == pytest.approx(getattr(plain, name))
    with pytest.raises(monitor.UsageError, match="weight"):
        monitor.calibration(y, p, weight=np.where(p < 0.3, scale, 1))


@pytest.mark.parametrize(
    ("y", "p"),
    [
        ([], []),
        ([1], [0.5, 0.5]),
        ([1, 0], [23, 5]),
        ([2, 0], [0.5, 0.5]),
        ([1, 0], [np.nan, 0.5]),
        (["a"], [1]),
        ([1, 0], [[0.4, 0.6], [0.7, 0.3]]),
    ],
)
@pytest.mark.parametrize("function", ["ece", "calibration"])
def test_unusable_arrays_are_refused(function, y, p):
    with pytest.raises(monitor.UsageError):
        getattr(monitor, function)(y, p)


def test_fit_decay_agrees_with_polyfit():
    t, error, rows = np.arange(6.0), np.array([0.01, 0.04, 0.04, 0.06, 0.05, 0.08]), np.arange(1, 7) * 100
    fit = monitor.fit_decay(t, error, rows=rows)
    assert [fit.alpha, fit.beta] == pytest.approx(np.polyfit(np.log1p(t), error, 1, w=np.sqrt(rows)))
    with pytest.raises(monitor.UsageError, match="3 different"):
        monitor.fit_decay([1, 1, 2], [0.1, 0.2, 0.3])


def test_the_river_metric_rolls_and_pickles():
    y, p = stream(2000, 0.3)
    whole, rolling = monitor.ECE(), utils.Rolling(monitor.ECE, 300)
    for row in zip(y, p, strict=True):
        whole.update(*row)
        rolling.update(*row)
    assert pickle.loads(pickle.dumps(whole)).get() == pytest.approx(monitor.ece(y, p))
    assert rolling.get() == pytest.approx(monitor.ece(y[-300:], p[-300:]))
    assert whole.clone().get() == 0


def test_the_river_detector_waits_for_a_fault_and_finds_it():
    def detections(detector, y, p):
        return [row for row, x in enumerate(y - p) if detector.update(x) or detector.drift_detected]

    detector = monitor.PageRule()
    assert not detections(detector, *stream(20_100, 0.12))
    twin, faulty = copy.deepcopy(detector), stream(4000, 0.667, seed=1)
    found = detections(detector, *faulty)
    assert found and found[0] < 2500 and found == detections(twin, *faulty)
    assert detector.onset >= 19_000
    with pytest.raises(monitor.UsageError):
        detector.update(float("nan"))


def test_applying_a_map_loads_no_heavy_library():
    code = "import sys; from monitor import RecalibrationMap; print(*sys.modules)"
    assert not {"river", "scipy", "duckdb", "pyarrow"} & set(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )


@pytest.mark.parametrize("bins", [0, 2.5])
def test_a_wrong_number_of_bins_is_refused(bins):
    with pytest.raises(monitor.UsageError, match="whole number"):
        monitor.ece([0, 1], [0.2, 0.7], bins=bins)
    with pytest.raises(monitor.UsageError, match="whole number"):
        monitor.ECE(bins)
