"""Checks of what the strategies are given."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from compsearch_jax.models.choice import ChoiceModel, Model, check_choice
from compsearch_jax.models.spec import checked_model
from compsearch_jax.numerics.checks import check_count, float_type, is_traced
from compsearch_jax.numerics.items import check_items
from compsearch_jax.search.strategy import Query

_DEFAULT_HISTORY, MOST_HISTORY = 1000, 100_000
MOST_DIM = 1024


def take_model(given: Model | str, strategy: str = "", *kinds: type) -> Model:
    """The model as a strategy holds it. If there are `kinds`, `strategy` can assume no other."""
    model = checked_model(given)
    if kinds and not isinstance(model, kinds):
        raise ValueError(
            f"{strategy} assumes a {kinds[0].__name__} model, got {type(model).__name__}; "
            "to have another model answer, pass it as oracle="
        )
    if isinstance(model, ChoiceModel) or not jax.tree_util.all_leaves([model]):
        return model
    return _Fixed(model)


def check_model(model: Model) -> None:
    """Refuse what is no model object."""
    if isinstance(model, str):
        raise ValueError(f"model must have a log_prob method, as CKL() has; got {model!r}")
    checked_model(model)


@jax.tree_util.register_static
class _Fixed:
    """Lets a user's model of a plain class pass through `jit`, as part of the program.

    It is never equal to another, since the object may have changed in between.
    """

    def __init__(self, model: Any) -> None:
        self.log_prob = model.log_prob


def check_std(std: Any, shape: tuple[int, ...]) -> Any:
    """Return a deviation for each coordinate of each item, in NumPy unless it is traced."""
    traced = is_traced(std)
    std = jnp.asarray(std) if traced else np.asarray(std)
    if std.dtype.kind not in "iuf" or std.shape != shape:
        raise ValueError(
            f"item_std must be numbers in the items' shape {shape}, got {std.dtype} {std.shape}"
        )
    for row, column in [] if traced else np.argwhere(~(np.isfinite(std) & (std >= 0)))[:1]:
        raise ValueError(
            f"item_std[{row}, {column}] is {std[row, column]}; it must be finite and not negative"
        )
    return std


def check_ids(query: Query, count: int) -> Int[Array, "k"]:
    ids = jnp.asarray(query.ids, jnp.int32)
    if not is_traced(ids) and np.asarray(ids).max() >= count:
        raise ValueError(f"the query has the ids {ids}, but there are {count:,} items")
    return ids


def check_counts(choice: Any) -> Int[Array, "2"]:
    """How often each of two options was chosen, from such counts or from one position."""
    if not np.shape(choice):
        return (jnp.arange(2, dtype=jnp.int32) == check_choice(choice, 2)).astype(jnp.int32)
    if np.shape(choice) != (2,) or (not is_traced(choice) and np.min(choice) < 0):
        raise ValueError(f"choice must be a position, or a count for each option; got {choice}")
    return jnp.asarray(choice, jnp.int32)


def history_size(strategy: Any, budget: int | None, repeats: int = 1) -> int:
    """The number of answers to keep room for."""
    if budget is None:
        return _DEFAULT_HISTORY
    name = f"the budget of {type(strategy).__name__}, which keeps every answer,"
    return -(-check_count(name, budget, MOST_HISTORY * repeats) // repeats)


def plain_items(items: Any) -> Float[Array, "items dim"]:
    """Checked items in their own coordinates, in the working precision."""
    items = check_items(items)
    dtype = float_type(items)
    if not is_traced(items) and (largest := np.abs(items).max()) > np.finfo(dtype).max ** 0.25:
        raise ValueError(f"items as large as {largest:.3g} are far outside [-1, 1]; rescale them")
    return jnp.asarray(items, dtype)


def cube(low: float, dim: int, dtype: Any = float) -> Float[Array, "2 dim"]:
    """The lowest and the highest corner of [`low`, 1]^dim."""
    return jnp.stack([jnp.full(dim, low, dtype), jnp.ones(dim, dtype)])
