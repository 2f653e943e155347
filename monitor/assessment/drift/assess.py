"""Feature drift of one version: by stratum, over the rolling window, and as incidents."""

import itertools
from collections.abc import Iterator

import numpy as np

from monitor.assessment.analysis import analysis
from monitor.assessment.base import Note
from monitor.assessment.drift.alerts import Check, describe_missing, incidents
from monitor.assessment.drift.result import Drift, DriftFindings, DriftSummary, MissingFeature
from monitor.assessment.drift.samples import DriftComparer, Periods, reference_of, select_features
from monitor.assessment.drift.seasons import Seasons
from monitor.assessment.drift.threshold import StratumMmd, Thresholds, refit_taus, trajectory
from monitor.assessment.history.view import History
from monitor.assessment.inputs import CLOSED_STRATA, FEATURE_SAMPLES, RETIREMENT
from monitor.features.rows import names_in, parse, width_for
from monitor.features.selection import never_sent
from monitor.features.stand_ins import reveal_keys
from monitor.ledger.records import SamplePeriod
from monitor.periods import ROLLING_PERIODS, YEAR, Calendar, from_micros
from monitor.summaries.reservoir import Reservoir
from monitor.util.text import first_few


@analysis(
    "drift",
    inputs=[FEATURE_SAMPLES, CLOSED_STRATA, RETIREMENT],
    settings=["mmd_threshold", "false_drifts_per_year"],
    uses=[select_features, refit_taus],
)
def assess_drift(history: History) -> DriftFindings:
    """Compare each stratum and rolling window with the reference. Without features, a note says so."""
    reference, reference_end = reference_of(history)
    samples = DriftComparer(history, reference, _unsent(history, reference) if history.reference_file else [])
    features, ignored, over_limit = samples.selection
    summary = DriftSummary(
        reference_rows=len(reference),
        reference_end=None if reference_end is None else from_micros(reference_end),
        features=len(features),
        features_over_limit=over_limit,
        ignored=ignored,
        new=samples.newcomers(tuple(history.sample_periods[-ROLLING_PERIODS:])),
    )
    if not summary.features:
        return DriftFindings(summary=summary, notes=tuple(_notes(summary, samples)))
    first = history.developed if reference_end is None else max(history.developed, reference_end)
    periods = [period for period in history.sample_periods if period.end > first]
    calendar, over_through = history.sample_calendar, history.sampled_through
    retired_at = history.version.retired_at
    strata = _strata(history, periods, reference_end)
    windows = _windows(calendar, periods)
    seasons = _seasons(history, samples, reference_end)

    by_stratum: dict[int, Drift] = {}
    missing: list[MissingFeature] = []
    points, seen = [], []
    for window in windows:
        period = window[-1]
        if period in strata:
            start, end, members = strata[period]
            name = f"drift/{history.settings.stratum}/{start}"
            if drift := samples.stratum(name, members):
                by_stratum[start] = drift
                if end <= over_through and name not in samples.outdated:
                    points.append(StratumMmd(end, _age(history, start, end), drift.mmd2, drift.rows))
        is_over = period.end <= over_through
        gone = samples.missing(period)
        if gone is not None:
            gone = gone if is_over else _already_missing(gone, period, history.predicted_through)
            missing = gone if is_over else list({f.name: f for f in [*missing, *gone]}.values())
        look = samples.look(window) if is_over else None
        if retired_at is not None and period.end > retired_at:
            look = None
        seen.append((window, gone or [], look, samples.embedding(period) if look else None))

    thresholds, line = Thresholds(history, summary.features, points), trajectory(points)
    level = history.settings.false_drifts_per_year * calendar.length / YEAR
    checks, is_seasonal = [], False
    for window, gone, look, embedding in seen:
        threshold = thresholds.at(window[-1].end).mmd2
        adjusted = look and seasons.adjusted(window, look, embedding, threshold)
        if look and adjusted:
            is_seasonal = adjusted.mmd2 <= threshold < look.mmd2
        checks.append(Check(window[-1].start, window[-1].end, window[0].start, gone, adjusted, threshold))
    summary = summary.model_copy(
        update={
            "rolling": samples.rolling(windows[-1]) if windows else None,
            "missing": missing,
            "seasonal": is_seasonal,
            "trajectory": line,
            "threshold": thresholds.at(calendar.span(over_through)[1]),
        }
    )
    return DriftFindings(
        by_stratum=by_stratum,
        summary=summary,
        alerts=tuple(incidents(checks, level, retired_at)),
        notes=tuple(_notes(summary, samples)),
    )


