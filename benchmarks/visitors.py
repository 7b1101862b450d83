"""`compsearch serve` on blank pictures, and simulated visitors who know their hidden features."""

import contextlib
import http.client
import json
import re
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import log_ndtr, softmax

COMMAND = str(Path(sys.executable).with_name("compsearch"))
DIM, SIGMA = 5, 0.11


@contextlib.contextmanager
def serving(folder: Path, count: int, *options: str) -> Iterator[int]:
    """Serve `count` pictures with the ids from 0, and give the port."""
    (folder / "blank.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"/>')
    rows = "".join(f"{number},blank.svg\n" for number in range(count))
    (folder / "items.csv").write_text(f"id,picture\n{rows}")
    command = [COMMAND, "serve", "items.csv", "--port", "0", *options]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield int(re.search(r":(\d+)/", server.stdout.readline())[1])
        finally:
            server.terminate()


class Visitor:
    """Thinks of a picture at random, and answers by the Probit model."""

    def __init__(self, port: int, hidden: np.ndarray, seed: object, think_s: float = 0) -> None:
        self._link = http.client.HTTPConnection("127.0.0.1", port)
        self._hidden, self._rng, self._think_s = hidden, np.random.default_rng(seed), think_s
        self._token, self._used = secrets.token_hex(16), 0.0
        self.waits: list[tuple[float, float]] = []
        """When each answer was sent, and how long its reply took."""

    def fetch(self, route: str, body: dict | None = None) -> bytes:
        if time.perf_counter() > self._used + 2:  # The server closes an idle connection.
            self._link.close()
        method, data = ("POST", json.dumps(body).encode()) if body else ("GET", None)
        self._link.request(method, route, data, {"Content-Type": "application/json"})
        reply = self._link.getresponse()
        data, self._used = reply.read(), time.perf_counter()
        if reply.status != 200:
            raise RuntimeError(f"{route}: {reply.status} {data}")
        return data

    def status(self) -> dict:
        return json.loads(self.fetch("/api/status"))

    def browse(self, until: float) -> None:
        while time.perf_counter() < until:
            self.search(until=until)

    def search(self, target: int | None = None, until: float = np.inf) -> int:
        """Return the number of screens."""
        target = self._rng.integers(len(self._hidden)) if target is None else target
        view = json.loads(self.fetch("/api/searches", {"mode": "any", "visitor": self._token}))
        while view["status"] == "open" and time.perf_counter() < until:
            ids = [int(option["id"]) for option in view["options"]]
            if target in ids:
                answer = {"action": "found", "position": ids.index(target)}
            else:
                answer = {"action": "closest", "position": self._choose(target, ids)}
            answer["revision"] = view["revision"]
            view = self._send(f"/api/searches/{view['search']}", answer)
        return view["answers"]

    def _send(self, route: str, answer: dict) -> dict:
        time.sleep(self._rng.exponential(self._think_s))
        began = time.perf_counter()
        view = json.loads(self.fetch(route, answer))
        self.waits.append((began, time.perf_counter() - began))
        return view

    def _choose(self, target: int, ids: list[int]) -> int:
        points = self._hidden[ids]
        squares = np.square(points - self._hidden[target]).sum(1)
        gaps = np.linalg.norm(points[:, None] - points, axis=2) + np.eye(len(ids))
        margins = (squares - squares[:, None]) / (2 * gaps)
        return int(self._rng.choice(len(ids), p=softmax(log_ndtr(margins / SIGMA).sum(1))))


class Participant(Visitor):
    """Answers the triplets of a study. When one has finished, the next takes the seat."""

    def browse(self, until: float) -> None:
        view = {"status": "finished"}
        while time.perf_counter() < until:
            if view["status"] == "finished":
                view = json.loads(self.fetch("/api/participants", {"id": secrets.token_hex(12)}))
            ids = [int(option["id"]) for option in view["options"]]
            position = self._choose(int(view["anchor"]["id"]), ids)
            answer = {"place": view["answers"], "position": position}
            view = self._send(f"/api/participants/{view['participant']}", answer)
