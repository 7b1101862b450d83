"""How far judgments behave as those about points in a space do, without a fit.

Two items that are near a third tend to be near each other. So if each answer votes for one pair as
near and for others as far, the product of the votes around a triangle tends to be positive. Answers
that are reversed make it negative, and answers read from the wrong columns leave it near 0.
"""

import numpy as np
import scipy.sparse

from compsearch_jax.judgments.limits import PREFERENCE, count_anchors
from compsearch_jax.judgments.table import Judgments

CLEAR = 3.0
"""Standard deviations that chance seldom reaches."""
_MOST_ROWS, _SHUFFLES = 4000, 24
# For the pairs (0, 1), (0, 2) and (1, 2) of a row's three items.
_VOTES = {"pick": (1, -1, 0), "odd-one-out": (2, -1, -1), "most-central": (1, 1, -2)}


def transitivity(judgments: Judgments) -> float:
    """In standard deviations above that of random answers to the same questions."""
    if judgments.kind == PREFERENCE:  # It says nothing of which items are near each other.
        return 0.0
    rows = judgments[:_MOST_ROWS]._decisions()[0][:_MOST_ROWS, :3]
    # A question that is asked again would close triangles with itself.
    rows = rows[np.unique(np.sort(rows, 1), axis=0, return_index=True)[1]]
    rows = np.unique(rows, return_inverse=True)[1].reshape(rows.shape)
    if _are_in_one_order(rows[:, 1], rows[:, 2], rows.max() + 1):
        return 0.0
    votes, fixed = _VOTES[judgments._form], count_anchors(judgments._form)
    rng, by_chance = np.random.default_rng(0), []
    for _ in range(_SHUFFLES):
        shuffled = np.hstack([rows[:, :fixed], rng.permuted(rows[:, fixed:], axis=1)])
        by_chance.append(_around_triangles(shuffled, votes))
    spread = np.std(by_chance, ddof=1)
    return float((_around_triangles(rows, votes) - np.mean(by_chance)) / spread) if spread else 0.0


def _are_in_one_order(first: np.ndarray, second: np.ndarray, items: int) -> bool:
    """As in a list of all questions. Such an order is transitive, but nobody's answer."""
    firsts, seconds = (np.bincount(side, minlength=items) for side in (first, second))
    share = firsts / np.maximum(firsts + seconds, 1)
    return (share[first] >= share[second]).mean() > 0.97


def _around_triangles(rows: np.ndarray, votes: tuple[int, int, int]) -> int:
    pairs, size = (rows[:, [0, 0, 1]].ravel(), rows[:, [1, 2, 2]].ravel()), rows.max() + 1
    tally = scipy.sparse.csr_array((np.tile(votes, len(rows)), pairs), (size, size))
    tally += tally.T
    return (tally @ tally).multiply(tally).sum()
