import contextlib
import socket
import threading

import pytest

from monitor.config import Settings
from monitor.daemon.daemon import Daemon
from monitor.daemon.http.serve import build_server


@pytest.fixture
def served(tmp_path):
    """A daemon on a loopback port within this process, so that a test can shorten its waits."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        settings = Settings(state=tmp_path / "state", listen=address, horizon="30d", assess_every="0.2s")
        with contextlib.closing(Daemon(settings, threading.Event())) as daemon:
            server = build_server(daemon, None)
            daemon.start()
            daemon.spawn("HTTP", lambda: server.run([listener.dup()]))
            yield daemon
            server.should_exit = True
