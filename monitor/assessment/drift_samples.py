"""Compares sampled rows with the reference, and keeps each result, since the rows are deleted in time."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

import numpy as np

from monitor.arrays import Floats
from monitor.assessment.base import Result
from monitor.assessment.drift_choice import choices_for
from monitor.assessment.drift_result import (
    Bin,
    Distribution,
    Drift,
    FeatureShift,
    MissingFeature,
    Rolling,
)
from monitor.assessment.history import History
from monitor.ledger.versions import SamplePeriod
from monitor.periods import moment
from monitor.stats.distributions import category_bins, number_bins
from monitor.stats.drift import Reference
from monitor.stats.features import Row, Selection, newcomers, parse, select
from monitor.stats.mmd import MMDTest, tail_probability
from monitor.summaries.reservoir import SIZE, Reservoir, lowest

ResultT = TypeVar("ResultT")
Periods = tuple[SamplePeriod, ...]

_DRIFTED = 0.01  # the corrected p-value at which a feature is named
_SHOWN, _NAMED = 6, 3
_BLANK_ROWS = 400  # enough to tell a share of blanks


@dataclass(frozen=True, slots=True)
class Look:
    """The rolling window as it stood at the end of a period. No threshold is part of it."""

    mmd2: float
    null_sd: float
    leading: list[str]
    """The leading drifted features, in words."""


class _Selected(Result):
    selection: Selection


class Kept(Result, Generic[ResultT]):
    basis: str
    """Tells the reference and the settings."""
    stamp: str
    """Tells the sampled rows."""
    result: ResultT | None
    """None for too few rows."""


_KeptDrift, _KeptLook, _KeptRolling = Kept[Drift], Kept[Look], Kept[Rolling]
_KeptBlanks, _KeptNames = Kept[list[MissingFeature]], Kept[list[str]]


class _PeriodRows:
    """A period's sample, parsed only as far as needed: a window takes about a third of each."""

    def __init__(self, sample: Reservoir, reference: Reference) -> None:
        self.sample, self._reference = sample, reference
        self._table = np.empty((len(reference.features), 0))

    def head(self, count: int) -> Floats:
        if texts := self.sample.features[self._table.shape[1] : count]:
            self._table = np.hstack([self._table, self._reference.read(parse(texts))])
        return self._table[:, :count]


