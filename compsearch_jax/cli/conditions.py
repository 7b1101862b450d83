"""Decide from the options which model answers, and which one the strategy assumes."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from compsearch_jax.models.choice import ChoiceModel
from compsearch_jax.models.hyperplane import Probit
from compsearch_jax.models.spec import ModelSpec, describe_model

_UNIFORM_POINTS, _UNIFORM_COORDINATES = 2**16, 2**23


class Condition(NamedTuple):
    model: Probit
    oracle: ChoiceModel
    flip_rate: float | None
    """The rate to which a bare model was calibrated, if one was."""


@dataclasses.dataclass
class Calibrator:
    """Completes bare models for one table of items, or for uniform points if there is none.

    Its random numbers are fixed, so that `--seed` changes the searches and not the model.
    """

    items: np.ndarray | None
    dim: int

    def conditions(
        self,
        models: Sequence[ModelSpec | None],
        oracles: Sequence[ModelSpec | None],
        rates: Sequence[float],
    ) -> list[Condition]:
        """Every combination, in the order given."""
        conditions = []
        for model, oracle in itertools.product(models, oracles):
            given = [spec for spec in (model, oracle) if spec] or [ModelSpec(Probit(1.0), True)]
            calibrated = any(spec.needs_calibration for spec in given)
            for rate in rates if calibrated else [None]:
                complete = [self._complete(spec, rate) for spec in given]
                probits = [model for model in complete if isinstance(model, Probit)]
                assumed = probits[0] if probits else self._probit_like(complete[-1])
                conditions.append(Condition(assumed, complete[-1], rate))
        return conditions

    @functools.cached_property
    def _points(self) -> np.ndarray:
        if self.items is not None:
            return self.items
        count = min(_UNIFORM_POINTS, max(_UNIFORM_COORDINATES // self.dim, 16))
        return np.random.default_rng(0).random((count, self.dim))

    def _complete(self, spec: ModelSpec, rate: float | None) -> ChoiceModel:
        if spec.needs_calibration:
            assert rate is not None
            return self._calibrate(spec.model, rate)
        return spec.model.replace(alpha=max(self.dim - 1, 1)) if spec.bare else spec.model

    def _probit_like(self, oracle: ChoiceModel) -> Probit:
        rate = oracle.flip_rate(jax.random.key(0), self._points)
        try:
            return self._calibrate(Probit(1.0), rate)
        except ValueError:
            raise ValueError(
                f"{describe_model(oracle)} flips {rate:.1%} of the answers on these items, which "
                "no Probit model does; give it as --oracle, with --model probit:SIGMA for gauss"
            ) from None

    def _calibrate(self, model: Any, rate: float) -> Any:
        """Rounded to four digits, so that the printed SPEC is the model that ran."""
        model = model.calibrate(jax.random.key(0), self._points, rate)
        return model.replace(**{model._noise: float(f"{getattr(model, model._noise):.4g}")})
