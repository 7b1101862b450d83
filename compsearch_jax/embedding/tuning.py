"""Choices of the knobs that no gradient finds: each candidate is fitted, and then judged."""

import jax
import numpy as np

from compsearch_jax.embedding.driver import (
    FIRST_RATE,
    RATE_DECAY,
    TOLERANCE,
    Outcome,
    converge,
    is_long,
    judge,
    run_round,
)
from compsearch_jax.embedding.journal import Journal
from compsearch_jax.embedding.objectives.loss import Objective, Parameters, Task
from compsearch_jax.embedding.parallel import choose

_PARAMETER_STRIDE, _SHARPNESS_STRIDE = np.log(2), np.log(1.5)
_MOST_STRIDES = 10
LEAST_NORM, NO_NORM = 0.6, 0.05


def search_knobs(objective: Objective, task: Task, outcome: Outcome, journal: Journal) -> Outcome:
    """Try knobs near those at which held-out answers get the right confidence.

    Where the scale and the parameter are both knobs, a whole line of pairs gives that, and some of
    them overfit. And the best fit may be a little more or less sure. A long data set is spared
    the cost.
    """
    family = objective.family
    if is_long(task) or not family.free.any():
        return outcome
    if family.free.all():
        stride = np.array([0, _PARAMETER_STRIDE])
        outcome = _walk(objective, task, outcome, [-stride, stride], (True, False), journal)
    stride = _SHARPNESS_STRIDE * (np.array([0.5, 0]) if family.free.all() else family.sharper)
    return _walk(objective, task, outcome, [stride, -stride], (False, False), journal)


def _walk(
    objective: Objective,
    task: Task,
    outcome: Outcome,
    strides: list[np.ndarray],
    turns: tuple[bool, bool],
    journal: Journal,
) -> Outcome:
    """Repeat the first of `strides` that gains, for as long as it does. `turns` adapt meanwhile."""
    rates = np.full(len(outcome.loss), FIRST_RATE * RATE_DECAY)
    moved = np.zeros(len(rates), bool)
    for stride in strides:
        walking = ~moved
        for _ in range(_MOST_STRIDES):
            if not walking.any():
                break
            trial = _turned(outcome.parameters, stride)
            trial = run_round(objective, task, trial, rates, "tuning", journal, trial.knobs, turns)
            loss = np.asarray(judge(objective, task, trial))
            walking &= loss < outcome.loss - TOLERANCE / 4
            moved |= walking
            outcome = choose(walking, Outcome(trial, outcome.converged, rates, loss), outcome)
    return outcome


def mean_norm(objective: Objective, task: Task, parameters: Parameters) -> np.ndarray:
    """How far from the origin each lane's judged items lie, in units of the prior."""
    points, _ = jax.vmap(objective.place)(parameters.placement, task)
    return np.linalg.norm(points, axis=-1).mean(-1, where=np.asarray(task.judged))


def escape_collapse(
    objective: Objective, task: Task, first: Parameters, outcome: Outcome, journal: Journal
) -> Outcome:
    """With no rows to validate on, lower the noise until the rows hold out against the prior.

    Very few rows never do: past some noise they are met by points that lie ever closer together.
    They get the noise at which the points lie widest.
    """
    if objective.family.scale_free:
        return outcome

    def norm_of(outcome: Outcome) -> np.ndarray:
        return mean_norm(objective, task, outcome.parameters)

    widest = norm_of(outcome)
    walking = widest < LEAST_NORM
    for strides in range(1, _MOST_STRIDES):
        if not walking.any():
            break
        start = _turned(first, 2 * strides * _SHARPNESS_STRIDE * objective.family.sharper)
        trial = converge(objective, task, start, FIRST_RATE, "tuning", journal)
        norm = norm_of(trial)
        walking &= (norm > widest) | (widest < NO_NORM)
        outcome, widest = choose(walking, (trial, norm), (outcome, widest))
        walking &= widest < LEAST_NORM
    return outcome


def search_sharpness(
    objective: Objective, task: Task, mode: Parameters, journal: Journal
) -> Parameters:
    """Fit q at ever less noise than that of the `mode`, until its predictions get worse.

    The ELBO itself is no guide. On sparse data it prefers so much noise that q falls back to the
    prior, and predicts nothing.
    """
    lanes = len(mode.knobs)
    best, least, walking = mode, np.full(lanes, np.inf), np.ones(lanes, bool)
    for strides in range(_MOST_STRIDES):
        trial = _turned(mode, strides * _SHARPNESS_STRIDE * objective.family.sharper)
        trial = run_round(objective, task, trial, np.full(lanes, FIRST_RATE), "tuning", journal)
        loss = np.asarray(judge(objective, task, trial))
        best, least = choose(walking & (loss < least - TOLERANCE / 4), (trial, loss), (best, least))
        walking &= loss < least + 3 * TOLERANCE  # A q that has collapsed is flat for a while.
        if not walking.any():
            break
    return best


def _turned(parameters: Parameters, change: np.ndarray) -> Parameters:
    return parameters._replace(knobs=parameters.knobs + change.astype(parameters.knobs.dtype))
