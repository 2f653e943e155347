"""`cdi-monitor check` shows how a sample of a file or of the topics is understood, and stores nothing."""

import time
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path

from monitor.cli.input_profile import InputProfile, ModelProfile, profile_input, watched_features
from monitor.config import Settings
from monitor.config.base import format_duration
from monitor.config.input import InputSettings
from monitor.errors import UsageError
from monitor.events import Batch, Kind
from monitor.outputs.terminal.summary import console, facts, plain
from monitor.sources.field_paths import field_paths_of
from monitor.sources.tables.read import read_reference, read_tables
from monitor.sources.tables.suggestions import how_to_name, likely_columns
from monitor.util.text import first_few

_RECORDS_PER_TOPIC = 100_000
_ROWS_PER_TABLE = 2_000_000

_SHOWN_FIELDS = ("id", "outcome_id", "time", "probability", "outcome", "outcome_time", "model", "version")
_NEEDED = {"predictions": ("time", "probability"), "outcomes": ("id", "outcome_time", "outcome")}
_MOST_NAMES = 30


def main(arguments: Namespace, settings: Settings) -> None:
    """Print the fields, the rejections and a profile of each model. With no input, only check settings."""
    sources: list[tuple[str, str, InputSettings]]
    if arguments.file:
        tables = {"predictions": arguments.file, "outcomes": arguments.outcomes}
        sources = [(str(path), kind, settings.input) for kind, path in tables.items() if path]
        batches = _first_rows(read_tables(arguments.file, arguments.outcomes, settings, time.time()))
    elif settings.kafka.brokers:
        from monitor.sources.kafka.preview import sample_topics

        topics = settings.kafka.topics
        sources = [(f"Topic {each.name}", each.holds, settings.input.under(each.input)) for each in topics]
        batches = (batch for _, batch in sample_topics(settings, _RECORDS_PER_TOPIC))
    else:
        print("The settings are valid. Give a FILE or --kafka to see how events are understood.")
        return
    found, out = profile_input(batches, settings), console()
    fields = [(name, _fields(holds, input_settings)) for name, holds, input_settings in sources]
    out.print(facts([*fields, *_overall(found)]))
    for model in found.models:
        out.print(plain(f"Model {model.model}", "bold"))
        out.print(facts(_describe(model, found.outcomes, settings)))
        if reference := settings.of(model.model).reference:
            out.print(facts(_against_reference(reference, model, settings)))
    if not found.models:
        raise UsageError("the sample holds no valid prediction")


