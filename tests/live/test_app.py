"""The rules of a search, over HTTP."""

import concurrent.futures
import contextlib
import sqlite3
import time
import types

import pytest

from compsearch_jax.live import limits
from compsearch_jax.live.search import visitors

VISITOR, KEY = "v" * 22, "k" * 22


def ids(search):
    return [option["id"] for option in search["options"]]


def rows(database, query):
    with contextlib.closing(sqlite3.connect(database)) as db:
        return db.execute(query).fetchall()


@pytest.fixture
def later(monkeypatch):
    def later(seconds):
        now = time.time() + seconds
        monkeypatch.setattr(visitors, "time", types.SimpleNamespace(time=lambda: now))

    return later


def test_a_search_pages_through_all_pictures_and_back(client, compilations):
    screens = [client.start()]
    while screens[-1]["options"]:
        screens.append(client.act(screens[-1], ["closest", "cant-tell"][len(screens) % 2]))
    assert sorted(label for screen in screens for label in ids(screen)) == sorted(
        f"p{number}" for number in range(30)
    )
    search = screens.pop()
    assert "Every picture has been shown" in client.act(search, status=422)["detail"]
    while screens:
        search, before = client.act(search, "undo"), screens.pop()
        assert (search["options"], search["answers"]) == (before["options"], before["answers"])
    assert "no answer to undo" in client.act(search, "undo", status=422)["detail"]
    assert compilations == []


def test_a_finished_search_takes_only_undo(client):
    search = client.act(client.start())
    found = client.act(search, "found", 2)
    assert (found["status"], found["target"], found["answers"]) == (
        "found",
        search["options"][2],
        2,
    )
    assert client.act(found, status=409)["detail"] == "The search has finished."
    again = client.act(found, "undo")
    assert (again["status"], again["target"], again["options"]) == ("open", None, search["options"])
    client.act(client.act(again, "give-up"), "undo", status=409)


def test_the_target_that_is_shown_cannot_be_mistaken_or_passed(client):
    search = client.start("shown")
    target = search["target"]
    while target not in search["options"]:
        assert "not quite it" in client.act(search, "found", status=422)["detail"]
        search = client.act(search)
    position = search["options"].index(target)
    for action in "closest", "found", "cant-tell":
        assert "Look again" in client.act(search, action, 1 - min(position, 1), 422)["detail"]
    found = client.act(search, "closest", position)
    assert (found["status"], client.act(found, "undo")["target"]) == ("found", target)
    assert search["answers"] > 0


def test_a_request_that_is_sent_again_counts_once(client, database):
    search = client.start(visitor=VISITOR, key=KEY)
    assert client.start(visitor=VISITOR, key=KEY) == search
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        first, *others = pool.map(lambda _: client.act(search, position=1), range(8))
    assert others == [first] * 7
    assert client.act(search, position=2, status=409) == first | {
        "detail": "The search has moved on."
    }
    undone = client.act(first, "undo")
    assert client.act(first, "undo") == undone
    client.act(search, position=1, status=409)
    assert rows(database, "SELECT search, position, undone FROM answers") == [(1, 1, 1)]


def test_visitors_at_once_get_what_each_would_get_alone(client):
    def walk(position):
        search, course = client.start(), []
        for _ in range(4):
            course.append(sorted(ids(search)))
            search = client.act(search, position=ids(search).index(course[-1][position % 4]))
        return course

    with concurrent.futures.ThreadPoolExecutor(12) as pool:
        together = list(pool.map(walk, range(12)))
    assert together == [walk(position) for position in range(4)] * 3
    assert together[0] != together[1]


def test_the_options_come_in_a_random_order(client):
    firsts = [ids(client.start()) for _ in range(40)]
    assert {first[0] for first in firsts} == set(firsts[0])  # This fails once in 25,000 seeds.


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"position": 4}, "from 0 to 3"),
        ({"position": -1}, "from 0 to 3"),
        ({"position": None}, "from 0 to 3"),
        ({"position": True}, "position: Input should be a valid integer"),
        ({"action": "best"}, "action: Input should be 'closest'"),
        ({"seconds": -1}, "seconds: Input should be greater than or equal to 0"),
        ({"other": 1}, "other: Extra inputs"),
    ],
)
def test_a_wrong_request_changes_nothing(client, body, cause):
    search = client.start()
    body = {"revision": 0, "action": "closest", "position": 0} | body
    assert cause in client.call(f"/api/searches/{search['search']}", body, 422)["detail"]
    assert client.view(search) == search


