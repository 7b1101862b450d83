"""Make calls in another process, and end one that takes too long, with all that it has started."""

import contextlib
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from typing import Any, Self

import psutil

_POLL_SECONDS = 0.25


class TimeLimit:
    """It counts the processor's seconds, which other work on the machine does not add to."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def call(self, function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
        """The result and its seconds. After a `TimeoutError` or a crash, the next call works."""
        before, future = self._used(), self._pool.submit(function, *arguments)
        try:
            while not wait([future], _POLL_SECONDS).done:
                if self._used() - before > self._seconds:
                    raise TimeoutError(f"stopped after {self._seconds:g} s of the processor")
            return future.result(), self._used() - before
        except Exception:
            self._stop()
            self._start()
            raise

    def _start(self) -> None:
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._worker = psutil.Process(self._pool.submit(os.getpid).result())

    def _stop(self) -> None:
        for process in self._family():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self._pool.shutdown()

    def _family(self) -> list[psutil.Process]:
        try:
            return [self._worker, *self._worker.children(recursive=True)]
        except psutil.NoSuchProcess:
            return []

    def _used(self) -> float:
        seconds = 0.0
        for process in self._family():
            with contextlib.suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                seconds += times.user + times.system + times.children_user + times.children_system
        return seconds
