"""Results that one version's assessments leave for the next, in this process and in the store."""

import functools
import hashlib
from pathlib import Path
from typing import TypeVar

from monitor.assessment.base import Result
from monitor.config import Settings
from monitor.ledger.reader import SummaryReader
from monitor.ledger.records import Version

ResultT = TypeVar("ResultT", bound=Result)


@functools.cache
def _program() -> str:
    """A digest of the whole package, so that no upgrade serves an old one."""
    digest = hashlib.sha256()
    package = Path(__file__).parents[2]
    for file in sorted([*package.rglob("*.py"), *package.rglob("*.toml")]):
        digest.update(file.read_bytes())
    return digest.hexdigest()


class ResultCache:
    def __init__(self, reader: SummaryReader, version: Version, settings: Settings) -> None:
        self._series = version.series
        self._context = f"{_program()} {settings.of(version.model)!r} {settings.min_count}"
        self._results: dict[tuple[str, bool], tuple[str | None, str | Result]] = {
            **reader.results(version.series)
        }
        self._unsaved: dict[tuple[str, bool], tuple[str | None, Result]] = {}

    def recall(self, name: str, kind: type[ResultT], stamp: str) -> ResultT | None:
        return self._get(name, kind, self._digest(stamp))

    def remember(self, name: str, result: ResultT, stamp: str) -> ResultT:
        return self._put(name, result, self._digest(stamp))

    def kept(self, name: str, kind: type[ResultT]) -> ResultT | None:
        return self._get(name, kind, None)

    def keep(self, name: str, result: ResultT) -> ResultT:
        return self._put(name, result, None)

    def unsaved(self, caches: bool) -> list[tuple[int, str, str | None, str]]:
        return [
            (self._series, name, stamp, result.model_dump_json())
            for (name, is_cache), (stamp, result) in self._unsaved.items()
            if caches or not is_cache
        ]

    def mark_saved(self, caches: bool) -> None:
        self._unsaved = {key: entry for key, entry in self._unsaved.items() if key[1] and not caches}

    def _digest(self, stamp: str) -> str:
        return hashlib.blake2b(f"{self._context} {stamp}".encode(), digest_size=12).hexdigest()

    def _get(self, name: str, kind: type[ResultT], stamp: str | None) -> ResultT | None:
        key = name, stamp is not None
        found, result = self._results.get(key, ("", ""))
        if found != stamp:
            return None
        if isinstance(result, str):
            result = kind.model_validate_json(result)
            self._results[key] = stamp, result
        assert isinstance(result, kind)
        return result

    def _put(self, name: str, result: ResultT, stamp: str | None) -> ResultT:
        key = name, stamp is not None
        self._results[key] = self._unsaved[key] = stamp, result
        return result
