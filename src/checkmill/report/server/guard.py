"""Who may ask: whoever has the token, or with no token, a client on this machine that means this server."""

import base64
import hashlib
import hmac
import ipaddress
import re
from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from checkmill.report.rendering import security_policy

SHORTEST_TOKEN = 16

_HOST = re.compile(r"(?:\[([0-9a-fA-F:]+)\]|([^:]+))(?::[0-9]+)?")


def is_loopback(host: str) -> bool:
    """No name is looked up: whoever controls one can point it anywhere."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_exposure(host: str, token: str | None) -> None:
    if token is None and not is_loopback(host):
        raise ValueError(f"other machines could reach '{host}', so it needs a token; set CHECKMILL_TOKEN")
    if token is not None and not re.fullmatch(f"[!-~]{{{SHORTEST_TOKEN},}}", token):
        raise ValueError(f"the token must be {SHORTEST_TOKEN} or more ASCII characters, with no spaces")


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        # Digests are compared, so that the time taken does not tell the token's length either.
        self._digest = None if token is None else hashlib.sha256(token.encode()).digest()
        self._headers = {
            "Content-Security-Policy": f"{security_policy()}; frame-ancestors 'none'",
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "no-referrer",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Cache-Control": "no-store",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if self._digest is None:
            # A web page can point its own name at 127.0.0.1, and would then be allowed to read the answers.
            host = _HOST.fullmatch(headers.get("host", ""))
            if not host or not is_loopback(host[1] or host[2]):
                return JSONResponse({"error": "Without a token, this server answers only as localhost."}, 403)
        elif scope["path"] != "/healthz" and not hmac.compare_digest(
            hashlib.sha256(_offered(headers)).digest(), self._digest
        ):
            message = "Send the token as 'Authorization: Bearer TOKEN', or in a browser as the password."
            return JSONResponse({"error": message}, 401, {"WWW-Authenticate": 'Basic realm="Checkmill"'})
        if scope["method"] == "POST" and headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            return JSONResponse({"error": "Other sites' pages may not post to this server."}, 403)
        return None


def _offered(headers: Headers) -> bytes:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return credentials.strip().encode() if scheme.lower() == "bearer" else b""
