"""The rule behind DiscriminationLost, on simulated streams."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from benchmarks.discrimination import COMMON, SOUND, Stream, firing_days
from monitor.periods import DAY, HOUR
from monitor.stats.sequential.auc_blocks import OpenBlock
from monitor.stats.sequential.auc_rule import AucRule
from monitor.summaries.tally import Sums, TickTallies, cell_of


def as_ticks(tick, p, y, w=1.0, length=DAY):
    start = np.arange(tick.max() + 1) * length
    sums = Sums.of_rows(p, y * 1.0, w * np.ones(len(p)))
    return TickTallies(start, start + length, tick, cell_of(p), sums)


def test_a_block_has_the_auc_of_scikit_learn_and_the_effective_size_of_kish():
    rng = np.random.default_rng(0)
    p, w = rng.random(4800).round(2), rng.uniform(0.1, 1, 4800)
    y, hour = rng.random(4800) < p, np.arange(4800) // 100
    blocks = list(OpenBlock().update(as_ticks(hour, p, y, w, HOUR), 11))
    assert len(blocks) == 2
    for block in blocks:
        rows = (block.start <= hour * HOUR) & (hour * HOUR < block.end)
        assert block.margin + 0.5 == pytest.approx(roc_auc_score(y[rows], p[rows], sample_weight=w[rows]))
        inverse = sum((w[each] ** 2).sum() / w[each].sum() ** 2 for each in (rows & y, rows & ~y))
        assert block.effective_size == pytest.approx(1 / inverse)


def test_a_block_has_at_least_min_count_cases():
    ticks = COMMON.draw(30, np.random.default_rng(0))
    assert [block.end // DAY for block in OpenBlock().update(ticks, 1900)] == [10, 20, 30]


@pytest.mark.parametrize("name", SOUND)
def test_sound_models_stay_quiet_for_years(name):
    rng = np.random.default_rng(0)
    assert not any(firing_days(SOUND[name].draw(1500, rng)) for _ in range(3))


def test_repeated_scores_would_fire_if_each_were_a_case():
    runs = [Stream(sd=0.5, scored_for=50).draw(1500, np.random.default_rng(seed)) for seed in range(4)]
    assert any(firing_days(replace(run, sums=run.sums._replace(ww=run.sums.w))) for run in runs)
    assert not any(map(firing_days, runs))


def test_hours_in_which_cases_are_alike_do_not_fire():
    rng, hour = np.random.default_rng(0), np.repeat(np.arange(24 * 10), 2000)
    p = expit(rng.normal(-1, np.where(hour % 24 < 18, 1.1, 0.05)))
    assert not firing_days(as_ticks(hour, p, rng.random(len(p)) < p, length=HOUR))


@pytest.mark.parametrize("onset", [10, 300])
@pytest.mark.parametrize("fault", ["constant", "shuffled", "reversed"])
def test_a_fault_is_one_incident_that_fires_soon_and_resolves(fault, onset):
    ticks = COMMON.draw(onset + 300, np.random.default_rng(0), fault, slice(onset, onset + 200))
    loss, resolution = AucRule().update(ticks, 11)
    assert 0 < loss.at / DAY - onset <= 7 and abs(loss.onset / DAY - onset) <= 1
    assert loss.auc < 0.57 and loss.first_auc == pytest.approx(0.76, abs=0.03)
    assert 0 < resolution.at / DAY - (onset + 200) <= 14


@pytest.mark.parametrize(("fault", "days"), [("constant", 6), ("reversed", 3), ("shuffled", 120)])
def test_scores_that_never_ranked_fire_once(fault, days):
    (loss,) = AucRule().update(COMMON.draw(1000, np.random.default_rng(0), fault, slice(None)), 11)
    assert loss.first_auc is None and loss.at <= days * DAY


@pytest.mark.parametrize(("slope", "fires"), [(0.65, False), (0.55, True)])
def test_the_bar_is_a_third_of_the_first_margin(slope, fires):
    rng, day = np.random.default_rng(0), np.repeat(np.arange(40), 30_000)
    z = rng.normal(0, 1.1, len(day))
    y = rng.random(len(day)) < expit(np.where(day < 10, 1, slope) * z - 1.2)
    first, later = (roc_auc_score(y[rows], z[rows]) - 0.5 for rows in (day < 10, day >= 10))
    assert (later < first * 2 / 3) == fires == bool(firing_days(as_ticks(day, expit(z - 1.2), y)))


def test_the_rule_resumes_from_its_stored_state():
    ticks = SOUND["Rare outcome"].draw(400, np.random.default_rng(0), "shuffled", slice(150, 220))
    rule, stored, changes = AucRule(), TypeAdapter(AucRule), []
    for day in range(400):
        changes += rule.update(ticks.between(day * DAY, (day + 1) * DAY), 11)
        rule = stored.validate_json(stored.dump_json(rule))
    assert len(changes) == 2 and changes == list(AucRule().update(ticks, 11))


def test_its_state_does_not_grow_with_history():
    rules = AucRule(), AucRule()
    for rule, days in zip(rules, (600, 2400), strict=True):
        assert not list(rule.update(COMMON.draw(days, np.random.default_rng(0)), 11))
    assert len(pickle.dumps(rules[0])) == len(pickle.dumps(rules[1]))
