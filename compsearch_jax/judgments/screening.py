"""Checks of the arguments of `Judgments`, and of the rows that no person could have given."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from compsearch_jax.judgments.limits import KINDS, MOST_OPTIONS, MOST_ROWS, PREFERENCE, WIDTHS

_LARGEST_WEIGHT = 1e12
Faults = dict[str, np.ndarray]
"""For each cause, which rows have it. A row is counted under the first of its causes."""

MISSING, WEIGHTLESS = "an id is missing", "the weight is 0"
TIE, UNANSWERED = "the answer is a tie", "there is no answer"
NO_ANSWERS = "these are questions with no answers"
CHECK, TWICE = "the anchor is also an option", "an item is named twice"
MARKED_CHECK = "the question is an attention check"
"""The table says so, and so there is nothing wrong with the row."""
_MOST_LISTED = 20


class Numbering(NamedTuple):
    """What the user calls a row, the numbers by which they know given rows, and how one reads."""

    word: str = "row"
    numbers: Callable[[np.ndarray], np.ndarray] = np.asarray
    name: Callable[[int], str] = str


def check_kind(kind: str) -> None:
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}; got {kind!r}")


def check_similarity(kind: str | None, caller: str) -> None:
    """Refuse preferences, for a `caller` that needs to know which items are alike."""
    if kind == PREFERENCE:
        raise ValueError(
            f"{caller} is for judgments of similarity, and these are of the kind preference, "
            "which embed, cross_validate and evaluate take"
        )


def check_shape(shape: tuple[int, ...], kind: str) -> None:
    """Refuse a table that cannot hold judgments of `kind`."""
    check_kind(kind)
    if shape[:1] == (0,):
        raise ValueError("there are no judgments")
    singles_out = kind in ("odd-one-out", "most-central") and shape[1:] == (4,)
    least = 2 if kind == PREFERENCE else 3
    if len(shape) != 2 or not (singles_out or shape[1] == WIDTHS.get(kind, max(shape[1], least))):
        wanted = WIDTHS.get(kind, f"{least} or more")
        raise ValueError(f"judgments of kind {kind} have the shape (rows, {wanted}), got {shape}")
    if shape[1] > MOST_OPTIONS + 1:
        raise ValueError(f"a row has at most {MOST_OPTIONS} options, got {shape[1] - 1:,}")
    if shape[0] > MOST_ROWS:
        raise ValueError(f"there may be at most {MOST_ROWS:,} rows, got {shape[0]:,}")


def check_ranked(
    ranked: npt.ArrayLike | None, kind: str, shape: tuple[int, ...]
) -> np.ndarray | None:
    if kind in WIDTHS:
        if ranked is not None:
            raise ValueError(f"ranked applies to rankings, choices and preferences, not to {kind}")
        return None
    options = shape[1] - 1
    ranked = np.asarray((options if kind == "ranking" else 1) if ranked is None else ranked)
    if ranked.dtype.kind not in "iu" or (ranked.ndim == 0 and not 1 <= ranked <= options):
        raise ValueError(f"ranked must be from 1 to {options}, the number of options; got {ranked}")
    ranked = ranked if ranked.ndim else np.full(shape[0], ranked)
    return for_each_row(ranked, "ranked", shape[0]).astype(np.int64)


def check_weights(weights: npt.ArrayLike, count: int, numbering: Numbering) -> np.ndarray:
    weights = for_each_row(weights, "weights", count)
    if weights.dtype.kind not in "biuf":
        raise ValueError(f"weights must be numbers, got {weights.dtype}")
    if (bad := np.flatnonzero(~((weights >= 0) & (weights <= _LARGEST_WEIGHT)))[:1]).size:
        raise ValueError(
            f"{numbering.word} {numbering.name(numbering.numbers(bad)[0])}: a count or weight must "
            f"be a number from 0 to {_LARGEST_WEIGHT:g}, got {weights[bad[0]]:g}"
        )
    return (weights / min(weights[weights > 0].mean() if weights.any() else 1, 1)).astype(
        np.float32
    )


def for_each_row(values: npt.ArrayLike, name: str, count: int) -> np.ndarray:
    values = np.asarray(values)
    if values.shape != (count,):
        raise ValueError(
            f"{name} must have an entry for each of {count:,} rows, got {values.shape}"
        )
    return values


class Misfit(ValueError):
    """The rows contradict the way in which they were read."""


def resolve(
    rows: np.ndarray, kind: str, ranked: npt.ArrayLike | None
) -> tuple[np.ndarray, np.ndarray | None, Faults]:
    """Rows about similarity as they are held, how many options each has picked, and the faults."""
    picked = check_ranked(ranked, kind, rows.shape)
    if kind == "answer":
        rows, found = resolve_answers(rows)
    elif picked is None and rows.shape[1] == 4:
        rows, found = resolve_singled_out(rows, 2 if kind == "odd-one-out" else 0)
    elif picked is None:
        found = {MISSING: np.logical_or.reduce([ids < 0 for ids in rows.T])}
    else:
        rows, found = close_gaps(rows, picked)
        options = (rows >= 0).sum(1) - 1
        if kind == "ranking" or ranked is None or not np.ndim(ranked):
            capped = np.minimum(picked, options - 1)  # The last place is no decision.
            picked = capped if kind == "ranking" else np.where(options == 2, capped, picked)
        found["all options or none are chosen"] = (picked < 1) | (picked >= options)
    return rows, picked, found


def resolve_answers(rows: np.ndarray) -> tuple[np.ndarray, Faults]:
    """Turn (anchor, left, right, chosen) into triplets."""
    anchor, left, right, chosen = rows.T
    faults = {
        MISSING: (rows < 0).any(1),
        "the one chosen is neither option": (chosen != left) & (chosen != right),
    }
    return np.stack([anchor, chosen, np.where(chosen == left, right, left)], 1), faults


def resolve_singled_out(rows: np.ndarray, place: int) -> tuple[np.ndarray, Faults]:
    """Turn three items and the one singled out into three items, with that one at `place`."""
    is_it = rows[:, :3] == rows[:, 3:]
    faults = {MISSING: (rows < 0).any(1), "the one chosen is not among the three": ~is_it.any(1)}
    return np.take_along_axis(
        rows, (np.arange(3) + is_it.argmax(1)[:, None] - place) % 3, 1
    ), faults


def close_gaps(rows: np.ndarray, ranked: np.ndarray) -> tuple[np.ndarray, Faults]:
    """Move padding to the end of each row. The anchor and the options picked must be there."""
    blank = rows < 0
    filled = rows.shape[1] - blank.sum(1)
    needed = np.arange(rows.shape[1]) <= np.minimum(ranked, filled - 2)[:, None]
    faults = {
        MISSING: (blank & needed).any(1) | blank[:, 0],
        "there are fewer than two options": filled < 3,
    }
    closed = np.take_along_axis(rows, np.argsort(blank, 1, kind="stable"), 1)
    return closed[:, : max(3, filled.max())], faults


def find_repeats(rows: np.ndarray, anchored: bool) -> Faults:
    """Find the rows that name an item twice."""
    first, *others = rows.T
    with_first = np.logical_or.reduce([first == other for other in others])
    if len(others) == 1:
        return {TWICE: with_first}
    if len(others) == 2:
        among_others = others[0] == others[1]
    else:
        options = np.sort(rows[:, 1:], 1)
        among_others = ((options[:, 1:] == options[:, :-1]) & (options[:, 1:] >= 0)).any(1)
    if not anchored:
        return {TWICE: with_first | among_others}
    return {CHECK: with_first, "an option is named twice": among_others}


def find_checks(faults: list[Faults], rows: np.ndarray, kind: str) -> np.ndarray:
    """The attention checks: rows whose only fault is that the anchor is also an option, or that two
    of the three items of an odd-one-out are the same."""
    sign = TWICE if kind == "odd-one-out" else CHECK
    checks = np.zeros(len(rows), bool)
    for found in faults:
        checks |= found.get(sign, False)
    for found in faults:
        for cause in found.keys() - {sign}:
            checks &= ~found[cause]
    if sign == TWICE:
        checks[checks] = np.ptp(rows[checks], axis=1) > 0
    return checks


def sift(
    faults: list[Faults], count: int, numbering: Numbering, strict: bool
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return which rows to keep, and for each cause the numbers of those left out."""
    keep = np.ones(count, bool)
    left_out: dict[str, np.ndarray] = {}
    for found in faults:
        for cause, rows in found.items():
            if (rows := rows & keep).any():
                keep &= ~rows
                numbers = numbering.numbers(np.flatnonzero(rows))
                left_out[cause] = np.union1d(left_out.get(cause, numbers), numbers)
    report = "; ".join(describe(left_out, numbering.word, numbering.name))
    ties, unanswered = (faults[0].get(cause, np.zeros(count, bool)) for cause in (TIE, UNANSWERED))
    if not (answered := count - (ties | unanswered).sum()):
        raise ValueError("every answer is a tie" if ties.any() else NO_ANSWERS)
    if 2 * keep.sum() < answered:
        raise Misfit(f"most rows are impossible, so is the kind right? {report}")
    if left_out.keys() - {TIE, MARKED_CHECK} and strict:
        raise ValueError(f"strict reading refuses {report}")
    return keep, left_out


def count_left_out(left_out: dict[str, np.ndarray]) -> tuple[int, dict[str, int]]:
    """The number of attention checks that were meant, and of the other rows for each cause."""
    counts = {cause: len(rows) for cause, rows in left_out.items()}
    return counts.pop(MARKED_CHECK, 0), counts


def describe(
    left_out: dict[str, np.ndarray], word: str, name: Callable[[int], str] = str
) -> list[str]:
    """A phrase for each cause, but for attention checks that were meant."""
    phrases = []
    for cause, numbers in left_out.items():
        if cause == MARKED_CHECK:
            continue
        plural = "s" if len(numbers) > 1 else ""
        listed = ", ".join(map(name, numbers[:_MOST_LISTED]))
        if len(numbers) > _MOST_LISTED:
            listed += ", …"
        phrases.append(f"{len(numbers):,} row{plural} in which {cause} ({word}{plural} {listed})")
    return phrases
