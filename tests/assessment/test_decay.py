"""Calibration, decay and the fleet as they come out of the ledger."""

from datetime import UTC, date, datetime
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from scipy.special import expit
from sklearn.metrics import brier_score_loss

from monitor.assessment.calibration.strata import calibration_by_stratum
from monitor.assessment.calibration.windows import assess_calibration
from monitor.assessment.decay.cdi import assess_decay
from monitor.assessment.fleet import assess_fleet
from tests.support.product import Rig, history_of


def rows(gap, years=8, per_year=4000, seed=0):
    """From 2010 on, the true risk is the score plus `gap(age, score, is_north)`."""
    rng = np.random.default_rng(seed)
    age = np.sort(rng.uniform(0, years, int(years * per_year)))
    # A tick a week keeps the ledger's work small.
    day = np.datetime64("2010-01-01") + (age * 365).astype(int) // 7 * 7
    p, north = (0.01 + 0.7 * expit(rng.normal(-1, 1.2, len(age)))).round(4), rng.random(len(age)) < 0.5
    y = 1 * (rng.random(len(age)) < p + gap(age, p, north))
    return {
        "time": day.astype(str),
        "probability": p,
        "outcome": y,
        "site": np.where(north, "north", "south"),
    }


def pick(columns, chosen):
    return {name: column[chosen] for name, column in columns.items()}


def findings(columns, **settings):
    history = history_of(columns, **{"stratum": "year", "input": {"segments": ["site"]}} | settings)
    calibration = SimpleNamespace(**dict(assess_calibration(history)), strata=calibration_by_stratum(history))
    return calibration, assess_decay(history)


def codes(found):
    return [note.code for note in found.notes]


LOGARITHMIC = rows(lambda age, p, north: 0.04 * np.log1p(age))


@pytest.fixture(scope="module")
def logarithmic():
    return findings(LOGARITHMIC, tolerance=0.1, thresholds=[0.2])


def test_each_stratum_is_measured_on_its_own_rows(logarithmic):
    calibration, _ = logarithmic
    assert [stratum.start.year for stratum in calibration.strata] == list(range(2010, 2018))
    for year, stratum in enumerate(calibration.strata):
        own = pick(LOGARITHMIC, np.char.startswith(LOGARITHMIC["time"], str(2010 + year)))
        assert (stratum.n, stratum.events) == (len(own["outcome"]), own["outcome"].sum())
        assert stratum.brier == approx(brier_score_loss(own["outcome"], own["probability"]))
        assert stratum.decisions[0].flag_rate == approx((own["probability"] >= 0.2).mean())
        assert stratum.t == approx(year + 0.5, abs=0.04)
        assert stratum.score_psi is None if year == 0 else stratum.score_psi < 0.02
    assert calibration.baseline.curve == calibration.strata[0].curve


def test_groups_share_out_the_rows(logarithmic):
    calibration, _ = logarithmic
    assert [group.name for group in calibration.segments] == ["site=north", "site=south"]
    assert calibration.risk_bands[2].overall.n == (LOGARITHMIC["probability"] >= 0.3).sum()
    for groups in (calibration.segments, calibration.risk_bands):
        assert sum(group.overall.events for group in groups) == LOGARITHMIC["outcome"].sum()
        assert sum(group.online.n for group in groups) == calibration.online.n


def test_a_planted_rate_is_found_under_every_binning(logarithmic):
    _, decay = logarithmic
    for fit in (decay.cdi, *decay.cdi.by_binning):
        assert 0 < fit.alpha_interval[0] < 0.04 < fit.alpha_interval[1]
    assert decay.cdi.by_binning[1].paper.alpha == approx(decay.cdi.paper.alpha)
    assert decay.cdi.hosmer_lemeshow.alpha > 0
    assert decay.t_star == approx(np.expm1((0.1 - decay.cdi.beta) / decay.cdi.alpha))


