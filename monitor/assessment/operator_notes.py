"""Operators' notes, as the assessment shows them."""

from collections.abc import Iterable
from datetime import datetime
from typing import Self

from monitor.assessment.base import Result
from monitor.ledger.notes import NoteKind, OperatorNote
from monitor.ledger.records import Version
from monitor.periods import from_micros


class ShownNote(Result):
    """What an operator wrote. Its text is free, so it is escaped wherever it is shown, and never logged."""

    version: str | None
    """None if it is about every version of the model."""
    at: datetime
    kind: NoteKind
    text: str

    @classmethod
    def of(cls, note: OperatorNote) -> Self:
        """The note, with its time as a date."""
        return cls(version=note.version, at=from_micros(note.at), kind=note.kind, text=note.text)

    @property
    def title(self) -> str:
        """Its kind, in words."""
        return self.kind.replace("_", " ").capitalize()


def notes_on(version: Version, notes: Iterable[OperatorNote]) -> tuple[ShownNote, ...]:
    """Those of the notes that concern the version."""
    return tuple(ShownNote.of(note) for note in notes if note.concerns(version))
