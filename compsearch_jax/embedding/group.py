"""A group of fits that run as lanes, with their data on the device."""

from collections.abc import Sequence

import jax
import numpy as np

from compsearch_jax.embedding.arguments import Job, Plan
from compsearch_jax.embedding.driver import Driver
from compsearch_jax.embedding.journal import Journal
from compsearch_jax.embedding.objectives.loss import Objective, Task
from compsearch_jax.embedding.sharding import choose_mesh, place
from compsearch_jax.judgments.minibatches import make_batches

_NEGLIGIBLE_SHARE = 0.01


class FitGroup:
    """`masks` holds for each job the rows to set aside for tuning, or is empty.

    Attributes:
        held: those rows.
        without_held: the task of fitting the rest, validated on them.
        all_rows: the task of fitting all rows, in the same shapes. Where those held are too few to
            be worth a refit, it has the rows of `without_held`.
        dim: the most dimensions that any job has.
    """

    def __init__(
        self, plan: Plan, jobs: Sequence[Job], masks: list[np.ndarray], dim: int, journal: Journal
    ) -> None:
        self.plan, self.jobs, self.journal, self.dim = plan, jobs, journal, dim
        every = [job.judgments for job in jobs]
        self.held = [judgments[mask] for judgments, mask in zip(every, masks, strict=False)]
        self.needs_refit = bool(masks) and masks[0].mean() > _NEGLIGIBLE_SHARE
        self.encoding = plan.inputs.encoding(dim) if plan.inputs else None

        rng, mesh = jobs[0].rng, choose_mesh(max(map(len, every)))
        slots, fill = plan.room, plan.room > 0
        validation = whole = None
        if masks:
            small = max(plan.batch // 8, 1)
            validation = place(make_batches(rng, self.held, small, dim, slots // 4, fill), None)
        if self.needs_refit:
            batches = make_batches(rng, every, plan.batch, dim, slots, fill)
            whole, slots = place(batches, mesh), batches.weights.shape[1]
        training = place(make_batches(rng, every, plan.batch, dim, slots, fill, masks), mesh)
        axes = np.array([np.arange(dim) < job.dim for job in jobs])
        judged = np.array([judgments._judged() for judgments in every])
        seeds = np.array([job.rng.integers(2**32) for job in jobs], np.uint32)
        self.without_held = Task(training, validation, *jax.device_put((axes, judged, seeds)))
        self.all_rows = self.without_held._replace(training=whole or training)

    def driver(self, task: Task, *, variational: bool = False, validated: bool = True) -> Driver:
        objective = Objective(self.plan.family, self.encoding, variational)
        task = task if validated else task._replace(validation=None)
        return Driver(objective, task, self.journal, self.plan.optimizer)
