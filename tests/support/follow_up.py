"""Simulated events that try the follow-up table, and ways to compare two stores' tables."""

import random

import pytest

from monitor.ledger.summary_tables import PENDING_TABLES, SUMMARY_TABLES
from tests.support.events import at, label, score


def rough_events(seed, days=100, horizon=30):
    """Pairs of a kind and an event: two versions, ids that recur, weights, a rare site and every outcome."""
    rng, events = random.Random(seed), []
    for row in range(4 * days):
        key, day = f"regular-{row % 25}" if rng.random() < 0.3 else row, rng.uniform(0, days)
        site = "rare" if row % 100 == 0 else "ab"[row % 2]
        more = {"version": "12"[row % 5 == 0], "weight": rng.uniform(0.5, 3), "segments": {"site": site}}
        events.append(("predictions", score(key, day, rng.random(), **more)))
        outcome = rng.choice([0, 0, 0, 1, 1, "censored", "censored", "competing", "excluded"])
        events.append(
            (
                "outcomes",
                label(key if rng.random() < 0.97 else "nobody", day + rng.uniform(0, 1.1 * horizon), outcome),
            )
        )
    return [event for event in events if event[1]["time"] < at(days)]


def send(rig, events):
    for kind in ("outcomes", "predictions"):
        if some := [event for its_kind, event in events if its_kind == kind]:
            rig.send(kind, some)


def follow(rig, wait=301):
    """As `Rig.assess`, without the assessment."""
    rig.ledger.advance()
    rig.now += wait
    rig.ledger.advance()


def tables_of(rig):
    """The sums of every summary table, and of `outcome_days`, by their keys."""
    session, tables = rig.ledger._session, {}
    for table in (*SUMMARY_TABLES, *PENDING_TABLES):
        keys = ["version", "series.tick", "segment", "own.tick", *table.keys]
        columns = ", ".join([*keys, *table.sums])
        rows = session.rows(f"SELECT {columns} FROM {table.name} own JOIN series USING (series)")
        tables[table.name] = {row[: len(keys)]: row[len(keys) :] for row in rows}
        assert len(tables[table.name]) == len(rows)
    return tables | {"outcome_days": {row[:2]: row[2:] for row in session.rows("FROM outcome_days")}}


def assert_same_tables(found, expected):
    """Counts are equal, and sums equal to rounding."""
    differences = [
        (name, key, found[name].get(key), table.get(key))
        for name, table in expected.items()
        for key in table | found[name]
        if found[name].get(key, ()) != pytest.approx(table.get(key, ()), abs=1e-9)
    ]
    assert not differences, f"{len(differences)} rows differ: {differences[:6]}"
