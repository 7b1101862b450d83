"""All that the searches of one run share, checked once on the host."""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from compsearch_jax.beliefs.gaussian import Gaussian
from compsearch_jax.models.check_model import check_answers_sum_to_one
from compsearch_jax.models.choice import ChoiceModel, Model, is_built_in
from compsearch_jax.models.oracles import is_model, model_of
from compsearch_jax.models.spec import as_oracle
from compsearch_jax.numerics.checks import check_count, check_number, float_type, is_traced
from compsearch_jax.numerics.errors import BadArgument, option
from compsearch_jax.numerics.items import centre, check_items, relative_to
from compsearch_jax.numerics.pytree import Pytree, static
from compsearch_jax.search.strategy import Strategy
from compsearch_jax.simulation.limits import (
    DEFAULT_EPSILON,
    MOST_BUDGET,
    MOST_CLAIMED_SCREENS,
    STOPS,
)
from compsearch_jax.simulation.targets import crowd_of

_TRIED_POINTS = 256
_COARSEST_STEP = 1e-3
"""Between floats, as a share of the region that is searched."""


class Setup(Pytree):
    """A strategy, the simulated oracle that answers it, and the rule that ends a search."""

    search: Any
    oracle: Any
    items: Float[Array, "items dim"] | None
    """The items as the oracle sees them, relative to `origin`."""
    origin: Float[Array, "2 dim"] | None
    epsilon: Any
    stop: str = static()
    budget: int = static()
    shares_frame: bool = static()
    """Whether `items` are the strategy's own centred ones."""
    measures_error: bool = static()
    prior: Array | None = None
    """The bounds by which targets are drawn."""
    marks: Array | None = None
    """After how many questions the error is taken, for curves."""
    claimed_screens: int = static(default=0)
    """After how many of the first questions the strategy's claim is noted."""

    def framed(self, points: Any) -> Any:
        """Targets as a search holds them: relative to `origin`, and in the items' precision."""
        points = points if self.origin is None else relative_to(self.origin, points)
        return points.astype(float_type(points if self.items is None else self.items))


def prepare(
    search: Strategy,
    targets: Any,
    *,
    oracle: Any,
    items: Any,
    stop: str | None,
    budget: int,
    epsilon: Any = None,
    claims: bool = False,
) -> tuple[Setup, Any]:
    """Check a run's arguments. `targets` is None, ids (searches,) or points (searches, dim).

    Points come back relative to the setup's origin.
    """
    check_strategy(search)
    if oracle is None and (oracle := getattr(search, "model", None)) is None:
        raise ValueError("pass oracle=, a model such as CKL() with a log_prob method")
    oracle = as_oracle(oracle)
    for model in (model_of(oracle), getattr(search, "model", None)):
        if isinstance(model, ChoiceModel) and any(map(jnp.ndim, jax.tree.leaves(model))):
            raise ValueError(
                "a model's parameters must be scalars here; sweep them in a loop or vmap"
            )

    own = getattr(search, "items", None)
    hidden = items is not None and own is not None
    catalogue: Any = getattr(search, "_catalogue", None)
    shares_frame = catalogue is not None and items is None and _is_ours(oracle)
    if shares_frame:
        origin, seen_items = catalogue.origin, catalogue.centred
    else:
        origin, seen_items = _view(own if items is None else items, oracle)
    if own is not None and len(own) != len(seen_items):
        raise ValueError(f"items has {len(seen_items):,} rows, but the strategy has {len(own):,}")

    targets = check_targets(targets, seen_items)
    at_points = targets is not None and targets.ndim == 2
    box = getattr(search, "box", None)
    if at_points and box is not None and targets.shape[1] != (dim := np.shape(box)[1]):
        raise ValueError(f"a target has {targets.shape[1]} coordinates, the search {dim}")
    if at_points and origin is not None:
        _check_within_reach(search, targets, seen_items, origin)
    _check_own_models(search, model_of(oracle), seen_items, targets)
    stop = ("budget" if at_points else "shown") if stop is None else stop
    _check_stop(stop, search, at_points)
    if stop == "volume":
        epsilon = check_number(
            "epsilon", DEFAULT_EPSILON if epsilon is None else epsilon, zero=False
        )
    elif epsilon is not None:
        volume, ours = option("stop", "volume"), option("stop", stop)
        raise BadArgument("epsilon", f"is for {volume}, and this run has {ours}")
    budget = check_count("budget", budget, MOST_BUDGET)
    if hasattr(search, "_for_run"):
        search = search._for_run(budget, at_points=at_points, ends_when_shown=stop == "shown")
    measures_error = stop in ("volume", "budget") and not hidden
    if measures_error and box is not None and not is_traced(box, targets, own):
        _check_inside(search, targets, own if items is None else items)
    if box is not None and not hidden and hasattr(oracle, "_within"):
        oracle = oracle._within(box)
    frame = seen_items, origin
    setup = Setup(search, oracle, *frame, epsilon, stop, budget, shares_frame, measures_error)
    if claims:
        _check_claims(stop, search, at_points)
        setup = setup.replace(claimed_screens=min(budget, MOST_CLAIMED_SCREENS))
    return setup, setup.framed(targets) if at_points else targets


