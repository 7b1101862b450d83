"""Decide from a sweep's arguments which model answers, and which one the strategy assumes."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from compsearch_jax.models import calibration
from compsearch_jax.models.choice import ChoiceModel
from compsearch_jax.models.spec import ModelSpec, describe_model
from compsearch_jax.sweeps.strategies import StrategySpec

_UNIFORM_POINTS, _UNIFORM_COORDINATES = 2**16, 2**23


class Condition(NamedTuple):
    strategy: StrategySpec
    model: ChoiceModel | None
    """The one that the strategy assumes, if it assumes any."""
    oracle: ChoiceModel
    flip_rate: float | None
    """The rate to which a bare model was calibrated, if one was."""


@dataclasses.dataclass
class Calibrator:
    """Completes bare models for one table of items, or for uniform points if there is none.

    Its random numbers are fixed, so that the key changes the searches and not the model.
    """

    items: np.ndarray | None
    dim: int
    low: int
    """Uniform points lie in [low, 1]^dim."""

    def conditions(
        self,
        strategies: Sequence[StrategySpec],
        models: Sequence[ModelSpec | None],
        oracles: Sequence[ModelSpec | None],
        rates: Sequence[float],
    ) -> list[Condition]:
        """Every combination, in the order given."""
        conditions, usual = [], ModelSpec(strategies[0].kind.own_model(1.0), True)
        for model, oracle in itertools.product(models, oracles):
            given = [spec for spec in (model, oracle) if spec] or [usual]
            calibrated = any(spec.needs_calibration for spec in given)
            for rate in rates if calibrated else [None]:
                complete = [self.complete(spec, rate) for spec in given]
                for strategy in strategies:
                    assumed = self._assumed(strategy, complete)
                    conditions.append(Condition(strategy, assumed, complete[-1], rate))
        return conditions

    @functools.cached_property
    def _points(self) -> np.ndarray:
        if self.items is not None:
            return self.items
        count = min(_UNIFORM_POINTS, max(_UNIFORM_COORDINATES // self.dim, 16))
        return np.random.default_rng(0).uniform(self.low, 1, (count, self.dim))

    @functools.cached_property
    def _triplets(self) -> calibration.Triplets:
        return calibration.draw_triplets(jax.random.key(0), self._points)

    def complete(self, spec: ModelSpec, rate: float | None) -> ChoiceModel:
        if spec.needs_calibration:
            assert rate is not None
            return self._calibrate(spec.model, rate)
        return spec.model.replace(alpha=max(self.dim - 1, 1)) if spec.bare else spec.model

    def _assumed(self, strategy: StrategySpec, given: list[ChoiceModel]) -> ChoiceModel | None:
        """The first of `given` that it can assume, or else its own at the oracle's flip rate."""
        kind, oracle = strategy.kind, given[-1]
        fitting = [model for model in given if isinstance(model, kind.assumes)]
        if fitting or not kind.assumes:
            return fitting[0] if fitting else None
        rate, own = calibration.flip_rate(oracle, self._triplets), kind.own_model(1.0)
        try:
            return self._calibrate(own, rate)
        except ValueError:
            raise ValueError(
                f"{describe_model(oracle)} flips {rate:.1%} of the answers on these items, which "
                f"no {type(own).__name__} model does; give it as oracle=, with a model= such as "
                f"{describe_model(own)} for {strategy.name}"
            ) from None

    def _calibrate(self, model: Any, rate: float) -> Any:
        """Rounded to four digits, so that the printed SPEC is the model that ran."""
        model, name = calibration.solve(model, self._triplets, rate), model._noise
        return model.replace(**{name: float(f"{getattr(model, name):.4g}")})
