"""Resuming a rule that runs through all history from a checkpoint, so that a new tick costs little."""

import functools
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

from monitor.assessment.base import Result
from monitor.assessment.history.result_cache import Cache
from monitor.util.arrays import Ints

StateT = TypeVar("StateT")


class _Checkpoint(Result, Generic[StateT]):
    through: int
    revision: int
    state: StateT


@dataclass(frozen=True)
class Checkpoints(Generic[StateT]):
    """The checkpoints of one rule, cached under `name` and `key`.

    `revision` gives a number that changes whenever the data before some moment do. Besides the latest
    checkpoint, those at the last two multiples of each of `strides` are kept, so that restating a recent tick
    does not replay all history.
    """

    cache: Cache
    name: str
    key: object
    kind: type[StateT]
    revision: Callable[[int], int]
    strides: tuple[int, ...] = (64, 4096)

    def catch_up(
        self, start: int, ends: Ints, advance: Callable[[StateT, int, int], None], at_once: int = 512
    ) -> StateT:
        """A state of the caller's own, as of the last of `ends`.

        `advance` moves a state in place from one of `start` and `ends` to another, `at_once` ends apart
        at most.
        """
        resumed, count = self._resume(int(ends[-1]) if len(ends) else start), len(ends)
        start, state = (resumed.through, _copy(resumed.state)) if resumed else (start, self.kind())
        done = int(ends.searchsorted(start, side="right"))
        saves: dict[int, list[str]] = {count: [self.name]}
        for stride in self.strides:
            for multiple in (count // stride - 1, count // stride):
                saves.setdefault(multiple * stride, []).append(self._slot(stride, multiple))
        for stop in sorted(stop for stop in {*saves, *range(0, count, at_once)} if stop > done):
            end = int(ends[stop - 1])
            advance(state, start, end)
            for name in saves.get(stop, ()):
                saved = _checkpoint_of(cast(type, self.kind))(
                    through=end, revision=self.revision(end), state=_copy(state)
                )
                self.cache.put(name, saved, self.key)
            start = end
        return state

    def _slot(self, stride: int, multiple: int) -> str:
        return f"{self.name}-{stride}-{multiple % 2}"

    def _resume(self, latest: int) -> _Checkpoint[StateT] | None:
        """The newest checkpoint that no restatement has overtaken."""

        def valid(name: str) -> _Checkpoint[StateT] | None:
            saved = self.cache.get(name, _checkpoint_of(cast(type, self.kind)), self.key)
            holds = saved and saved.through <= latest and saved.revision == self.revision(saved.through)
            return saved if holds else None

        older = (valid(self._slot(stride, multiple)) for stride in self.strides for multiple in (0, 1))
        return valid(self.name) or max(filter(None, older), key=lambda saved: saved.through, default=None)


@functools.cache
def _checkpoint_of(kind: type) -> type[_Checkpoint[Any]]:
    """Pydantic may make the class anew for each thread, and the cache knows its results by their class."""
    return _Checkpoint[kind]  # type: ignore[valid-type]


def _copy(state: StateT) -> StateT:
    """As `copy.deepcopy`, in a fifth of the time."""
    copied: StateT = pickle.loads(pickle.dumps(state, pickle.HIGHEST_PROTOCOL))
    return copied
