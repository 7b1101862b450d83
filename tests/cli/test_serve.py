"""`serve`, `report` and `export`, without a browser."""

import concurrent.futures
import contextlib
import csv
import json
import re
import shutil
import socket
import sqlite3
import sys
import time
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest
import scipy.stats

import compsearch_jax as cs
from compsearch_jax.files.features import ReadOptions
from compsearch_jax.live import database, limits
from compsearch_jax.live.items import Picture
from compsearch_jax.live.search import record
from compsearch_jax.live.search.settings import Settings, parse_strategies, read_embedding
from compsearch_jax.live.search.site import SearchSite

IDS = ["=1+1", "#1 fan", 'a, "b"', "café", "7", "x;y", *(f"p{number}" for number in range(6, 30))]


@pytest.fixture
def version_1(tmp_path):
    """After a pilot of one search, three visitors needed 2, 3 and 3 screens with gamma-ckl, and 4,
    8 and 7 with gauss. Each answer took as many seconds as its search has screens, except for a
    pause in the search of 7. Two more searches with gauss have an answer of 2 s, and no end."""
    return Path(shutil.copy(Path(__file__).with_name("site-v1.sqlite"), tmp_path / "old.sqlite"))


def test_the_report_of_version_1(command, version_1):
    pilot, ckl, gauss = map(json.loads, command("report old.sqlite --json").out.splitlines())
    assert (pilot["trial"], pilot["mean_queries"], pilot["low_queries"]) == (1, 1, None)
    assert [gauss[name] for name in ("trial", "visitors", "searches", "found")] == [2, 4, 5, 3]
    assert ckl["mean_seconds"] == pytest.approx((2 * 2 + 3 * 3 + 3 * 3) / 8)
    assert gauss["mean_seconds"] == pytest.approx((4 * 4 + 8 * 8 + 6 * 7 + 2 + 2) / 20)
    paired = scipy.stats.ttest_rel([4, 8, 7], [2, 3, 3]).confidence_interval()
    assert [gauss["difference_queries"][end] for end in ("low", "high")] == pytest.approx(paired)
    table = command("report old.sqlite").out
    assert f"gauss − gamma-ckl +3.67 [{paired[0]:+.2f}, {paired[1]:+.2f}]" in " ".join(
        table.split()
    )
    assert "open or were given up (2)" in table
    (shown,) = map(json.loads, command("report old.sqlite --mode shown --json").out.splitlines())
    assert (shown["searches"], shown["mean_queries"], shown["unit"]) == (1, None, "search")


def change(path, script):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@pytest.mark.parametrize("way", ["DELETE FROM answers", "UPDATE answers SET undone = 1"])
def test_the_report_counts_only_those_who_answered(command, version_1, way):
    change(version_1, f"{way} WHERE search IN (8, 9)")
    gauss = json.loads(command("report old.sqlite --json").out.splitlines()[-1])
    assert [gauss[name] for name in ("visitors", "searches", "unanswered")] == [3, 3, 2]
    table = command("report old.sqlite").out
    assert "Searches with no answer (2)" in table
    assert "given up" not in table
    assert "Trial 2: nobody has answered" in command("report old.sqlite --mode shown").out


def test_the_reports_intervals_hold_only_possible_means(command, version_1):
    change(
        version_1,
        "UPDATE answers SET seconds = 100 WHERE search = 5;"
        "UPDATE searches SET status = 'given-up' WHERE number = 6",
    )
    gauss = json.loads(command("report old.sqlite --json").out.splitlines()[-1])
    assert (gauss["low_seconds"], gauss["low_queries"]) == (0, 1)
    assert gauss["high_queries"] == pytest.approx(
        scipy.stats.ttest_1samp([4, 8], 0).confidence_interval().high
    )
    assert gauss["difference_seconds"]["low"] < 0
    assert "[0.00, " in command("report old.sqlite").out


