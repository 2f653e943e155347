"""Compares the sampled rows of periods and windows with the reference."""

import base64
import functools
import hashlib
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from monitor.assessment.drift.archived import (
    ArchivedDrift,
    ArchivedEmbedding,
    ArchivedMissing,
    ArchivedNames,
    ArchivedResult,
    ArchivedRolling,
    ArchivedTest,
    Periods,
    ResultT,
    StoredEmbedding,
    WatchedFeatures,
    WindowTest,
    unpack_embedding,
)
from monitor.assessment.drift.reference import select_features
from monitor.assessment.drift.result import Bin, Distribution, Drift, FeatureShift, MissingFeature, Rolling
from monitor.assessment.history.view import History
from monitor.features.rows import Row, column, fold, parse, width_for
from monitor.features.selection import Selection, newcomers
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

_DRIFTED = 0.01  # the corrected p-value at which a feature is named
_SHOWN = 6
_HEAD_ROWS = 400  # enough to tell a period's share of blanks, and its season
_STEP = 128  # rows are prepared in multiples of this, so that the next window can use them too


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
    """Gives each comparison from the archive, and reads rows only if that is out of date.

    It lasts for one assessment. Once a period's rows have expired, its last result stands.
    """

    def __init__(self, history: History, reference: Reservoir, unsent: list[str]) -> None:
        self._history, self._reference_sample, self._unsent = history, reference, unsent
        self._min_count = history.settings.min_count
        self._width = width_for(history.settings.max_features)
        self._filters = history.feature_filters
        self._basis = history.reference_basis(reference, unsent)
        self.outdated: set[str] = set()
        """Results that rest on an earlier reference, because their rows are gone."""
        self._periods: dict[SamplePeriod, _PeriodRows] = {}
        self._prepared: dict[tuple[_PeriodRows, int], PreparedRows] = {}
        self._latest: tuple[Periods, Comparison] | None = None

    @functools.cached_property
    def selection(self) -> Selection:
        """The features that are watched. Their names are archived, so that scrubbing spares them."""
        selection = select_features(self._history, self._basis, self._unsent).selection
        watched = WatchedFeatures(names=[fold(feature.name) for feature in selection.features])
        if self._history.archive.get(WATCHED, WatchedFeatures) != watched:
            self._history.archive.put(WATCHED, watched)
        return selection

    def scrubbed(self) -> list[str]:
        """Features that the settings list, though the reference had lost their values by then."""
        ignored = [name for name, reason in self.selection.ignored.items() if reason in SCRUBBED]
        return [name for name in ignored if any(each.lists(name) for each in self._filters)]

    def stratum(self, name: str, periods: Periods) -> Drift | None:
        """The drift of a stratum's periods, which is archived under `name`. None for too few rows."""
        return self._archived(name, ArchivedDrift, periods, lambda: self._drift(self._compared(periods)))

    def test_window(self, periods: Periods) -> WindowTest | None:
        """MMD² of a complete rolling window, with the features that lead. None for too few rows."""

        def compute() -> WindowTest:
            compared = self._compared(periods)
            mmd2, null_sd = compared.measure()
            changes = self._leading(compared, _SHOWN) if tail_probability(mmd2, null_sd) < 0.1 else []
            leading = [f"{self._reference.features[place].name} ({change})" for place, change in changes]
            return WindowTest(mmd2=_short(mmd2), null_sd=_short(null_sd), leading=leading)

        return self._archived(f"drift/look/{periods[-1].start}", ArchivedTest, periods, compute)

    def missing(self, period: SamplePeriod) -> list[MissingFeature] | None:
        """The features that have gone blank in a period. None for too few rows."""

        def compute() -> list[MissingFeature]:
            table, ids = self._head(period)
            places = {feature.name: place for place, feature in enumerate(self._reference.features)}
            # One patient who is scored all month may lack a value that all others have.
            enough = min(self._min_count, len(np.unique(ids)) / 2)
            return [
                MissingFeature(
                    name=name,
                    reference=self._share(before, len(self._reference_rows)),
                    now=_short(now / table.shape[1]),
                )
                for name, before, now in self._reference.gone_missing(table)
                if now >= self._min_count and len(np.unique(ids[np.isnan(table[places[name]])])) >= enough
            ]

        return self._archived(f"drift/blanks/{period.start}", ArchivedMissing, (period,), compute)

    def embedding(self, period: SamplePeriod) -> Embedding | None:
        """A period's mean embedding, by which seasons are compared.

        None for too few rows, or if it was taken against another reference and the rows are gone.
        """
        name = f"drift/embedding/{period.start}"
        stored = self._archived(name, ArchivedEmbedding, (period,), lambda: self._embed(*self._head(period)))
        is_current = stored and name not in self.outdated and stored.features == self._features_digest
        return unpack_embedding(stored) if stored and is_current else None

    def reference_embedding(self) -> Embedding:
        """The mean embedding of the reference itself."""
        stored = self._archived(
            "drift/embedding",
            ArchivedEmbedding,
            (),
            lambda: self._embed(self._reference.table, self._reference_sample.ids),
        )
        assert stored
        return unpack_embedding(stored)

    def _embed(self, table: Floats, ids: Hashes) -> StoredEmbedding:
        mean, noise, noise_sd = self._reference.embed(table, ids)
        packed = base64.b64encode(mean.astype("<f2").tobytes()).decode()
        return StoredEmbedding(
            features=self._features_digest, mean=packed, noise=_short(noise), noise_sd=_short(noise_sd)
        )

    def _head(self, period: SamplePeriod) -> tuple[Floats, Hashes]:
        rows = self._period(period)
        return rows.head(_HEAD_ROWS), rows.sample.ids[:_HEAD_ROWS]

    @functools.cached_property
    def _features_digest(self) -> str:
        return _digest(repr([tuple(feature) for feature in self.selection.features]))

    def rolling(self, periods: Periods) -> Rolling | None:
        """The drift of the latest window, with histograms of the leading features. None for too few rows."""
        start, end = from_micros(periods[0].start), from_micros(periods[-1].end)

        def compute() -> Rolling:
            compared = self._compared(periods)
            leading = self._leading(compared, _SHOWN)
            shown = [self._distribution(periods, compared.table, *each) for each in leading]
            return Rolling(**dict(self._drift(compared)), start=start, end=end, distributions=shown)

        rolling = self._archived("drift/rolling", ArchivedRolling, periods, compute)
        return rolling if rolling and rolling.end == end else None

    def newcomers(self, periods: Periods) -> list[str]:
        """Features that these periods have and the reference lacks."""

        def compute() -> list[str]:
            recent = Reservoir.total(map(self._history.reservoir, periods))
            rows, ids = self._parse(recent.features), recent.ids.tolist()
            names = newcomers(self._reference_rows, rows, ids, self._min_count, self.selection.features)
            return [name for name in names if any(each.keeps(name) for each in self._filters)]

        return (self._archived("drift/new", ArchivedNames, periods, compute) or []) if periods else []

    def _archived(
        self, name: str, kind: type[ArchivedResult[ResultT]], periods: Periods, compute: Callable[[], ResultT]
    ) -> ResultT | None:
        """The archived result. It is first computed anew, if it is out of date and the rows remain."""
        stamp = _digest(repr([(period.start, period.revision) for period in periods]) + self._features_digest)
        stored = self._history.archive.get(name, kind)
        is_current = stored and (stored.basis, stored.stamp) == (self._basis, stamp)
        if not is_current and all(period.size for period in periods):
            enough = not periods or sum(period.size for period in periods) >= max(self._min_count, 2)
            stored = kind(basis=self._basis, stamp=stamp, result=compute() if enough else None)
            self._history.archive.put(name, stored)
        if stored and stored.basis != self._basis:
            self.outdated.add(name)
        return stored.result if stored else None

    @functools.cached_property
    def _reference_rows(self) -> list[Row]:
        return parse(self._reference_sample.features, self._width)

    def _parse(self, texts: Sequence[str]) -> list[Row]:
        """Stored rows. A reference file may name a feature that too few ids have had for the store to."""
        names = {feature.name: feature.name for feature in self.selection.features}
        return parse(reveal_keys(texts, names), self._width)

    @functools.cached_property
    def _reference(self) -> Reference:
        return Reference(self.selection.features, self._reference_rows)

    def _period(self, period: SamplePeriod) -> _PeriodRows:
        """Callers go forward in time, so that few periods are held and each is read once."""
        if period not in self._periods:
            self._periods[period] = _PeriodRows(self._history.reservoir(period), self._reference, self._parse)
            if len(self._periods) > 12:  # the months of the longest stratum
                del self._periods[next(iter(self._periods))]
        return self._periods[period]

    def _prepare(self, part: _PeriodRows, count: int) -> PreparedRows:
        """A longer head is never used instead: rounding would then depend on what came before."""
        key = part, min(math.ceil(count / _STEP) * _STEP, len(part.sample))
        rows = self._prepared.pop(key, None) or self._reference.prepare(part.head(key[1]))
        self._prepared[key] = rows
        if len(self._prepared) > ROLLING_PERIODS + 1:  # a window and a stratum
            del self._prepared[next(iter(self._prepared))]
        return rows.head(count)

    def _compared(self, periods: Periods) -> Comparison:
        """The periods' `Reservoir.total` against the reference.

        Ranks hash the time, so no two periods share one.
        """
        if not self._latest or self._latest[0] != periods:  # a quarter is also a rolling window
            ranks = {part: part.sample.rank for part in map(self._period, periods)}
            chosen = np.sort(np.concatenate(list(ranks.values())))[:SIZE]
            places = [chosen.searchsorted(rank[rank <= chosen[-1]]) for rank in ranks.values()]
            heads = [(part, len(at)) for part, at in zip(ranks, places, strict=True) if len(at)]
            prepared = [self._prepare(part, count) for part, count in heads]
            table = np.hstack([part.head(count) for part, count in heads])
            window_ids = np.concatenate([part.sample.ids[:count] for part, count in heads])
            ids = self._reference_sample.ids, window_ids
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
                _cases(self._reference_sample, self._reference_rows, name),
                _cases(window, self._parse(window.features), name),
            )
            counts = category_bins(before, now, self._min_count, self._labels.get(fold(name), {}))

        bins = [
            Bin(
                label=label,
                reference=self._share(before, len(self._reference_rows)),
                now=self._share(now, table.shape[1]),
            )
            for label, before, now in counts
        ]
        return Distribution(name=name, numeric=numeric, change=change, bins=bins)

    def _share(self, count: int, rows: int) -> float | None:
        return None if 0 < count < self._min_count else _short(count / rows)

    @functools.cached_property
    def _labels(self) -> Mapping[str, Mapping[int, str]]:
        return self._reference_sample.labels or self._history.stored_reference[0].labels


def _cases(sample: Reservoir, rows: Sequence[Row], name: str) -> list[tuple[int, Value]]:
    return list(zip(sample.ids.tolist(), column(rows, name), strict=True))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _short(number: float) -> float:
    """Four digits: more would be noise, and would differ between processors."""
    return float(f"{number:.4g}")
