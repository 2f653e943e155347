"""Alerts about the feeds and the pipeline, on a wall clock that the tests move."""

import numpy as np
import pytest

from monitor.assessment.alerts.feeds import assess_feeds
from monitor.assessment.alerts.pipeline import assess_pipeline
from monitor.assessment.alerts.status import PipelineStatus
from monitor.assessment.labels.coverage import CoverageGate
from monitor.config import Settings
from monitor.events import Batch, FeedStatus
from tests.support.product import Rig, replay

HOUR, DAY = 3600, 86400
MONDAY = float(np.datetime64("2024-01-01T00:00:00").astype(int))
STALLED, STOPPED = "OutcomesStalled", "PredictionsStopped"
COVERED = CoverageGate(0).coverage(Settings())


def stamps(seconds):
    return (MONDAY + np.asarray(seconds)).astype(np.int64).astype("M8[s]").astype(str)


class Feeds:
    """A calibrated model, whose events are delivered when a test says so. Times are seconds from a Monday."""

    def __init__(self, times, delay, risk=0.3, events_only=False, model="default"):
        rng, self.times = np.random.default_rng(0), np.asarray(times, float)
        count = len(self.times)
        risk = risk * np.resize([0.4, 1.6], count)
        y, ids = rng.random(count) < risk, np.char.add(model, np.arange(count).astype(str))
        known = self.times + delay * rng.random(count)
        self.predictions = {"id": ids, "time": stamps(self.times), "probability": risk}
        self.predictions["model"] = np.full(count, model)
        self.outcomes = {"id": ids, "time": stamps(known), "outcome": y * 1}
        self.due = {"predictions": self.times.copy(), "outcomes": np.where(events_only & ~y, np.inf, known)}

    def take(self, kind, until):
        rows = self.due[kind] <= until
        self.due[kind][rows] = np.inf
        return {name: column[rows] for name, column in getattr(self, kind).items()} if rows.any() else None

    def deliver(self, rig, until, predictions=True, outcomes=True):
        tables = predictions and self.take("predictions", until), outcomes and self.take("outcomes", until)
        if any(tables):
            rig.load(*(table or None for table in tables))


class FeedRig(Rig):
    """Assesses only the feeds of one version, for speed."""

    def firing(self, at=0):
        self.now = max(self.now, MONDAY + at)
        self.ledger.advance()
        if not (versions := self.ledger.versions()):
            return set()
        history = self.assessor.history(versions[0])
        return {alert.name for alert in assess_feeds(history, PipelineStatus(self.now, MONDAY, {}), COVERED)}

    def live(self, feeds, steps, predictions=lambda at: True, outcomes=lambda at: True):
        """The steps of wall time at which each alert fired, just before or after that step's delivery."""
        seen = {STALLED: [], STOPPED: []}
        for at in steps:
            before = self.firing(at)
            feeds.deliver(self, at, predictions(at), outcomes(at))
            for name in before | self.firing():
                seen[name].append(at)
        return seen


def days(first, last, step=1):
    return np.arange(first, last, step) * DAY


def steady(length, per_day=20):
    return np.arange(length * per_day) * DAY / per_day


QUIET = {STALLED: [], STOPPED: []}


def test_a_new_model_owes_no_outcomes_yet(tmp_path):
    with FeedRig(tmp_path, now=MONDAY, horizon="90d") as rig:
        seen = rig.live(Feeds(steady(150), 0), days(1, 150, 7), outcomes=lambda at: False)
    assert 112 * DAY < seen[STALLED][0] < 145 * DAY and not seen[STOPPED]


@pytest.mark.parametrize("horizon", ["1d", "7d"])
def test_weekly_batches_are_no_stall(tmp_path, horizon):
    with FeedRig(tmp_path, now=MONDAY, horizon=horizon) as rig:
        assert rig.live(Feeds(steady(50, 8), DAY), days(7, 50, 7)) == QUIET


def test_weekends_are_no_stall_and_a_dead_feed_is_noticed_in_days(tmp_path):
    def works(at):
        return at // DAY % 7 < 5

    times = steady(30, 8)
    with FeedRig(tmp_path, now=MONDAY, horizon="1d") as rig:
        feeds = Feeds(times[works(times)], HOUR)
        seen = rig.live(feeds, days(0.9, 30), works, lambda at: works(at) and at < 17 * DAY)
    assert 20 * DAY < seen[STALLED][0] < 25 * DAY and not seen[STOPPED]


