"""Files that go, or break, while a site runs."""

import csv
import io

import pytest
from marks import slow_except
from PIL import Image

from compsearch_jax.live import database as storage
from compsearch_jax.live.items import Picture
from compsearch_jax.live.limits import STRATEGIES
from compsearch_jax.live.search import record

ALL = {f"p{number}" for number in range(30)}


@pytest.fixture
def remove(pictures):
    """Take files away by their ids, and return what puts them back."""

    def remove(*ids):
        contents = {one.path: one.path.read_bytes() for one in pictures if one.id in ids}
        for path in contents:
            path.unlink()
        return lambda: [path.write_bytes(content) for path, content in contents.items()]

    return remove


def ids(view):
    return [option["id"] for option in view["options"]]


def to_the_end(client, search):
    """All that the search goes on to show."""
    shown = []
    while search["options"]:
        shown += ids(search)
        search = client.act(search)
    return sorted(shown)


@pytest.mark.parametrize("strategy", slow_except([*STRATEGIES], "gamma-ckl"))
def test_a_deleted_file_is_named_once_and_left_out_until_it_is_back(
    serving, remove, caplog, strategy
):
    with serving(strategies=[strategy]) as client:
        running = client.start()
        gone = min(ALL - {*ids(running)})
        put_back = remove(gone)
        for search in running, client.start():
            assert to_the_end(client, search) == sorted(ALL - {gone})
        gallery = client.call("/api/pictures")
        assert ({one["id"] for one in gallery["pictures"]}, gallery["count"]) == (ALL - {gone}, 29)
        put_back()
        assert to_the_end(client, client.start()) == sorted(ALL)
    assert [f"/{gone[1:]}.svg' is gone" in line for line in caplog.messages] == [True]


def test_a_screen_with_a_deleted_file_gives_way_and_the_answers_stay(serving, remove, database):
    with serving() as client:
        first = client.start()
        second = client.act(first, position=1)
        third = client.act(second)
        put_back = remove(ids(second)[0], ids(third)[0], ids(first)[1])
        other = client.view(third)
        assert (len(ids(other)), other["answers"], ids(third)[0] in ids(other)) == (4, 2, False)
        assert client.view(third) == other
        client.act(third, status=409)  # Its position meant another picture.
        search = client.act(other, "undo")
        assert (len(ids(search)), ids(second)[0] in ids(search)) == (4, False)
        put_back()
    with serving() as client:
        assert client.view(search) == search
        remove(ids(first)[1])
        last = client.act(search, position=2)  # It replays the answer about the deleted file.
        client.act(last, "found")
    with storage.reading(database) as db:
        record.export(db, file := io.BytesIO())
    rows = csv.DictReader(file.getvalue().decode("utf-8-sig").splitlines())
    assert [row["chosen"] for row in rows] == [ids(first)[1], ids(search)[2]]


def test_no_search_is_for_a_deleted_file(client, remove):
    search = client.start("shown")
    remove(search["target"]["id"])
    for reply in client.act(search, status=404), client.view(search, status=404):
        assert reply["detail"].startswith("Your target is no longer")
    left = max(ALL - {search["target"]["id"]})
    remove(*ALL - {left, search["target"]["id"]})
    assert [client.start("shown")["target"]["id"] for _ in range(2)] == [left, left]


def test_a_search_outlasts_a_folder_that_is_away(client, remove, caplog):
    search = client.start()
    put_back = remove(*ALL)
    for reply in client.start(status=503), client.act(search, status=503):
        assert reply == {"detail": "The server cannot find its pictures. Try again later."}
    assert (len(caplog.messages), caplog.messages[-1]) == (21, "So are 10 more files.")
    put_back()
    assert client.view(search) == search
    assert to_the_end(client, search) == sorted(ALL)


def test_a_file_that_breaks_is_left_out_until_it_is_replaced(serving, pictures, tmp_path, caplog):
    Image.new("RGB", (9, 9)).save(path := tmp_path / "0.png")
    with serving([Picture("p0", "0", path), *pictures[1:30]]) as client:
        whole = path.read_bytes()
        path.write_bytes(b"")
        assert client.get(client.site.cards[1]["url"]).status_code == 500
        assert to_the_end(client, client.start()) == sorted(ALL - {"p0"})
        path.write_bytes(whole)
        assert to_the_end(client, client.start()) == sorted(ALL)
    assert caplog.text.count("0.png") == 1


def test_a_study_goes_on_without_a_deleted_file(study, pictures, remove, caplog):
    plain = {"questions": 12, "repeats": 0, "checks": 0}
    with study(pictures=pictures[:5], task="odd-one-out", **plain) as client:
        gone = ids(client.call("/api/participants", {"id": "ann"}))[0]
        remove(gone)
        view = client.call("/api/participants", {"id": "ann"})
        for place in range(12):
            assert gone not in ids(view)
            answer = {"place": place, "position": 0}
            view = client.call(f"/api/participants/{view['participant']}", answer)
    assert (view["status"], caplog.text.count(f"/{gone[1:]}.svg")) == ("finished", 1)
