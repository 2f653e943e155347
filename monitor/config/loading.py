"""Merging the settings from a TOML file, variables and flags, with a plain message for each error."""

import contextlib
import difflib
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from monitor.config.base import Group
from monitor.config.settings import Settings
from monitor.errors import UsageError

_MAX_ERRORS_SHOWN = 20
# pydantic would print the regular expression that these settings must match.
_PATTERN_ADVICE = {
    "listen": "give HOST:PORT, such as 127.0.0.1:9464",
    "public_url": "give an address that starts with http:// or https://",
    "delimiter": "give a tab, or one printable ASCII character other than the double quote",
    "schema_registry": "give an address that starts with http:// or https://, with no user or password in it",
    "name": "give a topic's name, of up to 249 letters, digits, dots, hyphens and underscores",
    "token_provider": "give module:Class",
}


def load_settings(
    file: Path | None = None,
    flags: Mapping[str, Any] | None = None,
    environment: Mapping[str, str] = os.environ,
) -> Settings:
    """Read the file, then the `CDI_` variables, then the flags. A later one overrides an earlier one.

    The keys of `flags` are dotted, such as `kafka.brokers`. Invalid settings raise UsageError, with a line
    for each error that says where the value came from.
    """
    values = _read_toml(file) if file else {}
    origins: dict[tuple[str, ...], str] = {(): str(file or "the settings")}
    overrides = [
        (tuple(name.removeprefix("CDI_").lower().split("__")), parse_value(value), f"the variable {name}")
        for name, value in environment.items()
        if _is_setting(name)
    ]
    overrides += [(tuple(key.split(".")), value, "the options") for key, value in (flags or {}).items()]
    for path, value, origin in overrides:
        table = values
        for key in path[:-1]:
            table = table.setdefault(key, {})
            if not isinstance(table, dict):
                raise UsageError(f"{key} must be a table of settings, to take {path[-1]} from {origin}")
        table[path[-1]] = _merged(table.get(path[-1]), value)
        origins[path] = origin
    try:
        return Settings.model_validate(values)
    except ValidationError as invalid:
        raise UsageError(
            "\n".join(
                _describe(dict(error), values, origins) for error in invalid.errors()[:_MAX_ERRORS_SHOWN]
            )
        ) from None


def _merged(old: object, new: object) -> object:
    """`new` in place of `old`, except that tables merge key by key. Neither argument is changed."""
    if not isinstance(new, dict):
        return new
    old = old if isinstance(old, dict) else {}
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


def _is_setting(variable: str) -> bool:
    # Kubernetes sets CDI_MONITOR_PORT and the like for a service of that name.
    return (
        variable.startswith("CDI_") and variable != "CDI_CONFIG" and not variable.startswith("CDI_MONITOR_")
    )


def parse_value(text: str) -> object:
    """A value from a flag or a variable: a TOML list or table if it is one, and text otherwise."""
    with contextlib.suppress(ValueError, RecursionError):
        if text.startswith(("[", "{")):
            return tomllib.loads(f"value = {text}")["value"]
    return text


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"cannot read the settings in {file}: {error}") from None
    except (ValueError, RecursionError):
        raise UsageError(f"cannot read the settings in {file}: a value is too long or too deep") from None


def _written_keys(path: tuple[str, ...], value: object) -> tuple[str, ...]:
    """The start of an error's path that the user wrote. pydantic appends the name of each type it tried."""
    if isinstance(value, list | tuple):
        value = {str(position): item for position, item in enumerate(value)}
    if path and isinstance(value, dict) and path[0] in value:
        return (path[0], *_written_keys(path[1:], value[path[0]]))
    return ()


def _describe(error: dict[str, Any], values: object, origins: Mapping[tuple[str, ...], str]) -> str:
    """One of pydantic's errors as a line that names the setting, its origin and the problem."""
    path = tuple(map(str, error["loc"]))
    if error["type"] != "missing":
        path = _written_keys(path, values)
    origin = next(origins[path[:depth]] for depth in range(len(path), -1, -1) if path[:depth] in origins)
    problem = error["msg"].removeprefix("Value error, ")
    if error["type"] == "string_pattern_mismatch":
        problem = _PATTERN_ADVICE.get(path[-1], "is not in the form that the manual's page of settings gives")
    elif error["type"] == "extra_forbidden":
        groups: list[type[Group]] = [Settings, *Group.__subclasses__()]
        known = {key for group in groups for key in group.model_fields}
        guesses = difflib.get_close_matches(path[-1], known - {path[-1]}, n=1, cutoff=0.75)
        problem = "unknown setting" + "".join(f"; did you mean {guess}?" for guess in guesses)
    return f"{'.'.join(path)} in {origin}: {problem}"
