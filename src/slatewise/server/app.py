"""The endpoints. Each runs on the event loop: a worker is one thread, and more load takes more workers."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Annotated, Any

import apsw
from fastapi import Body, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from slatewise.core.errors import InputError, findings
from slatewise.data.live import Event, ItemChange, UserChange
from slatewise.funnel.feeds import Ask, Feed
from slatewise.funnel.recommender import Kind, Recommender
from slatewise.server.guard import Guard
from slatewise.server.writer import Writer

Batch = Body(max_length=10_000)


def application(model: Recommender, local: bool = True) -> FastAPI:
    writer = Writer(model.journal)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        model.warm_up()
        writing = asyncio.create_task(writer.run())
        yield
        writer.close()
        await writing

    app = FastAPI(title="Slatewise", version=version("slatewise"), lifespan=lifespan, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, local=local)
    _explain_errors(app)

    async def record(kind: Kind, bodies: Sequence[Any]) -> int:
        return await writer.write(model.entries(kind, bodies))

    @app.post("/v1/recommend")
    async def recommend(ask: Ask) -> Feed:
        """A user's feed, knowing every event that has been acknowledged."""
        return model.answer([ask])[0]

    @app.post("/v1/events")
    async def events(batch: Annotated[list[Event], Batch]) -> dict[str, int]:
        """Record events, all or none. The reply is sent once they are on disk."""
        accepted = await record("event", batch)
        return {"accepted": accepted, "duplicates": len(batch) - accepted}

    @app.put("/v1/items")
    async def items(batch: Annotated[list[ItemChange], Batch]) -> dict[str, int]:
        """Add items, change their attributes, or hide them."""
        return {"accepted": await record("item", batch)}

    @app.put("/v1/users")
    async def users(batch: Annotated[list[UserChange], Batch]) -> dict[str, int]:
        """Add users or change their attributes."""
        return {"accepted": await record("user", batch)}

    @app.get("/v1/stats")
    async def stats() -> dict[str, Any]:
        return model.stats()

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok", "model": model.trained.version}

    return app


def _explain_errors(app: FastAPI) -> None:
    @app.exception_handler(InputError)
    async def bad_input(_: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422)

    @app.exception_handler(RequestValidationError)
    async def bad_body(request: Request, error: RequestValidationError) -> JSONResponse:
        if "json" not in request.headers.get("content-type", ""):
            return JSONResponse({"detail": "Send a JSON body, with Content-Type: application/json."}, 415)
        return JSONResponse({"detail": f"{findings(error.errors())}."}, 422)

    @app.exception_handler(apsw.Error)
    async def unwritten(_: Request, error: apsw.Error) -> JSONResponse:
        return JSONResponse({"detail": f"The live log failed, and nothing was recorded: {error}. Retry."}, 503)
