"""Results that one version's assessments leave for the next, in this process and in the store."""

import functools
import hashlib
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from monitor.assessment.base import Result
from monitor.ledger.reader import SummaryReader
from monitor.ledger.records import Version

ResultT = TypeVar("ResultT", bound=Result)

_UNKNOWN = object()


@functools.cache
def program_digest() -> str:
    """A digest of the whole package. Every stored key begins with it, so no upgrade serves an old result."""
    digest, package = hashlib.sha256(), Path(__file__).parents[2]
    for file in sorted([*package.rglob("*.py"), *package.rglob("*.toml")]):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


@dataclass(slots=True)
class _Entry:
    stamp: str | None
    """The digest of its key, or None in the archive."""
    result: str | Result
    """JSON, until it is first read."""
    key: object = _UNKNOWN
    """Once known, since comparing keys is quicker than digesting them."""


class _Results:
    def __init__(self) -> None:
        self.entries: dict[str, _Entry] = {}
        self.unsaved: dict[str, Result] = {}

    def parsed(self, entry: _Entry, kind: type[ResultT]) -> ResultT:
        if isinstance(entry.result, str):
            entry.result = kind.model_validate_json(entry.result)
        assert isinstance(entry.result, kind)
        return entry.result


class Cache(_Results):
    """Results that can be computed again. Each name holds one, which is served only under its own key."""

    def __init__(self) -> None:
        super().__init__()
        self._locks: dict[str, threading.RLock] = {}

    def lock(self, name: str) -> threading.RLock:
        """Hold it while computing under this name, so that a second thread waits and does not repeat that."""
        return self._locks.setdefault(name, threading.RLock())

    def get(self, name: str, kind: type[ResultT], key: object) -> ResultT | None:
        """The result that was put under this key, or None. A key's repr must be alike in every process."""
        entry = self.entries.get(name)
        if entry is None or (entry.key != key and entry.stamp != _stamp(key)):
            return None
        entry.key = key
        return self.parsed(entry, kind)

    def put(self, name: str, result: ResultT, key: object) -> ResultT:
        """Replace what the name holds, and return the result."""
        self.entries[name] = _Entry(_stamp(key), result, key)
        self.unsaved[name] = result
        return result


class Archive(_Results):
    """Results that outlive their data. Their names and JSON are stored data, which later releases read."""

    def get(self, name: str, kind: type[ResultT]) -> ResultT | None:
        """What was last put under this name, or None."""
        entry = self.entries.get(name)
        return self.parsed(entry, kind) if entry else None

    def put(self, name: str, result: ResultT) -> ResultT:
        """Replace what the name holds, and return the result."""
        self.entries[name] = _Entry(None, result)
        self.unsaved[name] = result
        return result


class StoredResults:
    """One version's cache and archive, as the store had them, with what has changed since."""

    def __init__(self, reader: SummaryReader, version: Version) -> None:
        self._series = version.series
        self.cache, self.archive = Cache(), Archive()
        for (name, is_cache), (stamp, text) in reader.results(version.series).items():
            (self.cache if is_cache else self.archive).entries[name] = _Entry(stamp, text)

    def unsaved(self, caches: bool) -> list[tuple[int, str, str | None, str]]:
        """Rows for the table `results`: of the archive, and of the cache too if `caches` is set."""
        return [
            (self._series, name, part.entries[name].stamp, result.model_dump_json())
            for part in self._parts(caches)
            for name, result in part.unsaved.items()
        ]

    def mark_saved(self, caches: bool) -> None:
        """Call it once the rows of `unsaved` are in the store."""
        for part in self._parts(caches):
            part.unsaved.clear()

    def _parts(self, caches: bool) -> list[_Results]:
        return [self.archive, self.cache] if caches else [self.archive]


def _stamp(key: object) -> str:
    return program_digest() + hashlib.blake2b(repr(key).encode(errors="replace"), digest_size=10).hexdigest()
