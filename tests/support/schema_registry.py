"""A mock of Confluent's schema registry on loopback, with the rules of its source for contexts and errors."""

import base64
import io
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import fastavro

AUTH = "me:hunter2"


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


def avro(schema, value):
    fastavro.schemaless_writer(body := io.BytesIO(), schema, value)
    return body.getvalue()


def framed(number, body=b""):
    return b"\0" + number.to_bytes(4) + body


def _split(subject):
    """The context and the rest of a subject such as `:.lab:scores-value`."""
    return tuple(subject[1:].split(":", 1)) if subject.startswith(":.") else (".", subject)


class Version(NamedTuple):
    subject: str
    id: int
    guid: uuid.UUID
    answer: dict
    deleted: bool


class MockRegistry:
    """Each subject has one version. `failure` gives the status, if any, with which a path is refused."""

    def __init__(self):
        self.versions, self.requests = [], []
        self.failure = lambda path: None
        self.names_subjects = True  # older releases leave the subject out of a schema's answer
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                registry.requests.append(url.path)
                known = self.headers["Authorization"] == f"Basic {base64.b64encode(AUTH.encode()).decode()}"
                code = registry.failure(url.path) if known else 401
                answer = code or registry._answer(url.path, dict(parse_qsl(url.query)))
                self.send_response(int(str(answer)[:3]) if isinstance(answer, int) else 200)
                self.end_headers()
                self.wfile.write(
                    json.dumps({"error_code": answer} if isinstance(answer, int) else answer).encode()
                )

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.input = {"schema_registry": self.url, "schema_registry_auth": AUTH}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def register(self, schema, subject=None, references=(), deleted=False, **fields):
        """Gives the schema's id, which counts from 1 in each context. Text is taken as it is."""
        subject = subject or uuid.uuid4().hex
        answer = {"schema": schema if isinstance(schema, str) else json.dumps(schema), **fields}
        answer["references"] = [{"name": name, "subject": name, "version": 1} for name in references]
        number = 1 + sum(_split(each.subject)[0] == _split(subject)[0] for each in self.versions)
        self.versions.append(Version(subject, number, uuid.uuid4(), answer, deleted))
        return number

    def _answer(self, path, query):
        """The answer, or an error code."""
        match [unquote(part) for part in path.split("/")[1:]]:
            case ["subjects"]:
                return [each.subject for each in self.versions]
            case ["subjects", subject, "versions", "1"]:
                listed = (
                    each for each in self.versions if query.get("deleted") == "true" or not each.deleted
                )
                return next((each.answer for each in listed if each.subject == subject), 40401)
            case ["schemas", "guids", guid, *rest]:
                if not (found := next((each for each in self.versions if str(each.guid) == guid), None)):
                    return 40403
                return [{"context": _split(found.subject)[0], "id": found.id}] if rest else found.answer
            case ["schemas", "ids", number, *rest] if int(number) < 2**31:
                if not (found := self._by_id(int(number), query.get("subject", ""))):
                    return 40403
                subject = {"subject": found.subject} if self.names_subjects else {}
                return [found.subject] if rest else found.answer | subject
        return 404

    def _by_id(self, number, subject):
        """The subject in any context, the default one first; failing that, the id in the default context."""
        having = [each for each in self.versions if each.id == number]
        default = [each for each in having if _split(each.subject)[0] == "."]
        return next(
            (each for each in default + having if _split(each.subject)[1] == subject), [*default, None][0]
        )
