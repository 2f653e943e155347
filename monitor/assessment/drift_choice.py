"""Which features the settings let through to a model's drift."""

from monitor.config import Settings
from monitor.sources.features import choice_of
from monitor.sources.validate import FIXED
from monitor.stats.features import Choice


def choices_for(model: str, settings: Settings) -> list[Choice]:
    """Those of the topics that can hold its predictions, so that no reference holds more than they store."""
    forms = [settings.input.under(each.input) for each in settings.kafka.topics if each.holds != "outcomes"]
    own = [form for form in forms if form.model == FIXED + model]
    shared = [form for form in forms if not form.model.startswith(FIXED)]
    return list(map(choice_of, own or shared or [settings.input]))
