"""A fit to preferences."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any, NoReturn

import numpy as np
from jaxtyping import Array

from compsearch_jax.beliefs.gaussian import Gaussian
from compsearch_jax.beliefs.taste import LOGISTIC_VARIANCE, Population
from compsearch_jax.embedding.prediction import Component
from compsearch_jax.embedding.preferences.people import IdealPoints
from compsearch_jax.embedding.preferences.prediction import Liking, utility_variance
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.scores import Score, independent_people, tally, tally_rows
from compsearch_jax.judgments.labels import Items, as_labels, locate, united
from compsearch_jax.judgments.limits import PREFERENCE
from compsearch_jax.judgments.roster import By, read_beside
from compsearch_jax.judgments.table import Judgments, JudgmentsLike
from compsearch_jax.numerics.checks import is_traced


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Preferences(Embedding):
    """What `embed` returns for judgments of the kind `preference`: items and people in one space.

    A person at w prefers the items nearer to w, as if w were the anchor of a triplet under `model`.
    The axes are ordered by how much they change people's utilities.
    """

    std: np.ndarray
    """(items, dim). An item that few have judged has a wide one."""
    people: IdealPoints  # type: ignore[assignment]
    """Each person's ideal point."""
    crowd: Gaussian
    """The distribution of ideal points, with its `mean` and `cov`."""
    quirk: float = 0.0
    """How far a new person's utility of one item strays from what their ideal point gives."""
    noise: float = LOGISTIC_VARIANCE**0.5
    """The standard deviation of the noise in a new person's comparison of two utilities."""

    def utilities(self, person: Any = None) -> np.ndarray:
        """(items,): the expected utility of each item to the `person` with this label, or else to
        the crowd. A difference of 1 is about odds of e to 1."""
        ideal = np.asarray(self.crowd.mean)
        if person is not None:
            (place,) = locate(as_labels([person], "person"), self.people.ids)
            if place < 0:
                raise ValueError(f"the fit knows no person {person!r}; see PreferenceSearch")
            ideal = self.people.points[place]
        utilities = (self.points * (2 * ideal - self.points) - np.square(self.std)).sum(1)
        return utilities - utilities.mean()

    def log_prob(self, triplets: Any, *, by: By | None = None) -> Array | np.ndarray:
        """The log-probability of each row of `Judgments`, or of each (person, winner, loser).

        Someone whom the fit does not know is predicted from the crowd.
        """
        if is_traced(triplets, self.points):
            raise ValueError("this works on the host; under jit, use PreferenceSearch.prob")
        held = self._with_people(self._read(triplets, self.ids, by), by)
        if held.left_out and not isinstance(triplets, Judgments):
            raise ValueError(f"in some of these rows {next(iter(held.left_out))}")
        return -tally_rows(self._mixture, held).row_loss

    def score(
        self,
        judgments: JudgmentsLike,
        *,
        training: JudgmentsLike | None = None,
        by: By | None = None,
    ) -> Score:
        """Accuracy and likelihood on `Judgments`, or on rows of (person, winner, loser).

        Someone whom the fit does not know is predicted from the crowd, and `new_people` has the
        figures for their rows alone. With the `training` judgments, the score also has those for
        the questions that the same person did not answer there.
        """
        held = self._with_people(self._read(judgments, self.ids, by), by)
        score = super().score(independent_people(held), training=training)
        assert held._people is not None
        if not len(new := held[held._people >= len(self.people)]):
            return score
        sums = tally(self._mixture, independent_people(new))
        return dataclasses.replace(score, new_people=sums.score(len(new)))

    def interval(self, triplets: Any, level: float = 0.9) -> NoReturn:
        """Not offered for preferences."""
        raise ValueError("intervals are for triplets; for preferences, see std and people.std")

    def extend(self, key: Any, judgments: Any) -> NoReturn:
        """Not offered for preferences."""
        raise ValueError(
            "a fit to preferences cannot be extended; fit the old and the new rows together, or "
            "place new items by their features"
        )

    def _read(
        self, judgments: JudgmentsLike, items: Items | None, by: By | None = None
    ) -> Judgments:
        read = read_beside(judgments, items, by, PREFERENCE)
        if read.kind != PREFERENCE:
            raise ValueError(f"this fit predicts preferences, and these are of kind {read.kind}")
        return read

    def _with_people(self, judgments: Judgments, by: By | None) -> Judgments:
        """The same rows, with this fit's people first among theirs."""
        judgments = copy.copy(self._read(judgments, None))
        assert judgments.people is not None
        people = united(self.people.ids, judgments.people)
        judgments._people = locate(judgments.people, people)[judgments._people]
        judgments.people = people
        return judgments

    @property
    def _crowd_std(self) -> np.ndarray:
        return np.linalg.norm(self.crowd._root, axis=1)

    @property
    def _mixture(self) -> list[tuple[float, Component]]:
        noise = np.full(len(self.people) + 1, LOGISTIC_VARIANCE, self.points.dtype)
        noise[-1] = self.noise**2 + 2 * self.quirk**2
        mean = np.vstack([self.people.points, self.crowd.mean])
        liking = Liking(mean, np.vstack([self.people.std, self._crowd_std]), noise)
        return [(1.0, Component(self._model_parts, self.points[None], self.std, liking=liking))]

    @property
    def _population(self) -> Population:
        points: Any = self.points
        blur = self.std**2
        mean, unsure = self.crowd.mean[None], self._crowd_std[None] ** 2
        quirks = (self.quirk**2 + utility_variance(points, blur, mean, unsure)) ** 0.5
        return Population(points, blur.sum(1), quirks, self.crowd, points.dtype.type(self.noise))

    def __repr__(self) -> str:
        items, dim = self.points.shape
        state = ", not converged" if self.converged is False else ""
        people = "1 person" if len(self.people) == 1 else f"{len(self.people):,} people"
        return f"Preferences({items:,} items, {people}, dim {dim}{state})"
