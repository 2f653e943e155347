"""The follow-up table against its oracle, and as it is kept up against a fresh load."""

import itertools
import random

import pytest

from monitor.ledger.settling.follower import Follower
from monitor.ledger.settling.queries import joining
from monitor.periods import DAY, Calendar
from monitor.summaries.follow_up import Entry
from tests.support import follow_up_oracle
from tests.support.events import START, cohort, heartbeat, label, score
from tests.support.follow_up import assert_same_tables, follow, rough_events, send, tables_of
from tests.support.join_oracle import Label, Score
from tests.support.product import Rig

ORIGIN = int(START.timestamp()) * 10**6
OUTCOMES = [0, 1, "censored", "competing", "excluded"]
RULES = {"horizon": "30d", "max_weight": 3, "min_count": 3}


@pytest.mark.parametrize(
    "mode",
    [
        {"horizon": "30d"},
        {"horizon": "60d", "absent": "negative", "repeats": "first", "recurrent": False},
        {"horizon": "20d", "outcome_times": "reported", "recurrent": True},
        {"horizon": "36h", "outcome_times": "status"},
    ],
)
def test_pending_and_settled_ticks_follow_the_oracle(tmp_path, mode):
    rng = random.Random(0)
    with Rig(tmp_path, max_weight=3, min_count=1, **mode) as rig:
        rules = rig.settings.of("default")
        horizon = rules.horizon.total_seconds() / 86400

        def moment(low, high):
            return round(rng.uniform(low, high) * horizon * 64) / 64

        described = {
            (rng.randrange(300), moment(0, 3)): (rng.random(), rng.uniform(0.5, 3), rng.choice("ab"))
            for _ in range(500)
        }
        ended = [
            (
                key,
                day + rng.choice([0, moment(0, 0.05), moment(0, 1), moment(0, 1.3)]),
                rng.choice([0, 1, 1, 2, 2, 3, 4]),
            )
            for key, day in rng.sample(list(described), 400)
        ]
        ended = [each for each in ended if each[1] < 3 * horizon]
        rig.send(
            "predictions", [score(*k, p, weight=w, segments={"s": s}) for k, (p, w, s) in described.items()]
        )
        follow(rig)
        for half in (ended[:200], ended[200:]):
            rig.send("outcomes", [label(key, day, OUTCOMES[code]) for key, day, code in half])
            follow(rig)
        (version,) = rig.ledger.versions()
        stored = rig.ledger.reader.follow_up([version], 0, 2**60, segments=True)

    def describe(key, time):
        p, w, site = described[key, (time - ORIGIN) / DAY]
        return p, w, f"s={site}"

    scores = [Score(0, key, ORIGIN + int(day * DAY), None) for key, day in described]
    labels = [Label(n, key, *[ORIGIN + int(day * DAY)] * 2, code) for n, (key, day, code) in enumerate(ended)]
    scores = [each._replace(arrival=-n - 1) for n, each in enumerate(scores)]
    expected = follow_up_oracle.entries(scores, labels, rules, describe, Calendar(version.tick).length)
    found = {
        (segment, *row[:4]): pytest.approx(list(row[4:]), abs=1e-9)
        for (_, segment), entries in stored.items()
        for row in zip(*(column.tolist() for column in entries), strict=True)
        if row[1] != Entry.WITHDRAWN
    }
    assert version.pending > 100 < version.settled
    assert found == expected


def test_an_event_that_is_taken_back_counts_as_withdrawn(tmp_path):
    with Rig(tmp_path, **RULES) as rig:
        rig.send("predictions", [score(key, 0) for key in "abcd"])
        for outcomes in ([1, 1, 1, 0], [0, "excluded", 1, 1]):
            rig.send("outcomes", [label(key, 3, each) for key, each in zip("abcd", outcomes, strict=True)])
            follow(rig)
        totals = rig.ledger.reader.follow_up_totals(rig.ledger.versions(), 0)
    assert [totals[kind] for kind in (Entry.ENTERED, Entry.EVENT, Entry.WITHDRAWN)] == [3, 2, 2]


def loaded_at_once(folder, events, **rules):
    with Rig(folder / "fresh", **rules) as rig:
        send(rig, events)
        follow(rig)
        return tables_of(rig)


