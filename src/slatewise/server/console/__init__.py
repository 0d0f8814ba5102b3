"""The console: three static files, and the endpoints that only they call."""

import asyncio
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Response
from starlette.routing import Route

from slatewise.experiments.analysis import experiment
from slatewise.funnel.feeds import Supposing
from slatewise.server.console import views
from slatewise.server.following import Current

FILES = {
    "/": ("index.html", "html"),
    "/console.js": ("console.js", "javascript"),
    "/console.css": ("console.css", "css"),
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data: http: https:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


def add_to(app: FastAPI, current: Current) -> None:
    for path, (name, kind) in FILES.items():
        content = files(__name__).joinpath(name).read_bytes()
        app.router.routes.append(Route(path, Response(content, 200, HEADERS, f"text/{kind}"), methods=["GET"]))
    one_at_a_time = asyncio.Lock()

    @app.post("/v1/console/page")
    async def page(ask: Supposing) -> dict[str, Any]:
        """For the console: a feed after some trial clicks. Neither they nor the page are recorded."""
        return views.page(current.model, ask)

    @app.get("/v1/console/model")
    async def model() -> dict[str, Any]:
        """For the console: versions, bandits, and some users to try."""
        return views.overview(current.model, current.root)

    @app.get("/v1/console/experiment")
    async def results() -> dict[str, Any] | None:
        """For the console: the results so far of any experiment."""
        async with one_at_a_time:
            return await asyncio.to_thread(experiment, current.model) if current.model.arms.shares else None
