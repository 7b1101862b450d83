"""A fitted embedding."""

import dataclasses
import functools
from typing import Any

import numpy as np

from compsearch_jax.embedding.prediction import Component, predict, quantiles
from compsearch_jax.embedding.scores import Score, tally_rows, tally_with_unseen, with_unseen
from compsearch_jax.judgments.answers import Answers
from compsearch_jax.judgments.frames import in_order
from compsearch_jax.judgments.labels import as_labels, locate
from compsearch_jax.judgments.questions import asked_in
from compsearch_jax.judgments.splits import independent_units
from compsearch_jax.judgments.table import Judgments, as_judgments
from compsearch_jax.numerics.checks import check_number, is_traced
from compsearch_jax.numerics.partition import Partition


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Embedding:
    """What `embed` returns. Arrays are NumPy's, with a row for each of `ids`."""

    ids: np.ndarray
    points: np.ndarray
    """(items, dim): the estimate, or the mean."""
    std: np.ndarray | None = None
    """(items, dim), unless the method is `mle`."""
    model: Any = None
    """With its fitted parameter. None if the embedding was read from CSV."""
    method: str | None = None
    prior_std: float = 1.0
    """The scale of the prior; as an L2 penalty, its weight is 1/(2 prior_std²)."""
    converged: bool | None = None
    draws: np.ndarray | None = None
    """(draws, items, dim), aligned with each other, if the method is `posterior`."""
    mode: "Embedding | None" = None
    """The `mle` fit from which the posterior's chain started."""
    mode_weight: float = 0.0
    """The share of `mode` in the posterior's predictions."""
    encoder: Any = None
    """If features were given, a flax `nnx` module from features to points."""
    validation: Score | None = None
    """Figures on the rows that were set aside for tuning, which makes them a little optimistic."""
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The command's JSON line, if it wrote this embedding."""
    _form: str = "pick"
    """That of the judgments to which it was fitted."""

    def log_prob(self, triplets: Any) -> np.ndarray:
        """The log-probability of each (anchor, near, far), given by ids, or of each row of
        `Judgments`. The probability is averaged over the embedding's uncertainty."""
        if isinstance(triplets, Judgments):
            return -tally_rows(self._mixture, as_judgments(triplets, self.ids)).row_loss
        answers, shape = self._answers(triplets)
        if not answers.count:
            return np.zeros(shape, self.points.dtype)
        return predict(self._mixture, answers).own.reshape(shape)

    def interval(self, triplets: Any, *, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The ends of the central credible interval for each triplet's probability."""
        tail = (1 - check_number("level", level, most=1)) / 2
        if self.std is None:
            raise ValueError("an interval needs the method posterior or variational")
        answers, shape = self._answers(triplets)
        if not answers.count:
            return np.zeros(shape), np.zeros(shape)
        low, high = quantiles(self._mixture[0][1], answers, [tail, 1 - tail])
        return low.reshape(shape), high.reshape(shape)

    def score(self, judgments: Any, *, training: Any = None) -> Score:
        """Accuracy and likelihood on `Judgments`, or on a table of ids.

        A table holds triplets, unless the fit was to the kind `odd-one-out` or `most-central`;
        then it is of that kind. With the `training` judgments, the score also has the figures for
        the questions that are not among them.
        """
        held, copies = independent_units(self._read(judgments, self.ids))
        repeated = np.zeros(len(held), bool)
        if training is not None:
            repeated = asked_in(self._read(training, self.ids), held)
        whole, unseen = tally_with_unseen(self._mixture, held, repeated)
        score = with_unseen(whole.score(len(held)), unseen, repeated)
        return dataclasses.replace(score, copies=copies)

    def _read(self, judgments: Any, items: Any) -> Judgments:
        """A bare table is of the kind to which this embedding was fitted."""
        if self._form == "pick" or isinstance(judgments, Judgments):
            return as_judgments(judgments, items)
        return Judgments(judgments, kind=self._form, items=items)

    def __repr__(self) -> str:
        items, dim = self.points.shape
        state = ", not converged" * (self.converged is False)
        return f"Embedding({items:,} items, dim {dim}, {self.method}, {self.model}{state})"

    @functools.cached_property
    def _mixture(self) -> list[tuple[float, Component]]:
        if self.model is None:
            raise ValueError("a CSV file holds no model to predict with; save a .npz instead")
        model = Partition.of(self.model)
        if self.draws is None:
            return [(1.0, Component(model, self.points[None], self.std))]
        parts = [(1 - self.mode_weight, Component(model, self.draws))]
        return parts + ([(self.mode_weight, self.mode._mixture[0][1])] if self.mode else [])

    def _answers(self, triplets: Any) -> tuple[Answers, tuple[int, ...]]:
        if is_traced(triplets):
            raise ValueError(
                "ids are looked up on the host; under jit, use model.log_prob on points"
            )
        labels = as_labels(in_order(triplets), "triplets")
        if labels.shape[-1:] != (3,):
            raise ValueError(f"triplets must have the shape (..., 3), got {labels.shape}")
        positions = locate(labels, self.ids)
        if (positions < 0).any():
            raise ValueError(f"the embedding has no item with the id {labels[positions < 0][0]}")
        return Answers(positions.reshape(-1, 3).T), labels.shape[:-1]