def test_the_bootstrap_error_of_alpha_is_that_of_refitting_resampled_rows(logarithmic):
    calibration, decay = logarithmic
    rng, errors = np.random.default_rng(0), []
    for stratum in calibration.strata:
        own = pick(LOGARITHMIC, np.char.startswith(LOGARITHMIC["time"], str(stratum.start.year)))
        p, y = own["probability"], own["outcome"]
        draws = np.hstack(
            [rng.choice(np.flatnonzero(y == label), (400, sum(y == label))) for label in (0, 1)]
        )
        errors.append([abs(np.bincount((15 * p[i]).astype(int), y[i] - p[i])).sum() / len(p) for i in draws])
    t, n = np.transpose([(stratum.t, stratum.n) for stratum in calibration.strata])
    alphas = np.polyfit(np.log1p(t), errors, 1, w=np.sqrt(n))[0]
    assert decay.cdi.paper.bootstrap_se == approx(alphas.std(), rel=0.12)


def test_the_forecast_reaches_only_as_far_as_the_data(logarithmic):
    forecast = logarithmic[1].forecast
    assert (forecast.status, forecast.established) == ("expected", True)
    assert forecast.as_of < forecast.earliest < datetime(2021, 3, 1, tzinfo=UTC)  # the planted crossing
    five, ten, fifteen = forecast.projections
    assert (five.ece, ten.ece) == approx((0.04 * np.log(6), 0.04 * np.log(11)), abs=0.015)
    assert fifteen.ece is None
    for fit in forecast.forms:
        assert (fit.curve is not None) == fit.supported == (fit.bic <= 6)
    curve = forecast.forms[0].curve
    assert np.interp(5, curve.t, curve.ece) == approx(five.ece, abs=1e-3)


def test_decay_is_put_down_to_the_groups_that_have_it():
    _, decay = findings(
        rows(lambda age, p, north: 0.08 * np.log1p(age) * north * (p >= 0.3), per_year=12_000)
    )
    for groups, decaying in (
        (decay.cdi.by_segment, [True, False]),
        (decay.cdi.by_risk_band, [False, False, True]),
    ):
        assert [group.alpha_interval[0] > 0 for group in groups] == decaying


def test_a_step_is_dated():
    _, decay = findings(rows(lambda age, p, north: 0.12 * (age > 5)))
    forecast = decay.forecast
    assert (forecast.form, forecast.status, codes(decay)) == ("piecewise", "already_passed", ["abrupt_shift"])
    assert forecast.forms[0].step == approx(0.12, abs=0.02)
    for found in (forecast.forms[0].changepoint, forecast.expected):
        assert abs(found.date() - date(2015, 1, 1)).days < 15


def test_it_says_when_the_logarithm_is_not_the_best():
    _, decay = findings(rows(lambda age, p, north: 0.025 * age))
    assert decay.forecast.form == "linear"
    assert codes(decay) == ["not_logarithmic"]


def test_an_error_that_changes_direction_is_forecast_as_it_now_stands():
    _, decay = findings(rows(lambda age, p, north: (0.05 * age - 0.27) * p, per_year=10_000))
    assert decay.cdi.changed_direction and "changed_direction" in codes(decay)
    assert decay.t_star is None
    assert decay.forecast.status == "expected"
    assert 2018 <= decay.forecast.expected.year <= 2020


def test_small_strata_are_joined_until_they_can_be_fitted():
    columns = rows(lambda age, *_: 0.03 * np.log1p(age), years=100, per_year=160)
    columns["time"] = (columns["time"].astype("M8[D]") - np.timedelta64(36525, "D")).astype(str)
    calibration, decay = findings(columns)
    assert len(decay.cdi.points) in range(24, 29) and "joined_strata" in codes(decay)
    assert decay.cdi.alpha_interval[0] < 0.03 < decay.cdi.alpha_interval[1] < 0.05
    assert sum(stratum.in_fit for stratum in calibration.strata) >= 96


def test_joined_strata_give_the_points_of_a_longer_stratum():
    columns = rows(lambda age, *_: 0.02 * age, years=3, per_year=2400)
    joined, whole = (findings(columns, stratum=unit, min_rows=520)[1].cdi for unit in ("month", "quarter"))
    assert len(joined.points) == 12 and joined.alpha == approx(whole.alpha) and joined.points == whole.points


def test_a_tiny_stratum_is_withheld_and_is_in_no_total():
    columns = rows(lambda *_: 0, years=3, per_year=1000)
    columns["time"][-4:] = "2013-06-01"
    calibration, decay = findings(columns)
    tiny = calibration.strata[-1]
    assert (tiny.n, tiny.events, tiny.ece, tiny.oe_ratio) == (4, None, None, None)
    assert "min_count" in tiny.reason and len(decay.cdi.points) == 3
    for groups in (calibration.segments, calibration.risk_bands):
        assert sum(group.overall.n for group in groups) == 2996


