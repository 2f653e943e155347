"""Which features the settings list, ignore or declare to be categorical."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

from monitor.config import Settings
from monitor.config.input import InputSettings
from monitor.features.rows import fold


class FeatureFilter(NamedTuple):
    """The settings `input.features` (here `only`), `input.ignore` and `input.categorical`.

    Names are compared without case or spacing, and a name also stands for all that is nested in it. If `only`
    is None, every feature is wanted.
    """

    only: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()

    def lists(self, name: str) -> bool:
        """Whether `only` names this feature, or an object or a list that holds it."""
        return _is_named_by(name, self.only or ())

    def spells_out(self, name: str) -> bool:
        """Whether `only` has this very name. Such a name comes from the user, so it is no private data."""
        return fold(name) in map(fold, self.only or ())

    def declares_codes(self, name: str) -> bool:
        """Whether this feature is declared categorical, so that its numbers are codes and not amounts."""
        return _is_named_by(name, self.categorical)

    def keeps(self, name: str) -> bool:
        """Whether this feature is wanted and not ignored."""
        return (self.only is None or self.lists(name)) and not _is_named_by(name, self.ignore)


def _is_named_by(name: str, names: Sequence[str]) -> bool:
    """Whether `name` is one of `names` or nested in one. `contacts.phone` also names `contacts[0].phone`."""
    spellings = (f"{fold(name)}.", re.sub(r"\[\d+]", "", f"{fold(name)}."))
    return any(
        spelling.startswith((f"{fold(other)}.", f"{fold(other)}["))
        for other in names
        for spelling in spellings
    )


def short_name(field_path: str, input_settings: InputSettings) -> str:
    """A feature's name: its field path without the object or list that holds all features.

    >>> [short_name(path, InputSettings()) for path in ("features.age", "features[2]", "age")]
    ['age', '2', 'age']
    """
    return re.sub(rf"(?i)^{re.escape(input_settings.features_in)}(?:\.|\[(\d+)])", r"\1", field_path)


def filter_of(input_settings: InputSettings) -> FeatureFilter:
    """The filter of one source of events, with its field paths shortened to the names of features."""
    only, ignore, categorical = (
        tuple(short_name(field_path, input_settings) for field_path in field_paths)
        for field_paths in (input_settings.features or (), input_settings.ignore, input_settings.categorical)
    )
    return FeatureFilter(None if input_settings.features is None else only, ignore, categorical)


def ignore_filter_of(input_settings: InputSettings) -> FeatureFilter:
    """A filter that keeps every feature but those in `input.ignore`."""
    return FeatureFilter(ignore=filter_of(input_settings).ignore)


def filters_for(model: str, settings: Settings) -> list[FeatureFilter]:
    """The filter of each topic that can hold this model's predictions, or else that of `input`.

    A reference is read through these, so that it holds no feature that the predictions would not store.
    """
    topics = [settings.input.under(each.input) for each in settings.kafka.topics if each.holds != "outcomes"]
    own = [each for each in topics if each.model == f"fixed:{model}"]
    shared = [each for each in topics if not each.model.startswith("fixed:")]
    return list(map(filter_of, own or shared or [settings.input]))


def basis_of(model: str, settings: Settings, reference: str, unsent: Sequence[str] = ()) -> str:
    """A digest of a model's feature settings, of the text that identifies its reference, and of `unsent`.

    `unsent` are the reference's columns that no prediction fills. Results that outlive their rows are stored
    with the digest, and are outdated once it changes. So the text that is digested is part of the store's
    format, to the letter.
    """
    filters = ", ".join(
        f"Choice(only={each.only!r}, ignore={each.ignore!r}){each.categorical or ''}"
        for each in filters_for(model, settings)
    )
    digested = f"([{filters}], {settings.of(model).max_features}, {settings.min_count}, {list(unsent)!r})"
    return hashlib.sha256((digested + reference).encode(errors="replace")).hexdigest()[:16]
