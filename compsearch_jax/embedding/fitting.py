"""The three methods, stage by stage, for a group of fits that run as lanes."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from compsearch_jax.embedding import langevin
from compsearch_jax.embedding.batches import Batches, make_batches
from compsearch_jax.embedding.descent import FIRST_RATE, Outcome, converge, run_round
from compsearch_jax.embedding.judgments import Judgments
from compsearch_jax.embedding.lanes import Report, lane
from compsearch_jax.embedding.objective import Objective, Parameters, Task
from compsearch_jax.embedding.plan import Job, Plan
from compsearch_jax.embedding.refits import search_parameter, search_sharpness
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.shape import on_principal_axes, procrustes
from compsearch_jax.embedding.splits import validation_rows
from compsearch_jax.embedding.starting import cold_start, warm_start, with_first_knobs

_WARM_RATE = 0.04
_FIRST_LOG_STD = -2.0
_NEGLIGIBLE_SHARE = 0.01
_WARM_UP_BLOCKS, _SETTLING_BLOCKS, _STACKING_DRAWS = 80, 24, 48


def fit(plan: Plan, jobs: Sequence[Job], report: Report) -> list[Embedding]:
    """Fit each of `jobs`, which share their items, their kind and their dimension."""
    if plan.method == "variational" and plan.start is not None and not plan.tunes:
        fits = Fits(plan, jobs, [], jobs[0].dim, report)
        return fits.variational(warm_start(plan, jobs, plan.start, spreads=True), _WARM_RATE)

    held = []
    if plan.tunes and (plan.family.free.any() or plan.family.scale_free):
        masks = [validation_rows(job.rng, job.judgments) for job in jobs]
        held = [mask[0] for mask in masks] if all(masks) else []
    fits = Fits(plan, jobs, held, jobs[0].dim, report)
    tuned = fits.tune()
    if plan.method == "variational":
        return fits.variational(tuned.parameters, FIRST_RATE)
    if plan.method == "posterior":
        return fits.posterior(tuned)
    return fits.mode(tuned)


class Fits:
    """The data of `jobs` on the device, with the rows in `held` set aside for tuning."""

    def __init__(
        self,
        plan: Plan,
        jobs: Sequence[Job],
        held: list[np.ndarray],
        width: int,
        report: Report,
    ) -> None:
        self._plan, self._jobs, self._width, self._report = plan, jobs, width, report
        self._held = [job.judgments[rows] for job, rows in zip(jobs, held, strict=False)]
        self._objective = self._objective_for(variational=False)
        rest = [job.judgments for job in jobs]
        validation = None
        self._refits = bool(held and held[0].mean() > _NEGLIGIBLE_SHARE)
        if held:
            rest = [job.judgments[~rows] for job, rows in zip(jobs, held, strict=True)]
            validation = self._batches(self._held, max(plan.batch // 8, 1))
        whole = self._batches([job.judgments for job in jobs], plan.batch) if self._refits else None
        self._tuning = Task(
            self._batches(rest, plan.batch, whole.weights.shape[1] if whole else 0),
            validation,
            *jax.device_put(
                (
                    np.array([np.arange(width) < job.dim for job in jobs]),
                    np.array([job.judgments._judged() for job in jobs]),
                    np.array([job.rng.integers(2**32) for job in jobs], np.uint32),
                )
            ),
        )
        self._whole = self._tuning._replace(training=whole or self._tuning.training)

    def tune(self) -> Outcome:
        """Maximise the penalised likelihood of the rows that are not held."""
        plan, task, start = self._plan, self._tuning, self._plan.start
        if start is None:
            first = cold_start(plan, self._jobs, task, self._report)
        else:
            first = warm_start(plan, self._jobs, start.mode or start, spreads=False)
        if plan.tunes:
            first = with_first_knobs(plan, self._objective, task, first)
        rate = FIRST_RATE if plan.tunes else _WARM_RATE
        outcome = converge(self._objective, task, first, rate, "fitting", self._report)
        if self._held and plan.family.free.all():
            return search_parameter(self._objective, task, outcome, self._report)
        return outcome

    def embeddings(self, outcome: Outcome, objective: Objective | None = None) -> list[Embedding]:
        """Put each lane's parameters in the model's units."""
        plan, objective, results = self._plan, objective or self._objective, []
        for index, job in enumerate(self._jobs):
            placement, knobs = lane(outcome.parameters, index)
            model, scale = plan.family.at(knobs)
            encoder = plan.inputs and plan.inputs.encoder(placement, scale)
            if encoder is not None:
                mean, log_std = jax.device_get(objective.encoding.place(placement))
            else:
                mean, log_std = placement[0][:, : job.dim].copy(), placement[1]
                judged = np.asarray(self._tuning.judged)[index]
                mean[~judged] = mean[judged].mean(0)
                if plan.built_in and plan.start is None and log_std is None:
                    mean = on_principal_axes(mean)
            embedding = Embedding(
                ids=job.judgments.ids,
                points=mean * float(scale),
                std=None if log_std is None else np.exp(log_std) * float(scale),
                model=model,
                method="mle" if log_std is None else "variational",
                prior_std=plan.prior_std or float(scale),
                converged=bool(outcome.converged[index]),
                encoder=encoder,
            )
            results.append(embedding)
        return results

    def mode(self, tuned: Outcome) -> list[Embedding]:
        """Take the held rows back in, at the noise and the prior that they chose."""
        results = tuned_fits = self.embeddings(tuned)
        if self._refits:
            parameters = run_round(
                self._objective,
                self._whole,
                tuned.parameters,
                tuned.rate,
                "refitting",
                self._report,
            )
            results = self.embeddings(tuned._replace(parameters=parameters))
        if not self._held:
            return results
        return [
            dataclasses.replace(result, validation=earlier.score(held))
            for result, earlier, held in zip(results, tuned_fits, self._held, strict=True)
        ]

    def variational(self, first: Parameters, rate: float) -> list[Embedding]:
        """Maximise the ELBO of all rows, at the noise that the held rows choose."""
        if self._plan.inputs is None and first.placement[1] is None:
            mean = first.placement[0]
            first = first._replace(placement=(mean, np.full_like(mean, _FIRST_LOG_STD)))
        objective, task = self._objective_for(True), self._whole._replace(validation=None)
        if self._held and self._plan.family.free.any():
            first = search_sharpness(objective, self._tuning, first, self._report)
        outcome = converge(objective, task, first, rate, "fitting spreads", self._report)
        return self.embeddings(outcome, objective)

    def posterior(self, tuned: Outcome) -> list[Embedding]:
        """Draw from the posterior, and let the held rows weigh the draws against the mode."""
        plan, report, objective = self._plan, self._report, self._objective
        fits_axes = plan.prior_std is None and plan.built_in
        chain = langevin.start_chain(tuned.parameters, fits_axes)
        task = self._tuning._replace(validation=None)
        chain = langevin.warm_up(objective, task, chain, _WARM_UP_BLOCKS, fits_axes, report)
        weights = [plan.start.mode_weight if plan.start else 0.0] * len(self._jobs)
        if self._held:
            chain, draws, _ = langevin.draw(objective, task, chain, _STACKING_DRAWS, report)
            modes = self.embeddings(tuned)
            parts = zip(self._summaries(chain, draws, modes), modes, self._held, strict=True)
            weights = [_stacking_weight(*part) for part in parts]
            task = self._whole._replace(validation=None)
            chain = langevin.warm_up(objective, task, chain, _SETTLING_BLOCKS, fits_axes, report)
        chain, draws, cool = langevin.draw(objective, task, chain, plan.draws, report)
        return [
            dataclasses.replace(
                result,
                mode_weight=weights[index],
                converged=bool(cool[index])
                and langevin.has_mixed(draws[index], self._jobs[index].rng),
            )
            for index, result in enumerate(self._summaries(chain, draws, self.mode(tuned)))
        ]

    def _summaries(self, chain: Any, draws: np.ndarray, modes: list[Embedding]) -> list[Embedding]:
        """Draws agree only up to a rigid motion, so they are aligned before they are averaged."""
        results = []
        for index, mode in enumerate(modes):
            model, scale = self._plan.family.at(chain.knobs[index])
            aligned = draws[index] * float(scale)
            if self._plan.built_in:
                reference = mode.points
                for _ in range(2):
                    for points in aligned:
                        points[:] = procrustes(points, reference)
                    reference = aligned.mean(0)
            result = Embedding(
                ids=mode.ids,
                points=aligned.mean(0),
                std=aligned.std(0, ddof=1),
                model=model,
                method="posterior",
                prior_std=self._plan.prior_std
                or float(scale * chain.variances[index].mean() ** 0.5),
                draws=aligned,
                mode=mode,
            )
            results.append(result)
        return results

    def _objective_for(self, variational: bool) -> Objective:
        inputs = self._plan.inputs
        encoding = inputs and inputs.encoding(self._width, variational)
        return Objective(self._plan.family, encoding, variational)

    def _batches(self, lanes: Sequence[Judgments], size: int, slots: int = 0) -> Batches:
        batches = make_batches(self._jobs[0].rng, lanes, size, self._width, slots)
        return jax.device_put(batches)


def _stacking_weight(posterior: Embedding, mode: Embedding, held: Judgments) -> float:
    """The mode's share in the mixture that best predicts `held` (Yao et al. 2018).

    People's answers seldom come from a Gaussian cloud of items, and where the prior is that wrong,
    the mode knows what the draws do not.
    """
    shares = np.linspace(0, 0.9, 19)[:, None]
    with np.errstate(divide="ignore"):
        parts = np.log1p(-shares) + posterior.log_prob(held), np.log(shares) + mode.log_prob(held)
    fits = np.average(np.logaddexp(*parts), axis=1, weights=held.weights)
    return round(float(shares[fits.argmax(), 0]), 2)
