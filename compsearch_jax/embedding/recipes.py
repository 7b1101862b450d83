"""The methods, stage by stage: in full, and as quick refits to judgments that grow."""

import copy
import dataclasses
import warnings
from collections.abc import Sequence

import numpy as np

from compsearch_jax.embedding import finishing, starting, tuning
from compsearch_jax.embedding.arguments import Job, Plan
from compsearch_jax.embedding.driver import Driver, Outcome
from compsearch_jax.embedding.journal import Journal
from compsearch_jax.embedding.kernels.adam import FIRST_RATE
from compsearch_jax.embedding.kernels.langevin import Chain
from compsearch_jax.embedding.objectives.loss import Parameters, Task
from compsearch_jax.embedding.objectives.participants import Crowd, PeopleObjective
from compsearch_jax.embedding.parallel import stack
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.scores import by_person, by_unit, tally_rows
from compsearch_jax.embedding.sparse import fit_sparse
from compsearch_jax.embedding.tasks import Tasks
from compsearch_jax.judgments.splits import FEWEST_TO_VALIDATE, validates_fairly, validation_rows
from compsearch_jax.numerics.alignment import on_principal_axes

WARM_RATE, QUICK_VARIATIONAL_STEPS = 0.04, 1000
_FIRST_LOG_STD = -2.0
_WARM_UP_DRAWS, _SETTLING_DRAWS, _STACKING_DRAWS, _QUICK_WARM_UP_DRAWS = 80, 24, 48, 16
_MOST_HELD_SHARE = 0.2
_PEOPLE_STEPS = 1000
# In nats an answer. The second is about two deviations of the gap between good fits on one row.
_CLEAR_LAG, _CHANCE_LAG = 0.01, 0.6


def fit(plan: Plan, jobs: Sequence[Job], journal: Journal) -> list[Embedding]:
    """Fit each of `jobs`, which share their items, their kind and their dimension."""
    masks = []
    has_knobs = plan.family.free.any() or plan.family.scale_free or plan.method == "sparse"
    if plan.roster or (plan.tunes and has_knobs):
        masks = [mask for job in jobs for mask in validation_rows(job.rng, job.judgments)]
    tasks = Tasks(plan, jobs, masks if len(masks) == len(jobs) else [], jobs[0].dim, journal)
    if plan.method == "sparse":
        return _scored(tasks, *fit_sparse(tasks))
    if plan.method == "mle":
        return _mode(tasks, tuned_mode(tasks))
    if plan.method == "posterior":
        return _posterior(tasks, tuned_mode(tasks))
    if plan.start is not None and not plan.tunes:
        return _variational(tasks, starting.warm(tasks, plan.start, spreads=True), WARM_RATE)
    return _variational(tasks, tuned_mode(tasks).parameters, FIRST_RATE)


def tuned_mode(tasks: Tasks) -> Outcome:
    """Maximise the penalised likelihood of the rows that are not held."""
    pooled, roster = _pooled_mode(tasks), tasks.plan.roster
    if roster is None:
        return pooled
    crowd = Crowd.alike(len(roster.ids), tasks.width, tasks.plan.dtype)
    first = starting.filling_the_prior(pooled.parameters, tasks.plan.family)
    placement = *first.placement, stack([crowd] * len(tasks.jobs))
    driver = _mode_driver(tasks, tasks.tuning)
    driver = driver.replace(journal=driver.journal.part(stage="fitting the people"))
    outcome = driver.converge(first._replace(placement=placement), FIRST_RATE, "")
    outcome = tuning.search_spread(driver, outcome)
    return tuning.search_sureness(driver, outcome) if tasks.held else outcome


def _mode_driver(tasks: Tasks, task: Task) -> Driver:
    driver = tasks.driver(task)
    if tasks.plan.roster is None:
        return driver
    return driver.replace(objective=PeopleObjective(tasks.plan.family), fewest_steps=_PEOPLE_STEPS)


def _pooled_mode(tasks: Tasks) -> Outcome:
    plan, driver = tasks.plan, tasks.driver(tasks.tuning)
    first, rate = _first_mode(tasks)
    outcome = driver.converge(first, rate, "fitting")
    if plan.tunes:
        # In a fit by participant, a search would fit heavy tails to the people's differences.
        if tasks.held and plan.roster is None:
            outcome = tuning.search_knobs(driver, outcome)
        outcome = tuning.escape_collapse(driver, first, outcome)
    return outcome if plan.optimizer is None else _checked_against_adam(tasks, outcome)


