"""The shares against plain oracles, and the rule on one input."""

import collections
from dataclasses import asdict

import numpy as np
import pytest
from scipy.stats import ks_2samp

from monitor.features.codes import BLANK, value_codes
from monitor.periods import DAY
from monitor.stats.input_changes.rule import Spans, Track
from monitor.stats.input_changes.shares import BINS, histograms, shares
from monitor.summaries.input_sample import BLOCK_ROWS, SLOT, SLOT_ROWS, in_slot_sample


def shares_of(block, reference):
    padded = np.append(np.sort(reference), [BLANK] * 7)
    return shares(np.sort(block)[None], padded[None], np.array([len(reference)]), np.array([0]))[:, 0]


def gains(block, reference):
    now, before = collections.Counter(block.tolist()), collections.Counter(reference.tolist())
    return np.array([count / len(block) - before[value] / len(reference) for value, count in now.items()])


@pytest.mark.parametrize("seed", range(20))
def test_the_shares_of_numbers(seed):
    rng = np.random.default_rng(seed)
    reference = rng.normal(0, 1, 200).round(seed % 2).astype(np.float32)
    block = rng.normal(rng.normal(0, 3), 3, BINS).round(seed % 2).astype(np.float32)
    middle, length = (reference.min() + reference.max()) / 2, np.ptp(reference)
    beyond = np.mean(abs(block - middle) > length + 1e-5)
    expected = beyond, gains(block, reference).max(), ks_2samp(block, reference, method="asymp").statistic
    assert shares_of(block, reference) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_the_shares_of_categories_and_blanks(seed):
    rng, codes = np.random.default_rng(seed), value_codes(["a", "b", "c", None, "e", "f"])
    reference, block = rng.choice(codes[: 3 + seed % 2], 100), rng.choice(codes[seed % 3 :], BINS)
    gained = gains(block, reference)
    expected = np.mean(~np.isin(block, reference)), gained.max(), gained.clip(0).sum()
    assert shares_of(block, reference) == pytest.approx(expected, abs=1e-6)


def test_a_slot_keeps_its_lowest_rank_and_more_among_the_lowest_sixteenth():
    rng = np.random.default_rng(0)
    slot, rank = (
        rng.choice(42, 6000, p=[0.001] * 40 + [0.03, 0.93]) * SLOT,
        rng.integers(2**64, size=6000, dtype=np.uint64),
    )
    slot, rank = np.tile(slot, 2), np.tile(rank, 2)
    chosen = in_slot_sample(slot, rank)
    for start in np.unique(slot):
        own = slot == start
        assert set(rank[own & chosen]) == set(np.unique(rank[own & (rank < 2**60)])[:SLOT_ROWS]) | {
            rank[own].min()
        }


def daily(means, seed=0):
    values = np.random.default_rng(seed).normal(np.repeat(means, BLOCK_ROWS)).astype(np.float32)
    day = np.arange(len(means))
    return Spans(day * DAY, (day + 1) * DAY, day >= 0, histograms(values, (day + 1) * BLOCK_ROWS))


def changes(means):
    """The days on which each change was found and ended."""
    track = Track()
    track.follow(daily(means), 0.25)
    return [(each.found // DAY, each.end // DAY) for each in track.changes]


def test_a_break_does_not_blind_the_input_to_the_next():
    assert changes([0] * 100 + [3] * 10 + [0] * 2 + [3] + [0] * 50) == [(101, 111), (113, 114)]


def test_a_lasting_change_is_accepted_and_is_then_the_reference():
    assert changes([0] * 100 + [3] * 60 + [0] * 5) == [(101, 115), (161, 175)]


def test_a_block_that_holds_the_beginning_of_a_break_does_not_hide_it():
    assert changes([0] * 100 + [1] + [1.9] * 3 + [0] * 9 + [1.9, 0]) == [(102, 105), (114, 115)]


def test_an_input_sets_its_own_bar_for_a_year():
    restless, jump = [0, 0, 0, 0, 0, 2, 2] * 10, [2.5, 0]
    assert changes(restless + [0] * 300 + jump) == []
    assert changes(restless + [0] * 450 + jump) == [(521, 522)]


def test_nothing_fires_while_it_learns():
    assert changes([0] * 10 + [9]) == []
    assert changes([0] * 11 + [9]) == [(12, 26)]


@pytest.mark.parametrize("seed", range(5))
def test_the_division_of_the_blocks_changes_nothing_and_the_memory_is_bounded(seed):
    rng = np.random.default_rng(seed)
    means = np.repeat(rng.choice([0, 0, 0, 0, 0.7, 4, 30], 300), rng.geometric(0.15, 300))
    blocks, whole, stepwise = daily(np.append([0] * 70, means), seed), Track(), Track()
    blocks = blocks._replace(is_block=rng.random(len(blocks.end)) < 0.6)
    whole.follow(blocks, 0.25)
    for day in range(len(blocks.end)):
        stepwise.follow(blocks.only(slice(day, day + 1)), 0.25)
    assert len(whole.ended) > 10 and len(whole.bars.ends) < 60 and len(whole.past) < 30
    np.testing.assert_equal(asdict(stepwise), asdict(whole))
