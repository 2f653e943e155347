"""Calibration alerts through the real ledger."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from scipy.special import expit

from monitor.assessment.alerts.calibration import PAGE, SEGMENT, WARNING
from monitor.assessment.alerts.checkpoints import assess_calibration_alerts
from monitor.ledger.notes import Draft
from monitor.periods import to_micros
from tests.support.product import Rig, replay

START = datetime(2021, 1, 1, tzinfo=UTC)
SITES = {"input": {"segments": ["site"]}}


def stamps(days):
    return (np.datetime64("2021-01-01T12:00:00") + (np.asarray(days) * 86400).astype("m8[s]")).astype(str)


class Cohort:
    def __init__(self, days, per_day=200, mean=-1.2, seed=0, sites=4):
        self.rng = np.random.default_rng(seed)
        self.day = np.repeat(np.arange(days), per_day)
        self.z, self.luck = self.rng.normal(mean, 1.1, self.day.size), self.rng.random(self.day.size)
        self.site = self.rng.integers(0, sites, self.day.size)

    def y(self, shift=0):
        return self.luck < expit(self.z + shift)

    def predictions(self, rows=slice(None), **more):
        columns = {"id": np.arange(self.day.size), "time": stamps(self.day), "probability": expit(self.z)}
        return {name: column[rows] for name, column in (columns | more).items()}

    def table(self, shift=0, rows=slice(None), **more):
        return self.predictions(rows, outcome=self.y(shift) * 1, **more)

    def outcomes(self, delay, rows=slice(None), shift=0):
        columns = {
            "id": np.arange(self.day.size),
            "time": stamps(self.day + delay),
            "outcome": self.y(shift) * 1,
        }
        return {name: column[rows] for name, column in columns.items()}

    @property
    def sites(self):
        return np.char.add("s", self.site.astype(str))


def named(model, *names):
    return [
        alert
        for alert in model.alerts
        if alert.name in (names or (PAGE, WARNING, SEGMENT, "RecalibrationDue"))
    ]


def day_of(time):
    return (time - START) / timedelta(days=1)


def note_text(model):
    return " ".join(note.text for note in model.notes)


def test_one_step_is_one_incident_that_resolves_when_the_model_is_fixed():
    cohort = Cohort(200, 500, sites=10)
    broken = (cohort.day >= 60) & (cohort.day < 150)
    [model] = replay(cohort.table(-0.9 * broken, site=cohort.sites), **SITES).models
    [page] = named(model, PAGE)
    assert 60 < day_of(page.fired_at) < 70 and 150 < day_of(page.resolved_at) < 165
    assert abs(day_of(page.since) - 60) <= 2
    assert page.severity == "critical" and "overpredicts by" in page.summary
    assert all(alert.resolved_at == page.fired_at for alert in named(model, WARNING))
    assert len(named(model, SEGMENT)) <= 1
    assert all(alert.resolved_at for alert in named(model))


def test_error_near_the_tolerance_warns_and_does_not_page():
    [model] = replay(Cohort(400).table(0.27)).models
    assert [alert.resolved_at for alert in named(model, WARNING)] == [None]
    assert not named(model, PAGE)
    assert {rule.alert: rule.progress for rule in model.evidence}[WARNING] == 1


@pytest.mark.parametrize(("sites", "pages"), [(10, 0), (3, 1)])
def test_a_broken_segment_is_named_with_or_without_a_page(sites, pages):
    cohort = Cohort(90, 1000, sites=sites)
    [model] = replay(
        cohort.table(1.3 * (cohort.site == 1) * (cohort.day >= 30), site=cohort.sites), **SITES
    ).models
    [alert] = named(model, SEGMENT)
    assert alert.segment == "site=s1" and alert.summary.startswith("For site=s1, the model underpredicts")
    assert len(named(model, PAGE)) == pages


def test_a_broken_risk_band_is_named():
    cohort = Cohort(120, 500, mean=-2.5)
    [model] = replay(cohort.table(-1.2 * (expit(cohort.z) >= 0.3))).models
    assert [(alert.name, alert.segment) for alert in named(model)] == [(SEGMENT, "risk above 0.3")]


def test_a_segment_that_disappears_resolves():
    cohort = Cohort(200, 300, sites=10)
    rows = (cohort.site != 1) | (cohort.day < 80)
    [model] = replay(cohort.table(1.5 * (cohort.site == 1), rows, site=cohort.sites), **SITES).models
    [alert] = named(model, SEGMENT)
    assert day_of(alert.resolved_at) == pytest.approx(80 + 365.25 / 4)


def test_retiring_a_version_resolves_its_page():
    cohort = Cohort(250, 100)
    old = cohort.day < 60
    first, second = replay(cohort.table(1.0 * old, version=np.where(old, "1", "2"))).models
    [page] = named(first, PAGE)
    assert page.resolved_at == first.retired_at is not None
    assert not named(second)


def test_provisional_zeros_that_retirement_settles_give_no_page_to_any_reader(tmp_path):
    cohort = Cohort(30)
    with Rig(tmp_path, horizon="30d") as rig:
        rig.load(cohort.predictions(), cohort.outcomes(0, shift=-50))
        rig.assess()
        rig.ledger.retire(rig.ledger.versions()[0])
        assert rig.assess().models[0].online.oe_ratio == 0
        assert assess_calibration_alerts(rig.assessor.history(rig.ledger.versions()[0])).alerts == ()


def test_weighted_sampling_does_not_page():
    cohort = Cohort(100, 1000)
    kept = cohort.y() | (cohort.rng.random(cohort.day.size) < 0.2)
    assert not named(replay(cohort.table(0, kept, weight=np.where(cohort.y(), 1.0, 5.0))).models[0])
    assert named(replay(cohort.table(0, kept)).models[0], PAGE)


def test_incidents_are_the_same_cold_stepwise_restarted_and_restated(tmp_path):
    cohort = Cohort(210, 150, sites=2)
    shift = 1.2 * ((cohort.day >= 50) & (cohort.day < 100)) - 2 * (cohort.site == 1) * (cohort.day >= 150)
    settings = {"horizon": "7d", "retention": "10y", **SITES}
    late = (cohort.day % 70 == 52) & (cohort.luck < 0.9)

    def send(rig, rows):
        rig.load(cohort.table(shift, rows, site=cohort.sites))
        [model] = rig.assess().models
        return named(model, PAGE, WARNING, SEGMENT), model.evidence, model.coverage

    with Rig(tmp_path / "cold", **settings) as rig:
        cold = send(rig, slice(None))
    with Rig(tmp_path / "steps", **settings) as rig:
        for first, last in [(0, 60), (60, 61), (61, 62), (62, 105), (105, 160), (160, 210)]:
            before = send(rig, (cohort.day >= first) & (cohort.day < last) & ~late)
            if first in (61, 105):
                rig.restart()
        for day in (192, 122, 52):
            stepwise = send(rig, late & (cohort.day == day))
    assert {alert.name for alert in cold[0]} >= {PAGE, SEGMENT}
    assert stepwise == cold != before


def test_a_short_horizon_with_heavy_traffic_pages_within_an_hour(tmp_path):
    """From the arrival of the first faulty label, with the default grace and pause."""
    rng, start = np.random.default_rng(0), np.datetime64("2027-01-15T08:00:00")
    with Rig(tmp_path, now=float(start.astype(int)), horizon="1h") as rig:
        fault_tick, waiting = 6, []
        for tick in range(fault_tick + 12 + 11):
            z = rng.normal(-1.2, 1.1, 2000)
            ids, time = np.arange(2000) + 2000 * tick, start + tick * 300 + rng.integers(0, 300, 2000)
            y = rng.random(2000) < expit(z + 1.5 * (tick >= fault_tick))
            rig.now = float(start.astype(int) + (tick + 1) * 300)
            rig.load({"id": ids, "time": time.astype(str), "probability": expit(z)})
            waiting.append({"id": ids, "time": (time + 3600).astype(str), "outcome": y * 1})
            if tick >= 12:
                rig.load(None, waiting.pop(0))
            rig.ledger.advance()
            if tick == fault_tick + 12:  # the first faulty labels have just arrived
                assert not rig.assess(wait=0).models[0].alerts
        assert named(rig.assess(wait=0).models[0], PAGE)


def test_early_events_and_late_non_events_never_alert(tmp_path):
    cohort = Cohort(100)
    delay = np.where(cohort.y(), 2, 30)
    with Rig(tmp_path, horizon="30d") as rig:
        for day in range(0, 100, 10):
            arrival = cohort.day + delay
            rig.load(
                cohort.predictions(cohort.day // 10 == day // 10),
                cohort.outcomes(delay, arrival // 10 == day // 10),
            )
            [model] = rig.assess().models
            assert not model.alerts
    assert model.coverage.recent == 1


def test_chargebacks_after_a_provisional_zero_and_pending_zeros_do_not_page():
    cohort = Cohort(300, 100)
    zeros = cohort.outcomes(0, shift=-99)
    chargebacks = cohort.outcomes(70, cohort.y() & (cohort.day + 70 < 300))
    outcomes = {name: np.concatenate([zeros[name], chargebacks[name]]) for name in zeros}
    [model] = replay(cohort.predictions(), outcomes, horizon="90d").models
    assert not model.alerts and model.pending > 100 * 100
    assert model.coverage.fates["event"] == cohort.y()[: cohort.day.size - model.pending].sum()


@pytest.mark.parametrize("per_day", [3, 200])
@pytest.mark.parametrize(("reported", "start"), [(0, 0), (2 / 3, 0), (0, 0.5), (2 / 3, 0.5)])
def test_unreported_non_events_do_not_page_even_when_they_stop_suddenly(per_day, reported, start):
    days = 1200 if per_day == 3 else 120
    cohort = Cohort(days, per_day)
    sent = cohort.y() | (cohort.day < start * days) | (cohort.rng.random(cohort.day.size) < reported)
    tables = cohort.predictions(), cohort.outcomes(5, sent)
    [model] = replay(*tables, horizon="30d").models
    assert [alert.name for alert in model.alerts] == ["OutcomesMissing"]
    assert not model.coverage.gives_evidence and model.coverage.recent < 0.85
    assert "`absent" in note_text(model) and "`min_coverage`" in note_text(model)
    if per_day == 200 and start == 0:
        assert named(replay(*tables, horizon="30d", min_coverage=0).models[0], PAGE)


def test_tiny_ticks_with_a_few_labels_missing_still_give_evidence():
    cohort = Cohort(1000, 4)
    outcomes = cohort.outcomes(5, cohort.rng.random(cohort.day.size) < 0.97, shift=0.9 * (cohort.day > 300))
    [model] = replay(cohort.predictions(), outcomes, horizon="30d").models
    assert len(named(model, PAGE)) == 1 and not named(model, "OutcomesMissing")
    assert model.coverage.ticks_without_evidence < 20


def test_evidence_returns_with_the_labels():
    cohort = Cohort(150)
    sent = cohort.y(cohort.day >= 70) | (cohort.day < 20) | (cohort.day >= 60)
    [model] = replay(cohort.predictions(), cohort.outcomes(5, sent, cohort.day >= 70), horizon="30d").models
    [page] = named(model, PAGE)
    assert 70 < day_of(page.fired_at) < 80
    assert model.coverage.gives_evidence and model.coverage.blind_since is None
    assert 40 <= model.coverage.ticks_without_evidence <= 42
    assert "ticks gave no evidence" in note_text(model)


def test_a_segment_is_held_to_its_own_coverage():
    cohort = Cohort(100, 1000, sites=25)
    outcomes = cohort.outcomes(5, cohort.y() | (cohort.site != 1))
    [model] = replay(cohort.predictions(site=cohort.sites), outcomes, horizon="30d", **SITES).models
    assert not model.alerts and model.coverage.gives_evidence
    assert "paused for site=s1:" in note_text(model)


@pytest.mark.parametrize("mean", [-4.6, -1.2])
def test_labels_stamped_past_the_horizon_do_not_page(mean):
    cohort = Cohort(150, mean=mean)
    tables = cohort.predictions(), cohort.outcomes(31)
    [model] = replay(*tables, horizon="30d").models
    assert not named(model) and 'outcome_times = "reported"' in note_text(model)
    [model] = replay(*tables, horizon="30d", outcome_times="reported").models
    assert not model.alerts and model.coverage.gives_evidence


def test_as_many_events_after_the_horizon_as_in_it_are_no_cause_for_doubt():
    cohort = Cohort(200, 20)
    later = ~cohort.y() & (cohort.rng.random(cohort.day.size) < 0.35)
    outcomes = cohort.outcomes(np.where(later, 40, 10), shift=99 * later)
    [model] = replay(cohort.predictions(), outcomes, horizon="30d").models
    assert model.coverage.fates["just_past_horizon"] > 500
    assert not model.alerts and model.coverage.ticks_without_evidence <= 1


def test_scores_after_their_event_count_against_coverage():
    cohort = Cohort(100)
    early = cohort.y() & (cohort.rng.random(cohort.day.size) < 0.6)
    [model] = replay(cohort.predictions(), cohort.outcomes(np.where(early, -2, 5)), horizon="30d").models
    assert not named(model) and "`recurrent = true`" in note_text(model)


def test_repeats_do_not_count_against_coverage():
    cohort = Cohort(100)
    again = cohort.predictions() | {"time": stamps(cohort.day + 1)}
    twice = {name: np.concatenate([column, again[name]]) for name, column in cohort.predictions().items()}
    [model] = replay(twice, cohort.outcomes(5), horizon="30d").models
    assert model.online.n / model.online.cases == pytest.approx(2, abs=0.05)
    assert not model.coverage.fates["repeat"] and model.coverage.recent == 1
    [model] = replay(twice, cohort.outcomes(5), horizon="30d", repeats="first").models
    assert model.coverage.fates["repeat"] > 10_000 and model.coverage.recent == 1


@pytest.mark.parametrize(("share", "gives_evidence"), [(0.08, True), (0.4, False)])
def test_censoring_that_depends_on_the_outcome_can_be_limited(share, gives_evidence):
    cohort = Cohort(100)
    lost = ~cohort.y() & (cohort.rng.random(cohort.day.size) < share)
    outcomes = cohort.outcomes(5) | {"outcome": np.where(lost, "censored", (cohort.y() * 1).astype(str))}
    [model] = replay(cohort.predictions(), outcomes, horizon="30d", max_censored=0.1).models
    assert not named(model, PAGE)
    assert model.coverage.censored_share == pytest.approx(0.72 * share, abs=0.04)
    assert model.coverage.gives_evidence == gives_evidence == ("`max_censored`" not in note_text(model))


def test_slow_decay_is_due_once_before_it_pages():
    cohort = Cohort(6 * 365, 100)
    [model] = replay(cohort.table(0.4 * cohort.day / cohort.day.max())).models
    [due], [page] = named(model, "RecalibrationDue"), named(model, PAGE)
    crossing = 0.29 / 0.4 * cohort.day.max()
    assert crossing - 365 < day_of(due.fired_at) < crossing + 180
    assert due.resolved_at == page.fired_at
    known = cohort.day < day_of(due.fired_at) + 20
    [then] = replay(cohort.table(0.4 * cohort.day / cohort.day.max(), known)).models
    assert named(then, "RecalibrationDue") == [due.model_copy(update={"resolved_at": None})]


def test_shrinking_calibrated_strata_raise_nothing():
    cohort = Cohort(10 * 365, 55)
    rows = cohort.rng.random(cohort.day.size) < 0.03 ** (cohort.day // 365 / 9)
    assert not replay(cohort.table(0, rows), stratum="year").models[0].alerts


@pytest.mark.parametrize(("start", "at_random"), [(0, 0), (60, 0), (60, 0.01)])
def test_lost_events_of_a_rare_outcome_do_not_page(start, at_random):
    cohort = Cohort(200, 300, mean=-4.2)
    sent = ~(cohort.y() & (cohort.day >= start)) & (cohort.rng.random(cohort.day.size) >= at_random)
    tables = cohort.predictions(site=cohort.sites), cohort.outcomes(5, sent)
    [model] = replay(*tables, horizon="30d", **SITES).models
    assert [alert.name for alert in model.alerts] == ["OutcomesMissing"]
    if start:
        assert "Since 2021-03-07, nearly all the events are missing" in model.alerts[0].summary
    else:
        assert "losing events, or the model overpredicts" in model.alerts[0].summary
        assert named(replay(*tables, horizon="30d", min_coverage=0.9).models[0], PAGE)


def test_doubt_ends_when_the_events_return():
    cohort = Cohort(250, 300, mean=-4.2)
    sent = ~(cohort.y() & (cohort.day >= 40) & (cohort.day < 100))
    [alert] = replay(cohort.predictions(), cohort.outcomes(5, sent), horizon="30d").models[0].alerts
    assert alert.name == "OutcomesMissing" and 100 < day_of(alert.resolved_at) < 150


@pytest.mark.parametrize("at_random", [0.01, 0.04])
@pytest.mark.parametrize(("mean", "start"), [(-4.2, 60), (-1.2, 0)])
def test_overprediction_pages_while_labels_go_missing_at_random(mean, start, at_random):
    cohort = Cohort(200, 300, mean=mean)
    outcomes = cohort.outcomes(5, cohort.rng.random(cohort.day.size) >= at_random, -1 * (cohort.day >= start))
    [model] = replay(cohort.predictions(), outcomes, horizon="30d").models
    [page] = named(model, PAGE)
    assert day_of(page.fired_at) < start + 40 and not named(model, "OutcomesMissing")


ONLY_EVENTS = {"horizon": "30d", "absent": "negative"}


def events_only(cohort, shift=0):
    """The events, each on some day of its horizon, and those days."""
    delay = np.arange(cohort.day.size) % 30
    rows = cohort.y(shift)
    return cohort.outcomes(delay, rows, shift), (cohort.day + delay)[rows]


def only(table, rows):
    return {name: column[rows] for name, column in table.items()}


@pytest.mark.parametrize(("first", "last"), [(0, 90), (60, 120)])
def test_a_silence_of_the_events_does_not_page_and_a_later_fault_does(first, last):
    cohort = Cohort(260, 60)
    outcomes, day = events_only(cohort, -1 * (cohort.day >= 160))
    [model] = replay(
        cohort.predictions(), only(outcomes, (day < first) | (day >= last)), **ONLY_EVENTS
    ).models
    [page] = named(model, PAGE)
    assert day_of(page.fired_at) > 160 and "no outcome joined" in note_text(model)


def test_events_whose_ids_stop_joining_do_not_page():
    cohort = Cohort(150, 60)
    outcomes, day = events_only(cohort)
    outcomes |= {"id": outcomes["id"] + 10**6 * (day >= 60), "model": np.full(len(day), "default")}
    [model] = replay(cohort.predictions(), outcomes, **ONLY_EVENTS).models
    assert [alert.name for alert in model.alerts] == ["OutcomesMissing"]
    assert "its ids" in model.coverage.reason


@pytest.mark.parametrize("feed", ["weekly", "sparse", "late"])
def test_ordinary_silences_of_the_events_cost_no_evidence(feed):
    cohort = Cohort(400, 20, mean=-5 if feed == "sparse" else -1.2)
    shift = (2 if feed == "sparse" else -1) * (cohort.day >= 200)
    delay = 7 - cohort.day % 7 if feed == "weekly" else 25
    [model] = replay(
        cohort.predictions(), cohort.outcomes(delay, cohort.y(shift), shift), **ONLY_EVENTS
    ).models
    assert named(model, PAGE) and model.coverage.ticks_without_evidence == 0


@pytest.mark.parametrize("filler", ["backlog", "heartbeats"])
def test_a_silence_outlives_expiry_and_restarts_until_it_is_filled(tmp_path, filler):
    cohort = Cohort(200, 60)
    outcomes, day = events_only(cohort)
    lost = (day >= 60) & (day < 120)
    with Rig(tmp_path, **ONLY_EVENTS) as rig:
        rig.load(cohort.predictions(), only(outcomes, ~lost))
        [before] = rig.assess().models
        assert not named(before) and before.coverage.ticks_without_evidence >= 89
        if filler == "backlog":
            rig.load(None, only(outcomes, lost))
            [model], [whole] = (
                rig.assess().models,
                replay(cohort.predictions(), outcomes, **ONLY_EVENTS).models,
            )
            assert (model.evidence, model.coverage) == (whole.evidence, whole.coverage)
        else:
            for _ in range(3):
                rig.assess(wait=400 * 86400)
                rig.expire()
            rig.restart()
            assert rig.assess().models[0].coverage == before.coverage
            rig.send("outcomes", [{"model": "default", "time": str(time)} for time in stamps(range(60, 120))])
            assert not named(rig.assess().models[0], PAGE)  # a live feed can still have lost them
            rig.ledger.note(
                Draft(
                    "default",
                    None,
                    to_micros(START + timedelta(100)),
                    "outcomes_complete",
                    "The ward was closed.",
                )
            )
            [model] = rig.assess().models
            assert named(model, PAGE)
        assert model.coverage.ticks_without_evidence == 0
