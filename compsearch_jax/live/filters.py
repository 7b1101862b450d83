"""Which items a session may show."""

from typing import NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Bool

from compsearch_jax.search.catalogue import ItemSearch
from compsearch_jax.search.strategy import Strategy


class Filter(NamedTuple):
    mask: Bool[np.ndarray, "items"]
    """A copy that cannot be written to, since the user may go on changing their own."""
    on_device: Bool[Array, "items"]

    @classmethod
    def of(cls, allowed: ArrayLike, count: int) -> Self:
        mask = np.array(allowed)
        if mask.dtype != bool or mask.shape != (count,):
            raise ValueError(
                f"allowed needs True or False for each of the {count:,} items, got {mask.dtype} of "
                f"shape {mask.shape}; to allow a list of ids, pass np.isin(ids, wanted)"
            )
        if not mask.any():
            raise ValueError("allowed excludes every item; pass None to allow all")
        mask.flags.writeable = False
        return cls(mask, jax.device_put(mask))


def takes_filters(search: Strategy) -> bool:
    """A user's subclass with a state or questions of its own could not be held to a filter."""
    if not isinstance(search, ItemSearch):
        return False
    methods = type(search).init, type(search).ask
    return all(method.__module__.startswith("compsearch_jax.") for method in methods)
