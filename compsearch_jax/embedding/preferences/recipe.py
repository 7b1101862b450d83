"""A fit to preferences, stage by stage.

A *trial* is a fit without some people, and without some questions of the others. Trials give the
held-out figures, and say how sure a search may be about a new person. The fit to all rows goes on
from the first trial. A very large set misses those rows so little that one fit serves as both.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from compsearch_jax.beliefs.gaussian import Gaussian
from compsearch_jax.embedding.arguments import Job, Plan
from compsearch_jax.embedding.driver import Driver, Outcome
from compsearch_jax.embedding.journal import Journal
from compsearch_jax.embedding.kernels.adam import FIRST_RATE
from compsearch_jax.embedding.objectives.encoder import Inputs
from compsearch_jax.embedding.objectives.loss import Parameters, Task
from compsearch_jax.embedding.parallel import lane, stack
from compsearch_jax.embedding.preferences.calibration import calibrate, draw_replays, without_mirage
from compsearch_jax.embedding.preferences.objective import Layout, PreferenceObjective
from compsearch_jax.embedding.preferences.people import IdealPoints
from compsearch_jax.embedding.preferences.result import Preferences
from compsearch_jax.embedding.preferences.starting import first_layout
from compsearch_jax.embedding.scores import (
    Score,
    Tally,
    by_person,
    by_unit,
    independent_people,
    tally_rows,
)
from compsearch_jax.embedding.sharding import choose_mesh, place
from compsearch_jax.judgments.minibatches import make_batches
from compsearch_jax.judgments.questions import ODD, scramble
from compsearch_jax.judgments.splits import FEWEST_TO_VALIDATE, split_preferences
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.models.hyperplane import STE

_STEPS, _STEPS_IF_LARGE, _SHAPING_SHARE = 600, 40, 0.4
_LARGE, _NEGLIGIBLE_SHARE = 2 * 10**6, 0.005
_TRIALS, _FEWEST_PEOPLE, _ENOUGH_PEOPLE = 4, 4, 200
"""So many trials hold out each person once. Where one can spare enough people, it alone is made."""
_HELD_SHARE, _MOST_HELD_ROWS = 0.1, 50_000
_MOST_DRAWS, _DRAWN_ANSWERS = 64, 2 * 10**6


class _Trial(NamedTuple):
    """Masks of the rows that it leaves out."""

    strangers: np.ndarray
    questions: np.ndarray
    are_apart: bool
    """Whether the strangers share no group with the others."""

    @property
    def left_out(self) -> np.ndarray:
        return self.strangers | self.questions


def fit_preferences(plan: Plan, job: Job, journal: Journal) -> Preferences:
    judgments, journal = job.judgments, journal.part()
    trials = _draw_trials(job.rng, judgments) if plan.tunes else []
    is_large = len(judgments) >= _LARGE and len(trials) == 1
    if is_large and trials[0].left_out.mean() <= 2 * _NEGLIGIBLE_SHARE:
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
    guessing = _odds_of_guessing(driver, final.parameters)
    fit = _finish(plan, judgments, driver, final.parameters, guessing)
    fit = dataclasses.replace(fit, converged=bool(final.converged[0]))
    fits = [
        _finish(plan, judgments, driver, parameters, without=trial.left_out)
        for trial, parameters in zip(trials, tried, strict=True)
    ]
    fit, *fits = _calibrated(fit, job, trials, fits)
    return _validated(fit, judgments, trials, fits)


def _draw_trials(rng: np.random.Generator, judgments: Judgments) -> list[_Trial]:
    if len(judgments) < FEWEST_TO_VALIDATE:
        return []
    questions, together = split_preferences(judgments)
    are_apart = int(np.count_nonzero(np.bincount(together))) >= _FEWEST_PEOPLE
    whose = together if are_apart else np.asarray(judgments._people)
    present = rng.permutation(np.flatnonzero(np.bincount(whose)))
    parts = np.array_split(present, _TRIALS)
    if len(present) < _FEWEST_PEOPLE:
        parts = [present[:0]]
    elif len(present) >= _TRIALS * _ENOUGH_PEOPLE // 2:
        parts = [present[: min(len(present) // _TRIALS, _ENOUGH_PEOPLE)]]
    lots = scramble(questions * ODD + rng.integers(2**64, dtype=np.uint64)) >> 40
    share = min(_HELD_SHARE, _MOST_HELD_ROWS / len(judgments))
    lots //= np.uint64(
        2**24 * (min(share, _NEGLIGIBLE_SHARE) if len(judgments) >= _LARGE else share)
    )
    trials = []
    for number, part in enumerate(parts):
        strangers = np.isin(whose, part)
        trials.append(_Trial(strangers, (lots == number) & ~strangers, are_apart))
    return [trial for trial in trials if not trial.left_out.all()]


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
    is_large = len(judgments) >= _LARGE and batches.count > _STEPS_IF_LARGE
    steps = _STEPS_IF_LARGE if is_large else _STEPS
    return Driver(objective, Task(batches, None, *rest), journal, fewest_steps=steps)


def _with_guests(driver: Driver, job: Job, trial: _Trial) -> Driver:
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


def _finish(
    plan: Plan,
    judgments: Judgments,
    driver: Driver,
    parameters: Parameters,
    guessing: np.ndarray | None = None,
    without: np.ndarray | None = None,
) -> Preferences:
    """In the model's units, where a utility is minus a squared distance."""
    layout: Layout = lane(parameters, 0).placement
    items, blur, tastes, unsure, curvature = jax.device_get(_moments(driver.objective, layout))
    centre, spread, unit = layout.centre[0], np.exp(layout.log_spread[0]), np.sqrt(curvature[0])
    effect = items.var(0) * (centre**2 + spread**2) + (curvature * items**2).var(0)
    order = np.arange(len(unit)) if plan.has_own_encoder else np.argsort(-effect, kind="stable")

    def of_items(table: np.ndarray) -> np.ndarray:
        return np.take(table * unit, order, -1)

    def of_people(table: Any) -> Any:
        return np.take(table / (2 * unit), order, -1)

    encoder: Any = None
    if isinstance(plan.inputs, Inputs):
        encoder = plan.inputs.linear_encoder(of_items(layout.encoder.mean))
    elif plan.inputs is not None:
        encoder = plan.inputs.encoder(layout.encoder, 1.0)
    assert judgments.people is not None
    assert judgments._people is not None
    answered = judgments._people if without is None else judgments._people[~without]
    answers = np.bincount(answered, minlength=len(judgments.people))
    guessing = np.zeros(len(answers)) if guessing is None else guessing
    columns = {"ids": judgments.people, "answers": answers, "_guessing": guessing}
    columns |= {"points": of_people(tastes), "std": of_people(np.sqrt(unsure))}
    known: dict[str, Any] = {name: column[answers > 0] for name, column in columns.items()}
    return Preferences(
        ids=judgments.ids,
        points=of_items(items),
        std=of_items(np.sqrt(blur)),
        people=IdealPoints(**known),
        crowd=Gaussian(of_people(centre), _root=of_people(np.diag(spread)[order])),
        model=STE(),
        method="variational",
        prior_std=float(np.sqrt(np.mean(unit**2))),
        _encoder=encoder,
        _form=judgments._form,
    )


