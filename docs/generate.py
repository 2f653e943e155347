"""Write the pages of the manual that come from the code: `python -m docs.generate`."""

import ast
import inspect
import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path

from monitor.config import ModelSettings, Settings
from monitor.config.base import Group
from monitor.config.input import InputSettings
from monitor.config.kafka import KafkaSettings, Topic
from monitor.config.settings import Limits, VersionSettings
from monitor.config.spark import SparkSettings

_INTRODUCTION = """\
# Settings

The daemon needs only one setting, `horizon`. Most teams also look at `absent`, `grace`, `tolerance` and `timezone`. [Concepts](../guide/concepts.md) explains these, and the [glossary](../glossary.md) has the other terms.

This file gives every model a horizon of 30 days, except for the model `mortality`:

```toml
horizon = "30d"

[models.mortality]
horizon = "1y"
stratum = "year"

[models.mortality.versions."2"]
developed = 2026-01-15
```

You can give a setting in three ways. A flag overrides a variable, and a variable overrides the file.

| Way | Example |
|---|---|
| In a TOML file, named by `--config` or `CDI_CONFIG` | `brokers = "kafka:9092"` under `[kafka]` |
| In an environment variable: `CDI_`, then the key, with `__` for a dot | `CDI_KAFKA__BROKERS=kafka:9092` |
| With its own flag, or with `--set` for any key | `--set kafka.brokers=kafka:9092` |

- A setting under `[models.NAME]` wins over one for all models, even if that one was given by a flag.
- A duration is a number and a unit: `s`, `m`, `h`, `d`, `w` or `y`.
- A list is written as in TOML everywhere, as in `--set thresholds=[0.1,0.3]`.
- A relative path starts from the working directory.
- The **place** of a field is [its column, or its path in the event](../guide/data.md#if-your-fields-have-other-names).
- A wrong value or an unknown key is refused, and the message says where it stands.

Restart the daemon to apply a change. [Operations](../guide/operations.md#changing-settings) says what a change does to past results.
"""  # noqa: E501


def _meanings(group: type[Group]) -> Iterator[tuple[str, str]]:
    """The docstring under each field. pydantic could collect these, at a cost to every start."""
    for field, after in itertools.pairwise(ast.parse(inspect.getsource(group)).body[0].body):
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
            yield field.target.id, after.value.value


def _table(title: str, group: type[Group], without: frozenset[str] = frozenset()) -> str:
    defaults = group.model_construct().model_dump(mode="json", warnings=False)
    meanings = {
        key: text for base in group.__mro__[::-1] if issubclass(base, Group) for key, text in _meanings(base)
    }
    lines = [f"\n## {title}\n", "| Key | Default | Meaning |", "|---|---|---|"]
    for key, field in group.model_fields.items():
        if key not in without:
            default = defaults.get(key)
            is_plain = default not in (None, [], {}) and not isinstance(field.default, Group)
            shown = f"`{json.dumps(default)}`" if is_plain and key != "topics" else ""
            meaning = " ".join(meanings[key].split())
            lines.append(f"| `{key}` | {shown} | {meaning} |")
    return "\n".join(lines) + "\n"


def settings_page() -> str:
    tables = frozenset({*ModelSettings.model_fields, "limits", "input", "kafka", "spark"})
    return "".join(
        [
            _INTRODUCTION,
            _table("For all models, or under `[models.NAME]`", ModelSettings),
            _table("Under `[models.NAME.versions.VERSION]`", VersionSettings),
            _table("For the whole monitor", Settings, tables),
            _table("Under `[input]`", InputSettings),
            _table("Under `[kafka]`", KafkaSettings),
            _table("Under `[[kafka.topics]]`", Topic),
            _table("Under `[spark]`", SparkSettings),
            _table("Under `[limits]`", Limits),
        ]
    )


PAGES: dict[str, Callable[[], str]] = {"reference/settings.md": settings_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (Path(__file__).parent / name).write_text(page(), encoding="utf-8")
