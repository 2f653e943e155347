"""Running the daemon behind its socket until it is told to stop."""

import contextlib
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator

import uvicorn

from monitor.config import Settings
from monitor.daemon.daemon import Daemon
from monitor.daemon.http.app import build_app
from monitor.daemon.http.auth import Guard, is_loopback
from monitor.daemon.http.timeouts import TimedProtocol
from monitor.errors import UsageError
from monitor.util.process import share_heaps

log = logging.getLogger(__name__)


@contextlib.contextmanager
def serving(settings: Settings, *, simulated: bool = False) -> Iterator[Daemon]:
    """A started daemon. SIGTERM and SIGINT set its `stop`, and leaving the block shuts it down."""
    host, _, port = settings.listen.rpartition(":")
    host, token = host.strip("[]"), settings.secret()
    if not token and not is_loopback(host):
        raise UsageError(
            f"{settings.listen} can be reached from other machines, so it needs a token: "
            "set CDI_TOKEN or token_file, or listen on 127.0.0.1"
        )
    os.umask(0o077)  # the store makes and remakes files as it runs
    share_heaps()
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    with (
        contextlib.closing(Daemon(settings, stop, simulated=simulated)) as daemon,
        _bind(host, int(port)) as listener,
    ):
        server = build_server(daemon, token)
        daemon.start()
        daemon.spawn("HTTP", lambda: server.run([listener.dup()]))
        log.info("Listening on http://%s, with state in %s", settings.listen, settings.state)
        try:
            yield daemon
        finally:
            server.should_exit = True
            log.info("Stopping")


def build_server(daemon: Daemon, token: str | None) -> uvicorn.Server:
    """The daemon's HTTP server, ready to run on a socket."""
    config = uvicorn.Config(
        Guard(build_app(daemon), token, daemon.settings.public_url),
        http=TimedProtocol,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=10,
    )
    return uvicorn.Server(config)


def _bind(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot listen on {host}:{port}: {error}; give another --listen") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
