"""The routes of both sites. `docs/server-reference.md` lists them."""

import asyncio
import logging
import sqlite3
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from http import HTTPStatus
from importlib import resources
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from compsearch_jax.files.pictures import is_drawing
from compsearch_jax.live.items import MEDIA_TYPES, Picture
from compsearch_jax.live.limits import MOST_QUESTIONS, MOST_REQUEST_BYTES
from compsearch_jax.live.lost_pictures import LostPictures
from compsearch_jax.live.picture_files import ShrunkCache
from compsearch_jax.live.search.site import SearchSite
from compsearch_jax.live.site import Refusal
from compsearch_jax.live.study.participants import Link
from compsearch_jax.live.study.site import StudySite

_SHARED = "keys.js", "pictures.js", "requests.js", "page.css"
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
_MOST_ID_LENGTH = 128
_log = logging.getLogger(__name__)

Token = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{22,64}$")]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class _Start(_Body):
    mode: Literal["any", "shown"]
    visitor: Token | None = None
    key: Token | None = None


class _Act(_Body):
    revision: int
    action: Literal["closest", "found", "cant-tell", "undo", "give-up"]
    position: int | None = None
    seconds: Seconds | None = None


class _Join(_Body):
    id: str | None = None
    visitor: Token | None = None
    study: str = ""
    consent: str | None = None
    begin: bool = True


class _Answer(_Body):
    place: Annotated[int, Field(ge=0, le=MOST_QUESTIONS)]
    position: int
    seconds: Seconds | None = None
    stamp: str | None = None


def make_app(site: SearchSite | StudySite, hosts: Sequence[str]) -> FastAPI:
    """`hosts` are the names under which it answers; `*` is any."""
    app = FastAPI(
        openapi_url=None,
        max_body_size=MOST_REQUEST_BYTES,
        # Traces would carry visitors' addresses to whatever collector the machine has.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    if isinstance(site, SearchSite):
        _add_searches(app, site)
    else:
        _add_study(app, site)
    _add_pictures(app, site.files, site.lost)

    @app.get("/api/status")
    async def status() -> Response:
        return await _reply(site.status())

    @app.exception_handler(RequestValidationError)
    async def explain(request: Request, error: RequestValidationError) -> Response:
        causes = (f"{one['loc'][-1]}: {one['msg']}" for one in error.errors())
        detail = "; ".join(causes).encode(errors="replace").decode()
        return _as_json({"detail": detail}, HTTPStatus.UNPROCESSABLE_ENTITY)

    return app


def _add_searches(app: FastAPI, site: SearchSite) -> None:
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

    @app.get("/api/pictures")
    async def sample() -> Response:
        return _as_json(await asyncio.to_thread(site.sample))

    _add_page(app, "index.html", "page.js", "layout.js")


def _add_study(app: FastAPI, site: StudySite) -> None:
    @app.post("/api/participants/{token}")
    async def answer(token: str, body: _Answer) -> Response:
        return await _reply(site.answer(token, body.place, body.position, body.seconds, body.stamp))

    @app.post("/api/participants")
    async def join(body: _Join) -> Response:
        if fault := _fault(body):
            return _as_json({"detail": fault}, HTTPStatus.UNPROCESSABLE_ENTITY)
        # A placeholder that was never filled in would be the same in every study.
        link = Link(body.id, body.visitor, "" if "{" in body.study else body.study)
        return await _reply(site.join(link, body.begin, body.consent))

    @app.get("/api/study")
    async def study() -> Response:
        names = "task", "instructions", "consent", "consent_digest", "questions", "id_parameters"
        return _as_json({name: getattr(site.design, name) for name in names})

    _add_page(app, "study.html", "study.js", "study.css")


def _fault(body: _Join) -> str | None:
    if len(body.study) > _MOST_ID_LENGTH or not body.study.isprintable():
        return (
            f"The STUDY_ID in your link must be plain text of up to {_MOST_ID_LENGTH} characters."
        )
    if body.id is None:
        return None if body.visitor else "Either an id or a visitor is needed."
    if "{" in body.id:  # Such as {{%PROLIFIC_PID%}}, which everybody would share.
        return "Your link has a placeholder where your id should be. Open it from the study's page."
    if not (0 < len(body.id) <= _MOST_ID_LENGTH and body.id.isprintable()) or " " in body.id:
        return f"The id in your link must have 1 to {_MOST_ID_LENGTH} characters, and no spaces."
    return None


def _add_pictures(app: FastAPI, files: Mapping[str, Picture], lost: LostPictures) -> None:
    cache = ShrunkCache(lost.note_broken)

    @app.get("/pictures/{name}")
    async def picture(name: str) -> Response:
        found = files.get(name)
        if found is None or not (found.content or found.path.is_file()):
            if found is not None:
                await asyncio.to_thread(lost.note_gone, found.path)
            return _as_json({"detail": "There is no such picture."}, HTTPStatus.NOT_FOUND)
        media_type = MEDIA_TYPES[found.path.suffix.lower()]
        if found.content:
            return Response(found.content, media_type=media_type, headers=_FOR_PICTURES)
        if is_drawing(found.path):
            return FileResponse(found.path, media_type=media_type, headers=_FOR_PICTURES)
        if shrunk := await cache.get(found.path):
            return Response(shrunk.content, media_type=shrunk.media_type, headers=_FOR_PICTURES)
        return _as_json({"detail": "The picture cannot be read."}, HTTPStatus.INTERNAL_SERVER_ERROR)


def _add_page(app: FastAPI, html: str, *own: str) -> None:
    """These are files of `page/`."""
    _add_file(app, "/", html)
    for name in *own, *_SHARED:
        _add_file(app, f"/{name}", name)


def _add_file(app: FastAPI, route: str, name: str) -> None:
    content = (resources.files(__package__) / "page" / name).read_bytes()
    media_type = _PAGE_TYPES[name.rpartition(".")[2]]

    @app.api_route(route, methods=["GET", "HEAD"])
    async def file() -> Response:
        return Response(content, media_type=media_type, headers=_FOR_THE_PAGE)


async def _reply(future: Future[Any]) -> Response:
    try:
        return _as_json(await asyncio.wrap_future(future))
    except Refusal as refusal:
        return _as_json({"detail": str(refusal)} | (refusal.view or {}), refusal.status)
    except sqlite3.Error as error:
        _log.error("The database failed: %s", error)
        return _as_json(
            {"detail": "The server could not save that."}, HTTPStatus.SERVICE_UNAVAILABLE
        )


def _as_json(content: Any, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return JSONResponse(content, status, _FOR_DATA)
