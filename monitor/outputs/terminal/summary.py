"""An assessment for reading in a terminal."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from zoneinfo import ZoneInfo

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from monitor.alert_catalog import alert_catalog
from monitor.assessment.base import Alert, Interval
from monitor.assessment.decay.forecast import Forecast
from monitor.assessment.early.vintages import Early, Projection
from monitor.assessment.expected import ExpectedPerformance
from monitor.assessment.result import Assessment, ModelAssessment, ReportingDelay
from monitor.outputs.durations import duration
from monitor.summaries.fates import LABELLED_FATES, Fates

_COLOURS = {
    "recalibrate": "bold red",
    "blind": "magenta",
    "due": "yellow",
    "watch": "yellow",
    "healthy": "green",
}
_MOST_STRATA = 24
_MOST_IN_DETAIL = 5
_MOST_NOTES = 5


def plain(text: str, style: str = "") -> Text:
    """Text that is shown as it is. Names come from events, and must not act as markup or control codes."""
    return Text("".join(each if each.isprintable() else ascii(each)[1:-1] for each in text), style)


def console() -> Console:
    """A console on standard output, as wide as the terminal, or 120 columns in a pipe or a file."""
    return Console(highlight=False, width=None if sys.stdout.isatty() else 120)


@contextmanager
def _unpadded() -> Iterator[Console]:
    """A console whose output is printed at the end, without the trailing spaces that rich adds."""
    out = console()
    with out.capture() as captured:
        yield out
    print(re.sub(r" +$", "", captured.get(), flags=re.MULTILINE), end="")


def _table(headers: Iterable[str], rows: Iterable[Iterable[str | Text]], left: int = 1) -> Table:
    """A table whose first `left` columns are text, and whose others are numbers."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, header in enumerate(headers):
        grid.add_column(header, justify="left" if number < left else "right", overflow="fold")
    for row in rows:
        grid.add_row(*(plain(cell) if isinstance(cell, str) else cell for cell in row))
    return grid


