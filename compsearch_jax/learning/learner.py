"""The side of Learn2Search that never sees the features: from judgments to an embedding."""

import dataclasses
from typing import Literal, TypeVar

import jax
import numpy as np

from compsearch_jax.embedding.arguments import from_spec
from compsearch_jax.embedding.finishing import widest_axes
from compsearch_jax.embedding.limits import LEARNING_METHODS, MOST_DIM
from compsearch_jax.embedding.objectives.knobs import Family
from compsearch_jax.embedding.refit import refit
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.models import calibration
from compsearch_jax.models.choice import ChoiceModel, Model, any_log_prob, is_built_in
from compsearch_jax.models.distance import TSTE
from compsearch_jax.models.hyperplane import Probit
from compsearch_jax.numerics.alignment import energy_dim
from compsearch_jax.numerics.checks import check_count, float_type
from compsearch_jax.numerics.errors import BadArgument, name_of, option
from compsearch_jax.search.arguments import check_model

_AUTO_DIM, _ENERGY = 32, 0.98
_ROOMY_DIM, _SPARE_DIM = 8, 4
# Judgments for each item, after which spare axes are cut: for a given dimension, and for `auto`.
_UNFOLDED, _SETTLED = 32, 128
_FIRST_SPREAD, _FIRST_FLIP_RATE, _CALIBRATION_TRIPLETS = 0.3, 0.1, 2**13
_FLIP_RATES = 0.005, 0.45
_BuiltIn = TypeVar("_BuiltIn", bound=ChoiceModel)


@dataclasses.dataclass(frozen=True)
class Learner:
    """How to fit. A fit may have more axes than the embedding that searches get."""

    items: int
    dim: int | None
    """None is estimated."""
    model: Model
    method: str
    fit_noise: bool

    @classmethod
    def of(
        cls,
        items: int,
        dim: int | Literal["auto"],
        model: Model | str | None,
        method: str,
        fit_noise: bool | None,
    ) -> "Learner":
        if method not in LEARNING_METHODS:
            raise BadArgument(
                "method", f"must be one of {', '.join(LEARNING_METHODS)}; got {method!r}"
            )
        width = None if dim == "auto" else check_count("dim", dim, MOST_DIM)
        model, is_bare = from_spec(model)
        fit_noise = (model is None or is_bare) if fit_noise is None else bool(fit_noise)
        check_model(model := Probit(1.0) if model is None else model)
        if not is_built_in(model) and (fit_noise or width is None):
            wanted = f"{name_of('fit_noise')} and {option('dim', 'auto')}"
            raise BadArgument("model", f"must be a built-in model for {wanted}")
        Family.of(model, width or _AUTO_DIM, fit_noise, False)  # It refuses what cannot be fitted.
        return cls(items, width, model, method, fit_noise)

    def first_fit(self, rng: np.random.Generator) -> Embedding:
        """Random points. Few dimensions get spare ones, so that items can pass each other."""
        width = self.dim or _AUTO_DIM
        if width < _ROOMY_DIM and is_built_in(self.model):
            width += _SPARE_DIM
        points = rng.normal(0, _FIRST_SPREAD, (self.items, width)).astype(float_type())
        return Embedding(
            ids=np.arange(self.items),
            points=points,
            std=None if self.method == "mle" else np.ones_like(points),
            model=self._first_model(rng) if self.fit_noise else self.model,
            method=self.method,
        )

    def _first_model(self, rng: np.random.Generator) -> Model:
        """The noise at which the prior's own items flip a tenth of the answers."""
        points = rng.normal(size=(1000, self.dim or _AUTO_DIM))
        return first_model(self.model, points, _FIRST_FLIP_RATE)

    def refit(
        self, rng: np.random.Generator, fit: Embedding, judgments: Judgments, new: int, last: bool
    ) -> Embedding:
        """Take in `judgments`, whose last `new` rows are new. The `last` fit has no spare axes."""
        width = fit.points.shape[1]
        if self.dim is None and width == _AUTO_DIM:
            if last or len(judgments) >= _SETTLED * self.items:
                width = _estimate_dim(fit)
        elif self.dim and (last or len(judgments) >= _UNFOLDED * self.items):
            width = self.dim
        fit = fit if width == fit.points.shape[1] else widest_axes(fit, width)
        if not len(judgments):
            return fit
        fit_noise = self.fit_noise and self.method != "variational"
        return refit(rng, judgments, fit, method=self.method, fit_noise=fit_noise, new_rows=new)

    def for_searches(self, fit: Embedding) -> Embedding:
        """The embedding without spare axes."""
        spare = self.dim is not None and fit.points.shape[1] > self.dim
        return widest_axes(fit, self.dim or 0) if spare else fit


def _estimate_dim(fit: Embedding) -> int:
    """The axes that hold 98% of the variance, among those whose signal exceeds their noise."""
    fit = widest_axes(fit, fit.points.shape[1])
    noise = 0 if fit.std is None else np.square(fit.std).mean(0)
    real = max(int((fit.points.var(0) > noise).sum()), 1)
    return energy_dim(fit.points[:, :real], share=_ENERGY, squared=True)


def first_model(model: Model, points: np.ndarray, flip_rate: float) -> Model:
    """A built-in `model`, with a parameter that suits `points`."""
    assert isinstance(model, ChoiceModel)
    if model._noise is not None:
        return with_flip_rate(model, points, flip_rate)
    return model.replace(alpha=max(points.shape[1] - 1, 1)) if isinstance(model, TSTE) else model


def as_probit(fit: Embedding) -> Probit:
    """The model of `fit`, or else the Probit that flips as many answers on its points."""
    if isinstance(fit.model, Probit):
        return fit.model
    return with_flip_rate(Probit(1.0), fit.points, fit.model)


def with_flip_rate(model: _BuiltIn, points: np.ndarray, rate: float | Model) -> _BuiltIn:
    """`calibrate` on fewer triplets. `rate` may be another model, whose own rate is then met."""
    triplets = calibration.draw_triplets(jax.random.key(0), points, _CALIBRATION_TRIPLETS)
    if not isinstance(rate, float):
        anchor, near, far = triplets
        flips = np.exp(any_log_prob(rate, anchor, far, near))
        rate = float(np.clip(flips.mean(), *_FLIP_RATES))
    return calibration.solve(model, triplets, rate)
