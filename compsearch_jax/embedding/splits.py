"""Split judgments so that what belongs together stays on one side."""

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from compsearch_jax.embedding.judgments import Judgments

FEWEST_TO_VALIDATE = 50
_MOST_VALIDATION_ROWS = 50_000
_FEWEST_GROUPS = 10


def host_generator(key: PRNGKeyArray, purpose: int) -> np.random.Generator:
    """NumPy's generator for `key`. It shuffles far faster than a device, and compiles nothing."""
    return np.random.default_rng([*np.asarray(jax.random.key_data(key)).tolist(), purpose])


def units(judgments: Judgments, by_group: bool = True) -> tuple[np.ndarray | None, int]:
    """Number the sets of rows that no split may cut, and count them. None means single rows.

    Weighted rows about the same items are one unit. Were the two sides of a vote of 7 to 3 split,
    each would be predicted from its opposite alone.
    """
    if by_group and judgments.groups is not None:
        keys = judgments.groups
    elif judgments.weights is not None:
        rows = judgments._positions.copy()
        rows[:, int(judgments._form == "pick") :].sort(1)
        keys = np.zeros(len(rows), np.uint64)
        for column in rows.T:  # A collision would only keep two questions together.
            keys = keys * np.uint64(0x9E3779B97F4A7C15) + column.astype(np.uint64)
    else:
        return None, len(judgments)
    distinct, unit = np.unique(keys, return_inverse=True)
    return unit, len(distinct)


def unit_name(judgments: Judgments) -> str:
    if judgments.groups is not None:
        return "group"
    return "row" if judgments.weights is None else "question"


def assign_folds(rng: np.random.Generator, judgments: Judgments, folds: int) -> np.ndarray:
    """The fold of each row."""
    unit, count = units(judgments)
    if count < folds:
        raise ValueError(
            f"{folds:,} folds need as many {unit_name(judgments)}s, and there are {count:,}"
        )
    fold = np.resize(np.arange(folds, dtype=np.int16), count)
    rng.shuffle(fold)
    return fold if unit is None else fold[unit]


def validation_rows(
    rng: np.random.Generator, judgments: Judgments, times: int = 1
) -> list[np.ndarray]:
    """Masks of up to `times` disjoint sets of rows to tune on. A tiny data set has none."""
    unit, count = units(judgments)
    if count < _FEWEST_GROUPS:
        unit, count = units(judgments, by_group=False)
    if len(judgments) < FEWEST_TO_VALIDATE or count < _FEWEST_GROUPS:
        return []
    share = min(0.2 if len(judgments) < 5000 else 0.1, _MOST_VALIDATION_ROWS / len(judgments))
    size = max(1, int(share * count))
    masks = []
    for picked in rng.choice(count, (min(times, count // size), size), replace=False):
        mask = np.zeros(count, bool)
        mask[picked] = True
        masks.append(mask if unit is None else mask[unit])
    return masks
