"""The statistics of one tally, against independent tools and worked examples."""

import calibration as verified
import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from scipy import stats
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.calibration import calibration_curve
from statsmodels.stats.diagnostic_gen import test_chisquare_binning as chisquare_binning
from statsmodels.stats.proportion import proportion_confint

from monitor.assessment.calibration.measures import basic_measures, measure
from monitor.stats.calibration import ece as calibration
from monitor.stats.calibration import levels, performance
from monitor.stats.calibration.logistic import fit_logistic, why_unfittable
from monitor.summaries.tally import Tally


def draw(seed, n=5000, a=0.3, b=0.8, mean=-1.2):
    rng = np.random.default_rng(seed)
    z = rng.normal(mean, 1.1, n)
    return expit(z), 1 * (rng.random(n) < expit(a + b * z))


P, Y = draw(0)
W = np.random.default_rng(1).choice([1.0, 2.0, 7.0], len(P))
TALLY = Tally.of(P, Y)
BINS = calibration.equal_width(TALLY)


def measured(p, y, w=1, thresholds=(), min_count=1):
    return measure(Tally.of(p, y, w), thresholds, min_count, bootstrap=True)


def row_ece(p, y, w=1):
    w = np.broadcast_to(w, p.shape)
    return np.abs(np.bincount((p * 15).astype(int), w * (y - p))).sum() / w.sum()


@pytest.mark.parametrize("bins", [10, 15, 20, 30])
def test_ece_agrees_with_uncertainty_calibration(bins):
    assert calibration.ece(TALLY, bins) == approx(verified.get_ece(P, Y, num_bins=bins), abs=1e-12)
    by_mass = calibration.binned_ece(calibration.equal_mass(TALLY, bins))
    assert by_mass == approx(verified.get_ece_em(P, Y, num_bins=bins), abs=1e-3)


def test_equal_mass_bins_are_nearly_equal():
    assert calibration.equal_mass(TALLY, 10).rows == approx(500, abs=15)


def test_debiased_error_agrees_with_uncertainty_calibration():
    binned = verified.bin(list(zip(P, Y, strict=True)), verified.get_equal_prob_bins(P, 15))
    assert calibration.debiased_error(BINS) == approx(verified.unbiased_l2_ce(binned), abs=1e-12)


def test_a_score_on_an_edge_goes_to_the_bin_above():
    assert calibration.equal_width(Tally.of([0.2, 0.6, 1], [0, 1, 1])).rows.nonzero()[0].tolist() == [
        3,
        9,
        14,
    ]


@pytest.mark.parametrize("w", [np.ones(len(P)), W])
def test_brier_and_auc_agree_with_scikit_learn(w):
    found = measured(P, Y, w)
    assert found.brier == approx(metrics.brier_score_loss(Y, P, sample_weight=w), abs=1e-12)
    assert found.auc == approx(metrics.roc_auc_score(Y, P, sample_weight=w), abs=1e-4)
    assert found.ece == approx(row_ece(P, Y, w), abs=1e-12)


def test_the_curve_agrees_with_scikit_learn_and_statsmodels():
    curve = measured(P, Y).curve
    observed, predicted = calibration_curve(Y, P, n_bins=15)
    assert [point.observed for point in curve] == approx(observed)
    assert [point.predicted for point in curve] == approx(predicted)
    for point in curve:
        wilson = proportion_confint(round(point.observed * point.n), point.n, method="wilson")
        assert point.interval == approx(wilson, abs=1e-4)


def test_intercepts_and_slope_agree_with_statsmodels():
    found, x, family = measured(P, Y), logit(P), sm.families.Binomial()
    line = sm.GLM(Y, sm.add_constant(x), family).fit()
    shift = sm.GLM(Y, np.ones(len(Y)), family, offset=x).fit()
    assert [found.slope_intercept, found.slope] == approx(line.params, abs=1e-3)
    assert np.array([found.slope_intercept_interval, found.slope_interval]) == approx(
        line.conf_int(), abs=1e-3
    )
    assert found.citl == approx(shift.params[0], abs=1e-4)
    assert found.citl_interval == approx(shift.conf_int()[0], abs=1e-4)
    assert fit_logistic(TALLY, "slope").slope == approx(sm.GLM(Y, x, family).fit().params[0], abs=1e-3)


