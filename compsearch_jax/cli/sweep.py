"""Run every combination that the options list."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from compsearch_jax import __version__
from compsearch_jax.cli.conditions import Condition
from compsearch_jax.cli.figures import measure
from compsearch_jax.cli.specs import describe_strategy
from compsearch_jax.files.features import Features
from compsearch_jax.models.spec import describe_model
from compsearch_jax.numerics.checks import check_count, check_memory
from compsearch_jax.search.catalogue import check_room_for_items
from compsearch_jax.search.gauss import GaussSearch
from compsearch_jax.simulation.ledger import BYTES_A_SEARCH
from compsearch_jax.simulation.limits import MOST_BUDGET, MOST_SEARCHES
from compsearch_jax.simulation.result import Result, combine_item_sets
from compsearch_jax.simulation.simulate import simulate


def check_sizes(shapes: list[tuple[int, int]], searches: int, item_sets: int, budget: int) -> None:
    """Refuse at once what would stop a sweep part of the way through."""
    check_count("--searches", searches, MOST_SEARCHES)
    check_count("--budget", budget, MOST_BUDGET)
    check_count("--item-sets", item_sets, searches)
    for count, dim in shapes:
        if count < 2:
            raise ValueError(f"a search needs at least two items, got --items {count}")
        check_room_for_items(count, dim)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sweep:
    """The runs of one command: on `features`, or else on synthetic items of each shape."""

    features: Features | None
    shapes: list[tuple[int, int]]
    conditions: dict[int, list[Condition]]
    """For each dimension."""
    strategies: list[dict[str, Any]]
    options: int
    item_sets: int
    searches: int
    stop: str
    budget: int
    seed: int
    lanes: int | None
    record: bool
    within: list[int]

    @property
    def total(self) -> int:
        """The number of searches in all runs."""
        conditions = sum(len(self.conditions[dim]) for _, dim in self.shapes)
        return conditions * len(self.strategies) * self.searches

    def run(self, on_progress: Callable[[int], None]) -> Iterator[Result]:
        """Yield each run as it ends, with its `settings`. Each set of items is indexed once."""
        check_memory(BYTES_A_SEARCH * self.total, f"{self.total:,} searches", "run fewer")
        done = 0
        for count, dim in self.shapes:
            runs = list(itertools.product(self.conditions[dim], self.strategies))
            parts: list[list[Result]] = [[] for _ in runs]
            for item_set in range(self.item_sets):
                indexed = GaussSearch(self._items(count, dim, item_set), runs[0][0].model)
                for (condition, strategy), results in zip(runs, parts, strict=True):
                    usual = {"options": self.options, "repeat": self.stop != "shown"}
                    search = indexed.replace(model=condition.model, **usual | strategy)
                    results.append(self._simulate(search, condition, item_set, on_progress, done))
                    done += results[-1].done
                    if len(results) == self.item_sets:
                        yield self._label(combine_item_sets(results), search, condition, strategy)

    def _items(self, count: int, dim: int, item_set: int) -> np.ndarray:
        if self.features is not None:
            return self.features.values
        # Drawn in float32, so that --float64 changes the arithmetic and not the items.
        rng = np.random.default_rng([self.seed, item_set])
        return rng.random((count, dim), np.float32).astype(float)

    def _simulate(
        self,
        search: GaussSearch,
        condition: Condition,
        item_set: int,
        on_progress: Callable[[int], None],
        done: int,
    ) -> Result:
        key = jax.random.key(self.seed)
        return simulate(
            key if self.item_sets == 1 else jax.random.fold_in(key, item_set),
            search,
            searches=len(range(item_set, self.searches, self.item_sets)),
            oracle=condition.oracle,
            stop=self.stop,
            budget=self.budget,
            lanes=self.lanes,
            record=self.record,
            on_chunk=lambda so_far: on_progress(done + so_far.done),
        )

    def _label(
        self, result: Result, search: GaussSearch, condition: Condition, strategy: dict[str, Any]
    ) -> Result:
        settings = {
            "strategy": describe_strategy(strategy),
            "model": describe_model(condition.model),
            "oracle": describe_model(condition.oracle),
            "flip_rate": condition.flip_rate,
            "items": len(search.items),
            "dim": search.items.shape[1],
            "item_sets": self.item_sets,
            "options": search.options,
            "repeat": search.repeat,
            "stop": self.stop,
            "budget": self.budget,
            **measure(result, self.within),
            "nearest": search._catalogue.index.method,
            "dtype": str(search.items.dtype),
            "backend": jax.default_backend(),
            "seed": self.seed,
            "version": __version__,
        }
        labels = None if self.features is None else self.features.labels
        return dataclasses.replace(result, settings=settings, labels=labels)
