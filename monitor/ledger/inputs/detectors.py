"""Running a version's detector over its stored samples, and keeping it once they have expired."""

import base64
import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from monitor.config import Settings
from monitor.ledger.inputs.pieces import read_sample
from monitor.ledger.records import Version
from monitor.ledger.store.cipher import Cipher
from monitor.ledger.store.session import Session
from monitor.periods import DAY, Calendar
from monitor.stats.input_changes.bars import Bars
from monitor.stats.input_changes.detector import Detector, Input
from monitor.stats.input_changes.rule import Change, Open, Track

_SPAN = 512 * DAY  # the samples that are held in memory at once


class Detectors:
    """Reads the samples of inputs, and the detectors that have taken the expired ones. It writes nothing."""

    def __init__(self, session: Session, settings: Settings) -> None:
        self._session = session
        self.days = Calendar("day", settings.timezone)

    @functools.cached_property
    def cipher(self) -> Cipher:
        """The store's cipher. A detector holds values of features, so it is kept only encrypted."""
        return Cipher.of(self._session)

    def start(self, version: Version) -> int:
        """The midnight before a version's first prediction."""
        return self.days.span(version.first)[0]

    def predecessor(self, version: Version, versions: Sequence[Version]) -> Version | None:
        """The version from which one takes the past of its features: the last to start on an earlier day."""
        earlier = [each for each in versions if each.first < self.start(version)]
        return max(earlier, key=lambda each: (each.first, each.version), default=None)

    def revision(self, version: Version, until: int) -> tuple[int | None, int | None]:
        """Changes with the samples, its own or earlier versions', on which its detector rests at `until`."""
        ((newest, expired),) = self._session.rows(
            f"""SELECT max(seq), (SELECT max(through) FROM input_detectors WHERE series = {version.series})
            FROM input_samples WHERE series IN (SELECT series FROM series WHERE model = $model)
            AND first < if(series = {version.series}, {until}, {self.start(version)})""",
            model=version.model,
        )
        return newest, expired

    def stored(self, version: Version) -> Detector | None:
        """The detector that has taken a version's expired samples. None until some have expired."""
        rows = self._session.rows(f"SELECT detector FROM input_detectors WHERE series = {version.series}")
        return self.decrypt(rows[0][0]) if rows else None

    def advance(self, detector: Detector, version: Version, columns: Collection[int], until: int) -> Detector:
        """Let a detector take a version's samples up to `until`, for the score and these features."""
        detector.watch(columns)
        while (start := detector.through) < until:
            end = min(self.days.span(start + _SPAN)[0], until)
            sample = read_sample(self._session, self.cipher, version.series, start, end)
            detector.advance(sample, end, self.days)
        return detector

    def encrypt(self, detector: Detector) -> str:
        """The text in which a detector is stored. Its JSON is part of the store's format."""
        text = to_json(detector, fallback=_array_to_json)
        return base64.b64encode(self.cipher.encrypt([text])[0].as_py()).decode()

    def decrypt(self, text: str) -> Detector:
        """The detector that `encrypt` was given."""
        fields = from_json(self.cipher.decrypt_one(base64.b64decode(text)))
        inputs = {int(column): _input(**each) for column, each in fields["inputs"].items()}
        return Detector(**fields | {"inputs": inputs, "recent_slots": _array(*fields["recent_slots"])})


def _array_to_json(array: NDArray[Any]) -> tuple[str, tuple[int, ...], str]:
    return array.dtype.str, array.shape, base64.b64encode(array.tobytes()).decode()


def _array(dtype: str, shape: list[int], text: str) -> NDArray[Any]:
    return np.frombuffer(base64.b64decode(text), dtype).reshape(shape)


def _input(track: dict[str, Any], waiting: list[Any], recent: list[Any]) -> Input:
    parsed: dict[str, Any] = {
        "past": _array(*track["past"]),
        "bars": Bars(**{name: _array(*each) for name, each in track["bars"].items()}),
        "open": track["open"] and _open(**track["open"]),
        "ended": [Change(*each) for each in track["ended"]],
    }
    return Input(Track(**track | parsed), _array(*waiting), _array(*recent))


def _open(change: list[Any], limits: list[Any], blocks: list[Any], **flags: bool) -> Open:
    return Open(change=Change(*change), limits=_array(*limits), blocks=_array(*blocks), **flags)
