"""Mapping, privacy and limits, through a running daemon."""

import json

from monitor.features.stand_ins import hide_key, hide_value
from tests.support.product import Daemon
from tests.support.stores import sampled_rows

MAPPING = """
horizon = "1d"
[input]
id = "in.mrn"
probability = "out[0].logit"
scale = "logit"
time_format = "%d.%m.%Y"
features_in = "in"
ignore = ["Full name", "in.contacts.phone", "history"]
"""


def stored_features(daemon):
    daemon.terminate()
    return sampled_rows(daemon.state)


def test_what_is_ignored_is_never_stored_and_limits_cost_nothing_else(save):
    private = {
        "FULL_NAME": "Smith",
        "contacts": [{"Phone": "Smith", "kind": "home"}],
        "history": {"a": "Smith"},
    }
    event = {"time": "01.03.2024", "out": [{"logit": -2}], "in": private | {"mrn": "Smith", "age": 71}}
    table = save(
        "in.mrn,time,risk,age,full name,history.a,room,contacts\n"
        'Smith,02.03.2024,1.5,71,Smith,Smith,Smith,"[{""phone"": ""Smith"", ""kind"": ""home""}]"\n'
    )
    deep = json.loads("[" * 40 + "]" * 40)
    as_json = {"Content-Type": "application/json"}
    with Daemon(config=MAPPING) as daemon:
        answer = daemon.post("predictions", [event | {"a": deep}, event | {"a": "Smith" * 60_000}, event])
        assert [each["reason"] for each in answer["rejections"]] == ["too_deep", "too_large"]
        for body, headers, cause in [
            (b"{}\n" * 1_000_001, {}, "1,000,000 lines"),
            (b"[" * 4_000_001, as_json, "4,000,000 values"),
        ]:
            status, text = daemon.request("/v1/predictions", body, headers)
            assert status == 400 and cause in text
        loaded = daemon.cli("load", table, "--set", "input.probability=risk", "--set", "input.ignore=room")
        assert loaded.returncode == 0, loaded.stderr
        stored = {hide_key("age"): 71, hide_key("contacts[0].kind"): hide_value("home")}
        assert stored_features(daemon) == [stored] * 2
        assert "Smith" not in daemon.log + json.dumps(answer)
