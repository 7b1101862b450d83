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
from compsearch_jax.numerics.errors import option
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
        oracle_items: np.ndarray | None = None,
    ) -> list[Condition]:
        """Every combination, in the order given. The oracle answers from `oracle_items`, if any."""
        theirs = self
        if oracle_items is not None:
            theirs = Calibrator(oracle_items, oracle_items.shape[1], self.low)
        conditions, usual = [], ModelSpec(strategies[0].kind.own_model(1.0), True)
        for model, oracle in itertools.product(models, oracles):
            given = [spec for spec in (model, oracle) if spec] or [usual]
            calibrated = any(spec.needs_calibration for spec in given)
            for rate in rates if calibrated else [None]:
                told = None if model is None else self.complete(model, rate)
                if oracle is None and told is not None and (theirs is self or not given[0].bare):
                    answering = theirs._carried_over(told, self)
                else:
                    answering = theirs.complete(given[-1], rate)
                for strategy in strategies:
                    assumed = self._assumed(strategy, told, answering, theirs)
                    conditions.append(Condition(strategy, assumed, answering, rate))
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

    def _carried_over(self, model: ChoiceModel, source: "Calibrator") -> ChoiceModel:
        """The model that flips as many answers on these items as `model` does on the `source`'s.

        A σ is a length, and so means nothing in other features. A flip rate means the same in all.
        """
        if source is self or model._noise is None:
            return model
        rate = calibration.flip_rate(model, source._triplets)
        if rate == calibration.flip_rate(model, self._triplets):
            return model
        try:
            return self._calibrate(model, rate)
        except ValueError:
            raise ValueError(
                f"{describe_model(model)} flips {rate:.1%} of the answers, and no such model does "
                f"that on the other features; give both {option('model')} and {option('oracle')}"
            ) from None

    def _assumed(
        self,
        strategy: StrategySpec,
        told: ChoiceModel | None,
        oracle: ChoiceModel,
        theirs: "Calibrator",
    ) -> ChoiceModel | None:
        """The model that it is `told`, or else the oracle's, or else its own at that flip rate."""
        kind = strategy.kind
        if not kind.assumes:
            return None
        if told is not None and isinstance(told, kind.assumes):
            return told
        if isinstance(oracle, kind.assumes):
            return self._carried_over(oracle, theirs)
        rate, own = calibration.flip_rate(oracle, theirs._triplets), kind.own_model(1.0)
        try:
            return self._calibrate(own, rate)
        except ValueError:
            raise ValueError(
                f"{describe_model(oracle)} flips {rate:.1%} of the answers on these items, which "
                f"no {type(own).__name__} model does; give it as {option('oracle')}, "
                f"with a {option('model')} such as "
                f"{describe_model(own)} for {strategy.name}"
            ) from None

    def _calibrate(self, model: Any, rate: float) -> Any:
        """Rounded to four digits, so that the printed SPEC is the model that ran."""
        model, name = calibration.solve(model, self._triplets, rate), model._noise
        return model.replace(**{name: float(f"{getattr(model, name):.4g}")})
