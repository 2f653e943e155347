"""The rules of a valid event, applied to whole columns. Every source of events goes through them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.input import InputSettings
from monitor.config.settings import Settings
from monitor.events import (
    CENSORED,
    COMPETING,
    DEFAULT_MODEL,
    EVENT,
    EXCLUDED,
    NON_EVENT,
    OUTCOMES,
    PREDICTIONS,
    UNDATED,
    Kind,
)
from monitor.periods import DAY, SECOND
from monitor.sources.field_paths import FIXED, field_paths_of
from monitor.sources.parsing import cells
from monitor.sources.parsing.batched_scores import BatchedScores
from monitor.sources.parsing.segments import CONTROL, MAX_NAME, read_segments
from monitor.sources.parsing.times import Times, has_year_last, read_times
from monitor.sources.rejections import RowErrors
from monitor.util.arrays import Bools, Floats

MAX_ID = 512  # characters
MIN_WEIGHT, MAX_WEIGHT = 1e-50, 1e50
WHY_OUTCOME_TIME = (
    "A horizon needs the time of each outcome, to tell an event within it from a later one. "
    "If the labels already cover just the model's window, set no horizon, and they are joined by id."
)
_OUTCOME_SPELLINGS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), EVENT),
    **dict.fromkeys(("0", "false", "f", "no", "n"), NON_EVENT),
    "censored": CENSORED,
    "competing": COMPETING,
    "excluded": EXCLUDED,
}
_SCORE_TOLERANCE = 1e-6  # a few steps of float32, in which many models sum their scores
_BATCHED_ADVICE = (
    "is one of a batch of scores, and the others would be lost; send one event for each prediction, "
    "or set input.unbatched if the list does belong to a single one"
)
_SCORE_ADVICE = {
    "probability": "must be a number from 0 to 1; for other scales set input.scale to percent or logit",
    "percent": "must be a number from 0 to 100, since input.scale is percent",
    "logit": "must be a finite number, since input.scale is logit",
}
# Temporal types that hold a time of day or a length of time, and so cannot date an event.
_DATELESS = {pa.time32("s").id, pa.time64("us").id, pa.duration("s").id, pa.month_day_nano_interval().id}
# An object or a list, or a number that has lost digits on its way through a float.
NOT_AN_ID = CONTROL + r'|^\s*(\{["}]|\[)|^\s*-?\d(\.\d+[eE]\+?|[eE]\+)\d+\s*$'
NOT_A_NAME = CONTROL + r'|^\s*(\{["}]|\[["\d\]{])'


@dataclass
class Validation:
    """Reads one batch of rows as events of one kind, and records what is wrong in `row_errors`."""

    kind: Kind
    find: Callable[[str], pa.Array | None]
    """Gives the column at a field path, or None if the source has none."""
    row_errors: RowErrors
    input_settings: InputSettings
    settings: Settings
    now_s: float
    """The wall time in seconds since 1970. An event over a day later is rejected."""

    def events(self, needs_id: bool = True) -> pa.Table:
        """The valid rows, in the schema `PREDICTIONS` or `OUTCOMES`.

        With `needs_id` false, a prediction may have a null id, for the caller to fill in.
        """
        self._field_paths = field_paths_of(self.input_settings, self.kind)
        table = self._predictions(needs_id) if self.kind == "predictions" else self._outcomes()
        return table if self.row_errors.valid.all() else table.filter(self.row_errors.valid)

    def _predictions(self, needs_id: bool) -> pa.Table:
        everywhere = np.ones(len(self.row_errors), bool)
        ids = self._ids("id", everywhere & needs_id)
        time = self._times("time", self._column("time", typed=True), everywhere).start
        columns = [
            self._name("model").fill_null(DEFAULT_MODEL),
            self._name("version").fill_null(""),
            ids,
            time,
            self._probability(),
            self._weight(),
            self._segments(),
            outcome := self._outcome(),
        ]
        labelled = cells.present(outcome)
        start = until = time
        if labelled.any():
            written = self._column("outcome_time", typed=True)
            if (dated := labelled & cells.present(written)).any():
                own = self._times("outcome_time", written, dated)
                start, until = np.where(dated, own.start, time), np.where(dated, own.until, time)
        columns += [pa.array(start, mask=~labelled), pa.array(until, mask=~labelled)]
        return pa.Table.from_arrays(columns, schema=PREDICTIONS)

    def _outcomes(self) -> pa.Table:
        id_field = "outcome_id" if self.input_settings.outcome_id else "id"
        outcome = self._outcome()
        labelled = cells.present(outcome)
        heartbeat = ~labelled
        if heartbeat.any():
            heartbeat &= cells.present(self._column("heartbeat")) & ~cells.present(self._column(id_field))
        ids = self._ids(id_field, ~heartbeat)
        self._require("outcome", outcome, ~heartbeat)
        models, written = self._name("model"), self._column("outcome_time", typed=True)
        undated = self._undated(~heartbeat & ~cells.present(written), models)
        times = self._times("outcome_time", written, ~undated)
        times.start[undated], times.until[undated] = UNDATED
        columns = [models, self._name("outcome_type"), ids, times.start, times.until, outcome]
        return pa.Table.from_arrays(columns, schema=OUTCOMES)

    def _undated(self, timeless: Bools, models: pa.Array) -> Bools:
        """Which `timeless` outcomes need no time, since no horizon applies. The others get an error."""
        # A user who says where the time is expects every outcome to have one.
        if not timeless.any() or self.input_settings.is_set("outcome_time"):
            return np.zeros(len(timeless), bool)
        settings = self.settings
        any_horizon = any(each.horizon for each in (settings, *settings.models.values()))
        has_horizon = cells.each_distinct(models, lambda name: bool(settings.of(name).horizon), pa.bool_())
        needs_time = cells.to_mask(has_horizon.fill_null(any_horizon))
        advice = (
            f"is missing or blank; if it is not at {self.input_settings.time}, set input.outcome_time. "
            + WHY_OUTCOME_TIME
        )
        self.row_errors.add(timeless & needs_time, "missing_field", "time", advice)
        return timeless & ~needs_time

    def _column(self, field: str, typed: bool = False) -> pa.Array:
        """A field as text; or, if `typed`, as the floats or times that the source holds."""
        rows = len(self.row_errors)
        found: list[pa.Array] = [
            pa.repeat(path.removeprefix(FIXED), rows) if path.startswith(FIXED) else self.find(path)
            for path in self._field_paths[field]
        ]
        found = [column for column in found if column is not None and column.null_count < rows]
        if not found:
            return pa.nulls(rows, pa.string())
        is_wanted_type = pa.types.is_temporal if field.endswith("time") else pa.types.is_floating
        if typed and len(found) == 1 and is_wanted_type(found[0].type) and found[0].type.id not in _DATELESS:
            return cells.null_outside(found[0], ~cells.to_mask(found[0].is_null(nan_is_null=True)))
        return pc.coalesce(*(cells.text(column, self.input_settings.missing) for column in found))

    def _event_field(self, field: str) -> str:
        """The name that a setting's field has in the event format: an outcome's `outcome_time` is `time`."""
        return (
            field.removeprefix("outcome_") if self.kind == "outcomes" and field != "outcome_type" else field
        )

    def _require(self, field: str, column: pa.Array, rows: Bools) -> None:
        if column.null_count:
            advice = f"is missing or blank; if it is not at {self._field_paths[field][-1]}, set input.{field}"
            self.row_errors.add(
                rows & ~cells.present(column), "missing_field", self._event_field(field), advice
            )

    def _ids(self, field: str, required: Bools) -> pa.Array:
        ids = self._column(field)
        self._require(field, ids, required)
        bad = cells.matches(ids, NOT_AN_ID) | cells.longer_than(ids, MAX_ID)
        advice = f"must be an integer with all its digits, or text of at most {MAX_ID} printable characters"
        self.row_errors.add(bad, "bad_id", "id", advice)
        return cells.without_zero_fraction(ids)

    def _name(self, field: str) -> pa.Array:
        column = self._column(field)
        if column.null_count < len(column):
            names, index = cells.distinct(column)
            bad = cells.matches(names, NOT_A_NAME) | cells.longer_than(names, MAX_NAME)
            advice = f"must be text of at most {MAX_NAME} printable characters"
            self.row_errors.add(bad[index], "bad_name", field, advice)
        return column

    def _times(self, field: str, column: pa.Array, rows: Bools) -> Times:
        input_settings, event_field = self.input_settings, self._event_field(field)
        if field == "outcome_time" and input_settings.outcome_time_format:
            input_settings = input_settings.model_copy(
                update={"time_format": input_settings.outcome_time_format}
            )
        self._require(field, column, rows)
        times = read_times(column, input_settings, self.settings.timezone)
        if (unread := rows & ~times.readable).any():
            if not input_settings.date_order and not input_settings.time_format:
                advice = (
                    "is ambiguous, since the day or the month could come first; "
                    "set input.date_order to dmy or mdy, or give a pattern in input.time_format"
                )
                self.row_errors.add(unread & has_year_last(column), "ambiguous_time", event_field, advice)
            advice = (
                "must be a time from 1900 on, such as 2026-03-01T12:00:00Z, 2026-03-01 or epoch seconds; "
                f'for other forms set input.{field}_format to a pattern, "days since 1970-01-01" or excel'
            )
            self.row_errors.add(unread, "bad_time", event_field, advice)
        future = rows & (times.start > self.now_s * SECOND + DAY)
        self.row_errors.add(
            future, "future_time", event_field, "is more than a day ahead of this machine's clock"
        )
        return times

    def _probability(self) -> Floats:
        column, scale = self._column("probability", typed=True), self.input_settings.scale
        batched = BatchedScores(self.input_settings).rows(self.find, len(column))
        self.row_errors.add(batched, "batched_scores", "probability", _BATCHED_ADVICE)
        self._require("probability", column, self.row_errors.valid)
        score = cells.numbers(column)
        if column.type == pa.string() and np.isnan(score).any():
            # No score reaches a thousand, so a comma in one can only be its decimal mark.
            column = pc.replace_substring(column, ",", ".")
            score = cells.numbers(pc.utf8_rtrim(column, "% \xa0\u202f"))
            if scale != "percent":
                percent = _from_percent(score) if scale == "probability" else np.nan
                score = np.where(cells.matches(column, "%$"), percent, score)
        if scale == "logit":
            score = np.where(np.isfinite(score), 1 / (1 + np.exp(-score.clip(-700, 700))), np.nan)
        elif scale == "percent":
            score = _from_percent(score)
        in_range = (score >= -_SCORE_TOLERANCE) & (score <= 1 + _SCORE_TOLERANCE)
        self.row_errors.add(~in_range, "bad_probability", "probability", _SCORE_ADVICE[scale])
        return np.asarray(score.clip(0, 1) + 0.0, float)  # turns -0 into 0

    def _weight(self) -> Floats:
        column = self._column("weight", typed=True)
        if column.null_count == len(column):
            return np.ones(len(column))
        weight = np.where(cells.present(column), cells.numbers(column, self.input_settings.decimal), 1.0)
        in_range = (weight >= MIN_WEIGHT) & (weight <= MAX_WEIGHT)
        self.row_errors.add(~in_range, "bad_weight", "weight", "must be a number from 1e-50 to 1e50")
        return weight

    def _outcome(self) -> pa.Array:
        column = self._column("outcome")
        if column.null_count == len(column):
            return pa.nulls(len(column), pa.int8())
        own = {
            text.lower(): _OUTCOME_SPELLINGS[str(value)]
            for text, value in self.input_settings.outcome_values.items()
        }
        spellings = _OUTCOME_SPELLINGS | own

        def read(text: str) -> int | None:
            if text.lower() in spellings:
                return spellings[text.lower()]
            try:  # such as 1.0, 1,00 or 1e+00
                return spellings.get(f"{float(text.replace(',', '.')) + 0.0:.17g}")
            except ValueError:
                return None

        outcome = cells.each_distinct(column, read, pa.int8())
        advice = (
            "must be 0 or 1, true or false, yes or no, censored, competing or excluded; "
            "map others in input.outcome_values"
        )
        self.row_errors.add(cells.present(column) & ~cells.present(outcome), "bad_outcome", "outcome", advice)
        return outcome

    def _segments(self) -> pa.Array:
        named = {
            _segment_name(path): self._column(f"segments.{path}") for path in self.input_settings.segments
        }
        return read_segments(self._column("segments"), named, self.input_settings.missing, self.row_errors)


def _segment_name(field_path: str) -> str:
    return field_path.removeprefix("kafka:header:").removeprefix("features.").removeprefix("segments.")


def _from_percent(percent: Floats) -> Floats:
    """Percentages as probabilities, rounded so that 0.7% equals 0.007 and falls in the same bin."""
    return np.asarray((percent.clip(-1, 101) / 100).round(15), float)