def facts(pairs: Iterable[tuple[str, str]]) -> Padding:
    """Pairs of a label and a text in two columns, with a blank line after them."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", overflow="fold", max_width=30)
    grid.add_column(overflow="fold")
    for label, text in pairs:
        grid.add_row(plain(label), plain(text))
    return Padding(grid, (0, 0, 1, 0), expand=False)


def print_summary(assessment: Assessment) -> None:
    """Print what `replay` shows: a table of the versions if there are several, then the most urgent."""
    models, settings = assessment.by_urgency(), assessment.settings
    with _unpadded() as out:
        if len(models) > 1:
            out.print(_fleet(models), "")
        for model in models[:_MOST_IN_DETAIL]:
            _print_model(out, model, ZoneInfo(settings["timezone"]), settings["min_count"])
        if len(models) > _MOST_IN_DETAIL:
            out.print(f"{len(models) - _MOST_IN_DETAIL} more versions are in --html and --json.")
        out.print(_events(assessment))


def print_status(assessment: Assessment) -> None:
    """Print what `status` shows: a table of the versions, the firing alerts and the state of the feeds."""
    with _unpadded() as out:
        _print_status(out, assessment)


def _print_status(out: Console, assessment: Assessment) -> None:
    models, zone = assessment.by_urgency(), ZoneInfo(assessment.settings["timezone"])
    out.print(_fleet(models) if models else "No prediction has arrived yet.", "")
    firing = [(_name(model), alert) for model in models for alert in model.firing]
    for owner, alert in [*(("The pipeline", alert) for alert in assessment.alerts), *firing]:
        out.print(plain(f"{owner}: {_alert(alert, zone)}"))
    if firing or assessment.alerts:
        out.print()
    if noted := _operator_notes(models, zone):
        out.print(facts(noted))
    if delays := {each.model: _delay(each.reporting_delay) for each in models if each.reporting_delay}:
        out.print(facts(("Delay", f"{model}: {delay}") for model, delay in delays.items()))
    if kafka := assessment.kafka:
        lag = f"{sum(each.records for each in kafka.lag):,} records behind"
        out.print(plain(f"Kafka: {f'waiting for {kafka.waiting_for}' if kafka.waiting_for else lag}."))
    simulated = " The data are simulated." if assessment.simulated else ""
    out.print(f"{_events(assessment)} Assessed at {assessment.assessed_at:%Y-%m-%d %H:%M:%S} UTC.{simulated}")


def _operator_notes(models: list[ModelAssessment], zone: ZoneInfo) -> list[tuple[str, str]]:
    """The latest notes. One about a whole model is given once, though each version holds it."""
    notes = {
        (model.model if note.version is None else _name(model), note): None
        for model in models
        for note in model.operator_notes
    }
    latest = sorted(notes, key=lambda each: each[1].at)[-_MOST_NOTES:]
    return [(f"{note.title}, {_day(note.at, zone)}", f"{owner}: {note.text}") for owner, note in latest]


def _name(model: ModelAssessment) -> str:
    return f"{model.model} (version {model.version})" if model.version else model.model


def _title(model: ModelAssessment) -> str:
    return _name(model) + (", no longer scoring" if model.stopped_at and not model.retired_at else "")


def _delay(delay: ReportingDelay) -> str:
    median, nearly_all = duration(delay.median_seconds), duration(delay.nearly_all_seconds)
    return f"half of its events arrive within {median}, and 97% within {nearly_all}."


def _number(value: float | None, digits: int = 3) -> str:
    return "–" if value is None else f"{value:z.{digits}f}"


def _interval(interval: Interval | None, digits: int = 3) -> str:
    return " to ".join(_number(end, digits) for end in interval) if interval else "–"


def _events(assessment: Assessment) -> str:
    events = assessment.events
    text = f"Events: {events.accepted:,} accepted, {events.rejected:,} rejected."
    if not events.unjoined:
        return text
    share = events.recent_unjoined_share
    recent = "" if share is None else f" ({share:.1%} of the newest week's)"
    return f"{text} Outcomes that join no prediction: {events.unjoined:,}{recent}."


def _day(moment: datetime, zone: ZoneInfo) -> str:
    return f"{moment.astimezone(zone):%Y-%m-%d}"


def _alert(alert: Alert, zone: ZoneInfo) -> str:
    where = f" in {alert.segment}" if alert.segment else ""
    span = _day(alert.fired_at, zone)
    span = f"{span} to {_day(alert.resolved_at, zone)}" if alert.resolved_at else f"since {span}"
    if (known := _day(alert.known, zone)) != _day(alert.fired_at, zone):
        span += f" (known on {known})"
    name = alert.name + (" (critical)" if alert.severity != alert_catalog()[alert.name].severity else "")
    return f"{name}{where}, {span}. {alert.summary}"


def _fleet(models: list[ModelAssessment]) -> Table:
    rows: Iterable[list[str | Text]] = (
        [
            _title(model),
            plain(model.verdict.headline, _COLOURS.get(model.verdict.standing, "")),
            _number(model.online.ece if model.online else None),
            _number(model.online.oe_ratio if model.online else None, 2),
            _number(model.cdi.alpha if model.cdi and not model.cdi.changed_direction else None),
            f"{model.pending:,}",
            _number(model.early.projected_oe if model.early else None, 2),
        ]
        for model in models
    )
    return _table(["Model", "Verdict", "ECE", "O/E", "CDI", "Pending", "Early O/E"], rows, left=2)


def _print_model(out: Console, model: ModelAssessment, zone: ZoneInfo, min_count: int) -> None:
    verdict = model.verdict
    out.print(
        plain(f"{_title(model)}: ", "bold") + plain(verdict.headline, _COLOURS.get(verdict.standing, ""))
    )
    out.print(plain(verdict.detail), "")
    if any(each.n or each.drift for each in model.strata):
        out.print(_strata(model, zone))
        if len(model.strata) > _MOST_STRATA:
            out.print(f"These are the latest {_MOST_STRATA} of {len(model.strata)} strata.")
        out.print()
    out.print(facts(_facts(model, zone, min_count)))


def _strata(model: ModelAssessment, zone: ZoneInfo) -> Table:
    rows = (
        [
            stratum.start.astimezone(zone).strftime(
                "%Y-%m-%d %H:%M" if model.stratum == "hour" else "%Y-%m-%d"
            )
            + ("" if stratum.in_fit else " small" if stratum.closed else " open"),
            f"{stratum.n:,}",
            "–" if stratum.events is None else f"{stratum.events:,}",
            _number(stratum.ece),
            _interval(stratum.ece_interval),
            _number(stratum.oe_ratio, 2),
            _number(stratum.slope, 2),
            _number(stratum.auc, 2),
            _number(stratum.drift.mmd2 if stratum.drift else None),
        ]
        for stratum in model.strata[-_MOST_STRATA:]
    )
    return _table(
        [model.stratum.capitalize(), "Rows", "Events", "ECE", "95%", "O/E", "Slope", "AUC", "MMD²"], rows
    )


def _forecast(forecast: Forecast, zone: ZoneInfo) -> str:
    status = forecast.status.replace("_", " ").capitalize()
    if not (forecast.established and forecast.expected):
        return status
    earliest, expected, latest = (
        _day(date, zone) if date else "never"
        for date in (forecast.earliest, forecast.expected, forecast.latest)
    )
    # A step puts every band's crossing on one day, though the step is known only to a stratum.
    spread = "" if earliest == latest else f" (earliest {earliest}, latest {latest})"
    return f"{status}: ECE {forecast.tolerance:g} around {expected}{spread}"


def _expected(expected: ExpectedPerformance, zone: ZoneInfo) -> str:
    figures = [f"AUC {_number(expected.auc, 2)}, Brier {_number(expected.brier)}"]
    figures += [
        f"at {each.threshold:g}, sensitivity {_number(each.sensitivity, 2)}, PPV {_number(each.ppv, 2)}, "
        f"net benefit {_number(each.net_benefit)}"
        for each in expected.decisions
    ]
    figures += [] if expected.score_psi is None else [f"score PSI {_number(expected.score_psi)}"]
    return f"From the scores since {_day(expected.start, zone)}: {'; '.join(figures)}. {expected.caveat}"


def _so_far(projection: Projection, zone: ZoneInfo) -> str:
    text = f"Predictions since {_day(projection.start, zone)} have had {projection.events:,.0f} events"
    if projection.expected is None:
        return f"{text}, against {projection.expected_in_horizon:,.1f} expected in the whole horizon."
    ends = projection.projected_oe_interval
    doubt = f"95%: {_interval(ends, 2)}" if ends else "too early to rely on"
    return (
        f"{text}, against {projection.expected:,.1f} expected by now: "
        f"projected O/E {_number(projection.projected_oe, 2)} ({doubt})."
    )


def _early(early: Early, zone: ZoneInfo) -> Iterator[tuple[str, str]]:
    if early.events is not None:
        curve = f" The event curve is {early.event_curve}." if early.event_curve else ""
        yield "Early", _so_far(early, zone) + curve
    if early.newest and early.newest.events is not None:
        yield "Newest", _so_far(early.newest, zone)


def _fate_counts(model: ModelAssessment, min_count: int) -> str:
    """What became of the predictions. Fewer than `min_count` labels are counted without their outcomes."""
    fates = dict(model.coverage.fates) if model.coverage else {}
    outcomes = Fates._fields[:LABELLED_FATES]
    if (labelled := sum(fates.get(fate, 0) for fate in outcomes)) < min_count:
        fates = {"labelled": labelled} | {fate: n for fate, n in fates.items() if fate not in outcomes}
    fates |= {"before_developed": model.before_developed, "pending": model.pending}
    return ", ".join(f"{n:,} {fate.replace('_', ' ')}" for fate, n in fates.items() if n) or "none"


def _facts(model: ModelAssessment, zone: ZoneInfo, min_count: int) -> Iterable[tuple[str, str]]:
    if model.early:
        yield from _early(model.early, zone)
    if cdi := model.cdi:
        paper = f"by the paper's method {_number(cdi.paper.alpha)}"
        yield "CDI", f"{_number(cdi.alpha)} (95%: {_interval(cdi.alpha_interval)}); {paper}"
    if model.forecast:
        yield "Forecast", _forecast(model.forecast, zone)
    if model.drift and (rolling := model.drift.rolling):
        changes = "; ".join(f"{each.name} ({each.change})" for each in rolling.distributions[:3])
        size = f"MMD² {_number(rolling.mmd2)} (p = {rolling.p_value:.2g})"
        yield "Drift", f"{size} since {_day(rolling.start, zone)}. {changes}"
    if model.expected and not model.expected.reason:
        yield "Expected", _expected(model.expected, zone)
    for segment in model.segments:
        if known := segment.online:
            figures = f"ECE {_number(known.ece)}, O/E {_number(known.oe_ratio, 2)}, {known.n:,} rows"
            yield "Segment", f"{segment.name}: {figures}"
    yield "Rows", _fate_counts(model, min_count)
    if model.coverage and model.coverage.fates.get("censored"):
        yield "Censored", "They count by Kaplan-Meier, unless censored at once or at an unknown age."
    for alert in model.alerts[-10:]:
        yield "Alert", _alert(alert, zone)
    for note in model.notes:
        yield "Note", note.text
    if step := model.verdict.next_step:
        # Without a file, that command asks a daemon.
        on_file = " Give it the same file and options." if "`cdi-monitor recalibrate" in step else ""
        yield "Next", step + on_file
