"""What is refused before it reaches an endpoint."""

import os
from dataclasses import dataclass
from hmac import compare_digest
from ipaddress import ip_address
from typing import Self
from urllib.parse import urlsplit

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from slatewise.core.errors import InputError
from slatewise.data.live import ADMIN_KEY, KEY

LARGEST_BODY = 8 << 20
TOO_LARGE = f"The body is over {LARGEST_BODY >> 20} MiB. Send it in smaller batches."
SHORTEST_KEY = 16
PUBLIC = {"/", "/console.js", "/console.css", "/healthz", "/openapi.json"}  # which hold no one's data
FOR_CLIENTS = {"/v1/recommend", "/v1/rank", "/v1/similar", "/v1/events"}  # every other path takes the admin key


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


@dataclass(frozen=True, repr=False)
class Keys:
    client: str
    admin: str

    @classmethod
    def for_host(cls, host: str) -> Self | None:
        """From the environment. Only loopback can do without."""
        client, admin = (os.environ.get(name, "") for name in (KEY, ADMIN_KEY))
        if is_loopback(host) and not (client or admin):
            return None
        if client == admin or not all(len(key) >= SHORTEST_KEY and key.isascii() for key in (client, admin)):
            cause = "Keys come in pairs" if is_loopback(host) else f"Others can reach {host}, so it needs keys"
            raise InputError(
                f"{cause}. Set {KEY} and {ADMIN_KEY} to two different secrets of {SHORTEST_KEY} or more ASCII"
                " characters, such as from: openssl rand -hex 24"
            )
        return cls(client, admin)

    def refusal(self, path: str, authorization: str) -> JSONResponse | None:
        scheme, _, given = authorization.partition(" ")
        client, admin = (compare_digest(given.encode(), key.encode()) for key in (self.client, self.admin))
        if path in PUBLIC:
            return None
        if scheme.lower() != "bearer" or not (client or admin):
            return JSONResponse(
                {"detail": "Send a key, as Authorization: Bearer KEY."}, 401, {"WWW-Authenticate": "Bearer"}
            )
        return None if admin or path in FOR_CLIENTS else JSONResponse({"detail": "This needs the admin key."}, 403)


class Guard:
    """Checks keys, keeps out the web pages that a browser would let in, and bounds the body."""

    def __init__(self, app: ASGIApp, keys: Keys | None) -> None:
        self.app, self.keys = app, keys

    def _refusal(self, path: str, headers: Headers) -> JSONResponse | None:
        host = headers.get("host", "")
        try:
            foreign = "origin" in headers and urlsplit(headers["origin"]).netloc != host
            rebound = not self.keys and not is_loopback(urlsplit(f"//{host}").hostname)
            large = int(headers.get("content-length", 0)) > LARGEST_BODY
        except ValueError:
            return JSONResponse({"detail": "The Host, Origin or Content-Length header is malformed."}, 400)
        if foreign or (headers.get("sec-fetch-site") in ("cross-site", "same-site") and path not in PUBLIC):
            return JSONResponse({"detail": "Pages of another origin may not call this. Call it from your server."}, 403)
        if rebound:
            return JSONResponse({"detail": "This server is local. Address it as localhost or 127.0.0.1."}, 403)
        if self.keys and (refusal := self.keys.refusal(path, headers.get("authorization", ""))):
            return refusal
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

        refusal = self._refusal(scope["path"], Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, bounded, send)
