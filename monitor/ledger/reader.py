"""Reading summaries out of the store."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from monitor.config import Settings
from monitor.events import encode, rows_by_value
from monitor.ledger.inputs.detectors import Detectors
from monitor.ledger.intake.reservoirs import FROZEN, as_reservoir, feature_spellings, read_samples
from monitor.ledger.notes import OperatorNote, read_notes
from monitor.ledger.records import Count, OutcomeDays, SamplePeriod, SettledTicks, Ticks, Version
from monitor.ledger.series import SeriesKey
from monitor.ledger.settling.clocks import Clocks
from monitor.ledger.settling.queries.follow import name_code
from monitor.ledger.store.cipher import Cipher
from monitor.ledger.store.session import Session
from monitor.ledger.summarising import Columns
from monitor.ledger.summary_tables import (
    CENSORED_TALLIES,
    FATES,
    FOLLOW_UP,
    PENDING_FOLLOW_UP,
    TALLIES,
    SummaryTable,
)
from monitor.periods import SECOND, WEEKLY_BATCH_ALLOWANCE, YEAR, Calendar
from monitor.summaries.fates import ALL, Fates
from monitor.summaries.follow_up import RISK_BINS, Entry, FollowUp
from monitor.summaries.reservoir import SIZE, Reservoir
from monitor.summaries.tally import Sums, TickTallies
from monitor.util.arrays import Ints, groups

MOST_STRAYS = 10
REFERENCE_ROWS = 500
_TRICKLE = 0.05


def _first_and_strays(head: Sequence[Mapping[str, int]], total: int) -> tuple[int, int]:
    """From a version's first few ticks: when it really began, and how many rows stray before that."""
    first, strays, seen = head[0]["first"], 0, 0
    for before, after in itertools.pairwise(head):
        seen += before["rows"]
        if seen <= MOST_STRAYS and seen < total - seen and after["first"] - before["last"] > YEAR:
            first, strays = after["first"], seen
    return first, strays


