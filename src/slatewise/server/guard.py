"""What is refused before it reaches an endpoint."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LARGEST_BODY = 8 << 20
TOO_LARGE = f"The body is over {LARGEST_BODY >> 20} MiB. Send it in smaller batches."


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


class Guard:
    """Keeps web pages out, which a browser on this machine would otherwise let in, and bounds the body."""

    def __init__(self, app: ASGIApp, local: bool) -> None:
        self.app, self.local = app, local

    def _refusal(self, headers: Headers) -> JSONResponse | None:
        host = headers.get("host", "")
        try:
            foreign = "origin" in headers and urlsplit(headers["origin"]).netloc != host
            rebound = self.local and not is_loopback(urlsplit(f"//{host}").hostname)
            large = int(headers.get("content-length", 0)) > LARGEST_BODY
        except ValueError:
            return JSONResponse({"detail": "The Host, Origin or Content-Length header is malformed."}, 400)
        if foreign:
            return JSONResponse({"detail": "Pages of another origin may not call this. Call it from your server."}, 403)
        if rebound:
            return JSONResponse({"detail": "This server is local. Address it as localhost or 127.0.0.1."}, 403)
        return JSONResponse({"detail": TOO_LARGE}, 413) if large else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def bounded() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > LARGEST_BODY:
                raise HTTPException(413, TOO_LARGE)
            return message

        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, bounded, send)
