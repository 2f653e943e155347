from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from monitor.periods import HOUR, Calendar, to_micros

ZONES = [
    "UTC",
    "America/New_York",
    "Asia/Kathmandu",
    "Australia/Lord_Howe",
    "America/Sao_Paulo",
    "Pacific/Apia",
]


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize(
    ("unit", "rule"), [("day", "D"), ("week", "W"), ("month", "M"), ("quarter", "Q"), ("year", "Y")]
)
def test_periods_agree_with_pandas(zone, unit, rule):
    times = np.random.default_rng(0).integers(-(10**15), 18 * 10**14, 3000)
    start, end = Calendar(unit, zone).spans(times)

    def period(values):
        # Given a name, pandas 2 would use pytz, whose rules differ.
        local = pd.to_datetime(values, unit="us", utc=True).tz_convert(ZoneInfo(zone))
        return local.tz_localize(None).to_period(rule)

    assert ((start <= times) & (times < end)).all()
    assert (period(start) == period(times)).all() and (period(end - 1) == period(times)).all()
    assert (period(start - 1) < period(times)).all() and (period(end) > period(times)).all()


def test_hours_follow_the_local_clock():
    noon = to_micros(datetime(2024, 6, 1, 12, tzinfo=UTC))
    assert Calendar("hour", "Asia/Kathmandu").span(noon) == (noon - HOUR * 3 // 4, noon + HOUR // 4)
