"""Who may ask: no other site's page, and off this machine only those who have the token."""

import base64
import secrets
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, QueryParams
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from stream_mc.messages.web import is_loopback


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(scope) or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        """Without a token, a site could reach loopback by giving its own name that address."""
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if origin is not None and origin.lower().partition("://")[2] != host:
            return JSONResponse({"detail": "another site's page may not ask"}, 403)
        if self._token is None:
            with suppress(ValueError):
                if is_loopback(urlsplit(f"//{host}").hostname):
                    return None
            return JSONResponse({"detail": "without a token, ask for localhost"}, 421)
        given = _credential(headers, QueryParams(scope["query_string"]))
        if scope["path"] == "/health" or secrets.compare_digest(given, self._token.encode()):
            return None
        challenge = {"WWW-Authenticate": 'Basic realm="stream_mc", charset="UTF-8"'}
        return JSONResponse({"detail": "give the token"}, 401, challenge)


def _credential(headers: Headers, query: QueryParams) -> bytes:
    """Browsers send it as a password, InfluxDB's clients as `Token` or `p`, others as `Bearer`."""
    scheme, _, given = headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() != b"basic":
        return given or query.get("p", "").encode()
    with suppress(ValueError):
        return base64.b64decode(given).partition(b":")[2]
    return b""
