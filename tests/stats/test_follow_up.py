"""The early rules, the event curve and the attribution of a shortfall, against plain restatements."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp
from statsmodels.stats.proportion import proportion_confint

from monitor.stats.follow_up.attribution import attribute
from monitor.stats.follow_up.early_rule import WARNINGS_PER_YEAR, EarlyRule
from monitor.stats.follow_up.event_curve import GROUPS, EventCurve, Lessons
from monitor.stats.follow_up.triangle import Cohorts
from monitor.stats.sequential.page_rule import Rule

RISKS = np.array([0.05, 0.2, 0.4, 0.7])
ENDS = np.array([1, 2, 4, 7, 11])
SHARES = np.array([0.1, 0.25, 0.5, 0.8, 1])
SIZES = np.array([0.1, 0.2, 0.4, 0.8, 1.6])


def draw(rng, ticks, rows=20, factor=1, shares=SHARES):
    w = rng.poisson(rows, (ticks, GROUPS))
    risk = (RISKS * np.broadcast_to(factor, ticks)[:, None]).clip(max=1)
    events = rng.multinomial(rng.binomial(w, risk), np.diff(shares, prepend=0)) * 1.0
    exposure = np.repeat((w * RISKS)[..., None], len(ENDS), axis=2)
    return Cohorts(w * 1.0, w * RISKS, w * 0.0, events, exposure, np.ones(ticks), np.ones(ticks))


def gain(cohorts, tick, day, shares):
    """What each bet on an excess has won on one tick by the end of a day."""
    step = max(step for step, end in enumerate(ENDS) if tick + end <= day + 1)
    predicted = cohorts.wp[tick].sum()
    allowed = min(predicted + 0.05 * cohorts.w[tick].sum(), 1.5 * predicted) * shares[step]
    return cohorts.events[tick, :, : step + 1].sum() * np.log1p(SIZES) - allowed * SIZES


@pytest.mark.parametrize("seed", range(3))
def test_the_strengths_are_the_sums_that_the_manual_gives(seed):
    cohorts = draw(np.random.default_rng(seed), 30, factor=np.where(np.arange(30) > 15, 2, 1))
    rule = EarlyRule(Rule(), cohorts, ENDS, 365, days=12)
    excess, page = rule.excess(EventCurve.banded(SHARES, SHARES, SHARES)), rule.page()
    older = [*ENDS[1:], ENDS[-1] + 1]
    for place, day in enumerate(range(18, 30)):
        blocks = [range(day + 2 - old, day + 2 - end) for end, old in zip(ENDS, older, strict=True)]
        terms = [
            sum(gain(cohorts, tick, day, SHARES) for tick in range(block.start, day + 1))
            + np.log(WARNINGS_PER_YEAR * len(block) / 365 * 0.08)
            for block in blocks
        ]
        assert excess.firing[place] == pytest.approx(logsumexp(terms))
        runs = [
            sum(
                gain(cohorts, tick, day, np.ones(5)).clip(max=3) for tick in range(old.start, young.stop)
            ).max()
            for young, old in itertools.combinations_with_replacement(blocks, 2)
        ]
        assert page.firing[place] == pytest.approx(max(runs) + np.log(0.005 / 365 / 5))


@pytest.mark.parametrize(("factor", "side"), [(1.8, "excess"), (0.4, "shortfall")])
def test_a_fault_is_found_by_its_own_rule_and_dated(factor, side):
    cohorts = draw(np.random.default_rng(0), 40, 60, np.where(np.arange(40) >= 33, factor, 1))
    rule, curve = EarlyRule(Rule(), cohorts, ENDS, 365, days=20), EventCurve.banded(SHARES, SHARES, SHARES)
    found = {"excess": rule.excess(curve), "shortfall": rule.shortfall(curve)}
    assert (found[side].firing[:13] < 0).all() and found[side].firing[-1] > 0
    assert abs(20 + found[side].onset[-1] - 33) <= 3
    assert side == "excess" or (found["excess"].firing < 0).all()


def test_a_long_horizon_does_not_warn_before_it_has_data():
    ends, nothing = np.arange(100, 3700, 100), np.zeros((3600, GROUPS))
    cells = np.zeros((3600, GROUPS, len(ends)))
    cohorts = Cohorts(nothing, nothing, nothing, cells, cells, np.ones(3600), np.ones(3600))
    assert EarlyRule(Rule(), cohorts, ends, 365, 3600).excess(EventCurve.unknown(len(ends))).firing.max() < -1


def test_the_learned_band_holds_the_curve_and_is_at_least_wilsons():
    held = []
    for seed in range(100):
        lessons = Lessons()
        lessons.add(cohorts := draw(np.random.default_rng(seed), 50, 5))
        curve, events = lessons.curve(), cohorts.events.sum()
        low, high = proportion_confint(curve.middle[:, :-1] * events, events, 0.0456, "wilson")
        assert (curve.low[:, :-1] <= low + 1e-4).all() and (curve.high[:, :-1] >= high - 1e-4).all()
        held.append(
            (RISKS @ curve.low <= RISKS.sum() * SHARES + 1e-9).all()
            and (RISKS @ curve.high >= RISKS.sum() * SHARES - 1e-9).all()
        )
    assert np.mean(held) > 0.95 and (curve.high - curve.low).max() < 0.35


def test_the_band_widens_where_ticks_differ():
    rng, widths = np.random.default_rng(0), []
    for first_step in (0.1, 0.0):
        lessons = Lessons()
        for share in (first_step, 0.2 - first_step):
            lessons.add(draw(rng, 200, 300, shares=np.append(share, SHARES[1:])))
        widths.append((lessons.curve().high - lessons.curve().low)[0, 0])
    assert widths[0] < 0.06 and widths[1] > 0.25


@pytest.mark.parametrize("cause", ["feed", "step"])
def test_a_shortfall_is_put_down_to_its_cause(cause):
    ends, day = np.arange(1, 31), np.arange(100)[:, None]
    is_hit = np.broadcast_to(day >= 70 if cause == "feed" else day - ends + 1 >= 70, (100, 30))
    exposure = np.full((100, 30), 40.0)
    events = np.random.default_rng(0).poisson(exposure / 30 * np.where(is_hit, 0.5, 1)) * 1.0
    found = attribute(events, exposure, ends, earliest=50)._asdict()
    right, wrong = found.pop(cause), max(found.values())
    assert right.gain > wrong.gain + 4 and abs(right.onset - 70) <= 2 and abs(right.lost - 0.5) <= 0.1