@jax.jit
def _moments(objective: PreferenceObjective, layout: Layout) -> tuple[Array, ...]:
    return *objective.place_items(layout), *layout.tastes(), objective.curvature(layout)


def _odds_of_guessing(driver: Driver, parameters: Parameters) -> np.ndarray:
    """Each person's part of the ELBO stands for the evidence that they are one of the crowd."""
    draws = np.clip(_DRAWN_ANSWERS // driver.task.training.weights.shape[1], 1, _MOST_DRAWS)
    return np.asarray(_log_odds(driver.objective, driver.task, parameters, int(draws)))


@jax.jit
def _log_odds(
    objective: PreferenceObjective, task: Task, parameters: Parameters, draws: int
) -> Array:
    batches, layout = jax.tree.map(lambda x: x[0], (task.training, parameters.placement))

    def add(step: Array, totals: Array) -> Array:
        answers, weights = batches.take(step)
        terms = objective.terms(jax.random.fold_in(jax.random.key(0), step), layout, answers)
        by_chance = -jnp.log(answers.offered.sum(0).astype(terms.dtype))
        return totals.at[answers.people].add(weights.astype(terms.dtype) * (by_chance - terms))

    divergence = layout.divergence_of_people()
    if len(divergence) == 1:  # The items' points are then this person's taste.
        divergence += layout.items.divergence().sum()
    totals = lax.fori_loop(0, draws * batches.count, add, jnp.zeros_like(divergence))
    return totals / jnp.asarray(draws, totals.dtype) + divergence


def _calibrated(
    fit: Preferences, job: Job, trials: list[_Trial], fits: list[Preferences]
) -> list[Preferences]:
    """The fit and those of the trials, as they are to predict new people."""
    replays = [
        draw_replays(job.rng, one._population, job.judgments[trial.strangers])
        for trial, one in zip(trials, fits, strict=True)
        if trial.strangers.any()
    ]
    if not replays:  # With nobody to try it on, people are taken to differ as much as items do.
        return [dataclasses.replace(fit, quirk=max(float(fit.utilities().std()), 1.0)), *fits]
    quirk, noise, mirage = calibrate(replays)
    crowds = [jax.device_get(without_mirage(one._population, mirage)) for one in (fit, *fits)]
    return [
        dataclasses.replace(one, quirk=quirk, noise=noise, crowd=crowd)
        for one, crowd in zip((fit, *fits), crowds, strict=True)
    ]


def _validated(
    fit: Preferences, judgments: Judgments, trials: list[_Trial], fits: list[Preferences]
) -> Preferences:
    def scored(masks: list[np.ndarray]) -> Score | None:
        fair = True if judgments.random is None else judgments.random
        rows = [np.flatnonzero(mask & fair) for mask in masks]
        if not sum(map(len, rows)):
            return None
        tallies = [
            tally_rows(one._mixture, one._with_people(judgments[own], None))
            for one, own in zip(fits, rows, strict=True)
            if len(own)
        ]
        sums, held = Tally.join(tallies), judgments[np.concatenate(rows)]
        score = by_unit(sums, independent_people(held)).score(len(held))
        return dataclasses.replace(score, _by_person=by_person(sums, held, np.asarray(held.people)))

    if (known := scored([trial.questions for trial in trials])) is None:
        return fit
    new = scored([trial.strangers & trial.are_apart for trial in trials])
    new = new and dataclasses.replace(new, _by_person=None)
    people = dataclasses.replace(fit.people, _held_out=known._by_person)
    validation = dataclasses.replace(known, new_people=new, _by_person=None)
    return dataclasses.replace(fit, people=people, validation=validation)
