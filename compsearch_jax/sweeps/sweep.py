"""`sweep`, and the checks of its arguments."""

from __future__ import annotations

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import ArrayLike, PRNGKeyArray

from compsearch_jax.files import features as scaling
from compsearch_jax.files.features import Features
from compsearch_jax.host.checkpoints import Folder, opened
from compsearch_jax.host.processes import check_agreed, count_processes
from compsearch_jax.models.choice import ChoiceModel
from compsearch_jax.models.spec import ModelSpec, is_spec
from compsearch_jax.numerics.bundle import digest
from compsearch_jax.numerics.checks import check_count, check_number, is_traced
from compsearch_jax.numerics.errors import BadArgument, option
from compsearch_jax.search.arguments import MOST_DIM
from compsearch_jax.search.catalogue import check_room_for_items
from compsearch_jax.simulation.limits import MOST_BUDGET, MOST_SEARCHES, MOST_STREAMED
from compsearch_jax.simulation.packing import pack_runs, unpack_runs
from compsearch_jax.simulation.result import Result
from compsearch_jax.simulation.runs import Runs
from compsearch_jax.simulation.setup import check_key
from compsearch_jax.simulation.summary import Summary
from compsearch_jax.sweeps import crowds, settings
from compsearch_jax.sweeps.conditions import Calibrator, Part, as_part
from compsearch_jax.sweeps.items import Prior, Table, as_features, as_prior, in_order_of, is_table
from compsearch_jax.sweeps.own_parts import Named, distinct, is_pair
from compsearch_jax.sweeps.plan import Plan, Shape
from compsearch_jax.sweeps.strategies import StrategySpec, as_strategy

_MOST_KEPT = 2**20


