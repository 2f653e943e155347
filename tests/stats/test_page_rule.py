"""The page rule on plain sums: against a row-by-row oracle, and against its guarantee."""

import math

import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy.special import expit

from benchmarks.alert_streams import COMMON, EDGE, FAULTS, HEAVY_FAULTS, Stream, World
from monitor.periods import DAY, YEAR
from monitor.stats.sequential import bets
from monitor.stats.sequential.binned_ticks import BinnedTicks
from monitor.stats.sequential.diagnosis import describe
from monitor.stats.sequential.page_rule import Evidence, Firing, Resolution, Rule
from monitor.summaries.tally import Sums, TickTallies, cell_of


def labels_of(day, p, y, weight=1):
    start = np.arange(day.max() + 1) * DAY
    sums = Sums.of_rows(p, y * 1.0, np.broadcast_to(weight * 1.0, p.shape))
    return BinnedTicks.of(TickTallies(start, start + DAY, day, cell_of(p), sums))


def rows(seed, days, per_day, a, mean=-1.2, change=0):
    rng, day = np.random.default_rng(seed), np.repeat(np.arange(days), per_day)
    z = rng.normal(mean, 1.1, day.size)
    return day, expit(z), rng.random(day.size) < expit(z + a * (day >= change))


def oracle_scores(p, y, learned):
    """Each shape's prior and its score of each row, written out from the docs."""
    bin_of = np.minimum((p * 15).astype(int), 14)
    for s in (1, -1):
        yield 0.12, s * (y - p) - 0.05
        for edge in (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14):
            yield 0.28 / 22, s * np.where(bin_of >= edge, 1, -1) * (y - p) - 0.05
        for edge in (2, 5, 8):
            yield 0.04 / 12, s * (bin_of >= edge) * (y - p) - 0.05
            yield 0.04 / 12, s * (bin_of < edge) * (y - p) - 0.05
        for cut in (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1):
            yield 0.08 / 12, (s * np.where(p >= cut, 1, -1) * (y - p) - 0.5 * p) / 1.5
    yield 0.13, y / 1.5 - p
    yield 0.13, p / 1.5 - y
    yield 0.10, learned[bin_of] * (y - p) - 0.05


def oracle(day, p, y):
    """S and the wealth after each day up to the first page, with no cells and no matrices."""
    by_bet, mixture_statistic, wealth, residuals, variance, risk, seen = {}, 0, 0, np.zeros(15), 0, 0, 0
    for today in range(day.max() + 1):
        q, x = p[day == today], y[day == today] * 1.0
        damping = min(1, 50 / (len(q) * (variance + 0.25) / (seen + 1)))
        hazard = min(1, 0.2 * damping * len(q) * min(0.05, (risk + 0.5) / (seen + 1) / 3))
        before, mixture_statistic = mixture_statistic, 0
        for shape, (prior, z) in enumerate(oracle_scores(q, x, np.where(residuals < 0, -1, 1))):
            for size, weight in zip((0.05, 0.1, 0.2, 0.4, 0.8), (1, 2, 4, 4, 4), strict=True):
                growth = math.exp(min(3, damping * np.log1p(size * z).sum()))
                by_bet[shape, size] = (by_bet.get((shape, size), 0) + hazard) * growth
                mixture_statistic += prior * weight / 15 * by_bet[shape, size]
        staked = before**4 / (before**4 + 1.4**4)
        wealth = (wealth + 0.05 / 365.25) * (1 - staked + staked * mixture_statistic / (before + hazard))
        wealth = min(wealth, max(0.05, mixture_statistic / 100))
        yield mixture_statistic, wealth
        if wealth >= 1:
            return
        fading = 0.5 ** (len(q) / 2000)
        residuals = residuals * fading + np.bincount(np.minimum((q * 15).astype(int), 14), x - q, 15)
        risk = risk * fading + q.sum()
        variance, seen = variance * fading + q @ (1 - q), seen * fading + len(q)


@pytest.mark.parametrize(("per_day", "a", "mean"), [(200, 0.6, -1.2), (1500, -0.8, -1.2), (300, 1.2, -4.6)])
def test_it_follows_a_row_by_row_oracle(per_day, a, mean):
    day, p, y = rows(1, 60, per_day, a, mean, change=20)
    labels, evidence, expected = labels_of(day, p, y), Evidence(), list(oracle(day, p, y))
    assert 20 < len(expected) < 60
    for tick, (mixture_statistic, wealth) in enumerate(expected):
        changes = Rule().update(evidence, labels.take(slice(tick, tick + 1)))
        assert 0.97 * mixture_statistic <= evidence.mixture_statistic <= mixture_statistic * (1 + 1e-9)
        assert bool(changes) == (wealth >= 1)
        assert changes or evidence.wealth == pytest.approx(wealth, rel=0.03)


