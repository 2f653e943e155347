import numpy as np
import pytest

from tests.support import replay
from tests.test_report import table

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
