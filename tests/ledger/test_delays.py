"""Reporting delays are measured on live events alone."""

import math

import pytest

from monitor.periods import DAY
from tests.support.events import START, heartbeat, label, score
from tests.support.follow_up import follow
from tests.support.product import Rig


@pytest.fixture
def rig(tmp_path):
    """A monitor that has watched 2,000 predictions since day 0."""
    with Rig(tmp_path, now=START.timestamp(), horizon="30d") as made:
        made.send("predictions", [score(key, 0) for key in range(2000)])
        follow(made)
        yield made


def report(rig, keys, day, delay):
    rig.now = START.timestamp() + day * 86400
    rig.send("outcomes", [label(key, day - delay, 1) for key in keys])


def days_late(rig):
    delay = rig.ledger.versions()[0].reporting_delay
    return delay and pytest.approx((delay.median / DAY, delay.nearly_all / DAY), rel=0.1)


def test_an_event_is_timed_at_its_first_arrival_and_the_measure_outlives_a_restart(rig):
    report(rig, range(60), 10, 2)
    report(rig, range(60, 100), 10, 7)
    follow(rig)
    assert days_late(rig) == (2, 7)
    report(rig, range(60), 20, 12)
    follow(rig)
    rig.restart()
    assert days_late(rig) == (2, 7)


def test_history_and_a_load_are_not_timed(rig):
    rig.send("predictions", [score(f"old-{key}", -30) for key in range(100)])
    report(rig, [f"old-{key}" for key in range(100)], 10, 20)
    follow(rig)
    report(rig, range(100), 20, 15)
    rig.ledger.advance(skip_pause=True)
    follow(rig)
    assert days_late(rig) is None


@pytest.mark.parametrize("cause", ["stall", "stop"])
def test_a_backlog_is_not_timed_though_it_is_read_at_one_go(rig, cause):
    rig.now += 19 * 86400
    rig.restart() if cause == "stop" else rig.ledger.advance(lambda now: -math.inf)
    report(rig, range(100), 20, 15)
    follow(rig)
    assert days_late(rig) is None
    report(rig, range(100, 200), 21, 1)
    follow(rig)
    assert days_late(rig) == (1, 1)


def test_an_old_delay_fades(rig):
    report(rig, range(100), 25, 20)
    follow(rig)
    assert days_late(rig) == (20, 20)
    # Without fading, the first 100 events would still be over 3% of them all.
    for step in range(1, 9):
        report(rig, range(200 * step, 200 * step + 200), 25 + 30 * step, 1)
        follow(rig)
    assert days_late(rig) == (1, 1)


def test_what_a_feed_sends_after_an_unusual_silence_is_not_timed(rig):
    for step, (day, delay) in enumerate([(2, 1), (28, 20), (28.1, 10)]):
        report(rig, range(100 * step, 100 * step + 100), day, delay)
        follow(rig)
        assert days_late(rig) == (1, 1)


def test_the_wait_is_two_horizons_while_slower_reports_may_be_on_their_way(rig):
    report(rig, range(100), 25, 20)
    follow(rig)
    assert rig.ledger.versions()[0].reporting_delay.wait == 60 * 86400 * 10**6


@pytest.mark.parametrize(("settings", "settles_on"), [({}, 55), ({"grace": "7d"}, 45)])
def test_ticks_wait_for_the_delay_unless_grace_is_set(rig, settings, settles_on):
    rig.restart(**settings)
    follow(rig)
    report(rig, range(100), 25, 20)
    for day in (25, 45, 55):
        if day == 45:  # by now slower reports would have shown
            report(rig, range(100, 200), 45, 20)
        rig.now = START.timestamp() + day * 86400
        rig.send("outcomes", [heartbeat(day)])
        follow(rig)
        assert bool(rig.ledger.versions()[0].settled) == (day >= settles_on)
