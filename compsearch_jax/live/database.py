"""The server's SQLite file: its tables, how it is opened, and the one thread that writes to it.

`docs/files.md` specifies it.
"""

import contextlib
import queue
import secrets
import shutil
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from compsearch_jax.host.atomic import replacing
from compsearch_jax.live.migrations import upgrade_database
from compsearch_jax.numerics.errors import name_of

_WAIT_S = 30
_TABLES = """
CREATE TABLE secret (value BLOB NOT NULL);
CREATE TABLE pictures (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    digest BLOB NOT NULL
);
CREATE TABLE embeddings (
    number INTEGER PRIMARY KEY,
    given INTEGER,
    searches INTEGER NOT NULL,
    npz BLOB NOT NULL
);
CREATE TABLE visitors (number INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE);
CREATE TABLE trials (number INTEGER PRIMARY KEY, strategies TEXT NOT NULL);
CREATE TABLE searches (
    number INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    visitor INTEGER NOT NULL,
    day TEXT NOT NULL DEFAULT CURRENT_DATE,
    trial INTEGER NOT NULL,
    mode TEXT NOT NULL,
    strategy TEXT NOT NULL,
    seed INTEGER NOT NULL,
    embedding INTEGER NOT NULL,
    target INTEGER,
    status TEXT NOT NULL,
    options TEXT NOT NULL,
    revision INTEGER NOT NULL,
    last_request TEXT,
    touched REAL
);
CREATE INDEX searches_by_visitor ON searches (visitor);
CREATE INDEX searches_by_status ON searches (status, touched);
CREATE INDEX searches_by_time ON searches (touched) WHERE touched IS NOT NULL;
CREATE TABLE answers (
    search INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    options TEXT NOT NULL,
    position INTEGER NOT NULL,
    seconds REAL NOT NULL,
    undone INTEGER NOT NULL,
    PRIMARY KEY (search, revision)
) WITHOUT ROWID;
"""
_STUDY_TABLES = """
CREATE TABLE studies (
    task TEXT PRIMARY KEY,
    items TEXT NOT NULL,
    dim INTEGER NOT NULL,
    code TEXT NOT NULL
);
CREATE TABLE participants (
    number INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    task TEXT NOT NULL,
    id TEXT,
    day TEXT NOT NULL DEFAULT CURRENT_DATE,
    schedule TEXT NOT NULL
);
CREATE TABLE questions (
    participant INTEGER NOT NULL,
    place INTEGER NOT NULL,
    items TEXT NOT NULL,
    sampling TEXT NOT NULL,
    repeats INTEGER,
    sent REAL,
    position INTEGER,
    seconds REAL,
    PRIMARY KEY (participant, place)
) WITHOUT ROWID;
"""
_EDITIONS = """
CREATE TABLE editions (
    number INTEGER PRIMARY KEY,
    task TEXT NOT NULL,
    digest BLOB NOT NULL UNIQUE,
    questions INTEGER NOT NULL,
    made_up TEXT NOT NULL,
    code TEXT,
    return_url TEXT,
    consent TEXT
);
ALTER TABLE participants ADD COLUMN study TEXT;
ALTER TABLE participants ADD COLUMN edition INTEGER;
ALTER TABLE participants ADD COLUMN consented INTEGER NOT NULL DEFAULT 0;
"""
_SCRIPTS = _TABLES, _STUDY_TABLES, _EDITIONS
"""What each version of the format adds, from version 1."""
_APPLICATION, _VERSION = int.from_bytes(b"cmps"), len(_SCRIPTS)
# Requests that are waiting share a commit, so a slow disk delays each once, and not in turn.
_SHARING_S = 0.01


@contextlib.contextmanager
def owning(path: Path) -> Iterator[None]:
    """Keep other servers from `path`."""
    import filelock  # Of the web extra, which reading does not need.

    try:
        lock = filelock.FileLock(f"{path.resolve()}.lock").acquire(blocking=False)
    except filelock.Timeout:
        advice = f"see {name_of('database')}"
        raise ValueError(f"{path}: another server is using it; {advice}") from None
    with lock:
        yield


