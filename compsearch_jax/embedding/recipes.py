"""The three methods, stage by stage."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from compsearch_jax.embedding.driver import FIRST_RATE, Outcome, converge, run_round
from compsearch_jax.embedding.journal import Journal
from compsearch_jax.embedding.kernels import langevin
from compsearch_jax.embedding.objectives.loss import Parameters
from compsearch_jax.embedding.plan import Job, Plan
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.scores import tally
from compsearch_jax.embedding.starting import cold_start, warm_start, with_first_knobs
from compsearch_jax.embedding.summaries import from_draws, from_parameters
from compsearch_jax.embedding.tuning import escape_collapse, search_knobs, search_sharpness
from compsearch_jax.embedding.workspace import Workspace
from compsearch_jax.judgments.splits import FEWEST_TO_VALIDATE, validation_rows
from compsearch_jax.judgments.table import Judgments

_WARM_RATE = 0.04
_FIRST_LOG_STD = -2.0
_MOST_MODE_WEIGHT = 0.75
_WARM_UP_BLOCKS, _SETTLING_BLOCKS, _STACKING_DRAWS = 80, 24, 48


def fit(plan: Plan, jobs: Sequence[Job], journal: Journal) -> list[Embedding]:
    """Fit each of `jobs`, which share their items, their kind and their dimension."""
    masks = []
    if plan.tunes and (plan.family.free.any() or plan.family.scale_free):
        masks = [mask for job in jobs for mask in validation_rows(job.rng, job.judgments)]
    work = Workspace(plan, jobs, masks if len(masks) == len(jobs) else [], jobs[0].dim, journal)
    if plan.method != "variational":
        return (_posterior if plan.method == "posterior" else _mode)(work, tune(work))
    if plan.start is not None and not plan.tunes:
        return _variational(work, warm_start(plan, jobs, plan.start, spreads=True), _WARM_RATE)
    return _variational(work, tune(work).parameters, FIRST_RATE)


def tune(work: Workspace) -> Outcome:
    """Maximise the penalised likelihood of the rows that are not held."""
    plan, objective, task = work.plan, work.objective, work.tuning
    if plan.start is None:
        first = cold_start(plan, work.jobs, task, work.journal)
    else:
        first = warm_start(plan, work.jobs, plan.start.mode or plan.start, spreads=False)
    if plan.tunes:
        first = with_first_knobs(plan, objective, task, first)
    rate = FIRST_RATE if plan.tunes else _WARM_RATE
    outcome = converge(objective, task, first, rate, "fitting", work.journal)
    if work.held:
        return work.journal.part().once(
            functools.partial(search_knobs, objective, task, outcome), outcome
        )
    if plan.tunes and plan.family.free.any():
        return escape_collapse(objective, task, first, outcome, work.journal)
    return outcome


def _mode(work: Workspace, tuned: Outcome) -> list[Embedding]:
    """Take the held rows back in, at the noise and the prior that they chose."""
    results = trials = from_parameters(work, work.objective, tuned.parameters)
    if work.whole is not work.tuning:
        final = run_round(
            work.objective, work.whole, tuned.parameters, tuned.rate, "refitting", work.journal
        )
        results = from_parameters(work, work.objective, final)
    return _finished(work, results, trials, tuned.converged)


def _variational(work: Workspace, first: Parameters, rate: float) -> list[Embedding]:
    """Maximise the ELBO of all rows, at the noise that the held rows choose."""
    if work.plan.inputs is None and first.placement[1] is None:
        mean = first.placement[0]
        first = first._replace(placement=(mean, np.full_like(mean, _FIRST_LOG_STD)))
    objective, task = work.objective_for(variational=True), work.whole._replace(validation=None)
    trials, stage = [], "fitting spreads"
    if work.held and work.plan.family.free.any():
        first = search_sharpness(objective, work.tuning, first, work.journal)
        trials = from_parameters(work, objective, first)
    outcome = converge(objective, task, first, rate, stage, work.journal)
    # The draws keep the gradient noisy to the end, and a slow round averages that out.
    final = run_round(objective, task, outcome.parameters, outcome.rate / 4, stage, work.journal)
    return _finished(work, from_parameters(work, objective, final), trials, outcome.converged)


def _posterior(work: Workspace, tuned: Outcome) -> list[Embedding]:
    """Draw from the posterior, and let the held rows weigh the draws against the mode."""
    plan, journal, objective = work.plan, work.journal, work.objective
    enough = len(work.jobs[0].judgments) >= FEWEST_TO_VALIDATE  # Or EM shrinks the prior away.
    learns = langevin.Learns(
        plan.family.free & enough, enough and plan.prior_std is None and plan.built_in
    )
    task, chain = (
        work.tuning._replace(validation=None),
        langevin.start_chain(tuned.parameters, learns.axes),
    )
    chain = langevin.warm_up(objective, task, chain, _WARM_UP_BLOCKS, learns, journal)
    trials, weights = [], [plan.start.mode_weight if plan.start else 0.0] * len(work.jobs)
    if work.held:
        chain, draws, _ = langevin.draw(objective, task, chain, _STACKING_DRAWS, journal)
        trials = from_draws(work, chain, draws, from_parameters(work, objective, tuned.parameters))
        weights = list(map(_stacking_weight, trials, work.held))
        task = work.whole._replace(validation=None)
        chain = langevin.warm_up(objective, task, chain, _SETTLING_BLOCKS, learns, journal)
    chain, draws, cool = langevin.draw(objective, task, chain, plan.draws, journal)
    mixed = list(map(langevin.has_mixed, draws, (job.rng for job in work.jobs)))
    results = from_draws(work, chain, draws, _mode(work, tuned))
    results, trials = (_each(fits, mode_weight=weights) for fits in (results, trials))
    return _finished(work, results, trials, cool & mixed)


def _stacking_weight(posterior: Embedding, held: Judgments) -> float:
    """The mode's share in the mixture that best predicts `held` (Yao et al. 2018).

    People's answers seldom come from a Gaussian cloud of items, and where the prior is that wrong,
    the mode predicts what the draws do not.
    """
    assert posterior.mode is not None
    shares = np.linspace(0, _MOST_MODE_WEIGHT, 16)[:, None]
    with np.errstate(divide="ignore"):
        by_mode = np.log(shares) + posterior.mode.log_prob(held)
    mixed = np.logaddexp(np.log1p(-shares) + posterior.log_prob(held), by_mode)
    return round(float(shares[np.average(mixed, 1, held.weights).argmax(), 0]), 2)


def _finished(
    work: Workspace, results: list[Embedding], trials: list[Embedding], converged: np.ndarray
) -> list[Embedding]:
    """`trials` are the same fits without the held rows, if there are any."""
    scores: list[Any] = [
        tally(trial._mixture, held).score(len(held))
        for trial, held in zip(trials, work.held, strict=False)
    ]
    return _each(results, validation=scores or [None] * len(results), converged=converged.tolist())


def _each(fits: list[Embedding], **columns: Sequence[Any]) -> list[Embedding]:
    return [
        dataclasses.replace(one, **{name: column[index] for name, column in columns.items()})
        for index, one in enumerate(fits)
    ]
