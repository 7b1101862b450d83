"""A study over HTTP. `docs/collecting.md` lists the routes."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Annotated

from fastapi import FastAPI, Response
from pydantic import BaseModel, ConfigDict, Field

from compsearch_jax.live.limits import MOST_QUESTIONS
from compsearch_jax.live.study.site import StudySite
from compsearch_jax.live.web import Seconds, Token, as_json, base_app, reply

_PAGE = {"/": "study.html", "/study.js": "study.js", "/study.css": "study.css"}
_MOST_ID_LENGTH = 128


class _Join(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")
    id: str | None = None
    visitor: Token | None = None
    begin: bool = True


class _Answer(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")
    place: Annotated[int, Field(ge=0, le=MOST_QUESTIONS)]
    position: int
    seconds: Seconds | None = None


def make_app(site: StudySite, hosts: Sequence[str]) -> FastAPI:
    """`hosts` are the names under which it answers; `*` is any."""
    app, design = base_app(site.files, hosts, _PAGE), site.design

    @app.post("/api/participants/{token}")
    async def answer(token: str, body: _Answer) -> Response:
        return await reply(site.answer(token, body.place, body.position, body.seconds))

    @app.post("/api/participants")
    async def join(body: _Join) -> Response:
        if fault := _fault(body):
            return as_json({"detail": fault}, HTTPStatus.UNPROCESSABLE_ENTITY)
        return await reply(site.join(body.id, body.visitor, body.begin))

    @app.get("/api/study")
    async def study() -> Response:
        names = "task", "instructions", "questions", "id_parameters"
        return as_json({name: getattr(design, name) for name in names})

    @app.get("/api/status")
    async def status() -> Response:
        return await reply(site.status())

    return app


def _fault(body: _Join) -> str | None:
    if body.id is None:
        return None if body.visitor else "Either an id or a visitor is needed."
    if "{" in body.id:  # Such as {{%PROLIFIC_PID%}}, which everybody would share.
        return "Your link has a placeholder where your id should be. Open it from the study's page."
    if not (0 < len(body.id) <= _MOST_ID_LENGTH and body.id.isprintable()) or " " in body.id:
        return f"The id in your link must have 1 to {_MOST_ID_LENGTH} characters, and no spaces."
    return None