def test_weighted_fit_has_the_robust_covariance():
    robust = sm.GLM(Y, sm.add_constant(logit(P)), sm.families.Binomial(), var_weights=W).fit(cov_type="HC0")
    fit = fit_logistic(Tally.of(P, Y, W))
    assert fit[:2] == approx(robust.params, abs=1e-3)
    assert np.sqrt(fit.covariance.diagonal()) == approx(robust.bse, rel=0.05)


@pytest.mark.parametrize("free", ["intercept", "slope", "both"])
def test_the_fit_converges_for_scores_that_are_far_off(free):
    rng = np.random.default_rng(2)
    p = np.concatenate([np.zeros(50), expit(rng.normal(-8, 1, 500)), np.ones(50)])
    y = 1 * (rng.random(len(p)) < 0.7)
    x = logit(p.clip(1e-6, 1 - 1e-6))
    residual = y - fit_logistic(Tally.of(p, y), free).predict(p)
    if free != "slope":
        assert residual.mean() == approx(0, abs=5e-3)
    if free != "intercept":
        assert (residual * x).mean() == approx(0, abs=2e-2)


@pytest.mark.parametrize(
    ("p", "y", "free", "reason"),
    [
        ([], [], "both", "no labelled rows"),
        ([0.1, 0.2], [0, 0], "intercept", "every outcome"),
        ([0.3, 0.3], [0, 1], "both", "every score"),
        ([0.1, 0.2, 0.3], [0, 0, 1], "both", "separate"),
        ([0.1, 0.2, 0.2, 0.3], [1, 1, 0, 0], "both", "separate"),
        ([0.1, 0.4, 0.6], [0, 0, 1], "slope", "separate"),
    ],
)
def test_a_fit_without_a_maximum_says_why(p, y, free, reason):
    assert fit_logistic(Tally.of(p, y), free) is None
    assert reason in why_unfittable(Tally.of(p, y), free)


def test_hosmer_lemeshow_agrees_with_statsmodels():
    p = np.repeat(np.linspace(0.02, 0.8, 100), 20)
    y = 1 * (np.random.default_rng(3).random(len(p)) < p + 0.02)
    oracle = chisquare_binning(np.c_[1 - y, y], np.c_[1 - p, p], sort_var=p, bins=10, df=10)
    found = levels.hosmer_lemeshow(Tally.of(p, y))
    assert (found.statistic, found.p_value) == approx((oracle.statistic, oracle.pvalue))


def test_the_test_of_weak_calibration_is_the_score_test():
    p, y = draw(4, a=0.05, b=0.97)
    model = sm.GLM(y, sm.add_constant(logit(p)), sm.families.Binomial())
    score, information = model.score(np.array([0, 1.0])), -model.hessian(np.array([0, 1.0]))
    mean, weak = levels.score_tests(Tally.of(p, y))
    assert mean.statistic == approx(score[0] ** 2 / information[0, 0], rel=1e-3)
    assert weak.statistic == approx(score @ np.linalg.solve(information, score), rel=1e-2)


def test_each_level_of_calibration_is_told_apart():
    p = np.repeat([0.1, 0.3, 0.5, 0.7, 0.9], 1000)

    def level(*rates):
        return measured(p, 1 * (np.tile(np.arange(1000), 5) < np.repeat(rates, 1000))).level

    assert level(100, 300, 500, 700, 900) == "moderate"
    assert level(130, 270, 500, 670, 930) == "weak"
    assert level(200, 350, 500, 650, 800) == "mean"
    assert level(150, 350, 550, 750, 950) == "none"


def test_murphy_on_a_worked_example():
    parts = measured([0.1] * 4 + [0.7] * 4, [0, 0, 0, 1, 1, 1, 1, 0]).brier_parts
    assert parts.model_dump() == approx(
        {"reliability": (0.15**2 + 0.05**2) / 2, "resolution": 0.25**2, "uncertainty": 0.25, "within_bins": 0}
    )


