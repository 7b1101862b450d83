"""What a fit remembers of its training rows: enough to know them again, in any order.

A row's key has a hash of its question in the high bits, and one of its answer in the low bits.
Items count by their positions in the fit, and the people of preferences by their labels. Of a large
set, only the lowest keys are kept, which is the same sample of the questions in every set.
"""

import warnings
from typing import NamedTuple, Self

import numpy as np

from compsearch_jax.judgments.questions import ODD, blocks, person_keys, scramble
from compsearch_jax.judgments.table import Judgments

_MOST_KEYS = 2**18
_ANSWER_BITS = np.uint64(16)
_HIGHEST = np.uint64(2**64 - 1)
# People who answer again disagree more often than this, and so many rows are enough to see it.
_AS_COPIES_AGREE, _FEWEST_COMPARED = 0.97, 30
_FEWEST_CONTAINED = 10
_DIFFER = 0.25
"""The share of two people's answers to one question that usually differ."""


class SeenRows(NamedTuple):
    keys: np.ndarray
    """Ascending."""
    rows: int
    """How many rows there were. If that is more than the keys, those are a sample."""

    @classmethod
    def of(cls, judgments: Judgments) -> Self:
        limit = _HIGHEST // np.uint64(max(-(-len(judgments) // _MOST_KEYS), 1))
        keys = _keys_below(judgments, limit | np.uint64(2**16 - 1))
        return cls(np.sort(keys), len(judgments))

    def joined(self, judgments: Judgments) -> Self:
        """With the rows of `judgments` too."""
        keys = np.append(self.keys, _keys_below(judgments, self._limit))
        return type(self)(np.sort(keys), self.rows + len(judgments))

    @property
    def is_whole(self) -> bool:
        return len(self.keys) == self.rows

    def share_in(self, judgments: Judgments) -> float:
        """The share of the remembered rows that `judgments` have."""
        return _in_common(self.keys, _keys_below(judgments, self._limit)) / max(len(self.keys), 1)

    def _are_among(self, judgments: Judgments) -> bool:
        """Whether `judgments` hold training rows, and not just new answers to their questions."""
        keys = _keys_below(judgments, self._limit)
        questions, counts = np.unique(self.keys >> _ANSWER_BITS, return_counts=True)
        asked = keys[np.isin(keys >> _ANSWER_BITS, questions)]
        # Of a question that many have answered, nearly any new answer is a training row too.
        once = asked[np.isin(asked >> _ANSWER_BITS, questions[counts == 1])]
        # New rows meet a question by chance about as often as the training rows meet each other's.
        by_chance = len(keys) * np.count_nonzero(counts == 2) * 2 / max(len(self.keys), 1)
        is_beyond_chance = len(once) > 1.5 * by_chance + _FEWEST_COMPARED
        may_differ = (1 - _AS_COPIES_AGREE) * len(once) + is_beyond_chance * _DIFFER * by_chance
        if len(once) >= _FEWEST_COMPARED and (~np.isin(once, self.keys)).sum() <= may_differ:
            return True
        common, sizes = _in_common(self.keys, asked), (len(self.keys), len(asked))
        if common < _FEWEST_CONTAINED:
            return False
        is_part = common == len(keys) and 2 * len(once) > len(keys)
        return is_part or (common == min(sizes) and 2 * common >= max(sizes))

    def fair_rows(self, judgments: Judgments, name: str) -> np.ndarray:
        """Which rows may score the fit called `name`. It refuses a set that leaves none.

        If some were training rows, all go that share a question with one. Leaving out only those
        that share the answer too would bias the rest.
        """
        if not self._are_among(judgments):
            return np.ones(len(judgments), bool)
        keys = _keys_below(judgments, _HIGHEST)
        asked = np.isin(keys >> _ANSWER_BITS, self.keys >> _ANSWER_BITS)
        if asked.all() or not self.is_whole:
            raise ValueError(
                f"{name} was trained on these rows, so its score on them would be too high; score "
                "it on rows that it has not seen, or cross-validate"
            )
        warnings.warn(
            f"{name} was trained on some of these rows, so the {asked.sum():,} of {len(asked):,} "
            "that ask one of its questions are left out",
            stacklevel=4,
        )
        return ~asked

    @property
    def _limit(self) -> np.uint64:
        return _HIGHEST if self.is_whole else self.keys.max(initial=np.uint64(0))


def _keys_below(judgments: Judgments, limit: np.uint64) -> np.ndarray:
    """In the order of the rows. Files keep these keys, so how they are made must not change."""
    of_item = scramble(np.arange(1, len(judgments.ids) + 2, dtype=np.uint64) * ODD)
    of_item[-1] = 0  # Padding lands here.
    chosen = {"pick": 1, "odd-one-out": 2, "most-central": 0, "preference": 0}[judgments._form]
    of_people = person_keys(judgments)
    parts = [np.zeros(0, np.uint64)]
    for block in blocks(len(judgments)):
        items = [of_item[column] for column in judgments._positions[block].T]
        first = scramble(items[0]) if judgments._form == "pick" else items[0] + of_people(block)
        question = scramble(sum(items[1:], first)) >> _ANSWER_BITS << _ANSWER_BITS
        keys = question | items[chosen] >> np.uint64(64) - _ANSWER_BITS
        parts.append(keys[keys <= limit])
    return np.concatenate(parts)


def _in_common(one: np.ndarray, other: np.ndarray) -> int:
    """How many keys both have, where each counts as often as it does in both."""
    (first, ours), (second, theirs) = (np.unique(x, return_counts=True) for x in (one, other))
    _, here, there = np.intersect1d(first, second, assume_unique=True, return_indices=True)
    return int(np.minimum(ours[here], theirs[there]).sum())
