"""Decides who may use the server, before a request's body is read."""

import contextlib
import ipaddress
import secrets
from collections.abc import Iterator
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .uploads import MAX_REQUEST_BYTES, TOO_MANY_BYTES

# The page's own files say nothing about the model. They need no token, so that the page can ask for one.
_SCRIPTS = ("page", "server", "parts", "choosing", "predicting", "teaching", "classes")
PAGE_FILES = {"/": "index.html", "/page.css": "page.css"} | {f"/{name}.js": f"{name}.js" for name in _SCRIPTS}

# Requests with a body that may wait or be at work, and their bytes. More are answered with 503.
_MOST_REQUESTS = 32
_MOST_BYTES = 2 * MAX_REQUEST_BYTES

_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")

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
    """Middleware that refuses other web sites, clients without the token, and requests past the limits."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app = app
        self.token = token
        self._admitted: list[int] = []  # The size of each body that is on its way through.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            request = Request(scope)
            self._check(request)
            with self._place_in_queue(request):
                await self.app(scope, _within_limit(receive), send_with_headers)
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            await response(scope, receive, send_with_headers)

    @contextlib.contextmanager
    def _place_in_queue(self, request: Request) -> Iterator[None]:
        if request.method != "POST":
            yield
            return
        is_of_unknown_size = "transfer-encoding" in request.headers
        size = MAX_REQUEST_BYTES if is_of_unknown_size else int(request.headers.get("content-length", 0))
        if size > MAX_REQUEST_BYTES:
            raise HTTPException(413, TOO_MANY_BYTES)
        if len(self._admitted) >= _MOST_REQUESTS or sum(self._admitted) + size > _MOST_BYTES:
            raise HTTPException(503, "The server is busy. Try again in a moment.", {"Retry-After": "2"})
        self._admitted.append(size)
        try:
            yield
        finally:
            self._admitted.remove(size)

    def _check(self, request: Request) -> None:
        host = request.headers.get("host", "")
        # Another site can make its own name lead to this address. Its requests then still carry that name.
        if self.token is None and not is_loopback(_name_in(host)):
            raise HTTPException(403, "Without a token, the server answers only to localhost and loopback addresses.")
        if self.token is None and _is_forwarded(request, host):
            raise HTTPException(403, "Behind a proxy, the server needs a token. Start it with FSCIL_TOKEN or --token.")
        is_for_page = request.method == "GET" and request.scope["path"] in (*PAGE_FILES, "/health")
        if _is_from_another_site(request, host) and not (is_for_page and "origin" not in request.headers):
            raise HTTPException(403, "Other web sites may not use this server.")
        if self.token is not None and not is_for_page and not _has_token(request, self.token):
            message = "Send the server's token, as the header Authorization: Bearer TOKEN."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


def _name_in(host: str) -> str:
    """Return a Host header's name or address without its port."""
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_forwarded(request: Request, host: str) -> bool:
    """A proxy on this machine makes every client look local. Where nginx adds no header, it speaks HTTP/1.0."""
    is_page_elsewhere = request.headers.get("sec-fetch-site") == "same-origin" and _has_other_origin(request, host)
    has_header = any(name in request.headers for name in _PROXY_HEADERS)
    return has_header or is_page_elsewhere or request.scope["http_version"] == "1.0"


def _is_from_another_site(request: Request, host: str) -> bool:
    """Browsers say where a request comes from in one of two headers. Other programs send neither."""
    site = request.headers.get("sec-fetch-site", "none")
    return _has_other_origin(request, host) if site == "none" else site != "same-origin"


def _has_other_origin(request: Request, host: str) -> bool:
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
