"""Decide from a sweep's arguments which model answers, and which one the strategy assumes."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from compsearch_jax.models import calibration
from compsearch_jax.models.choice import ChoiceModel, any_log_prob
from compsearch_jax.models.oracles import (
    DriftingOracle,
    UnsureOracle,
    ask_once,
    is_model,
    is_oracle,
    model_of,
)
from compsearch_jax.models.spec import (
    ModelSpec,
    describe_model,
    describe_oracle,
    is_spec,
    parse_model,
    parse_oracle,
    with_habits,
)
from compsearch_jax.numerics.errors import BadArgument, named_errors, option
from compsearch_jax.numerics.items import centre, check_items
from compsearch_jax.numerics.pytree import Partition
from compsearch_jax.search.strategy import Query
from compsearch_jax.sweeps.own_parts import Named, imported, is_import, is_pair, lacking, named
from compsearch_jax.sweeps.specs import parse_argument
from compsearch_jax.sweeps.strategies import StrategySpec

_UNIFORM_POINTS, _UNIFORM_COORDINATES = 2**16, 2**23


Part = ModelSpec | Named
"""A model or an oracle as it was given. The user's own may be a function that lacks its noise."""


class Condition(NamedTuple):
    strategy: StrategySpec
    model: Named | None
    """The one that the strategy assumes, if it assumes any."""
    oracle: Named
    flip_rate: float | None
    """The rate to which a bare model was calibrated, if one was."""


def as_part(argument: str, given: Any) -> Part:
    """From a SPEC, module:name, an object, a function of the noise, or one of those with a name."""
    if isinstance(given, str):
        if is_spec(given) or not is_import(given):
            return parse_argument(
                argument, given, parse_oracle if argument == "oracle" else parse_model
            )
        name, value = parse_argument(argument, given, imported)
    elif _is_ours(given):
        return ModelSpec(given, bare=False)
    else:
        name, value = named(given)
        if not is_pair(given) and isinstance(value, UnsureOracle | DriftingOracle):
            with contextlib.suppress(ValueError):  # It may hold a model of the user's.
                name = describe_oracle(value)
    if not is_oracle(value) and callable(value) and not lacking(value):
        value = value()
    is_maker = not is_oracle(value) and callable(value) and len(lacking(value)) == 1
    example = _given_noise(value, 1.0) if is_maker else value
    if argument == "model" and not is_model(example):
        raise BadArgument("model", f"{name} must be a choice model, or make one from one number")
    if not is_oracle(example):
        raise BadArgument(
            "oracle", f"{name} must be a model or an oracle, or make one from one number"
        )
    return Named(name, value)


def _is_ours(model: Any) -> bool:
    return isinstance(model, ChoiceModel) and type(model).__module__.startswith("compsearch_jax.")


def _given_noise(make: Any, noise: float) -> Any:
    return make(**{lacking(make)[0]: noise})


def _needs_calibration(part: Part) -> bool:
    return part.needs_calibration if isinstance(part, ModelSpec) else not is_oracle(part.value)


