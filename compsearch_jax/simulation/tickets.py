"""The searches that a chunk may start. The host names ranges, and the device numbers them."""

import dataclasses
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

MOST_RANGES = 256
"""For one chunk. Only a resumed run has more than a few, and it takes them over several chunks."""
_LOW_BITS = 31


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


class RangeTable(NamedTuple):
    """`Ranges` in a fixed shape."""

    firsts: Int[Array, "2 ranges"]
    """The first number of each, `in_halves`."""
    ends: Int[Array, "ranges"]
    """How many numbers there are up to the end of each."""

    @classmethod
    def of(cls, ranges: Ranges) -> Self:
        firsts, sizes = ranges.edges[::2], ranges.edges[1::2] - ranges.edges[::2]
        ends = np.pad(sizes, (0, MOST_RANGES - len(sizes))).cumsum(dtype=np.int32)
        return cls._make([in_halves(firsts, MOST_RANGES), ends])

    def numbers(self, places: Int[Array, "n"]) -> Int[Array, "2 n"]:
        """The numbers at these places, `in_halves`. Past the end they mean nothing."""
        which = jnp.searchsorted(self.ends[:-1], places, side="right", method="scan_unrolled")
        offset = places - jnp.where(which > 0, self.ends[which - 1], 0)
        high, low = self.firsts[:, which]
        low = low.astype(jnp.uint32) + offset.astype(jnp.uint32)
        carry, low = low >> _LOW_BITS, low & (2**_LOW_BITS - 1)
        return jnp.stack([high + carry.astype(jnp.int32), low.astype(jnp.int32)])


class Tickets(NamedTuple):
    """The head of a worker's queue of searches.

    A chunk is queued before the one ahead of it has ended, so that one may yet take some of these.
    The lanes count what they take, and skip so many.
    """

    table: RangeTable
    targets: np.ndarray | Array | None
    """For each place in the table. None has them drawn among the items."""
    before: Int[Array, ""]
    """How many tickets the worker had before these, modulo 2³²."""
    more: Bool[Array, ""]
    """Whether the host has further tickets, so that the chunk should end when these do."""
    steps: Int[Array, ""]
    """The most steps that the chunk should take."""


def in_halves(numbers: np.ndarray, room: int) -> np.ndarray:
    """Search numbers as two rows of 31 bits, since JAX has no wider integers by default."""
    halves = np.zeros((2, room), np.int32)
    halves[:, : len(numbers)] = numbers >> _LOW_BITS, numbers & (2**_LOW_BITS - 1)
    return halves


def from_halves(halves: np.ndarray | Array) -> np.ndarray:
    high, low = np.asarray(halves, np.int64)
    return high << _LOW_BITS | low
