"""Holding an analysis to the settings that it declares, so that its cache key cannot lack one."""

import contextlib
from collections.abc import Iterator, Set
from contextvars import ContextVar
from typing import Any

from monitor.config import ModelSettings, Settings

_declared: ContextVar[tuple[str, Set[str]] | None] = ContextVar("declared", default=None)


class UndeclaredSetting(Exception):
    """An analysis read a setting that its key leaves out. That is a fault of the code."""


@contextlib.contextmanager
def declaring(analysis: str, names: Set[str]) -> Iterator[None]:
    """Within the block, this thread may read only these settings through a `DeclaredSettings`."""
    token = _declared.set((analysis, names))
    try:
        yield
    finally:
        _declared.reset(token)


class DeclaredSettings:
    """One model's settings, and the global ones behind them, checked as they are read."""

    def __init__(self, model_settings: ModelSettings, global_settings: Settings) -> None:
        self._model_settings, self._global_settings = model_settings, global_settings

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if running := _declared.get():
            analysis, names = running
            if name not in names:
                raise UndeclaredSetting(f"the analysis {analysis} reads `{name}`: add it to its `settings`")
        return getattr(self._model_settings if name in _PER_MODEL else self._global_settings, name)


_PER_MODEL = {*ModelSettings.model_fields, "maturity"}