class Samples:
    """Lasts for one assessment, and reads no row unless a result is out of date."""

    def __init__(self, history: History, reference: Reservoir, unsent: list[str]) -> None:
        self._history, self._sample, self._unsent = history, reference, unsent
        self._min_count = history.shared.min_count
        settings = history.settings
        self._choices = choices_for(history.version.model, history.shared)
        chosen = (self._choices, settings.max_features, self._min_count, unsent)
        self._basis = _digest(repr(chosen) + "\n".join(reference.features))
        self.outdated: set[str] = set()
        """Results that rest on an earlier reference, because their rows are gone."""
        self._read: dict[SamplePeriod, _PeriodRows] = {}
        self._latest: tuple[Periods, Drift, MMDTest] | None = None

    @functools.cached_property
    def selection(self) -> Selection:
        settings = self._history.settings

        def compute() -> _Selected:
            texts, limit = self._sample.features, settings.max_features
            chosen = select(
                texts, limit=limit, min_count=self._min_count, choices=self._choices, unsent=self._unsent
            )
            return _Selected(selection=chosen)

        return self._history.cached("drift/features", self._basis, _Selected, compute).selection

    def stratum(self, name: str, periods: Periods) -> Drift | None:
        return self._kept(name, _KeptDrift, periods, lambda: self._drift(periods)[0])

    def look(self, periods: Periods) -> Look | None:
        def compute() -> Look:
            table = self._table(periods)
            known = self._latest if self._latest and self._latest[0] == periods else None
            test = known[2] if known else self._reference.measure(table)
            changes = self._leading(table, _NAMED) if tail_probability(test.mmd2, test.null_sd) < 0.1 else []
            leading = [f"{self._reference.features[place].name} ({change})" for place, change in changes]
            return Look(mmd2=_short(test.mmd2), null_sd=_short(test.null_sd), leading=leading)

        return self._kept(f"drift/look/{periods[-1].start}", _KeptLook, periods, compute)

    def missing(self, period: SamplePeriod) -> list[MissingFeature] | None:
        def compute() -> list[MissingFeature]:
            table = self._period(period).head(_BLANK_ROWS)
            return [
                MissingFeature(
                    name=name,
                    reference=self._share(before, len(self._rows)),
                    now=_short(now / table.shape[1]),
                )
                for name, before, now in self._reference.gone_missing(table)
                if now >= self._min_count
            ]

        return self._kept(f"drift/blanks/{period.start}", _KeptBlanks, (period,), compute)

    def rolling(self, periods: Periods) -> Rolling | None:
        start, end = moment(periods[0].start), moment(periods[-1].end)

        def compute() -> Rolling:
            drift, table = self._drift(periods)[0], self._table(periods)
            shown = [self._distribution(periods, table, *each) for each in self._leading(table, _SHOWN)]
            return Rolling(**dict(drift), start=start, end=end, distributions=shown)

        rolling = self._kept("drift/rolling", _KeptRolling, periods, compute)
        return rolling if rolling and rolling.end == end else None

    def newcomers(self, periods: Periods) -> list[str]:
        """Features that these periods have and the reference lacks."""

        def compute() -> list[str]:
            recent = parse(Reservoir.total(map(self._history.reservoir, periods)).features)
            names = newcomers(self._rows, recent, self._min_count)
            return [name for name in names if any(choice.keeps(name) for choice in self._choices)]

        return (self._kept("drift/new", _KeptNames, periods, compute) or []) if periods else []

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
    def _reference(self) -> Reference:
        return Reference(self.selection.features, self._rows)

    def _period(self, period: SamplePeriod) -> _PeriodRows:
        """Callers go forward in time, so that few periods are held and each is read once."""
        if period not in self._read:
            self._read[period] = _PeriodRows(self._history.reservoir(period), self._reference)
            if len(self._read) > 12:  # the months of the longest stratum
                del self._read[next(iter(self._read))]
        return self._read[period]

    def _table(self, periods: Periods) -> Floats:
        """The features of the periods' `Reservoir.total`."""
        parts = [self._period(period) for period in periods]
        highest = np.sort(np.concatenate([part.sample.rank for part in parts]))[:SIZE][-1]
        ranks = [part.sample.rank[part.sample.rank <= highest] for part in parts]
        heads = [part.head(len(rank)) for part, rank in zip(parts, ranks, strict=True)]
        return np.hstack(heads)[:, lowest(np.concatenate(ranks))]

    def _drift(self, periods: Periods) -> tuple[Drift, MMDTest]:
        if not self._latest or self._latest[0] != periods:  # a quarter is also a rolling window
            table = self._table(periods)
            test, features = self._reference.test(table), self._reference.features
            shifts = [
                FeatureShift(features[place].name, _short(p_value), share and round(share, 6), _short(psi))
                for place, share, p_value, psi in self._reference.compare(table)
            ]
            drift = Drift(rows=table.shape[1], mmd2=_short(test.mmd2), p_value=test.p_value, features=shifts)
            self._latest = periods, drift, test
        return self._latest[1:]

    def _leading(self, table: Floats, count: int) -> list[tuple[int, str]]:
        """The place of each of the features that drifted most, and its change in words."""
        foremost = islice(self._reference.compare(table), 2 * count)
        drifted = [each.place for each in foremost if each.p_value <= _DRIFTED][:count]
        return [(place, self._reference.describe(place, table[place], self._min_count)) for place in drifted]

    def _distribution(self, periods: Periods, table: Floats, place: int, change: str) -> Distribution:
        name, numeric = self._reference.features[place]
        if numeric:
            counts = number_bins(self._reference.table[place], table[place], self._min_count)
        else:
            counts = category_bins(name, self._rows, self._window_rows(periods), self._min_count)

        bins = [
            Bin(
                label=label,
                reference=self._share(before, len(self._rows)),
                now=self._share(now, table.shape[1]),
            )
            for label, before, now in counts
        ]
        return Distribution(name=name, numeric=numeric, change=change, bins=bins)

    def _share(self, count: int, rows: int) -> float | None:
        return None if 0 < count < self._min_count else _short(count / rows)

    def _window_rows(self, periods: Periods) -> list[Row]:
        return parse(Reservoir.total(self._period(period).sample for period in periods).features)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _short(number: float) -> float:
    """Four digits: more would be noise, and would differ between processors."""
    return float(f"{number:.4g}")
