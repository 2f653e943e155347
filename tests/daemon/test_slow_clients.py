"""Requests that stall or trickle time out, and hold up no other."""

import contextlib
import errno
import http.client
import json
import os
import select
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from monitor.daemon.http import bodies, timeouts
from tests.support.events import score
from tests.support.product import eventually

EVENTS = 2000
LARGE = "\n".join(json.dumps(score(row, 0)) for row in range(EVENTS)).encode()
CHUNKED = "Transfer-Encoding: chunked"


def head(length=CHUNKED, path="/v1/predictions", media_type="application/x-ndjson"):
    return (
        f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {media_type}\r\n{length}\r\n\r\n".encode()
    )


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def post(daemon, body=LARGE):
    with contextlib.closing(http.client.HTTPConnection(daemon.settings.listen, timeout=15)) as connection:
        connection.request("POST", "/v1/predictions", body, {"Content-Type": "application/x-ndjson"})
        answer = connection.getresponse()
        return answer.status, json.load(answer).get("accepted")


@pytest.fixture
def connect(served):
    """Opens a connection to the daemon, and sends the start of a request."""

    def opened(start):
        host, port = served.settings.listen.split(":")
        connection = stack.enter_context(socket.create_connection((host, int(port)), timeout=15))
        connection.sendall(start)
        return connection

    with contextlib.ExitStack() as stack:
        yield opened


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(timeouts, "SILENCE_SECONDS", 1)


def answer_until_closed(connection, drip):
    """All that the daemon says, while it is sent `drip` ten times a second."""
    said, give_up = b"", time.monotonic() + 15
    with contextlib.suppress(ConnectionError):
        while True:
            assert time.monotonic() < give_up, "the connection was left open"
            if not select.select([connection], [], [], 0.1)[0]:
                connection.sendall(drip)
            elif data := connection.recv(2**16):
                said += data
            else:
                break
    return said


def test_slow_uploads_hold_up_no_other(served, connect, monkeypatch):
    monkeypatch.setattr(bodies, "_MEMORY_BYTES", 2 * len(LARGE))
    slow = [connect(head() + chunk(LARGE)) for _ in range(8)]
    assert post(served) == (200, EVENTS)
    for connection in slow:
        connection.sendall(chunk(b""))
        answer = http.client.HTTPResponse(connection)
        answer.begin()
        assert json.load(answer)["accepted"] == EVENTS
    assert not any(served.scratch.iterdir())


def test_whatever_stalls_or_trickles_is_cut_off(served, connect, impatient):
    sized, history = "Content-Length: 9999999", {"path": "/v1/history", "media_type": "application/x-tar"}
    cases = {  # the start, what trickles after it, and the status of the answer
        "nothing at all": (b"", b"", b""),
        "stalled headers": (head()[:30], b"", b""),
        "trickling headers": (b"GET / HTTP/1.1\r\nName: ", b"a", b""),
        "the headers of a second request": (head("Content-Length: 0") + b"GET /", b"a", b"200"),
        "a stall after a quick start": (head(sized) + LARGE, b"", b"408"),
        "a trickling body": (head(sized), b" ", b"408"),
        "trickling chunks": (head(), chunk(b" "), b"408"),
        "a trickling history": (head(**history), chunk(b" "), b"408"),
        "the body of a refused request": (head(media_type="text/plain"), chunk(b" "), b"415"),
    }
    with ThreadPoolExecutor(len(cases)) as pool:
        said = {
            name: pool.submit(answer_until_closed, connect(start), drip)
            for name, (start, drip, _) in cases.items()
        }
    assert {name: said[name].result()[9:12] for name in cases} == {name: cases[name][2] for name in cases}
    assert not any(served.scratch.iterdir())


def test_a_slow_but_steady_upload_and_a_slow_answer_outlast_the_timeout(served, impatient):
    def slowly(pieces=25):
        size = len(LARGE) // pieces + 1
        for start in range(0, len(LARGE), size):
            time.sleep(0.1)
            yield LARGE[start : start + size]

    with ThreadPoolExecutor(1) as pool:
        with served.working():
            waiting = http.client.HTTPConnection(served.settings.listen, timeout=15)
            waiting.request("GET", "/v1/alerts")
            assert pool.submit(post, served, slowly()).result() == (200, EVENTS)
        assert waiting.getresponse().status == 200


def test_past_the_limit_of_waiting_bytes_large_posts_are_asked_to_retry(served, connect, monkeypatch):
    monkeypatch.setattr(bodies, "_MEMORY_BYTES", 0)
    monkeypatch.setattr(bodies, "MAX_HELD_BYTES", len(LARGE) * 3 // 2)
    slow = connect(head() + chunk(LARGE))
    eventually(lambda: post(served)[0] == 503, 10)
    assert post(served, LARGE.partition(b"\n")[0]) == (200, 1)
    slow.close()
    eventually(lambda: post(served) == (200, EVENTS), 10)


def test_a_post_that_cannot_wait_on_a_full_disk_is_asked_to_retry(served, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(bodies, "_MEMORY_BYTES", 0)
    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    assert post(served) == (503, None)
