"""A study over HTTP, its database and its export."""

import contextlib
import csv
import io
import shutil
import sqlite3
import time
from pathlib import Path

import numpy as np
import pytest
from marks import slow
from participants import ID, WORDS, answer, exported, on_a_line, post, take_part

import compsearch_jax as cs
from compsearch_jax.judgments.roster import enrol
from compsearch_jax.live import database as storage
from compsearch_jax.live.items import Picture, read_item_ids, read_pictures
from compsearch_jax.live.search import record as search_record
from compsearch_jax.live.study import record, refit
from compsearch_jax.live.study.design import Design


@pytest.mark.parametrize("task", ["triplet", "odd-one-out"])
def test_the_export_has_the_clicks_and_the_report_has_who_failed(study, database, tmp_path, task):
    def contrary(view):
        return (on_a_line(view) + 1) % len(view["options"])

    with study(task=task, keeps_ids=True) as client:
        clicks = take_part(client, "careful")[1] + take_part(client, "=contrary", contrary)[1]
        post(client, "", id="idle")
    (path := tmp_path / "answers.csv").write_text(exported(database, task))
    rows = [*csv.reader(path.read_text().splitlines())][1:]
    assert [row[1:5] for row in rows] == clicks
    assert [row[0] for row in rows] == ["careful"] * 20 + ["'=contrary"] * 20
    for row in (row for row in rows[:20] if row[8]):
        first = rows[int(row[8]) - 1]
        assert (sorted(row[1:4]), row[4]) == (sorted(first[1:4]), first[4])

    judgments = cs.read_judgments(path, strict=True)
    roster = enrol(judgments, "participant")[1]
    assert (len(judgments), judgments._form) == (36, "pick" if task == "triplet" else task)
    assert (roster.ids.tolist(), roster.checks_passed.tolist()) == (
        ["careful", "=contrary"],
        [2, 0],
    )
    assert roster.median_seconds.tolist() == [0, 0]

    with storage.reading(database) as db:
        found = record.progress(db, task)
    assert [found[name] for name in ("participants", "finished", "answers", "checks")] == [
        3,
        2,
        40,
        4,
    ]
    assert found["failed"] == ["=contrary"]
    assert [found["people"][0][name] for name in ("repeats", "repeats_same")] == [3, 3]


def test_an_id_is_stored_only_on_request_and_nothing_before_the_start(study, database):
    with study() as client:
        assert post(client, "", id=ID, begin=False) == {"status": "new"}
        with storage.reading(database) as db:
            assert record.tasks(db) == []
        take_part(client, ID)
    assert ID.encode() not in database.read_bytes()
    assert exported(database).splitlines()[1].startswith("1,")
    with study(keeps_ids=True) as client:
        take_part(client, "7")
    assert {line.split(",")[0] for line in exported(database).splitlines()[1:]} == {"no id 1", "7"}


def test_an_answer_counts_once_and_a_restart_keeps_the_place_and_the_code(study, database):
    with study() as client:
        first = post(client, "", id=ID)
        assert first.keys() == {
            "participant",
            "answers",
            "questions",
            "status",
            "anchor",
            "options",
            "stamp",
        }
        second = answer(client, first, 1, seconds=1e9)
        assert answer(client, first, 1) == second
        assert answer(client, first, 0, 409)["answers"] == 1
        assert answer(client, second | {"answers": 19}, 0, 409)["status"] == "open"
        assert "from 0 to 1" in answer(client, second, 2, 422)["detail"]
        answer(client, second | {"participant": "other"}, 0, 404)
        assert client.get("/api/status").json()["answers"] == 1
        code = take_part(client, "other")[0]["code"]
    with study(questions=8, repeats=0) as client:
        assert post(client, "", id=ID, begin=False) == second
        last, clicks = take_part(client, ID)
        assert (len(clicks), last["code"], len(code)) == (19, code, 8)
    assert float(exported(database).splitlines()[1].split(",")[5]) < 60
    with study() as client:
        assert post(client, "", id=ID) == last
    with study(return_url="https://example.org/done") as client:
        last = take_part(client, ID)[0]
        assert (last["code"], last["return_url"]) == (None, "https://example.org/done")


def test_a_question_about_an_item_that_has_gone_is_replaced(study):
    with study() as client:
        gone = post(client, "", id=ID)["anchor"]["id"]
    with study(pictures=[word for word in WORDS if word.id != gone]) as client:
        clicks = take_part(client, ID)[1]
    assert (len(clicks), gone in np.ravel(clicks)) == (20, False)


@pytest.mark.parametrize("label", [None, "", "{{%PROLIFIC_PID%}}", "a b", "x" * 129, "\x1b[2J"])
def test_a_link_without_a_usable_id_is_refused(study, label):
    with study() as client:
        assert "id" in post(client, "", 422, id=label)["detail"]


