"""Where the settings say that each field of an event is found.

A field path is a column's name, a path into JSON such as `outputs[0].data[1]`, a constant such as
`fixed:sepsis`, or a part of a Kafka record such as `kafka:key`. The manual calls it the field's place.
"""

from monitor.config.input import InputSettings
from monitor.events import Kind

FIXED = "fixed:"
"""The prefix of a field path that is a constant."""


def field_paths_of(input_settings: InputSettings, kind: Kind) -> dict[str, list[str]]:
    """The paths at which each field is looked for, by the name of its setting. The first with a value wins.

    Under `heartbeat` is the path at which an outcome must name its model to count as a heartbeat.

    >>> field_paths_of(InputSettings(time="ts"), "outcomes")["outcome_time"]
    ['outcome_time', 'ts']
    """
    if kind == "outcomes":
        id_field = "outcome_id" if input_settings.outcome_id else "id"
        fallback_time = [] if input_settings.is_set("outcome_time") else [input_settings.time]
        return {
            id_field: [input_settings.outcome_id or input_settings.id],
            "outcome_time": [input_settings.outcome_time, *fallback_time],
            "outcome": [input_settings.outcome],
            "outcome_type": [input_settings.outcome_type],
            "model": [input_settings.model],
            "heartbeat": ["model" if input_settings.model.startswith(FIXED) else input_settings.model],
        }
    fields = ("id", "time", "probability", "model", "version", "weight", "outcome", "outcome_time")
    found = {field: [getattr(input_settings, field)] for field in fields} | {"segments": ["segments"]}
    # A fixed outcome describes the outcome feed, and must not label every prediction.
    if input_settings.outcome.startswith(FIXED):
        found["outcome"] = []
    for path in input_settings.segments:
        found[f"segments.{path}"] = [path, f"{input_settings.features_in}.{path}", f"segments.{path}"]
    return found


def all_field_paths(input_settings: InputSettings, kind: Kind) -> list[str]:
    """Every path at which some field of this kind of event is looked for. One may occur twice."""
    return [path for paths in field_paths_of(input_settings, kind).values() for path in paths]
