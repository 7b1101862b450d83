"""What searches and studies share over HTTP: the page's files, the pictures, and replies."""

import asyncio
import logging
import sqlite3
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from http import HTTPStatus
from importlib import resources
from typing import Annotated, Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, JSONResponse
from pydantic import Field

from compsearch_jax.files.shrinking import is_drawing
from compsearch_jax.live.items import MEDIA_TYPES, Picture
from compsearch_jax.live.limits import MOST_REQUEST_BYTES
from compsearch_jax.live.picture_files import ShrunkCache
from compsearch_jax.live.site import Refusal

_SHARED = {f"/{name}": name for name in ("keys.js", "pictures.js", "requests.js", "page.css")}
_PAGE_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css"}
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
_log = logging.getLogger(__name__)

Token = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{22,64}$")]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def base_app(
    files: Mapping[str, Picture], hosts: Sequence[str], page: Mapping[str, str]
) -> FastAPI:
    """It serves the pictures in `files`, and for each route in `page` that file of `page/`."""
    app = FastAPI(
        openapi_url=None,
        max_body_size=MOST_REQUEST_BYTES,
        # Traces would carry visitors' addresses to whatever collector the machine has.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    cache = ShrunkCache()

    @app.get("/pictures/{name}")
    async def picture(name: str) -> Response:
        found = files.get(name)
        if found is None or not (found.content or found.path.is_file()):
            return as_json({"detail": "There is no such picture."}, HTTPStatus.NOT_FOUND)
        media_type = MEDIA_TYPES[found.path.suffix.lower()]
        if found.content:
            return Response(found.content, media_type=media_type, headers=_FOR_PICTURES)
        if is_drawing(found.path):
            return FileResponse(found.path, media_type=media_type, headers=_FOR_PICTURES)
        if shrunk := await cache.get(found.path):
            return Response(shrunk.content, media_type=shrunk.media_type, headers=_FOR_PICTURES)
        return as_json({"detail": "The picture cannot be read."}, HTTPStatus.INTERNAL_SERVER_ERROR)

    @app.exception_handler(RequestValidationError)
    async def explain(request: Request, error: RequestValidationError) -> Response:
        causes = (f"{one['loc'][-1]}: {one['msg']}" for one in error.errors())
        detail = "; ".join(causes).encode(errors="replace").decode()
        return as_json({"detail": detail}, HTTPStatus.UNPROCESSABLE_ENTITY)

    for route, name in {**page, **_SHARED}.items():
        content = (resources.files(__package__) / "page" / name).read_bytes()
        _add_file(app, route, content, _PAGE_TYPES[name.rpartition(".")[2]])
    return app


def _add_file(app: FastAPI, route: str, content: bytes, media_type: str) -> None:
    @app.api_route(route, methods=["GET", "HEAD"])
    async def file() -> Response:
        return Response(content, media_type=media_type, headers=_FOR_THE_PAGE)


async def reply(future: Future[Any]) -> Response:
    try:
        return as_json(await asyncio.wrap_future(future))
    except Refusal as refusal:
        return as_json({"detail": str(refusal)} | (refusal.view or {}), refusal.status)
    except sqlite3.Error as error:
        _log.error("The database failed: %s", error)
        return as_json(
            {"detail": "The server could not save that."}, HTTPStatus.SERVICE_UNAVAILABLE
        )


def as_json(content: Any, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return JSONResponse(content, status, _FOR_DATA)
