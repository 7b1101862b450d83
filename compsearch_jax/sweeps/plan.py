"""The runs of a sweep, once its arguments are checked: in which order, and on which items."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from compsearch_jax import __version__
from compsearch_jax.embedding.preferences.result import Preferences
from compsearch_jax.files.features import Features
from compsearch_jax.host.identity import Arguments, describe
from compsearch_jax.host.processes import count_processes
from compsearch_jax.models.choice import ChoiceModel, is_built_in
from compsearch_jax.models.oracles import model_of
from compsearch_jax.numerics.bundle import digest
from compsearch_jax.numerics.checks import float_type
from compsearch_jax.numerics.device_tuning import local_devices
from compsearch_jax.numerics.memory import check_memory
from compsearch_jax.search.arguments import cube
from compsearch_jax.search.gauss import GaussSearch
from compsearch_jax.search.strategy import Strategy
from compsearch_jax.simulation.ledger import BYTES_A_SEARCH
from compsearch_jax.simulation.limits import MOST_SEARCHES, MOST_STREAMED
from compsearch_jax.simulation.result import Result, combine_item_sets
from compsearch_jax.simulation.simulate import simulate
from compsearch_jax.simulation.statistics import FIRST_ROUND, reach_precision
from compsearch_jax.simulation.stream import stream
from compsearch_jax.simulation.summary import Summary
from compsearch_jax.simulation.targets import as_region, first_points
from compsearch_jax.sweeps.conditions import Condition
from compsearch_jax.sweeps.crowds import error_of_the_crowd
from compsearch_jax.sweeps.figures import measure
from compsearch_jax.sweeps.items import Prior
from compsearch_jax.sweeps.own_parts import Named
from compsearch_jax.sweeps.settings import DEFAULT_STAGES, ITEMS, Setting

Shape = tuple[int | None, int]
"""How many items, if the setting has any, and the dimension."""

Space = np.ndarray | int | Preferences
"""What a strategy is built on: items, a dimension or a fit."""

Run = Result | Summary
Parts = dict[str, Run]
"""The `Result` or `Summary` so far of each run on each set of items."""
Keep = Callable[[str, Run], None]

# JAX keeps about 10 MB of traces for each shape, and a sweep never comes back to one.
_SHAPES_BETWEEN_CLEARINGS = 8


class _Job(NamedTuple):
    """One run on one set of items."""

    name: str
    search: Strategy
    condition: Condition
    prior: np.ndarray | None
    dim: int
    item_set: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """The runs of one sweep: on `features`, or else on synthetic items of each shape."""

    key: PRNGKeyArray
    setting: Setting
    features: Features | None
    fit: Preferences | None
    """If the targets are people from its crowd. `features` then holds its points."""
    oracle_items: np.ndarray | None
    """The features from which the oracle answers, if they are others, in the same order."""
    normalize: bool
    """Whether `features` have been scaled to unit length."""
    shapes: list[Shape]
    conditions: dict[int, list[Condition]]
    """For each dimension. The strategy varies fastest."""
    prior: Prior | None
    options: int | None
    item_sets: int
    searches: int | None
    precision: float | None
    """In place of `searches`."""
    streams: bool
    """Whether only the statistics are kept."""
    stop: str
    epsilon: float | None
    budget: int | None
    lanes: int | None
    record: bool | str
    claims: bool
    within: list[int]
    list_curves: bool

    @functools.cached_property
    def seed(self) -> int | list[int]:
        """The S for which the key is `jax.random.key(S)`, or else all of the key's words."""
        words = jax.random.key_data(self.key).tolist()
        is_plain = words == jax.random.key_data(jax.random.key(words[-1])).tolist()
        return words[-1] if is_plain else words

    @functools.cached_property
    def _error_of_the_crowd(self) -> float | None:
        return None if self.fit is None else error_of_the_crowd(self.fit)

    def identity(self) -> dict[str, Any]:
        """All that the results depend on."""
        conditions = [one for _, dim in self.shapes for one in self.conditions[dim]]

        def listed(values: Iterable[Any]) -> str | None:
            return ",".join(dict.fromkeys(str(v) for v in values if v is not None)) or None

        priors = [self.prior.weights(count) for count, _ in self.shapes if count and self.prior]
        by_default = [one.strategy for one in conditions if "options" not in one.strategy.given]
        usual = "4 for robust, else 2" if any(one.name == "robust" for one in by_default) else 2
        plain = ("item_sets", "searches", "precision", "stop", "epsilon", "budget")
        return {
            "setting": self.setting.name,
            "items": listed(count for count, _ in self.shapes),
            "dim": listed(dim for _, dim in self.shapes),
            "data": digest(self.features and self.features.values, *priors),
            "crowd": self.fit and digest(*jax.tree.leaves(self.fit._population)),
            "oracle_items": None if self.oracle_items is None else digest(self.oracle_items),
            "strategy": listed(one.strategy.in_a_checkpoint() for one in conditions),
            "flip_rate": listed(one.flip_rate for one in conditions),
            "oracle": listed(one.oracle.name for one in conditions),
            "model": listed(one.model and one.model.name for one in conditions),
            "options": self.options or usual,
            **{name: getattr(self, name) for name in (*plain, "seed")},
            "claims": self.claims or None,
            "the type of float": str(float_type()),
            "what is kept": ("statistics" if self.streams else "each search")
            + {False: "", True: " with its trace", "curves": " with curves"}[self.record],
        } | self._own_parts()

    def _own_parts(self) -> Arguments:
        """A user's part may have changed while its name has not. Ours are known by their SPECs."""
        found: Arguments = {}
        count, dim = self.shapes[0]
        prior = self.prior.weights(count) if self.prior and count else None
        for place, one in enumerate(self.conditions[dim]):
            parts = {"oracle": one.oracle.value, "model": one.model and one.model.value}
            if one.strategy.own is not None:
                (parts["strategy"],) = self._build([one], self._space(count, dim, 0), prior)
            own = {name: part for name, part in parts.items() if not is_built_in(part)}
            found |= describe(
                **{f"{name} {place + 1}": part for name, part in own.items() if part is not None}
            )
        return found

    def _count_runs(self) -> int:
        return sum(len(self.conditions[dim]) for _, dim in self.shapes)

    def run(self, parts: Parts, on_progress: Callable[[int, int], None]) -> Iterator[Run]:
        """Yield each run as it ends, with its `settings`. Go on from `parts`, and keep it current.

        `on_progress` gets the searches that have ended, and how many are planned.
        """
        count = self._count_runs() * self.item_sets
        each = (self.searches or FIRST_ROUND) // self.item_sets
        if not self.streams:
            check_memory(BYTES_A_SEARCH * each * count, f"{each * count:,} searches", "run fewer")
        resumed, numbers = {name: part.done for name, part in parts.items()}, itertools.count()

        def keep(name: str, so_far: Result | Summary) -> None:
            parts[name] = so_far
            planned = sum(part._planned for part in parts.values()) + each * (count - len(parts))
            on_progress(sum(part.done for part in parts.values()), planned)

        for finished, shape in enumerate(self.shapes):
            if finished and finished % _SHAPES_BETWEEN_CLEARINGS == 0:
                jax.clear_caches()
            conditions = self.conditions[shape[1]]
            prior = self.prior.weights(shape[0]) if self.prior and shape[0] else None
            names = [
                [f"{run}.{k}" for k in range(self.item_sets)]
                for _, run in zip(conditions, numbers, strict=False)
            ]
            for item_set in range(self.item_sets):
                searches = self._build(conditions, self._space(*shape, item_set), prior)
                jobs = [
                    _Job(own[item_set], search, condition, prior, shape[1], item_set)
                    for own, search, condition in zip(names, searches, conditions, strict=True)
                ]
                for place, job in enumerate(jobs):
                    first = job.condition.strategy is conditions[0].strategy
                    if self.precision is None:
                        size = len(range(item_set, self.searches or 0, self.item_sets))
                        self._advance(job, size, parts, keep)
                    elif first:
                        strategies = len({one.strategy for one in conditions})
                        self._reach_precision(jobs[place : place + strategies], parts, keep)
                    if item_set + 1 < self.item_sets:
                        continue
                    if first:
                        baseline: Run | None = None
                    result = _combined([parts[name] for name in names[place]])
                    earlier = sum(resumed.get(name, 0) for name in names[place])
                    result = self._label(result, job, shape, baseline, earlier)
                    baseline = baseline or result
                    yield result

    def _reach_precision(self, jobs: list[_Job], parts: Parts, keep: Keep) -> None:
        """Strategies that are compared get the same searches, so that they pair up."""
        assert self.precision is not None

        def advance(searches: int) -> list[Run]:
            for job in jobs:
                self._advance(job, searches, parts, keep)
            return [parts[job.name] for job in jobs]

        begun = [parts[job.name]._planned for job in jobs if job.name in parts]
        most = MOST_STREAMED if self.streams else MOST_SEARCHES
        reach_precision(advance, begun, self.precision, most)

    def _space(self, count: int | None, dim: int, item_set: int) -> Space:
        if self.fit is not None:
            return self.fit
        if count is None:
            return dim
        if self.features is not None:
            return self.features.values
        # Drawn in float32, so that float64 changes the arithmetic and not the items.
        unit = np.random.default_rng(np.append(self.seed, item_set).tolist()).random(
            (count, dim), np.float32
        )
        return self.setting.low + (1 - self.setting.low) * unit.astype(float)

    def _build(
        self, conditions: list[Condition], space: Space, prior: np.ndarray | None
    ) -> list[Strategy]:
        """The search of each condition. A strategy indexes the items once, whatever its model."""
        usual: dict[str, int] = {"repeat": self.stop != "shown"}
        if self.options is not None:
            usual["options"] = self.options
        built: dict[Any, Any] = {}
        searches = []
        for strategy, assumed, _, _ in conditions:
            model = assumed and assumed.value
            if strategy not in built or strategy.own is not None:
                built[strategy] = strategy.build(space, model, prior, **usual)
            elif model is not None and self.fit is None:
                fixed = {key: strategy.given[key] for key in strategy.given.keys() & {"repeats"}}
                built[strategy] = built[strategy].replace(model=model, **fixed)
            searches.append(built[strategy])
        return searches

    def _advance(self, job: _Job, searches: int, parts: Parts, keep: Keep) -> None:
        if (earlier := parts.get(job.name)) is not None and earlier.done == searches:
            return
        key = self.key if self.item_sets == 1 else jax.random.fold_in(self.key, job.item_set)
        stage = getattr(job.search, "queries_a_stage", 0)
        how: dict[str, Any] = {
            "searches": searches,
            "oracle": job.condition.oracle.value,
            "items": self.oracle_items,
            "prior": job.prior,
            "stop": self.stop,
            "epsilon": self.epsilon,
            "budget": self.budget or DEFAULT_STAGES * stage or self.setting.budget,
            "lanes": self.lanes,
            "record": self.record,
            "claims": self.claims,
            "on_chunk": functools.partial(keep, job.name),
            "resume": earlier,
        }
        if self.setting is not ITEMS:
            box = cube(self.setting.low, job.dim) if self.fit is None else self.fit.crowd
            if self.oracle_items is None and self.fit is None and hasattr(how["oracle"], "_within"):
                how["oracle"] = how["oracle"]._within(box)
            if self.streams:
                how["box"] = box
            else:
                how["targets"] = first_points(key, searches, as_region(box))
        result = (stream if self.streams else simulate)(key, job.search, **how)
        compile_s = result.compile_s + (earlier.compile_s if earlier else 0)
        keep(job.name, dataclasses.replace(result, compile_s=compile_s))

    def _label(
        self, result: Run, job: _Job, shape: Shape, baseline: Run | None, resumed: int
    ) -> Run:
        search, condition = job.search, job.condition
        settings = {
            "setting": self.setting.name,
            "strategy": str(condition.strategy),
            "model": condition.model and condition.model.name,
            "oracle": condition.oracle.name,
            "model_parameter": _parameter_of(condition.model),
            "oracle_parameter": _parameter_of(condition.oracle),
            "flip_rate": condition.flip_rate,
            "items": shape[0],
            "dim": shape[1],
            "oracle_dim": None if self.oracle_items is None else self.oracle_items.shape[1],
            "normalize": self.normalize,
            "item_sets": self.item_sets,
            "prior": self.prior and self.prior.name,
            "options": getattr(search, "options", 2),
            "repeat": getattr(search, "repeat", True),
            "stop": self.stop,
            "epsilon": result.epsilon,
            "budget": result.budget,
            "queries_a_stage": getattr(search, "queries_a_stage", None),
            **measure(result, self.within, baseline, self.setting, curves=self.list_curves),
            "resumed_from": resumed,
            "nearest": search._catalogue.index.method if isinstance(search, GaussSearch) else None,
            "dtype": str(float_type()),
            "backend": jax.default_backend(),
            "devices": len(local_devices()) * count_processes(),
            "seed": self.seed if isinstance(self.seed, int) else None,
            "version": __version__,
        }
        if self.fit is not None:
            settings["crowd_kendall_tau"] = self._error_of_the_crowd
        if isinstance(result, Summary):
            return dataclasses.replace(result, settings=settings)
        labels = None if self.features is None else self.features.labels
        return dataclasses.replace(result, settings=settings, labels=labels)


def _combined(runs: list[Run]) -> Run:
    """A run on several sets of items keeps each search, so a `Summary` comes alone."""
    results = [run for run in runs if isinstance(run, Result)]
    return combine_item_sets(results) if results else runs[0]


def _parameter_of(part: Named | None) -> float | None:
    model = model_of(part and part.value)
    if not isinstance(model, ChoiceModel) or model._parameter is None:
        return None
    return float(getattr(model, model._parameter))
