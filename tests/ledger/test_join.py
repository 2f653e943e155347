"""The join against its oracle: on columns, and from the text of events through to the fates."""

import collections
import itertools
import random
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from monitor.config.joining import JoinSettings
from monitor.events import UNDATED
from monitor.ledger.join.as_of_index import NEVER
from monitor.ledger.join.fates import join
from monitor.ledger.join.labels import NO_LABEL, OutcomeRows
from monitor.ledger.join.repeats import still_needed
from monitor.summaries.fates import Fates
from tests.support import join_oracle
from tests.support.events import at, fates, heartbeat, label, score
from tests.support.join_oracle import DAY, Label, Score
from tests.support.product import Rig, replay

MODES = [
    dict(zip(("absent", "repeats", "recurrent", "outcome_times"), values, strict=True))
    for values in itertools.product(
        ("unknown", "negative"),
        ("all", "first"),
        (None, True, False),
        ("happened", "reported", "scored", "status"),
    )
]
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def micros(moment):
    return (moment - EPOCH) // timedelta(microseconds=1)


def draw(rng, ids, events, first_day=date(2024, 3, 6), zone=UTC, undated=False, run=1):
    """Runs of scores and of outcomes that often share their times, and how a feed would write each time."""
    spellings = {}

    def when(bare_share):
        day = first_day + timedelta(days=rng.randrange(9))
        start, end = (
            micros(datetime(d.year, d.month, d.day, tzinfo=zone)) for d in (day, day + timedelta(1))
        )
        if rng.random() < bare_share:
            span, text = (start, end - 1), day.isoformat()
        else:
            time = start + rng.choice([0, 0, 12 * 3600, 12 * 3600 + 7, 23 * 3600 + 1800]) * 10**6
            span, text = (time, time), (EPOCH + timedelta(microseconds=time)).astimezone(zone).isoformat()
        spellings[span] = text
        return span

    scores, outcomes = [], []
    for arrival in range(events):
        key, outcome = rng.randrange(ids), rng.choice([0, 0, 0, 1, 1, 1, 1, 2, 3, 4])
        if arrival // run % 2:
            span = (None, None) if undated and rng.random() < 0.2 else when(0.4)
            outcomes.append(Label(arrival, key, *span, outcome))
        else:
            time = when(0)[0]
            own = Label(arrival, key, *rng.choice([(time, time), when(0.4)]), outcome)
            scores.append(Score(arrival, key, time, own if rng.random() < 0.15 else None))
    return scores, outcomes, spellings


def as_columns(labels):
    rows = [
        each._replace(first=UNDATED[0], last=UNDATED[1]) if each.first is None else each for each in labels
    ]
    columns = np.array(rows, np.int64).reshape(-1, 5).T
    return OutcomeRows(columns[0], columns[1].astype(np.uint64), *columns[2:])


def joined(scores, outcomes, rules):
    times = np.array([each.time for each in scores])
    in_rows = as_columns([each.label or Label(each.arrival, each.id, *[NO_LABEL] * 3) for each in scores])
    found = join(times, in_rows, as_columns(outcomes), rules)
    assert sorted(found.rows) == sorted(
        {(each.id, each.time): row for row, each in enumerate(scores)}.values()
    )
    return {
        (in_rows.id[row], times[row]): (
            Fates._fields[fate],
            None if decided == NEVER else decided,
            pairs // 2 if pairs else None,
        )
        for row, fate, pairs, decided, _ in zip(*found, strict=True)
    }


@pytest.mark.parametrize("horizon", ["1d", "36h", "4d", None])
def test_the_join_follows_the_manual(horizon):
    seen = set()
    for seed, mode in enumerate(MODES):
        rules, rng = JoinSettings(**mode | ({"horizon": horizon} if horizon else {})), random.Random(seed)
        for ids, events in ((1, 2), (60, 200), (30, 400)):
            scores, outcomes, _ = draw(rng, ids, events, undated=not horizon)
            expected = join_oracle.fates(scores, outcomes, rules)
            assert joined(scores, outcomes, rules) == expected, mode
            seen |= {fate for fate, *_ in expected.values()}
    assert len(seen) == (len(Fates._fields) if horizon else 8)