@pytest.mark.parametrize("seed", range(3))
def test_order_duplicates_corrections_kills_and_a_new_horizon_leave_no_trace(tmp_path, seed, monkeypatch):
    rng, rules = random.Random(seed), RULES | [{}, {"absent": "negative"}, {"repeats": "first"}][seed]
    events = rough_events(seed)
    events += rng.sample(events, 100)
    rng.shuffle(events)
    for kind, event in rng.sample(events, 80):
        changes = (
            [{"probability": 0.4}, {"weight": 1.7}]
            if kind == "predictions"
            else [{"outcome": 0}, {"outcome": 1}]
        )
        events.append((kind, event | rng.choice(changes)))
    expected = loaded_at_once(tmp_path, events, **rules)
    assert all(expected.values())

    def die(*_):
        raise InterruptedError

    monkeypatch.setattr(joining, "ROWS_AT_ONCE", 100)
    cuts = [0, 5, *sorted(rng.sample(range(6, len(events) - 40), 5)), len(events) - 40, len(events)]
    with Rig(tmp_path / "rough", **rules | {"horizon": ("20d", "45d", "30d")[seed]}) as rig:
        for step, (start, end) in enumerate(itertools.pairwise(cuts)):
            send(rig, events[start:end])
            if step in (2, 5):
                with monkeypatch.context() as patch, pytest.raises(InterruptedError):
                    patch.setattr(Follower, "_add_delays", die)
                    follow(rig)
                rig.restart()
            elif step == 3:
                rig.restart(horizon="30d")
            else:
                follow(rig, wait=0 if step == 6 else 301)
        assert_same_tables(tables_of(rig), expected)


@pytest.mark.parametrize("mode", [{}, {"repeats": "first", "absent": "negative"}])
def test_expiry_leaves_no_trace(tmp_path, mode):
    rules = RULES | {"horizon": "10d", "retention": "1d"} | mode
    events = sorted(rough_events(3, horizon=10), key=lambda event: event[1]["time"])
    with Rig(tmp_path / "swept", **rules) as rig:
        for start in range(0, len(events), 80):
            send(rig, events[start : start + 80])
            follow(rig)
            rig.now += 86400
            rig.expire()
        assert rig.rows_in("predictions") < 150
        assert_same_tables(tables_of(rig), loaded_at_once(tmp_path, events, **rules))


def test_an_event_that_cannot_recur_is_kept_while_its_id_is_scored(tmp_path):
    with Rig(tmp_path, horizon="10d", retention="1d", recurrent=False) as rig:
        rig.send("outcomes", [label("loan", 1, 1)])
        for day in range(0, 80, 8):
            send(rig, [("predictions", score("loan", day)), ("outcomes", heartbeat(day))])
            follow(rig)
            rig.now += 86400
            rig.expire()
        assert rig.rows_in("predictions") < 7
        assert rig.ledger.reader.follow_up_totals(rig.ledger.versions(), 0)[Entry.ENTERED] == 1


def test_a_segment_that_gets_its_name_counts_its_earlier_rows(tmp_path):
    with Rig(tmp_path, **RULES) as rig:
        for key in range(3):
            assert not any(row[2] for row in tables_of(rig)["pending_follow_up"])
            rig.send("predictions", [score(key, key, segments={"site": "north"})])
            follow(rig)
        (version,) = rig.ledger.versions()
        entries = rig.ledger.reader.follow_up([version], 0, 2**60, segments=True)
    assert entries[version.series, "site=north"].of(Entry.ENTERED).rows.tolist() == [1, 1, 1]


def test_a_corrected_score_or_weight_voids_cached_results(tmp_path):
    with Rig(tmp_path, **RULES) as rig:
        rig.send("outcomes", [heartbeat(10)])
        revisions = []
        for change in ({}, {"weight": 2}, {"weight": 2, "probability": 0.3102}):
            rig.send("predictions", [score("a", 0, 0.3101) | change])
            follow(rig)
            revisions += [(each.follow_up_revision, each.scores_revision) for each in rig.ledger.versions()]
    assert all(len(set(column)) == 3 for column in zip(*revisions, strict=True))


def test_outcomes_that_join_nothing_are_counted_until_their_predictions_come(tmp_path):
    predictions, _ = cohort(1, 4)
    outcomes = [label(each["id"], 2 + row // 3, 1) for row, each in enumerate(predictions)]

    def counts(kind, events):
        rig.send(kind, events)
        follow(rig)
        days = rig.ledger.outcome_days()
        return list(zip((days.day - ORIGIN) // DAY, days.outcomes, days.unjoined, strict=True))

    with Rig(tmp_path, **RULES) as rig:
        assert counts("outcomes", [*outcomes, heartbeat(4)]) == [(2, 3, 3), (3, 1, 1)]
        assert counts("predictions", predictions[:2]) == [(2, 3, 1), (3, 1, 1)]
        assert (
            counts("outcomes", outcomes) == counts("predictions", predictions[:2]) == [(2, 3, 1), (3, 1, 1)]
        )
        assert counts("predictions", predictions) == [(2, 3, 0), (3, 1, 0)]
