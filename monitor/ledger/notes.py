"""Operators' notes: what people know about a model, and its events cannot say."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from monitor.errors import UsageError
from monitor.ledger.records import Version
from monitor.ledger.store.session import Session
from monitor.periods import DAY, SECOND
from monitor.util.text import first_few

NoteKind = Literal["remark", "outcomes_complete"]

MOST_CHARACTERS = 1000
_RETRY_SECONDS = 600
_FIELDS = 'model, version, "at", kind, text'


class OperatorNote(NamedTuple):
    """One note. `at` is an event time in microseconds."""

    model: str
    version: str | None
    """None if it is about every version of the model, those to come included."""
    at: int
    kind: NoteKind
    text: str

    def concerns(self, version: Version) -> bool:
        """Whether it is about this version."""
        return self.model == version.model and self.version in (None, version.version)


class Draft(NamedTuple):
    """A note as it is given. With no `at`, it is dated by its model's newest event."""

    model: str
    version: str | None
    at: int | None
    kind: NoteKind
    text: str


def read_notes(session: Session) -> list[OperatorNote]:
    """Every note, in order of `at`, and then as they were written."""
    return [OperatorNote(*row) for row in session.rows(f'SELECT {_FIELDS} FROM notes ORDER BY "at", rowid')]


def add_note(session: Session, versions: Sequence[Version], draft: Draft, now: float) -> OperatorNote:
    """Store the note unless it is there already, and return it. `now` is the wall time in seconds."""
    note = _checked(draft, versions, now)
    # The newest event moves on between two tries, so an undated note is also matched by when it was written.
    same = session.rows(
        f"""SELECT {_FIELDS} FROM notes WHERE model = $model AND version IS NOT DISTINCT FROM $version
        AND kind = $kind AND text = $text AND ("at" = $at OR noted_at > $retried_since::DOUBLE)
        ORDER BY "at" = $at DESC, noted_at DESC""",
        **note._asdict(),
        retried_since=now - _RETRY_SECONDS if draft.at is None else None,
    )
    if same:
        return OperatorNote(*same[0])
    session.insert("notes", [(*note, now)])
    return note


def _checked(draft: Draft, versions: Sequence[Version], now: float) -> OperatorNote:
    text = draft.text.strip()
    if not 0 < len(text) <= MOST_CHARACTERS:
        raise UsageError(f"a note takes 1 to {MOST_CHARACTERS:,} characters, and this has {len(text):,}")
    own = [each for each in versions if each.model == draft.model]
    if not own:
        names = first_few(sorted({repr(each.model) for each in versions}), 20)
        raise UsageError(f"there is no such model; the monitor has {names or 'none'}")
    if draft.version not in (None, *(each.version for each in own)):
        names = first_few([repr(each.version) for each in own], 20)
        raise UsageError(f"there is no such version; {draft.model!r} has {names}")
    at = own[0].newest_event if draft.at is None else draft.at
    if at > max(own[0].newest_event, now * SECOND) + DAY:
        raise UsageError("the note's time lies in the future")
    return OperatorNote(draft.model, draft.version, at, draft.kind, text)
