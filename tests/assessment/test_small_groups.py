"""No figure of a small group is shown, or can be had by taking the other groups from their total."""

import re

import numpy as np
import pytest

from monitor.outputs.report import whole_report
from tests.support.events import at
from tests.support.product import replay

ROWS = 900


def assessed(lone_scores):
    """Two sites of low and middling risk, and one patient at a third with a high one."""
    rng = np.random.default_rng(0)
    p = np.append(rng.uniform(0.02, 0.26, ROWS).round(3), [0.9] * lone_scores)
    columns = {
        "id": np.minimum(np.arange(len(p)), ROWS),
        "time": [at(row / 11) for row in range(len(p))],
        "probability": p,
        "outcome": np.append(rng.random(ROWS) < p[:ROWS], [1] * lone_scores) * 1,
        "site": [*rng.choice(["north", "south"], ROWS), *["lone"] * lone_scores],
    }
    return replay(columns, input={"segments": ["site"]})


@pytest.mark.parametrize("lone_scores", [1, 40])
def test_the_groups_that_are_shown_leave_nothing_over(lone_scores):
    model = assessed(lone_scores).models[0]
    whole = model.online
    assert whole.n == ROWS + lone_scores
    for groups in (model.segments, model.risk_bands):
        for window in ("online", "overall"):
            shown = [brief for group in groups if (brief := getattr(group, window)) and brief.ece is not None]
            assert len(shown) == 2 and sum("subtraction" in (brief.reason or "") for brief in shown) == 1
            assert (sum(each.n for each in shown), sum(each.events for each in shown)) == (
                whole.n,
                whole.events,
            )
    for curve in (whole.curve, model.strata[0].curve):
        assert sum(point.n for point in curve) == whole.n
        assert max(point.predicted for point in curve) < 0.5


def test_one_patients_many_scores_are_no_crowd():
    high = assessed(lone_scores=40).models[0].risk_bands[-1].online
    assert (high.n, high.cases, high.events, high.ece) == (40, 1, None, None)


def test_small_groups_that_hide_each_other_change_no_other():
    p = np.concatenate([[0.2] * 100, [0.05] * 6, [0.9] * 6])
    columns = {"time": [at(row / 2) for row in range(112)], "probability": p, "outcome": np.arange(112) % 2}
    model = replay(columns).models[0]
    assert [(band.online.n, band.online.events) for band in model.risk_bands] == [
        (6, None),
        (100, 50),
        (6, None),
    ]
    assert [point.n for point in model.online.curve] == [100]


def test_the_report_says_which_groups_include_others():
    page = whole_report(assessed(lone_scores=40))
    noted = re.findall("<bdi>([^<]*)</bdi>. It includes under 11 cases of other groups", page)
    assert len(noted) == 2 and noted[0] == "Medium risk, 10% to 30%" and noted[1].startswith("site: ")
    assert "subtraction" not in whole_report(assessed(lone_scores=0))
