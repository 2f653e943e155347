"""A small file system that a test can really fill. It lies in a namespace of its own, so it needs no root."""

import contextlib
import subprocess
from pathlib import Path

import pytest


class SmallDisk:
    """Mounted on `folder` for the commands that begin with `enter`."""

    def __init__(self, folder, megabytes=64):
        mount = f'mount -t tmpfs -o size={megabytes}m none "$0" && echo mounted && exec cat'
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, folder]
        self.folder = folder
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._ballast = Path(f"/proc/{self._holder.pid}/root{folder}/ballast")
        self.enter = [
            "nsenter",
            f"--target={self._holder.pid}",
            "--user",
            "--mount",
            "--preserve-credentials",
        ]

    def __enter__(self):
        if not self._holder.stdout.readline():
            self._holder.communicate()
            pytest.skip("this system does not let a user mount a file system")
        return self

    def __exit__(self, *_):
        self._holder.communicate()

    def fill(self):
        with contextlib.suppress(OSError), self._ballast.open("ab", buffering=0) as file:
            while file.write(bytes(2**16)):
                pass

    def free(self):
        self._ballast.unlink()
