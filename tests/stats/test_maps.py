from typing import get_args

import numpy as np
import pytest
import statsmodels.api as sm
from river.drift import ADWIN
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import log_loss
from venn_abers import VennAbers

from monitor.stats.calibration.ece import ece
from monitor.stats.recalibration import fit as maps
from monitor.stats.recalibration.fit import REVERSED, fit_map, mapped
from monitor.stats.recalibration.map import Method
from monitor.stats.recalibration.model_choice import compare, shortlist
from monitor.stats.sequential.adwin import last_change, stable_length
from monitor.summaries.tally import Sums, Tally

METHODS = get_args(Method)
PROBES = np.sort([0, 1e-318, 1e-300, 1e-9, 1 - 1e-16, 1, *np.linspace(0, 1, 2001)])


def kinked(z):
    return np.where(z < -1, z, -1 + 0.1 * (z + 1)) + np.maximum(z, 0) * 1.5


def sample(fault=lambda z: z, n=4000, seed=0, mean=-1.2, digits=12):
    random = np.random.default_rng(seed)
    z = random.normal(mean, 1.1, n)
    p = expit(z).round(digits).clip(10.0**-digits, 1 - 10.0**-digits)
    return p, (random.random(n) < expit(fault(z))).astype(float)


@pytest.mark.parametrize("weighted", [False, True])
def test_logistic_maps_agree_with_statsmodels(weighted):
    p, y = sample(lambda z: 0.4 + 0.6 * z)
    w = np.where(y, 1, 3.0) if weighted else np.ones_like(y)
    z, tally = logit(p), Tally.of(p, y, w)
    for method, design, offset in [
        ("platt", sm.add_constant(z), None),
        ("temperature", z, None),
        ("intercept", np.ones_like(z), z),
    ]:
        oracle = sm.GLM(y, design, sm.families.Binomial(), offset=offset, freq_weights=w).fit()
        assert fit_map(method, tally)(p) == pytest.approx(oracle.fittedvalues, abs=2e-4)


def test_isotonic_agrees_with_scikit_learn():
    p, y = sample(kinked, digits=2)
    w = np.random.default_rng(1).uniform(0.2, 5, len(p))
    oracle = IsotonicRegression(out_of_bounds="clip").fit(p, y, w)
    assert fit_map("isotonic", Tally.of(p, y, w))(PROBES) == pytest.approx(oracle.predict(PROBES), abs=1e-8)


def test_pooling_many_scores_keeps_isotonic_close():
    p, y = sample(kinked, n=50_000)
    curve = fit_map("isotonic", Tally.of(p, y))
    assert np.abs(curve(p) - IsotonicRegression().fit_transform(p, y)).mean() < 0.003
    assert len(curve.scores) < 150


def test_venn_abers_agrees_with_its_package():
    p, y = sample(kinked, n=600, digits=2)
    oracle = VennAbers().fit(np.column_stack([1 - p, p]), y)
    expected = oracle.predict_proba(np.column_stack([1 - p, p]))[0][:, 1]
    assert fit_map("venn_abers", Tally.of(p, y))(p) == pytest.approx(expected, abs=1e-8)


def test_the_smooth_map_follows_a_bend_that_platt_cannot():
    tally, (p, _) = Tally.of(*sample(kinked, n=50_000)), sample(seed=1)
    smooth, platt = (
        np.abs(fit_map(m, tally)(p) - expit(kinked(logit(p)))).mean() for m in ("smooth", "platt")
    )
    assert smooth < 0.008 < 0.02 < platt


