"""A group of fits that run as lanes, with their data on the device."""

from collections.abc import Sequence

import jax
import numpy as np

from compsearch_jax.embedding.journal import Journal
from compsearch_jax.embedding.objectives.loss import Objective, Task
from compsearch_jax.embedding.plan import Job, Plan
from compsearch_jax.judgments.minibatches import Batches, make_batches
from compsearch_jax.judgments.sharding import choose_mesh, place
from compsearch_jax.judgments.table import Judgments

_NEGLIGIBLE_SHARE = 0.01


class Workspace:
    """`masks` holds for each job the rows to set aside for tuning, or is empty.

    Attributes:
        held: those rows.
        tuning: the task of fitting the rest, validated on them.
        whole: the task of fitting all rows, in the same shapes. Where those held are too few to be
            worth a refit, it is `tuning`.
    """

    def __init__(
        self, plan: Plan, jobs: Sequence[Job], masks: list[np.ndarray], width: int, journal: Journal
    ) -> None:
        self.plan, self.jobs, self.journal, self._width = plan, jobs, journal, width
        self.objective = self.objective_for(variational=False)
        every = [job.judgments for job in jobs]
        pairs = list(zip(every, masks, strict=False))
        self.held = [judgments[mask] for judgments, mask in pairs]
        mesh = choose_mesh(max(map(len, every)))
        small = max(plan.batch // 8, 1)
        validation = self._batches(self.held, small, plan.room // 4) if masks else None
        refits = masks and masks[0].mean() > _NEGLIGIBLE_SHARE
        whole = self._batches(every, plan.batch, plan.room) if refits else None
        rest = [judgments[~mask] for judgments, mask in pairs] or every
        training = self._batches(rest, plan.batch, whole.weights.shape[1] if whole else plan.room)
        training, validation = place(training, mesh), jax.device_put(validation)
        axes = np.array([np.arange(width) < job.dim for job in jobs])
        judged = np.array([judgments._judged() for judgments in every])
        seeds = np.array([job.rng.integers(2**32) for job in jobs], np.uint32)
        self.tuning = Task(training, validation, *jax.device_put((axes, judged, seeds)))
        self.whole = self.tuning._replace(training=place(whole, mesh)) if whole else self.tuning

    def objective_for(self, variational: bool) -> Objective:
        inputs = self.plan.inputs
        encoding = inputs and inputs.encoding(self._width, variational)
        return Objective(self.plan.family, encoding, variational)

    def _batches(self, lanes: Sequence[Judgments], size: int, slots: int) -> Batches:
        rng, fill = self.jobs[0].rng, self.plan.room > 0
        return make_batches(rng, lanes, size, self._width, slots, fill)
