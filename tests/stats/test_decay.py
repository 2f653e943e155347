"""The decay fit, the rival forms and the forecast, on arrays."""

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import optimize, stats
from scipy.special import expit

from monitor.stats.calibration.ece import equal_width
from monitor.stats.decay.correlation import pearson
from monitor.stats.decay.curves import fit_forms
from monitor.stats.decay.forecast import forecast
from monitor.stats.decay.line import StratumErrors, fit_line, t_star
from monitor.summaries.tally import Tally

T = np.arange(12) + 0.5
ROWS = np.linspace(3000, 1000, 12)
NOISE = np.random.default_rng(0).normal(0, 0.1 / np.sqrt(ROWS))
EXACT = np.zeros(12)
SHAPES = {
    "none": 0.02 + 0 * T,
    "logarithmic": 0.03 * np.log1p(T),
    "linear": 0.006 * T,
    "square_root": 0.02 * np.sqrt(T),
    "power": 0.0002 * T**2.4,
    "piecewise": 0.01 + 0.06 * (T > 7),
}


def forms_of(error, variance=EXACT):
    return {curve.form: curve for curve in fit_forms(T, error, ROWS, variance)}


def forecast_of(error, tolerance=0.05):
    return forecast(T, error, ROWS, 1e-4 / ROWS, tolerance)


def series_of(rng, gaps, sizes):
    """Strata whose true risk is the score plus a gap."""
    strata = []
    for gap, size in zip(gaps, sizes, strict=True):
        p = 0.1 + 0.7 * expit(rng.normal(-1, 1.1, int(size)))
        strata.append(equal_width(Tally.of(p, rng.random(len(p)) < p + gap)))
    return StratumErrors.of(list(np.arange(len(strata)) + 0.5), strata)


def test_the_line_agrees_with_statsmodels():
    error = SHAPES["linear"] + NOISE
    oracle, line = sm.WLS(error, sm.add_constant(np.log1p(T)), ROWS).fit(), fit_line(T, error, ROWS)
    assert (line.beta, line.alpha) == approx(oracle.params)
    assert line.interval == approx(oracle.conf_int()[1])
    assert (line.r2, line.se) == approx((oracle.rsquared, oracle.bse[1]))
    assert line.influence @ error == approx(line.alpha)


def test_bic_and_bands_agree_with_statsmodels():
    error, later = SHAPES["square_root"] + NOISE, np.array([3.0, 20.0])
    curves, flat = forms_of(error), sm.WLS(error, np.ones(12), ROWS).fit()
    for form, shape in {"logarithmic": np.log1p, "linear": np.positive, "square_root": np.sqrt}.items():
        oracle = sm.WLS(error, sm.add_constant(shape(T)), ROWS).fit()
        assert curves[form].bic - curves["none"].bic == approx(oracle.bic - flat.bic)
        band = oracle.get_prediction(sm.add_constant(shape(later))).conf_int(alpha=0.2)
        assert curves[form].band(later)[[0, 2]] == approx(band.T)


