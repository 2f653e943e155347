"""Feature drift of one version: by stratum, over the rolling window, and as incidents."""

import itertools
from typing import NamedTuple

import numpy as np

from monitor.assessment.analysis import analysis
from monitor.assessment.drift.alerts import Check, incidents
from monitor.assessment.drift.archived import Periods, WindowTest
from monitor.assessment.drift.notes import drift_notes
from monitor.assessment.drift.reference import reference_of, select_features, unsent_features
from monitor.assessment.drift.result import Drift, DriftFindings, DriftSummary, MissingFeature
from monitor.assessment.drift.samples import DriftComparer
from monitor.assessment.drift.seasons import Seasons
from monitor.assessment.drift.threshold import StratumMmd, Thresholds, refit_taus, trajectory
from monitor.assessment.history.view import History
from monitor.assessment.inputs import CLOSED_STRATA, FEATURE_SAMPLES, RETIREMENT
from monitor.ledger.records import SamplePeriod
from monitor.periods import ROLLING_PERIODS, YEAR, Calendar, from_micros
from monitor.stats.drift.embedding import Embedding


class _Stratum(NamedTuple):
    """A stratum's bounds in microseconds, and its sample periods."""

    start: int
    end: int
    periods: Periods


class _WindowFindings(NamedTuple):
    """What the rolling window that ends with one period shows, before any threshold is applied."""

    window: Periods
    missing: list[MissingFeature]
    test: WindowTest | None
    """None while the period is open, after retirement, or with too few rows."""
    embedding: Embedding | None


@analysis(
    "drift",
    inputs=[FEATURE_SAMPLES, CLOSED_STRATA, RETIREMENT],
    settings=["mmd_threshold", "false_drifts_per_year"],
    uses=[select_features, refit_taus],
)
def assess_drift(history: History) -> DriftFindings:
    """Compare each stratum and rolling window with the reference. Without features, a note says so."""
    reference, reference_end = reference_of(history)
    unsent = unsent_features(history, reference) if history.reference_file else []
    comparer = DriftComparer(history, reference, unsent)
    features, ignored, over_limit = comparer.selection
    summary = DriftSummary(
        reference_rows=len(reference),
        reference_end=None if reference_end is None else from_micros(reference_end),
        features=len(features),
        features_over_limit=over_limit,
        ignored=ignored,
        new=comparer.newcomers(tuple(history.sample_periods[-ROLLING_PERIODS:])),
    )
    if not summary.features:
        return DriftFindings(summary=summary, notes=tuple(drift_notes(summary, comparer)))

    first = history.developed if reference_end is None else max(history.developed, reference_end)
    periods = [period for period in history.sample_periods if period.end > first]
    calendar, sampled_through = history.sample_calendar, history.sampled_through
    retired_at = history.version.retired_at
    strata = _strata(history, periods, reference_end)
    windows = _windows(calendar, periods)
    seasons = _seasons(history, comparer, reference_end)

    # Strata and windows are compared in one pass, so that each period's rows are read once.
    by_stratum: dict[int, Drift] = {}
    missing: list[MissingFeature] = []
    points, by_window = [], []
    for window in windows:
        period = window[-1]
        if period in strata:
            start, end, members = strata[period]
            name = f"drift/{history.settings.stratum}/{start}"
            if drift := comparer.stratum(name, members):
                by_stratum[start] = drift
                if end <= sampled_through and name not in comparer.outdated:
                    points.append(StratumMmd(end, _age(history, start, end), drift.mmd2, drift.rows))
        is_complete = period.end <= sampled_through
        gone = comparer.missing(period)
        if gone is not None:
            gone = gone if is_complete else _already_missing(gone, period, history.predicted_through)
            missing = gone if is_complete else list({f.name: f for f in [*missing, *gone]}.values())
        test = comparer.test_window(window) if is_complete else None
        if retired_at is not None and period.end > retired_at:
            test = None
        embedding = comparer.embedding(period) if test else None
        by_window.append(_WindowFindings(window, gone or [], test, embedding))

    thresholds = Thresholds(history, summary.features, points)
    checks, is_seasonal = _checks(by_window, thresholds, seasons)
    level = history.settings.false_drifts_per_year * calendar.length / YEAR
    summary = summary.model_copy(
        update={
            "rolling": comparer.rolling(windows[-1]) if windows else None,
            "missing": missing,
            "seasonal": is_seasonal,
            "trajectory": trajectory(points),
            "threshold": thresholds.at(calendar.span(sampled_through)[1]),
        }
    )
    return DriftFindings(
        by_stratum=by_stratum,
        summary=summary,
        alerts=tuple(incidents(checks, level, retired_at)),
        notes=tuple(drift_notes(summary, comparer)),
    )


