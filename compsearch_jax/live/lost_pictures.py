"""The pictures whose files went, or broke, while the server was running."""

import contextlib
import logging
import os
import random
import stat
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path

from compsearch_jax.live.items import Picture

_MOST_NAMED = 20
# A whole disk may have gone, and a request cannot wait for a look at each of its files.
_MOST_LOOKED_FOR = 20
_log = logging.getLogger(__name__)


class LostPictures:
    """It names a file when it goes, and takes it back when it returns. Any thread may call it."""

    def __init__(self, pictures: Mapping[int, Picture]) -> None:
        self._paths = {
            number: one.path for number, one in pictures.items() if not (one.is_word or one.content)
        }
        self._numbers: frozenset[int] = frozenset()
        self._broken: dict[Path, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def numbers(self) -> frozenset[int]:
        """Those known to be lost. A file that went is noticed once `any_of` is asked about it."""
        lost = self._numbers
        self.any_of(random.sample([*lost], min(len(lost), _MOST_LOOKED_FOR)))
        return self._numbers

    def any_of(self, numbers: Iterable[int]) -> bool:
        """Whether one of these pictures is lost now."""
        lost = {n: self._is_lost(self._paths[n]) for n in numbers if n in self._paths}
        if any(is_lost != (number in self._numbers) for number, is_lost in lost.items()):
            self._look_at_all()  # Files tend to come and go together.
        return any(lost.values())

    def note_gone(self, path: Path) -> None:
        self.any_of(number for number, known in self._paths.items() if known == path)

    def note_broken(self, path: Path) -> None:
        """Count a file as lost until it changes."""
        with contextlib.suppress(OSError):
            self._broken[path] = _stamp(path.stat())

    def _is_lost(self, path: Path) -> bool:
        try:
            status = path.stat()
        except OSError:
            return True
        return self._broken.get(path) == _stamp(status) or not stat.S_ISREG(status.st_mode)

    def _look_at_all(self) -> None:
        with self._lock:
            lost = frozenset(n for n, path in self._paths.items() if self._is_lost(path))
            new = {self._paths[number] for number in lost - self._numbers}
            self._numbers = lost
        # One that is broken has been named, with its fault.
        gone = sorted(path for path in new if not (path in self._broken and os.path.isfile(path)))
        for path in gone[:_MOST_NAMED]:
            _log.error("The file %r is gone. It is left out until it is back.", str(path))
        if len(gone) > _MOST_NAMED:
            _log.error("So are %s more files.", f"{len(gone) - _MOST_NAMED:,}")


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_ctime_ns
