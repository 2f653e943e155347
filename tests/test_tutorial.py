"""The tutorial's commands, taken from its page and typed into one shell, print what the page shows.

Two things differ from a reader's run. The package is already installed, so the test begins at step 1. And the
tutorial's ports may be taken, so each is exchanged for a free one, on the page and in its files alike.
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.alerting import program
from tests.support.product import free_address

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
FILES = ROOT / "examples/tutorial"
DAEMON_PORT = "9464"
PORTS = (DAEMON_PORT, "19090", "19093", "19094")
# These only look, and the page tells the reader to wait for them or to try again.
REPEATABLE = ("cdi-monitor status", "promtool query", "cat ", "tail ")


class Step(NamedTuple):
    commands: str
    shown: str = ""
    """What the page says that they print."""


def steps_of(page):
    steps = []
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", page[page.index("\n## 1. ") :], re.M | re.S):
        if language == "sh":
            steps.append(Step(text))
        elif language == "text":
            assert not steps[-1].shown, "two outputs follow one block of commands"
            steps[-1] = steps[-1]._replace(shown=text)
    return steps


def shows(output, shown):
    """Whether the lines of `shown` come in `output` in order. Spacing is free, and `...` is any text."""
    lines = (" ".join(line.split()) for line in output.splitlines())
    patterns = (".*".join(map(re.escape, " ".join(line.split()).split("..."))) for line in shown.splitlines())
    return all(any(re.fullmatch(each, line) for line in lines) for each in patterns if each != ".*")


@contextlib.contextmanager
def terminal(folder, env):
    """A function that types commands into one shell. It gives whether all succeeded, and their output."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(
        ["bash"], cwd=folder, env=env, encoding="utf-8", start_new_session=True, **pipes
    ) as shell:

        def type_in(commands):
            shell.stdin.write(f"ok=yes; trap ok=no ERR\n{commands}printf '\\nsucceeded: %s\\n' $ok\n")
            shell.stdin.flush()
            output = ""
            for line in shell.stdout:
                if line.startswith("succeeded: "):
                    return line == "succeeded: yes\n", output
                output += line
            raise AssertionError(f"the shell ended: {output}")

        try:
            yield type_in
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


def test_the_tutorial_goes_from_a_csv_to_a_page_and_its_resolution(tmp_path):
    free = {}
    while len(set(free.values())) < len(PORTS):
        free = {port: free_address().rpartition(":")[2] for port in PORTS}

    def with_free_ports(text):
        return re.sub(rf"\b({'|'.join(PORTS)})\b", lambda found: free[found[0]], text)

    folder, programs = tmp_path / FILES.relative_to(ROOT), tmp_path / "bin"
    folder.mkdir(parents=True)
    programs.mkdir()
    for file in FILES.iterdir():
        if file.suffix in (".py", ".toml", ".yml"):
            (folder / file.name).write_text(with_free_ports(file.read_text(encoding="utf-8")), "utf-8")
    shutil.copytree(ROOT / "deploy/prometheus", tmp_path / "deploy/prometheus")
    for names in (["prometheus"], ["promtool"], ["prometheus-alertmanager", "alertmanager"]):
        (programs / names[0]).symlink_to(program(*names))
    env = {key: value for key, value in os.environ.items() if not key.startswith("CDI_")} | {
        "PATH": os.pathsep.join([str(programs), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "CDI_LISTEN": f"127.0.0.1:{free[DAEMON_PORT]}",
    }

    steps = steps_of(with_free_ports(PAGE))
    assert {"FIRING", "RESOLVED"} <= {step.shown.partition(":")[0] for step in steps}
    with terminal(tmp_path, env) as type_in:
        for commands, shown in steps:
            deadline = time.monotonic() + (60 if commands.startswith(REPEATABLE) else 0)
            while True:
                succeeded, output = type_in(commands)
                if succeeded and shows(output, shown):
                    break
                assert time.monotonic() < deadline, f"$ {commands}{output}\nThe page shows:\n{shown}"
                time.sleep(0.3)

    assert "Healthy" in (folder / "report.html").read_text(encoding="utf-8")
    assert re.findall(r"^([A-Z]+): ", (folder / "pages.txt").read_text(), re.M) == ["FIRING", "RESOLVED"]


def test_the_page_shows_the_settings_file_as_it_is():
    assert f"```toml\n{(FILES / 'settings.toml').read_text(encoding='utf-8')}```" in PAGE


def test_a_wrong_or_missing_line_is_noticed():
    assert shows("a  1 x\nb\nc 2\n", "a 1 ...\n...\nc 2\n")
    assert not shows("a 1\nc 2\n", "a 1\nc 3\n")
    assert not shows("a 1\nc 2\n", "c 2\na 1\n")
