"""`note` and its route, on a real daemon."""

import json

import pytest

from tests.support.events import score
from tests.support.product import Daemon, eventually

TOKEN = "a-token-that-is-long-enough"
SIGNED = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
TEXT = "Zebra <script>alert(1)</script> [red]ward[/red] \x1b[2J"


@pytest.fixture(scope="module")
def daemon():
    with Daemon("--horizon", "30d", "--set", "timezone=Asia/Tokyo", env={"CDI_TOKEN": TOKEN}) as daemon:
        scores = [score(day, day, model="a", version=str(day)) for day in (1, 2)]
        daemon.request("/v1/predictions", json.dumps(scores).encode(), SIGNED)
        eventually(lambda: len(models(daemon)) == 2)
        yield daemon


def get(daemon, path):
    return daemon.request(path, headers=SIGNED)[1]


def models(daemon):
    return json.loads(get(daemon, "/v1/assessment"))["models"]


def test_a_note_is_shown_as_text_and_reaches_neither_logs_nor_metrics(daemon):
    done = daemon.cli("note", "--model", "a", "--at", "2024-01-02", "--outcomes-complete", TEXT)
    assert done.stdout == "Noted for every version of 'a', at 2024-01-01T15:00:00Z.\n"
    assert eventually(lambda: models(daemon)[1]["operator_notes"]) == [
        {"version": None, "at": "2024-01-01T15:00:00Z", "kind": "outcomes_complete", "text": TEXT}
    ]
    page, status = get(daemon, "/model?model=a&version=2"), daemon.cli("status").stdout
    assert r"Zebra &lt;script&gt;alert(1)&lt;/script&gt; [red]ward[/red] \x1b[2J" in page
    assert status.count(r"a: Zebra <script>alert(1)</script> [red]ward[/red] \x1b[2J") == 1
    assert "Outcomes complete, 2024-01-02" in status
    assert "Zebra" not in get(daemon, "/metrics") + daemon.log


def test_the_command_says_what_is_wrong(daemon):
    done = daemon.cli("note", "--model", "a", "--at", "last week", "text")
    assert done.returncode == 2 and "time cannot be read" in done.stderr


@pytest.mark.parametrize(
    ("query", "body", "headers", "status"),
    [
        ("model=a", b'{"text": "refused"}', {"Authorization": ""}, 401),
        ("model=a", b'{"text": "refused"}', {"Origin": "http://elsewhere.example"}, 403),
        ("model=a", b'{"text": "refused"}', {"Content-Type": "text/plain"}, 415),
        ("model=a", b'{"text": "refused", "kind": "other"}', {}, 400),
        ("model=a", b'{"text": "refused \\ud800"}', {}, 400),
        ("model=a", b'{"text": "refused", "at": ""}', {}, 400),
        ("model=b", b'{"text": "refused"}', {}, 400),
        ("", b'{"text": "refused"}', {}, 400),
    ],
)
def test_the_route_refuses_a_wrong_request(daemon, query, body, headers, status):
    assert daemon.request(f"/v1/notes?{query}", body, SIGNED | headers)[0] == status
