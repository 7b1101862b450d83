"""The methods of `embed`, stage by stage.

A `Plan` is the checked arguments, and a `Job` the judgments of one fit. A `FitGroup` puts those of
its jobs on the device, with some rows *held* to tune the *knobs*: the model's noise and the prior's
scale. `group.driver(rows)` is a `Driver` that steps on the `Objective` of those rows.

The *mode* is the likeliest embedding under the answers and the prior. By default it is the result,
the model is t-STE, both knobs are tuned, and there is no `roster` of participants.
"""

import copy
import dataclasses
import warnings
from collections.abc import Sequence

import numpy as np

from compsearch_jax.embedding import finishing, starting, tuning
from compsearch_jax.embedding.arguments import Job, Plan
from compsearch_jax.embedding.driver import Driver, Outcome
from compsearch_jax.embedding.group import FitGroup
from compsearch_jax.embedding.journal import Journal
from compsearch_jax.embedding.kernels.adam import FIRST_RATE
from compsearch_jax.embedding.kernels.langevin import Chain
from compsearch_jax.embedding.objectives.loss import Parameters, Task
from compsearch_jax.embedding.objectives.participants import Crowd, PeopleObjective
from compsearch_jax.embedding.parallel import stack
from compsearch_jax.embedding.preferences.recipe import fit_preferences
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.scores import by_person, by_unit, tally_rows
from compsearch_jax.embedding.sparse import fit_sparse
from compsearch_jax.judgments.limits import PREFERENCE
from compsearch_jax.judgments.splits import FEWEST_TO_VALIDATE, validates_fairly, validation_rows
from compsearch_jax.numerics.alignment import on_principal_axes

WARM_RATE = 0.04
_FIRST_LOG_STD = -2.0
_WARM_UP_DRAWS, _SETTLING_DRAWS, _STACKING_DRAWS = 80, 24, 48
_PEOPLE_STEPS = 1000
# In nats an answer. The second is about two deviations of the gap between good fits on one row.
_CLEAR_LAG, _CHANCE_LAG = 0.01, 0.6


def run_recipe(plan: Plan, jobs: Sequence[Job], journal: Journal) -> list[Embedding]:
    """Fit each of `jobs`, which share their items, their kind and their dimension."""
    if jobs[0].judgments.kind == PREFERENCE:
        return [fit_preferences(plan, job, journal) for job in jobs]
    masks = []
    has_knobs = plan.family.free.any() or plan.family.scale_free or plan.method == "sparse"
    if plan.roster or (plan.tunes and has_knobs):
        masks = [mask for job in jobs for mask in validation_rows(job.rng, job.judgments)]
    group = FitGroup(plan, jobs, masks if len(masks) == len(jobs) else [], jobs[0].dim, journal)
    if plan.method == "mle":
        tuned = tuned_mode(group)
        return _mode_of_all_rows(group, tuned)
    if plan.method == "sparse":
        return _scored(group, *fit_sparse(group))
    if plan.method == "posterior":
        return _posterior(group, tuned_mode(group))
    if plan.start is not None and not plan.tunes:
        return _variational(group, starting.warm(group, plan.start, spreads=True), WARM_RATE)
    return _variational(group, tuned_mode(group).parameters, FIRST_RATE)


def tuned_mode(group: FitGroup) -> Outcome:
    """Maximise the penalised likelihood of the rows that are not held. Every method starts so."""
    plan = group.plan
    first, rate = _first_mode(group)
    driver: Driver = group.driver(group.without_held)
    outcome = driver.converge(first, rate, "fitting")
    if plan.tunes:
        # In a fit by participant, a search would fit heavy tails to the people's differences.
        if group.held and plan.roster is None:
            outcome = tuning.search_knobs(driver, outcome)
        outcome = tuning.escape_collapse(driver, first, outcome)
    if plan.optimizer is not None:
        outcome = _checked_against_adam(group, outcome)
    return outcome if plan.roster is None else _with_people(group, outcome, len(plan.roster.ids))


def _first_mode(group: FitGroup) -> tuple[Parameters, float]:
    """Where the descent starts, and at what rate."""
    plan = group.plan
    if plan.start is None:
        first = starting.cold(group)
    else:
        first = starting.warm(group, plan.start.mode or plan.start, spreads=False)
    if not plan.tunes:
        return first, WARM_RATE
    if not plan.has_own_encoder:
        first = tuning.with_first_knobs(group.driver(group.without_held), first, plan.prior_std)
    return first, FIRST_RATE


def _checked_against_adam(group: FitGroup, outcome: Outcome) -> Outcome:
    """A user's optimiser that is too slow gains little in a round, which looks like convergence.

    So it must not end clearly behind one round of Adam, from Adam's own start.
    """
    with_adam = copy.copy(group)
    with_adam.plan = dataclasses.replace(group.plan, optimizer=None)
    driver = with_adam.driver(group.without_held)
    rival = driver.descend(*_first_mode(with_adam), "checking", free=group.plan.family.free)
    lag = driver.loss(outcome.parameters) - driver.loss(rival)
    judges = group.held or [job.judgments for job in group.jobs]
    is_behind = lag > _CLEAR_LAG + _CHANCE_LAG / np.sqrt([len(rows) for rows in judges])
    if is_behind.any():
        warnings.warn(
            f"your optimizer ends {lag.max():.2f} nats an answer behind one round of the default; "
            "its learning rate is probably too low",
            stacklevel=2,
        )
    return outcome._replace(converged=outcome.converged & ~is_behind)


