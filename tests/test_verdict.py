import pytest

from tests.support import replay
from tests.test_report import table


@pytest.mark.parametrize(
    ("columns", "headline", "detail"),
    [
        (table(rows=4000, days=365, decay=0, age=[60]), "Healthy", "Recent ECE is"),
        (table(rows=4000, days=365, decay=0), "Features have drifted", "age"),
        (table(rows=212, days=60), "Too little data: 212 of 500", "A verdict needs 500"),
        (table(rows=4000, days=365, decay=1.5), "Recalibrate now", "The event rate is"),
        # One day cannot page. ECE cannot see this fault either, since the outcome is rare.
        (table(rows=5000, days=1, probability=[0.002], outcome=[1] + [0] * 49), "Out of tolerance", "2.0%"),
    ],
)
def test_verdicts(columns, headline, detail):
    verdict = replay(columns).models[0].verdict
    assert verdict.headline == headline
    assert detail in verdict.detail
