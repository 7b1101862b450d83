"""Which row of a table of features belongs to which judged item."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from compsearch_jax.judgments.labels import locate
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.judgments.transitivity import CLEAR

_MOST_ROWS, _MOST_NUMBERS, _MOST_SHIFTS = 2000, 2**21, 16
_FEWEST_ROWS = 30


def split_off_ids(
    values: np.ndarray, names: Sequence[str] | None, ids: np.ndarray | None, judgments: Judgments
) -> tuple[np.ndarray | None, np.ndarray]:
    """The rows' ids and their features, where a column of `values` may hold the judged ids.

    `ids` are those that the table has apart from `values`, if any.
    """
    judged = judgments.ids[judgments._judged()]
    if values.shape[1] < 2 or judged.dtype.kind == "T":
        return ids, values
    is_whole = (values[:_MOST_ROWS] % 1 == 0).all(0)
    found = [i for i in np.flatnonzero(is_whole).tolist() if _lists(values[:, i], judged)]
    if not found:
        return ids, values
    described = f"column {names[found[0]]!r}" if names else f"column {found[0] + 1}"
    own = values[:, found[0]].astype(np.int64)
    differs = ids is not None and not np.array_equal(locate(own, ids), np.arange(len(ids)))
    if len(found) > 1 or differs or (is_whole.all() and not names):
        raise ValueError(
            f"{described} may hold the items' ids, or a feature; name the column of ids with "
            "--id-column, or in Python make it the named index of a data frame"
        )
    warnings.warn(f"{described} holds the items' ids, and is no feature", stacklevel=3)
    return own, np.delete(values, found[0], 1)


def check_in_order(frame: Any, judgments: Judgments) -> None:
    """Refuse a data frame whose own ids contradict taking its rows as the items, in order."""
    ids, index = judgments.ids, np.array([*map(str, frame.index)], np.dtypes.StringDType())
    places, counted = locate(index, ids), np.arange(len(frame))
    is_count = np.array_equal(index, counted.astype(index.dtype))
    if not is_count and (places >= 0).all() and not np.array_equal(places, counted):
        raise ValueError(
            "features= takes its rows in the order of the items, and this index has another; pass "
            "features.loc[judgments.ids], or items=features.index"
        )
    for name, column in frame.items():
        if frame.shape[1] > 1 and column.dtype.kind in "iu" and _lists(column.to_numpy(), ids):
            raise ValueError(
                f"the column {name!r} of features= seems to hold the items' ids; make it the "
                "index, and pass items=features.index"
            )


def _lists(column: np.ndarray, judged: np.ndarray) -> bool:
    """Whether it has no number twice, and nearly every judged id."""
    is_distinct = len(np.unique(column)) == len(column) and not (column % 1).any()
    are_numbers = judged.dtype.kind != "T" and len(judged) > 4
    return is_distinct and are_numbers and np.isin(judged, column).mean() > 0.9


def check_spare_rows(values: np.ndarray, first_id: int, judgments: Judgments, advice: str) -> None:
    """Rows past the highest id are items that nobody judged, unless stray rows have shifted all.

    So with such rows, the features must predict the answers, and no worse than if they are shifted.
    """
    if judgments.people is not None:  # Only the fit can tell, and it warns.
        return
    judged = judgments.ids[judgments._judged()]
    if judged.dtype.kind == "T" or judged.min() < first_id or len(judgments) < _FEWEST_ROWS:
        return
    if (spare := len(values) - (count := int(judged.max()) - first_id + 1)) <= 0:
        return
    most = min(_MOST_ROWS, max(_MOST_NUMBERS // values.shape[1], 10 * _FEWEST_ROWS))
    sample = judgments[:: -(-len(judgments) // most)]
    rows = judgments.ids[sample._decisions()[0][:, :3]] - first_id
    shifts = sorted({*range(min(spare, _MOST_SHIFTS)), spare})
    unshifted, *others = (_evidence(values[rows + shift], judgments._form) for shift in shifts)
    if unshifted < CLEAR or max(others) > unshifted + CLEAR:
        how = "no better than by chance" if unshifted < CLEAR else "better from a later row on"
        raise ValueError(
            f"its {len(values):,} rows meet {count:,} ids, and matched by position they predict "
            f"the answers {how}, so stray rows may have shifted them; {advice}"
        )


def _evidence(points: np.ndarray, form: str) -> float:
    """In standard deviations, how often the distances among each three items fit the answer."""
    first, second, third = np.moveaxis(points.astype(float), 1, 0)
    sides = (first, second), (first, third), (second, third)
    near, far, across = (np.square(one - other).sum(1) for one, other in sides)
    leads = np.sign(across - near if form == "most-central" else far - near)
    return float(leads.sum() / np.sqrt(max(np.abs(leads).sum(), 1)))


def identify_rows(
    values: np.ndarray,
    names: Sequence[str] | None,
    ids: np.ndarray | None,
    judgments: Judgments,
    advice: str,
    *,
    may_count_from_one: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The ids and the features of a table whose column of ids nobody has named.

    `ids` are those that it has apart from `values`, whose columns are called `names`. If it has no
    ids at all, its rows are counted. `advice` ends an error, and says how to give the ids.
    """
    ids, values = split_off_ids(values, names, ids, judgments)
    if ids is None:
        first = _first_id(judgments.ids, len(values), advice) if may_count_from_one else 0
        check_spare_rows(values, first, judgments, advice)
        ids = np.arange(len(values)) + first
    return ids, values


def _first_id(judged: np.ndarray, rows: int, advice: str) -> int:
    are_names = judged.dtype.kind == "T"
    if not are_names and (judged[0] == 0 or judged[-1] == rows):
        return int(judged[0] != 0)
    if not are_names and judged[0] > 0 and judged[-1] < rows:
        raise ValueError(f"its rows may count from 0 or from 1; {advice}")
    raise ValueError("nothing says which row is which item; give it a column called id")
