"""Decides who may use the server, before a request's body is read."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .uploads import MAX_REQUEST_BYTES, TOO_MANY_BYTES

# The page's own files say nothing about the model. They need no token, so that the page can ask for one.
PAGE_FILES = {"/": "index.html", "/page.js": "page.js", "/page.css": "page.css"}

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    """Middleware that refuses other web sites, clients without the token, and requests past the limit on size."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app = app
        self.token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            self._check(Request(scope))
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            await response(scope, receive, send_with_headers)
            return
        await self.app(scope, _within_limit(receive), send_with_headers)

    def _check(self, request: Request) -> None:
        host = request.headers.get("host", "")
        # Another site can make its own name lead to this address. Its requests then still carry that name.
        if self.token is None and not is_loopback(_name_in(host)):
            raise HTTPException(403, "Without a token, the server answers only to localhost and loopback addresses.")
        is_for_page = request.method == "GET" and request.scope["path"] in PAGE_FILES
        if _is_from_another_site(request, host) and not (is_for_page and "origin" not in request.headers):
            raise HTTPException(403, "Other web sites may not use this server.")
        if self.token is not None and not is_for_page and not _has_token(request, self.token):
            message = "Send the server's token, as the header Authorization: Bearer TOKEN."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            raise HTTPException(413, TOO_MANY_BYTES)


def _name_in(host: str) -> str:
    """Return a Host header's name or address without its port."""
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_from_another_site(request: Request, host: str) -> bool:
    """Browsers say where a request comes from in one of two headers. Other programs send neither."""
    if request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        return True
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != host.lower()


def _has_token(request: Request, token: str) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode(), token.encode())


def _within_limit(receive: Receive) -> Receive:
    """Count a body's bytes as they come, since a request needn't declare its length."""
    received = 0

    async def counting_receive() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > MAX_REQUEST_BYTES:
            raise HTTPException(413, TOO_MANY_BYTES)
        return message

    return counting_receive
