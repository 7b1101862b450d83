"""The one thread that serves searches. A result goes out only once its changes are on the disk."""

import queue
import sqlite3
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from compsearch_jax.live.database import transaction

# Requests that are waiting share a commit, so a slow disk delays each once, and not in turn.
_SHARING_S = 0.01


class _Job(NamedTuple):
    run: Callable[[], Any]
    future: Future[Any]


class Writer:
    """Runs jobs on a database one after another. A job that raises leaves no change."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="writer", daemon=True)
        self._thread.start()

    def submit(self, run: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()  # A visitor who hangs up cannot cancel it.
        self._jobs.put(_Job(run, future))
        return future

    def close(self) -> None:
        """Finish the jobs that were submitted."""
        self._jobs.put(None)
        self._thread.join()

    def _work(self) -> None:
        while (first := self._jobs.get()) is not None:
            jobs, deadline = [first], time.monotonic() + _SHARING_S
            try:
                with transaction(self._db):
                    outcomes = [self._attempt(first)]
                    while time.monotonic() < deadline and (job := self._waiting()):
                        jobs.append(job)
                        outcomes.append(self._attempt(job))
            except sqlite3.Error as error:
                outcomes = [error] * len(jobs)
            for (_, future), outcome in zip(jobs, outcomes, strict=True):
                failed = isinstance(outcome, Exception)
                (future.set_exception if failed else future.set_result)(outcome)

    def _waiting(self) -> _Job | None:
        if self._jobs.empty():
            return None
        if (job := self._jobs.get()) is None:
            self._jobs.put(None)
        return job

    def _attempt(self, job: _Job) -> Any:
        self._db.execute("SAVEPOINT job")
        try:
            outcome = job.run()
        except sqlite3.Error:
            raise  # SQLite may have rolled back the other jobs too.
        except Exception as error:
            outcome = error
            self._db.execute("ROLLBACK TO job")
        self._db.execute("RELEASE job")
        return outcome
