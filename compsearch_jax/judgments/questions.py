"""Which rows ask the same question, found by hashing and sorting.

A key has 64 bits, so two of 40 million rows share one by accident once in 20,000 data sets.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from compsearch_jax.judgments.preferences import hash_labels
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.numerics.checks import count_cores

ODD = np.uint64(0x9E3779B97F4A7C15)
_ROWS_A_BLOCK = 2**16
_FOLD_BITS = 10


def blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + _ROWS_A_BLOCK) for start in range(0, count, _ROWS_A_BLOCK))


def _by_block(count: int, keys_of: Callable[[slice], np.ndarray]) -> np.ndarray:
    """A key for each of `count` rows, on all cores, which NumPy lets run together."""
    keys = np.empty(count, np.uint64)

    def fill(block: slice) -> None:
        keys[block] = keys_of(block)

    with ThreadPoolExecutor(count_cores()) as threads:
        list(threads.map(fill, blocks(count)))
    return keys


def scramble(keys: np.ndarray) -> np.ndarray:
    """Keys whose sums show nothing of what the keys had in common."""
    keys = (keys ^ keys >> 32) * ODD
    return (keys ^ keys >> 29) * ODD


def person_keys(judgments: Judgments) -> Callable[[slice], np.ndarray | np.uint64]:
    """For some rows, what their people add to their keys. Only a preference belongs to a person."""
    people, of_row = judgments.people, judgments._people
    if people is None or of_row is None:
        return lambda block: np.uint64(0)
    # Twice, since once would give people the keys that a fit's memory gives to items.
    keys = scramble(scramble(hash_labels(people) * ODD + ODD) + ODD)
    return lambda block: keys[of_row[block]]


def question_keys(judgments: Judgments) -> np.ndarray:
    """Equal for rows with the same anchor or person and options, whatever the answer."""
    of_item, of_people = _item_keys(judgments), person_keys(judgments)

    def keys_of(block: slice) -> np.ndarray:
        first, *others = (of_item[column] for column in judgments._positions[block].T)
        return sum(
            others, scramble(first) if judgments._form == "pick" else first + of_people(block)
        )

    return _by_block(len(judgments), keys_of)


def row_keys(judgments: Judgments) -> np.ndarray:
    """Equal for rows that are the same in all but their group."""
    of_item, of_people = _item_keys(judgments), person_keys(judgments)

    def keys_of(block: slice) -> np.ndarray:
        keys, *others = (of_item[column] for column in judgments._positions[block].T)
        for column in others:
            keys = keys * ODD + column
        if judgments._ranked is not None:
            keys += judgments._ranked[block].astype(np.uint64) << 32
        if judgments.weights is not None:
            keys += judgments.weights[block].astype(np.float32).view(np.uint32)
        return scramble(keys + of_people(block))

    return _by_block(len(judgments), keys_of)


def _item_keys(judgments: Judgments) -> np.ndarray:
    """Padding lands in the last entry, which is 0."""
    keys = np.random.default_rng(0).integers(2**64, size=len(judgments.ids) + 1, dtype=np.uint64)
    keys[-1] = 0
    return keys


def asked_in(training: Judgments, held: Judgments) -> np.ndarray:
    """For each row of `held`, whether `training`, which has the same ids, asks its question."""
    known = question_keys(training)
    known.sort()
    return _is_among(question_keys(held), known)


def asked_in_another_fold(judgments: Judgments, fold_of: np.ndarray) -> np.ndarray:
    keys = question_keys(judgments)
    keys >>= _FOLD_BITS
    tagged = keys << _FOLD_BITS
    tagged |= fold_of.astype(np.uint16)
    tagged.sort()
    other_fold = tagged[1:] != tagged[:-1]
    tagged >>= _FOLD_BITS
    return _is_among(keys, tagged[1:][other_fold & (tagged[1:] == tagged[:-1])])


def _is_among(keys: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    found = np.zeros(len(keys), bool)
    for block in blocks(len(keys) if len(ascending) else 0):
        order = keys[block].argsort()  # In order, the look-ups stay in the cache.
        wanted = keys[block][order]
        found[block][order] = ascending.take(ascending.searchsorted(wanted), mode="clip") == wanted
    return found