def _checks(
    by_window: list[_WindowFindings], thresholds: Thresholds, seasons: Seasons
) -> tuple[list[Check], bool]:
    """One check for each window, and whether only its season keeps the latest under the threshold."""
    checks, is_seasonal = [], False
    for found in by_window:
        period, adjusted = found.window[-1], None
        threshold = thresholds.at(period.end).mmd2
        if found.test:
            adjusted = seasons.adjusted(found.window, found.test, found.embedding, threshold)
            is_seasonal = adjusted.mmd2 <= threshold < found.test.mmd2
        window_start = found.window[0].start
        checks.append(Check(period.start, period.end, window_start, found.missing, adjusted, threshold))
    return checks, is_seasonal


def _seasons(history: History, comparer: DriftComparer, reference_end: int | None) -> Seasons:
    """A reference file has no times, and is taken to cover a year."""
    span = YEAR if reference_end is None else reference_end - history.sample_periods[0].start
    seasons = Seasons(history.sample_calendar, comparer.reference_embedding(), span)
    for period in history.sample_periods:
        is_last_year = reference_end is not None and reference_end - YEAR < period.end <= reference_end
        if is_last_year and (embedding := comparer.embedding(period)):
            seasons.add_reference_period(period, embedding)
    return seasons


def _windows(calendar: Calendar, periods: list[SamplePeriod]) -> list[Periods]:
    """The rolling window that ends with each period. A gap in the traffic leaves it short."""
    starts = np.array([period.start for period in periods], np.int64)
    earliest = calendar.spans(starts)[0]
    for _ in range(ROLLING_PERIODS - 1):
        earliest = calendar.spans(earliest - 1)[0]
    return [tuple(periods[first : last + 1]) for last, first in enumerate(starts.searchsorted(earliest))]


def _strata(
    history: History, periods: list[SamplePeriod], reference_end: int | None
) -> dict[SamplePeriod, _Stratum]:
    """Each stratum that is clear of the reference, by its last period."""
    starts, ends = history.calendar.spans(np.array([period.start for period in periods], np.int64))
    spans = zip(starts.tolist(), ends.tolist(), periods, strict=True)
    strata = {}
    for (start, end), group in itertools.groupby(spans, key=lambda span: span[:2]):
        members = tuple(period for _, _, period in group)
        if reference_end is None or max(start, history.developed) >= reference_end:
            strata[members[-1]] = _Stratum(start, end, members)
    return strata


def _age(history: History, start: int, end: int) -> float:
    """The mean time of a stratum's predictions, labelled or not, in years since `developed`."""
    ticks = history.ticks
    inside = slice(*ticks.start.searchsorted([start, end]))
    rows, middles = ticks.rows[inside], (ticks.start[inside] + ticks.end[inside]) / 2
    mean = rows @ middles / rows.sum() if rows.any() else (start + end) / 2
    return float(mean - history.developed) / YEAR


def _already_missing(gone: list[MissingFeature], period: SamplePeriod, reached: int) -> list[MissingFeature]:
    """An open period must hold more blanks than a whole one should: it may have begun on a weekend."""
    elapsed = (reached - period.start) / (period.end - period.start)
    return [feature for feature in gone if feature.now * elapsed > 1.25 * (feature.reference or 0)]
