"""A client for schema registries with Confluent's API, which tells an outage from an unusable schema."""

import base64
import json
import re
import urllib.error
import urllib.request
import uuid
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from pydantic import SecretStr

_TIMEOUT_SECONDS = 10
_ATTEMPTS = 4
_OUTAGE_STATUSES = {401, 407, 408, 429, 502, 503, 504}
_NOT_FOUND = re.compile(rb'"error_code"\s*:\s*404\d\d')  # a proxy or a wrong URL gives a 404 without it
_CONTEXT = re.compile(r":\.[^:]*:")


class Unavailable(Exception):
    """The schema registry did not answer. No event is at fault, so the same ones are tried again."""


class UnusableSchema(Exception):
    """A schema is missing or invalid, so waiting would not help. The message is a rejection's advice."""


class _ErrorStatus(Exception):
    """An HTTP error that may come of an outage, or of one schema."""


class Schema(NamedTuple):
    """A registered schema."""

    kind: str
    """AVRO, JSON or PROTOBUF."""
    texts: list[str]
    """For Avro, the schemas that it refers to, each before its users. Its own text is the last."""


class RegistryClient:
    """Fetches schemas from one registry, and caches nothing. `auth` is `USER:PASSWORD`."""

    def __init__(self, url: str, auth: SecretStr | None) -> None:
        self._url, self._auth = url.rstrip("/"), auth

    def schema(self, key: int | uuid.UUID, subject: str | None) -> Schema:
        """The schema with this id or GUID. Raises Unavailable or UnusableSchema.

        Each context of a registry has its own ids. The registry takes the one in which the id belongs
        to `subject`.
        """
        path = f"schemas/{'ids' if isinstance(key, int) else 'guids'}/{key}"
        query = {"subject": subject} if subject and isinstance(key, int) else {}
        try:
            answer = self._get_schema(path, **query)
        except UnusableSchema:
            if not query:
                raise
            answer, query = self._get_schema(path), {}  # subjects need not be named after topics
        if (kind := answer.get("schemaType") or "AVRO") != "AVRO" or not answer.get("references"):
            return Schema(kind, [answer["schema"]])
        return Schema(
            kind,
            self._texts_with_references(answer, answer.get("subject") or self._owner(path, query), set()),
        )

    def _owner(self, path: str, query: dict[str, str]) -> str:
        """A subject or a context that holds the schema. A registry without contexts may not tell."""
        with suppress(UnusableSchema, LookupError):
            if path.startswith("schemas/guids"):
                return f":{self._get(f'{path}/ids')[0]['context']}:"
            return str(self._get(f"{path}/subjects", deleted="true", **query)[0])
        return ""

    def _texts_with_references(self, answer: dict[str, Any], owner: str, seen: set[str]) -> list[str]:
        texts = []
        for reference in answer.get("references") or ():
            subject = reference["subject"]
            if (context := _CONTEXT.match(owner)) and context[0] != ":.:" and not _CONTEXT.match(subject):
                subject = context[0] + subject
            if (path := f"subjects/{quote(subject, safe='')}/versions/{reference['version']}") not in seen:
                seen.add(path)
                texts += self._texts_with_references(self._get_schema(path, deleted="true"), subject, seen)
        return [*texts, answer["schema"]]

    def _get_schema(self, path: str, **query: str) -> dict[str, Any]:
        if not isinstance(answer := self._get(path, **query), dict) or "schema" not in answer:
            raise self._unavailable("its answer holds no schema")
        return answer

    def _get(self, path: str, **query: str) -> Any:
        """The answer as JSON. An error is blamed on the schema only if it lasts while other requests work."""
        for _ in range(2):
            for _ in range(_ATTEMPTS):
                try:
                    return self._request(path, query)
                except _ErrorStatus as error:
                    failure = str(error)
            try:
                subjects = self._request("subjects", {"limit": "1"})
            except (_ErrorStatus, UnusableSchema):
                subjects = None
            if not subjects:  # an empty list is what credentials with no rights are shown
                raise self._unavailable(failure)
        raise UnusableSchema(f"names a schema for which the registry answers {failure}")

    def _request(self, path: str, query: dict[str, str]) -> Any:
        request = urllib.request.Request(f"{self._url}/{path}?{urlencode(query)}".removesuffix("?"))
        if self._auth:
            secret = base64.b64encode(self._auth.get_secret_value().encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {secret}")
        try:
            try:
                with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                    return json.load(response)
            except urllib.error.HTTPError as error:
                with error:
                    if error.code in _OUTAGE_STATUSES:
                        raise
                    if error.code == HTTPStatus.NOT_FOUND and _NOT_FOUND.search(error.read(10_000)):
                        raise UnusableSchema(
                            "names a schema that the registry lacks, whole or in part"
                        ) from None
                    raise _ErrorStatus(f"HTTP status {error.code}") from None
        except (OSError, HTTPException, ValueError) as error:
            raise self._unavailable(error) from None

    def _unavailable(self, cause: object) -> Unavailable:
        return Unavailable(f"the schema registry at {self._url} cannot be read: {cause}")