def _ours(model: Any) -> Named:
    return Named(describe_oracle(model), model)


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
        models: Sequence[Part | None],
        oracles: Sequence[Part | None],
        rates: Sequence[float],
        oracle_items: np.ndarray | None = None,
    ) -> list[Condition]:
        """Every combination, in the order given. The oracle answers from `oracle_items`, if any."""
        theirs = self
        if oracle_items is not None:
            theirs = Calibrator(oracle_items, oracle_items.shape[1], self.low)
        conditions, usual = [], ModelSpec(strategies[0].kind.own_model(1.0), True)
        for model, oracle in itertools.product(models, oracles):
            given: list[Part] = [spec for spec in (model, oracle) if spec] or [usual]
            for rate in rates if any(map(_needs_calibration, given)) else [None]:
                told = None if model is None else self._named(model, rate)
                is_bare = (
                    model.bare if isinstance(model, ModelSpec) else _needs_calibration(given[0])
                )
                if oracle is None and told is not None and (theirs is self or not is_bare):
                    answering = theirs._carried_over(told, self)
                else:
                    answering = theirs._named(given[-1], rate)
                for strategy in strategies:
                    assumed = self._assumed(strategy, told, answering, theirs)
                    conditions.append(Condition(strategy, assumed, answering, rate))
        return conditions

    def conditions_of_a_fit(
        self, strategies: Sequence[StrategySpec], model: ChoiceModel, oracles: Sequence[Part | None]
    ) -> list[Condition]:
        """All assume the fit's `model`, which also answers unless there are `oracles`."""
        if any(_needs_calibration(oracle) for oracle in oracles if oracle):
            raise BadArgument(
                "oracle",
                "needs its noise here, as in probit:0.5, since a flip rate is measured on targets "
                "that are items",
            )
        assumed = _ours(model)
        answering = [self._named(oracle, None) if oracle else assumed for oracle in oracles]
        return [Condition(one, assumed, oracle, None) for oracle in answering for one in strategies]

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

    def _named(self, part: Part, rate: float | None) -> Named:
        """`part` with any noise that it lacks."""
        if isinstance(part, ModelSpec):
            return _ours(with_habits(self.complete(part, rate), part.habits))
        if not _needs_calibration(part):
            return part
        assert rate is not None
        make = functools.partial(_given_noise, part.value)
        with named_errors(part.name):
            noise = float(f"{calibration.solve_for_any(make, self._flip_rate, rate):.4g}")
        return Named(f"{part.name}:{lacking(part.value)[0]}={noise!r}", make(noise))

    def _flip_rate(self, oracle: Any) -> float:
        """Of an oracle with a state, that of a first answer, among those that name an option."""
        if _is_ours(oracle):
            return calibration.flip_rate(oracle, self._triplets)
        wrong, given = _first_answers(Partition.of(oracle), *self._uncentred_triplets)
        return float(np.sum(wrong, dtype=float) / (np.sum(given, dtype=float) or np.nan))

    @functools.cached_property
    def _uncentred_triplets(self) -> list[jax.Array]:
        """A user's model may depend on the origin."""
        origin = np.sum(centre(check_items(self._points))[0], 0)
        return [points + jnp.asarray(origin, points.dtype)[None] for points in self._triplets]

    def _carried_over(self, given: Named, source: "Calibrator") -> Named:
        """The model that flips as many answers on these items as `model` does on the `source`'s.

        A σ is a length, and so means nothing in other features. A flip rate means the same in all.
        """
        model = given.value
        if source is not self and not _is_ours(model):
            both = f"{option('model')} and {option('oracle')}"
            raise ValueError(
                f"{given.name} cannot be carried over to other features; give both {both}"
            )
        if source is self or model._noise is None:
            return given
        rate = calibration.flip_rate(model, source._triplets)
        if rate == calibration.flip_rate(model, self._triplets):
            return given
        try:
            return _ours(self._calibrate(model, rate))
        except ValueError:
            raise ValueError(
                f"{describe_model(model)} flips {rate:.1%} of the answers, and no such model does "
                f"that on the other features; give both {option('model')} and {option('oracle')}"
            ) from None

    def _assumed(
        self,
        strategy: StrategySpec,
        told: Named | None,
        oracle: Named,
        theirs: "Calibrator",
    ) -> Named | None:
        """The model that it is `told`, or else the oracle's, or else its own at that flip rate."""
        kind = strategy.kind
        if not kind.assumes:
            return None
        if told is not None and isinstance(told.value, kind.assumes):
            return told
        model = model_of(oracle.value)
        if model is not None and isinstance(model, kind.assumes):
            if _is_ours(model):
                return self._carried_over(_ours(model), theirs)
            if theirs is self:
                return Named(oracle.name, model)
        rate, own = theirs._flip_rate(oracle.value if model is None else model), kind.own_model(1.0)
        try:
            return _ours(self._calibrate(own, rate))
        except ValueError:
            raise ValueError(
                f"{oracle.name} flips {rate:.1%} of the answers on these items, which "
                f"no {type(own).__name__} model does; give it as {option('oracle')}, "
                f"with a {option('model')} such as "
                f"{describe_model(own)} for {strategy.name}"
            ) from None

    def _calibrate(self, model: Any, rate: float) -> Any:
        """Rounded to four digits, so that the printed SPEC is the model that ran."""
        model, name = calibration.solve(model, self._triplets, rate), model._noise
        return model.replace(**{name: float(f"{getattr(model, name):.4g}")})


@jax.jit
def _first_answers(parts: Partition, *triplets: jax.Array) -> tuple[jax.Array, jax.Array]:
    """For each (anchor, near, far), the chance that `far` is chosen, and that either is."""
    oracle, numbers = parts.join(), jnp.arange(len(triplets[0]), dtype=jnp.int32)
    anchor, near, far = triplets
    if is_model(oracle):
        return jnp.exp(any_log_prob(oracle, anchor, far, near)), jnp.ones(len(anchor))

    def ask(number: jax.Array, anchor: jax.Array, pair: jax.Array) -> tuple[jax.Array, jax.Array]:
        first, second = jax.random.split(jax.random.fold_in(jax.random.key(0), number))
        side = number % 2  # The person may favour one.
        query = Query(jnp.arange(2, dtype=jnp.int32), jnp.where(side == 1, pair[::-1], pair))
        state = jax.tree.map(jnp.asarray, oracle.init(first, anchor))
        position = ask_once(oracle, second, state, query)[1]
        return position == 1 - side, position >= 0

    return jax.vmap(ask)(numbers, anchor, jnp.stack([near, far], 1))
