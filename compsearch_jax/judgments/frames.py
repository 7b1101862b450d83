"""Data frames go by their columns' names, as the same table does in a file.

This is the one place that imports from a folder below it, and only once it has met a frame.
"""

from typing import TYPE_CHECKING, Any

import numpy.typing as npt

if TYPE_CHECKING:
    import pandas as pd

    from compsearch_jax.judgments.table import Judgments


def is_frame(table: object) -> bool:
    """Whether `table` is of pandas, or of a library that converts to it, as Polars does."""
    return hasattr(table, "columns") and (hasattr(table, "iloc") or hasattr(table, "to_pandas"))


def read_frame(frame: object, **request: Any) -> "Judgments":
    from compsearch_jax.files.judgments.reader import read

    return read(_as_pandas(frame), **request).judgments


def in_order(triplets: npt.ArrayLike) -> npt.ArrayLike:
    """A frame's anchor, near and far as an array. Anything else stays as it is."""
    if not is_frame(triplets):
        return triplets
    from compsearch_jax.files.judgments.reader import triplets_in

    return triplets_in(_as_pandas(triplets)).to_numpy()


def _as_pandas(frame: Any) -> "pd.DataFrame":
    return frame if hasattr(frame, "iloc") else frame.to_pandas()