def _first_rows(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The first batches of each table, since the profile holds all its rows in memory."""
    predictions = outcomes = 0
    for batch in batches:
        if (outcomes if len(batch.outcomes) else predictions) < _ROWS_PER_TABLE:
            predictions, outcomes = predictions + len(batch.predictions), outcomes + len(batch.outcomes)
            yield batch


def _fields(holds: str, input_settings: InputSettings) -> str:
    """In words, where the main fields are read from in a source that `holds` this kind of event."""
    kinds: list[Kind] = ["predictions", "outcomes"]
    return "; ".join(
        f"{kind}, with "
        + ", ".join(
            name if where == [name] else f"{name} from {' or '.join(where)}"
            for name, where in field_paths_of(input_settings, kind).items()
            if name in _SHOWN_FIELDS and where and (name in _NEEDED[kind] or input_settings.is_set(name))
        )
        for kind in kinds
        if holds in (kind, "both")
    )


def _overall(found: InputProfile) -> Iterator[tuple[str, str]]:
    """The labelled lines about the whole sample."""
    if found.outcomes:
        share = found.matched_outcomes / found.outcomes
        yield "Outcomes", f"{found.outcomes:,}, of which {share:.1%} have the id of a sampled prediction"
    if found.undated_outcomes:
        advice = "They join by id alone. If they do have times, set input.outcome_time."
        yield "Undated", f"{found.undated_outcomes:,} outcomes have no time. {advice}"
    if found.heartbeats:
        yield "Heartbeats", f"{found.heartbeats:,}"
    if found.outcome_types:
        yield "Outcome types", _listed(found.outcome_types)
    for rejection in found.rejections:
        yield "Rejected", f"{rejection.kind}: {rejection}"
    if not found.rejections:
        yield "Rejected", "nothing"


def _describe(model: ModelProfile, outcomes: int, settings: Settings) -> Iterator[tuple[str, str]]:
    """The labelled lines about one model. `outcomes` is the number in the whole sample."""
    model_settings = settings.of(model.model)
    span = f"from {model.first:%Y-%m-%d} to {model.last:%Y-%m-%d}"
    yield (
        "Predictions",
        f"{model.predictions:,} of {model.ids:,} ids, {span}; mean score {model.mean_score:.3g}",
    )
    if any(model.versions):
        yield "Versions", _listed(model.versions)
    if model.segments:
        yield "Segments", _listed(model.segments)
    if model.rare_segments:
        yield "Small segments", f"{model.rare_segments:,}, each of fewer than {settings.min_count} ids"
    if model.weighted:
        advice = 'If this is a feature, such as body weight, set input.weight = "fixed:1".'
        yield "Weights", f"Predictions count unequally, as in sampled logging. {advice}"
    for label, numeric in (("Numbers", True), ("Categories", False)):
        if names := [each.name for each in model.features.features if each.numeric == numeric]:
            yield label, _listed(names)
    if ignored := [f"{name} ({reason})" for name, reason in model.features.ignored.items()]:
        yield "Not features", f"{_listed(ignored)}. List them in input.ignore to store nothing of them."
    if model.features.over_limit:
        yield "Not watched", f"{model.features.over_limit:,} columns past max_features"
    yield (
        "Join rate",
        f"{model.joined / model.predictions:.1%} have an outcome; {model.events:,} have an event",
    )
    if model.event_delays:
        median, most, longest = map(_roughly, model.event_delays)
        yield "Event delay", f"half within {median}, 95% within {most}, the longest {longest}"
    if model.suggested_horizon:
        own = f"set to {format_duration(model_settings.horizon)}" if model_settings.horizon else "not set"
        suggested = format_duration(model.suggested_horizon)
        yield "Horizon", f"{own}. The delays suggest {suggested}, but use the window that the model predicts."
    yield from (("Look into", text) for text in _likely_mistakes(model, outcomes, settings))


def _likely_mistakes(model: ModelProfile, outcomes: int, settings: Settings) -> Iterator[str]:
    """What is probably wrong with the mapping, though no event was rejected for it."""
    if not model.joined and not outcomes:
        yield "There are no outcomes. Name their column or topic, or give a table as --outcomes."
        names = [each.name for each in model.features.features]
        if likely := likely_columns("outcome", settings.input.outcome, names):
            yield f"If a column holds the outcome, {how_to_name('outcome', likely)}"
    elif not model.joined:
        yield "No outcome joins. Both streams must use the same ids, and the same outcome_type."
    elif not model.non_events and settings.of(model.model).absent == "unknown":
        yield 'Only events are reported. If no outcome means no event, set absent = "negative".'
    if model.reversed_auc is not None:
        yield (
            f"The class looks reversed: higher scores go with fewer events (AUC {model.reversed_auc:.2f}). "
            "Point input.probability at the probability of the event, "
            "or swap the outcomes with input.outcome_values."
        )


def _against_reference(file: Path, model: ModelProfile, settings: Settings) -> Iterator[tuple[str, str]]:
    """The labelled lines that compare the sample's features with those of the reference file."""
    sample = read_reference(file, settings).features
    theirs = {feature.name for feature in watched_features(sample, model.model, settings).features}
    ours = {feature.name for feature in model.features.features}
    yield "Reference", f"{file}, which shares {len(ours & theirs):,} of the features"
    for label, names in (("Not in it", ours - theirs), ("Only in it", theirs - ours)):
        if names:
            yield label, _listed(sorted(names))


def _listed(names: Sequence[str]) -> str:
    return first_few(names, _MOST_NAMES)


def _roughly(delay: timedelta) -> str:
    minutes = delay.total_seconds() / 60
    size, unit = (1440, "days") if minutes >= 2880 else (60, "hours") if minutes >= 120 else (1, "minutes")
    return f"{minutes / size:.0f} {unit}"