def test_the_smooth_fit_finds_the_constrained_optimum():
    p, y = sample(lambda z: z + 1.5 * np.sin(2 * z))  # falls in places, so the constraint binds
    design = maps._ramps(logit(p), np.linspace(-5, 3, 10))
    change = np.diff(np.eye(11)[1:], axis=0)
    penalty, start = change.T @ change, np.append(-5, np.ones(10))

    def loss(theta):
        return log_loss(y, expit(design @ theta), normalize=False) + theta @ penalty @ theta / 2

    theta, _ = maps._penalised(design, np.ones_like(y), y, penalty, start)
    oracle = minimize(loss, theta + 0.05, bounds=[(None, None)] + [(0, None)] * 10, method="SLSQP")
    assert theta[1:].min() == 0
    assert loss(theta) == pytest.approx(oracle.fun, abs=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_the_unit_of_the_weights_does_not_matter(method):
    p, y = sample(kinked)
    w = np.where(y, 1, 4.0)
    assert fit_map(method, Tally.of(p, y, w))(p) == pytest.approx(fit_map(method, Tally.of(p, y, w / 500))(p))


@pytest.mark.parametrize("method", METHODS)
def test_every_map_never_falls_and_stays_within_0_and_1(method):
    fitted = 0
    for seed in range(60):
        random = np.random.default_rng(seed)
        n = random.choice([4, 30, 1000])
        p = np.append(expit(random.normal(0, random.choice([0.01, 1, 20]), n)), [0, 1e-318, 1][: seed % 4])
        y = random.random(len(p)) < 0.1 + 0.8 * p * random.random()
        curve = fit_map(method, Tally.of(p, y, np.exp(random.normal(0, seed % 3 * 2, len(p)))))
        if not isinstance(curve, str):
            fitted += 1
            risks = curve(PROBES)
            assert np.diff(risks).min() >= -1e-15
            assert 0 <= risks[0] <= risks[-1] <= 1
    assert fitted >= 25


@pytest.mark.parametrize(
    ("p", "y", "reason"),
    [
        ([], [], "there are no labelled rows"),
        ([0.1, 0.2], [0, 0], "every outcome is the same"),
        ([0.3, 0.3], [0, 1], "every score is the same"),
        ([0.1, 0.9], [0, 1], "the scores separate the outcomes completely"),
        ([0.1] * 3 + [0.9] * 3, [1, 1, 0, 0, 0, 1], REVERSED),
    ],
)
def test_what_cannot_be_fitted_says_why(p, y, reason):
    assert {fit_map(method, Tally.of(p, y)) for method in ("platt", "temperature", "smooth")} == {reason}


def test_trials_match_the_rows():
    earlier, (p, y) = Tally.of(*sample(kinked)), sample(kinked, seed=1)
    later = Tally.of(p, y)
    trials = compare(earlier, later)
    assert trials["none"].ece == ece(later)
    for method in ("intercept", "platt", "smooth"):
        curve = fit_map(method, earlier)
        assert trials[method].log_loss == pytest.approx(log_loss(y, curve(p)), abs=1e-4)
        assert (
            trials[method].ece
            == ece(mapped(later, curve))
            == pytest.approx(ece(Tally.of(curve(p), y)), abs=2e-3)
        )


@pytest.mark.parametrize(
    ("fault", "mean", "expected"),
    [
        (lambda z: z, -1.2, "none"),
        (lambda z: z + 0.5, -1.2, "intercept"),
        (lambda z: z + 0.9, -4.6, "intercept"),
        (lambda z: 0.5 * z, -1.2, "temperature"),
        (lambda z: -0.5 + 0.4 * z, -1.2, "platt"),
        (kinked, -1.2, "smooth"),
    ],
)
def test_the_simplest_map_that_mends_a_planted_fault_is_chosen(fault, mean, expected):
    def choice(seed):
        return shortlist(compare(*(Tally.of(*sample(fault, 20_000, 2 * seed + i, mean)) for i in (0, 1))))[0]

    assert [choice(seed) for seed in range(5)] == [expected] * 5


def test_a_negligible_fault_in_heavy_traffic_needs_no_map():
    earlier, later = (Tally.of(*sample(lambda z: z + 0.04, 500_000, seed)) for seed in (0, 1))
    trials = compare(earlier, later)
    assert trials["intercept"].log_loss < trials["none"].log_loss
    assert shortlist(trials)[0] == "none"
    assert shortlist(trials, miscalibrated=True)[0] == "intercept"


def ticks_of(fault, seed, mean=-1.2, rows=40, ticks=700):
    p, y = sample(fault, rows * ticks, seed, mean)
    return Sums.of_rows(p, y, np.ones_like(p)).grouped(np.arange(len(p)) // rows, ticks)


def step_at(share, size):
    return lambda z: z + size * (np.arange(len(z)) >= share * len(z))


def test_the_core_of_adwin_is_what_river_publishes():
    values = np.random.default_rng(0).normal(size=130) + 3 * (np.arange(130) >= 100)
    public, noise = ADWIN(clock=1, max_buckets=32), np.sqrt(np.mean(np.diff(values) ** 2) / 2)
    for value in values / noise:
        public.update(value)
        if public.drift_detected:
            public._drift_detected = False  # or its next update would erase the window
    assert 30 <= stable_length(values) == public.width < 60
    assert stable_length(values / 1000) == stable_length(values)


@pytest.mark.parametrize(("mean", "rows"), [(-1.2, 40), (-5.5, 400)])
def test_adwin_finds_a_step_and_leaves_noise_alone(mean, rows):
    assert [last_change(ticks_of(lambda z: z, seed, mean, rows)) for seed in range(5)] == [0] * 5
    assert 480 <= last_change(ticks_of(step_at(0.7, 1), 0, mean, rows)) <= 500


def test_a_change_never_leaves_too_few_rows():
    assert last_change(ticks_of(step_at(0.98, 3), 0)) == 700 - 1000 // 40


def test_a_change_of_traffic_is_no_change():
    p, y = sample(lambda z: z + 0.5, 200_000)
    tick = np.append(np.arange(10_000) // 20, 500 + np.arange(190_000) // 1900)
    assert last_change(Sums.of_rows(p, y, np.ones_like(p)).grouped(tick, 600)) == 0


@pytest.mark.parametrize("method", ["isotonic", "venn_abers"])
def test_separation_is_no_obstacle_to_a_step(method):
    p = np.linspace(0.05, 0.95, 200)
    assert fit_map(method, Tally.of(p, p > 0.3))(np.array([0.1, 0.8])) == pytest.approx([0, 1], abs=0.05)
