"""Guessing which column holds a field that was not found. A guess is only ever suggested to the user."""

import difflib
import re
import shlex
from collections.abc import Iterable

_MOMENT = "time|timestamp|datetime|ts|date|dt|dttm|at|on"
_OUTCOME = "outcome|label|event|target"
# For each field, what its columns are usually called, the surest first.
_USUAL_NAMES = {
    "id": ("id|uuid|guid", "key|mrn|csn|txn|nbr"),
    "time": (rf"(scor|predict|infer)\w*_({_MOMENT})", "time|timestamp|datetime|ts|dttm", "date|dt|at$"),
    "probability": ("probability|probabilities|probas?|probs?|p_?hat", "risk|score|pd|p$", r"pred\w*|y_?hat"),
    "outcome": (rf"({_OUTCOME}|y_true|y|actual|truth|observed)$", "status|result|died|death|default|fraud"),
    "outcome_time": (rf"({_OUTCOME}|report\w*)_({_MOMENT})", f"({_MOMENT})$", "time|timestamp|date"),
    "model": ("model_name", "model"),
    "version": ("version|release",),
    "weight": ("weight|wt",),
}


def likely_columns(field: str, field_path: str, names: Iterable[str]) -> list[str]:
    """The columns that are likeliest, by name, to be `field`. Several are given if they are equally so.

    >>> likely_columns("probability", "probability", ["y_pred", "y_pred_proba", "age"])
    ['y_pred_proba']
    >>> likely_columns("segments", "hospitl", ["ward", "Hospital"])
    ['Hospital']
    """
    spelled = {_words(name): name for name in names}
    # A near miss among short names, such as `id` and `mid`, is chance.
    if close := difflib.get_close_matches(_words(field_path), spelled, 1, 0.85):
        return [spelled[close[0]]]
    for usual in _USUAL_NAMES.get(field.replace("outcome_id", "id"), ()):
        found = [name for words, name in spelled.items() if re.search(rf"(^|_)({usual})(_|$)", words)]
        if not field.endswith("time"):  # `score_date` is no score
            found = [name for name in found if not re.search(rf"_({_MOMENT})$", _words(name))]
        if found:
            return found[:3]
    return []


def how_to_name(field: str, likely: list[str]) -> str:
    """Advice on the option that sets a field's path, ready to paste if exactly one column is likely."""
    option = shlex.quote(f"input.{field}={likely[0] if len(likely) == 1 else 'COLUMN'}")
    return f"{'is it ' + ' or '.join(likely) + '? Name' if likely else 'name'} it with --set {option}"


def _words(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z0-9])", "_", name).lower().strip("_")
