import contextlib
import socket
import threading

import httpx
import numpy as np
import pytest
import uvicorn
from participants import WORDS
from reference import uniform_items

import compsearch_jax as cs
from compsearch_jax.live.items import Picture
from compsearch_jax.live.routes import make_app
from compsearch_jax.live.search.settings import Settings
from compsearch_jax.live.search.site import SearchSite
from compsearch_jax.live.study.design import Design
from compsearch_jax.live.study.site import StudySite

COUNT = 30


class Client(httpx.Client):
    """A visitor's requests, each of which checks its status."""

    def call(self, route, body=None, status=200):
        reply = self.post(route, json=body) if body else self.get(route)
        assert reply.status_code == status, reply.text
        return reply.json()

    def start(self, mode="any", status=200, **more):
        return self.call("/api/searches", {"mode": mode} | more, status)

    def view(self, search, status=200):
        return self.call(f"/api/searches/{search['search']}", None, status)

    def act(self, search, action="closest", position=0, status=200):
        body = {"revision": search["revision"], "action": action, "position": position}
        return self.call(f"/api/searches/{search['search']}", body, status)


@pytest.fixture
def database(tmp_path):
    return tmp_path / "site.sqlite"


@pytest.fixture
def pictures(tmp_path):
    paths = [tmp_path / f"{number}.svg" for number in range(COUNT + 2)]
    for path in paths:
        path.write_text(f"<svg><!-- {path.stem} --></svg>")
    return [Picture(f"p{path.stem}", f"picture {path.stem}", path) for path in paths]


@pytest.fixture
def features():
    ids = np.array([f"p{number}" for number in range(COUNT)], np.dtypes.StringDType())
    return cs.Embedding(ids=ids, points=uniform_items(COUNT, 3), model=cs.Probit(0.1))


@pytest.fixture
def running():
    """Run an app under uvicorn in a thread, and give a client of it."""

    @contextlib.contextmanager
    def running(app):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            server = uvicorn.Server(uvicorn.Config(app, log_config=None))
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            try:
                with Client(base_url=address, trust_env=False, timeout=60) as client:
                    yield client
            finally:
                server.should_exit = True
                thread.join()

    return running


@pytest.fixture
def serving(database, pictures, features, running):
    """Run a site. All have the same shapes, and so compile once."""

    @contextlib.contextmanager
    def serving(shown=pictures[:COUNT], **changes):
        settings = {"given": features, "strategies": ["gamma-ckl"], "learns": False} | changes
        with (
            SearchSite(database, Settings(pictures=shown, **settings)) as site,
            running(make_app(site, ["127.0.0.1"])) as client,
        ):
            client.site = site
            yield client

    return serving


@pytest.fixture
def study(database, running):
    @contextlib.contextmanager
    def study(**changes):
        usual = {"pictures": WORDS, "task": "triplet", "questions": 20, "repeats": 3, "checks": 2}
        design = Design(**usual | {"random_share": 1.0} | changes)
        with StudySite(database, design) as site, running(make_app(site, ["127.0.0.1"])) as client:
            client.site = site
            yield client

    return study


@pytest.fixture
def client(serving):
    with serving() as client:
        yield client
