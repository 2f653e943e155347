"""The clocks of event time, which say how far each version's ticks may settle.

Event times are in microseconds, and `now` is the wall time in seconds. See docs/guide/concepts.md.
"""

import collections
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import pyarrow as pa

from monitor.config import ModelSettings, Settings
from monitor.config.joining import JoinSettings
from monitor.ledger.series import SeriesKey, by_series, read_series
from monitor.ledger.settling.delays import Delays
from monitor.ledger.settling.queries.row_store import RowStore
from monitor.ledger.settling.queries.scan import FindNewestOutcomes, ScanNewRows
from monitor.ledger.settling.settle import applies
from monitor.ledger.store.session import Session
from monitor.ledger.summary_tables import delete_summaries
from monitor.periods import DAY, HOUR, SECOND, Calendar, to_micros
from monitor.util.arrays import groups

BEFORE_ALL = -(2**62)
"""An event time that is earlier than any real one."""
_CLOCK_SKEW_US = HOUR // 6

_TRIED = "NOT expired AND (held OR (settled_at IS NOT NULL AND due_at IS NULL))"
"""The ticks that a new row sends back to be tallied: those that were held or settled, until they expire."""


class FollowUpFrontier(NamedTuple):
    """How far the follow-up table can be believed. Both are edges of ticks, or None before any outcome."""

    followed_through: int | None
    """Outcomes have got this far, though late reports may add to them."""
    reported_through: int | None
    """Nearly all the events before this time have been reported."""


@dataclass
class SeriesClock:
    """A row of the `clocks` table. A model's clocks are the newest among its versions'."""

    series: int
    join_settings: str
    """The join's settings under which its ticks settled, as JSON."""
    prediction_clock: int
    outcome_clock: int | None = None
    settled_through: int | None = None
    retired: int | None = None
    """The event time at which it was retired on command."""
    predictions_seen_s: float = 0.0
    outcomes_seen_s: float | None = None
    followed_through: int | None = None
    reported_through: int | None = None
    is_stale: bool = False
    """Whether its pending summaries must be made anew."""
    follow_up_revision: int = 0
    scores_revision: int = 0

    @property
    def frontier(self) -> FollowUpFrontier:
        """How far its pending ticks have been followed up."""
        return FollowUpFrontier(self.followed_through, self.reported_through)

    @frontier.setter
    def frontier(self, frontier: FollowUpFrontier) -> None:
        self.followed_through, self.reported_through = frontier


class ModelClock(NamedTuple):
    """A model's newest prediction and outcome, and the wall times at which their feeds were last seen."""

    prediction: int
    outcome: int | None
    predictions_seen_s: float
    outcomes_seen_s: float | None


class Frontier(NamedTuple):
    """Ticks that end by `mature` may settle; those that end by `due` may if fully labelled."""

    mature: int
    due: int


_Time = TypeVar("_Time", int, float)


def _newest(values: list[_Time | None]) -> _Time | None:
    return max((value for value in values if value is not None), default=None)


