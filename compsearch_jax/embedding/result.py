"""A fitted embedding."""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jaxtyping import Array, PRNGKeyArray

from compsearch_jax.beliefs.gaussian import Gaussian
from compsearch_jax.embedding import as_pytree, extension
from compsearch_jax.embedding.objectives.encoder import Encoder
from compsearch_jax.embedding.people import People
from compsearch_jax.embedding.prediction import (
    Component,
    locate_triplets,
    predict,
    quantiles,
    traced_log_prob,
    where_known,
)
from compsearch_jax.embedding.scores import (
    Score,
    by_person,
    tally_rows,
    tally_with_unseen,
    with_unseen,
)
from compsearch_jax.judgments.answers import Batch
from compsearch_jax.judgments.labels import Items, Labels, locate, united
from compsearch_jax.judgments.limits import PREFERENCE
from compsearch_jax.judgments.questions import asked_in
from compsearch_jax.judgments.roster import By, has_column, read_beside, recognise
from compsearch_jax.judgments.splits import host_generator, independent_units
from compsearch_jax.judgments.table import Judgments, JudgmentsLike, as_judgments
from compsearch_jax.judgments.training_rows import SeenRows
from compsearch_jax.numerics.checks import check_count, check_number, is_traced
from compsearch_jax.numerics.pytree import Partition

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Embedding:
    """What `embed` returns. Arrays are NumPy's, with a row for each of `ids`.

    It is a pytree, whose leaves are those arrays and the parameters of the model and the encoder.
    `log_prob` and `interval` work under `jit`, `vmap` and `grad`.

    Where a table is wanted, such as a strategy's items or in `procrustes`, it stands for its
    `points`. A query's ids are then places in `ids`.
    """

    ids: np.ndarray
    points: np.ndarray
    """(items, dim): the estimate, or the mean."""
    std: np.ndarray | None = None
    """(items, dim), if the method is `variational` or `posterior`."""
    model: Any = None
    """With its fitted parameter. None if the embedding was read from CSV."""
    method: str | None = None
    prior_std: float = 1.0
    """The scale of the prior; as an L2 penalty, its weight is 1/(2 prior_std²)."""
    converged: bool | None = None
    draws: np.ndarray | None = None
    """(draws, items, dim), aligned with each other, if the method is `posterior`."""
    mode: Embedding | None = None
    """The `mle` fit from which the posterior's chain started."""
    mode_weight: float = 0.0
    """The share of `mode` in the posterior's predictions."""
    _encoder: Any = None
    """An `Encoder`, or a user's own module."""
    validation: Score | None = None
    """Figures on the rows that were set aside for tuning, which makes them a little optimistic."""
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The command's JSON line, if it wrote this embedding."""
    people: People | None = None
    """After a fit with `by=`, each participant's weights and lapse rate."""
    crowd: Gaussian | None = None
    """Only `Preferences` have one."""
    penalty: float | None = None
    """The weight λ that the method `sparse` chose for its penalty."""
    repeatability: np.ndarray | None = None
    """For each sparse dimension, its best correlation with one of a fit from another random start,
    as a mean over those fits."""
    _form: str = "pick"
    """That of the judgments to which it was fitted."""
    _seen: SeenRows | None = None

    def __init_subclass__(cls) -> None:
        as_pytree.register(cls)

    @property
    def encoder(self) -> Any:
        """If features were given, a flax `nnx` module from features to points.

        Where `nnx` cannot be imported, it is a plain pytree that is called in the same way.
        """
        return self._encoder.as_module() if isinstance(self._encoder, Encoder) else self._encoder

    def log_prob(
        self, triplets: JudgmentsLike | Batch, *, by: By | None = None
    ) -> Array | np.ndarray:
        """The log-probability of each (anchor, near, far), given by ids, or of each row of
        `Judgments` or of their `batch()`. It is averaged over the embedding's uncertainty.

        An unknown id is refused, or gives NaN if it is traced. Names need a batch to be traced.
        `by` is as in `score`, and cannot be traced: under `jit`, every answer is a new person's.
        """
        if by is not None:
            if isinstance(triplets, Batch) or is_traced(triplets, by, self._mixture):
                raise ValueError("by= takes Judgments or a table of ids, outside jit and vmap")
            triplets = self._read(triplets, self.ids, by)
        if isinstance(triplets, Judgments):
            if not is_traced(self._mixture):
                held = self._with_people(as_judgments(triplets, self.ids), by)
                return -tally_rows(self._mixture, held).row_loss
            triplets = triplets.batch(items=self.ids)
        if isinstance(triplets, Batch):
            return self._log_prob_of_batch(triplets)
        answers, shape = locate_triplets(triplets, self.ids)
        if not answers.count:
            return np.zeros(shape, self.points.dtype)
        if is_traced(answers, self._mixture):
            return where_known(answers, traced_log_prob(self._mixture, answers)).reshape(shape)
        return predict(self._mixture, answers).own.reshape(shape)

    def interval(
        self, triplets: npt.ArrayLike, level: float = 0.9
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ends of the central credible interval for each triplet's probability."""
        tail = (1 - check_number("level", level, most=1)) / 2
        if self.std is None:
            raise ValueError("an interval needs the method posterior or variational")
        answers, shape = locate_triplets(triplets, self.ids)
        if not answers.count:
            return np.zeros(shape), np.zeros(shape)
        ends = quantiles(self._mixture[0][1], answers, [tail, 1 - tail])
        low, high = where_known(answers, ends) if is_traced(answers) else ends
        return low.reshape(shape), high.reshape(shape)

    def top_items(self, count: int = 6) -> np.ndarray:
        """(dim, count): the ids of the items that lie highest on each axis."""
        order = np.argsort(-self.points, 0, kind="stable")
        return self.ids[order[: check_count("count", count, 2**31)].T]

    def to_frame(self) -> pd.DataFrame:
        """A row for each item, indexed by `id`, with `x1`, … and any deviations as `sd1`, …"""
        import pandas as pd

        parts = {"x": self.points} if self.std is None else {"x": self.points, "sd": self.std}
        names = [f"{name}{axis + 1}" for name in parts for axis in range(self.points.shape[1])]
        return pd.DataFrame(
            np.hstack([*parts.values()]), pd.Index(self.ids.tolist(), name="id"), names
        )

    def score(
        self,
        judgments: JudgmentsLike,
        *,
        training: JudgmentsLike | None = None,
        by: By | None = None,
    ) -> Score:
        """Accuracy and likelihood on `Judgments`, or on a table of ids.

        A table holds triplets, unless the fit was to the kind `odd-one-out` or `most-central`;
        then it is of that kind. With the `training` judgments, the score also has the figures for
        the questions that are not among them.

        After a fit by participant, `by` says who gave each answer, as it does for `embed`. By
        default it is the fit's own column, if `judgments` have it. Anyone whom the fit does not
        know is predicted from the group.
        """
        if is_traced(judgments, self.points, self.std, self.draws, self.model):
            raise ValueError("score works on the host; under jit, vmap or grad, use log_prob")
        held = self._with_people(self._read(judgments, self.ids, by), by)
        held, copies = independent_units(held)
        repeated = np.zeros(len(held), bool)
        if training is not None:
            repeated = asked_in(self._read(training, self.ids), held)
        sums = tally_rows(self._mixture, held)
        whole, unseen = tally_with_unseen(sums, held, repeated)
        score = with_unseen(whole.score(len(held)), unseen, repeated)
        if self.people is not None and held._people is not None:
            score = dataclasses.replace(score, _by_person=by_person(sums, held, self.people.ids))
        return dataclasses.replace(score, copies=copies)

    def extend(self, key: PRNGKeyArray, judgments: JudgmentsLike) -> Embedding:
        """Place the new items of `judgments`, and leave all else exactly as it is.

        The result has the old points, and then the new. Rows about old items alone are not used.
        Any deviations and draws of the new items come from a Gaussian that takes the old points
        as known. A bare table is read as in `score`.

        >>> import jax, compsearch_jax as cs
        >>> fit = cs.embed(jax.random.key(0), [[0, 1, 2], [2, 1, 0]] * 5, dim=1)
        >>> wider = fit.extend(jax.random.key(1), [[3, 2, 1], [3, 1, 0], [2, 3, 0]] * 3)
        >>> wider.ids.tolist(), bool((wider.points[:3] == fit.points).all())
        ([0, 1, 2, 3], True)
        """
        if is_traced(key, judgments, self.points):
            raise ValueError("extend works on the host; call it outside jit, vmap and grad")
        rng, given = host_generator(key, 4), as_judgments(self._read(judgments, None))
        ids, old = united(self.ids, given.ids[given._judged()]), len(self.ids)
        rows = self._with_people(given._among(ids), None)
        rows = rows[(rows._positions >= old).any(1)]
        if not len(rows):
            raise ValueError("these judgments have no new item; to refit, pass start= to embed")
        island = rows._island_of()
        if adrift := np.count_nonzero(~np.isin(island[old:], island[:old])):
            raise ValueError(
                f"no judgment connects {adrift:,} of the {len(ids) - old:,} new items to the old "
                "ones, so they have no place among those; do the ids match?"
            )
        return self._extended(key, rng, rows)

    def _extended(self, key: PRNGKeyArray, rng: np.random.Generator, rows: Judgments) -> Embedding:
        traits = None if self.people is None else self.people._traits
        old, spreads = np.asarray(self.points), self.std is not None
        points, std = extension.place(
            key, self._model_parts, old, rows, traits=traits, spreads=spreads
        )
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(Embedding)}
        fields |= {"ids": rows.ids, "points": np.concatenate([old, points])}
        fields |= {"validation": None, "settings": {}}
        fields["_seen"] = None if self._seen is None else self._seen.joined(rows)
        if self.std is not None:
            fields["std"] = np.concatenate([self.std, std])
        if self.draws is not None:
            noise = rng.normal(size=(len(self.draws), *points.shape)).astype(points.dtype)
            fields["draws"] = np.concatenate([self.draws, points + std * noise], 1)
        if self.mode is not None:
            fields["mode"] = self.mode._extended(key, rng, rows)
        return Embedding(**fields)

    def _unseen(self, judgments: Judgments, name: str) -> np.ndarray:
        """Which rows are fair to score."""
        if self._seen is None or judgments._form != self._form:
            return np.ones(len(judgments), bool)
        return self._seen.fair_rows(judgments._among(self.ids), name)

    @property
    def _has_own_encoder(self) -> bool:
        return self._encoder is not None and not isinstance(self._encoder, Encoder)

    def _read(
        self, judgments: JudgmentsLike, items: Items | None, by: By | None = None
    ) -> Judgments:
        """A bare table is of the kind to which this embedding was fitted."""
        if by is None and self.people is not None:
            by = self.people._roster.column
        return read_beside(judgments, items, by, None if self._form == "pick" else self._form)

    def _with_people(self, judgments: Judgments, by: By | None) -> Judgments:
        if judgments.kind == PREFERENCE:
            raise ValueError("these are preferences, which only a fit to preferences predicts")
        if self.people is None:
            if by is not None:
                raise ValueError("by= needs an embedding that was itself fitted with by=")
            return judgments
        column = self.people._roster.column
        if by is None and column is not None and has_column(judgments, column):
            by = column
        return judgments if by is None else recognise(judgments, by, self.people.ids)

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.points, dtype, copy=copy)

    def __jax_array__(self) -> Array:
        return jnp.asarray(self.points)

    def __repr__(self) -> str:
        items, dim = self.points.shape
        state = ", not converged" if self.converged is False else ""
        return f"Embedding({items:,} items, dim {dim}, {self.method}, {self.model}{state})"

    @functools.cached_property
    def _model_parts(self) -> Partition:
        """Kept, since a user's plain object would otherwise compile anew at each prediction."""
        if self.model is None:
            raise ValueError("a CSV file holds no model to predict with; save a .npz instead")
        return Partition.of(self.model)

    @property
    def _mixture(self) -> list[tuple[float, Component]]:
        model = self._model_parts
        if self.draws is None:
            traits = None if self.people is None else self.people._traits
            return [(1.0, Component(model, self.points[None], self.std, traits))]
        parts = [(1 - self.mode_weight, Component(model, self.draws))]
        return parts + ([(self.mode_weight, self.mode._mixture[0][1])] if self.mode else [])

    def _log_prob_of_batch(self, batch: Batch) -> Array:
        if batch._ids != Labels(self.ids):
            places = locate(batch._ids.ids, self.ids)
            if (places < 0).any():
                raise ValueError(
                    f"the embedding has no item with the id {batch._ids.ids[places < 0][0]}"
                )
            batch = batch.replace(positions=jnp.append(places, -1)[batch.positions])
        return batch._sum_by_row(traced_log_prob(self._mixture, batch._decisions()))


as_pytree.register(Embedding)