def test_a_steady_feed_earns_a_short_patience(tmp_path):
    with FeedRig(tmp_path, now=MONDAY, horizon="1h") as rig:
        feeds = Feeds(steady(10, 96), 600)
        # The monitor looks only as events arrive, so it sees no pause.
        for at in days(1, 10):
            rig.now = MONDAY + at
            feeds.deliver(rig, at)
            assert not rig.firing()
        seen = rig.live(feeds, 9 * DAY + np.arange(1, 6) * HOUR, outcomes=lambda at: False)
        assert 9 * DAY + HOUR < seen[STALLED][0] <= 9 * DAY + 5 * HOUR
        assert rig.firing(9 * DAY + 9 * HOUR) == {STALLED, STOPPED}


def test_a_sparse_feed_of_rare_events_is_no_stall(tmp_path):
    with FeedRig(tmp_path, now=MONDAY, horizon="7d", absent="negative") as rig:
        feeds = Feeds(steady(200, 10), 7 * DAY, risk=0.003, events_only=True)
        assert np.diff(np.sort(feeds.due["outcomes"])[:4]).max() > 25 * DAY
        assert rig.live(feeds, days(5, 200, 7.5)) == QUIET


def test_a_backfill_is_no_stall_until_it_has_come_to_rest(tmp_path):
    with Rig(tmp_path, now=MONDAY + 400 * DAY, horizon="30d") as rig:
        feeds = Feeds(steady(390), 30 * DAY)
        for day in range(100, 400, 50):
            feeds.deliver(rig, day * DAY, outcomes=False)
            assert not rig.assess(wait=200).models[0].alerts
        assert [alert.name for alert in rig.assess(wait=200).models[0].alerts] == [STALLED]
        feeds.deliver(rig, 400 * DAY)
        assert not rig.assess().models[0].alerts


def test_an_outage_stalls_one_model_survives_a_restart_and_leaves_no_trace(tmp_path):
    def catch_up(folder, outage):
        a, b = (Feeds(steady(160, 40), 30 * DAY, events_only=True, model=name) for name in "ab")
        with Rig(folder, now=MONDAY + 70 * DAY, horizon="30d", absent="negative") as rig:
            for at in days(70, 141, 10) if outage else [140 * DAY]:
                rig.now = MONDAY + at
                a.deliver(rig, at, outcomes=not 70 * DAY < at < 140 * DAY)
                b.deliver(rig, at)
                first, second = rig.assess().models
                assert not second.alerts
                assert [alert.name for alert in first.alerts] == [STALLED] * bool(80 * DAY <= at < 140 * DAY)
                if at == 100 * DAY:
                    rig.restart()
                    assert rig.assess(wait=1).models[0].alerts == first.alerts
            return first.strata, first.evidence, first.coverage

    assert catch_up(tmp_path / "outage", True) == catch_up(tmp_path / "none", False)


def test_downtime_of_the_monitor_and_a_retired_version_raise_nothing(tmp_path):
    with Rig(tmp_path, now=MONDAY + 60 * DAY, horizon="7d") as rig:
        Feeds(steady(60), DAY).deliver(rig, 60 * DAY)
        assert not rig.assess().models[0].alerts
        rig.now += 20 * DAY
        rig.restart()
        assert not rig.assess(wait=1).models[0].alerts
        behind = FeedStatus(read_through=MONDAY + 60 * DAY)
        assert not rig.assessor.assess(rig.now + 400, behind).models[0].alerts
        assert [alert.name for alert in rig.assess(wait=400).models[0].alerts] == [STOPPED]
        rig.ledger.retire(rig.ledger.versions()[0])
        assert not rig.assess().models[0].alerts


