"""Data frames go by their columns' names, as the same table does in a file.

That reader lies above the core, which is handed it: see `compsearch_jax/__init__.py`.
"""

from collections.abc import Callable
from typing import Any, Protocol


class Reader(Protocol):
    def read_frame(self, frame: Any, **request: Any) -> Any:
        """The `Judgments` in a pandas frame."""

    def triplets_in(self, frame: Any) -> Any:
        """Its rows as an array, with the columns in the order anchor, near, far."""


load_reader: Callable[[], Reader]


def is_frame(table: object) -> bool:
    """Whether `table` is of pandas, or of a library that converts to it, as Polars does."""
    return hasattr(table, "columns") and (hasattr(table, "iloc") or hasattr(table, "to_pandas"))


def read_frame(frame: object, **request: Any) -> Any:
    return load_reader().read_frame(_as_pandas(frame), **request)


def in_order(triplets: Any) -> Any:
    """A frame's anchor, near and far as an array. Anything else stays as it is."""
    return load_reader().triplets_in(_as_pandas(triplets)) if is_frame(triplets) else triplets


def _as_pandas(frame: Any) -> Any:
    return frame if hasattr(frame, "iloc") else frame.to_pandas()
