"""Searches over HTTP. `docs/serving.md` lists the routes."""

import random
from collections.abc import Sequence
from typing import Literal

from fastapi import FastAPI, Response
from pydantic import BaseModel, ConfigDict

from compsearch_jax.live.search.site import Site
from compsearch_jax.live.web import Seconds, Token, as_json, base_app, reply

_PAGE = {"/": "index.html", "/page.js": "page.js", "/layout.js": "layout.js"}
_SAMPLE = 60


class _Start(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")
    mode: Literal["any", "shown"]
    visitor: Token | None = None
    key: Token | None = None


class _Act(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")
    revision: int
    action: Literal["closest", "found", "cant-tell", "undo", "give-up"]
    position: int | None = None
    seconds: Seconds | None = None


def make_app(site: Site, hosts: Sequence[str]) -> FastAPI:
    """`hosts` are the names under which it answers; `*` is any."""
    app, cards = base_app(site.files, hosts, _PAGE), [*site.cards.values()]

    @app.post("/api/searches/{token}")
    async def act(token: str, body: _Act) -> Response:
        done = site.act(token, body.revision, body.action, body.position, body.seconds)
        return await reply(done)

    @app.post("/api/searches")
    async def start(body: _Start) -> Response:
        return await reply(site.start(body.mode, body.visitor, body.key))

    @app.get("/api/searches/{token}")
    async def view(token: str) -> Response:
        return await reply(site.view(token))

    @app.get("/api/status")
    async def status() -> Response:
        return await reply(site.status())

    @app.get("/api/pictures")
    async def sample() -> Response:
        return as_json({"pictures": random.sample(cards, min(len(cards), _SAMPLE))})

    return app
