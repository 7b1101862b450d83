"""The quick way through a piece of text that holds only whole numbers, plainly written."""

import contextlib
import io
from collections.abc import Callable, Iterable

import numpy as np

_LARGEST = 2**24


class PlainNumbers:
    """Parses with NumPy, ten times as fast as cell by cell, where that gives the same result."""

    def __init__(
        self, separator: str, width: int, look_up: Callable[[Iterable[str]], np.ndarray]
    ) -> None:
        self._separator, self._width, self._look_up = separator, width, look_up
        self._codes = np.zeros(1, np.int32)

    def parse(self, piece: str) -> np.ndarray | None:
        """The numbers, with a row for each line, or None."""
        if not piece[:1].isdecimal():
            return None
        with contextlib.suppress(ValueError):
            piece = piece.replace("\r\n", "\n")
            values = np.loadtxt(io.StringIO(piece), np.int64, None, self._separator, ndmin=2)
            if values.shape[1] == self._width and values.min() >= -1 and values.max() < _LARGEST:
                # A blank line, a plus sign or a leading zero would make the text longer than this.
                extra = sum(np.count_nonzero(values >= 10**power) for power in range(1, 8))
                length = 2 * values.size + extra + np.count_nonzero(values < 0)
                return values if length == len(piece) + (piece[-1] != "\n") else None
        return None

    def encode(self, values: np.ndarray) -> np.ndarray:
        """The codes that `values` have as cells. That of −1 is the last entry of the table."""
        if values.max() + 2 > len(self._codes):
            self._codes = np.zeros(2 * values.max() + 2, np.int32)
        new = np.unique(values[self._codes[values] == 0])
        self._codes[new] = self._look_up(map(str, new.tolist()))
        return self._codes[values]
