"""Other tools, each in an environment of its own under .cache/, and the cost of a whole process."""

import os
import subprocess
import time
import venv
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent


def python_with(requirement, *undeclared):
    """The interpreter of an environment that has this pinned package, made on first use."""
    home = ROOT / ".cache" / requirement.replace("==", "-")
    if not (home / "installed").exists():
        venv.create(home, with_pip=True)
        install = ["install", "--quiet", "--disable-pip-version-check", requirement, *undeclared]
        subprocess.run([home / "bin" / "pip", *install], check=True)
        (home / "installed").touch()
    return home / "bin" / "python"


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def measured(*command, env=None):
    """Wall time and peak memory. GNU time forks from a small process, so ours is not counted in the peak."""
    began = time.perf_counter()
    done = subprocess.run(
        ["time", "-f", "%M", *map(str, command)],
        cwd=ROOT,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
    )
    seconds = time.perf_counter() - began
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr[-2000:]}")
    return Run(seconds, int(done.stderr.split()[-1]) / 1024, done.stdout)


def resident_megabytes(process, field="VmRSS"):
    """Of a running process: `VmRSS` now, or `VmHWM` at its peak."""
    return int(Path(f"/proc/{process.pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
