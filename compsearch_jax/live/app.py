"""The site over HTTP. `docs/serving.md` lists the routes."""

import asyncio
import logging
import random
import sqlite3
from collections.abc import Sequence
from concurrent.futures import Future
from http import HTTPStatus
from importlib import resources
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from compsearch_jax.files.shrinking import is_drawing
from compsearch_jax.live.limits import MOST_REQUEST_BYTES
from compsearch_jax.live.pictures import MEDIA_TYPES
from compsearch_jax.live.searches import Refusal
from compsearch_jax.live.shrunk_cache import ShrunkCache
from compsearch_jax.live.site import Site

_PAGE = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/keys.js": ("keys.js", "text/javascript"),
    "/pictures.js": ("pictures.js", "text/javascript"),
    "/layout.js": ("layout.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_ALWAYS = {"X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}
_FOR_DATA = _ALWAYS | {"Cache-Control": "no-store"}
_FOR_THE_PAGE = _ALWAYS | {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'",
}
# An SVG is a document when its address is opened, and only the sandbox then stops its scripts.
_FOR_PICTURES = _ALWAYS | {
    "Cache-Control": "max-age=86400",
    "Content-Security-Policy": (
        "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:"
    ),
}
_SAMPLE = 60
_log = logging.getLogger(__name__)

_Token = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{22,64}$")]


class _Start(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")
    mode: Literal["any", "shown"]
    visitor: _Token | None = None
    key: _Token | None = None


class _Act(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")
    revision: int
    action: Literal["closest", "found", "cant-tell", "undo", "give-up"]
    position: int | None = None
    seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None


def make_app(site: Site, hosts: Sequence[str]) -> FastAPI:
    """`hosts` are the names under which it answers; `*` is any."""
    app = FastAPI(
        openapi_url=None,
        max_body_size=MOST_REQUEST_BYTES,
        # Traces would carry visitors' addresses to whatever collector the machine has.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    cards, cache = [*site.cards.values()], ShrunkCache()

    @app.post("/api/searches/{token}")
    async def act(token: str, body: _Act) -> Response:
        done = site.act(token, body.revision, body.action, body.position, body.seconds)
        return await _reply(done)

    @app.post("/api/searches")
    async def start(body: _Start) -> Response:
        return await _reply(site.start(body.mode, body.visitor, body.key))

    @app.get("/api/searches/{token}")
    async def view(token: str) -> Response:
        return await _reply(site.view(token))

    @app.get("/api/status")
    async def status() -> Response:
        return await _reply(site.status())

    @app.get("/api/pictures")
    async def sample() -> Response:
        return _json({"pictures": random.sample(cards, min(len(cards), _SAMPLE))})

    @app.get("/pictures/{name}")
    async def picture(name: str) -> Response:
        found = site.files.get(name)
        if found is None or not (found.content or found.path.is_file()):
            return _json({"detail": "There is no such picture."}, HTTPStatus.NOT_FOUND)
        media_type = MEDIA_TYPES[found.path.suffix.lower()]
        if found.content:
            return Response(found.content, media_type=media_type, headers=_FOR_PICTURES)
        if is_drawing(found.path):
            return FileResponse(found.path, media_type=media_type, headers=_FOR_PICTURES)
        if shrunk := await cache.get(found.path):
            return Response(shrunk.content, media_type=shrunk.media_type, headers=_FOR_PICTURES)
        return _json({"detail": "The picture cannot be read."}, HTTPStatus.INTERNAL_SERVER_ERROR)

    @app.exception_handler(RequestValidationError)
    async def explain(request: Request, error: RequestValidationError) -> Response:
        causes = (f"{one['loc'][-1]}: {one['msg']}" for one in error.errors())
        detail = "; ".join(causes).encode(errors="replace").decode()
        return _json({"detail": detail}, HTTPStatus.UNPROCESSABLE_ENTITY)

    for route, (name, media_type) in _PAGE.items():
        _add_file(
            app, route, (resources.files(__package__) / "page" / name).read_bytes(), media_type
        )
    return app


def _add_file(app: FastAPI, route: str, content: bytes, media_type: str) -> None:
    @app.api_route(route, methods=["GET", "HEAD"])
    async def file() -> Response:
        return Response(content, media_type=media_type, headers=_FOR_THE_PAGE)


async def _reply(future: Future[Any]) -> Response:
    try:
        return _json(await asyncio.wrap_future(future))
    except Refusal as refusal:
        return _json({"detail": str(refusal)} | (refusal.view or {}), refusal.status)
    except sqlite3.Error as error:
        _log.error("The database failed: %s", error)
        return _json({"detail": "The server could not save that."}, HTTPStatus.SERVICE_UNAVAILABLE)


def _json(content: Any, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return JSONResponse(content, status, _FOR_DATA)
