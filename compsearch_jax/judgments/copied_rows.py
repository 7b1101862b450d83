"""Tell rows that were copied from questions that people answered again.

One row cannot show which it is. But people contradict themselves and each other, and copies never
do, so rows are copies where they agree for longer, or more often, than people would.
"""

import math
from typing import NamedTuple

import numpy as np

from compsearch_jax.judgments.limits import count_anchors
from compsearch_jax.judgments.questions import ODD, blocks, question_keys, row_keys, scramble
from compsearch_jax.judgments.table import Judgments

SHORTEST_BLOCK = 16
_FALSE_ALARMS = 1e-4
_SAMPLED_ROWS = 2**20
_MOST_AGREEMENT = 0.95
"""Between two people. The rows may show more, since their copies count in."""
_FEWEST_SHUFFLED = 64
# The share of repeated questions with differing answers. Some repeats among copies are by chance.
_MOST_DISPUTED, _MOST_DISPUTED_IN_ALL = 0.03, 0.1


class Copies(NamedTuple):
    rows: int
    """How many are copies."""
    originals: np.ndarray
    """For each row, the first of those that it must stay with."""


class _Repeats(NamedTuple):
    """The repeats among all rows of some of the questions."""

    share: float
    """Of the questions that were looked at."""
    asked: np.ndarray
    """How often each was asked."""
    disputed: np.ndarray
    """Whether each has rows that differ."""
    given: np.ndarray
    """How often each distinct row occurs."""

    @classmethod
    def of(cls, questions: np.ndarray, rows: np.ndarray) -> "_Repeats":
        share = min(_SAMPLED_ROWS / len(rows), 1)
        sampled = questions <= np.uint64(int(share * 2**32) * 2**32 - 1)
        _, first, given = np.unique(rows[sampled], return_index=True, return_counts=True)
        _, question, answers = np.unique(
            questions[sampled][first], return_inverse=True, return_counts=True
        )
        return cls(share, np.bincount(question, given).astype(int), answers > 1, given)

    @property
    def agreement(self) -> float:
        """How often two rows of one question are the same."""
        agreement = _pairs(self.given) / max(_pairs(self.asked), 1)
        return min(agreement, _MOST_AGREEMENT)


def find_copies(judgments: Judgments, group_of: np.ndarray | None) -> Copies | None:
    """`group_of` numbers the group of each row, if groups count."""
    count = len(judgments)
    if count < 2 * SHORTEST_BLOCK:
        return None
    rows = row_keys(judgments)
    if _equal_pairs(rows.copy()) < SHORTEST_BLOCK:
        return None
    questions = question_keys(judgments)
    repeats, places = _Repeats.of(questions, rows), np.arange(count, dtype=np.int32)
    originals = _in_copied_runs(questions, rows, repeats)
    if group_of is not None:
        twins = _in_copied_groups(questions, rows, group_of, repeats)
        originals = np.where(originals == places, twins, originals)
    while not np.array_equal(earlier := originals[originals], originals):
        originals = earlier
    is_first = originals == places
    if not is_first.all():
        repeats = _Repeats.of(questions[is_first], rows[is_first])
    distinct = int(is_first.sum())
    shuffled = _count_shuffled(judgments, distinct, repeats)
    if shuffled and group_of is None:
        # Which of a question's rows are copies is unknown. Were only equal rows kept together,
        # an answer would be predicted from its opposites alone.
        originals = _first_equal(questions)
    elif shuffled and group_of is not None:
        within = _first_equal(rows + scramble(group_of.astype(np.uint64)))
        alone = np.bincount(within, minlength=count)[within] == 1
        originals = np.where(is_first, np.where(alone, _first_equal(rows), within), originals)
    copied = count - distinct + shuffled
    return Copies(copied, originals) if copied else None


def _in_copied_runs(questions: np.ndarray, rows: np.ndarray, repeats: _Repeats) -> np.ndarray:
    """For each row, its place in an earlier run of the same rows, or else its own."""
    count = len(rows)
    places = np.arange(count, dtype=np.int32)
    pairs = count * (count - 1) / 2
    length = _telling_length(pairs, _pairs(repeats.given) / repeats.share / pairs)
    if length >= count or not (same := _equal_pairs(_run_keys(rows, questions, length))):
        return places
    if (asked_again := _equal_pairs(_run_keys(questions, questions, length))) > same:
        # People were given the same questions in the same order, and may agree for a while.
        length = max(length, _telling_length(asked_again, repeats.agreement))
    if length >= count:
        return places
    shifts = places[: count - length + 1] - _first_equal(_run_keys(rows, questions, length))
    shifts = np.pad(shifts, (0, length - 1))
    last_start = np.maximum.accumulate(np.where(shifts > 0, places, 0))
    return places - np.where(places - last_start < length, shifts[last_start], 0)