def test_the_power_law_agrees_with_scipy():
    error = SHAPES["power"] + NOISE / 5
    fitted, _ = optimize.curve_fit(lambda t, b, a, g: b + a * t**g, T, error, [0, 1e-3, 2], ROWS**-0.5)
    curve = forms_of(error)["power"]
    assert curve.shape == approx(fitted[2], rel=0.03)
    assert curve.band(T)[1] == approx(fitted[0] + fitted[1] * T ** fitted[2], abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_the_changepoint_is_that_of_an_exhaustive_search(seed):
    error = np.random.default_rng(seed).normal(0, 0.01, 12)
    fits = {t: sm.WLS(error, np.c_[np.ones(12), np.log1p(T), t < T], ROWS).fit() for t in range(2, 11)}
    best = min(fits, key=lambda t: fits[t].ssr)
    curve = forms_of(error)["piecewise"]
    assert curve.shape == best
    assert curve.coefficients == approx(fits[best].params)


@pytest.mark.parametrize("form", SHAPES)
def test_bic_picks_the_planted_form(form):
    assert forecast_of(SHAPES[form] + NOISE / 10).curves[0].form == form


def test_three_strata_that_happen_to_line_up_do_not_establish_a_form():
    t = T[:3]
    found = forecast(t, 0.01 + 0.002 * t, np.full(3, 500.0), np.full(3, 0.02**2), 0.05)
    assert (found.curves[0].form, found.established, found.status) == ("none", False, "no_decay_seen")


def test_the_expected_date_is_the_papers_t_star_for_a_logarithm():
    found = forecast_of(SHAPES["logarithmic"], tolerance=0.09)
    assert found.status == "expected"
    assert found.expected == approx(t_star(0.03, 0, 0.09), rel=1e-5) == approx(np.e**3 - 1, rel=1e-5)
    assert found.earliest < found.expected < found.latest


@pytest.mark.parametrize(
    ("error", "status", "expected"),
    [
        (SHAPES["linear"], "already_passed", 0.05 / 0.006),
        (SHAPES["piecewise"], "already_passed", 7),
        (SHAPES["none"] + 0.1, "already_passed", 0.5),
        (SHAPES["none"], "no_decay_seen", None),
        (EXACT, "no_decay_seen", None),
        (0.08 - SHAPES["linear"], "no_decay_seen", None),
        (SHAPES["logarithmic"] / 4, "not_in_sight", None),
        (SHAPES["logarithmic"] - 0.05 * (T > 6), "expected", np.expm1(0.1 / 0.03)),
    ],
)
def test_every_kind_of_history_has_an_answer(error, status, expected):
    found = forecast_of(error)
    assert (found.status, found.expected) == (status, expected and approx(expected, rel=1e-4))


@pytest.mark.parametrize("hours", [1, 24 * 365])
def test_dates_are_in_order_for_any_history(hours):
    rng = np.random.default_rng(1)
    for _ in range(60):
        size = rng.integers(3, 15)
        t = rng.choice([0, 30]) + np.cumsum(rng.integers(1, 4, size)) * hours / 8766
        error = rng.normal(0.03, 0.02) + np.cumsum(rng.normal(0, 0.01, size))
        found = forecast(t, error, rng.uniform(500, 5000, size), np.full(size, 1e-5), 0.05)
        ages = [np.inf if age is None else age for age in (found.earliest, found.expected, found.latest)]
        assert ages == sorted(ages)


def test_signed_errors_on_a_worked_example():
    residuals = np.array([[0.04, -0.01, -0.03], [0.02, 0.02, -0.05]])
    series = StratumErrors(T[:2], np.array([100.0, 100]), residuals, np.ones(2))
    # Pooled residuals 6, 1 and −8 smooth to 13, 0 and −15.
    assert series.signed_errors() == approx([0.07, 0.07])
    assert series.plain_errors() == approx([0.08, 0.09])


def test_shrinking_strata_fool_the_papers_cdi_but_not_the_corrected_one():
    rng, claims = np.random.default_rng(2), np.zeros(2)
    for _ in range(40):
        series = series_of(rng, np.zeros(10), np.geomspace(20_000, 600, 10))
        errors = series.plain_errors(), series.signed_errors()
        claims += [fit_line(series.t, error, series.rows).interval[0] > 0 for error in errors]
    assert claims[0] >= 34 and claims[1] <= 3


def test_the_interval_covers_a_planted_rate():
    rng, covered = np.random.default_rng(3), 0
    for _ in range(150):
        series = series_of(rng, 0.03 * np.log1p(T), ROWS)
        low, high = fit_line(T, series.signed_errors(), series.rows).interval
        covered += low <= 0.03 <= high
    assert 135 <= covered < 150


@pytest.mark.parametrize("gaps", [np.linspace(-0.07, 0.05, 12), [0.04] * 11 + [-0.08]])
def test_after_a_turn_errors_are_signed_as_they_are_now(gaps):
    series = series_of(np.random.default_rng(4), gaps, [8000] * 12)
    assert series.errors_since_turn() == approx(np.array(gaps) * np.sign(gaps[-1]), abs=0.02)


def test_a_long_calibrated_history_seldom_seems_to_turn():
    rng, turns = np.random.default_rng(5), 0
    for _ in range(100):
        series = StratumErrors(
            np.arange(1000.0), np.ones(1000), rng.normal(size=(1000, 15)), np.full(1000, 15.0)
        )
        turns += series.reverses(series.signed_errors()) or series.errors_since_turn() is not None
    assert turns <= 10


def test_pearson_agrees_with_scipy():
    x, y = np.random.default_rng(6).normal(size=(2, 8))
    oracle, found = stats.pearsonr(x, x + y), pearson(x, x + y)
    assert (found.r, found.p_value) == approx(tuple(oracle))
    assert found.interval == approx(oracle.confidence_interval(), abs=1e-4)
    assert pearson(x, 2 * x).interval == approx((1, 1))
    assert pearson(x[:3], y[:3]).interval is None
    assert pearson(x, 0 * x) is None
