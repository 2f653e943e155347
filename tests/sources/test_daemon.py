"""Mapping, Avro, privacy and limits, through a running daemon."""

import base64
import io
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import duckdb
import fastavro
import pytest

from tests.streaming.topics import Topics
from tests.support import Daemon, eventually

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
    (store,) = daemon.state.glob("*.duckdb")
    with duckdb.connect(store, read_only=True) as database:
        return [json.loads(text) for (text,) in database.sql("SELECT features FROM samples").fetchall()]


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
        assert stored_features(daemon) == [{"age": 71, "contacts[0].kind": "home"}] * 2
        assert "Smith" not in daemon.log + json.dumps(answer)


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


INPUTS = record("Inputs", age="int", name="string")
SCORE = record("Score", time={"type": "long", "logicalType": "timestamp-millis"}, p="double", inputs="Inputs")
GUID = uuid.UUID(int=7)
_SCORE = {"schema": json.dumps(SCORE), "references": [{"name": "Inputs", "subject": "a/b", "version": 1}]}
SCHEMAS = {
    "/schemas/ids/1": _SCORE,
    f"/schemas/guids/{GUID}": _SCORE,
    "/subjects/a%2Fb/versions/1": {"schema": json.dumps(INPUTS)},
    "/schemas/ids/2": {"schema": '"string"'},
    "/schemas/ids/3": {"schema": "{}", "schemaType": "JSON"},
}
AVRO = """
horizon = "1d"
[kafka]
topics = [{ name = "avro-scores", holds = "predictions", input = { features = ["age"], id = "kafka:key" } }]
[input]
probability = "p"
features_in = "inputs"
"""


@pytest.fixture
def registry():
    """A stand-in that answers 503 until `is_up` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, answer = (
                (200, SCHEMAS[self.path]) if self.path in SCHEMAS else (404, {"error_code": 40403})
            )
            if self.headers["Authorization"] != f"Basic {base64.b64encode(b'me:hunter2').decode()}":
                status = 401
            self.send_response(status if server.is_up else 503)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.is_up = False
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def avro(schema, value):
    fastavro.schemaless_writer(body := io.BytesIO(), schema, value)
    return body.getvalue()


def framed(number, body):
    return b"\0" + number.to_bytes(4) + body


def test_avro_in_every_framing_waits_for_its_registry(broker, registry):
    event = {"time": 1709294400000, "p": 0.25, "inputs": {"age": 71, "name": "Smith"}}
    fastavro.parse_schema(INPUTS, named := {})
    body = avro(fastavro.parse_schema(SCORE, named), event)
    in_headers = [("__value_schema_id", b"\1" + GUID.bytes), ("__key_schema_id", framed(2, b""))]
    producer = Topics(broker.address).create("avro-scores").producer()
    for key, value, headers in [
        (framed(2, avro("string", "a")), framed(1, body), []),
        (b"a", framed(1, body), []),  # the same prediction again
        (avro("string", "b"), body, in_headers),
        (b"c", framed(3, json.dumps(event).encode()), []),
        (b"d", framed(9, body), []),
        (b"e", framed(1, body[:-3]), []),
    ]:
        producer.produce("avro-scores", value, key, headers=headers)
    assert producer.flush(90) == 0
    env = {
        "CDI_INPUT__SCHEMA_REGISTRY": f"http://127.0.0.1:{registry.server_port}",
        "CDI_INPUT__SCHEMA_REGISTRY_AUTH": "me:hunter2",
    }
    with Daemon("--kafka", broker.address, config=AVRO, env=env) as daemon:
        eventually(lambda: "schema registry" in daemon.log)
        registry.is_up = True

        def fates():
            return {
                each["reason"] or each["fate"]: each["total"]
                for each in daemon.assessment()["events"]["counts"]
            }

        eventually(lambda: sum(fates().values()) >= 6)
        assert fates()["bad_avro"] == 2
        assert "hunter2" not in daemon.log + json.dumps(daemon.assessment())
        assert stored_features(daemon) == [{"age": 71}] * 3
