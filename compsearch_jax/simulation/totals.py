"""What any number of searches add up to, in memory that does not grow with them."""

import dataclasses
from typing import Any

import numpy as np

from compsearch_jax.numerics.bundle import Bundle, nested, parts
from compsearch_jax.simulation.curves import MEASURES, Tally, count_at_floor, log10_distance
from compsearch_jax.simulation.ranges import Ranges

GROUPS = 4096
STATUS_BITS = 3
_TALLIES = ("errors", "curves")


@dataclasses.dataclass(frozen=True, eq=False)
class Totals:
    """Those of disjoint sets of searches can be added. All counts are whole numbers of 64 bits."""

    ended: Ranges
    endings: np.ndarray
    """Each that has occurred, ascending: the queries, shifted left, plus the status."""
    counts: np.ndarray
    """Of the `endings`."""
    groups: dict[str, np.ndarray]
    """Each measure, summed by the search's number modulo `GROUPS`. Two runs pair up by these."""
    checksum: np.ndarray
    """Of the targets: one number, which wraps around."""
    at_floor: int
    errors: Tally | None
    """Where errors are measured, those at the end."""
    curves: Tally | None

    @classmethod
    def of(cls, numbers: np.ndarray, outcomes: Bundle, no_curves: Tally | None) -> "Totals":
        """Add up `outcomes`, which has the `targets` too."""
        queries, targets = outcomes["queries"], outcomes["targets"]
        endings, counts = np.unique(queries << STATUS_BITS | outcomes["status"], return_counts=True)
        measures = {name: outcomes[name] for name in MEASURES if name in outcomes}
        errors, at_floor = None, 0
        if measures:
            table = np.stack([*measures.values()], 1)[:, None]
            errors = Tally.empty(np.zeros(1, int), len(measures)).add(table, targets)
            measures["log10_distance"] = log10_distance(measures["squared_error"], targets)
            at_floor = count_at_floor(measures["squared_error"], targets)
        groups = {
            name: np.bincount(numbers % GROUPS, values, GROUPS).astype(float)
            for name, values in (measures | {"queries": queries}).items()
        }
        checksum = targets.astype(float).view(np.uint64).sum().reshape(1)
        curves = no_curves and no_curves.add(outcomes["curve"], targets)
        return cls(Ranges.of(numbers), endings, counts, groups, checksum, at_floor, errors, curves)

    def __add__(self, other: "Totals") -> "Totals":
        endings, places = np.unique(np.r_[self.endings, other.endings], return_inverse=True)
        counts = np.zeros(len(endings), np.int64)
        np.add.at(counts, places, np.r_[self.counts, other.counts])
        return Totals(
            self.ended ^ other.ended,
            endings,
            counts,
            {name: sums + other.groups[name] for name, sums in self.groups.items()},
            self.checksum + other.checksum,
            self.at_floor + other.at_floor,
            self.errors and other.errors and self.errors + other.errors,
            self.curves and other.curves and self.curves + other.curves,
        )

    def bundle(self) -> Bundle:
        plain = {
            name: getattr(self, name) for name in ("endings", "counts", "checksum", "at_floor")
        }
        for name in _TALLIES:
            plain |= nested(name, tally.bundle() if (tally := getattr(self, name)) else {})
        return plain | {"ended": self.ended.edges} | nested("groups", self.groups)

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> "Totals":
        inner = parts(bundle)
        fields: Any = {name: Tally.of(inner[name]) if name in inner else None for name in _TALLIES}
        fields |= {name: bundle[name] for name in ("endings", "counts", "checksum")}
        ended, at_floor = Ranges(bundle["ended"]), int(bundle["at_floor"])
        return cls(ended=ended, groups=inner["groups"], at_floor=at_floor, **fields)