@contextlib.contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One moment of a database, which a server may be writing to, in the current format."""
    with _snapshot(path) as db:
        upgrade_database(db, _SCRIPTS)
        yield db


@contextlib.contextmanager
def glancing(path: Path) -> Iterator[sqlite3.Connection]:
    """The file itself, for a short read. No answer can be saved until that is over."""
    if not path.is_file():
        raise ValueError(f"{path}: " + ("this is no file" if path.exists() else "no such file"))
    with _connected(path, "rw" if _was_cut_short(path) else "ro") as db:
        db.execute("BEGIN")
        _check_format(db, path)
        yield db


def back_up(path: Path, copy: Path) -> None:
    """Write one moment of a database as a single file, in the format that it has."""
    with _snapshot(path) as db, tempfile.TemporaryDirectory() as folder:
        with _connected(draft := Path(folder, "backup.sqlite"), "rwc") as other:
            db.backup(other)
        with _connected(draft, "rw") as other:
            other.execute("PRAGMA journal_mode = DELETE")  # A copy inherits the write-ahead mode.
        with draft.open("rb") as source, replacing(copy) as file:
            shutil.copyfileobj(source, file)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[sqlite3.Connection]:
    """Open, create or migrate a database. Each commit is on the disk before it returns."""
    with _connected(path, "rwc") as db:
        # Deleting the journal is what commits, and only EXTRA waits until that is on the disk.
        db.execute("PRAGMA synchronous = EXTRA")
        db.execute("PRAGMA fullfsync = ON")  # On macOS, fsync alone stops at the drive's cache.
        if not db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            db.executescript(
                f"BEGIN; {''.join(_SCRIPTS)}"
                f"INSERT INTO secret VALUES (x'{secrets.token_hex(32)}');"
                f"PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {_VERSION}; COMMIT"
            )
        _check_format(db, path)
        # A write-ahead log needs shared memory, which network file systems do not give. This takes
        # in the log that an earlier release may have left.
        db.execute("PRAGMA journal_mode = DELETE")
        # Spilling would lock out readers before the commit, and a job may be waiting for one.
        db.execute("PRAGMA cache_spill = OFF")
        upgrade_database(db, _SCRIPTS)
        yield db


@contextlib.contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


@contextlib.contextmanager
def _snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """A copy in memory, so that a slow reader holds up no answer."""
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
        with glancing(path) as db:
            db.backup(copy)
        copy.row_factory = sqlite3.Row
        try:
            yield copy
        except sqlite3.Error as error:
            raise ValueError(f"{path}: {error}") from error


def _was_cut_short(path: Path) -> bool:
    """Whether a server died in a commit, which only a connection that may write can take back."""
    with _connected(path, "ro") as db:
        try:
            db.execute("PRAGMA user_version")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_READONLY_ROLLBACK:
                raise
            return True
    return False


@contextlib.contextmanager
def _connected(path: Path, mode: str) -> Iterator[sqlite3.Connection]:
    address = f"{path.absolute().as_uri()}?mode={mode}"
    try:
        db = sqlite3.connect(
            address, timeout=_WAIT_S, isolation_level=None, check_same_thread=False, uri=True
        )
        with contextlib.closing(db):
            db.row_factory = sqlite3.Row
            yield db
    except sqlite3.Error as error:
        raise ValueError(f"{path}: {error}") from error


def _check_format(db: sqlite3.Connection, path: Path) -> None:
    if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
        raise ValueError(f"{path}: this is no database of `compsearch serve`")
    if not 1 <= (version := db.execute("PRAGMA user_version").fetchone()[0]) <= _VERSION:
        raise ValueError(
            f"{path}: its format version is {version}, not {_VERSION}; upgrade compsearch-jax"
        )


class _Job(NamedTuple):
    run: Callable[[], Any]
    future: Future[Any]


class Writer:
    """Runs jobs on a database one after another. A job that raises leaves no change.

    A result goes out only once its changes are on the disk.
    """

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
