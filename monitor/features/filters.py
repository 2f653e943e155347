"""What the settings say of a model's features."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from monitor.config import Settings
from monitor.config.input import InputSettings
from monitor.features.rows import fold


class FeatureFilter(NamedTuple):
    """What the settings say of features. Naming one also names all that is nested in it."""

    only: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()

    def lists(self, name: str) -> bool:
        return _is_named_by(name, self.only or ())

    def spells_out(self, name: str) -> bool:
        """Whether this very name is listed, so that it comes from the settings and cannot be data."""
        return fold(name) in map(fold, self.only or ())

    def declares_codes(self, name: str) -> bool:
        return _is_named_by(name, self.categorical)

    def keeps(self, name: str) -> bool:
        return (self.only is None or self.lists(name)) and not _is_named_by(name, self.ignore)


def _is_named_by(name: str, names: Sequence[str]) -> bool:
    """A name with no position, such as `contacts.phone`, stands for each item of its list."""
    spellings = (f"{fold(name)}.", re.sub(r"\[\d+]", "", f"{fold(name)}."))
    return any(
        spelling.startswith((f"{fold(other)}.", f"{fold(other)}["))
        for other in names
        for spelling in spellings
    )


def short_name(field_path: str, input_settings: InputSettings) -> str:
    """A feature's name, given its place. The items of a list of features are named by position."""
    return re.sub(rf"(?i)^{re.escape(input_settings.features_in)}(?:\.|\[(\d+)])", r"\1", field_path)


def filter_of(input_settings: InputSettings) -> FeatureFilter:
    """The features that one source of events lists, those that it ignores, and those that hold codes."""
    only, ignore, categorical = (
        tuple(short_name(field_path, input_settings) for field_path in field_paths)
        for field_paths in (input_settings.features or (), input_settings.ignore, input_settings.categorical)
    )
    return FeatureFilter(None if input_settings.features is None else only, ignore, categorical)


def ignore_filter_of(input_settings: InputSettings) -> FeatureFilter:
    """A filter that keeps every feature but those in `input.ignore`."""
    return FeatureFilter(ignore=filter_of(input_settings).ignore)


def filters_for(model: str, settings: Settings) -> list[FeatureFilter]:
    """Those of the topics that can hold its predictions, so that no reference holds more than they store."""
    topics = [settings.input.under(each.input) for each in settings.kafka.topics if each.holds != "outcomes"]
    own = [each for each in topics if each.model == f"fixed:{model}"]
    shared = [each for each in topics if not each.model.startswith("fixed:")]
    return list(map(filter_of, own or shared or [settings.input]))


def basis_of(model: str, settings: Settings, reference: str, unsent: Sequence[str] = ()) -> str:
    """A digest of the settings and of the text that identifies a reference.

    Results that outlive their rows are stored with it, and are outdated once it changes. So the text that
    is digested is part of the store's format, to the letter.
    """
    filters = ", ".join(
        f"Choice(only={each.only!r}, ignore={each.ignore!r}){each.categorical or ''}"
        for each in filters_for(model, settings)
    )
    digested = f"([{filters}], {settings.of(model).max_features}, {settings.min_count}, {list(unsent)!r})"
    return hashlib.sha256((digested + reference).encode(errors="replace")).hexdigest()[:16]