def sweep(
    key: PRNGKeyArray,
    *,
    items: int | Sequence[int] | Table | None = None,
    oracle_items: Table | None = None,
    normalize: bool = False,
    dim: int | Sequence[int] | None = None,
    item_sets: int = 1,
    setting: str | None = None,
    strategy: Any = None,
    model: Any = None,
    oracle: Any = None,
    flip_rate: float | Sequence[float] | None = None,
    prior: str | ArrayLike | Prior | None = None,
    options: int | None = None,
    stop: str | None = None,
    epsilon: float | None = None,
    budget: int | None = None,
    searches: int | None = None,
    precision: float | None = None,
    within: int | Sequence[int] = 20,
    curves: bool = False,
    claims: bool | None = None,
    record: bool | str = False,
    keep_searches: bool = False,
    lanes: int | None = None,
    on_run: Callable[[Result | Summary], object] | None = None,
    on_progress: Callable[[int, int], object] | None = None,
    checkpoint: Folder | None = None,
) -> Runs:
    """Simulate every combination of the values listed, as `compsearch simulate` does.

    Returns a tuple with a `Result` for each run, or a `Summary` where only statistics are kept.
    Its `to_frame()` has a row a run. `jax.random.key(S)` gives the numbers of `--seed S`, and
    arguments that are not described here are the command's options of the same name.

    Args:
        items: One or more numbers of uniform random items, or features: an array (items, dim), a
            DataFrame, an `Embedding`, or the path of a file.
        setting: By default `preference` if `items` is a fit to preferences, and else `items`.
        oracle_items: Other features of the same items, of any dimension, from which the oracle
            answers. The ids in a file and the index of a DataFrame say which row is which.
        normalize: Scale each row of `items` to unit length, and leave `oracle_items` as they are.
        options: How many a query shows. By default each strategy's own: 4 for `robust`, else 2.
        strategy: One or a list of several, of which each is compared with the first. Each is a
            SPEC, such as "gauss:options=4", or your own as `(name, build)` or "module:name".
            `build(items, model)` makes the search. Without items it gets the dimension. It also
            gets `options`, `repeat` and `prior` if it has such arguments.
        model: Likewise, the models for the strategy to assume: objects, SPECs such as
            "probit:0.1", `(name, model)` or "module:name". A bare SPEC gets the noise at which a
            share `flip_rate` of answers are wrong, and so does a function or class that makes a
            model from one positive number.
        oracle: The same for the model or the `Oracle` that answers; by default `model`.
        prior: A weight for each item, or "zipf:S".
        claims: Give each run its `Claims`. For built-in strategies it is the default with
            `oracle_items`.
        record: True keeps each search's `Trace`, and "curves" the errors after each query.
        keep_searches: Keep each search, even with `precision` or over 2²⁰ searches a run.
        on_run: Called with each run as it ends.
        on_progress: Called with how many searches have ended, and how many are planned.
        checkpoint: A folder in which the state is kept. The same call or command goes on from it.
    """
    if is_traced(key, items, oracle_items, model, oracle):
        raise ValueError("sweep loops on the host; under jit, vmap or grad, use rollout")
    key, fit = check_key(key), crowds.preference_fit(items)
    place, stop = settings.choose_setting(setting, stop, has_crowd=fit is not None)
    if place is settings.PREFERENCE:
        crowds.check_arguments(
            fit,
            model=model,
            flip_rate=flip_rate,
            prior=prior,
            claims=claims,
            oracle_items=oracle_items,
            normalize=normalize,
            precision=precision,
        )
    elif fit is not None and place is settings.IDEAL_POINT:
        warnings.warn(
            "these people are uniform in [-1, 1]^d; to draw them from the fit's crowd, omit "
            f"{option('setting')}",
            stacklevel=2,
        )
    if precision is not None:
        precision = check_number("precision", precision, zero=False)
        if searches is not None or item_sets != 1:
            raise BadArgument(
                "precision",
                "sets the searches on one set of items; "
                f"omit {option('searches')} and {option('item_sets')}",
            )
    if epsilon is not None and stop != "volume":
        raise BadArgument("epsilon", f"needs {option('stop', 'volume')}")
    if curves and stop not in settings.STOPS_WITH_ERRORS:
        raise BadArgument(
            "curves", f"needs {option('stop', 'budget')} or {option('stop', 'volume')}"
        )
    if prior is not None and place is not settings.ITEMS:
        raise BadArgument(
            "prior", f"weighs items as targets, so it needs {option('setting', 'items')}"
        )
    if claims and place is not settings.ITEMS:
        raise BadArgument(
            "claims", f"needs {option('setting', 'items')}, since a claim is for the best items"
        )
    if not isinstance(record, bool | str) or record not in (False, True, "curves"):
        raise BadArgument("record", f"must be True, False or 'curves'; got {record!r}")
    strategies = _strategies(place, place.strategy if strategy is None else strategy)
    models, oracles = _models("model", model), _models("oracle", oracle)
    rates = _listed("flip_rate", settings.DEFAULT_FLIP_RATE if flip_rate is None else flip_rate)
    rates = [check_number("flip_rate", rate, most=0.5) for rate in rates]
    features, shapes = _items(place, fit or items, dim, item_sets, normalize)
    fit = fit if place is settings.PREFERENCE else None
    seen = None
    if oracle_items is not None:
        _check_oracle_items(place, features, wants_curves=curves or record == "curves")
        assert features is not None
        seen = in_order_of(features, as_features(oracle_items))
    if claims is None:
        claims = seen is not None and stop != "top" and not any(spec.own for spec in strategies)
    for spec, shape in itertools.product(strategies, shapes):
        spec.check(*shape, options or 2)

    most = MOST_STREAMED
    if keep_searches or record is True or item_sets != 1:
        most = MOST_SEARCHES
    searches = check_count("searches", place.searches if searches is None else searches, most)
    streams = most == MOST_STREAMED and (precision is not None or searches > _MOST_KEPT)
    item_sets = check_count("item_sets", item_sets, searches)
    budget = None if budget is None else check_count("budget", budget, MOST_BUDGET)

    values = None if features is None else features.values
    calibrators = {dim: Calibrator(values, dim, place.low) for _, dim in shapes}
    conditions = {
        dim: calibrator.conditions(strategies, models, oracles, rates, seen)
        if fit is None
        else calibrator.conditions_of_a_fit(strategies, fit.model, oracles)
        for dim, calibrator in calibrators.items()
    }
    if flip_rate is not None and all(one.flip_rate is None for one in conditions[shapes[0][1]]):
        warnings.warn(
            f"{option('flip_rate')} is unused, since no model is left to calibrate", stacklevel=2
        )
    if model is not None and oracle is not None:
        for spec in strategies:
            told = [one.model if isinstance(one, ModelSpec) else one.value for one in models if one]
            if not all(isinstance(one, spec.kind.assumes) for one in told):
                warnings.warn(
                    f"{spec.name} ignores a {option('model')} that it cannot assume", stacklevel=2
                )
    plan = Plan(
        key=key,
        setting=place,
        features=features,
        fit=fit,
        oracle_items=seen,
        normalize=bool(normalize),
        shapes=shapes,
        conditions=conditions,
        prior=None if prior is None else as_prior(prior),
        options=options,
        item_sets=item_sets,
        searches=searches if precision is None else None,
        precision=precision,
        streams=streams,
        stop=stop,
        epsilon=epsilon,
        budget=budget,
        lanes=lanes,
        record="curves" if curves and not record else record,
        claims=bool(claims),
        within=[check_count("within", one, 2**63) for one in _listed("within", within)],
        list_curves=curves,
    )

    identity = plan.identity() if checkpoint is not None or count_processes() > 1 else {}
    check_agreed("options or data", digest(ascii(identity)))
    runs = []
    with opened(checkpoint, "sweep") as saved:
        saved.check(identity)
        parts = unpack_runs(saved.earlier)

        def save_and_tell(done: int, planned: int) -> None:
            saved.offer(lambda: pack_runs(parts) | {"arguments": identity})
            if on_progress is not None:
                on_progress(done, planned)

        for run in plan.run(parts, save_and_tell):
            runs.append(run)
            if on_run is not None:
                on_run(run)
    return Runs(runs)


