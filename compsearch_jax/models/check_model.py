"""What the library relies on in a choice model, as a check that a user can run."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from compsearch_jax.models.choice import Model
from compsearch_jax.models.spec import checked_model
from compsearch_jax.numerics.checks import float_type, is_traced
from compsearch_jax.numerics.items import check_items
from compsearch_jax.numerics.pytree import Partition

_TRIPLETS = 32
_USUAL_DIM, _MOST_DIM = 3, 64
_TOLERANCE = 1e-3
_MOST_TIES = 0.25
_NEEDS_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)

# A check runs its program a few times on tiny arrays, so optimising it would take most of the time.
jit_for_one_run = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def check_model(model: Model | str, *, items: ArrayLike | None = None) -> None:
    """Test a choice model, and raise a `ValueError` that says what is broken and how to mend it.

    `log_prob(anchor, near, far)` must be a pure function that runs under `jit`, `vmap` and `grad`,
    and gives one log-probability. The two answers' probabilities must sum to 1, also where an
    option lies on the anchor or the options coincide. An option on the anchor must not be the
    less likely one on average, and gradients must be finite at distinct points.

    Args:
        model: The model, or its SPEC.
        items: The points to try it on, (items, dim). By default they are uniform in the unit cube,
            in three dimensions or else the fewest, up to 64, that the model accepts.

    >>> import compsearch_jax as cs
    >>> cs.check_model(cs.Probit(sigma=0.1))
    """
    person = checked_model(model)
    name = f"{type(person).__name__}.log_prob"
    anchor, near, far = _draw_triplets(person, items)
    cases = {
        "at three random points": (anchor, near, far),
        "where an option lies on the anchor": (near, near, far),
        "where the two options coincide": (anchor, near, near),
    }
    triplets = np.array([[(a, n, f), (a, f, n)] for a, n, f in cases.values()])
    triplets = np.moveaxis(triplets, 3, 2)  # (cases, orders, triplets, 3, dim)
    parts, rows = Partition.of(person), triplets.reshape(-1, *triplets.shape[-2:])

    with blamed(name, "It gets three points of the shape (dim,); pass items= to choose them."):
        like = jax.eval_shape(lambda own, row: own.join().log_prob(*row), parts, rows[0])
    if getattr(like, "shape", None) != () or not jnp.issubdtype(like.dtype, jnp.floating):
        raise ValueError(
            f"{name} must return one float for one triplet, but returns {like}. "
            "Sum over the coordinates."
        )
    with blamed(name, "Fitting needs its gradient, so use only what jax.grad supports."):
        values, again, has_slope = (
            np.asarray(part).reshape(triplets.shape[:3]) for part in _evaluate(parts, rows)
        )

    if not np.allclose(values, again, _TOLERANCE, _TOLERANCE, equal_nan=True):
        raise ValueError(
            f"{name} gives different values for the same triplet. "
            "It must draw no random numbers and change nothing; the library draws the answers."
        )
    for where, both_orders in zip(cases, values, strict=True):
        _check_probabilities(name, where, both_orders)
    if (share := np.exp(values[1, 0]).mean()) < 0.5 - _TOLERANCE:
        raise ValueError(
            f"{name} prefers the farther option: one that lies on the anchor is chosen with a mean "
            f"probability of {share:.3g}. Return the log-probability of `near`, the second point."
        )
    if not (has_slope | np.isneginf(values))[0].all():
        raise ValueError(
            f"{name} has a gradient that is not finite at three random points. Keep the input of "
            "each sqrt, log and division valid, also in the unused branch of a jnp.where."
        )


def check_answers_sum_to_one(model: Model, points: np.ndarray) -> None:
    """The one part of `check_model` whose failure would bias a simulation in silence.

    A tie, a NaN or a value above 0 may be the model's way, or ends a search as broken down.
    """
    rows = np.random.default_rng(0).integers(len(points), size=(4 * _TRIPLETS, 3))
    distinct = (points[rows] != points[np.roll(rows, 1, 1)]).any(2).all(1)
    if is_traced(found := _in_both_orders(Partition.of(model), points[rows])):
        return
    values = np.asarray(found)[:, distinct]
    totals = np.exp(values[:, (values <= _TOLERANCE).all(0)]).sum(0)
    if len(totals) and (np.abs(totals - 1) > 10 * _TOLERANCE).mean() > _MOST_TIES:
        worst = totals[np.abs(totals - 1).argmax()]
        name = getattr(model.log_prob, "__qualname__", "log_prob")
        raise ValueError(
            f"{name} gives the two answers probabilities that sum to {worst:.4g}, and not to 1, "
            "which would favour one side of the screen; see check_model"
        )


@jax.jit
def _in_both_orders(parts: Partition, triplets: Float[Array, "n 3 dim"]) -> Float[Array, "2 n"]:
    orders = jnp.stack([triplets, triplets[:, [0, 2, 1]]])
    return jax.vmap(jax.vmap(lambda triplet: parts.join().log_prob(*triplet)))(orders)


@contextlib.contextmanager
def blamed(method: str, advice: str) -> Iterator[None]:
    """Name the user's `method` in any error that it raises while it is traced."""
    try:
        yield
    except _NEEDS_VALUES as error:
        raise ValueError(
            f"{method} cannot run under jit, since it needs the value of a traced array. Use "
            "jax.numpy in place of NumPy and math, and jnp.where in place of `if` and of masks."
        ) from error
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise ValueError(f"{method} raised {type(error).__name__}: {cause}. {advice}") from error


