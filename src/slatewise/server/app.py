"""The endpoints. A worker answers on its event loop, and more load takes more workers."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Annotated, Any

import apsw
from fastapi import Body, FastAPI, Path, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import BaseModel

from slatewise.core.errors import InputError, findings
from slatewise.data.live import LONGEST_ID, Event, ItemChange, UserChange
from slatewise.funnel.feeds import Ask, Feed, Ranking, Similar
from slatewise.funnel.intake import check_no_paths
from slatewise.funnel.recommender import Kind
from slatewise.server import console
from slatewise.server.following import Current
from slatewise.server.guard import PUBLIC, Guard, Keys
from slatewise.server.metrics import Metrics, Timed
from slatewise.server.queues import Desk, Writer

Batch = Body(max_length=10_000)


class Refusal(BaseModel):
    """Nothing was recorded."""

    detail: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Refusal, "description": why}
    for status, why in {
        400: "A malformed body or header",
        401: "No key, or a wrong one",
        403: "Not with this key, or not from this origin",
        413: "Too large a body",
        415: "Not JSON",
        422: "A value that does not fit",
        503: "Overloaded, or the log cannot be written",
    }.items()
}


def application(current: Current, keys: Keys | None = None) -> FastAPI:
    writer, desk, metrics = Writer(current.model.journal), Desk(lambda: current.model), Metrics()
    current.model.watchers.append(metrics.watch)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        current.model.warm_up()
        tasks = [asyncio.create_task(job.run()) for job in (writer, desk, current)]
        yield  # which returns once the requests in hand have been answered
        for task in tasks:
            task.cancel()

    app = FastAPI(
        title="Slatewise",
        version=version("slatewise"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        responses=REFUSALS,
    )
    app.add_middleware(Guard, keys=keys)
    app.add_middleware(Timed, metrics=metrics)
    _add_lists(app, desk)
    _add_records(app, current, writer)
    _add_status(app, current, metrics)
    console.add_to(app, current)
    _explain_errors(app)
    _describe_keys(app.openapi())
    return app


def _add_lists(app: FastAPI, desk: Desk) -> None:
    @app.post("/v1/recommend")
    async def recommend(ask: Ask) -> Feed:
        """A user's feed, knowing every event that has been acknowledged."""
        return await desk.submit(ask)

    @app.post("/v1/rank")
    async def rank(ask: Ranking) -> Feed:
        """The caller's own items, in the order to show them to a user."""
        return await desk.submit(ask)

    @app.post("/v1/similar")
    async def similar(ask: Similar) -> Feed:
        """The items that go with one."""
        return await desk.submit(ask.ask())


def _add_records(app: FastAPI, current: Current, writer: Writer) -> None:
    async def record(kind: Kind, bodies: Sequence[Any]) -> int:
        return await writer.submit(current.model.entries(kind, bodies))

    @app.post("/v1/events")
    async def events(batch: Annotated[list[Event], Batch]) -> dict[str, int]:
        """Record events, all or none. The reply is sent once they are on disk."""
        accepted = await record("event", batch)
        return {"accepted": accepted, "duplicates": len(batch) - accepted}

    @app.put("/v1/items")
    async def items(batch: Annotated[list[ItemChange], Batch]) -> dict[str, int]:
        """Add items, change their attributes, or hide them."""
        check_no_paths(batch, current.model.past)
        return {"accepted": await record("item", batch)}

    @app.put("/v1/users")
    async def users(batch: Annotated[list[UserChange], Batch]) -> dict[str, int]:
        """Add users or change their attributes."""
        return {"accepted": await record("user", batch)}

    @app.delete("/v1/users/{user:path}")
    async def erase(user: Annotated[str, Path(min_length=1, max_length=LONGEST_ID)]) -> dict[str, str]:
        """Erase a user from the logs, from what every worker knows, and from the next model."""
        await asyncio.to_thread(current.model.erase, user)
        return {"erased": user}


def _add_status(app: FastAPI, current: Current, metrics: Metrics) -> None:
    @app.get("/v1/stats")
    async def stats() -> dict[str, Any]:
        return current.model.stats()

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok", "model": current.model.trained.version}

    @app.get("/metrics", response_class=PlainTextResponse)
    async def prometheus() -> bytes:
        return metrics.text(current.model)


def _describe_keys(schema: dict[str, Any]) -> None:
    """The guard checks them, ahead of FastAPI, so that no body is read for a caller who has none."""
    about = "Needed unless the server is on loopback with no keys set."
    schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer", "description": about}}
    for operations in (operations for path, operations in schema["paths"].items() if path not in PUBLIC):
        for operation in operations.values():
            operation["security"] = [{"key": []}, {}]


def _explain_errors(app: FastAPI) -> None:
    @app.exception_handler(InputError)
    async def bad_input(_: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, 422)

    @app.exception_handler(RequestValidationError)
    async def bad_body(request: Request, error: RequestValidationError) -> JSONResponse:
        if request.method != "DELETE" and "json" not in request.headers.get("content-type", ""):
            return JSONResponse({"detail": "Send a JSON body, with Content-Type: application/json."}, 415)
        return JSONResponse({"detail": f"{findings(error.errors())}."}, 422)

    @app.exception_handler(apsw.Error)
    async def unwritten(_: Request, error: apsw.Error) -> JSONResponse:
        return JSONResponse({"detail": f"The live log failed, and nothing was recorded: {error}. Retry."}, 503)
