"""Run every combination that the options list."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from compsearch_jax import __version__
from compsearch_jax.cli.conditions import Condition
from compsearch_jax.cli.figures import measure
from compsearch_jax.cli.settings import DEFAULT_STAGES, ITEMS, Setting
from compsearch_jax.cli.simulate_inputs import Prior
from compsearch_jax.files.features import Features
from compsearch_jax.models.spec import describe_model
from compsearch_jax.numerics.checks import check_count, check_memory, float_type
from compsearch_jax.search.arguments import MOST_DIM, cube
from compsearch_jax.search.catalogue import check_room_for_items
from compsearch_jax.search.gauss import GaussSearch
from compsearch_jax.simulation.ledger import BYTES_A_SEARCH
from compsearch_jax.simulation.limits import MOST_BUDGET, MOST_SEARCHES
from compsearch_jax.simulation.result import Result, combine_item_sets
from compsearch_jax.simulation.simulate import simulate
from compsearch_jax.simulation.targets import draw_points

Shape = tuple[int | None, int]
"""How many items, if the setting has any, and the dimension."""


def check_sizes(shapes: list[Shape], searches: int, item_sets: int, budget: int | None) -> None:
    """Refuse at once what would stop a sweep part of the way through."""
    check_count("--searches", searches, MOST_SEARCHES)
    check_count("--budget", budget or 1, MOST_BUDGET)
    check_count("--item-sets", item_sets, searches)
    for count, dim in shapes:
        if count is None:
            check_count("--dim", dim, MOST_DIM)
        elif count < 2:
            raise ValueError(f"a search needs at least two items, got --items {count}")
        else:
            check_room_for_items(count, dim)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sweep:
    """The runs of one command: on `features`, or else on synthetic items of each shape."""

    setting: Setting
    features: Features | None
    shapes: list[Shape]
    conditions: dict[int, list[Condition]]
    """For each dimension. The strategy varies fastest."""
    prior: Prior | None
    prior_spec: str | None
    options: int
    item_sets: int
    searches: int
    stop: str
    epsilon: float | None
    budget: int | None
    seed: int
    lanes: int | None
    record: bool | str
    within: list[int]
    list_curves: bool

    @property
    def total(self) -> int:
        """The number of searches in all runs."""
        return sum(len(self.conditions[dim]) for _, dim in self.shapes) * self.searches

    def run(self, on_progress: Callable[[int], None]) -> Iterator[Result]:
        """Yield each run as it ends, with its `settings`."""
        check_memory(BYTES_A_SEARCH * self.total, f"{self.total:,} searches", "run fewer")
        done = 0

        def report(so_far: Result) -> None:
            on_progress(done + so_far.done)

        for count, dim in self.shapes:
            conditions = self.conditions[dim]
            prior = None if self.prior is None or count is None else self.prior(count)
            parts: list[list[Result]] = [[] for _ in conditions]
            for item_set in range(self.item_sets):
                searches = self._build(conditions, self._space(count, dim, item_set), prior)
                for condition, search, results in zip(conditions, searches, parts, strict=True):
                    results.append(self._simulate(search, condition, prior, dim, item_set, report))
                    done += results[-1].done
                    if len(results) < self.item_sets:
                        continue
                    result = combine_item_sets(results)
                    if condition.strategy is conditions[0].strategy:
                        baseline = None
                    result = self._label(result, search, condition, (count, dim), baseline)
                    baseline = baseline or result
                    yield result

    def _space(self, count: int | None, dim: int, item_set: int) -> np.ndarray | int:
        if count is None:
            return dim
        if self.features is not None:
            return self.features.values
        # Drawn in float32, so that --float64 changes the arithmetic and not the items.
        unit = np.random.default_rng([self.seed, item_set]).random((count, dim), np.float32)
        return self.setting.low + (1 - self.setting.low) * unit.astype(float)

    def _build(self, conditions: list[Condition], space: Any, prior: Any) -> list[Any]:
        """The search of each condition. A strategy indexes the items once, whatever its model."""
        usual = {"options": self.options, "repeat": self.stop != "shown"}
        built: dict[Any, Any] = {}
        searches = []
        for strategy, model, _, _ in conditions:
            if strategy not in built:
                built[strategy] = strategy.build(space, model, prior, **usual)
            elif model is not None:
                fixed = {key: strategy.given[key] for key in strategy.given.keys() & {"repeats"}}
                built[strategy] = built[strategy].replace(model=model, **fixed)
            searches.append(built[strategy])
        return searches

    def _simulate(
        self,
        search: Any,
        condition: Condition,
        prior: Any,
        dim: int,
        item_set: int,
        on_chunk: Callable[[Result], None],
    ) -> Result:
        key = jax.random.key(self.seed)
        key = key if self.item_sets == 1 else jax.random.fold_in(key, item_set)
        searches, targets = len(range(item_set, self.searches, self.item_sets)), None
        if self.setting is not ITEMS:
            targets = draw_points(key, searches, cube(self.setting.low, dim))
        stage = getattr(search, "queries_a_stage", 0)
        return simulate(
            key,
            search,
            searches=searches,
            oracle=condition.oracle,
            targets=targets,
            prior=prior,
            stop=self.stop,
            epsilon=self.epsilon,
            budget=self.budget or DEFAULT_STAGES * stage or self.setting.budget,
            lanes=self.lanes,
            record=self.record,
            on_chunk=on_chunk,
        )

    def _label(
        self,
        result: Result,
        search: Any,
        condition: Condition,
        shape: Shape,
        baseline: Result | None,
    ) -> Result:
        settings = {
            "setting": self.setting.name,
            "strategy": str(condition.strategy),
            "model": condition.model and describe_model(condition.model),
            "oracle": describe_model(condition.oracle),
            "flip_rate": condition.flip_rate,
            "items": shape[0],
            "dim": shape[1],
            "item_sets": self.item_sets,
            "prior": self.prior_spec,
            "options": getattr(search, "options", 2),
            "repeat": getattr(search, "repeat", True),
            "stop": self.stop,
            "epsilon": result.epsilon,
            "budget": result.budget,
            "queries_a_stage": getattr(search, "queries_a_stage", None),
            **measure(result, self.within, baseline, self.setting, curves=self.list_curves),
            "nearest": search._catalogue.index.method if isinstance(search, GaussSearch) else None,
            "dtype": str(float_type()),
            "backend": jax.default_backend(),
            "seed": self.seed,
            "version": __version__,
        }
        labels = None if self.features is None else self.features.labels
        return dataclasses.replace(result, settings=settings, labels=labels)
