"""What a table held besides its judgments."""

from typing import NamedTuple, Protocol

import numpy as np


class OtherColumns(Protocol):
    """The columns that are not ids. An answer has an entry for each row of the table."""

    def has(self, name: str) -> bool: ...

    def labels(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The distinct labels in a column, and the position of each row's, or −1 for a blank."""

    def seconds(self) -> np.ndarray | None:
        """How long each answer took, if a column says so."""


class Source(NamedTuple):
    rows: int
    checks: np.ndarray
    """The rows that were attention checks, which are no judgments."""
    passed: np.ndarray
    chance: np.ndarray
    """Of passing each check by guessing."""
    columns: OtherColumns | None
