"""The HTTP client with which commands talk to a running daemon."""

import json
import urllib.error
import urllib.parse
import urllib.request
from argparse import Namespace
from typing import IO, TypeVar

from pydantic import BaseModel, ValidationError

from monitor.config import Settings
from monitor.errors import UsageError

Document = TypeVar("Document", bound=BaseModel)


def fetch(kind: type[Document], arguments: Namespace, settings: Settings, path: str) -> Document:
    """Get a JSON document from the daemon as a `kind`. One that does not fit raises a ConnectionError."""
    try:
        return kind.model_validate_json(ask(arguments, settings, "GET", path))
    except ValidationError:
        raise ConnectionError(
            "the daemon's answer cannot be read, as when it runs another release than this command; "
            "restart it after an upgrade"
        ) from None


def ask(
    arguments: Namespace,
    settings: Settings,
    method: str,
    path: str,
    body: bytes | IO[bytes] | None = None,
    media_type: str = "application/x-tar",
) -> bytes:
    """Send one request, with the token and any `--model` and `--version`, and return the answer's body.

    No answer, or a status of 500 or more, raises a ConnectionError, and any other refusal a UsageError. The
    exception is 422, whose body lists the rejected events and is returned.
    """
    address = settings.listen.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:")
    url = (arguments.url or address).rstrip("/")
    url = url if url.startswith(("http://", "https://")) else f"http://{url}"
    names = {
        key: value for key in ("model", "version") if (value := getattr(arguments, key, None)) is not None
    }
    request = urllib.request.Request(f"{url}{path}?{urllib.parse.urlencode(names)}", body, method=method)
    if body:
        request.add_header("Content-Type", media_type)
    if token := settings.secret():
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    # A proxy from the environment would be sent the token, and cannot reach this machine's loopback.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(request, timeout=3600 if method != "GET" else 120) as answer:
            return bytes(answer.read())
    except urllib.error.HTTPError as error:
        said = error.read()
        if error.code == 422:
            return said
        is_ours = error.headers.get_content_type() == "application/json"
        problem = json.loads(said).get("error") if is_ours else None
        hint = " (CDI_TOKEN or token_file)" if error.code == 401 else ""
        failure = ConnectionError if error.code >= 500 else UsageError
        raise failure(
            f"{problem}{hint}" if problem else f"{url} answered {error.code}; is it cdi-monitor?"
        ) from None
    except OSError as error:
        reason = getattr(error, "reason", error)
        raise ConnectionError(f"no daemon answers at {url} ({reason}); start one, or give --url") from None