class Clocks:
    """Every series' clocks. It caches the `clocks` table, so make it anew after a transaction fails."""

    def __init__(self, session: Session, settings: Settings, rows: RowStore) -> None:
        self._session = session
        self._row_store = rows
        self._settings = settings
        self.scanned: int = session.value("SELECT seq FROM scanned")
        self._clocked: int = session.value("SELECT clocked FROM scanned")
        self.series = {each.series: each for each in read_series(session)}
        stored = session.table(
            """SELECT series, rules AS join_settings, prediction_clock, outcome_clock, settled_through,
                retired, predictions_seen_at AS predictions_seen_s, outcomes_seen_at AS outcomes_seen_s,
                followed_through, reported_through, is_stale, follow_up_revision, scores_revision
            FROM clocks ORDER BY series"""
        )
        self.of = {row["series"]: SeriesClock(**row) for row in stored.to_pylist()}
        self.delays = Delays(session)
        self._saved = self._table_rows()
        self._ahead: dict[int, tuple[int, int]] = {}
        """For each series, the time and the arrival of the last outcome that was dated in the future."""

    def model_settings(self, series: int) -> ModelSettings:
        """The settings of the model to which a series belongs."""
        return self._settings.of(self.series[series].model)

    def models(self) -> dict[str, ModelClock]:
        """The clocks of each model that has a prediction."""
        by_model = collections.defaultdict(list)
        for number, clock in self.of.items():
            by_model[self.series[number].model].append(clock)
        return {
            model: ModelClock(
                max(clock.prediction_clock for clock in clocks),
                _newest([clock.outcome_clock for clock in clocks]),
                max(clock.predictions_seen_s for clock in clocks),
                _newest([clock.outcomes_seen_s for clock in clocks]),
            )
            for model, clocks in by_model.items()
        }

    def retired_at(self, series: int, model: ModelClock) -> int | None:
        """When a version retired: on command, or once others had scored for a stratum without it. Or None."""
        clock = self.of[series]
        quiet_until = clock.prediction_clock + Calendar(self.model_settings(series).stratum).length
        if quiet_until <= min(model.prediction, model.predictions_seen_s * SECOND):
            return quiet_until
        # One that is back in use, as after a rollback, must not stay silent.
        return clock.retired if clock.retired and clock.prediction_clock <= clock.retired + DAY else None

    def frontiers(self, now: float, end_of_input: bool) -> dict[int, Frontier]:
        """How far each series may settle. `end_of_input` says that no more input will come."""
        models, wall = self.models(), int(now * SECOND)
        frontiers = {}
        for number in self.of:
            series, model_settings = self.series[number], self.model_settings(number)
            model = models[series.model]
            # A producer's fast clock must not mature a tick before its time.
            outcome = BEFORE_ALL if model.outcome is None else min(model.outcome, wall)
            mature = due = BEFORE_ALL
            if model_settings.maturity and model.outcome is not None:
                mature = due = self._mature(number, outcome - to_micros(model_settings.maturity), wall)
            if model_settings.labels_final and end_of_input:
                strata = Calendar(model_settings.stratum, self._settings.timezone)
                _, due = strata.span(max(model.prediction, outcome))
                if model_settings.horizon is None and model.outcome is None:
                    mature = due  # outcomes that have no time cannot be late
            elif model_settings.labels_final or self.retired_at(number, model) is not None:
                due = self._floor(series, max(min(model.prediction, wall), outcome))
            frontiers[number] = Frontier(mature, due)
        return frontiers

    def _mature(self, number: int, past_grace: int, wall: int) -> int:
        """Unless `grace` is set, ticks also wait for late reports. Those that have settled stay so."""
        series, model_settings = self.series[number], self.model_settings(number)
        delay = self.delays.of(series.model, model_settings)
        if delay and model_settings.horizon and model_settings.grace is None:
            reported = wall - delay.wait - to_micros(model_settings.horizon)
            past_grace = min(past_grace, max(reported, self.of[number].settled_through or BEFORE_ALL))
        return self._floor(series, past_grace)

    def follow_up_frontiers(self, now: float) -> dict[int, FollowUpFrontier]:
        """How far the outcomes of each series have got."""
        models, wall = self.models(), int(now * SECOND)
        frontiers = dict.fromkeys(self.of, FollowUpFrontier(None, None))
        for number in self.of:
            series, settings = self.series[number], self.model_settings(number)
            if (outcome := models[series.model].outcome) is None or not (
                settings.horizon and settings.maturity
            ):
                continue
            followed, grace = min(outcome, wall), to_micros(settings.maturity - settings.horizon)
            delay = self.delays.of(series.model, settings)
            if delay and delay.is_established and settings.grace is None:
                grace = 0
            # A longer wait holds the frontier back, but takes back nothing that has been found.
            reported = min(followed - grace, wall - (delay.wait if delay else 0))
            if not self.of[number].is_stale:
                reported = max(reported, self.of[number].reported_through or BEFORE_ALL)
            frontiers[number] = FollowUpFrontier(self._floor(series, followed), self._floor(series, reported))
        return frontiers

    def _floor(self, series: SeriesKey, time: int) -> int:
        return Calendar(series.tick, self._settings.timezone).span(time)[0]

    def adopt_settings(self, now: float) -> None:
        """On opening: restate ticks if the join's settings changed, and let due ticks wait for a backlog."""
        changed = [
            number
            for number, clock in self.of.items()
            if clock.join_settings != self._join_settings_json(number)
        ]
        for number in changed:
            self.of[number].join_settings = self._join_settings_json(number)
        for number in self.of:
            self.delays.watch(self.series[number].model, now)
        self._session.rows(
            """UPDATE ticks SET due_at = $now, held = false
            WHERE due_at IS NOT NULL OR (settled_at IS NOT NULL AND NOT expired AND series IN $changed)""",
            now=now,
            changed=changed,
        )
        if changed:
            frontiers = self.frontiers(now, end_of_input=False)
            for number in changed:
                self.unsettle(number, frontiers[number])
            self._note_scanned(self.scanned, 0)

    def unsettle(self, series: int, frontier: Frontier) -> None:
        """Make settled ticks pending again, as a longer horizon does, or the end of a retirement."""
        young = {"series": series, "mature": frontier.mature}
        self._session.rows(
            "UPDATE ticks SET matured_at = NULL WHERE series = $series AND until > $mature AND NOT expired",
            **young,
        )
        young = {"series": series, "due": frontier.due}
        ticks = "FROM ticks WHERE series = $series AND until > $due AND NOT expired"
        delete_summaries(self._session, ticks, **young)
        self._session.rows(
            """UPDATE ticks SET settled_at = NULL, due_at = NULL, missing = 0, revision = $revision
            WHERE series = $series AND until > $due AND NOT expired""",
            revision=self.next_revision(),
            **young,
        )
        clock = self.of[series]
        clock.is_stale = True
        if clock.settled_through is not None and clock.settled_through > frontier.due:
            clock.settled_through = None if frontier.due == BEFORE_ALL else frontier.due

    def next_revision(self) -> int:
        """A number above all earlier ones, for ticks whose cached results must go."""
        return int(self._session.value("UPDATE scanned SET revision = revision + 1 RETURNING revision"))

    def _join_settings_json(self, series: int) -> str:
        return self.model_settings(series).model_dump_json(
            include=set(JoinSettings.model_fields), exclude_defaults=True
        )

    def scan(self, now: float) -> bool:
        """Take in the rows appended since the last scan. False if a remote row store has yet to respond."""
        appended = self._session.value("FROM appended")
        if appended != self.scanned:
            latest = self._session.value(f"SELECT max(tick) FROM ticks WHERE {_TRIED}")
            query = ScanNewRows(self.scanned, appended, latest)
            found = self._row_store.execute(query, self._session, self._settings)
            if found is None:
                return False
            self.series = {each.series: each for each in read_series(self._session)}
            known = len(self.of)
            if "fresh" in found:
                self._count_predictions(found["fresh"], now)
            if "touched" in found:
                self._reopen_ticks(found["touched"], now)
            self._reopen_for_segments(now)
            # Outcomes that name a model may have come before its first prediction.
            self._note_scanned(appended, self._clocked if len(self.of) == known else 0)
        return self._clocked == self.scanned or self._move_outcome_clocks(now)

    def _note_scanned(self, seq: int, clocked: int) -> None:
        self._session.rows("UPDATE scanned SET seq = $seq, clocked = $clocked", seq=seq, clocked=clocked)
        self.scanned, self._clocked = seq, clocked

    def _count_predictions(self, fresh: pa.Table, now: float) -> None:
        tick, newest = fresh["tick"].to_numpy(), fresh["last"].to_numpy()
        until = tick.copy()
        for number, rows in groups(fresh["series"].to_numpy()):
            until[rows] = Calendar(self.series[number].tick, self._settings.timezone).spans(tick[rows])[1]
            clock = self.of.setdefault(
                number, SeriesClock(number, self._join_settings_json(number), BEFORE_ALL)
            )
            clock.prediction_clock = max(clock.prediction_clock, int(newest[rows].max()))
            clock.predictions_seen_s = now
            self.delays.watch(self.series[number].model, now)
        self._session.rows(
            """MERGE INTO ticks USING fresh USING (series, tick)
            WHEN MATCHED THEN UPDATE SET rows = ticks.rows + fresh.rows,
                first = least(ticks.first, fresh.first), last = greatest(ticks.last, fresh.last)
            WHEN NOT MATCHED THEN INSERT BY NAME""",
            fresh=fresh.append_column("until", [until]),
        )

    def _reopen_ticks(self, touched: pa.Table, now: float) -> None:
        """A new row can change the fate of any prediction of its id."""
        if len(touched):
            self._session.rows(
                f"""UPDATE ticks SET due_at = coalesce(due_at, $now), held = false
                WHERE {_TRIED} AND (series, tick) IN (FROM touched)""",
                touched=touched,
                now=now,
            )

    def _reopen_for_segments(self, now: float) -> None:
        """A segment that has just been named counts its earlier rows too, in whichever ticks they lie."""
        named = self._session.rows("SELECT model FROM segments WHERE seq > $seq", seq=self.scanned)
        if series := [number for number, each in self.series.items() if (each.model,) in named]:
            ticks = self._session.table("SELECT series, tick FROM ticks WHERE series IN $some", some=series)
            self._reopen_ticks(ticks, now)
            for number in self.of.keys() & series:
                self.of[number].is_stale = True

    def _move_outcome_clocks(self, now: float) -> bool:
        models = self.models()
        oldest = min(
            (BEFORE_ALL if each.outcome is None else each.outcome for each in models.values()), default=0
        )
        arrived_at = self._session.value("SELECT max(last_at) FROM counts WHERE fate = 'accepted'") or now
        query = FindNewestOutcomes(
            self._clocked, self.scanned, oldest, int(arrived_at * SECOND) + _CLOCK_SKEW_US
        )
        if (result := self._row_store.execute(query, self._session, self._settings)) is None:
            return False
        for number, found in by_series(result["newest"]).items():
            if clock := self.of.get(number):
                times = found["time"].filter(
                    applies(found, self.series[number].model, self.model_settings(number))
                )
                time = self._reached(number, times.to_pylist(), query.present)
                before = models[model := self.series[number].model]
                if time > (BEFORE_ALL if before.outcome is None else before.outcome):
                    clock.outcome_clock, clock.outcomes_seen_s = time, now
                    self.delays.end_silence(
                        model, self.model_settings(number), before.outcomes_seen_s or now, now
                    )
        if "heard" in result:
            self._note_active_periods(result["heard"], models)
        self._note_scanned(self.scanned, self.scanned)
        return True

    def _reached(self, series: int, times: list[int], present: int) -> int:
        """How far new outcomes show their feed to have got.

        One that is dated ahead of its arrival may be a slip, and shows nothing. If a later one is ahead
        too, the producer's clock is fast, and the feed was alive when the first arrived.
        """
        reached = max((time for time in times if time <= present), default=BEFORE_ALL)
        if (newest := max(times, default=BEFORE_ALL)) > present:
            earlier, its_arrival = self._ahead.get(series, (newest, BEFORE_ALL))
            self._ahead[series] = newest, present - _CLOCK_SKEW_US
            if newest > earlier:
                return max(reached, its_arrival)
        return reached

    def _note_active_periods(self, active: pa.Table, before: dict[str, ModelClock]) -> None:
        for number, found in by_series(active).items():
            if number not in self.of:
                continue
            model = self.series[number].model
            added = self._session.rows(
                """INSERT INTO heard SELECT $model, period FROM found
                EXCEPT FROM heard WHERE model = $model RETURNING period""",
                found=found.filter(applies(found, model, self.model_settings(number))),
                model=model,
            )
            if added and min(added)[0] < (before[model].outcome or BEFORE_ALL):
                # A silence may have been filled with no tally changing, so cached results must go.
                self._session.rows(
                    """UPDATE ticks SET revision = $revision WHERE (series, tick) IN (
                        SELECT series, max(ticks.tick) FROM ticks JOIN series AS s USING (series)
                        WHERE model = $model AND settled_at IS NOT NULL GROUP BY series)""",
                    model=model,
                    revision=self.next_revision(),
                )

    def save(self) -> bool:
        """Write the table if it has changed, and say so."""
        rows, saved = self._table_rows(), self._saved
        if rows != saved:
            self._session.rows("DELETE FROM clocks")
            self._session.insert("clocks", rows)
            self._saved = rows
        return rows != saved

    def _table_rows(self) -> list[tuple[object, ...]]:
        return [tuple(vars(clock).values()) for clock in self.of.values()]
