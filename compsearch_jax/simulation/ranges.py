"""Sets of search numbers, in memory that follows their gaps and not their size."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Ranges:
    edges: np.ndarray
    """Ascending: where a range starts, where it has ended, where the next starts, and so on."""

    @classmethod
    def below(cls, end: int) -> "Ranges":
        return cls(np.array([0, end] if end else [], np.int64))

    @classmethod
    def of(cls, numbers: np.ndarray) -> "Ranges":
        """From distinct numbers in any order."""
        numbers = np.sort(numbers).astype(np.int64)
        starts, ends = np.diff(numbers, prepend=-2) > 1, np.diff(numbers, append=2**62) > 1
        return cls(np.column_stack([numbers[starts], numbers[ends] + 1]).ravel())

    def __len__(self) -> int:
        return int((self.edges[1::2] - self.edges[::2]).sum())

    def __xor__(self, other: "Ranges") -> "Ranges":
        """What lies in just one: the union of disjoint sets, or a set without a part of it."""
        return Ranges(np.setxor1d(self.edges, other.edges, assume_unique=True))

    def first(self, count: int) -> "Ranges":
        """The lowest `count`, or all."""
        starts, ends = self.edges[::2], self.edges[1::2]
        before = np.cumsum(ends - starts) - (ends - starts)
        table = np.column_stack([starts, np.minimum(ends, starts + count - before)])
        return Ranges(table[before < count].ravel())

    def share(self, index: int, shares: int) -> "Ranges":
        """One of `shares` parts of about equal size."""
        low, high = (self.first(len(self) * part // shares) for part in (index, index + 1))
        return high ^ low

    def numbers(self) -> np.ndarray:
        starts, sizes = self.edges[::2], self.edges[1::2] - self.edges[::2]
        return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(len(self))
