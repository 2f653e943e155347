"""Compares sampled rows with the reference, and keeps each result, since the rows are deleted in time."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from monitor.arrays import Floats, Hashes
from monitor.assessment.base import Result
from monitor.assessment.drift_result import (
    Bin,
    Distribution,
    Drift,
    DriftSummary,
    FeatureShift,
    MissingFeature,
    Rolling,
)
from monitor.assessment.history import History
from monitor.ledger.versions import SamplePeriod
from monitor.periods import moment
from monitor.stats.distributions import category_bins, number_bins
from monitor.stats.drift import Reference
from monitor.stats.features import Row, Selection, parse, select
from monitor.stats.mmd import PERMUTATIONS, MMDTest, tail_probability
from monitor.summaries.reservoir import Reservoir, lowest

ResultT = TypeVar("ResultT", bound=Result)
Periods = tuple[SamplePeriod, ...]

_DRIFTED = 0.01  # the corrected p-value at which a feature is named
_SHOWN, _NAMED = 6, 3


class Look(Result):
    """The rolling window as it stood at the end of a period. No threshold is part of it."""

    mmd2: float
    null_sd: float
    leading: list[str]
    """The leading drifted features, in words."""


class Blanks(Result):
    missing: list[MissingFeature]


class Kept(Result, Generic[ResultT]):
    basis: str
    """Tells the reference and the settings."""
    stamp: str
    """Tells the sampled rows."""
    result: ResultT | None
    """None for too few rows."""


class _Sample(NamedTuple):
    rank: Hashes
    table: Floats


class Samples:
    """Lasts for one assessment, and reads no row unless a result is out of date."""

    def __init__(self, history: History, reference: Reservoir) -> None:
        self._history, self._sample = history, reference
        self._min_count = history.shared.min_count
        settings = history.settings
        chosen = (settings.features, settings.ignore_features, settings.max_features, self._min_count)
        self._basis = _digest(repr(chosen) + "\n".join(reference.features))
        self.outdated: set[str] = set()
        """Results that rest on an earlier reference, because their rows are gone."""
        self._tables: dict[SamplePeriod, _Sample] = {}
        self._latest: tuple[Periods, Drift, MMDTest] | None = None

    def overview(self) -> DriftSummary:
        """What the reference alone tells."""

        def compute() -> DriftSummary:
            features, ignored, over_limit = self._selection
            return DriftSummary(
                reference_rows=len(self._sample),
                features=len(features),
                features_over_limit=over_limit,
                ignored=ignored,
            )

        return self._history.cached("drift/reference", self._basis, DriftSummary, compute)

    def stratum(self, name: str, periods: Periods) -> Drift | None:
        return self._kept(name, Kept[Drift], periods, lambda: self._drift(periods)[0])

    def look(self, periods: Periods) -> Look | None:
        def compute() -> Look:
            table = self._table(periods)
            known = self._latest if self._latest and self._latest[0] == periods else None
            test = known[2] if known else self._reference.test(table, 0)
            leading = []
            if tail_probability(test.mmd2, test.null_sd) < 0.1:
                shifts = known[1].features if known else self._shifts(table)
                leading = [f"{name} ({change})" for name, _, change in self._leading(shifts, table)[:_NAMED]]
            return Look(mmd2=_short(test.mmd2), null_sd=_short(test.null_sd), leading=leading)

        return self._kept(f"drift/look/{periods[-1].start}", Kept[Look], periods, compute)

    def missing(self, period: SamplePeriod) -> list[MissingFeature] | None:
        def compute() -> Blanks:
            gone = self._reference.gone_missing(self._table((period,)))
            return Blanks(
                missing=[MissingFeature(name=n, reference=_short(a), now=_short(b)) for n, a, b in gone]
            )

        blanks = self._kept(f"drift/blanks/{period.start}", Kept[Blanks], (period,), compute)
        return blanks.missing if blanks else None

    def rolling(self, periods: Periods) -> Rolling | None:
        start, end = moment(periods[0].start), moment(periods[-1].end)

        def compute() -> Rolling:
            drift, table = self._drift(periods)[0], self._table(periods)
            leading = self._leading(drift.features, table)
            shown = [self._distribution(periods, table, index, change) for _, index, change in leading]
            return Rolling(**dict(drift), start=start, end=end, distributions=shown)

        rolling = self._kept("drift/rolling", Kept[Rolling], periods, compute)
        return rolling if rolling and rolling.end == end else None

    def _kept(
        self, name: str, kind: type[Kept[ResultT]], periods: Periods, compute: Callable[[], ResultT]
    ) -> ResultT | None:
        stamp = _digest(repr([(period.start, period.revision) for period in periods]))
        kept = self._history.kept(name, kind)
        is_current = kept and (kept.basis, kept.stamp) == (self._basis, stamp)
        if not is_current and all(period.size for period in periods):
            enough = sum(period.size for period in periods) >= max(self._min_count, 2)
            kept = kind(basis=self._basis, stamp=stamp, result=compute() if enough else None)
            self._history.keep(name, kept)
        if kept and kept.basis != self._basis:
            self.outdated.add(name)
        return kept.result if kept else None

    @functools.cached_property
    def _rows(self) -> list[Row]:
        return parse(self._sample.features)

    @functools.cached_property
    def _selection(self) -> Selection:
        settings = self._history.settings
        return select(
            self._rows,
            limit=settings.max_features,
            min_count=self._min_count,
            only=settings.features,
            ignore=settings.ignore_features,
        )

    @functools.cached_property
    def _reference(self) -> Reference:
        return Reference(self._selection.features, self._rows)

    def _table(self, periods: Periods) -> Floats:
        """The rows of `Reservoir.total`. Callers go forward in time, so that a period is parsed once."""
        for period in periods:
            if period not in self._tables:
                sample = self._history.reservoir(period)
                self._tables[period] = _Sample(sample.rank, self._reference.read(parse(sample.features)))
        parts = [self._tables[period] for period in periods]
        while len(self._tables) > 12:  # the months of the longest stratum
            del self._tables[next(iter(self._tables))]
        return np.hstack([part.table for part in parts])[:, lowest(np.hstack([part.rank for part in parts]))]

    def _drift(self, periods: Periods) -> tuple[Drift, MMDTest]:
        if not self._latest or self._latest[0] != periods:  # a quarter is also a rolling window
            table = self._table(periods)
            test = self._reference.test(table, PERMUTATIONS)
            drift = Drift(
                rows=table.shape[1],
                mmd2=_short(test.mmd2),
                p_value=test.p_value,
                features=self._shifts(table),
            )
            self._latest = periods, drift, test
        return self._latest[1:]

    def _shifts(self, table: Floats) -> list[FeatureShift]:
        differences = self._reference.compare(table)
        effects = [max(round(difference.mmd2, 12), 0) for difference in differences]
        total = sum(effects)
        shifts = [
            FeatureShift(
                feature.name,
                _short(min(1, difference.p_value * len(differences))),
                round(effect / total, 6) if total else None,
                _short(difference.psi),
            )
            for feature, difference, effect in zip(
                self._reference.features, differences, effects, strict=True
            )
        ]
        return sorted(shifts, key=lambda shift: -(shift.share or 0))

    def _leading(self, shifts: Sequence[FeatureShift], table: Floats) -> list[tuple[str, int, str]]:
        """The name, the place and the change in words of each of the features that drifted most."""
        names = [feature.name for feature in self._reference.features]
        places = [names.index(shift.name) for shift in shifts if shift.p_value <= _DRIFTED][:_SHOWN]
        return [(names[i], i, self._reference.describe(i, table[i], self._min_count)) for i in places]

    def _distribution(self, periods: Periods, table: Floats, index: int, change: str) -> Distribution:
        name, numeric = self._reference.features[index]
        if numeric:
            counts = number_bins(self._reference.table[index], table[index], self._min_count)
        else:
            counts = category_bins(name, self._rows, self._window_rows(periods), self._min_count)

        def share(count: int, rows: int) -> float | None:
            return None if 0 < count < self._min_count else _short(count / rows)

        bins = [
            Bin(label=label, reference=share(before, len(self._rows)), now=share(now, table.shape[1]))
            for label, before, now in counts
        ]
        return Distribution(name=name, numeric=numeric, change=change, bins=bins)

    def _window_rows(self, periods: Periods) -> list[Row]:
        return parse(Reservoir.total(map(self._history.reservoir, periods)).features)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _short(number: float) -> float:
    """Four digits: more would be noise, and would differ between processors."""
    return float(f"{number:.4g}")