def test_weights_undo_thinning():
    kept = (LOGARITHMIC["outcome"] == 1) | (np.arange(len(LOGARITHMIC["outcome"])) % 3 == 0)
    thinned = pick(LOGARITHMIC, kept)
    _, decay = findings(thinned | {"weight": 3.0 - 2 * thinned["outcome"]}, max_weight=3)
    assert decay.cdi.alpha == approx(0.04, abs=0.015)


@pytest.mark.parametrize(
    ("last", "start"),
    [("2010-05-20", "2010-02-20"), ("2010-06-30", "2010-04-01"), ("2010-02-01", "2010-01-01")],
)
def test_the_online_window_is_one_stratum_long(last, start):
    days = np.arange(np.datetime64("2010-01-01"), np.datetime64(last) + 1)
    columns = {
        "time": days.astype(str),
        "probability": np.full(len(days), 0.5),
        "outcome": days.astype(int) % 2,
    }
    online = assess_calibration(history_of(columns, timezone="America/New_York")).online
    assert f"{online.start:%F}" == start
    assert online.n == sum(online.histogram) == (days >= np.datetime64(start)).sum()


def test_only_what_changed_is_measured_again(tmp_path, computed):
    columns = rows(lambda age, p, north: 0.02 * age, years=4.5, per_year=800)
    columns["id"] = np.arange(len(columns["time"]))
    late, new = columns["id"] % 1000 == 999, columns["time"] > "2014-05"
    late &= np.char.startswith(columns["time"], "2012")
    settings = {"stratum": "year", "horizon": "7d", "input": {"segments": ["site"]}}

    def years_measured(rig, chosen):
        computed.clear()
        rig.load(pick(columns, chosen))
        model = rig.assess().models[0]
        starts = [int(name.split("/")[1].split("-")[0]) for name in computed if name.startswith("stratum/")]
        return [str(np.datetime64(start, "us"))[:4] for start in starts], model

    with Rig(tmp_path / "in steps", **settings) as rig:
        _, before = years_measured(rig, ~late & ~new)
        rig.restart()
        years, after = years_measured(rig, new)
        assert (years, after.cdi) == (["2014"], before.cdi)
        years, restated = years_measured(rig, late)
        assert years == ["2012"] and restated.cdi != before.cdi
    with Rig(tmp_path / "at once", **settings) as rig:
        _, clean = years_measured(rig, slice(None))
    assert [stratum.ece for stratum in restated.strata] == approx([stratum.ece for stratum in clean.strata])
    assert restated.cdi.paper.model_dump() == approx(clean.cdi.paper.model_dump())
    assert restated.forecast.expected == clean.forecast.expected


def test_the_fleet_pools_its_models():
    rates, slopes = [0.01, 0.03, 0.05, 0.07], [0.002, 0.001, 0.004, 0.005]
    decays = [
        findings(rows(lambda age, *_, rate=rate: rate * np.log1p(age), years=4, seed=seed))[1]
        for seed, rate in enumerate(rates)
    ]
    models = [(decay.cdi, decay.forecast, slope) for decay, slope in zip(decays, slopes, strict=True)]
    assert assess_fleet([*models[:2], (None, None, 0.1)]) is None
    assert assess_fleet((decay.cdi, decay.forecast, None) for decay in decays).cdi_and_mmd_slope is None
    fleet = assess_fleet(models)
    assert fleet.cdi_and_mmd_slope.r == approx(
        stats.pearsonr([d.cdi.alpha for d in decays], slopes).statistic
    )
    left = total = 0
    for cdi in (decay.cdi for decay in decays):
        t, error = np.transpose([(point.t, point.error) for point in cdi.points])
        left += np.sum((error - cdi.beta - cdi.alpha * np.log1p(t)) ** 2)
        total += np.sum((error - error.mean()) ** 2)
    by_form = {pooled.form: pooled for pooled in fleet.forms}
    assert by_form["logarithmic"].r2 == approx(1 - left / total, abs=0.01)
    assert sum(pooled.best_for for pooled in fleet.forms) == 4
    assert "power" not in by_form
