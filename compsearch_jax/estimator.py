"""`embed` as a scikit-learn estimator. It needs the extra `sklearn`."""

from typing import Literal, Self

import jax
import numpy as np
import numpy.typing as npt

from compsearch_jax.embedding.embed import embed
from compsearch_jax.judgments.screening import check_similarity
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.models.choice import Model

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import (
        Tags,
        TransformerTags,
        check_array,
        check_consistent_length,
        check_random_state,
        column_or_1d,
    )
    from sklearn.utils.validation import check_is_fitted
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "the estimator needs scikit-learn: pip install 'compsearch-jax[sklearn]'"
    ) from error

__all__ = ["TripletEmbedding"]


class TripletEmbedding(ClassifierMixin, BaseEstimator):
    """Embed items from triplets in cblearn's formats (Künstle and von Luxburg 2024).

    `X` has a row (i, j, k) for each question, with items numbered from 0. Without `y`, i is nearer
    to j than to k. Otherwise `y` says whether it is: as a boolean, as 1 or 0, or as a count that is
    positive for yes and negative for no. Among such counts, 0 is no answer.

    Args:
        n_components: the dimension, or "auto".
        model: as for `embed`, and so are `method` and `prior_std`.
        n_objects: how many items there are. By default, one more than the largest number in `X`.
        random_state: a seed, as elsewhere in scikit-learn.

    Attributes:
        embedding_: (n_objects, n_components), the points.
        result_: the `Embedding`.
        classes_: the two answers: False and True, 0 and 1, or −1 and 1 if `y` held counts.

    >>> from compsearch_jax.estimator import TripletEmbedding
    >>> X, y = [[0, 1, 2], [2, 0, 1]], [True, False]
    >>> TripletEmbedding(1, random_state=0).fit(X, y).predict(X).tolist()
    [True, False]
    """

    def __init__(
        self,
        n_components: int | Literal["auto"] = 2,
        *,
        model: Model | str | None = None,
        method: str = "mle",
        prior_std: float | None = None,
        n_objects: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.model = model
        self.method = method
        self.prior_std = prior_std
        self.n_objects = n_objects
        self.random_state = random_state

    def fit(self, X: npt.ArrayLike, y: npt.ArrayLike | None = None) -> Self:
        """Place the items."""
        triplets = _checked(X)
        classes = _classes(y)
        counts = _counts(triplets, y, classes)
        items = int(triplets.max()) + 1 if self.n_objects is None else self.n_objects
        rows = np.where(counts[:, None] > 0, triplets, triplets[:, [0, 2, 1]])[counts != 0]
        weights = np.abs(counts[counts != 0])
        self.result_ = embed(
            jax.random.key(check_random_state(self.random_state).randint(2**31)),
            Judgments(rows, items=items, weights=None if (weights == 1).all() else weights),
            self.n_components,
            model=self.model,
            method=self.method,
            prior_std=self.prior_std,
        )
        self.embedding_, self.n_features_in_ = self.result_.points, 3
        self.classes_ = classes
        return self

    def transform(self, X: npt.ArrayLike | None = None) -> np.ndarray:
        """The points of all items. As in cblearn, `X` is ignored."""
        check_is_fitted(self)
        return self.embedding_

    def fit_transform(self, X: npt.ArrayLike, y: npt.ArrayLike | None = None) -> np.ndarray:
        """`fit`, and then `transform`."""
        return self.fit(X, y).transform()

    def predict_proba(self, X: npt.ArrayLike) -> np.ndarray:
        """(rows, 2): the probabilities of no and of yes. An unknown item makes each a half."""
        check_is_fitted(self)
        triplets = _checked(X)
        known = (triplets < len(self.embedding_)).all(1)
        yes = np.full(len(triplets), 0.5)
        yes[known] = np.exp(self.result_.log_prob(triplets[known]))
        return np.column_stack([1 - yes, yes])

    def predict(self, X: npt.ArrayLike) -> np.ndarray:
        """The likelier of `classes_` for each row."""
        likelier = self.predict_proba(X).argmax(1)
        return self.classes_[likelier]

    def score(
        self,
        X: npt.ArrayLike,
        y: npt.ArrayLike | None = None,
        sample_weight: npt.ArrayLike | None = None,
    ) -> float:
        """The share of answers that are predicted. A tie counts as a half."""
        check_is_fitted(self)
        # A few counts may hold no negative one, and then their 0 is still no answer.
        classes = self.classes_ if self.classes_[0] < 0 else _classes(y)
        counts = _counts(_checked(X), y, classes)
        lead = np.sign(self.predict_proba(X)[:, 1] - 0.5) * np.sign(counts)
        weights = np.abs(counts) * (1 if sample_weight is None else np.asarray(sample_weight))
        return float(np.average((1 + lead) / 2, weights=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        tags.classifier_tags.multi_class, tags.classifier_tags.poor_score = False, True
        tags.input_tags.positive_only = tags.input_tags.categorical = True
        tags.target_tags.required = False
        return tags


def _checked(X: npt.ArrayLike) -> np.ndarray:
    if isinstance(X, Judgments):
        check_similarity(X.kind, "the estimator")
    if "person" in (str(name).casefold() for name in getattr(X, "columns", ())):
        check_similarity("preference", "the estimator")
    triplets = check_array(X, input_name="X")
    if triplets.shape[1] != 3:
        raise ValueError(f"X must have the shape (rows, 3), got {triplets.shape}")
    if (triplets < 0).any() or (triplets % 1).any():
        raise ValueError("X must hold the items' numbers, which are whole and count from 0")
    return triplets.astype(np.int64)


def _answers(y: npt.ArrayLike) -> np.ndarray:
    return column_or_1d(check_array(y, ensure_2d=False, input_name="y"))


def _classes(y: npt.ArrayLike | None) -> np.ndarray:
    """What stands for no and for yes."""
    if y is None or (answers := _answers(y)).dtype == bool:
        return np.array([False, True])
    if answers.min() != 0:
        return np.array([-1, 1])
    if not np.isin(answers, (0, 1)).all():
        raise ValueError(
            "y has zeros beside counts that are all positive, so a 0 may mean no, or no answer; "
            "give a no as a negative count, and leave out the rows with no answer"
        )
    return np.array([0, 1])


def _counts(triplets: np.ndarray, y: npt.ArrayLike | None, classes: np.ndarray) -> np.ndarray:
    """Positive for yes, and negative for no."""
    if y is None:
        return np.ones(len(triplets))
    answers = _answers(y)
    check_consistent_length(triplets, answers)
    if answers.dtype == bool or classes[0] == 0:
        return np.where(answers, 1.0, -1.0)
    if not answers.any():
        raise ValueError("every y is 0, which among counts stands for no answer")
    return answers.astype(float)