def _listed(name: str, given: Any) -> list[Any]:
    """One value or several, as a list."""
    values = given.tolist() if hasattr(given, "tolist") else given
    is_named_tuple = hasattr(values, "_fields")  # As a user's model or strategy may be.
    # A SPEC and a model of ours are two models, and not one with a name.
    is_named = is_pair(values) and not (is_spec(values[0]) and isinstance(values[1], ChoiceModel))
    if isinstance(values, str) or is_named_tuple or is_named or not isinstance(values, Sequence):
        return [values]
    if not values:
        raise BadArgument(name, "lists nothing")
    return list(values)


def _strategies(setting: settings.Setting, given: object) -> list[StrategySpec]:
    specs = [as_strategy(setting, one) for one in _listed("strategy", given)]
    names = iter(distinct([spec.name for spec in specs if spec.own]))
    return [dataclasses.replace(spec, name=next(names)) if spec.own else spec for spec in specs]


def _models(argument: str, given: object) -> list[Part | None]:
    if given is None:
        return [None]
    parts = [as_part(argument, one) for one in _listed(argument, given)]
    names = iter(distinct([part.name for part in parts if isinstance(part, Named)]))
    return [Named(next(names), part.value) if isinstance(part, Named) else part for part in parts]


def _items(
    setting: settings.Setting,
    items: Any,
    dim: int | Sequence[int] | None,
    item_sets: int,
    normalize: bool,
) -> tuple[Features | None, list[Shape]]:
    """The user's features, if any, and the shape of each set of items."""
    if setting is settings.CONTINUOUS and (items is not None or item_sets != 1):
        raise BadArgument(
            "setting", f"continuous has no items; omit {option('items')} and {option('item_sets')}"
        )
    if is_table(items):
        if dim is not None or item_sets != 1:
            raise ValueError(
                f"{option('dim')} and {option('item_sets')} make synthetic items; "
                "omit them with features"
            )
        features = as_features(items)
        if normalize:
            values = scaling.normalize(features.values, features.labels)
            features = dataclasses.replace(features, values=values)
        _warn_if_off_the_cube(setting, features.values)
        return features, [features.values.shape]
    if normalize:
        raise BadArgument("normalize", "scales given features, and these items are synthetic")
    dims = _listed("dim", settings.DEFAULT_DIM if dim is None else dim)
    if setting is settings.CONTINUOUS:
        return None, [(None, check_count("dim", one, MOST_DIM)) for one in dims]
    shapes: list[Shape] = []
    counts = _listed("items", settings.DEFAULT_ITEMS if items is None else items)
    for count, width in itertools.product(counts, dims):
        if check_count("items", count, 2**63) < 2:
            raise ValueError(
                f"a search needs at least two items, and {option('items')} has {count}"
            )
        check_room_for_items(count, check_count("dim", width, 2**63))
        shapes.append((int(count), int(width)))
    return None, shapes


def _check_oracle_items(
    setting: settings.Setting, features: Features | None, *, wants_curves: bool
) -> None:
    if features is None:
        raise BadArgument(
            "oracle_items", "needs features for the strategy too, not synthetic items"
        )
    if setting is not settings.ITEMS:
        raise BadArgument(
            "oracle_items",
            f"needs {option('setting', 'items')}, since a point has no other features",
        )
    if wants_curves:
        raise BadArgument(
            "curves", f"measures errors in the strategy's features; omit {option('oracle_items')}"
        )


def _warn_if_off_the_cube(setting: settings.Setting, values: np.ndarray) -> None:
    """Ideal points lie in [−1, 1]^d, and items far from it ask nothing about them."""
    if setting is not settings.IDEAL_POINT:
        return
    if (np.abs(values.mean(0)) > 1 + values.std(0)).any() or not 0.1 < values.std(0).max() < 100:
        cause = "the targets lie in [-1, 1]^d and the items do not surround it"
        warnings.warn(f"{cause}; try reading them with {option('fit_cube')}", stacklevel=4)
