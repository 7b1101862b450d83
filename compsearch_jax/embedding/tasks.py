"""A group of fits that run as lanes, with their data on the device."""

from collections.abc import Sequence

import jax
import numpy as np

from compsearch_jax.embedding.arguments import Job, Plan
from compsearch_jax.embedding.driver import Driver
from compsearch_jax.embedding.journal import Journal
from compsearch_jax.embedding.objectives.loss import Objective, Task
from compsearch_jax.judgments.minibatches import make_batches
from compsearch_jax.judgments.sharding import choose_mesh, place

_NEGLIGIBLE_SHARE = 0.01


class Tasks:
    """`masks` holds for each job the rows to set aside for tuning, or is empty.

    Attributes:
        held: those rows.
        tuning: the task of fitting the rest, validated on them.
        whole: the task of fitting all rows, in the same shapes. Where those held are too few to be
            worth a refit, it has the rows of `tuning`.
    """

    def __init__(
        self, plan: Plan, jobs: Sequence[Job], masks: list[np.ndarray], width: int, journal: Journal
    ) -> None:
        self.plan, self.jobs, self.journal, self.width = plan, jobs, journal, width
        every, rng, fill = [job.judgments for job in jobs], jobs[0].rng, plan.room > 0
        self.held = [judgments[mask] for judgments, mask in zip(every, masks, strict=False)]
        self.refits = bool(masks) and masks[0].mean() > _NEGLIGIBLE_SHARE
        mesh, slots, validation, whole = choose_mesh(max(map(len, every))), plan.room, None, None
        if masks:
            small = max(plan.batch // 8, 1)
            validation = place(make_batches(rng, self.held, small, width, slots // 4, fill), None)
        if self.refits:
            whole = place(batches := make_batches(rng, every, plan.batch, width, slots, fill), mesh)
            slots = batches.weights.shape[1]
        training = place(make_batches(rng, every, plan.batch, width, slots, fill, masks), mesh)
        axes = np.array([np.arange(width) < job.dim for job in jobs])
        judged = np.array([judgments._judged() for judgments in every])
        seeds = np.array([job.rng.integers(2**32) for job in jobs], np.uint32)
        self.tuning = Task(training, validation, *jax.device_put((axes, judged, seeds)))
        self.whole = self.tuning._replace(training=whole or training)
        self.encoding = plan.inputs.encoding(width) if plan.inputs else None

    def driver(self, task: Task, *, variational: bool = False, validated: bool = True) -> Driver:
        objective = Objective(self.plan.family, self.encoding, variational)
        task = task if validated else task._replace(validation=None)
        return Driver(objective, task, self.journal, self.plan.optimizer)