def _first_mode(tasks: Tasks) -> tuple[Parameters, float]:
    """Where the descent starts, and at what rate."""
    plan = tasks.plan
    if plan.start is None:
        first = starting.cold(tasks)
    else:
        first = starting.warm(tasks, plan.start.mode or plan.start, spreads=False)
    if not plan.tunes:
        return first, WARM_RATE
    if not plan.has_own_encoder:
        first = tuning.with_first_knobs(tasks.driver(tasks.tuning), first, plan.prior_std)
    return first, FIRST_RATE


def _checked_against_adam(tasks: Tasks, outcome: Outcome) -> Outcome:
    """A user's optimiser that is too slow gains little in a round, which looks like convergence.

    So it must not end clearly behind one round of Adam, from Adam's own start.
    """
    with_adam = copy.copy(tasks)
    with_adam.plan = dataclasses.replace(tasks.plan, optimizer=None)
    driver = with_adam.driver(tasks.tuning)
    rival = driver.descend(*_first_mode(with_adam), "checking", free=tasks.plan.family.free)
    lag = driver.loss(outcome.parameters) - driver.loss(rival)
    judges = tasks.held or [job.judgments for job in tasks.jobs]
    is_behind = lag > _CLEAR_LAG + _CHANCE_LAG / np.sqrt([len(rows) for rows in judges])
    if is_behind.any():
        warnings.warn(
            f"your optimizer ends {lag.max():.2f} nats an answer behind one round of the default; "
            "its learning rate is probably too low",
            stacklevel=2,
        )
    return outcome._replace(converged=outcome.converged & ~is_behind)


def _mode(tasks: Tasks, tuned: Outcome) -> list[Embedding]:
    """Take the held rows back in, at the noise and the prior that they chose."""
    results = trials = finishing.from_parameters(tasks, tuned.parameters)
    if tasks.refits:
        final = _mode_driver(tasks, tasks.whole).descend(tuned.parameters, tuned.rate, "refitting")
        results = finishing.from_parameters(tasks, final)
    return _scored(tasks, results, trials, tuned.converged)


def _variational(tasks: Tasks, first: Parameters, rate: float) -> list[Embedding]:
    """Maximise the ELBO of all rows, at the noise that the held rows choose."""
    if tasks.plan.inputs is None and first.placement[1] is None:
        mean = first.placement[0]
        first = first._replace(placement=(mean, np.full(mean.shape, _FIRST_LOG_STD, mean.dtype)))
    trials = []
    if tasks.held and tasks.plan.family.tunes_noise:
        first = tuning.search_sharpness(tasks.driver(tasks.tuning, variational=True), first)
        trials = finishing.from_parameters(tasks, first, variational=True)
    driver = tasks.driver(tasks.whole, variational=True, validated=False)
    outcome = driver.converge(first, rate, "fitting spreads")
    # The draws keep the gradient noisy to the end, and a slow round averages that out.
    final = driver.descend(outcome.parameters, outcome.rate / 4, "fitting spreads")
    results = finishing.from_parameters(tasks, final, variational=True)
    return _scored(tasks, results, trials, outcome.converged)


def _posterior(tasks: Tasks, tuned: Outcome) -> list[Embedding]:
    """Draw from the posterior, and let the held rows weigh the draws against the mode."""
    plan, driver = tasks.plan, tasks.driver(tasks.whole, validated=False)
    enough = len(tasks.jobs[0].judgments) >= FEWEST_TO_VALIDATE  # Or EM shrinks the prior away.
    knobs, axes = plan.family.free & enough, enough and plan.prior_std is None and plan.built_in
    chain = _warm_chain(tasks, tasks.tuning, tuned.parameters, _WARM_UP_DRAWS, knobs, axes)
    trials, weights = [], [plan.start.mode_weight if plan.start else 0.0] * len(tasks.jobs)
    if tasks.held:
        chain, draws, _ = tasks.driver(tasks.tuning, validated=False).draw(chain, _STACKING_DRAWS)
        modes = finishing.from_parameters(tasks, tuned.parameters)
        trials = finishing.from_draws(tasks, chain, draws, modes)
        weights = list(map(tuning.stacking_weight, trials, tasks.held))
        chain = driver.warm_up(chain, _SETTLING_DRAWS, knobs, axes)
    chain, draws, cool = driver.draw(chain, plan.draws)
    mixed = list(map(finishing.has_mixed, draws, (job.rng for job in tasks.jobs)))
    results = finishing.from_draws(tasks, chain, draws, _mode(tasks, tuned))
    results, trials = (_each(fits, mode_weight=weights) for fits in (results, trials))
    return _scored(tasks, results, trials, cool & mixed)


