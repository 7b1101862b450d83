"""The file while others read it, after a crash, and from earlier releases."""

import concurrent.futures
import contextlib
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from participants import ID, answer, exported, post

from compsearch_jax.live import database as storage

STORED = Path(__file__).parents[1] / "cli"


def contents(path):
    with storage.reading(path) as db:
        return list(db.iterdump())


def ask(path, query):
    with contextlib.closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchall()


def crash(path, script):
    """Run `script` in a process that then dies with the database open."""
    code = "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); "
    code += "db.executescript(sys.argv[2]); os._exit(0)"
    subprocess.run([sys.executable, "-c", code, path, script], check=True)


def test_a_slow_reader_and_backups_hold_up_no_answer(study, database, tmp_path):
    with study(questions=60) as client, concurrent.futures.ThreadPoolExecutor(1) as pool:
        view = post(client, "", id=ID)
        with storage.reading(database) as db:
            (rows := db.execute("SELECT * FROM pictures")).fetchone()
            view = answer(client, view, 0)
            assert len(rows.fetchall()) == 11
        assert ask(database, "PRAGMA journal_mode") == [("delete",)]

        def go_on():
            nonlocal view
            while view["status"] == "open":
                view = answer(client, view, 0)

        answering, copies = pool.submit(go_on), []
        while not copies or not answering.done():
            copies.append((tmp_path / f"{len(copies)}.sqlite", view["answers"]))
            storage.back_up(database, copies[-1][0])
        answering.result()
    for copy, acknowledged in copies:
        assert ask(copy, "PRAGMA integrity_check") == [("ok",)]
        assert exported(database).startswith(text := exported(copy))
        assert len(text.splitlines()) > acknowledged


def test_a_job_can_read_the_file_however_much_it_has_written(database, monkeypatch):
    monkeypatch.setattr(storage, "_WAIT_S", 0)
    with storage.writing(database) as db, storage.transaction(db):
        db.execute("INSERT INTO embeddings VALUES (1, NULL, 0, zeroblob(8000000))")
        with storage.glancing(database) as other:
            assert other.execute("SELECT count(*) FROM embeddings").fetchone()[0] == 0


def test_a_commit_that_a_crash_cut_short_is_taken_back(database):
    shutil.copy(STORED / "site-v2.sqlite", database)
    before, stored = contents(database), database.read_bytes()
    crash(
        database,
        "PRAGMA journal_mode = DELETE; PRAGMA cache_size = 1; BEGIN; DELETE FROM questions;"
        "UPDATE embeddings SET npz = zeroblob(1000000)",
    )
    assert database.read_bytes() != stored
    assert contents(database) == before


@pytest.mark.parametrize("version", [1, 2])
def test_the_log_that_an_earlier_release_left_is_taken_in(database, tmp_path, version):
    shutil.copy(STORED / f"site-v{version}.sqlite", database)
    crash(database, "PRAGMA journal_mode = WAL; UPDATE answers SET seconds = 12345")
    assert Path(f"{database}-wal").stat().st_size
    before = contents(database)
    assert any("12345" in line for line in before)
    storage.back_up(database, copy := tmp_path / "copy.sqlite")
    assert ask(copy, "PRAGMA user_version") == [(version,)]
    with storage.writing(database):
        assert [*tmp_path.glob("*.sqlite-*")] == []
    for path in database, copy:
        assert (ask(path, "PRAGMA journal_mode"), contents(path)) == ([("delete",)], before)

    with storage.writing(new := tmp_path / "new.sqlite"):
        columns = "SELECT m.name, c.* FROM sqlite_master m, pragma_table_info(m.name) c"
    assert set(ask(database, columns)) == set(ask(new, columns))
