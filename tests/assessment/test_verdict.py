import json
import re

import numpy as np
import pytest

from tests.outputs.test_report import table
from tests.support.product import cli, replay

# Events at 55.5% against scores of 50%: too slight a fault to page, and no decay.
STEADILY_OFF = table(rows=2400, days=366, probability=[0.5], outcome=[1, 0] * 4 + [1], age=[60])
SPARSE = table(rows=600, days=7305, probability=[0.5], outcome=[0, 1], age=[60])
SPARSE["time"] -= np.timedelta64(7305, "D")


@pytest.mark.parametrize(
    ("columns", "headline", "detail"),
    [
        (table(rows=4000, days=365, decay=0, age=[60]), "Healthy", "Recent ECE is"),
        (table(rows=4000, days=365, decay=0), "Features have drifted", "age"),
        (table(rows=212, days=60), "Too little data: 212 of 500", "A verdict needs 500"),
        (table(rows=4000, days=365, decay=1.5), "Recalibrate now", "The event rate is"),
        # One day cannot page. ECE cannot see this fault either, since the outcome is rare.
        (table(rows=5000, days=1, probability=[0.002], outcome=[1] + [0] * 49), "Out of tolerance", "2.0%"),
        (STEADILY_OFF, "Probably out of tolerance", "puts ECE at 0.055"),
        (
            table(rows=700, days=730, probability=[0.002], outcome=[0], age=[60]),
            "Healthy",
            "too few to judge O/E",
        ),
        (SPARSE, "Too little recent data", "latest quarter"),
    ],
)
def test_verdicts(columns, headline, detail):
    verdict = replay(columns).models[0].verdict
    assert verdict.headline == headline
    assert detail in verdict.detail


def test_a_page_with_no_events_points_at_the_feed():
    verdict = replay(table(rows=2000, days=180, outcome=[0])).models[0].verdict
    assert verdict.standing == "recalibrate" and "check their feed first" in verdict.next_step


@pytest.mark.parametrize(
    ("times", "enough", "too_early"),
    [("happened", "2024-01-31", "2024-01-30"), ("reported", "2024-02-08", "2024-02-07")],
)
def test_one_old_batch_is_told_how_to_settle_and_does(tmp_path, times, enough, too_early):
    rng = np.random.default_rng(0)
    p = rng.beta(2, 6, 2000).round(3)
    events = np.flatnonzero(rng.random(2000) < p)
    scores, outcomes = tmp_path / "scores.csv", tmp_path / "events.csv"
    scores.write_text("id,time,probability\n" + "".join(f"{i},2024-01-01,{q}\n" for i, q in enumerate(p)))
    outcomes.write_text("id,time,outcome\n" + "".join(f"{i},2024-01-{2 + i % 29:02},1\n" for i in events))

    def replayed(*flags):
        rules = "--horizon=30d", "--absent=negative", f"--set=outcome_times={times}"
        done = cli("replay", scores, "--outcomes", outcomes, *rules, "--json", *flags)
        return json.loads(done.stdout)["models"][0]

    verdict = replayed()["verdict"]
    assert verdict["headline"] == "Too little data: 0 of 500"
    flag = re.search("`(.*)`", verdict["next_step"])[1]
    assert flag == f"--outcomes-through {enough}"
    model = replayed(*flag.split())
    assert (model["verdict"]["headline"], model["online"]["events"]) == ("Healthy", len(events))
    assert replayed("--outcomes-through", too_early)["pending"] == 2000
