"""Compares sampled rows with the reference, and keeps each result, since the rows are deleted in time."""

import base64
import functools
import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from monitor.assessment.analysis import analysis
from monitor.assessment.base import Result
from monitor.assessment.drift.result import Bin, Distribution, Drift, FeatureShift, MissingFeature, Rolling
from monitor.assessment.history.view import History
from monitor.features.rows import Row, column, fold, parse, width_for
from monitor.features.selection import Selection, newcomers, select
from monitor.features.stand_ins import SCRUBBED, reveal_keys
from monitor.features.values import Value
from monitor.ledger.intake.scrub import WATCHED
from monitor.ledger.records import SamplePeriod
from monitor.periods import ROLLING_PERIODS, from_micros
from monitor.stats.drift.embedding import Embedding
from monitor.stats.drift.feature_tests import Comparison, Reference
from monitor.stats.drift.histograms import category_bins, number_bins
from monitor.stats.drift.mmd import PreparedRows, tail_probability
from monitor.summaries.reservoir import SIZE, Reservoir
from monitor.util.arrays import Floats, Hashes

ResultT = TypeVar("ResultT")
Periods = tuple[SamplePeriod, ...]

_DRIFTED = 0.01  # the corrected p-value at which a feature is named
_SHOWN = 6
_HEAD_ROWS = 400  # enough to tell a period's share of blanks, and its season
_STEP = 128  # rows are prepared in multiples of this, so that the next window can use them too


@dataclass(frozen=True, slots=True)
class WindowTest:
    """The rolling window as it stood at the end of a period. No threshold is part of it."""

    mmd2: float
    null_sd: float
    leading: list[str]
    """The leading drifted features, in words."""


class _Embedded(Result):
    """An embedding as it is stored."""

    features: str
    """Tells the features that it is of."""
    mean: str
    """Half-precision numbers, in base 64."""
    noise: float
    noise_sd: float


class _Selected(Result):
    selection: Selection


class _Watched(Result):
    names: list[str]


class ArchivedResult(Result, Generic[ResultT]):
    basis: str
    """Tells the reference and the settings."""
    stamp: str
    """Tells the sampled rows, and the features that were read from them."""
    result: ResultT | None
    """None for too few rows."""


_KeptDrift, _KeptLook, _KeptRolling = (
    ArchivedResult[Drift],
    ArchivedResult[WindowTest],
    ArchivedResult[Rolling],
)
_KeptBlanks, _KeptNames, _KeptEmbedding = (
    ArchivedResult[list[MissingFeature]],
    ArchivedResult[list[str]],
    ArchivedResult[_Embedded],
)


def reference_of(history: History) -> tuple[Reservoir, int | None]:
    """The rows that features are compared with, and when they end. A file has no end."""
    return (history.reference_file.rows, None) if history.reference_file else history.stored_reference


@analysis("drift/features", inputs=[], settings=["max_features", "min_count"])
def select_features(history: History, basis: str, unsent: list[str]) -> _Selected:
    """Judge the reference's columns. `basis` stands in the key for the reference and the filters."""
    reference, settings = reference_of(history)[0], history.settings
    chosen = select(
        reference.features,
        reference.ids.tolist(),
        limit=settings.max_features,
        min_count=settings.min_count,
        filters=history.feature_filters,
        unsent=unsent,
    )
    return _Selected(selection=chosen)


class _PeriodRows:
    """A period's sample, parsed only as far as needed: a window takes about a third of each."""

    def __init__(
        self, sample: Reservoir, reference: Reference, read: Callable[[list[str]], list[Row]]
    ) -> None:
        self.sample, self._reference, self._read = sample, reference, read
        self._table = np.empty((len(reference.features), 0))

    def head(self, count: int) -> Floats:
        if texts := self.sample.features[self._table.shape[1] : count]:
            self._table = np.hstack([self._table, self._reference.read(self._read(texts))])
        return self._table[:, :count]


