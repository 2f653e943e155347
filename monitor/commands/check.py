"""`cdi-monitor check`"""

import time
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta

from monitor.assessment.survey import ModelSurvey, Survey, survey
from monitor.config import Settings
from monitor.config.base import format_duration
from monitor.config.input import InputSettings
from monitor.config.settings import overlay
from monitor.errors import UsageError
from monitor.events import Batch, Kind
from monitor.outputs.terminal import console, facts, plain
from monitor.sources.files import read_tables
from monitor.sources.validate import places

RECORDS_A_TOPIC = 100_000
ROWS_A_TABLE = 2_000_000

_SHOWN_FIELDS = ("id", "outcome_id", "time", "probability", "outcome", "outcome_time", "model", "version")
_MOST_NAMES = 30


def main(arguments: Namespace, settings: Settings) -> None:
    sources: list[tuple[str, str, InputSettings]]
    if arguments.file:
        tables = {"predictions": arguments.file, "outcomes": arguments.outcomes}
        sources = [(str(path), kind, settings.input) for kind, path in tables.items() if path]
        batches = _heads(read_tables(arguments.file, arguments.outcomes, settings, time.time()))
    elif settings.kafka.brokers:
        from monitor.sources.kafka import sample_topics

        topics = settings.kafka.topics
        sources = [(f"Topic {each.name}", each.holds, overlay(settings.input, each.input)) for each in topics]
        batches = (batch for _, batch in sample_topics(settings, RECORDS_A_TOPIC))
    else:
        print("The settings are valid. Give a FILE or --kafka to see how events are understood.")
        return
    found, out = survey(batches, settings), console()
    out.print(facts([*((name, _fields(holds, form)) for name, holds, form in sources), *_overall(found)]))
    for model in found.models:
        out.print(plain(f"Model {model.model}", "bold"))
        out.print(facts(_describe(model, settings)))
    if not found.models:
        raise UsageError("the sample holds no valid prediction")


def _heads(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The start of each table, for its rows are held in memory."""
    predictions = outcomes = 0
    for batch in batches:
        if (outcomes if len(batch.outcomes) else predictions) < ROWS_A_TABLE:
            predictions, outcomes = predictions + len(batch.predictions), outcomes + len(batch.outcomes)
            yield batch


def _fields(holds: str, form: InputSettings) -> str:
    kinds: list[Kind] = ["predictions", "outcomes"]
    return "; ".join(
        f"{kind}, with "
        + ", ".join(
            name if where == [name] else f"{name} from {' or '.join(where)}"
            for name, where in places(form, kind).items()
            if name in _SHOWN_FIELDS and where
        )
        for kind in kinds
        if holds in (kind, "both")
    )


def _overall(found: Survey) -> Iterator[tuple[str, str]]:
    if found.outcomes:
        share = found.matched_outcomes / found.outcomes
        yield "Outcomes", f"{found.outcomes:,}, of which {share:.1%} have the id of a sampled prediction"
    if found.heartbeats:
        yield "Heartbeats", f"{found.heartbeats:,}"
    if found.outcome_types:
        yield "Outcome types", _listed(found.outcome_types)
    for rejection in found.rejections:
        yield "Rejected", f"{rejection.kind}: {rejection}"
    if not found.rejections:
        yield "Rejected", "nothing"


def _describe(model: ModelSurvey, settings: Settings) -> Iterator[tuple[str, str]]:
    rules = settings.of(model.model)
    span = f"from {model.first:%Y-%m-%d} to {model.last:%Y-%m-%d}"
    yield (
        "Predictions",
        f"{model.predictions:,} of {model.ids:,} ids, {span}; mean score {model.mean_score:.3g}",
    )
    if any(model.versions):
        yield "Versions", _listed(model.versions)
    if model.segments:
        yield "Segments", _listed(model.segments)
    for label, numeric in (("Numbers", True), ("Categories", False)):
        if names := [each.name for each in model.features.features if each.numeric == numeric]:
            yield label, _listed(names)
    if ignored := [f"{name} ({reason})" for name, reason in model.features.ignored.items()]:
        yield "Not features", _listed(ignored)
    yield (
        "Join rate",
        f"{model.joined / model.predictions:.1%} have an outcome; {model.events:,} have an event",
    )
    if model.event_delays:
        median, most, longest = map(_roughly, model.event_delays)
        yield "Event delay", f"half within {median}, 95% within {most}, the longest {longest}"
    if model.suggested_horizon:
        own = f"set to {format_duration(rules.horizon)}" if rules.horizon else "not set"
        suggested = format_duration(model.suggested_horizon)
        yield "Horizon", f"{own}. The delays suggest {suggested}, but use the window that the model predicts."
    if not model.joined:
        yield "Look into", "No outcome joins. Both streams must use the same ids, and the same outcome_type."
    elif not model.non_events and rules.absent == "unknown":
        yield "Look into", 'Only events are reported. If no outcome means no event, set absent = "negative".'


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def _roughly(delay: timedelta) -> str:
    minutes = delay.total_seconds() / 60
    size, unit = next(
        each
        for each in ((1440, "days"), (60, "hours"), (1, "minutes"))
        if minutes >= 2 * each[0] or each[0] == 1
    )
    return f"{minutes / size:.0f} {unit}"
