"""Sums over any number of triplets, in pieces of one size, so that each kernel compiles once."""

from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np

from compsearch_jax.collection.contests import Guess
from compsearch_jax.numerics.device_tuning import device_tuning

Total = TypeVar("Total")


def triplets_a_piece(dim: int) -> int:
    return max(device_tuning().question_block // max(dim * dim // 4, 32), 64)


def add_all(
    add: Callable[[Total, Guess, np.ndarray, np.ndarray], Total],
    total: Total,
    guess: Guess,
    triplets: np.ndarray,
    weights: np.ndarray | float,
) -> Total:
    """`add` takes the total so far, and some triplets with their weights, which may be 0."""
    size, weights = triplets_a_piece(guess.points.shape[1]), np.broadcast_to(weights, len(triplets))
    total = jax.device_put(total)
    for start in range(0, len(triplets), size):
        rows = np.arange(start, start + size)
        own = np.where(rows < len(triplets), weights.take(rows, mode="clip"), 0)
        ids = triplets.take(rows, 0, mode="clip").astype(np.int32)
        total = add(total, guess, ids, own.astype(guess.points.dtype))
    return total
