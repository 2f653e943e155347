"""An analysis: a function of one version's history, cached under a key that follows from what it declares.

docs/development/adding-an-analysis.md works through an example.
"""

import functools
import typing
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, TypeVar

from monitor.assessment.base import Result
from monitor.assessment.history.declared_settings import declaring
from monitor.assessment.history.view import History

Arguments = ParamSpec("Arguments")
ResultT = TypeVar("ResultT", bound=Result)


class Input(NamedTuple):
    """Some of the data that an analysis can read. `inputs.py` has them."""

    key: Callable[[History], object]
    """Gives a value that changes whenever those data do."""
    settings: tuple[str, ...] = ()
    """The settings that say which data are meant."""


@dataclass(frozen=True, eq=False)
class Analysis(Generic[Arguments, ResultT]):
    """Call it as the function that it wraps. That runs only if the key has changed, even across restarts."""

    name: str
    inputs: tuple[Input, ...]
    settings: frozenset[str]
    compute: Callable[Concatenate[History, Arguments], ResultT]

    def __call__(self, history: History, *args: Arguments.args, **kwargs: Arguments.kwargs) -> ResultT:
        """The cached result, or a new one."""
        name = self.name.format(*args)
        key = self.settings_key(history), [each.key(history) for each in self.inputs], args, kwargs
        with history.cache.lock(self.name):
            if (known := history.cache.get(name, self.result_type, key)) is not None:
                return known
            with declaring(self.name, self.settings):
                return history.cache.put(name, self.compute(history, *args, **kwargs), key)

    def settings_key(self, history: History) -> object:
        """The part of the key that no new data change. It also keys checkpoints to resume from."""
        settings = tuple(getattr(history.settings, name) for name in self._ordered_settings)
        return history.developed, history.version.tick, settings

    @functools.cached_property
    def result_type(self) -> type[ResultT]:
        """The function's return annotation, by which a stored result is read."""
        kind: type[ResultT] = typing.get_type_hints(self.compute)["return"]
        return kind

    @functools.cached_property
    def _ordered_settings(self) -> list[str]:
        return sorted(self.settings)


def analysis(
    name: str,
    *,
    inputs: Iterable[Input],
    settings: Iterable[str] = (),
    uses: Iterable[Analysis[..., Any]] = (),
) -> Callable[[Callable[Concatenate[History, Arguments], ResultT]], Analysis[Arguments, ResultT]]:
    """Make a function into an `Analysis`.

    `inputs` are the data that it reads, itself or through the analyses that it `uses`. Its arguments are part
    of the key too, so one that reads only the ticks of a `TickSpan` which it is given has no further input.
    `settings` names those that it reads, and it inherits those of what it uses. Reading any other raises.

    One result is cached under `name`. It is formatted with the arguments, so `stratum/{0.start}` keeps
    a result for each span.
    """
    inputs = tuple(inputs)
    names = frozenset(settings).union(*(each.settings for each in inputs), *(each.settings for each in uses))
    return lambda compute: Analysis(name, inputs, names, compute)
