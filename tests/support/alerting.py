"""Real Prometheus and Alertmanager on loopback, run from the shipped files, and receivers to notify."""

import contextlib
import email
import email.policy
import http.server
import json
import os
import shutil
import socketserver
import subprocess
import threading
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
import yaml

from tests.support.product import eventually, free_address

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
AWKWARD = "a \"b\" \\d <!here> & {{ 1 }} 'c' $(true) .*|(é%s"
"""A name that means something to PromQL, Go templates, Slack, HTML, URLs and the shell."""

_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def program(*names, optional=False):
    path = f"{ROOT / '.cache/tools/bin'}{os.pathsep}{os.environ['PATH']}"
    if found := next(filter(None, (shutil.which(name, path=path) for name in names)), None):
        return found
    give_up = pytest.skip if optional and not os.environ.get("CI") else pytest.fail
    return give_up(f"{names[0]} is missing; see the Makefile")


def run(*command, **options):
    """The output of a command that must succeed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def read_yaml(path):
    return yaml.safe_load(path.read_text(encoding="utf-8"))


def fetch(url, document=None):
    body = None if document is None else json.dumps(document).encode()
    with _opener.open(
        urllib.request.Request(url, body, {"Content-Type": "application/json"}), timeout=30
    ) as answer:
        return answer.read()


@contextlib.contextmanager
def _server(folder, command, config):
    address = free_address()
    (folder / "config.yml").write_text(yaml.safe_dump(config))
    command = [*command, f"--config.file={folder / 'config.yml'}", f"--web.listen-address={address}"]

    def is_ready():
        try:
            return fetch(f"http://{address}/-/ready")
        except OSError:
            raise AssertionError((folder / "log").read_text()) from None

    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            eventually(is_ready)
            yield address
        finally:
            process.kill()


def alertmanager(folder, send_to, changes):
    """The shipped configuration, sending at once to the receivers `send_to`, with `changes` to each."""
    shutil.copytree(DEPLOY / "alertmanager", folder)
    config = read_yaml(folder / "alertmanager.yml")
    shipped = {receiver["name"]: receiver for receiver in config["receivers"]}
    # No receiver is left with an example's address.
    chosen = {f"{name}_configs": [shipped[name][f"{name}_configs"][0] | changes[name]] for name in send_to}
    config["receivers"] = [{"name": "nobody", **chosen}]
    config["route"] |= {"group_wait": "1s", "group_interval": "1s"}
    binary = program("prometheus-alertmanager", "alertmanager")
    return _server(folder, [binary, f"--storage.path={folder / 'data'}", "--cluster.listen-address="], config)


def prometheus(folder, target, token="unused", alertmanager=None):
    """The shipped configuration and rules, scraping twice a second."""
    shutil.copytree(DEPLOY / "prometheus", folder)
    (folder / "token").write_text(token)
    config = read_yaml(folder / "prometheus.yml")
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"] = (
        [alertmanager] if alertmanager else []
    )
    (job,) = config["scrape_configs"]
    job["static_configs"][0]["targets"] = [target]
    job["authorization"]["credentials_file"] = str(folder / "token")
    return _server(folder, [program("prometheus"), f"--storage.tsdb.path={folder / 'data'}"], config)


def query(address, expr, at=""):
    """The series that an instant query gives, now or at a time in seconds."""
    answer = fetch(f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expr, 'time': at})}")
    return json.loads(answer)["data"]["result"]


class _Hook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


class _Mailbox(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                body = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.received.append(email.message_from_bytes(body, policy=email.policy.default))
            if line.startswith(b"QUIT"):
                self.wfile.write(b"221 bye\r\n")
                return
            self.wfile.write(b"250 ok\r\n")


@contextlib.contextmanager
def receiver(*, mail=False):
    """A server that keeps each JSON document, or email, in `received`."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Mailbox if mail else _Hook) as server:
        server.received, server.daemon_threads = [], True
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
