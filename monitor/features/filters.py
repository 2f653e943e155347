"""What the settings say of a model's features."""

import hashlib
import re
from collections.abc import Sequence

from monitor.config import Settings
from monitor.config.input import InputSettings
from monitor.features.rows import FeatureFilter


def short_name(place: str, form: InputSettings) -> str:
    """A feature's name, given its place. The items of a list of features are named by position."""
    return re.sub(rf"(?i)^{re.escape(form.features_in)}(?:\.|\[(\d+)])", r"\1", place)


def filter_of(form: InputSettings) -> FeatureFilter:
    """The features that one source of events lists, those that it ignores, and those that hold codes."""
    only, ignore, categorical = (
        tuple(short_name(place, form) for place in places)
        for places in (form.features or (), form.ignore, form.categorical)
    )
    return FeatureFilter(None if form.features is None else only, ignore, categorical)


def filters_for(model: str, settings: Settings) -> list[FeatureFilter]:
    """Those of the topics that can hold its predictions, so that no reference holds more than they store."""
    forms = [settings.input.under(each.input) for each in settings.kafka.topics if each.holds != "outcomes"]
    own = [form for form in forms if form.model == f"fixed:{model}"]
    shared = [form for form in forms if not form.model.startswith("fixed:")]
    return list(map(filter_of, own or shared or [settings.input]))


def basis_of(model: str, settings: Settings, reference: str, unsent: Sequence[str] = ()) -> str:
    """A digest of the settings and of the text that identifies a reference.

    Results that outlive their rows are stored with it, and are outdated once it changes. So the text that
    is digested is part of the store's format, to the letter.
    """
    choices = ", ".join(
        f"Choice(only={each.only!r}, ignore={each.ignore!r}){each.categorical or ''}"
        for each in filters_for(model, settings)
    )
    chosen = f"([{choices}], {settings.of(model).max_features}, {settings.min_count}, {list(unsent)!r})"
    return hashlib.sha256((chosen + reference).encode(errors="replace")).hexdigest()[:16]
