"""Censored cohorts, simulated, against statsmodels and against the same cohorts with no case lost."""

import numpy as np
import pytest
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight

from monitor.assessment.calibration.groups import measure_segments
from monitor.stats.calibration.ece import bootstrap_ece, equal_width
from monitor.summaries.fates import ALL
from monitor.summaries.tally import Tally
from tests.support.censored import Cohort

PAGE = "RecalibrationNeeded"


def fired(model):
    return {alert.name for alert in model.alerts}


@pytest.mark.parametrize("has_rival", [False, True])
def test_the_risk_is_that_of_kaplan_meier_or_aalen_johansen(has_rival):
    cohort = Cohort.draw(0, 30, 150, lost=0.7, fault=0.5, timing=1.5)
    cohort = cohort._replace(p=np.where(cohort.p < 0.2, 0.15, 0.35))
    if has_rival:
        cohort = cohort._replace(competing=np.random.default_rng(1).exponential(700, len(cohort.p)))
    curve = cohort.assess(stratum="year").strata[0].curve
    assert len(curve) == 2
    for shown in curve:
        own = cohort.take(np.isclose(cohort.p, shown.predicted))
        status = (own.outcome == "1") + 2 * (own.outcome == "competing")
        if has_rival:
            oracle = CumIncidenceRight(own.age, status)
            risk, error = oracle.cinc[0][-1], oracle.cinc_se[0][-1]
        else:
            oracle = SurvfuncRight(own.age, status)
            risk, error = 1 - oracle.surv_prob[-1], oracle.surv_prob_se[-1]
        assert shown.observed == pytest.approx(risk, abs=0.003)
        assert np.ptp(shown.interval) / 2 == pytest.approx(1.96 * error, rel=0.2)


def test_every_figure_is_near_that_of_the_whole_cohort():
    cohort = Cohort.draw(1, 60, 600, lost=0.6, fault=0.5, by_score=0.5)
    found, whole = (
        each.assess(stratum="year", thresholds=[0.2])
        for each in (cohort, cohort._replace(leaves=cohort.leaves + np.inf))
    )

    def figures(model):
        stratum, (decision,) = model.strata[0], model.strata[0].decisions
        shares = (
            stratum.ece,
            stratum.auc,
            stratum.brier,
            decision.sensitivity,
            decision.ppv,
            decision.net_benefit,
        )
        groups = [each.overall.oe_ratio for each in (*model.segments, *model.risk_bands)]
        return (
            shares,
            (stratum.oe_ratio, stratum.citl, stratum.slope, *groups),
            model.recalibration.map.curve(cohort.p),
        )

    for own, other, margin in zip(figures(found), figures(whole), (0.015, 0.07, 0.04), strict=True):
        assert own == pytest.approx(other, abs=margin)
    assert found.strata[0].noise_floor > 1.2 * whole.strata[0].noise_floor
    assert found.strata[0].events == (cohort.outcome == "1").sum()
    assert PAGE in fired(found) and not found.coverage.ticks_without_evidence


def test_a_study_that_ends_early_in_a_long_horizon_does_not_page():
    model = Cohort.draw(0, 120, 100, horizon=3650, lost=0.1).ended(121).assess(stratum="month")
    assert PAGE not in fired(model)
    assert [stratum.oe_ratio for stratum in model.strata] == pytest.approx([1] * 4, abs=0.1)


@pytest.mark.parametrize("age", [100.2, 103.2, 106.2])
def test_cases_that_all_leave_at_one_age_do_not_take_the_last_events_for_certain(age):
    cohort = Cohort.draw(0, 1, 20_000)
    model = cohort._replace(leaves=age - cohort.day).assess(stratum="year")
    assert model.strata[0].oe_ratio == pytest.approx(1, abs=0.1)


def test_a_band_that_nobody_is_followed_in_does_not_hide_a_fault_in_the_others():
    cohort = Cohort.draw(0, 200, 60, fault=0.8)
    assert PAGE in fired(cohort._replace(leaves=np.where(cohort.p > 1 / 3, 20, cohort.leaves)).assess())


def test_cases_censored_at_once_are_left_out():
    cohort = Cohort.draw(0, 30, 50, lost=1e-9)
    is_blocked = cohort.p > 0.4
    model = cohort._replace(leaves=np.where(is_blocked, 1e-4, np.inf)).assess()
    assert model.strata[0].n == (~is_blocked).sum() and not model.coverage.ticks_without_evidence


def test_the_bootstrap_keeps_the_events_that_censored_cases_are_credited_with():
    tally = Tally.of([0.1] * 1000 + [0.5] * 1000, [1] * 100 + [0] * 1900)
    wy = np.array([100.0, 500])
    credited = Tally(tally.cell, tally.sums._replace(wy=wy, wpy=wy * [0.1, 0.5]))
    whole = Tally.of([0.1] * 1000 + [0.5] * 1000, [1] * 100 + [0] * 1400 + [1] * 500)
    assert bootstrap_ece(credited).mean() == pytest.approx(bootstrap_ece(whole).mean(), rel=0.1)


def test_a_few_rows_outside_a_heavily_censored_segment_stay_hidden():
    whole, site = (equal_width(Tally.of([0.2] * rows, np.arange(rows) % 2)) for rows in (505, 500))
    site = site._replace(ww=site.ww * 3, pairs=site.pairs * 3)
    assert measure_segments({ALL: whole, "site=a": site}, 11)["site=a"].n == 505


def test_small_strata_are_joined_until_they_tell_enough_together():
    cohort = Cohort.draw(0, 1000, 3)
    # Nobody reaches the last ages, so a bin counts as about one case however many weeks it spans.
    model = cohort._replace(leaves=np.minimum(cohort.leaves, 250)).assess(
        stratum="week", min_rows=20, min_events=1
    )
    assert model.cdi