def test_what_another_site_could_send_is_refused(client):
    assert client.get("/", headers={"Host": "example.org"}).status_code == 400
    for headers in {"Content-Type": "text/plain"}, {}:
        reply = client.post("/api/searches", content='{"mode": "any"}', headers=headers)
        assert reply.status_code == 422
    padded = b'{"mode": "any"}' + b" " * limits.MOST_REQUEST_BYTES
    for content in padded, iter([padded]):
        reply = client.post(
            "/api/searches", content=content, headers={"Content-Type": "application/json"}
        )
        assert reply.status_code == 413


def test_only_listed_pictures_are_served(client, pictures):
    card = client.call("/api/pictures")["pictures"][0]
    picture = next(one for one in pictures if one.id == card["id"])
    reply = client.get(card["url"])
    assert (reply.content, reply.headers["Content-Type"]) == (
        picture.path.read_bytes(),
        "image/svg+xml",
    )
    for route in "0.svg", "31.svg", "site.sqlite", "..%2Fsite.sqlite", "1":
        assert client.get(f"/pictures/{route}").status_code == 404
    picture.path.unlink()
    assert client.get(card["url"]).status_code == 404


def test_nothing_about_the_visitor_is_stored_and_no_strategy_is_told(serving, database):
    with serving() as client:
        client.headers["User-Agent"] = "a-rare-browser"
        search = client.act(client.start("shown", visitor=VISITOR, key=KEY), "give-up")
        assert "gamma" not in str([search, client.call("/api/status")])
    stored = database.read_bytes()
    assert b"gamma-ckl" in stored
    for secret in (
        VISITOR,
        KEY,
        search["search"],
        "127.0.0.1",
        "a-rare-browser",
        str(database.parent),
    ):
        assert secret.encode() not in stored
    database.unlink()
    with serving() as client:
        client.view(search, status=404)
        assert client.start("shown", visitor=VISITOR, key=KEY)["search"] != search["search"]


def test_open_searches_are_limited(client, monkeypatch, later):
    own = [client.start(visitor=VISITOR) for _ in range(limits.MOST_OPEN_A_VISITOR + 1)]
    client.view(own[0], status=404)
    monkeypatch.setattr(limits, "MOST_OPEN", limits.MOST_OPEN_A_VISITOR)
    assert "Too many" in client.start(status=429)["detail"]
    later(limits.CROWDED_EXPIRY_S + 1)
    client.act(own[1])
    client.start()
    client.view(own[2], status=404)
    client.view(own[3])
    later(limits.EXPIRY_S + 1)
    client.view(own[3], status=404)
    client.view(own[1])


def test_answers_are_limited_and_timed(client, monkeypatch, later, database):
    monkeypatch.setattr(limits, "MOST_ANSWERS", 1)
    later(0)
    search = client.start()
    later(50)
    search = client.act(client.act(search), "undo")
    assert "at most 1 answers" in client.act(search, status=422)["detail"]
    ((seconds,),) = rows(database, "SELECT seconds FROM answers")
    assert 50 <= seconds < 50 + 60


def test_the_pages_time_counts_up_to_the_servers(client, later, database):
    later(0)
    search = client.start()
    for step, seconds in enumerate([2, 1.5, 1e9], 1):
        later(100 * step)
        body = {"revision": search["revision"], "action": "cant-tell", "seconds": seconds}
        search = client.call(f"/api/searches/{search['search']}", body)
    stored = [seconds for (seconds,) in rows(database, "SELECT seconds FROM answers")]
    assert stored == [2, 1.5, pytest.approx(130, abs=30)]


def test_an_answer_that_cannot_be_saved_is_not_acknowledged(client):
    twin, search = client.start(), client.start()
    position = ids(search).index(ids(twin)[0])
    failure = "CREATE TEMP TRIGGER full AFTER UPDATE ON searches BEGIN SELECT RAISE(FAIL, ''); END"
    client.site._db.execute(failure)
    client.act(search, position=(position + 1) % 4, status=503)
    client.site._db.execute("DROP TRIGGER full")
    assert client.view(search) == search
    assert set(ids(client.act(search, position=position))) == set(ids(client.act(twin)))
