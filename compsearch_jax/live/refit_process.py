"""Refit in a process of low priority, so that neither its work nor its compiling delays an answer.

Run as a module, this file is that process. For each line that it reads, it fits all answers and
writes back the embedding, or in a study the next questions. It ends when its input does, and so
never outlives the server.
"""

import logging
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from compsearch_jax.live.limits import SEARCH

_IDLE_S = 60
_NICENESS = 10
_log = logging.getLogger(__name__)


class Refits:
    """The server's side of that process.

    Args:
        counts: Gives the searches found or the answers given, and those learnt from.
        is_due: Says from those two whether to refit.
        adopt: Gets each result, and the count that it has learnt from.
        stale: Whether to refit at once.
    """

    def __init__(
        self,
        database: Path,
        task: str,
        seed: int,
        counts: Callable[[], tuple[int, int]],
        is_due: Callable[[int, int], bool],
        adopt: Callable[[bytes, int], None],
        stale: bool,
    ) -> None:
        self._command = [sys.executable, "-P", "-m", __name__]
        self._command += [str(database.absolute()), task, str(seed)]
        self._counts, self._is_due, self._adopt, self._stale = counts, is_due, adopt, stale
        self._process: subprocess.Popen[bytes] | None = None
        self._news, self._closed = threading.Event(), threading.Event()
        self._lock = threading.Lock()
        self._news.set()
        self._thread = threading.Thread(target=self._work, name="refits", daemon=True)
        self._thread.start()

    def notify(self) -> None:
        """Say that a refit may be due."""
        self._news.set()

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            if self._process is not None:
                self._process.kill()
        self._news.set()
        self._thread.join()
        self._end_process()

    def _work(self) -> None:
        while not self._closed.is_set():
            idle = not self._news.wait(_IDLE_S)
            self._news.clear()
            try:
                found, learnt = self._counts()
                is_behind = (idle and found != learnt) or (self._stale and found)
                if is_behind or self._is_due(found, learnt):
                    self._refit()
                self._stale = False
            except Exception as error:
                if not self._closed.is_set():
                    _log.warning("A refit failed, and will be tried again: %s", error)
                self._end_process()
                self._closed.wait(_IDLE_S)

    def _refit(self) -> None:
        with self._lock:
            if self._closed.is_set():
                return
            if self._process is None:
                pipe = subprocess.PIPE
                self._process = subprocess.Popen(self._command, stdin=pipe, stdout=pipe)
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        os.write(self._process.stdin.fileno(), b"\n")
        found, size = map(int, self._process.stdout.readline().split() or (0, 1))
        if len(result := self._process.stdout.read(size)) < size:
            raise RuntimeError(f"its process ended with status {self._process.wait()}")
        self._adopt(result, found)

    def _end_process(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process is not None:
            with process:
                process.kill()


def _serve(path: Path, task: str, seed: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which ends this.
    if hasattr(os, "nice"):
        os.nice(_NICENESS)  # Before JAX starts the threads that inherit it.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not pass for a reply.
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            requests.put(line)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    from compsearch_jax.live import database
    from compsearch_jax.live.search import embeddings
    from compsearch_jax.live.study import refit

    while requests.get():
        with database.reading(path) as db:
            result, found = (
                embeddings.refit(db, seed) if task == SEARCH else refit.refit(db, task, seed)
            )
        replies.write(b"%d %d\n%b" % (found, len(result), result))
        replies.flush()


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
