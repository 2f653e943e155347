"""Operators' notes are checked, dated, kept once, and shown on the versions that they concern."""

from datetime import datetime

import pytest

from monitor.errors import UsageError
from monitor.ledger.notes import MOST_CHARACTERS, Draft, OperatorNote
from monitor.ledger.store.backup import restore
from monitor.periods import to_micros
from tests.support.events import at, label, score
from tests.support.product import Rig


def micros(day):
    return to_micros(datetime.fromisoformat(at(day)))


def draft(text="A new clinic", model="a", version=None, day=None, kind="remark"):
    return Draft(model, version, None if day is None else micros(day), kind, text)


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path / "state", horizon="30d") as rig:
        names = [("a", "1"), ("a", "2"), ("b", "1")]
        rig.send("predictions", [score(n, n, model=m, version=v) for n, (m, v) in enumerate(names)])
        rig.send("outcomes", [label(0, 9, 1, model="a")])
        rig.assess()
        yield rig


def test_notes_are_in_order_of_time_on_the_versions_that_they_concern(rig):
    rig.ledger.note(draft("whole"))
    rig.ledger.note(draft("second", version="2", day=4, kind="outcomes_complete"))
    assert rig.ledger.reader.notes() == [
        OperatorNote("a", "2", micros(4), "outcomes_complete", "second"),
        OperatorNote("a", None, micros(9), "remark", "whole"),
    ]
    shown = [[note.text for note in model.operator_notes] for model in rig.assess().models]
    assert shown == [["whole"], ["second", "whole"], []]


def test_the_same_note_twice_is_one_note_even_while_events_arrive(rig):
    first = rig.ledger.note(draft())
    rig.send("predictions", [score("newer", 10, model="a", version="2")])
    rig.assess(wait=60)
    assert rig.ledger.note(draft(" A new clinic\n")) == first
    rig.assess(wait=3600)
    assert rig.ledger.note(draft(day=9)) == first
    assert rig.ledger.reader.notes() == [first]
    for other in (draft(), draft(day=3), draft(version="1"), draft(kind="outcomes_complete")):
        rig.ledger.note(other)
    assert len(rig.ledger.reader.notes()) == 5


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (draft(model="c"), "no such model; the monitor has 'a', 'b'"),
        (draft(model="b", version="2"), "no such version; 'b' has '1'"),
        (draft("x" * (MOST_CHARACTERS + 1)), "1 to 1,000 characters, and this has 1,001"),
        (draft(" "), "this has 0"),
        (draft(day=5000), "in the future"),
    ],
)
def test_a_wrong_note_is_refused(rig, wrong, message):
    with pytest.raises(UsageError, match=message):
        rig.ledger.note(wrong)
    assert not rig.ledger.reader.notes()


def test_notes_survive_a_backup_and_a_restore(rig, tmp_path):
    note = rig.ledger.note(draft("é" * MOST_CHARACTERS))
    rig.ledger.back_up(tmp_path / "backup")
    restore(tmp_path / "backup", rig.settings.model_copy(update={"state": tmp_path / "other"}))
    with Rig(tmp_path / "other", horizon="30d") as restored:
        assert restored.ledger.reader.notes() == [note]