def check_strategy(search: Any) -> None:
    if isinstance(search, type):
        raise ValueError(f"pass a strategy such as {search.__name__}(items, model), not its class")
    for method in ("init", "ask", "tell", "estimate"):
        if not callable(getattr(search, method, None)):
            raise ValueError(
                f"a strategy needs the method {method}; {type(search).__name__} has none"
            )


def check_key(key: Any) -> PRNGKeyArray:
    """Return one typed key, from a key of either style."""
    dtype = getattr(key, "dtype", None)
    if dtype == np.uint32 and key.ndim == 1:
        return jax.random.wrap_key_data(key)
    if dtype is None or not jnp.issubdtype(dtype, jax.dtypes.prng_key) or key.ndim:
        raise ValueError(f"key must be one JAX key, such as jax.random.key(0); got {key!r}")
    return key


def _check_own_models(search: Any, oracle: Model | None, items: Any, targets: Any) -> None:
    """A user's model is tried on the points that it will see, unless JAX is tracing."""
    box, assumed = getattr(search, "box", None), getattr(search, "model", None)
    cases: list[tuple[Any, Any]] = [(oracle, items)]
    if assumed is not oracle and hasattr(assumed, "log_prob"):
        cases.append((assumed, getattr(search, "items", None)))
    for model, points in cases:
        if model is None or is_built_in(model) or is_traced(model, points, box, targets):
            continue
        if points is None:
            low, high = (targets.min(0) - 1, targets.max(0) + 1) if box is None else np.asarray(box)
            points = np.random.default_rng(0).uniform(low, high, (_TRIED_POINTS, len(low)))
        some = np.asarray(points)[:: -(-len(points) // _TRIED_POINTS)]
        check_answers_sum_to_one(model, some.astype(float_type(some)))


def _is_ours(oracle: Any) -> bool:
    """Whether it is a built-in model, which answers alike wherever the origin lies."""
    return is_model(oracle) and is_built_in(oracle)


def _view(items: Any, oracle: Any) -> tuple[Any, Any]:
    if items is None:
        return None, None
    items = check_items(items)
    if _is_ours(oracle):
        return jax.tree.map(jnp.asarray, centre(items))
    dtype = float_type(items)  # A user's model may depend on the origin, so these are not moved.
    if not is_traced(items):
        spread = np.ptp(items.astype(float), axis=0).max()
        if np.finfo(dtype).eps * np.abs(items).max() > 1e-3 * spread > 0:
            warnings.warn(
                f"the oracle sees the items in {dtype}, which is too coarse so far from the "
                "origin; centre them, or compute in float64",
                stacklevel=4,
            )
    return None, jnp.asarray(items, dtype)


def check_targets(targets: Any, items: Array | None) -> Any:
    traced = is_traced(targets)
    if targets is not None:
        targets = jnp.asarray(targets) if traced else np.asarray(targets)
    if targets is None or (targets.ndim == 1 and targets.dtype.kind in "iu"):
        if items is None:
            raise ValueError(
                "the strategy has no `items` attribute: pass items=, or give the targets as points"
            )
        if targets is None:
            return None
        if not traced and (wrong := targets[(targets < 0) | (targets >= len(items))]).size:
            raise ValueError(f"a target id must be from 0 to {len(items) - 1:,}, got {wrong[0]}")
        return targets.astype(np.int32)
    if targets.ndim != 2 or targets.dtype.kind not in "iuf":
        raise ValueError(
            "a target must be an integer id or a point of shape (dim,); "
            f"got {targets.dtype} of shape {targets.shape[1:]}"
        )
    if items is not None and targets.shape[1] != items.shape[1]:
        raise ValueError(f"a target has {targets.shape[1]} coordinates, the items {items.shape[1]}")
    if not traced and not np.isfinite(targets).all():
        raise ValueError("a target must be finite")
    return targets


def outside_box(box: Any, points: Any) -> Any:
    """For each coordinate of `points`, whether it lies outside `box` by more than rounding."""
    low, high = box
    slack = _COARSEST_STEP * (high - low)
    return (points < low - slack) | (points > high + slack)


def _check_inside(search: Any, targets: Any, items: Any) -> None:
    """A belief has no mass outside its box, so the error there would only measure the gap."""
    box, points = np.asarray(search.box, float), targets
    if targets is None or targets.ndim == 1:
        if is_traced(items):
            return
        points = np.asarray(items)[slice(None) if targets is None else targets]
    for row, axis in np.argwhere(outside_box(box, points))[:1]:
        raise ValueError(
            f"a target lies outside the box in which {type(search).__name__} looks: its coordinate "
            f"{axis} is {points[row, axis]:g}, and must be from {box[0, axis]:g} to "
            f"{box[1, axis]:g}; rescale the targets, and any items with them"
        )


def _check_within_reach(search: Strategy, targets: Any, items: Array, origin: Array) -> None:
    """Points are held relative to the items. Far from those, all round to one, with no error."""
    box, prior = getattr(search, "box", None), getattr(search, "prior", None)
    crowd = crowd_of(search)
    if is_traced(targets, items, origin, box, prior, crowd) or not len(targets):
        return
    if crowd is not None:
        # People who all agree need not be told apart, as long as their ranking of the items holds.
        width = max(4 * np.abs(crowd._root).max(), np.ptp(np.asarray(items), axis=0).max())
    elif box is not None:
        width = np.ptp(np.asarray(box, float), axis=0).max()
    elif isinstance(prior, Gaussian):
        width = 4 * np.abs(np.asarray(prior._root, float)).max()
    else:
        width = max(np.abs(targets).max(), np.ptp(np.asarray(items), axis=0).max())
    # The middle of the targets, since a single wild one spoils no other search.
    distance = np.abs(np.median(targets, 0) - np.asarray(origin[0], float)).max()
    if np.finfo(origin.dtype).eps * distance > _COARSEST_STEP * width > 0:
        raise ValueError(
            f"the items lie {distance:.3g} from the targets, too far for {origin.dtype} to tell "
            "one target from another; centre the items around the targets, as reading them with "
            f"{option('fit_cube', True)} does"
        )


def _check_claims(stop: str, search: Strategy, at_points: bool) -> None:
    if at_points:
        raise BadArgument("claims", "needs targets that are items, not points")
    if stop == "top":
        raise BadArgument(
            "claims",
            f"cannot be judged under {option('stop', 'top')}, which ends a search whenever the "
            "best item is right",
        )
    if not hasattr(search, "log_scores"):
        raise BadArgument(
            "claims", f"needs the method log_scores; {type(search).__name__} has none"
        )


def _check_stop(stop: str, search: Strategy, at_points: bool) -> None:
    if stop not in STOPS:
        raise BadArgument("stop", f"must be one of {', '.join(STOPS)}; got {stop!r}")
    if at_points and stop in ("shown", "top"):
        raise BadArgument("stop", f"{stop} needs targets that are item ids, not points")
    method = {"top": "log_scores", "volume": "spread"}.get(stop)
    if method and not hasattr(search, method):
        raise BadArgument(
            "stop", f"{stop} needs the method {method}; {type(search).__name__} has none"
        )