def test_the_papers_formula_on_a_worked_example():
    found = measured([0.1] * 4 + [0.5] * 5, [0] * 8 + [1])
    assert found.paper.se == approx(np.sqrt((0.09 / 4 + 0.25 / 5) / 2))


@pytest.mark.parametrize("mean", [-1.2, -6])
def test_the_noise_floor_is_the_mean_ece_of_a_calibrated_model(mean):
    p, y = draw(5, n=500, mean=mean)
    rng = np.random.default_rng(5)
    simulated = np.mean([row_ece(p, rng.random(len(p)) < p) for _ in range(3000)])
    assert measured(p, y).noise_floor == approx(simulated, rel=0.04)


@pytest.mark.parametrize(("mean", "weighted"), [(-1.2, False), (-5, False), (-1.2, True)])
def test_the_bootstrap_agrees_with_resampling_rows(mean, weighted):
    (p, y), rng = draw(6, n=2000, mean=mean), np.random.default_rng(6)
    w = W[:2000] if weighted else np.ones(2000)
    classes = np.flatnonzero(y), np.flatnonzero(1 - y)
    resamples = (np.concatenate([rng.choice(rows, len(rows)) for rows in classes]) for _ in range(1500))
    by_rows = [row_ece(p[rows], y[rows], w[rows]) for rows in resamples]
    draws = calibration.bootstrap_ece(Tally.of(p, y, w))
    assert len(draws) == 1000
    assert draws.mean() == approx(np.mean(by_rows), rel=0.02)
    assert draws.std() == approx(np.std(by_rows), rel=0.1)


def test_the_bootstrap_ignores_the_order_of_rows():
    assert calibration.bootstrap_ece(Tally.of(P[::-1], Y[::-1])) == approx(calibration.bootstrap_ece(TALLY))


@pytest.mark.parametrize("threshold", [0.075, 0.2, 0.333])
def test_decisions_agree_with_scikit_learn(threshold):
    p = P.round(3)
    (found,) = measured(p, Y, W, [threshold]).decisions
    flags = p >= threshold
    _, false, _, true = metrics.confusion_matrix(Y, flags, sample_weight=W, normalize="all").ravel()
    assert found.flag_rate == approx(false + true)
    assert found.sensitivity == approx(metrics.recall_score(Y, flags, sample_weight=W))
    assert found.ppv == approx(metrics.precision_score(Y, flags, sample_weight=W))
    assert found.net_benefit == approx(true - false * threshold / (1 - threshold))


def test_score_psi_is_the_symmetric_divergence_on_deciles():
    later, _ = draw(7, mean=-0.7)
    edges = [0, *np.quantile(P, np.arange(1, 10) / 10), 1]
    before, now = (np.histogram(p, edges)[0] for p in (P, later))
    deciles = performance.score_deciles(TALLY)
    expected = stats.entropy(before, now) + stats.entropy(now, before)
    assert performance.score_psi(deciles, Tally.of(later, 0)) == approx(expected, rel=0.02)
    assert performance.score_psi(deciles, TALLY) == approx(0)


def test_score_psi_sees_a_constant_score_change():
    deciles = performance.score_deciles(Tally.of([0.3] * 500, 0))
    assert performance.score_psi(deciles, Tally.of([0.3] * 900, 0)) < 0.01
    assert performance.score_psi(deciles, Tally.of([0.4] * 900, 0)) > 1


def test_the_scale_of_the_weights_changes_nothing():
    small, large = (measured(P, Y, W * scale).model_dump() for scale in (1e-3, 1e3))
    for name in (
        "ece_interval",
        "noise_floor",
        "debiased_error",
        "oe_interval",
        "slope_interval",
        "level_p_values",
    ):
        assert small[name] == approx(large[name])


