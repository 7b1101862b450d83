"""Shrinks pictures as they are asked for, away from the thread that replies to visitors."""

import asyncio
import collections
import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compsearch_jax.files.pictures import Shrunk, shrink
from compsearch_jax.live.readable import explain

# Each thread holds one picture at its full size, so their number bounds the memory.
_THREADS = 2
_KEPT_BYTES = 2**27
_log = logging.getLogger(__name__)


class ShrunkCache:
    """Keeps the pictures last asked for. It needs no lock, since one event loop calls it."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_THREADS, "shrinking")
        self._kept: collections.OrderedDict[Path, Shrunk] = collections.OrderedDict()
        self._bytes = 0
        self._under_way: dict[Path, asyncio.Task[Shrunk | None]] = {}
        self._reported: set[Path] = set()

    async def get(self, path: Path) -> Shrunk | None:
        """None if the file cannot be read."""
        if path in self._kept:
            self._kept.move_to_end(path)
            return self._kept[path]
        if path not in self._under_way:
            self._under_way[path] = asyncio.create_task(self._make(path))
        # Others may be waiting for the same picture when this request is cancelled.
        return await asyncio.shield(self._under_way[path])

    async def _make(self, path: Path) -> Shrunk | None:
        try:
            shrunk = await asyncio.wrap_future(self._threads.submit(shrink, path))
        except Exception as error:  # Each of Pillow's decoders has errors of its own.
            if path not in self._reported:  # The page asks again every few seconds.
                self._reported.add(path)
                _log.error("Cannot show %r: %s. Replace the file.", str(path), explain(error))
            return None
        finally:
            del self._under_way[path]
        self._kept[path] = shrunk
        self._bytes += len(shrunk.content)
        while self._bytes > _KEPT_BYTES:
            self._bytes -= len(self._kept.popitem(last=False)[1].content)
        return shrunk
