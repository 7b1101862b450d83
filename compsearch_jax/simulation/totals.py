"""What any number of searches add up to, in memory that does not grow with them."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from compsearch_jax.numerics.bundle import Bundle, nested, parts
from compsearch_jax.simulation.adding import STATUS_BITS, Sums
from compsearch_jax.simulation.curves import Tally
from compsearch_jax.simulation.ranges import Ranges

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
    """Each measure, summed by the search's number modulo 4,096. Two runs pair up by these."""
    checksum: np.ndarray
    """Of the targets: one number, which wraps around."""
    at_floor: int
    errors: Tally | None
    """Where errors are measured, those at the end."""
    curves: Tally | None
    claims: np.ndarray | None
    """The moments that `Claims` holds."""

    @classmethod
    def of(
        cls,
        ended: Ranges,
        sums: Sums,
        as_queries: Callable[[np.ndarray], np.ndarray],
        no_curves: Tally | None,
    ) -> "Totals":
        """From the `sums` of the searches that a chunk has `ended`."""
        short, long = np.flatnonzero(sums.started), np.asarray(sums.carried[sums.carried != 0])
        endings, counts = _merge(np.r_[short, long], np.r_[sums.started[short], np.ones_like(long)])
        endings = as_queries(endings >> STATUS_BITS) << STATUS_BITS | endings % (1 << STATUS_BITS)
        errors = curves = None
        if sums.errors is not None:
            no_errors = Tally.empty(np.zeros(1, int), sums.errors.sums.shape[2])
            errors = no_errors.add(*map(np.asarray, sums.errors))
        if sums.curves is not None and no_curves is not None:
            curves = no_curves.add(*map(np.asarray, sums.curves))
        groups = {name: np.asarray(values) for name, values in sums.groups.items()}
        checksum = np.reshape(sums.checksum, 1)
        claims = None if sums.claims is None else np.asarray(sums.claims)
        at_floor = int(sums.at_floor)
        return cls(ended, endings, counts, groups, checksum, at_floor, errors, curves, claims)

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.ended ^ other.ended,
            *_merge(np.r_[self.endings, other.endings], np.r_[self.counts, other.counts]),
            {name: sums + other.groups[name] for name, sums in self.groups.items()},
            self.checksum + other.checksum,
            self.at_floor + other.at_floor,
            self.errors and other.errors and self.errors + other.errors,
            self.curves and other.curves and self.curves + other.curves,
            None if self.claims is None else self.claims + other.claims,
        )

    def bundle(self) -> Bundle:
        plain = {
            name: getattr(self, name) for name in ("endings", "counts", "checksum", "at_floor")
        }
        for name in _TALLIES:
            plain |= nested(name, tally.bundle() if (tally := getattr(self, name)) else {})
        if self.claims is not None:
            plain["claims"] = self.claims
        return plain | {"ended": self.ended.edges} | nested("groups", self.groups)

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> "Totals":
        inner = parts(bundle)
        fields: Any = {name: Tally.of(inner[name]) if name in inner else None for name in _TALLIES}
        fields |= {name: bundle[name] for name in ("endings", "counts", "checksum")}
        fields["claims"] = bundle.get("claims")
        ended, at_floor = Ranges(bundle["ended"]), int(bundle["at_floor"])
        return cls(ended=ended, groups=inner["groups"], at_floor=at_floor, **fields)


def _merge(endings: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct one of `endings`, and the sum of its `counts`."""
    distinct, places = np.unique(endings, return_inverse=True)
    totals = np.zeros(len(distinct), np.int64)
    np.add.at(totals, places, counts.astype(np.int64))
    return distinct, totals
