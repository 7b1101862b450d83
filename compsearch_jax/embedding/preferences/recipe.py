"""A fit to preferences, stage by stage.

The fit to all rows goes on from the first of its trials. A very large set misses a trial's rows so
little that one fit serves as both.
"""

import dataclasses

import jax
import numpy as np

from compsearch_jax.embedding.arguments import Job, Plan
from compsearch_jax.embedding.driver import Driver, Outcome
from compsearch_jax.embedding.journal import Journal
from compsearch_jax.embedding.kernels.adam import FIRST_RATE
from compsearch_jax.embedding.objectives.loss import Parameters, Task
from compsearch_jax.embedding.parallel import stack
from compsearch_jax.embedding.preferences.finishing import finish, odds_of_guessing
from compsearch_jax.embedding.preferences.objective import PreferenceObjective
from compsearch_jax.embedding.preferences.result import Preferences
from compsearch_jax.embedding.preferences.starting import first_layout
from compsearch_jax.embedding.preferences.trials import (
    LARGE,
    NEGLIGIBLE_SHARE,
    Trial,
    calibrated,
    draw_trials,
    validated,
)
from compsearch_jax.embedding.sharding import choose_mesh, place
from compsearch_jax.judgments.minibatches import make_batches

_STEPS, _STEPS_IF_LARGE, _SHAPING_SHARE = 600, 40, 0.4


def fit_preferences(plan: Plan, job: Job, journal: Journal) -> Preferences:
    judgments, journal = job.judgments, journal.part()
    trials = draw_trials(job.rng, judgments) if plan.tunes else []
    is_large = len(judgments) >= LARGE and len(trials) == 1
    if is_large and trials[0].left_out.mean() <= 2 * NEGLIGIBLE_SHARE:
        driver = _with_guests(_driver(plan, job, journal, trials[0].questions), job, trials[0])
        final = _from_start(plan, job, driver, trials[0].left_out, "fitting")
        tried = [final.parameters]
    else:
        driver = _driver(plan, job, journal)
        slots = driver.task.training.weights.shape[1]
        tried = [_tried(plan, job, journal, trial.left_out, slots) for trial in trials]
        if tried:
            final = driver.converge(tried[0], FIRST_RATE, "fitting")
        else:
            final = _from_start(plan, job, driver, np.zeros(len(judgments), bool), "fitting")
    guessing = odds_of_guessing(driver, final.parameters)
    fit = finish(plan, judgments, driver, final.parameters, guessing)
    fit = dataclasses.replace(fit, converged=bool(final.converged[0]))
    fits = [
        finish(plan, judgments, driver, parameters, without=trial.left_out)
        for trial, parameters in zip(trials, tried, strict=True)
    ]
    fit, *fits = calibrated(fit, job, trials, fits)
    return validated(fit, judgments, trials, fits)


def _driver(
    plan: Plan, job: Job, journal: Journal, without: np.ndarray | None = None, slots: int = 0
) -> Driver:
    judgments, masks = job.judgments, [] if without is None else [without]
    batches = make_batches(job.rng, [judgments], plan.batch, job.dim, slots, without=masks)
    batches = place(batches.replace(table=False), choose_mesh(len(judgments)))
    seed = job.rng.integers(2**32, size=1, dtype=np.uint32)
    rest = jax.device_put((np.ones((1, job.dim), bool), judgments._judged()[None], seed))
    encoding = plan.inputs.encoding(job.dim) if plan.inputs else None
    objective = PreferenceObjective(plan.family, encoding)
    is_large = len(judgments) >= LARGE and batches.count > _STEPS_IF_LARGE
    steps = _STEPS_IF_LARGE if is_large else _STEPS
    return Driver(objective, Task(batches, None, *rest), journal, fewest_steps=steps)


def _with_guests(driver: Driver, job: Job, trial: Trial) -> Driver:
    """The trial's strangers get their ideal points, and the items learn nothing from them."""
    people, of_row = np.asarray(job.judgments.people), np.asarray(job.judgments._people)
    guests = np.bincount(of_row[trial.strangers], minlength=len(people)) > 0
    return driver.replace(objective=driver.objective.replace(guests=guests))


def _tried(plan: Plan, job: Job, journal: Journal, without: np.ndarray, slots: int) -> Parameters:
    driver = _driver(plan, job, journal, without, slots)
    return _from_start(plan, job, driver, without, "holding out").parameters


def _from_start(plan: Plan, job: Job, driver: Driver, without: np.ndarray, stage: str) -> Outcome:
    first = stack([Parameters(first_layout(plan, job, without), np.zeros(2, plan.dtype))])
    shaping = driver.replace(objective=driver.objective.replace(held_share=_SHAPING_SHARE))
    return driver.converge(shaping.descend(first, FIRST_RATE, stage, passes=1), FIRST_RATE, stage)
