"""Choosing the columns to watch for drift, and leaving out those that hold ids, times or free text."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import Literal, NamedTuple

import numpy as np

from monitor.features.filters import FeatureFilter
from monitor.features.rows import CUT, Feature, Row, column, fold, folded, names_in, spread, width_for
from monitor.features.stand_ins import SCRUBBED, is_hidden, traits_of
from monitor.features.values import Value, as_numbers, at_single_precision, canonical, is_declared
from monitor.util.arrays import Floats

IgnoreReason = Literal["blank", "id", "time", "text", "unsent"]
"""Why a column is not watched. `unsent` is a column of the reference that no prediction fills."""
SCRUBBED_REASONS: tuple[IgnoreReason, ...] = ("id", "time", "text")

_LARGE_SHARE = 0.9
_NUMBERED_THINGS = (
    "row|record|account|order|seq|patient|encounter|member|customer|client|case|claim|policy|loan"
)
_ID_NAME = re.compile(
    rf"(.*_)?(id|uuid|guid|key|mrn|nbr|({_NUMBERED_THINGS})_?(no|nr|num|number))|row|record|account|order|seq"
)
_TIME_NAME = re.compile(
    r"(year|quarter|month|week|doy|(month|week|day)_?of_?year)(_(sin|cos|name))?"
    r"|(.*_)?(date|datetime|timestamp)"
)
_PART_OF_YEAR = re.compile(r"(?!.*(last|past|prev|prior|next|per)_)(.*_)?(?P<part>season|quarter|month)")
_PARTS_IN_A_YEAR = {"season": 4, "quarter": 4, "month": 12}
_CODE_NAME = re.compile(r"(.*_)?(code|id|type|category|zip|zipcode|postcode|drg|icd_?\d*|cpt|mcc)")


class Selection(NamedTuple):
    """The features that are watched, and why each of the other columns is not."""

    features: list[Feature]
    ignored: dict[str, IgnoreReason]
    over_limit: int
    """How many columns were not looked at, since the limit on features had been reached."""


class ColumnVerdict(NamedTuple):
    """How a column is read, and whether it is watched."""

    numeric: bool
    ignore_reason: IgnoreReason | None
    """None for a column that is watched."""


class SampleColumns:
    """The columns of a sample of JSON objects, and the verdict on each.

    Rows with equal `ids` belong to one case; without `ids`, each row is a case. `limit` is the model's
    `max_features`. `filters` has one filter for each source of the model's events.
    """

    def __init__(
        self,
        texts: Sequence[str],
        ids: Sequence[int] | None,
        limit: int,
        min_count: int,
        filters: Sequence[FeatureFilter],
    ) -> None:
        spelled = spread(texts, width_for(limit))
        self.rows = folded(spelled)
        self._spellings = {fold(name): name for name in sorted(names_in(spelled))}
        self._ids = ids if ids and len(set(ids)) < len(ids) else None
        self._min_count, self._filters = min_count, filters

    def names(self) -> list[str]:
        """The columns that may be watched: those outside lists first, and then the commonest first.

        A key that fewer than `min_count` cases have is left out, since it may itself be private data.
        """
        rows, cases = _count_cases(self.rows, None), _count_cases(self.rows, self._ids)
        names = [
            name
            for name in rows
            if (rows if self._spells_out(name) else cases)[name] >= self._min_count
            and any(each.keeps(name) for each in self._filters)
        ]
        # The items of lists come last, so that a long list cannot crowd out the other features.
        return sorted(names, key=lambda name: ("[" in name, -rows[name], name))

    def judge(self, name: str) -> ColumnVerdict:
        """Whether a column is numeric, and why it is not watched, if it is not."""
        values = column(self.rows, name)
        if self._ids and not self._spells_out(name):
            # Values count once for each case, or an id that comes with each score would pass for a category.
            values = [value for _, value in dict.fromkeys(zip(self._ids, values, strict=True))]
        numeric, reason = _classify(self._spellings.get(name, name), values, self._min_count)
        numeric = numeric and not any(each.declares_codes(name) for each in self._filters)
        # Listing a feature overrules the reason, unless no values are left to watch.
        has_no_values = reason == "blank" or not set(SCRUBBED.values()).isdisjoint(values)
        return ColumnVerdict(numeric, reason if has_no_values or not self.is_listed(name) else None)

    def is_listed(self, name: str) -> bool:
        """Whether `input.features` lists a column, so that it is watched even if it looks like an id."""
        return any(each.lists(name) for each in self._filters)

    def filled(self, name: str) -> int:
        """How many cases have a value in a column."""
        cases = zip(self._ids or range(len(self.rows)), column(self.rows, name), strict=True)
        return len({case for case, value in cases if value is not None})

    def cut_columns(self) -> int:
        """The most columns that at least `min_count` rows each lost for being too wide."""
        counts = np.sort(np.nan_to_num(as_numbers(column(self.rows, CUT))))
        return int(counts[-self._min_count]) if len(counts) >= self._min_count > 0 else 0

    def _spells_out(self, name: str) -> bool:
        return any(each.spells_out(name) for each in self._filters)


def select(
    texts: Sequence[str],
    ids: Sequence[int] | None = None,
    *,
    limit: int,
    min_count: int,
    filters: Sequence[FeatureFilter] = (FeatureFilter(),),
    unsent: Sequence[str] = (),
) -> Selection:
    """Choose at most `limit` features from the JSON objects of a reference.

    `unsent` names the columns that no prediction fills. The other arguments are those of `SampleColumns`.
    """
    columns = SampleColumns(texts, ids, limit, min_count, filters)
    names = columns.names()
    features: list[Feature] = []
    ignored: dict[str, IgnoreReason] = {}
    for name in names:
        if len(features) == limit or len(ignored) == 4 * limit:
            break
        numeric, reason = columns.judge(name)
        if name in unsent:
            ignored[name] = "unsent"
        elif reason:
            ignored[name] = reason
        else:
            features.append(Feature(name, numeric))
    return Selection(features, ignored, len(names) - len(features) - len(ignored) + columns.cut_columns())


def newcomers(
    reference: Sequence[Row],
    recent: Sequence[Row],
    recent_ids: Sequence[int],
    min_count: int,
    watched: Sequence[Feature],
) -> list[str]:
    """The unwatched names that recent cases fill and the reference all but lacks, in alphabetical order.

    Fewer than `min_count` rows of the reference fill such a name. The recent cases that do must number at
    least `min_count` more than three times those rows, so that a rare feature is not named by chance.
    """
    names = names_in(recent) - {feature.name for feature in watched}
    before, recently = (
        _count_cases(_filled_names(reference, names), None),
        _count_cases(_filled_names(recent, names), recent_ids),
    )
    return sorted(name for name in recently if before[name] < min_count <= recently[name] - 3 * before[name])


def never_sent(reference: Sequence[Row], predictions: Sequence[Row]) -> list[str]:
    """The columns of a reference that no prediction fills, such as the label of a training table."""
    names = names_in(reference)
    return sorted(
        _count_cases(_filled_names(reference, names.difference(*_filled_names(predictions, names))), None)
    )


def _filled_names(rows: Iterable[Row], names: set[str]) -> list[list[str]]:
    return [[name for name in row.keys() & names if row[name] is not None] for row in rows]


def _count_cases(keys: Sequence[Iterable[str]], ids: Sequence[int] | None) -> Counter[str]:
    """How many cases have each name, given the keys of each row. `CUT` and stand-ins are not counted."""
    if ids is not None:
        by_id: dict[int, set[str]] = {}
        for case, own in zip(ids, keys, strict=True):
            by_id.setdefault(case, set()).update(own)
        keys = list(by_id.values())
    counts = Counter(chain.from_iterable(keys))
    return Counter({name: count for name, count in counts.items() if name != CUT and not is_hidden(name)})


def _classify(name: str, values: list[Value], min_count: int) -> tuple[bool, IgnoreReason | None]:
    """Whether a column is numeric, and the reason not to watch it, if there is one."""
    for reason in SCRUBBED_REASONS:
        if SCRUBBED[reason] in values:
            return False, reason
    numbers = as_numbers(values)
    unread = np.isnan(numbers)
    others = (canonical(values[row]) for row in np.flatnonzero(unread).tolist())
    texts = Counter(text for text in others if isinstance(text, str))
    numbers = np.sort(at_single_precision(numbers[~unread]))
    filled, distinct = len(numbers) + texts.total(), len(np.unique(numbers))
    # Numbers may come with a few words, such as "<5". Codes such as "4" and "4B" are categories.
    mostly_numbers = len(numbers) > _LARGE_SHARE * filled or distinct > 10 * len(texts)
    numeric = mostly_numbers and distinct > 2
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower().strip("_")
    if filled < max(min_count, 2):
        return numeric, "blank"
    if _names_a_time(words, numbers, len(texts)) or (mostly_numbers and _are_times(words, numbers)):
        return numeric, "time"
    if _ID_NAME.fullmatch(words) and distinct + len(texts) > max(filled / 10, 50):
        return numeric, "id"
    if numeric:
        is_discrete = distinct < len(numbers) / 2 or not (numbers % 1).any()
        is_named = is_discrete and _CODE_NAME.fullmatch(words)
        are_codes = is_named or any(map(is_declared, set(values))) or _are_scattered(numbers)
        return not are_codes, "id" if _are_serial(numbers) else None
    return False, _reason_to_ignore_texts(texts, filled)


def _names_a_time(words: str, numbers: Floats, texts: int) -> bool:
    """Whether a column is named like a time. `admission_month` must hold months: `income_month` does not."""
    if not (found := _PART_OF_YEAR.fullmatch(words)):
        return bool(_TIME_NAME.fullmatch(words))
    parts = _PARTS_IN_A_YEAR[found["part"]]
    return words == found["part"] or (texts <= parts and bool(np.isin(numbers, range(1, parts + 1)).all()))


def _are_scattered(numbers: Floats) -> bool:
    """Whether the numbers are a few integers with wide, uneven gaps, as codes are and counts are not."""
    values, counts = np.unique(numbers, return_counts=True)
    is_common = counts >= max(len(numbers) / 100, 5)
    common = values[is_common]
    if len(common) < 3 or counts[is_common].sum() < _LARGE_SHARE * len(numbers) or (values % 1).any():
        return False
    gaps = [int(high) - int(low) for low, high in pairwise(common)]
    return sum(gaps) // math.gcd(*gaps) > 3 * len(common)


def _are_times(words: str, ordered: Floats) -> bool:
    """Whether sorted numbers are years, dates written as 20260301, or epoch times from seconds to ns."""
    tail = len(ordered) // 100
    core = ordered[tail : len(ordered) - tail]
    low, high = float(core[0]), float(core[-1])
    if words.endswith("year") and 1900 <= low <= high <= 2100:
        return True
    if 19000101 <= low <= high <= 21001231:
        return bool(((core % 1 == 0) & (core % 100 <= 31) & (core % 10_000 <= 1231)).all())
    return any(6e8 * unit < low < high < min(4e9 * unit, 1.3 * low) for unit in (1, 1e3, 1e6, 1e9))


def _are_serial(ordered: Floats) -> bool:
    """Whether sorted numbers are integers that never repeat, and lie too evenly or too close for chance."""
    if len(ordered) < 50 or (ordered % 1).any() or max(-ordered[0], ordered[-1]) > 2.0**64:
        return False
    gaps = np.diff(ordered)
    repeats, neighbours = np.count_nonzero(gaps == 0), np.count_nonzero(gaps == 1)
    unevenness = np.abs((ordered - ordered[0]) / gaps.sum() - np.linspace(0, 1, len(ordered))).max()
    return bool(not repeats and (neighbours >= 20 or unevenness < 0.08))


def _reason_to_ignore_texts(texts: Counter[str], filled: int) -> IgnoreReason | None:
    """Whether a column of text holds dates, free text or ids. None if it holds categories."""
    if sum(count for text, count in texts.items() if traits_of(text).is_date) > _LARGE_SHARE * filled:
        return "time"
    once = [text for text, count in texts.items() if count == 1]
    if len(once) > 0.3 * filled and sum(traits_of(text).spaces for text in once) >= 3 * len(once):
        return "text"
    return "id" if len(once) > _LARGE_SHARE * texts.total() > filled / 2 else None
