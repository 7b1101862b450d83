import sqlite3
import threading

import pytest

from compsearch_jax.live import database as storage
from compsearch_jax.live.database import reading, writing


@pytest.mark.parametrize("error", [KeyError, sqlite3.OperationalError])
def test_of_jobs_that_share_a_commit_those_acknowledged_are_stored(database, monkeypatch, error):
    monkeypatch.setattr(storage, "_SHARING_S", 60)
    all_sent, seen = threading.Event(), {}

    def stored():
        with reading(database) as other:
            return [row[0] for row in other.execute("SELECT number FROM visitors")]

    def add(number):
        all_sent.wait()
        db.execute("INSERT INTO visitors VALUES (?, ?)", (number, number))
        if number == 2:
            raise error

    with writing(database) as db:
        assert db.execute("PRAGMA synchronous").fetchone()[0] == 3  # EXTRA
        worker = storage.Writer(db)
        futures = {n: worker.submit(lambda n=n: add(n)) for n in (1, 2, 3)}
        for number, future in futures.items():
            future.add_done_callback(lambda _, n=number: seen.update({n: n in stored()}))
        all_sent.set()
        worker.close()
    acknowledged = {number: future.exception() is None for number, future in futures.items()}
    assert acknowledged == seen == {1: error is KeyError, 2: False, 3: True}
