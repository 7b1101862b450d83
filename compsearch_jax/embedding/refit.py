"""Fits to judgments that keep growing. They hide the driver from the other folders.

`refit` goes on from an earlier fit, `refit_afresh` starts anew, and `refit_objective` descends a
loss of the caller's. All pad the answers by the rule of `_padded`, so that they seldom compile.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from compsearch_jax.embedding import finishing, starting, tuning
from compsearch_jax.embedding.arguments import Job, Plan, make_plan
from compsearch_jax.embedding.group import FitGroup
from compsearch_jax.embedding.journal import Journal
from compsearch_jax.embedding.objectives.knobs import Family
from compsearch_jax.embedding.objectives.loss import Objective, Parameters
from compsearch_jax.embedding.parallel import lane, run_jobs, stack
from compsearch_jax.embedding.recipes import WARM_RATE, run_recipe, tuned_mode, warm_chain
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.models.choice import Model

_VARIATIONAL_STEPS, _WARM_UP_DRAWS, _DRAWS = 1000, 16, 16
_MOST_HELD_SHARE = 0.2
_CHEAP_BATCH, _KNOWN_MODEL_BATCH, _PAIRS_A_BATCH = 2**13, 2**12, 2**14
# The least room. It costs time in every fit, and saves compiling while the answers are fewer.
_BATCHES_OF_ROOM, _TUNED_ROOM, _KNOWN_MODEL_ROOM = 64, 2**13, 2**17

Lane = TypeVar("Lane")


def refit(
    rng: np.random.Generator,
    judgments: Judgments,
    start: Embedding,
    *,
    method: str,
    fit_noise: bool = False,
    new_rows: int = 0,
) -> Embedding:
    """Go on from `start` for a fixed number of steps. The last `new_rows` are new to it."""
    plan = _warm_plan(judgments, start, method, fit_noise, _warm_batch(judgments))
    # No fit has seen the new rows, so they can tune the knobs as held-out rows do.
    rows, dim, masks = len(judgments), start.points.shape[1], []
    held = min(new_rows, int(_MOST_HELD_SHARE * rows))
    if held and plan.family.free.any() and method != "variational":
        masks = [np.arange(rows) >= rows - held]
    group = FitGroup(plan, [Job(judgments, dim, rng)], masks, dim, Journal.open())
    if method == "variational":
        return _quick_variational(group, start)
    mode = _quick_mode(group, starting.warm(group, start.mode or start, spreads=False))
    modes = finishing.from_parameters(group, mode)
    if method == "mle":
        return modes[0]
    chain = warm_chain(group, group.all_rows, mode, _WARM_UP_DRAWS, False, plan.built_in)
    chain, draws, _ = group.driver(group.all_rows, validated=False).draw(chain, plan.draws)
    return finishing.from_draws(group, chain, draws, modes)[0]


def refit_afresh(
    rngs: Sequence[np.random.Generator],
    lanes: Sequence[Judgments],
    dim: int,
    *,
    model: Model | None = None,
    prior_std: float | None = None,
) -> list[Embedding]:
    """The mode for each of `lanes`, which share their items and their size, as `embed` finds it.

    A `model` is taken as the true one, so that no row is set aside to tune it.
    """
    jobs = [Job(judgments, dim, rng) for judgments, rng in zip(lanes, rngs, strict=True)]
    first = lanes[0]
    if model is None:
        plan = make_plan(first, dim, method="mle", prior_std=prior_std)
        return run_recipe(_padded(plan, first, _TUNED_ROOM), jobs, Journal.open())
    batch = max(_KNOWN_MODEL_BATCH, len(first.ids))
    plan = make_plan(
        first, dim, method="mle", model=model, fit_noise=False, prior_std=prior_std, batch=batch
    )
    group = FitGroup(_padded(plan, first, _KNOWN_MODEL_ROOM), jobs, [], dim, Journal.open())
    return finishing.from_parameters(group, tuned_mode(group).parameters)


def refit_objective(
    rng: np.random.Generator,
    judgments: Judgments,
    like: Embedding,
    objective: Callable[[Family], Objective],
    placement: Any,
    *,
    rate: float,
    steps: int,
) -> Any:
    """Improve the pytree `placement` by one round of Adam on a variational `objective`.

    The objective turns that pytree into points, which have the shape and the model of `like`.
    """
    # An answer costs as much as it has pairs of options, so wide screens get small batches.
    pairs, dim = math.comb(judgments._positions.shape[1] - 1, 2), like.points.shape[1]
    batch = min(_warm_batch(judgments), _power_below(_PAIRS_A_BATCH // pairs))
    plan = _warm_plan(judgments, like, "variational", False, batch)
    group = FitGroup(plan, [Job(judgments, dim, rng)], [], dim, Journal.open())
    driver = group.driver(group.all_rows)
    driver = driver.replace(objective=objective(plan.family), fewest_steps=steps)
    first = Parameters(placement, plan.family.knobs(1).astype(plan.dtype))
    return lane(driver.descend(stack([first]), rate).placement, 0)


def side_by_side(
    run: Callable[[Sequence[Lane]], list[np.ndarray]],
    lanes: Sequence[Lane],
    bytes_a_lane: int,
    threads: bool,
) -> list[np.ndarray]:
    """Give `run`, which refits, the groups of `lanes` that suit the device and its memory."""
    like, journal = np.zeros(0), Journal.open()
    return run_jobs(lambda group, _: run(group), lanes, like, bytes_a_lane, threads, journal)


def _padded(plan: Plan, judgments: Judgments, least: int) -> Plan:
    """The answers repeat to fill `least` columns, or else the next power of two."""
    return dataclasses.replace(plan, room=max(least, _power_above(len(judgments))))


def _warm_plan(
    judgments: Judgments, start: Embedding, method: str, fit_noise: bool, batch: int
) -> Plan:
    plan = make_plan(
        judgments, None, method=method, fit_noise=fit_noise, start=start, batch=batch, draws=_DRAWS
    )
    # A step of the posterior reads every column, so there room is not free.
    least = batch if method == "posterior" else _BATCHES_OF_ROOM * batch
    return _padded(dataclasses.replace(plan, tunes=False), judgments, least)


def _warm_batch(judgments: Judgments) -> int:
    """It reaches each item a dozen times or so, and is a power of two."""
    wanted = max(24 * len(judgments.ids) // judgments._positions.shape[1], 1024)
    return min(_power_below(wanted), max(_power_above(len(judgments)), _CHEAP_BATCH))


def _power_above(count: int) -> int:
    return 1 << (count - 1).bit_length()


def _power_below(count: int) -> int:
    return 1 << count.bit_length() - 1


def _quick_mode(group: FitGroup, first: Parameters) -> Parameters:
    """Tune and fit, unless that lets the prior draw all items to one point.

    Early fits cannot predict new rows, which then ask for any amount of noise. A collapsed fit
    predicts nothing at any noise, so no later rows would bring it back.
    """
    driver = group.driver(group.all_rows)

    def norm(parameters: Parameters) -> float:
        return float(tuning.mean_norm(driver, parameters)[0])

    tuner = group.driver(group.without_held)
    fitted = tuner.descend(first, 2 * WARM_RATE, free=group.plan.family.free)
    fitted = driver.descend(fitted, WARM_RATE)
    if group.held and norm(fitted) < tuning.LEAST_NORM:
        untuned = driver.descend(first, WARM_RATE)
        if driver.loss(untuned)[0] < driver.loss(fitted)[0] and norm(untuned) > norm(fitted):
            fitted = untuned
    return first if norm(fitted) < tuning.NO_NORM * norm(first) else fitted


def _quick_variational(group: FitGroup, start: Embedding) -> Embedding:
    """The prior learns a variance for each axis, so spare dimensions cost little.

    q has no correlations either, so both fit best on the principal axes.
    """
    start = finishing.widest_axes(start, group.dim) if group.plan.built_in else start
    driver = group.driver(group.all_rows, variational=True)
    driver = driver.replace(objective=driver.objective.replace(learns_axes=True))
    first = starting.warm(group, start, spreads=True)
    fitted = driver.replace(fewest_steps=_VARIATIONAL_STEPS).descend(first, WARM_RATE)
    return finishing.from_parameters(group, fitted, variational=True)[0]
