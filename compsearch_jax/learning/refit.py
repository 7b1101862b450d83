"""A quick refit, from the last embedding, to a set of judgments that has grown."""

import dataclasses

import numpy as np

from compsearch_jax.embedding.driver import judge, run_round
from compsearch_jax.embedding.journal import Journal
from compsearch_jax.embedding.kernels import langevin
from compsearch_jax.embedding.objectives.loss import Parameters
from compsearch_jax.embedding.plan import Job, Plan, make_plan
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.starting import warm_start
from compsearch_jax.embedding.summaries import from_draws, from_parameters
from compsearch_jax.embedding.tuning import LEAST_NORM, NO_NORM, mean_norm
from compsearch_jax.embedding.workspace import Workspace
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.numerics.alignment import principal_axes

_RATE = 0.04
_VARIATIONAL_LENGTH = 5
_MOST_HELD_SHARE = 0.2
_WARM_UP_BLOCKS, _DRAWS = 16, 16
_CHEAP_BATCH = 2**13


def growing_plan(judgments: Judgments, start: Embedding, method: str, fit_noise: bool) -> Plan:
    """A plan whose arrays have room to spare, so that more judgments seldom compile anew."""
    # A batch reaches each item a dozen times or so, and is a power of two.
    batch = max(24 * len(judgments.ids) // judgments._positions.shape[1], 1024)
    rows, dim = 1 << (len(judgments) - 1).bit_length(), start.points.shape[1]
    batch = min(1 << batch.bit_length() - 1, max(rows, _CHEAP_BATCH))
    plan = make_plan(judgments, dim, None, method, fit_noise, None, start, None, _DRAWS, batch)
    # A step of the posterior reads every column, so there room is not free.
    room = max(rows, batch * (method == "posterior" or 64))
    return dataclasses.replace(plan, tunes=False, room=room)


def refit(plan: Plan, job: Job, new_rows: int) -> Embedding:
    """Go on from `plan.start` for a fixed number of steps. The last `new_rows` are new to it."""
    if plan.method == "variational":
        return _variational(plan, job)
    # No fit has seen the new rows, so they can tune the knobs as held-out rows do.
    rows = len(job.judgments)
    held = min(new_rows, int(_MOST_HELD_SHARE * rows))
    tunes = held > 0 and bool(plan.family.free.any())
    work = Workspace(plan, [job], [np.arange(rows) >= rows - held] * tunes, job.dim, Journal.open())
    assert plan.start is not None
    fitted = _mode(work, warm_start(plan, [job], plan.start.mode or plan.start, False), tunes)
    modes = from_parameters(work, work.objective, fitted)
    return modes[0] if plan.method == "mle" else _posterior(work, fitted, modes)


def _mode(work: Workspace, first: Parameters, tunes: bool) -> Parameters:
    """Tune and fit, unless that lets the prior draw all items to one point.

    Early fits cannot predict new rows, which then ask for any amount of noise. A collapsed fit
    predicts nothing at any noise, so no later rows would bring it back.
    """
    objective, task, rates = work.objective, work.whole, np.full(1, _RATE)

    def norm(parameters: Parameters) -> float:
        return float(mean_norm(objective, task, parameters)[0])

    fitted = run_round(objective, work.tuning, first, 2 * rates, "", work.journal, first.knobs)
    fitted = run_round(objective, task, fitted, rates, "", work.journal)
    if tunes and norm(fitted) < LEAST_NORM:
        untuned = run_round(objective, task, first, rates, "", work.journal)
        closer = judge(objective, task, untuned)[0] < judge(objective, task, fitted)[0]
        fitted = untuned if closer and norm(untuned) > norm(fitted) else fitted
    return first if norm(fitted) < NO_NORM * norm(first) else fitted


def _variational(plan: Plan, job: Job) -> Embedding:
    """The prior learns a variance for each axis, so spare dimensions cost little.

    q has no correlations either, so both fit best on the principal axes.
    """
    assert plan.start is not None
    start = widest_axes(plan.start, job.dim) if plan.built_in else plan.start
    work = Workspace(plan, [job], [], job.dim, Journal.open())
    objective = work.objective_for(variational=True).replace(learns_axes=True)
    first, rates = warm_start(plan, [job], start, spreads=True), np.full(1, _RATE)
    fitted = run_round(
        objective, work.whole, first, rates, "", work.journal, length=_VARIATIONAL_LENGTH
    )
    return from_parameters(work, objective, fitted)[0]


def _posterior(work: Workspace, mode: Parameters, modes: list[Embedding]) -> Embedding:
    plan, task = work.plan, work.whole._replace(validation=None)
    learns = langevin.Learns(np.zeros(2, bool), plan.built_in)
    chain = langevin.start_chain(mode, learns.axes)
    chain = langevin.warm_up(work.objective, task, chain, _WARM_UP_BLOCKS, learns, work.journal)
    chain, draws, _ = langevin.draw(work.objective, task, chain, plan.draws, work.journal)
    return from_draws(work, chain, draws, modes)[0]


def widest_axes(embedding: Embedding, dim: int) -> Embedding:
    """Turn `embedding` onto its principal axes, and keep the `dim` widest."""
    points, std, draws = embedding.points, embedding.std, embedding.draws
    centre, axes = points.mean(0), principal_axes(points)[0][:, :dim].astype(points.dtype)
    if draws is not None:
        draws = (draws - centre) @ axes
        std = draws.std(0, ddof=1)
    elif std is not None:
        std = np.sqrt(std**2 @ axes**2)
    mode = embedding.mode and widest_axes(embedding.mode, dim)
    return dataclasses.replace(
        embedding, points=(points - centre) @ axes, std=std, draws=draws, mode=mode
    )