def _with_people(group: FitGroup, pooled: Outcome, people: int) -> Outcome:
    """Go on from a fit that takes all participants for one, and give each their own habits."""
    crowd = Crowd.alike(people, group.dim, group.plan.dtype)
    first = starting.filling_the_prior(pooled.parameters, group.plan.family)
    placement = *first.placement, stack([crowd] * len(group.jobs))
    driver = _mode_driver(group, group.without_held)
    driver = driver.replace(journal=driver.journal.part(stage="fitting the people"))
    outcome = driver.converge(first._replace(placement=placement), FIRST_RATE, "")
    outcome = tuning.search_spread(driver, outcome)
    return tuning.search_sureness(driver, outcome) if group.held else outcome


def _mode_driver(group: FitGroup, task: Task) -> Driver:
    driver = group.driver(task)
    if group.plan.roster is None:
        return driver
    return driver.replace(objective=PeopleObjective(group.plan.family), fewest_steps=_PEOPLE_STEPS)


def _mode_of_all_rows(group: FitGroup, tuned: Outcome) -> list[Embedding]:
    """Take the held rows back in, at the noise and the prior that they chose."""
    results = trials = finishing.from_parameters(group, tuned.parameters)
    if group.needs_refit:
        driver = _mode_driver(group, group.all_rows)
        final = driver.descend(tuned.parameters, tuned.rate, "refitting")
        results = finishing.from_parameters(group, final)
    return _scored(group, results, trials, tuned.converged)


def _variational(group: FitGroup, first: Parameters, rate: float) -> list[Embedding]:
    """Maximise the ELBO of all rows, at the noise that the held rows choose."""
    if group.plan.inputs is None and first.placement[1] is None:
        mean = first.placement[0]
        first = first._replace(placement=(mean, np.full(mean.shape, _FIRST_LOG_STD, mean.dtype)))
    trials = []
    if group.held and group.plan.family.tunes_noise:
        first = tuning.search_sharpness(group.driver(group.without_held, variational=True), first)
        trials = finishing.from_parameters(group, first, variational=True)
    driver = group.driver(group.all_rows, variational=True, validated=False)
    outcome = driver.converge(first, rate, "fitting spreads")
    # The draws keep the gradient noisy to the end, and a slow round averages that out.
    final = driver.descend(outcome.parameters, outcome.rate / 4, "fitting spreads")
    results = finishing.from_parameters(group, final, variational=True)
    return _scored(group, results, trials, outcome.converged)


def _posterior(group: FitGroup, tuned: Outcome) -> list[Embedding]:
    """Draw from the posterior, and let the held rows weigh the draws against the mode."""
    plan, driver = group.plan, group.driver(group.all_rows, validated=False)
    enough = len(group.jobs[0].judgments) >= FEWEST_TO_VALIDATE  # Or EM shrinks the prior away.
    knobs = plan.family.free & enough
    axes = enough and plan.prior_std is None and plan.built_in
    chain = warm_chain(group, group.without_held, tuned.parameters, _WARM_UP_DRAWS, knobs, axes)
    trials, weights = [], [plan.start.mode_weight if plan.start else 0.0] * len(group.jobs)
    if group.held:
        blind = group.driver(group.without_held, validated=False)
        chain, draws, _ = blind.draw(chain, _STACKING_DRAWS)
        modes = finishing.from_parameters(group, tuned.parameters)
        trials = finishing.from_draws(group, chain, draws, modes)
        weights = list(map(tuning.stacking_weight, trials, group.held))
        chain = driver.warm_up(chain, _SETTLING_DRAWS, knobs, axes)
    chain, draws, cool = driver.draw(chain, plan.draws)
    mixed = list(map(finishing.has_mixed, draws, (job.rng for job in group.jobs)))
    results = finishing.from_draws(group, chain, draws, _mode_of_all_rows(group, tuned))
    results, trials = (_each(fits, mode_weight=weights) for fits in (results, trials))
    return _scored(group, results, trials, cool & mixed)


def warm_chain(
    group: FitGroup, task: Task, mode: Parameters, draws: int, knobs: np.ndarray | bool, axes: bool
) -> Chain:
    """A prior that learns its `axes` has no correlations, and so starts on the principal ones."""
    if axes:
        points = stack([on_principal_axes(one) for one in np.asarray(mode.placement[0])])
        mode = mode._replace(placement=(points, None))
    driver = group.driver(task, validated=False)
    return driver.warm_up(driver.start_chain(mode, axes), draws, knobs, axes)


def _scored(
    group: FitGroup, results: list[Embedding], trials: list[Embedding], converged: np.ndarray
) -> list[Embedding]:
    """`trials` are the same fits without the held rows, if there are any."""
    results = _each(results, converged=converged.tolist())
    for index, (trial, held) in enumerate(zip(trials, group.held, strict=False)):
        if not validates_fairly(group.jobs[index].judgments):
            continue
        sums, people = tally_rows(trial._mixture, held), results[index].people
        if people is not None:
            people = dataclasses.replace(people, _held_out=by_person(sums, held, people.ids))
        score = by_unit(sums, held).score(len(held))
        results[index] = dataclasses.replace(results[index], validation=score, people=people)
    return results


def _each(fits: list[Embedding], **columns: Sequence) -> list[Embedding]:
    return [
        dataclasses.replace(one, **{name: column[index] for name, column in columns.items()})
        for index, one in enumerate(fits)
    ]
