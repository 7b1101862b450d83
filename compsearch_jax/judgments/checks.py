"""Checks of the arguments of `Judgments`. `screening.py` checks the rows themselves."""

import numpy as np
import numpy.typing as npt

from compsearch_jax.judgments import screening
from compsearch_jax.judgments.limits import KINDS, MOST_OPTIONS, MOST_ROWS, WIDTHS

_LARGEST_WEIGHT = 1e12


def check_kind(kind: str) -> None:
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}; got {kind!r}")


def check_shape(shape: tuple[int, ...], kind: str) -> None:
    """Refuse a table that cannot hold judgments of `kind`."""
    check_kind(kind)
    if shape[:1] == (0,):
        raise ValueError("there are no judgments")
    singles_out = kind in ("odd-one-out", "most-central") and shape[1:] == (4,)
    if len(shape) != 2 or not (singles_out or shape[1] == WIDTHS.get(kind, max(shape[1], 3))):
        wanted = WIDTHS.get(kind, "3 or more")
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
            raise ValueError(f"ranked applies to the kinds ranking and choice, not to {kind}")
        return None
    options = shape[1] - 1
    ranked = np.asarray((options if kind == "ranking" else 1) if ranked is None else ranked)
    if ranked.dtype.kind not in "iu" or (ranked.ndim == 0 and not 1 <= ranked <= options):
        raise ValueError(f"ranked must be from 1 to {options}, the number of options; got {ranked}")
    ranked = ranked if ranked.ndim else np.full(shape[0], ranked)
    return for_each_row(ranked, "ranked", shape[0]).astype(np.int64)


def check_weights(weights: npt.ArrayLike, count: int, numbering: screening.Numbering) -> np.ndarray:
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