class DriftComparer:
    """Lasts for one assessment, and reads no row unless a result is out of date."""

    def __init__(self, history: History, reference: Reservoir, unsent: list[str]) -> None:
        self._history, self._sample, self._unsent = history, reference, unsent
        self._min_count = history.settings.min_count
        self._width = width_for(history.settings.max_features)
        self._choices = history.feature_filters
        self._basis = history.reference_basis(reference, unsent)
        self.outdated: set[str] = set()
        """Results that rest on an earlier reference, because their rows are gone."""
        self._read: dict[SamplePeriod, _PeriodRows] = {}
        self._prepared: dict[tuple[_PeriodRows, int], PreparedRows] = {}
        self._latest: tuple[Periods, Comparison] | None = None

    @functools.cached_property
    def selection(self) -> Selection:
        """The features that are watched. Their names are archived, so that scrubbing spares them."""
        selection = select_features(self._history, self._basis, self._unsent).selection
        watched = _Watched(names=[fold(feature.name) for feature in selection.features])
        if self._history.archive.get(WATCHED, _Watched) != watched:
            self._history.archive.put(WATCHED, watched)
        return selection

    def scrubbed(self) -> list[str]:
        """Features that the settings list, though the reference had lost their values by then."""
        ignored = [name for name, reason in self.selection.ignored.items() if reason in SCRUBBED]
        return [name for name in ignored if any(choice.lists(name) for choice in self._choices)]

    def stratum(self, name: str, periods: Periods) -> Drift | None:
        return self._kept(name, _KeptDrift, periods, lambda: self._drift(self._compared(periods)))

    def look(self, periods: Periods) -> WindowTest | None:
        def compute() -> WindowTest:
            compared = self._compared(periods)
            mmd2, null_sd = compared.measure()
            changes = self._leading(compared, _SHOWN) if tail_probability(mmd2, null_sd) < 0.1 else []
            leading = [f"{self._reference.features[place].name} ({change})" for place, change in changes]
            return WindowTest(mmd2=_short(mmd2), null_sd=_short(null_sd), leading=leading)

        return self._kept(f"drift/look/{periods[-1].start}", _KeptLook, periods, compute)

    def missing(self, period: SamplePeriod) -> list[MissingFeature] | None:
        def compute() -> list[MissingFeature]:
            table, ids = self._head(period)
            places = {feature.name: place for place, feature in enumerate(self._reference.features)}
            # One patient who is scored all month may lack a value that all others have.
            enough = min(self._min_count, len(np.unique(ids)) / 2)
            return [
                MissingFeature(
                    name=name,
                    reference=self._share(before, len(self._rows)),
                    now=_short(now / table.shape[1]),
                )
                for name, before, now in self._reference.gone_missing(table)
                if now >= self._min_count and len(np.unique(ids[np.isnan(table[places[name]])])) >= enough
            ]

        return self._kept(f"drift/blanks/{period.start}", _KeptBlanks, (period,), compute)

    def embedding(self, period: SamplePeriod) -> Embedding | None:
        """None for too few rows, or if it was taken against another reference and the rows are gone."""
        name = f"drift/embedding/{period.start}"
        kept = self._kept(name, _KeptEmbedding, (period,), lambda: self._embed(*self._head(period)))
        is_current = kept and name not in self.outdated and kept.features == self._features_digest
        return _unpack(kept) if kept and is_current else None

    def reference_embedding(self) -> Embedding:
        """That of the reference itself."""
        kept = self._kept(
            "drift/embedding",
            _KeptEmbedding,
            (),
            lambda: self._embed(self._reference.table, self._sample.ids),
        )
        assert kept
        return _unpack(kept)

    def _embed(self, table: Floats, ids: Hashes) -> _Embedded:
        mean, noise, noise_sd = self._reference.embed(table, ids)
        packed = base64.b64encode(mean.astype("<f2").tobytes()).decode()
        return _Embedded(
            features=self._features_digest, mean=packed, noise=_short(noise), noise_sd=_short(noise_sd)
        )

    def _head(self, period: SamplePeriod) -> tuple[Floats, Hashes]:
        rows = self._period(period)
        return rows.head(_HEAD_ROWS), rows.sample.ids[:_HEAD_ROWS]

    @functools.cached_property
    def _features_digest(self) -> str:
        return _digest(repr([tuple(feature) for feature in self.selection.features]))

    def rolling(self, periods: Periods) -> Rolling | None:
        start, end = from_micros(periods[0].start), from_micros(periods[-1].end)

        def compute() -> Rolling:
            compared = self._compared(periods)
            leading = self._leading(compared, _SHOWN)
            shown = [self._distribution(periods, compared.table, *each) for each in leading]
            return Rolling(**dict(self._drift(compared)), start=start, end=end, distributions=shown)

        rolling = self._kept("drift/rolling", _KeptRolling, periods, compute)
        return rolling if rolling and rolling.end == end else None

    def newcomers(self, periods: Periods) -> list[str]:
        """Features that these periods have and the reference lacks."""

        def compute() -> list[str]:
            recent = Reservoir.total(map(self._history.reservoir, periods))
            rows, ids = self._parse(recent.features), recent.ids.tolist()
            names = newcomers(self._rows, rows, ids, self._min_count, self.selection.features)
            return [name for name in names if any(choice.keeps(name) for choice in self._choices)]

        return (self._kept("drift/new", _KeptNames, periods, compute) or []) if periods else []

    def _kept(
        self, name: str, kind: type[ArchivedResult[ResultT]], periods: Periods, compute: Callable[[], ResultT]
    ) -> ResultT | None:
        stamp = _digest(repr([(period.start, period.revision) for period in periods]) + self._features_digest)
        kept = self._history.archive.get(name, kind)
        is_current = kept and (kept.basis, kept.stamp) == (self._basis, stamp)
        if not is_current and all(period.size for period in periods):
            enough = not periods or sum(period.size for period in periods) >= max(self._min_count, 2)
            kept = kind(basis=self._basis, stamp=stamp, result=compute() if enough else None)
            self._history.archive.put(name, kept)
        if kept and kept.basis != self._basis:
            self.outdated.add(name)
        return kept.result if kept else None

    @functools.cached_property
    def _rows(self) -> list[Row]:
        return parse(self._sample.features, self._width)

    def _parse(self, texts: Sequence[str]) -> list[Row]:
        """Stored rows. A reference file may name a feature that too few ids have had for the store to."""
        names = {feature.name: feature.name for feature in self.selection.features}
        return parse(reveal_keys(texts, names), self._width)

    @functools.cached_property
    def _reference(self) -> Reference:
        return Reference(self.selection.features, self._rows)

    def _period(self, period: SamplePeriod) -> _PeriodRows:
        """Callers go forward in time, so that few periods are held and each is read once."""
        if period not in self._read:
            self._read[period] = _PeriodRows(self._history.reservoir(period), self._reference, self._parse)
            if len(self._read) > 12:  # the months of the longest stratum
                del self._read[next(iter(self._read))]
        return self._read[period]

    def _prepare(self, part: _PeriodRows, count: int) -> PreparedRows:
        """A longer head is never used instead: rounding would then depend on what came before."""
        key = part, min(math.ceil(count / _STEP) * _STEP, len(part.sample))
        rows = self._prepared.pop(key, None) or self._reference.prepare(part.head(key[1]))
        self._prepared[key] = rows
        if len(self._prepared) > ROLLING_PERIODS + 1:  # a window and a stratum
            del self._prepared[next(iter(self._prepared))]
        return rows.head(count)

    def _compared(self, periods: Periods) -> Comparison:
        """Of the periods' `Reservoir.total`. A rank hashes the time too, so no two periods share one."""
        if not self._latest or self._latest[0] != periods:  # a quarter is also a rolling window
            ranks = {part: part.sample.rank for part in map(self._period, periods)}
            chosen = np.sort(np.concatenate(list(ranks.values())))[:SIZE]
            places = [chosen.searchsorted(rank[rank <= chosen[-1]]) for rank in ranks.values()]
            heads = [(part, len(at)) for part, at in zip(ranks, places, strict=True) if len(at)]
            prepared = [self._prepare(part, count) for part, count in heads]
            table = np.hstack([part.head(count) for part, count in heads])
            ids = self._sample.ids, np.concatenate([part.sample.ids[:count] for part, count in heads])
            self._latest = periods, Comparison(self._reference, table, prepared, np.concatenate(places), ids)
        return self._latest[1]

    def _drift(self, compared: Comparison) -> Drift:
        test, features = compared.test, self._reference.features
        shifts = [
            FeatureShift(features[place].name, _short(p_value), share and round(share, 6), _short(psi))
            for place, share, p_value, psi in compared.differences
        ]
        rows = compared.table.shape[1]
        return Drift(rows=rows, mmd2=_short(test.mmd2), p_value=test.p_value, features=shifts)

    def _leading(self, compared: Comparison, count: int) -> list[tuple[int, str]]:
        """The place of each of the features that drifted most, and its change in words."""
        table, foremost = compared.table, compared.differences[: 2 * count]
        drifted = [each.place for each in foremost if each.p_value <= _DRIFTED][:count]
        return [(place, self._reference.describe(place, table[place], self._min_count)) for place in drifted]

    def _distribution(self, periods: Periods, table: Floats, place: int, change: str) -> Distribution:
        name, numeric = self._reference.features[place]
        if numeric:
            counts = number_bins(self._reference.table[place], table[place], self._min_count)
        else:
            window = Reservoir.total(self._period(period).sample for period in periods)
            before, now = (
                _cases(self._sample, self._rows, name),
                _cases(window, self._parse(window.features), name),
            )
            counts = category_bins(before, now, self._min_count, self._labels.get(fold(name), {}))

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

    @functools.cached_property
    def _labels(self) -> Mapping[str, Mapping[int, str]]:
        return self._sample.labels or self._history.stored_reference[0].labels


def _unpack(stored: _Embedded) -> Embedding:
    mean = np.frombuffer(base64.b64decode(stored.mean), "<f2").astype(float)
    return Embedding(mean, stored.noise, stored.noise_sd)


def _cases(sample: Reservoir, rows: Sequence[Row], name: str) -> list[tuple[int, Value]]:
    return list(zip(sample.ids.tolist(), column(rows, name), strict=True))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _short(number: float) -> float:
    """Four digits: more would be noise, and would differ between processors."""
    return float(f"{number:.4g}")
