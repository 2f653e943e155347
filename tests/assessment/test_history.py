"""What a History reads from the store, and how often."""

import weakref

import numpy as np
import pytest

from monitor.assessment.history import tick_cache
from monitor.assessment.history import view as history_module
from monitor.ledger.reader import SummaryReader
from monitor.ledger.summary_tables import PENDING_SCORES
from monitor.periods import DAY, to_micros
from monitor.summaries.fates import ALL
from tests.assessment.test_calibration_alerts import SITES, START, Cohort
from tests.support.product import Rig, history_of


@pytest.fixture
def reads(monkeypatch):
    """A weak reference to what each query of tallies gave."""
    made, read = [], SummaryReader.tallies

    def tallies(*arguments):
        found = read(*arguments)
        if PENDING_SCORES not in arguments:
            made.append(weakref.ref(found[ALL]))
        return found

    monkeypatch.setattr(SummaryReader, "tallies", tallies)
    return made


@pytest.fixture
def short_runs(monkeypatch):
    monkeypatch.setattr(history_module, "_RUN_ROWS", 1)
    monkeypatch.setattr(history_module, "_BLOCK_TICKS", (7, 30))


def test_any_span_gives_its_own_rows_whatever_was_read_before(short_runs):
    cohort = Cohort(100, 3)
    history = history_of(cohort.table(site=cohort.sites), **SITES)
    for first, last, segments in cohort.rng.integers(-5, 105, (60, 3)).tolist():
        span = to_micros(START) + first * DAY, to_micros(START) + last * DAY
        inside = (cohort.day >= first) & (cohort.day < last)
        sites = np.unique(cohort.sites[inside]) if segments % 2 else []
        groups = {ALL: inside} | {f"site={site}": inside & (cohort.sites == site) for site in sites}
        totals, fates = (read(*span, segments=bool(segments % 2)) for read in (history.totals, history.fates))
        assert totals.keys() == fates.keys() == groups.keys()
        for name, rows in groups.items():
            assert (totals[name].rows, totals[name].events) == (rows.sum(), cohort.y()[rows].sum())
            assert ((fates[name].start - to_micros(START)) // DAY).tolist() == sorted(set(cohort.day[rows]))
        by_tick = [np.bincount(each[ALL].tick, each[ALL].sums.events) for each in history.blocks(*span)]
        assert np.concatenate([[], *by_tick]).tolist() == fates[ALL].fates.event.tolist()


def test_a_long_history_is_not_held_whole_and_nothing_outlives_release(short_runs, reads, monkeypatch):
    monkeypatch.setattr(tick_cache, "_HELD_ENTRIES", 100)
    history = history_of(Cohort(100, 20).table())
    reads.clear()
    assert history.totals(history.start, history.settled_end)[ALL].rows == 2000
    assert (len(reads), sum(read() is not None for read in reads)) == (15, 2)
    history.release()
    assert not any(read() for read in reads)


def test_a_first_assessment_and_a_new_tick_each_read_the_tallies_once(tmp_path, reads):
    cohort = Cohort(400, 20)
    with Rig(tmp_path, horizon="30d", **SITES) as rig:
        rig.load(cohort.table(0, cohort.day < 399, site=cohort.sites))
        before = rig.assess().models[0].clocks.settled_through
        assert len(reads) == 1
        rig.load(cohort.table(0, cohort.day == 399, site=cohort.sites))
        assert to_micros(rig.assess().models[0].clocks.settled_through - before) == DAY
        assert len(reads) == 2
