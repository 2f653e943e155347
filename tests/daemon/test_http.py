"""The HTTP interface of a real daemon."""

import base64
import http.client
import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from monitor.sources.messages.decoder import MAX_EVENTS
from tests.support.events import heartbeat, label, score
from tests.support.product import Daemon, cli, eventually, free_address

TOKEN = "a-token-of-enough-length"


@pytest.fixture(scope="module")
def daemon():
    with Daemon("--horizon", "30d") as running:
        yield running


def test_json_in_its_three_forms(daemon):
    events = [score(key, 0, model="forms") for key in "abcd"]
    as_json = {"Content-Type": "application/json; charset=utf-8"}
    assert daemon.post("predictions", events[:1])["accepted"] == 1
    for body, count in ((events[1], 1), (events[2:], 2)):
        status, text = daemon.request("/v1/predictions", json.dumps(body, indent=2).encode(), as_json)
        assert (status, json.loads(text)["accepted"]) == (200, count)
    eventually(lambda: [m["pending"] for m in daemon.assessment()["models"] if m["model"] == "forms"] == [4])


def test_a_bad_event_is_rejected_alone_and_its_values_go_nowhere(daemon):
    private = {"id": "patient-4711", "features": {"name": "Ada Private"}, "model": "bad"}
    lines = [score(1, 0, 23) | private, '{"id": "patient-4711", ', score(2, 0) | private]
    body = "\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines).encode()
    for _ in range(20):
        status, text = daemon.request("/v1/predictions", body)
    answer = json.loads(text)
    assert (status, answer["accepted"], answer["rejected"]) == (200, 1, 2)
    assert {(each["position"], each["field"]) for each in answer["rejections"]} == {
        ("line 1", "probability"),
        ("line 2", "event"),
    }
    eventually(lambda: daemon.assessment()["events"]["rejected"] >= 40)
    assert 1 <= daemon.log.count("line 1: probability") < 10
    for seen in (text, daemon.log, daemon.metrics(), json.dumps(daemon.assessment())):
        assert "patient-4711" not in seen
        assert "Ada" not in seen
    assert not any(b"patient-4711" in file.read_bytes() for file in daemon.state.glob("ledger*"))


def test_a_request_with_no_good_event_fails(daemon):
    assert daemon.request("/v1/outcomes", json.dumps(label("a", 0, "perhaps")).encode())[0] == 422
    assert daemon.request("/v1/outcomes", b"")[0] == 200


def test_an_oversized_request_is_refused_before_it_is_read(daemon):
    connection = http.client.HTTPConnection(daemon.address, timeout=20)
    connection.request(
        "POST", "/v1/predictions", headers={"Content-Type": "application/json", "Content-Length": str(2**30)}
    )
    assert connection.getresponse().status == 413


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_another_origin_can_neither_post_nor_read(daemon, headers, status):
    assert daemon.request("/v1/outcomes", json.dumps(heartbeat(0)).encode(), headers)[0] == status
    assert daemon.request("/v1/assessment", None, headers)[0] == (200 if status == 415 else 403)
    assert daemon.request("/v1/assessment", None, {"Origin": daemon.url})[0] == 200


def test_state_is_its_owners_alone(daemon):
    daemon.post("outcomes", [heartbeat(0)])
    paths = [daemon.state, *daemon.state.rglob("*")]
    assert len(paths) > 2 and not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths)


def test_a_second_daemon_is_refused(daemon, tmp_path):
    done = cli("run", "--horizon", "30d", "--state", daemon.state, "--listen", free_address(), timeout=60)
    assert done.returncode == 2 and "another cdi-monitor is using" in done.stderr
    done = cli("run", "--horizon", "30d", "--state", tmp_path, "--listen", daemon.address, timeout=60)
    assert done.returncode == 2 and "cannot listen" in done.stderr
    assert daemon.request("/healthz")[0] == 200


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--horizon", "30d", "--listen", "0.0.0.0:1"], "needs a token"), ([], "--horizon 30d")],
)
def test_unsafe_starts_are_refused(tmp_path, flags, message):
    done = cli("run", "--state", tmp_path / "state", *flags, timeout=60)
    assert done.returncode == 2 and message in done.stderr and not (tmp_path / "state").exists()


def test_a_token_guards_all_but_the_probes():
    with Daemon("--horizon", "30d", env={"CDI_TOKEN": TOKEN}) as daemon:
        assert daemon.request("/healthz")[0] == daemon.request("/readyz")[0] == 200
        basic = base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
        for path in ("/", "/metrics", "/v1/assessment"):
            for credential, status in (
                ("", 401),
                ("Bearer wröng", 401),
                (f"Bearer {TOKEN}", 200),
                (f"Basic {basic}", 200),
            ):
                assert daemon.request(path, None, {"Authorization": credential})[0] == status
        assert daemon.request("/v1/outcomes", b"{}")[0] == 401
        assert "No prediction has arrived" in daemon.cli("status").stdout
        refused = cli("status", "--url", daemon.url)
        assert refused.returncode == 2 and "CDI_TOKEN" in refused.stderr
        assert TOKEN not in daemon.log


def test_posts_that_share_a_commit_each_get_their_own_answer():
    def post(sender):
        events = [score(f"{sender}-{row}", 0) for row in range(sender % 4)]
        events += [score("wrong", 0, 23)] * (sender % 3) + [score("heavy", 0, weight=9)] * (sender % 2)
        body = "\n" * (MAX_EVENTS + 1) if sender == 50 else "\n".join(map(json.dumps, events))
        status, text = daemon.request("/v1/predictions", body.encode())
        return status, json.loads(text)

    with Daemon("--horizon", "30d") as daemon, ThreadPoolExecutor(30) as pool:
        answers = dict(enumerate(pool.map(post, range(120))))
        assert answers.pop(50)[0] == 400
        for sender, (status, answer) in answers.items():
            good, wrong, heavy = sender % 4, sender % 3, sender % 2
            assert (status, answer["accepted"]) == (422 if wrong + heavy and not good else 200, good)
            expected = [("bad_probability", wrong, f"line {good + 1}"), ("too_heavy", heavy, "a prediction")]
            told = [(each["reason"], each["events"], each["position"]) for each in answer["rejections"]]
            assert told == [each for each in expected if each[1]]
            assert not any("sender" in each for each in answer["rejections"])
        stored = sum(sender % 4 for sender in answers)
        eventually(lambda: [model["pending"] for model in daemon.assessment()["models"]] == [stored])
