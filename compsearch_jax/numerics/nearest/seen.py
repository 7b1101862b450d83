"""The slots that a search has shown, in either of two forms with the same methods.

`add` is for one search. The other methods take many, with a leading axis of lanes.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int

from compsearch_jax.numerics.nearest.leaves import LEAF, take

Load = Callable[..., Array]
"""`load(array, *indices)` is `array[indices]`, in the form that the back end wants."""
Reader = Callable[[Int[Array, "n"], Int[Array, "n k"]], Int[Array, "n k"]]
"""Gives the words of so many lanes at k leaves each."""

# Bits are the quicker to read, so they serve up to 16 kB a search.
_MOST_WORDS = 4096
_LEAF_BITS = LEAF.bit_length() - 1


class Bits(NamedTuple):
    """A bit for every slot."""

    words: Int[Array, "leaves"]

    def add(self, slots: Int[Array, "picks"]) -> Self:
        """Skip any −1."""
        leaves, bits = slots // LEAF, jnp.where(slots < 0, 0, _bit(slots))
        # Slots of one leaf all write the same word, so their order does not matter.
        same_leaf = leaves[:, None] == leaves[None]
        together = jnp.bitwise_or.reduce(jnp.where(same_leaf, bits, 0), axis=1)
        words = self.words.at[leaves].set(
            self.words[leaves] | together, mode="drop", wrap_negative_indices=False
        )
        return self._replace(words=words)

    def all_words(self, leaves: int) -> Int[Array, "lanes leaves"]:
        return self.words

    def reader(self) -> Reader:
        return lambda lane, leaves: take(self.words, lane[:, None], leaves)

    def word(self, load: Load, lane: Int[Array, ""], leaf: Int[Array, ""]) -> Int[Array, ""]:
        return load(self.words, lane, leaf)


class Listed(NamedTuple):
    """A list of distinct slots, which takes room for the answers and not for the items."""

    slots: Int[Array, "rows 32"]
    """Filled row by row, and −1 after the last."""
    length: Int[Array, ""]

    def add(self, slots: Int[Array, "picks"]) -> Self:
        """A −1 takes a place too. What does not fit is dropped."""
        places = self.length + jnp.arange(len(slots), dtype=jnp.int32)
        table = self.slots.at[places // LEAF, places % LEAF].set(slots, mode="drop")
        return self._replace(slots=table, length=jnp.minimum(places[-1] + 1, table.size))

    def all_words(self, leaves: int) -> Int[Array, "lanes leaves"]:
        slots = lax.collapse(self.slots, 1)
        places = jnp.arange(len(slots))[:, None], slots // LEAF
        words = jnp.zeros((len(slots), leaves), jnp.int32).at[places]
        return words.add(_bit(slots), mode="drop", wrap_negative_indices=False)

    def reader(self) -> Reader:
        """It reads as far as the longest list goes, rounded up to a power of two."""
        room = self.slots.shape[1]
        depths = [rows for rows in (4 << n for n in range(room.bit_length())) if rows < room]
        which = (self.length.max() > LEAF * np.array(depths, np.int32)).sum()

        def read(rows: int, lane: Array, leaves: Array) -> Array:
            slots = self.slots.at[lane, :rows].get(mode="promise_in_bounds")
            bits = _bits_in(leaves[:, :, None], slots.reshape(len(lane), 1, -1))
            return jnp.bitwise_or.reduce(bits, axis=2)

        arms = [functools.partial(read, rows) for rows in (*depths, room)]
        return functools.partial(lax.switch, which, arms)

    def word(self, load: Load, lane: Int[Array, ""], leaf: Int[Array, ""]) -> Int[Array, ""]:
        def add_row(row: Array, bits: Array) -> Array:
            return bits | _bits_in(leaf, load(self.slots, lane, row))

        rows = lax.div(load(self.length, lane) + (LEAF - 1), np.int32(LEAF))
        # Triton has no reduction by "or". The slots are distinct, so their sum is the same.
        return lax.fori_loop(0, rows, add_row, jnp.zeros(LEAF, jnp.int32)).sum(dtype=jnp.int32)


Seen = Bits | Listed


def nothing_seen(leaves: int, most: int | None) -> Seen:
    """The smaller record for one search, which adds at `most` so many slots, and each only once."""
    if most is None or not _is_smaller_as_a_list(leaves, most):
        return Bits(jnp.zeros(leaves, jnp.int32))
    rows = max(-(-most // LEAF), 1)
    return Listed(jnp.full((rows, LEAF), -1, jnp.int32), jnp.int32(0))


def _is_smaller_as_a_list(leaves: int, most: int) -> bool:
    return leaves > max(most, _MOST_WORDS)


def _bit(slots: Array) -> Array:
    return np.int32(1) << (slots & (LEAF - 1))


def _bits_in(leaf: Array, slots: Array) -> Array:
    """The bit of each of `slots` that lies in `leaf`. A `where` would be slower on a CPU."""
    return (slots >> _LEAF_BITS == leaf).astype(np.int32) << (slots & (LEAF - 1))