def _check_probabilities(name: str, where: str, both_orders: Float[np.ndarray, "2 n"]) -> None:
    if np.isnan(both_orders).any():
        raise ValueError(
            f"{name} gives NaN {where}. Look for a log, a sqrt or a division that is not defined "
            "there; adding 1e-12 to each squared distance often mends it."
        )
    if both_orders.max() > _TOLERANCE:
        raise ValueError(
            f"{name} gives {both_orders.max():.3g} {where}, but a log-probability is at most 0. "
            "Return the logarithm, as jax.nn.log_sigmoid(score) does."
        )
    totals = np.exp(both_orders).sum(0)
    worst = totals[np.abs(totals - 1).argmax()]
    if abs(worst - 1) > _TOLERANCE:
        raise ValueError(
            f"{name} gives the two answers probabilities that sum to {worst:.4g} {where}, and not "
            "to 1. Use jax.nn.log_sigmoid of a score that changes sign when the options swap."
        )


@jit_for_one_run
def _evaluate(
    parts: Partition, triplets: Float[Array, "n 3 dim"]
) -> tuple[Float[Array, "n"], Float[Array, "n"], Bool[Array, "n"]]:
    """Each log-probability, the same from a second call, and whether its gradient is finite."""

    def log_prob(parts: Partition, triplet: Array) -> Array:
        return parts.join().log_prob(*triplet)

    def one(triplet: Array) -> tuple[Array, Array, Array]:
        value, slopes = jax.value_and_grad(log_prob, (0, 1), allow_int=True)(parts, triplet)
        floats = [slope for slope in jax.tree.leaves(slopes) if slope.dtype != jax.dtypes.float0]
        finite = jnp.stack([jnp.isfinite(slope).all() for slope in floats]).all()
        return value, log_prob(parts, triplet), finite

    return jax.vmap(one)(triplets)


def _draw_triplets(model: Model, items: ArrayLike | None) -> Float[np.ndarray, "3 n dim"]:
    rng = np.random.default_rng(0)
    if items is None:
        dim = accepted_dim(lambda point: model.log_prob(point, point, point))
        return rng.random((3, _TRIPLETS, dim)).astype(float_type())
    points = np.unique(check_items(items), axis=0)
    if len(points) < 3:
        raise ValueError(f"items must hold three distinct points or more, got {len(points)}")
    ids = np.array([rng.choice(len(points), 3, replace=False) for _ in range(_TRIPLETS)])
    return points[ids.T].astype(float_type(points))


def accepted_dim(try_at: Callable[[Float[Array, "dim"]], object]) -> int:
    """The first dimension in which `try_at` can be traced on a point.

    A person with a weight for each axis works in one dimension only, and does not say which.
    """
    for dim in _USUAL_DIM, *range(1, _MOST_DIM + 1):
        with contextlib.suppress(Exception):  # If every dimension fails, the check says why.
            jax.eval_shape(try_at, jax.ShapeDtypeStruct((dim,), float_type()))
            return dim
    return _USUAL_DIM