@pytest.mark.parametrize(("tolerance", "factor"), [(0.05, 1.5), (0.49, 20), (0.001, 1.01)])
def test_sums_never_win_more_than_their_rows(tolerance, factor):
    rng = np.random.default_rng(0)
    p = np.concatenate([rng.random(300), 10 ** rng.uniform(-6, 0, 300), bets.CELL_EDGES])
    y, cell = rng.random(p.size) < 0.5, bets.CELL_EDGES[1:-1].searchsorted(p, side="right")
    labels = labels_of(np.arange(p.size), p, y)
    sums = labels.by_outcome()
    for fixed, _ in bets._fixed_shapes(tolerance, factor):
        for shape in (fixed, fixed.opposite()):
            z = shape.u[cell] * y + shape.v[cell] * p - shape.d
            sizes = np.minimum(bets.SIZES, 0.9 / (1 + abs(shape.d)))
            assert (sums @ shape.payoffs() <= np.log1p(np.outer(z, sizes)) + 1e-12).all()
    assert bets.bets_for(tolerance, factor).prior.sum() == pytest.approx(1)


@pytest.mark.parametrize("calm_days", [0, 40])
def test_false_pages_at_the_edge_of_tolerance_stay_in_budget(calm_days):
    """The worst case, also for a model that first saves its budget."""
    days, rule, rng = 128, Rule(budget=0.2), np.random.default_rng(calm_days)

    def paged(world, copies):
        stream = Stream(world, COMMON, change=calm_days)
        return np.mean([bool(rule.update(Evidence(), stream.draw(days, rng))) for _ in range(copies)])

    assert 0.049 < World(a=0.288).ece <= 0.05
    assert paged(World(a=0.288), 150) <= rule.budget * days * DAY / YEAR < paged(World(a=0.38), 30) / 5


def test_any_batching_and_a_trip_through_json_give_the_same_changes():
    rng, codec = np.random.default_rng(3), TypeAdapter(Evidence)
    labels = Stream(COMMON, World(a=0.7), change=40).draw(300, rng)
    at_once, stepped, changes = Evidence(), Evidence(), []
    expected = Rule().update(at_once, labels)
    for tick in range(300):
        changes += Rule().update(stepped, labels.take(slice(tick, tick + 1)))
        stepped = codec.validate_json(codec.dump_json(stepped))
    assert [type(change) for change in expected] == [Firing, Resolution]
    assert [change[:2] for change in changes] == [change[:2] for change in expected]
    assert 40 < expected[1].at / DAY < 60
    assert stepped.wealth == pytest.approx(at_once.wealth)


@pytest.mark.parametrize(("name", "longest"), [*zip(FAULTS, (4400, 1200, 5000, 3200, 10400), strict=True)])
def test_a_fault_is_one_prompt_page_with_a_close_onset(name, longest):
    rng = np.random.default_rng(4)
    changes = [Rule().update(Evidence(), FAULTS[name].draw(400, rng)) for _ in range(15)]
    assert all(len(each) == 1 for each in changes)
    assert np.median([page.at / DAY - 100 for [page] in changes]) * 200 <= longest
    assert -2 <= np.median([page.onset / DAY - 100 for [page] in changes]) <= longest / 600


def test_harmless_miscalibration_does_not_page():
    rng = np.random.default_rng(5)
    assert not any(Rule().update(Evidence(), Stream(EDGE).draw(2000, rng)) for _ in range(5))


def test_one_terrible_day_does_not_page_but_most_days_of_a_week_do():
    day, p, y = rows(6, 400, 500, 0)
    assert not Rule().update(Evidence(), labels_of(day, p, y | (day == 380)))
    heavy = HEAVY_FAULTS["a = 1, five days in seven"].draw(121, np.random.default_rng(6))
    assert [type(change) for change in Rule().update(Evidence(), heavy)] == [Firing]


def test_a_fault_that_changes_its_shape_stays_one_incident():
    labels = Stream(World(a=-1), World(a=0.8), change=50).draw(150, np.random.default_rng(7))
    assert len(Rule().update(Evidence(), labels)) == 1


@pytest.mark.parametrize(("a", "pages"), [(0, 0), (0.667, 1)])
def test_weights_undo_sampling_by_outcome(a, pages):
    day, p, y = rows(8, 100, 1000, a)
    kept = y | (np.random.default_rng(8).random(y.size) < 0.2)
    weighted = labels_of(day[kept], p[kept], y[kept], np.where(y[kept], 1, 5))
    assert len(Rule(max_weight=5).update(Evidence(), weighted)) == pages
    assert Rule().update(Evidence(), labels_of(day[kept], p[kept], y[kept]))


def test_a_heavy_weight_is_not_more_evidence():
    day, p, y = rows(9, 60, 200, 0.6)
    [plain] = Rule().update(Evidence(), labels_of(day, p, y))
    [heavy] = Rule(max_weight=100).update(Evidence(), labels_of(day, p, y, 100))
    assert heavy.at == plain.at


@pytest.mark.parametrize(
    ("world", "words"),
    [
        (World(a=-0.9), ["overpredicts by"]),
        (World(a=-0.508, b=0.425), ["underpredicts by", "below", "and overpredicts by", "above"]),
        (World(high=-1), ["overpredicts by", "above 0.3 "]),
    ],
)
def test_the_fault_is_put_in_words(world, words):
    [page] = Rule().update(Evidence(), Stream(world, rows=1000).draw(160, np.random.default_rng(10)))
    assert all(word in describe(page.sums, 11) for word in words)