def _in_copied_groups(
    questions: np.ndarray, rows: np.ndarray, group_of: np.ndarray, repeats: _Repeats
) -> np.ndarray:
    """The same for groups that have the rows of an earlier group, in any order."""
    sizes = np.bincount(group_of)
    by_rows, by_questions = np.zeros((2, len(sizes)), np.uint64)
    for block in blocks(len(rows)):
        np.add.at(by_rows, group_of[block], rows[block])
        np.add.at(by_questions, group_of[block], scramble(questions[block]))
    length = SHORTEST_BLOCK
    if (asked_again := _equal_pairs(by_questions)) > _equal_pairs(by_rows.copy()):
        length = _telling_length(asked_again, repeats.agreement)
    twin = _first_equal(by_rows)
    has_twin = (np.bincount(twin)[twin] > 1) & (sizes >= length)
    originals = np.arange(len(rows), dtype=np.int32)
    if len(found := originals[has_twin[group_of]]):
        first = found[_first_equal(rows[found] + by_rows[group_of[found]])]
        originals[found] = np.where(group_of[first] == group_of[found], found, first)
    return originals


def _count_shuffled(judgments: Judgments, count: int, repeats: _Repeats) -> int:
    """About how many of the `count` rows that have these `repeats` are copies in no order."""

    def is_telling(distinct: int, times: int) -> bool:
        return distinct >= SHORTEST_BLOCK and distinct * (times - 1) >= _FEWEST_SHUFFLED

    if is_telling(len(repeats.given), times := int(np.gcd.reduce(repeats.given))):
        return count - count // times
    if repeats.disputed.sum() > _MOST_DISPUTED_IN_ALL * (repeats.asked > 1).sum():
        return 0
    # Exact answers never differ either, but their questions recur only by chance.
    by_chance = repeats.share * count**2 / 2 * _chance_of_one_question(judgments)
    questions, disputed = (np.bincount(repeats.asked, x) for x in (None, repeats.disputed))
    return round(
        sum(
            int(questions[times]) * (times - 1) / repeats.share
            for times in np.flatnonzero(questions).tolist()
            if is_telling(questions[times], times)
            and disputed[times] <= _MOST_DISPUTED * questions[times]
            and questions[times] * math.comb(times, 2) > 2 * by_chance
        )
    )


def _chance_of_one_question(judgments: Judgments) -> float:
    """That two rows ask the same, were each item drawn by how often it occurs."""
    sample = judgments._positions[:: max(len(judgments) // _SAMPLED_ROWS, 1)]

    def meeting(items: np.ndarray) -> float:
        return float(np.square(np.bincount(items) / len(items)).sum())

    anchors = count_anchors(judgments._form)
    options = sample[:, anchors:]
    fewest, each = int((options >= 0).sum(1).min()), meeting(options[options >= 0])
    chance = math.prod(min(place * each, 1) for place in range(1, fewest + 1))
    if judgments.people is not None and judgments._people is not None:
        return chance * meeting(judgments._people)
    return chance * meeting(sample[:, 0]) if anchors else chance


def _telling_length(pairs: float, chance: float) -> int:
    """So many rows are alike by accident in none of `pairs` places, if one is with `chance`."""
    if chance <= 0:
        return SHORTEST_BLOCK
    length = math.log(_FALSE_ALARMS / pairs) / math.log(min(chance, 1 - 1e-9))
    return max(math.ceil(length), SHORTEST_BLOCK)


def _run_keys(keys: np.ndarray, questions: np.ndarray, length: int) -> np.ndarray:
    """A key for each run of `length` rows: Σ keys[i + j] ODD^j, from prefix sums modulo 2⁶⁴."""
    runs = np.empty(len(keys) - length + 1, np.uint64)
    for block in blocks(len(runs)):
        start, size = block.start, len(runs[block])
        span = keys[start : start + size + length - 1]
        sums = np.append(np.uint64(0), np.cumsum(span * np.cumprod(np.full(len(span), ODD))))
        undo = np.cumprod(np.full(size, pow(int(ODD), -1, 2**64), np.uint64))
        runs[block] = (sums[length:] - sums[:size]) * undo
        # In a file sorted by question, a run within one question recurs without being a copy.
        within = questions[start : start + size] == questions[start + length - 1 :][:size]
        runs[block][within] = start + np.flatnonzero(within)
    return runs


def _pairs(counts: np.ndarray) -> int:
    return int((counts * (counts - 1) // 2).sum())


def _equal_pairs(keys: np.ndarray) -> int:
    """How many pairs of `keys` are equal. It sorts them in place."""
    keys.sort()
    edges = np.flatnonzero(np.diff(keys[1:] == keys[:-1], prepend=False, append=False))
    return _pairs(edges[1::2] - edges[::2] + 1)


def _first_equal(keys: np.ndarray) -> np.ndarray:
    """For each key, the first place at which it occurs."""
    order = keys.argsort().astype(np.int32)
    keys = keys[order]
    is_new = np.append(True, keys[1:] != keys[:-1])
    del keys
    least = np.minimum.reduceat(order, np.flatnonzero(is_new))
    first = np.empty_like(order)
    first[order] = least[np.cumsum(is_new, dtype=np.int32) - 1]
    return first