def test_the_export_of_version_1_embeds_as_it_is(command, version_1):
    stored = version_1.read_bytes()
    command("export old.sqlite --out answers.csv")
    text = Path("answers.csv").read_text("utf-8")
    assert command("export old.sqlite").out == text
    rows = [*csv.reader(text.splitlines())]
    # Of 28 screens, 7 ended a search and one was "can't tell".
    assert (len(rows), rows[5][:5]) == (1 + 20, ["4", "'=1+1", "p19", "p17", "'#1 fan"])
    judgments = cs.read_judgments("answers.csv")
    assert judgments.ids[judgments.positions].tolist() == [
        [cell.removeprefix("'") for cell in row[1:6]] for row in rows[1:]
    ]
    assert (judgments.kind, set(judgments._ranked), judgments.weights) == ("choice", {1}, None)
    assert json.loads(command("embed answers.csv --json").out)["judgments"] == 20
    assert version_1.read_bytes() == stored


def test_a_search_of_version_1_goes_on(version_1, monkeypatch):
    monkeypatch.setattr(limits, "EXPIRY_S", 1e12)
    pictures = [Picture(label, label, Path("drawn.svg"), b"<svg/>") for label in IDS]
    settings = Settings(pictures=pictures, strategies=["gauss"], learns=False)
    with SearchSite(version_1, settings) as site:
        search = site.view(token := "140132aed2f63b53ec5712df2fd01058").result()
        assert [option["id"] for option in search["options"]] == ["p28", "x;y", "p7", "p25"]
        search = site.act(token, 1, "closest", 2).result()
        assert (search["answers"], len(search["options"])) == (2, 4)


def test_wider_screens_join_those_of_version_1(command, version_1, monkeypatch):
    monkeypatch.setattr(limits, "EXPIRY_S", 1e12)
    pictures = [Picture(label, label, Path("drawn.svg"), b"<svg/>") for label in IDS]
    strategies = parse_strategies("random", 7)
    settings = Settings(pictures=pictures, strategies=strategies, learns=False)
    with SearchSite(version_1, settings) as site:
        old = site.act("140132aed2f63b53ec5712df2fd01058", 1, "closest", 2).result()
        first = site.start("any", None, None).result()
        site.act(first["search"], 0, "closest", 6).result()
        target = site.act(first["search"], 1, "found", 5).result()["target"]
    assert (len(old["options"]), len(first["options"])) == (4, 7)

    command("export old.sqlite --out answers.csv")
    judgments = cs.read_judgments("answers.csv")
    assert (judgments.positions >= 0).sum(1).tolist() == [5] * 20 + [8]
    *others, chosen = (option["id"] for option in first["options"])
    assert judgments.ids[judgments.positions[-1]].tolist() == [target["id"], chosen, *others]
    last = json.loads(command("report old.sqlite --json").out.splitlines()[-1])
    assert (last["trial"], last["strategy"]) == (3, "random:options=7")
    with database.reading(version_1) as db:
        assert record.pick_table(db).shape == (21, 8)