class SummaryReader:
    """Reads what the assessment needs, and writes nothing. Event times are in microseconds."""

    def __init__(self, session: Session, settings: Settings) -> None:
        self._session = session
        self._settings = settings
        self.detectors = Detectors(session, settings)

    def versions(self, clocks: Clocks) -> list[Version]:
        """Every version that has a tick, with its clocks, in order of model and version."""
        rows = self._session.rows(
            f"""SELECT series, min_by({{first: first, last: last, rows: rows}}, tick, {MOST_STRAYS + 1}),
            sum(rows), coalesce(sum(rows) FILTER (settled_at IS NULL), 0), max(revision), count(*),
            sum(rows ** 2) / sum(rows), arg_max(rows, tick)
            FROM ticks GROUP BY series"""
        )
        sampled = dict(self._session.rows("SELECT series, max(revision) FROM periods GROUP BY series"))
        beginnings = {number: _first_and_strays(head, total) for number, head, total, *_ in rows}
        model_first: dict[str, int] = {}
        for number, (first, _) in sorted(beginnings.items(), key=lambda item: item[1]):
            model_first.setdefault(clocks.series[number].model, first)
        models, versions = clocks.models(), []
        trickles = self._trickles(clocks, beginnings, {row[0]: row[-2:] for row in rows})
        for number, _, total, pending, revision, ticks, *_ in rows:
            series, (first, strays) = clocks.series[number], beginnings[number]
            model, clock = models[series.model], clocks.of[number]
            retired_at = clocks.retired_at(number, model)
            # Its usual pause tells a version that is out of use from one that scores in batches.
            last = max(trickles.get(number, clock.prediction_clock), first)
            pause = 2 * (last - first) // max(ticks - strays - 1, 1)
            quiet_until = last + max(pause, WEEKLY_BATCH_ALLOWANCE)
            stops = [retired_at, quiet_until if quiet_until <= model.prediction else None]
            versions.append(
                Version(
                    **series._asdict(),
                    tally_revision=revision,
                    sample_revision=sampled.get(number, 0),
                    developed=self._developed(series, first, model_first[series.model]),
                    first=first,
                    strays=strays,
                    last=clock.prediction_clock,
                    prediction_clock=model.prediction,
                    outcome_clock=model.outcome,
                    settled_through=clock.settled_through,
                    **clock.frontier._asdict(),
                    follow_up_revision=clock.follow_up_revision,
                    scores_revision=clock.scores_revision,
                    reporting_delay=clocks.delays.of(series.model, self._settings.of(series.model)),
                    pending=pending,
                    settled=total - pending,
                    retired_at=retired_at,
                    stopped_at=min((time for time in stops if time is not None), default=None),
                    retired_on_command=clock.retired if retired_at else None,
                    predictions_seen_s=model.predictions_seen_s,
                    outcomes_seen_s=model.outcomes_seen_s,
                )
            )
        return sorted(versions, key=lambda version: (version.model, version.version))

    def _trickles(
        self,
        clocks: Clocks,
        beginnings: Mapping[int, tuple[int, int]],
        sizes: Mapping[int, tuple[float, int]],
    ) -> dict[int, int]:
        """For each version that has dwindled to a trickle beside a later one, when it was last in real use.

        `sizes` gives the rows of each version's usual tick, and of its last.
        """
        later: dict[str, float] = {}
        bars = []
        for number in sorted(sizes, key=beginnings.__getitem__, reverse=True):
            (usual, last), model = sizes[number], clocks.series[number].model
            if last < (bar := _TRICKLE * min(usual, later.get(model, 0))):
                bars.append({"series": number, "bar": bar})
            later[model] = max(usual, later.get(model, 0))
        query = (
            "SELECT series, max(last) FROM ticks JOIN bars USING (series) WHERE rows >= bar GROUP BY series"
        )
        return dict(self._session.rows(query, bars=pa.Table.from_pylist(bars))) if bars else {}

    def _developed(self, series: SeriesKey, first: int, model_first: int) -> int:
        declared, model_settings = series.declared_start(self._settings), self._settings.of(series.model)
        if declared is None:
            return first
        own = model_settings.versions.get(series.version)
        # A version that comes much later is a refit, which the model's date does not describe.
        is_refit = first > max(declared, model_first) + Calendar(model_settings.stratum).length
        return first if is_refit and not (own and own.developed) else declared

    def counts(self) -> dict[tuple[str, str, str], Count]:
        """The arrivals since the store was made, by kind, fate and reason."""
        rows = self._session.rows(
            "SELECT kind, fate, reason, total, last_at, recent FROM counts ORDER BY ALL"
        )
        return {
            (kind, fate, reason): Count(total, last_at, recent)
            for kind, fate, reason, total, last_at, recent in rows
        }

    def ticks(self, version: Version, start: int) -> Ticks:
        """The version's ticks from `start` on, settled or not."""
        columns = self._session.columns(
            f"""SELECT tick, until, rows, settled_at IS NOT NULL, revision FROM ticks
            WHERE series = {version.series} AND tick >= {int(start)}"""
        )
        order = columns[0].argsort(kind="stable")
        return Ticks(*(column[order] for column in columns))

    def tallies(
        self, version: Version, start: int, end: int, segments: bool, table: SummaryTable = TALLIES
    ) -> dict[str, TickTallies]:
        """The tallies of the ticks that start in [start, end), by segment. Without `segments`, only `ALL`."""
        found = {}
        for segment, columns in self.summary(table, version, start, end, segments).items():
            tick = columns["tick"]
            is_first = np.append(True, tick[1:] != tick[:-1])
            starts = tick[is_first]
            found[segment] = TickTallies(
                starts,
                self._ends(version, starts),
                is_first.cumsum() - 1,
                columns["cell"].astype(np.int64),
                Sums(*(columns[name].astype(np.float64, copy=False) for name in Sums._fields)),
            )
        return found

    def fates(self, version: Version, start: int, end: int, segments: bool) -> dict[str, SettledTicks]:
        """The fates of the settled ticks that start in [start, end), by segment, as in `tallies`."""
        return {
            segment: SettledTicks(
                start=columns["tick"],
                end=self._ends(version, columns["tick"]),
                fates=Fates(*(columns[name] for name in Fates._fields)),
                **{name: columns[name] for name in SettledTicks._fields[3:]},
            )
            for segment, columns in self.summary(FATES, version, start, end, segments).items()
        }

    def follow_up(
        self, versions: Sequence[Version], start: int, end: int, segments: bool, *, pending: bool = True
    ) -> dict[tuple[int, str], FollowUp]:
        """The entries of the ticks that start in [start, end), by series and segment."""
        found = self._session.table(
            f"""{_follow_up(versions, pending)}
            AND tick >= {int(start)} AND tick < {int(end)} AND ({segments} OR segment = '{ALL}')"""
        )
        series, (names, codes) = found["series"].to_numpy(), encode(found["segment"])
        columns = [found[name].to_numpy() for name in FollowUp._fields]
        tick, kind, risk_bin, age = (each.astype(np.int64) for each in columns[:4])
        # Sums must not depend on how the rows were stored.
        order = np.lexsort(((kind * RISK_BINS + risk_bin) << 32 | age, tick, codes, series))
        entries = FollowUp(tick, kind, risk_bin, age, *columns[4:]).take(order)
        series, codes = series[order], codes[order]
        firsts = np.flatnonzero(np.diff(series, prepend=-1) | np.diff(codes, prepend=-1)).tolist()
        return {
            (int(series[first]), names[codes[first]]): entries.take(slice(first, stop))
            for first, stop in itertools.pairwise([*firsts, len(series)])
        }

    def follow_up_totals(self, versions: Sequence[Version], start: int) -> dict[Entry, float]:
        """The rows of each kind of entry, in the ticks from `start` on."""
        rows = self._session.rows(
            f"""SELECT kind, sum(rows) {_follow_up(versions, True)}
            AND tick >= {int(start)} AND segment = '{ALL}' GROUP BY kind"""
        )
        return dict.fromkeys(Entry, 0.0) | {Entry(kind): total for kind, total in rows}

    def has_censoring(self, version: Version) -> bool:
        """Whether any of its settled predictions was censored after some follow-up."""
        return bool(
            self._session.rows(f"FROM {CENSORED_TALLIES.name} WHERE series = {version.series} LIMIT 1")
        )

    def outcome_days(self, model: str | None = None, *, unnamed: bool = True) -> OutcomeDays:
        """Each day's outcomes, and those that join nothing: all, or those that name this model or none."""
        query = f"""SELECT day, sum(outcomes)::BIGINT, sum(unjoined)::BIGINT FROM outcome_days
            WHERE $model IS NULL OR named = {name_code("$model")} OR (named = -1 AND $unnamed)
            GROUP BY day ORDER BY day"""
        return OutcomeDays(*self._session.columns(query, model=model, unnamed=unnamed))

    def active_outcome_periods(self, version: Version, start: int, end: int) -> Ints:
        """The periods of outcome time in [start, end) in which the model's outcome feed was alive."""
        query = "SELECT period FROM heard WHERE model = $model AND period >= $start AND period < $end"
        return np.sort(self._session.columns(query, model=version.model, start=start, end=end)[0])

    def events(self, version: Version, start: int) -> list[Any]:
        """Three columns: the ticks from `start` on, and their expected and observed events, in cases."""
        return self._session.columns(
            f"""SELECT tick, expected * cases, observed * cases FROM (
                SELECT tick, sum(wp) / sum(w) AS expected, sum(wy) / sum(w) AS observed,
                    sum(rows) ** 2 / sum(pairs) AS cases
                FROM tallies WHERE series = $series AND segment = '{ALL}' AND tick >= $start
                GROUP BY tick HAVING sum(w) > 0
            )""",
            series=version.series,
            start=start,
        )

    def _ends(self, version: Version, ticks: Ints) -> Ints:
        return Calendar(version.tick, self._settings.timezone).spans(ticks)[1]

    def summary(
        self, table: SummaryTable, version: Version, start: int, end: int, segments: bool
    ) -> dict[str, Columns]:
        """A table's ticks that start in [start, end), by segment: the column `tick`, then its own.

        Rows are in order of tick and keys, so that sums do not depend on how they were stored.
        """
        names = ["tick", *table.keys, *table.sums]
        found = self._session.table(
            f"""SELECT segment, {", ".join(names)} FROM {table.name} WHERE series = {version.series}
            AND tick >= {int(start)} AND tick < {int(end)} AND ({segments} OR segment = '{ALL}')"""
        )
        columns = {name: found[name].to_numpy() for name in names}
        place = columns["tick"] // SECOND
        for key in (columns[name].astype(np.int64) for name in table.keys):
            place = place * (key.max(initial=0) + 1) + key
        return {
            segment: {name: column[ordered] for name, column in columns.items()}
            for segment, rows in rows_by_value(found["segment"])
            for ordered in [rows[place[rows].argsort(kind="stable")]]
        }

    def sample_periods(self, version: Version) -> list[SamplePeriod]:
        """The periods that have a reservoir, in order, without those that hold only strays."""
        rows = self._session.rows(
            """SELECT period, until, size, revision FROM periods
            WHERE series = $series AND until > $first ORDER BY ALL""",
            series=version.series,
            first=version.first,
        )
        return [SamplePeriod(*row) for row in rows]

    def reservoirs(self, version: Version, start: int, end: int) -> dict[int, Reservoir]:
        """The sampled rows of the periods that start in [start, end), by their starts."""
        table = self._session.table(
            f"SELECT period, rank, coalesce(id, rank) AS id, seq, features {_samples(start, end)}",
            series=version.series,
        )
        spellings, periods = feature_spellings(self._session, version.series), table["period"].to_numpy()
        return {
            period: as_reservoir(table.take(rows), self._cipher, spellings)
            for period, rows in groups(periods)
        }

    @functools.cached_property
    def _cipher(self) -> Cipher:
        return Cipher.of(self._session)

    def reference(self, version: Version) -> tuple[Reservoir, int]:
        """The version's own feature reference, and the time at which it ends.

        It is what precedes `developed`, and as many strata more as it takes to have `REFERENCE_ROWS` rows.
        """
        until = self._session.value(f"SELECT max(until) {FROZEN}", series=version.series)
        rows, until = self.reference_rows(version) if until is None else (FROZEN, until)
        labels: dict[str, dict[int, str]] = collections.defaultdict(dict)
        for feature, code, label in self._session.rows(
            "SELECT feature, code, label FROM names WHERE series = $series AND code NOTNULL",
            series=version.series,
        ):
            labels[feature][code] = label
        return dataclasses.replace(read_samples(self._session, version.series, rows), labels=labels), until

    def reference_rows(self, version: Version) -> tuple[str, int]:
        """The query, from `FROM` on, that finds the reference among the samples of `$series`; and its end."""
        periods = self.sample_periods(version)
        calendar = Calendar(self._settings.of(version.model).stratum, self._settings.timezone)
        declared = version.developed != version.first
        until, size = version.developed, 0
        for period in periods:
            if period.start >= until or not (declared or size):
                if size >= REFERENCE_ROWS:
                    break
                until = calendar.span(period.start)[1]
            size += period.size
        rows = _samples(periods[0].start if periods else until, until)
        return f"{rows} ORDER BY rank LIMIT {SIZE}", until

    def full_models(self) -> list[str]:
        """The models whose segments take every place under `limits.segments`."""
        query = "SELECT model FROM segments GROUP BY model HAVING count(*) >= $limit ORDER BY model"
        return [model for (model,) in self._session.rows(query, limit=self._settings.limits.segments)]

    def results(self, series: int) -> dict[tuple[str, bool], tuple[str | None, str]]:
        """What assessments have stored: stamp and JSON, by name and whether it is a cache."""
        rows = self._session.rows(
            "SELECT name, stamp, json FROM results WHERE series = $series", series=series
        )
        return {(name, stamp is not None): (stamp, text) for name, stamp, text in rows}

    def notes(self) -> list[OperatorNote]:
        """The operators' notes on every model, in order of `at`."""
        return read_notes(self._session)

    def alert_log(self) -> list[tuple[float, str | None, str | None, str]]:
        """Every entry, the oldest first: its wall time in seconds, model, version and alert as JSON."""
        return self._session.rows("SELECT logged_at, model, version, json FROM alert_log ORDER BY entry")


def _follow_up(versions: Sequence[Version], pending: bool) -> str:
    tables = f"FROM {FOLLOW_UP.name}" + f" UNION ALL FROM {PENDING_FOLLOW_UP.name}" * pending
    return f"FROM ({tables}) WHERE series IN ({', '.join(str(each.series) for each in versions)})"


def _samples(start: int, end: int) -> str:
    return f"FROM samples WHERE series = $series AND period >= {int(start)} AND period < {int(end)}"