def _warm_chain(
    tasks: Tasks, task: Task, mode: Parameters, draws: int, knobs: np.ndarray | bool, axes: bool
) -> Chain:
    """A prior that learns its `axes` has no correlations, and so starts on the principal ones."""
    if axes:
        points = stack([on_principal_axes(one) for one in np.asarray(mode.placement[0])])
        mode = mode._replace(placement=(points, None))
    driver = tasks.driver(task, validated=False)
    return driver.warm_up(driver.start_chain(mode, axes), draws, knobs, axes)


def _scored(
    tasks: Tasks, results: list[Embedding], trials: list[Embedding], converged: np.ndarray
) -> list[Embedding]:
    """`trials` are the same fits without the held rows, if there are any."""
    results = _each(results, converged=converged.tolist())
    for index, (trial, held) in enumerate(zip(trials, tasks.held, strict=False)):
        if not validates_fairly(tasks.jobs[index].judgments):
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


def refit(plan: Plan, job: Job, new_rows: int) -> Embedding:
    """Go on from `plan.start` for a fixed number of steps. The last `new_rows` are new to it."""
    assert plan.start is not None
    # No fit has seen the new rows, so they can tune the knobs as held-out rows do.
    rows, masks = len(job.judgments), []
    held = min(new_rows, int(_MOST_HELD_SHARE * rows))
    if held and plan.family.free.any() and plan.method != "variational":
        masks = [np.arange(rows) >= rows - held]
    tasks = Tasks(plan, [job], masks, job.dim, Journal.open())
    if plan.method == "variational":
        return _quick_variational(tasks, plan.start)
    mode = _quick_mode(tasks, starting.warm(tasks, plan.start.mode or plan.start, spreads=False))
    modes = finishing.from_parameters(tasks, mode)
    if plan.method == "mle":
        return modes[0]
    chain = _warm_chain(tasks, tasks.whole, mode, _QUICK_WARM_UP_DRAWS, False, plan.built_in)
    chain, draws, _ = tasks.driver(tasks.whole, validated=False).draw(chain, plan.draws)
    return finishing.from_draws(tasks, chain, draws, modes)[0]


def _quick_mode(tasks: Tasks, first: Parameters) -> Parameters:
    """Tune and fit, unless that lets the prior draw all items to one point.

    Early fits cannot predict new rows, which then ask for any amount of noise. A collapsed fit
    predicts nothing at any noise, so no later rows would bring it back.
    """
    driver = tasks.driver(tasks.whole)

    def norm(parameters: Parameters) -> float:
        return float(tuning.mean_norm(driver, parameters)[0])

    fitted = tasks.driver(tasks.tuning).descend(first, 2 * WARM_RATE, free=tasks.plan.family.free)
    fitted = driver.descend(fitted, WARM_RATE)
    if tasks.held and norm(fitted) < tuning.LEAST_NORM:
        untuned = driver.descend(first, WARM_RATE)
        if driver.loss(untuned)[0] < driver.loss(fitted)[0] and norm(untuned) > norm(fitted):
            fitted = untuned
    return first if norm(fitted) < tuning.NO_NORM * norm(first) else fitted


def _quick_variational(tasks: Tasks, start: Embedding) -> Embedding:
    """The prior learns a variance for each axis, so spare dimensions cost little.

    q has no correlations either, so both fit best on the principal axes.
    """
    start = finishing.widest_axes(start, tasks.width) if tasks.plan.built_in else start
    driver = tasks.driver(tasks.whole, variational=True)
    driver = driver.replace(objective=driver.objective.replace(learns_axes=True))
    first = starting.warm(tasks, start, spreads=True)
    fitted = driver.replace(fewest_steps=QUICK_VARIATIONAL_STEPS).descend(first, WARM_RATE)
    return finishing.from_parameters(tasks, fitted, variational=True)[0]