def test_a_screen_must_not_hold_all_the_pictures(command):
    for number in range(6):
        Path(f"{number}.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"/>')
    assert "needs at least 7 pictures" in command("serve . --options 6", status=2).err


def test_an_embedding_is_ours_or_a_table_of_features(tmp_path):
    points, ids = np.array([[0, 1.0], [2, 5], [4, 9]]), np.array([3, 1, 2])
    fit = cs.Embedding(ids=ids, points=points, std=points + 1, model=cs.TSTE(3))
    for name in "fit.npz", "fit.csv":
        cs.save(tmp_path / name, fit)
        found = read_embedding(tmp_path / name, ReadOptions(), False)
        assert (found.ids.tolist(), found.std.tolist()) == ([3, 1, 2], fit.std.tolist())
        assert found.model == (fit.model if name == "fit.npz" else None)
    (table := tmp_path / "table.csv").write_text("id,name,a\nx,ant,1\ny,bee,3\n")
    with pytest.warns(UserWarning, match="is taken as the ids"):
        found = read_embedding(table, ReadOptions(drop=["name"]), True)
    assert (found.ids.tolist(), found.points.tolist()) == (["x", "y"], [[-1], [1]])
    table.write_text("id,a,b\nx,3,4\ny,0,-2\n")
    found = read_embedding(table, ReadOptions(id_column="id"), False, normalize=True)
    np.testing.assert_allclose(found.points, [[0.6, 0.8], [0, -1]], 1e-6)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("serve nowhere", "nowhere: no such folder or file"),
        (
            "serve --strategy ig",
            "the page takes gamma-ckl, robust, informed, gauss, greedy, random; not 'ig'",
        ),
        ("serve --strategy gauss:options=2", "options is fixed"),
        ("serve --strategy gauss --options 8", "shows 2 or 4 options, got 8"),
        ("serve --options 17", "--options"),
        ("serve --strategy gauss,GAUSS", "each once"),
        ("serve --strategy informed:draws=1", "draws must be from 2"),
        ("serve --database no/where.sqlite", "a folder that exists"),
        ("serve --embedding bare.csv", "nothing says which row is which picture"),
        ("serve --standardize", "are for the table of --embedding"),
        ("serve --normalize", "are for the table of --embedding"),
        ("serve --port {taken}", "cannot listen on 127.0.0.1:{taken}"),
        ("report gone.sqlite", "gone.sqlite: no such file"),
        ("report bare.csv", "bare.csv: file is not a database"),
        ("report old.sqlite --mode all", "--mode must be any or shown"),
        ("export old.sqlite --out answers.txt", "must end in one of .csv"),
    ],
)
def test_bad_input_is_named_and_leaves_no_file(command, version_1, tmp_path, arguments, cause):
    (tmp_path / "bare.csv").write_text("a,b\n5,2\n3,4\n")
    with socket.create_server(("127.0.0.1", 0)) as other:
        arguments, cause = (x.format(taken=other.getsockname()[1]) for x in (arguments, cause))
        assert cause in command(arguments, status=2).err
    assert {path.name for path in tmp_path.iterdir()} == {"bare.csv", "old.sqlite"}


def test_serve_names_unreadable_files_before_it_starts(command, tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(22):
        (tmp_path / f"photos/{number}.jpg").touch()
    errors = command("serve photos", status=2).err
    assert "photos/0.jpg': it is empty, damaged or no picture" in errors
    assert "left out 2 more" in errors
    assert "0 of the 22 can be read" in errors


def test_only_serve_needs_the_web_extra(command, version_1, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "compsearch_jax.live.server", raising=False)
    monkeypatch.delattr("compsearch_jax.live.server", raising=False)
    assert 'pip install ".[web]"' in command("serve", status=2).err
    assert command("export old.sqlite").out


@pytest.mark.slow
def test_kills_under_load_lose_no_acknowledged_answer(launch, command):
    rng, known = np.random.default_rng(0), [None] * 16

    def visit(number, client):
        """Answer until the server dies. `known` keeps the last reply, and what was sent since."""
        try:
            while True:
                search, sent = known[number] or (None, None)
                if search is None or search["status"] == "found":
                    reply = client.post("/api/searches", json={"mode": "any"})
                else:
                    action = "found" if search["answers"] == 5 else "closest"
                    sent = sent or {"revision": search["revision"], "action": action, "position": 1}
                    known[number] = search, sent
                    reply = client.post(f"/api/searches/{search['search']}", json=sent)
                    assert reply.json()["answers"] == search["answers"] + 1
                    acknowledged.append(reply.json()["status"])
                known[number] = reply.raise_for_status().json(), None
        except httpx.TransportError:
            return

    acknowledged = []
    for _ in range(4):
        server = launch("serve --port 0")
        address = re.search(r"http://\S+", server.stdout.readline())[0]
        with (
            httpx.Client(base_url=address, trust_env=False, timeout=60) as client,
            concurrent.futures.ThreadPoolExecutor(len(known)) as pool,
        ):
            visits = pool.map(visit, range(len(known)), [client] * len(known))
            time.sleep(rng.uniform(0.5, 4))
            children = psutil.Process(server.pid).children()
            server.kill()
            list(visits)
        psutil.wait_procs(children, 30)
        assert all(not one.is_running() or one.status() == "zombie" for one in children)
    line = json.loads(command("report faces.sqlite --json").out)
    assert 100 < len(acknowledged) <= line["answers"] <= len(acknowledged) + len(known)
    assert line["found"] >= acknowledged.count("found")
