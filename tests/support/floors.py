"""Prints pip constraints that hold each runtime dependency, extras included, at its declared floor.

pip then refuses a floor that does not exist, or that another dependency rules out.
"""

import re
import tomllib
from pathlib import Path


def floors(project):
    """The lowest version by name. Where extras ask for different ones, the highest holds for all."""
    extras = (each for name, each in project["optional-dependencies"].items() if name not in ("test", "dev"))
    found = {}
    for requirement in (each for group in (project["dependencies"], *extras) for each in group):
        name = re.match(r"[\w.-]+", requirement)[0]
        if name == project["name"]:
            continue
        if not (floor := re.search(r"[>=~]=\s*([\d.]+)", requirement.partition(";")[0])):
            raise ValueError(f"pyproject.toml gives {name} no lowest version")
        found[name] = max(found.get(name, []), [int(part) for part in floor[1].split(".")])
    return {name: ".".join(map(str, parts)) for name, parts in found.items()}


if __name__ == "__main__":
    declared = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
    for name, version in floors(declared["project"]).items():
        print(f"{name}=={version}")
