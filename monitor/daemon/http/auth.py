"""Who may talk to the daemon."""

import base64
import contextlib
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

PROBES = ("/healthz", "/readyz")

_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def is_loopback(host: str | None) -> bool:
    """Whether a host name or an address can only mean this machine."""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host or "").is_loopback
    return host == "localhost"


def _offered_token(authorization: str) -> bytes:
    """A bearer token, or the password of basic authentication, which is what a browser can ask for."""
    scheme, _, credential = authorization.partition(" ")
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(credential).partition(b":")[2]
    return credential.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _host_name(authority: str) -> str | None:
    with contextlib.suppress(ValueError):
        return urlsplit(f"//{authority}").hostname
    return None


class Guard:
    """ASGI middleware that checks the origin, the token and the host name. The health probes are exempt."""

    def __init__(self, app: ASGIApp, token: str | None, public_url: str | None) -> None:
        self._app = app
        self._token = token
        self._public = urlsplit(public_url) if public_url else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Refuse the request or pass it on. Either way, the response gets the security headers."""

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = None if scope["path"] in PROBES else self._refusal(Headers(scope=scope))
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refusal(self, headers: Headers) -> Response | None:
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        ours = {host, self._public.netloc} if self._public else {host}
        if origin is not None and origin.partition("://")[2] not in ours:
            return JSONResponse({"error": "requests from another origin are refused"}, 403)
        if self._token:
            if hmac.compare_digest(_offered_token(headers.get("authorization", "")), self._token.encode()):
                return None
            challenge = {"WWW-Authenticate": 'Basic realm="cdi-monitor"'}
            return JSONResponse(
                {"error": "send the token, as a bearer token or as the password"}, 401, challenge
            )
        # A page can point a name of its own at 127.0.0.1, and would then count as the same origin.
        name = _host_name(host)
        if is_loopback(name) or (self._public and name == self._public.hostname):
            return None
        return JSONResponse({"error": "unknown host name; give it as public_url, or set a token"}, 403)
