"""Restarts, pictures that come and go, and refits."""

import dataclasses
import sqlite3
import time

import numpy as np
import psutil
import pytest

import compsearch_jax as cs
from compsearch_jax.live import refit_process
from compsearch_jax.live.database import reading
from compsearch_jax.live.search import embeddings
from compsearch_jax.numerics.errors import called_with


def newest(database):
    with reading(database) as db:
        return (fit := embeddings.newest(db)), embeddings.load(db, fit.number)


def pick(client, search):
    """Choose by id, since the order of the options is random."""
    labels = [option["id"] for option in search["options"]]
    search = client.act(search, position=labels.index(min(labels)))
    return search, {option["id"] for option in search["options"]}


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_searches_go_on_after_a_restart_with_other_options(serving, features, database):
    with serving() as client:
        search, twin = (pick(client, client.start())[0] for _ in range(2))
        expected = pick(client, twin)[1]
        found = client.act(twin := client.view(twin), "found")
    other = dataclasses.replace(features, points=features.points[::-1])
    with serving(given=other, strategies=["gamma-ckl:radius=1.0"]) as client:
        assert client.view(search) == search
        assert pick(client, search)[1] == expected
        assert client.act(found, "undo")["options"] == twin["options"]
    fit, embedding = newest(database)
    np.testing.assert_allclose(embedding.points, other.points - other.points.mean(0), atol=1e-6)
    for settings in {"given": other}, {"given": None}, {"given": None, "usual": features}:
        with serving(**settings) as client:
            assert newest(database)[0] == fit
            client.start()
    with reading(database) as db:
        assert [row[0] for row in db.execute("SELECT trial FROM searches")] == [1, 1, 3, 3, 3]


def test_only_another_embedding_starts_afresh(serving, features, pictures, database):
    priors, noisier = [], dataclasses.replace(features, model=cs.Probit(0.5))
    for shown, given in (29, features), (30, features), (29, features), (29, noisier):
        with serving(pictures[:shown], given=given):
            priors.append(newest(database)[0].given)
    assert priors[0] != priors[1] == priors[2] != priors[3]
    assert newest(database)[1].model.sigma == 0.5


def test_a_picture_that_is_added_is_unsure_and_one_that_is_removed_is_gone(
    serving, pictures, database
):
    with serving() as client:
        search = client.start()
        for _ in range(30):
            client.start("shown")
    before = newest(database)[1]
    with serving(pictures[2:], given=None) as client:
        client.view(search, status=404)
        assert {client.start("shown")["target"]["id"] for _ in range(2)} == {"p30", "p31"}
    after = newest(database)[1]
    np.testing.assert_array_equal(after.points[:-2], before.points[2:])
    assert (after.std[-2:] >= before.points.std(0)).all()
    assert (after.std[:-2] < after.std[-1] / 4).all()


def test_what_does_not_fit_the_database_is_refused(serving, pictures, features, database):
    def refused(cause, *arguments, **settings):
        with pytest.raises(ValueError, match=cause), serving(*arguments, **settings):
            pass

    with serving():
        refused("another server is using it")
    refused("is about other pictures, such as 'p0'", [x._replace(id=x.name) for x in pictures])
    renumbered = [*pictures[:29], pictures[30]._replace(id="p29")]
    refused("another picture for 1 of the ids, such as 'p29'", renumbered)
    refused(
        "its ids look like '0', and theirs like 'p0'",
        given=dataclasses.replace(features, ids=np.arange(30)),
    )
    for retouched in True, False:
        with serving(renumbered, retouched=retouched) as client:
            assert client.call("/api/status")["items"] == 30
    for change, cause in (
        ("user_version = 4", "version is 4"),
        ("application_id = 0", "no database of"),
    ):
        (db := sqlite3.connect(database)).execute(f"PRAGMA {change}")
        db.close()
        stored = database.read_bytes()
        refused(cause)
        assert database.read_bytes() == stored
    database.write_text("id,name\n" * 100)
    refused("file is not a database")


def test_a_refit_is_swapped_in_and_leaves_searches_under_way_alone(
    serving, database, monkeypatch, caplog
):
    monkeypatch.setattr(refit_process, "_IDLE_S", 0.2)
    with serving(learns=True) as client:
        search, twin = client.start(), client.start()
        expected = pick(client, twin := pick(client, twin)[0])[1]
        first, before = newest(database)
        client.act(client.view(twin), "found")
        assert client.call("/api/status")["refitting"]
        wait_for(lambda: client.site._refits._process)
        client.site._refits._process.kill()
        wait_for(lambda: client.call("/api/status")["learned_from"] == 1)
        assert "A refit failed, and will be tried again" in caplog.text
        assert not np.allclose(newest(database)[1].points, before.points, atol=1e-3)
        client.site._sessions._kept.clear()
        client.site._sessions._blank.cache_clear()
        assert pick(client, pick(client, search)[0])[1] == expected
        client.start()
        child = psutil.Process(client.site._refits._process.pid)
    assert not child.is_running()
    with reading(database) as db:
        used = [row[0] for row in db.execute("SELECT embedding FROM searches")]
    assert used == [first.number, first.number, first.number + 1]


def test_advice_names_an_argument_as_its_caller_does(serving, pictures):
    others = [picture._replace(id=picture.name) for picture in pictures]
    with serving():
        pass
    with pytest.raises(ValueError, match=r"another file with database=$"), serving(others):
        pass
    with (
        called_with({"database": "--database"}),
        pytest.raises(ValueError, match=r"another file with --database$"),
        serving(others),
    ):
        pass