@pytest.mark.parametrize("weights", ["none", "random", "by score", "by outcome"])
def test_intervals_cover_the_truth(weights):
    z = stats.norm.ppf((np.arange(100_000) + 0.5) / 100_000, -1.2, 1.1)
    p, risk = expit(z), expit(z + 0.4)
    truth = {
        "ece": row_ece(p, risk),
        "oe": risk.sum() / p.sum(),
        "citl": 0.4,
        "slope": 1,
        "slope_intercept": 0.4,
    }
    rng, runs, covered = np.random.default_rng(8), 200, dict.fromkeys(truth, 0)
    for seed in range(runs):
        p, y = draw(seed, n=4000, a=0.4, b=1)
        thinned = {
            "none": p < 0,
            "random": rng.random(len(p)) < 0.7,
            "by score": p < 0.3,
            "by outcome": y == 0,
        }
        w = np.where(thinned[weights], 8, 1)
        kept = rng.random(len(p)) < 1 / w
        found = measure(Tally.of(p[kept], y[kept], w[kept]), (), 1)
        for name, value in truth.items():
            low, high = getattr(found, f"{name}_interval")
            covered[name] += low <= value <= high
    assert min(covered.values()) >= 0.91 * runs
    if weights != "by outcome":  # there they are wider than they need be
        assert covered["slope"] < runs and covered["oe"] < runs


def test_no_events_leave_ece_and_brier_known():
    found = measured(P[:200], np.zeros(200))
    assert (found.ece, found.brier) == approx((P[:200].mean(), (P[:200] ** 2).mean()))
    assert (found.slope, found.auc, found.citl, found.reason) == (
        None,
        None,
        None,
        "every outcome is the same",
    )
    assert found.oe_interval[0] == approx(0, abs=1e-12) and 0 < found.oe_interval[1] < 0.2


def test_a_score_of_one_is_in_the_last_bin():
    assert measured([0.96, 1], [1, 0]).ece == approx(0.48)


def test_a_score_of_zero_with_an_event_counts():
    found = measured([0, *P], [1, *Y])
    assert (found.n, found.events) == (len(P) + 1, Y.sum() + 1)
    assert found.slope == approx(0.8, abs=0.1)


def test_constant_scores_have_one_ece_under_every_binning():
    found = measured([0.3] * 100, [0, 1] * 50)
    assert [way.ece for way in found.ece_by_binning] == approx([0.2] * 8)
    assert (found.slope, found.auc, found.reason) == (None, 0.5, "every score is the same")
    assert found.citl == approx(-logit(0.3))


@pytest.mark.parametrize("p", [[0], [1], [1e-318], [0, 1e-318, 1], [1 - 1e-16, 0.5], [1e-11, 2e-11]])
@pytest.mark.parametrize("y", [[0], [1], [0, 1]])
@pytest.mark.parametrize("w", [[1], [1e-9, 0.1, 0.7, 1e9]])
def test_extreme_rows_give_finite_or_unknown_values(p, y, w):
    found = measured(*(np.resize(column, 36) for column in (p, y, w)), thresholds=[0.5])
    assert 0 <= found.ece_interval[0] <= found.ece + 1e-12 and found.ece <= found.ece_interval[1] + 1e-12
    assert found.reason or None not in (found.slope, found.auc, found.oe_ratio)


def test_small_counts_are_withheld():
    assert basic_measures(calibration.equal_width(Tally.of(P[:10], Y[:10])), 11).model_dump(
        exclude_none=True
    ) == {
        "n": 10,
        "cases": 10,
        "reason": "withheld: fewer cases than min_count (11)",
    }
    found = measured([0.1] * 20 + [0.9] * 3, [0] * 19 + [1] * 4, thresholds=[0.5], min_count=11)
    assert [point.n for point in found.curve] == [23]
    assert (found.decisions[0].ppv, found.decisions[0].sensitivity) == (None, None)


@pytest.mark.parametrize("p", [1 * (P > 0.5), 0 * P, 1e-318 + 0 * P])
def test_class_labels_given_as_scores_have_no_logistic_fit(p):
    found = measured(p, Y)
    assert (found.citl, found.slope) == (None, None)
    assert "every score is 0 or 1" in found.reason and found.ece > 0.1