@pytest.mark.parametrize(("last_outcome", "names"), [(240, set()), (90, {STALLED})])
def test_a_stall_shows_when_versions_retire_before_they_mature(tmp_path, last_outcome, names):
    feeds = Feeds(np.arange(2400) * DAY / 10, 90 * DAY)
    feeds.predictions["version"] = (feeds.times // (30 * DAY)).astype(str)
    with Rig(tmp_path, now=MONDAY, horizon="90d") as rig:
        for day in (90, 165, 240):
            rig.now = MONDAY + day * DAY
            feeds.deliver(rig, day * DAY, outcomes=day <= last_outcome)
            models = rig.assess().models
    assert {alert.name for model in models for alert in model.alerts} == names


def test_a_model_without_a_horizon_says_so_until_it_has_one(tmp_path):
    with Rig(tmp_path, now=MONDAY + 3 * DAY, models={"other": {"horizon": "30d"}}) as rig:
        Feeds(steady(3), 60).deliver(rig, 3 * DAY)
        [alert] = rig.assess().models[0].alerts
        assert alert.name == STALLED and "`horizon`" in alert.summary
        rig.restart(horizon="30d")
        assert not rig.assess().models[0].alerts


def test_monthly_scoring_is_no_stop(tmp_path):
    with FeedRig(tmp_path, now=MONDAY, horizon="30d") as rig:
        seen = rig.live(Feeds(np.repeat(days(0, 100, 30), 50), 30 * DAY), days(0, 180, 10))
    assert not seen[STALLED] and 140 * DAY < seen[STOPPED][0] <= 160 * DAY


def test_settings_override_the_patience(tmp_path):
    with FeedRig(tmp_path, now=MONDAY, horizon="1d", outcome_silence="2h", prediction_silence="3h") as rig:
        feeds = Feeds(steady(4, 48), 60)
        steps = 3 * DAY + np.arange(8) * HOUR
        seen = rig.live(feeds, steps, lambda at: at <= steps[3], lambda at: at == steps[0])
    assert (seen[STALLED][0], seen[STOPPED][0]) == (steps[3], steps[7])


@pytest.mark.parametrize(("last_outcome", "names"), [(200, []), (170, []), (100, [STALLED])])
def test_a_replay_knows_a_stall_by_event_time(last_outcome, names):
    feeds = Feeds(steady(200), 0)
    [model] = replay(feeds.predictions, feeds.take("outcomes", last_outcome * DAY), horizon="30d").models
    assert [alert.name for alert in model.alerts] == names


def test_rejections_are_judged_by_their_recent_share(tmp_path):
    def send(good, bad):
        event = {"id": "a", "time": stamps(0).item(), "probability": 0.5}
        rig.send("predictions", [event] * good + [event | {"probability": 23}] * bad)
        return [(alert.name, alert.summary[:5]) for alert in rig.assess().alerts]

    with Rig(tmp_path, now=MONDAY, horizon="30d") as rig:
        assert send(5000, 1) == []
        rig.now += DAY
        assert send(3, 1) == [("EventsRejected", "25.0%")]
        rig.now += DAY / 2
        assert send(100, 0) == []


def test_lost_records_fire_for_a_day(tmp_path):
    with Rig(tmp_path, horizon="30d") as rig:
        rig.ledger.append([Batch(lost=7)])
        assert [(alert.name, alert.severity) for alert in rig.assess().alerts] == [("EventsLost", "critical")]
        assert [alert.name for alert in rig.assess(wait=2 * DAY).alerts] == ["NoPredictions"]


@pytest.mark.parametrize(
    ("uptime", "feed", "words"),
    [
        (5, FeedStatus("the broker"), None),
        (60, FeedStatus("the topic outcomes"), "waiting for the topic outcomes"),
        (DAY, FeedStatus("the broker", read_through=MONDAY + DAY - 5), None),
        (DAY, FeedStatus(lag={("outcomes", 0): 90_000}, read_through=MONDAY + DAY - 20), None),
        (DAY, FeedStatus(lag={("outcomes", 0): 1200}, read_through=MONDAY + DAY - 900), "15 minutes behind"),
    ],
)
def test_lag_is_measured_in_time(uptime, feed, words):
    alerts = assess_pipeline(PipelineStatus(MONDAY + uptime, MONDAY, {}, feed))
    assert [words in alert.summary for alert in alerts] == [True] * bool(words)


def test_a_restart_does_not_resolve_a_lag():
    firing = assess_pipeline(PipelineStatus(MONDAY + 60, MONDAY, {}, FeedStatus("the broker")))
    restarted = MONDAY + 100, MONDAY + 99, {}
    assert firing and assess_pipeline(PipelineStatus(*restarted, FeedStatus()), firing) == firing
    assert not assess_pipeline(PipelineStatus(*restarted, FeedStatus(read_through=MONDAY + 100)), firing)