@pytest.mark.parametrize("questions", [1, 4, 7, 20, 101])
def test_a_schedule_has_what_was_asked_for(questions):
    for seed, count in enumerate([0, questions // 20, questions // 4] * 20):
        design = Design(
            pictures=[], task="triplet", questions=questions, repeats=count, checks=count
        )
        letters, half = design.schedule(np.random.default_rng(seed)), questions // 2
        assert (len(letters), letters.count("c"), letters[half:].count("p")) == (
            questions,
            count,
            count,
        )
        assert letters[:half].count("r") >= count
        assert count <= letters.count("r") <= max(count, 0.1 * questions + 1)


@pytest.mark.parametrize("task", [slow("triplet"), slow("odd-one-out")])
def test_after_the_first_answers_a_refit_chooses_the_questions(study, database, task):
    with study(task=task, random_share=0.1, dim=2) as client:
        for label in "abc":
            take_part(client, label)
        deadline = time.monotonic() + 240
        while not client.get("/api/status").json()["learned_from"]:
            assert time.monotonic() < deadline
            time.sleep(0.2)
        take_part(client, "d")
    sampling = [row["sampling"] for row in csv.DictReader(exported(database, task).splitlines())]
    assert "adaptive" not in sampling[:60]
    assert [sampling[60:].count(word) for word in ("adaptive", "random", "check")] == [12, 6, 2]


def test_a_refit_leaves_out_those_who_fail_their_checks(study, database, monkeypatch):
    with study() as client:
        take_part(client, "careful")
        take_part(client, "contrary", lambda view: 1 - on_a_line(view))

    def count(rngs, lanes, dim):
        raise LookupError(len(lanes[0]))

    monkeypatch.setattr(refit, "refit_afresh", count)
    with storage.reading(database) as db, pytest.raises(LookupError, match=r"^18$"):
        refit.refit(db, "triplet", 0)


def test_a_participant_may_be_called_na(study, database, tmp_path):
    with study(keeps_ids=True) as client:
        for label in "NA", "null":
            take_part(client, label)
    (tmp_path / "a.csv").write_text(exported(database))
    roster = enrol(cs.read_judgments(tmp_path / "a.csv"), "participant")[1]
    assert roster.ids.tolist() == ["NA", "null"]


def test_refits_are_due_after_five_answers_an_item_and_then_an_eighth_more():
    cases = [(499, 0), (500, 0), (899, 800), (900, 800), (10**6 + 50_000, 10**6)]
    assert [refit.is_due(100, *case) for case in cases] == [False, True, False, True, True]


def test_a_database_of_version_1_takes_a_study_and_keeps_its_searches(study, database):
    def contents():
        with contextlib.closing(sqlite3.connect(database)) as db:
            names = "secret", "embeddings", "visitors", "trials", "searches", "answers"
            tables = {name: db.execute(f"SELECT * FROM {name}").fetchall() for name in names}
            version = db.execute("PRAGMA user_version").fetchone()[0]
        with storage.reading(database) as db:
            search_record.export(db, text := io.BytesIO())
        return version, tables, text.getvalue().decode()

    shutil.copy(Path(__file__).parents[1] / "cli/site-v1.sqlite", database)
    version, *before = contents()
    drawn = [Picture(f"p{n}", f"p{n}", Path("drawn.svg"), b"<svg/>") for n in range(17, 26)]
    with study(pictures=drawn) as client:
        take_part(client, ID)
    assert (version, *contents()) == (1, 3, *before)
    assert len(exported(database).splitlines()) == 21


PHRASES = ["tea", "hot, sweet tea", "image", "#1 fan", "café au lait", "7"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\n".join(PHRASES)),
        ("a.TXT", "\ufeffWord\r\n\r\n" + " \r\n".join(PHRASES) + "\r\n\r\n"),
        ("a.csv", "My list\nwords\n" + "\n".join(f'"{one}"' for one in PHRASES)),
        ("a.csv", "group;Word\n" + "\n".join(f"x;{one}" for one in PHRASES)),
        ("a.tsv", "id\tword\n" + "\n".join(f"{one}\t{one}" for one in PHRASES)),
        ("a.csv", "id\tword\n" + "\n".join(f"{one}\t{one}" for one in PHRASES)),
    ],
)
@pytest.mark.filterwarnings("ignore:.*was skipped as")
def test_words_come_from_a_list_or_a_column(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    found = read_pictures(tmp_path / name)
    assert [(one.id, one.name, one.is_word) for one in found] == [(x, x, True) for x in PHRASES]


def test_a_list_is_taken_as_typed(tmp_path):
    words = ["object", '"Jaws" was scary', "None", "NA", "'tis", "item", '"a"']
    (tmp_path / "a.txt").write_text("\n".join(words))
    assert [one.name for one in read_pictures(tmp_path / "a.txt")] == words
    assert read_item_ids(tmp_path / "a.txt").tolist() == words


def test_a_list_is_checked_and_its_numbers_are_ids(tmp_path):
    (path := tmp_path / "a.txt").write_text("a\nb\n\nc\nd\nb\n")
    with pytest.raises(ValueError, match="line 6: the id 'b' repeats line 2"):
        read_pictures(path)
    path.write_text("3\n14\n")
    assert read_item_ids(path).tolist() == [3, 14]
    with pytest.raises(ValueError, match="at least 5 words"):
        read_pictures(path)
