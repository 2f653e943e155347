"""Performance without labels, against scikit-learn on fractional weights."""

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit, logit
from scipy.stats import entropy
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from monitor.assessment.expected import CAVEAT
from monitor.config import Settings
from monitor.outputs import report
from monitor.outputs.prometheus.exposition import Exporter
from monitor.outputs.terminal.summary import print_summary
from tests.assessment.test_calibration_alerts import Cohort, day_of, stamps
from tests.support.product import Rig, replay

MONTHLY = {"stratum": "month", "thresholds": [0.3]}


def oracle(p, risk, weight=1):
    """Each row twice: as an event with the weight of its risk, and as a non-event with the rest."""
    y, score = np.repeat([1, 0], len(p)), np.tile(p, 2)
    weights = {"sample_weight": np.concatenate([weight * risk, weight * (1 - risk)])}
    (_, false), (_, true) = metrics.confusion_matrix(y, score >= 0.3, normalize="all", **weights)
    return [
        np.average(y, weights=weights["sample_weight"]),
        metrics.roc_auc_score(y, score, **weights),
        metrics.brier_score_loss(y, score, **weights),
        metrics.recall_score(y, score >= 0.3, **weights),
        metrics.precision_score(y, score >= 0.3, **weights),
        true - false * 0.3 / 0.7,
    ]


def figures(expected):
    (at,) = expected.decisions
    return [expected.event_rate, expected.auc, expected.brier, at.sensitivity, at.ppv, at.net_benefit]


def within(cohort, span):
    return (cohort.day >= day_of(span.start)) & (cohort.day < day_of(span.end))


@pytest.fixture(scope="module")
def ten_years():
    """A ten-year model whose cases become riskier and more alike, with weights and no outcome."""
    cohort = Cohort(100)
    cohort.z = np.where(cohort.day < 60, cohort.z, cohort.z / 2)
    weight = cohort.rng.uniform(0.2, 1, len(cohort.z))
    return cohort, weight, replay(cohort.predictions(weight=weight), horizon="10y", **MONTHLY)


def test_with_no_labels_the_scores_are_taken_as_the_risks(ten_years):
    cohort, weight, assessment = ten_years
    expected = assessment.models[0].expected
    p, rows = expit(cohort.z), within(cohort, expected)
    assert (day_of(expected.start), day_of(expected.end), expected.n) == (70, 100, 6000)
    assert expected.calibration is None
    assert figures(expected) == approx(oracle(p[rows], p[rows], weight[rows]), abs=1e-5)


def test_the_score_psi_needs_no_settled_tick(ten_years):
    cohort, weight, assessment = ten_years
    (model,) = assessment.models
    first, latest = cohort.day < 31, within(cohort, model.expected)
    edges = [-np.inf, *np.quantile(cohort.z[first], np.arange(1, 10) / 10), np.inf]
    a, b = (np.histogram(cohort.z[rows], edges, weights=weight[rows])[0] for rows in (first, latest))
    assert model.online is None
    assert model.expected.score_psi == approx(entropy(a, b) + entropy(b, a), rel=0.05)
    assert replay(cohort.predictions(first), horizon="10y", **MONTHLY).models[0].expected.score_psi is None


def test_every_output_gives_the_figures_with_their_caveat(ten_years, capsys):
    assessment = ten_years[2]
    expected = assessment.models[0].expected
    print_summary(assessment)
    for text in (" ".join(capsys.readouterr().out.split()), report.front_page(assessment).html):
        assert CAVEAT in text and f"{expected.brier:.3f}" in text and f"{expected.score_psi:.3f}" in text
        assert f"{expected.decisions[0].net_benefit:.3f}" in text
    scrape = Exporter(Settings()).render(assessment).decode()
    assert CAVEAT in scrape and f'cdi_score_psi{{model="default"}} {expected.score_psi:.13g}' in scrape


def test_scores_pass_through_the_latest_settled_calibration():
    cohort = Cohort(150)
    shift = np.where(cohort.day < 50, 0, -0.5 * cohort.z)
    outcomes = cohort.outcomes(20, cohort.day < 130, shift)
    expected = replay(cohort.predictions(), outcomes, horizon="20d", **MONTHLY).models[0].expected
    settled, pending = within(cohort, expected.calibration), within(cohort, expected)
    assert expected.calibration.end == expected.start and settled.sum() == 6000
    fit = LogisticRegression(C=1e9).fit(cohort.z[settled, None], cohort.y(shift)[settled])
    p = expit(cohort.z[pending])
    assert expected.calibration.slope == approx(0.5, abs=0.08)
    assert figures(expected) == approx(oracle(p, fit.predict_proba(logit(p)[:, None])[:, 1]), abs=1e-3)


def test_a_leaky_feed_gives_no_calibration():
    cohort = Cohort(100)
    outcomes = cohort.outcomes(5, ~cohort.y() | (cohort.site == 0))
    assert replay(cohort.predictions(), outcomes, horizon="8d").models[0].expected.calibration is None


def test_a_rare_outcome_is_calibrated_on_a_longer_span():
    (model,) = replay(Cohort(200, mean=-6).table(shift=0.3), **MONTHLY).models
    assert model.online.events < 50
    assert (model.expected.calibration.end - model.expected.calibration.start).days == 122


@pytest.mark.parametrize(("per_day", "days"), [(200, 7), (25, 20), (5, 30)])
def test_with_nothing_pending_the_window_has_a_week_and_min_rows_within_a_stratum(per_day, days):
    expected = replay(Cohort(90, per_day).table(), **MONTHLY).models[0].expected
    assert expected.n == days * per_day


def test_figures_of_a_few_cases_are_withheld():
    one_id = {"id": ["a"] * 50, "time": stamps(np.arange(50) / 100), "probability": np.linspace(0.1, 0.9, 50)}
    expected = replay(one_id, horizon="1y", **MONTHLY).models[0].expected
    assert (expected.n, expected.cases) == (50, 1) and "withheld" in expected.reason
    assert (expected.event_rate, expected.auc, expected.brier, expected.decisions) == (None, None, None, ())

    one_flagged = Cohort(1).predictions(probability=np.append(0.9, np.full(199, 0.1)))
    (at,) = replay(one_flagged, horizon="1y", **MONTHLY).models[0].expected.decisions
    assert (at.sensitivity, at.ppv, at.net_benefit) == (None, None, None)


@pytest.mark.parametrize("score", [0.0, 0.2, 1.0])
def test_constant_scores_have_figures(score):
    table = Cohort(1).predictions(probability=np.full(200, score))
    expected = replay(table, horizon="1y", **MONTHLY).models[0].expected
    assert expected.brier == approx(score * (1 - score))
    assert expected.auc == (approx(0.5) if score == 0.2 else None)


def test_late_predictions_give_what_a_replay_gives(tmp_path):
    cohort, settings = Cohort(70, 50), {"horizon": "10y", **MONTHLY}
    with Rig(tmp_path, **settings) as rig:
        rig.load(cohort.predictions(cohort.z < -1))
        before = rig.assess().models[0].expected
        rig.load(cohort.predictions(cohort.z >= -1))
        after = rig.assess().models[0].expected
    assert before != after == replay(cohort.predictions(), **settings).models[0].expected