@pytest.mark.parametrize(
    ("zone", "first_day"),
    [
        ("America/New_York", date(2024, 3, 6)),  # a day of 23 hours
        ("Europe/London", date(2024, 10, 23)),  # a day of 25
        ("America/Havana", date(2024, 3, 6)),  # a day with no midnight
    ],
)
def test_events_in_any_zone_get_the_fates_of_the_manual(zone, first_day, tmp_path):
    rng = random.Random(zone)
    models = {
        f"m{n}": mode | {"horizon": rng.choice(["1d", "2d"])} for n, mode in enumerate(rng.sample(MODES, 8))
    }
    scores, outcomes, text = draw(rng, 40, 540, first_day, ZoneInfo(zone), run=90)
    order = sorted([*scores, *outcomes], key=lambda each: each.arrival)
    words = (0, 1, "censored", "competing", "excluded")
    with Rig(tmp_path, timezone=zone, models=models, stratum="year") as rig:
        for is_label, run in itertools.groupby(order, key=lambda each: isinstance(each, Label)):
            events = []
            for each in run:
                own = each if is_label else each.label
                event = {"id": each.id} | ({"outcome": words[own.outcome]} if own else {})
                if is_label:
                    events.append(event | {"time": text[own.first, own.last]})
                    continue
                event |= {"time": text[each.time, each.time], "probability": 0.5}
                if own and own.last != each.time:
                    event["outcome_time"] = text[own.first, own.last]
                events += [event | {"model": model} for model in models]
            assert not rig.send("outcomes" if is_label else "predictions", events).rejections
        rig.send("outcomes", [heartbeat(400, model) for model in models])
        for model in rig.assess().models:
            expected = join_oracle.fates(scores, outcomes, JoinSettings(**models[model.model]))
            assert fates(model) == collections.Counter(fate for fate, *_ in expected.values())


@pytest.mark.parametrize("repeats", ["all", "first"])
@pytest.mark.parametrize("absent", ["unknown", "negative"])
@pytest.mark.parametrize("times", [at, lambda day: at(day)[:10]], ids=["timed", "bare dates"])
def test_a_label_for_each_score_gives_what_one_table_gives(repeats, absent, times):
    rng = np.random.default_rng(0)
    start, hazard = rng.integers(0, 60, 400), rng.uniform(0.005, 0.06, 400)
    case, day = np.divmod(np.arange(400 * 7), 7)
    left = rng.geometric(hazard)[case] - 0.5 - day
    case, day, left = case[left > 0], day[left > 0], left[left > 0]
    scores = {"id": case, "time": [times(each) for each in start[case] + day]}
    labels, scores = scores | {"outcome": (left <= 7) * 1}, scores | {"probability": hazard[case] * 6}
    rules = {"horizon": "7d", "repeats": repeats, "absent": absent, "stratum": "month"}
    one, two = (replay(*tables, **rules).models[0] for tables in ([scores | labels], [scores, labels]))
    assert one.strata == two.strata and one.strata[0].events > 20


@pytest.mark.parametrize("absent", ["unknown", "negative"])
def test_an_event_on_a_day_with_a_score_still_labels_the_days_before(absent, tmp_path):
    with Rig(tmp_path, horizon="7d", absent=absent) as rig:
        rig.send("predictions", [score("a", day) for day in range(11)])
        rig.send("outcomes", [label("a", 10, 1), heartbeat(50)])
        quiet = "non_event" if absent == "unknown" else "assumed_non_event"
        assert fates(rig.assess().models[0]) == {"event": 8, quiet: 3}


def test_a_timed_event_past_the_deadline_does_not_erase_a_bare_date_within_it(tmp_path):
    with Rig(tmp_path, horizon="30d") as rig:
        rig.send("predictions", [score("a", 0.25)])
        rig.send("outcomes", [label("a", 30, 1) | {"time": at(30)[:10]}, label("a", 30.5, 1), heartbeat(50)])
        assert fates(rig.assess().models[0]) == {"event": 1}


def test_a_daily_status_labels_every_score_whose_horizon_holds_the_event(tmp_path):
    with Rig(tmp_path, horizon="3d", outcome_times="status") as rig:
        rig.send("predictions", [score("a", day) for day in range(6)])
        rig.send("outcomes", [*(label("a", day, int(day == 5)) for day in range(6)), heartbeat(50)])
        assert fates(rig.assess().models[0]) == {"event": 4, "non_event": 2}


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode["outcome_times"] == "happened"], ids=str)
def test_expired_scores_that_are_let_go_change_no_later_fate(mode):
    rules, rng = JoinSettings(horizon="36h", **mode), random.Random(1)
    scores, outcomes, _ = draw(rng, 40, 700)
    cut = min(each.time for each in scores) + 6 * DAY
    live = {each.id: each.time for each in sorted(scores, key=lambda each: -each.time) if each.time >= cut}
    old = [each for each in scores if each.time < cut and each.id in live]
    ids, times, firsts = np.array([(each.id, each.time, live[each.id]) for each in old]).T
    gone = set(itertools.compress(old, ~still_needed(ids.astype(np.uint64), times, firsts, rules)))
    # As in a sweep, outcomes from before an id's oldest remaining score matter no more.
    kept = [each for each in scores if each not in gone]
    outcomes = [each for each in outcomes if each.last >= cut - 3 * DAY // 2]
    before, after = (
        {key: fate for key, fate in joined(some, outcomes, rules).items() if key[1] >= cut}
        for some in (scores, kept)
    )
    assert before == after and len(gone) > len(old) / 3
