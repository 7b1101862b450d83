"""What a participant of a study does, over HTTP."""

import io
from pathlib import Path

import numpy as np

from compsearch_jax.live import database as storage
from compsearch_jax.live.items import Picture
from compsearch_jax.live.study import record

WORDS = [Picture(f"w{number}", f"w{number}", Path("w.txt"), is_word=True) for number in range(12)]
ID = "5f3a9c0de4b0a1b2c3d4e5f6"


def post(client, route, status=200, **body):
    reply = client.post(f"/api/participants{route}", json=body)
    assert reply.status_code == status, reply.text
    return reply.json()


def answer(client, view, position, status=200, **more):
    body = {"place": view["answers"], "position": position} | more
    return post(client, f"/{view['participant']}", status, **body)


def on_a_line(view):
    """The right answer if the words lie on a line, at the squares of their numbers."""
    places = np.array([int(option["id"][1:]) for option in view["options"]]) ** 2
    if view["anchor"]:
        return int(abs(places - int(view["anchor"]["id"][1:]) ** 2).argmin())
    return int(abs(places - np.median(places)).argmax())


def take_part(client, label, choose=on_a_line, **more):
    """The last view, and a row for each click."""
    view, clicks = post(client, "", id=label, **more), []
    while view["status"] == "open":
        shown = [card["id"] for card in (view["anchor"], *view["options"]) if card]
        clicks.append([*shown, view["options"][position := choose(view)]["id"]])
        view = answer(client, view, position, seconds=0.0)
    return view, clicks


def exported(database, task="triplet"):
    with storage.reading(database) as db:
        record.export(db, task, text := io.BytesIO())
    return text.getvalue().decode()