def _seasons(history: History, samples: DriftComparer, reference_end: int | None) -> Seasons:
    """A reference file has no times, and is taken to cover a year."""
    span = YEAR if reference_end is None else reference_end - history.sample_periods[0].start
    seasons = Seasons(history.sample_calendar, samples.reference_embedding(), span)
    for period in history.sample_periods:
        is_last_year = reference_end is not None and reference_end - YEAR < period.end <= reference_end
        if is_last_year and (embedding := samples.embedding(period)):
            seasons.add_reference_period(period, embedding)
    return seasons


def _unsent(history: History, given: Reservoir) -> list[str]:
    """Judged by the first predictions and the latest, so that a feature which stops is still missed."""
    latest = Reservoir.total(map(history.reservoir, history.sample_periods[-ROLLING_PERIODS:]))
    width = width_for(history.settings.max_features)
    reference = parse(given.features, width)
    sent = reveal_keys(
        history.stored_reference[0].features + latest.features, {each: each for each in names_in(reference)}
    )
    return never_sent(reference, parse(sent, width))


def _windows(calendar: Calendar, periods: list[SamplePeriod]) -> list[Periods]:
    """The rolling window that ends with each period. A gap in the traffic leaves it short."""
    starts = np.array([period.start for period in periods], np.int64)
    earliest = calendar.spans(starts)[0]
    for _ in range(ROLLING_PERIODS - 1):
        earliest = calendar.spans(earliest - 1)[0]
    return [tuple(periods[first : last + 1]) for last, first in enumerate(starts.searchsorted(earliest))]


def _strata(
    history: History, periods: list[SamplePeriod], reference_end: int | None
) -> dict[SamplePeriod, tuple[int, int, Periods]]:
    """The start, end and periods of each stratum that is clear of the reference, by its last period."""
    starts, ends = history.calendar.spans(np.array([period.start for period in periods], np.int64))
    spans = zip(starts.tolist(), ends.tolist(), periods, strict=True)
    strata = {}
    for (start, end), group in itertools.groupby(spans, key=lambda span: span[:2]):
        members = tuple(period for _, _, period in group)
        if reference_end is None or max(start, history.developed) >= reference_end:
            strata[members[-1]] = start, end, members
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


def _some(names: list[str]) -> str:
    return first_few(names, 5)


def _notes(summary: DriftSummary, samples: DriftComparer) -> Iterator[Note]:
    if not summary.features:
        text = (
            "Feature drift is not watched: the reference holds no usable feature. "
            "Send `features` with the predictions, or give a table of them as `reference`."
        )
        yield Note(code="no_features", text=text)
    elif summary.rolling is None:
        text = (
            f"Too few predictions follow the feature reference ({summary.reference_rows:,} rows) to "
            "measure drift. With a table of features as `reference`, it is measured from the start."
        )
        yield Note(code="drift_pending", text=text)
    if summary.seasonal:
        text = "The features differ from the reference as they did at this time of an earlier year."
        yield Note(code="drift_seasonal", text=text)
    if summary.missing:
        yield Note(code="features_missing", text=describe_missing(summary.missing))
    if unsent := [name for name, reason in summary.ignored.items() if reason == "unsent"]:
        text = f"Drift is not watched in {_some(unsent)}, which the reference has and no prediction carries."
        yield Note(code="features_unsent", text=text)
    if summary.new:
        text = (
            f"Drift is not watched in {_some(summary.new)}, which the reference lacks. "
            "Give newer rows as `reference`, or list them in `input.ignore`."
        )
        yield Note(code="features_new", text=text)
    if summary.features_over_limit:
        text = (
            f"Drift is not watched in {summary.features_over_limit:,} columns past the limit on features. "
            "Raise `max_features`, or choose with `input.features` or `input.ignore`."
        )
        yield Note(code="features_over_limit", text=text)
    if scrubbed := samples.scrubbed():
        text = (
            f"Drift is not watched in {_some(scrubbed)}, whose values were deleted as ids, times or text "
            "before `input.features` listed them. Give newer rows as `reference`."
        )
        yield Note(code="features_scrubbed", text=text)
    if samples.outdated:
        text = (
            "The feature reference or its settings changed after older samples were deleted. "
            "Their drift stands as it was measured, and is left out of the trajectory."
        )
        yield Note(code="drift_outdated", text=text)
