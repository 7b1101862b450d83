"""What simulated collections say about a study: the error against the number of answers."""

import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from compsearch_jax.models.choice import Model
from compsearch_jax.numerics.checks import check_number
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.intervals import (
    Estimate,
    interval_of_mean,
    jackknife_variance,
    student_interval,
)

if TYPE_CHECKING:
    import pandas as pd

_LEAST_ERROR = 1e-6
_STEEPEST, _FLATTEST = -0.5, -0.25
_FARTHEST = 10
_NEAR_CHANCE, _PLAIN_GAIN = 0.45, 0.02
_SLOPE_SPAN = 2


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Forecast:
    """What `plan_collection` returns. Both dicts have the keys "random" and "adaptive".

    An error is the share of random triplets that a fit orders unlike the truth.
    """

    answers: dict[str, np.ndarray]
    """The numbers of answers at which the collections were fitted."""
    errors: dict[str, np.ndarray]
    """(collections, fits)."""
    items: int
    dim: int
    """Of the fits."""
    true_dim: int
    kind: str
    model: Model
    """By which the simulated people answered."""

    def needed(self, accuracy: float) -> dict[str, Estimate | None]:
        """The answers after which the mean error is 1 − `accuracy`, for each way of asking.

        Past the last of `answers`, the curve is extended at its last slope, and at most as steeply
        as 1/√answers. It is None if the curve has levelled off, or would need ten times as many.
        """
        error = 1 - check_accuracy(accuracy)
        return {
            name: self._jackknife(lambda kept, name=name: self._reach(name, kept, error))  # type: ignore[misc]
            for name in self.answers
        }

    @property
    def ratio(self) -> Estimate | None:
        """The answers that random questions need for the last adaptive error, over the adaptive.

        It is None unless the curves show where the random one passes that error.
        """
        if not self._has_learnt:
            return None

        def ratio(kept: np.ndarray) -> float:
            error = self.errors["adaptive"][kept, -1].mean()
            if self.errors["random"][kept, 0].mean() <= error:
                return math.nan
            return self._reach("random", kept, error) / self.answers["adaptive"][-1]

        return self._jackknife(ratio)

    @property
    def _has_learnt(self) -> bool:
        """Whether the adaptive error ends clearly below chance, and below where it began."""
        errors = self.errors["adaptive"]
        gains = [_NEAR_CHANCE - errors[:, -1]]
        if errors.shape[1] > 1:
            gains.append(errors[:, 0] - errors[:, -1])
        # Two collections leave any interval too wide, so a gain that is large in each counts too.
        return all(interval_of_mean(x).low > 0 or x.min() > _PLAIN_GAIN for x in gains)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each fit: `sampling`, `answers`, the mean `error` and its 95% interval."""
        import pandas as pd

        frames = []
        for name, errors in self.errors.items():
            mean, low, high = np.transpose([interval_of_mean(fit) for fit in errors.T])
            ends = {"low": np.maximum(low, 0), "high": high}
            columns = {"sampling": name, "answers": self.answers[name], "error": mean}
            frames.append(pd.DataFrame(columns | ends))
        return pd.concat(frames, ignore_index=True)

    def __repr__(self) -> str:
        ratio = "unknown" if (found := self.ratio) is None else f"{found.value:.1f}"
        return f"Forecast({self.items:,} items, dim {self.dim}, ratio {ratio})"

    def _reach(self, name: str, kept: np.ndarray, error: float) -> float:
        """Where the mean curve of these collections first falls to `error`, or NaN."""
        counts, wanted = np.log(self.answers[name]), math.log(max(error, _LEAST_ERROR))
        curve = np.log(np.maximum(self.errors[name][kept].mean(0), _LEAST_ERROR))
        if curve.min() <= wanted:
            after = int((curve <= wanted).argmax())
            around = [after, max(after - 1, 0)]
            return math.exp(np.interp(wanted, curve[around], counts[around]))
        last = counts >= counts[-1] - math.log(_SLOPE_SPAN)
        slope = np.polyfit(counts[last], curve[last], 1)[0] if last.sum() > 1 else 0
        if slope > _FLATTEST:
            return math.nan
        further = (wanted - curve[-1]) / max(slope, _STEEPEST)
        return math.exp(counts[-1] + further) if further <= math.log(_FARTHEST) else math.nan

    def _jackknife(self, figure: Callable[[np.ndarray], float]) -> Estimate | None:
        """On the logarithmic scale. The ends are NaN if one collection fewer gives no figure."""
        every = np.arange(count := len(self.errors["random"]))
        if math.isnan(value := figure(every)):
            return None
        without = np.log([figure(np.delete(every, one)) for one in every])
        logs = student_interval(0, math.sqrt(jackknife_variance(without)), count - 1)
        return Estimate(*(float(value * math.exp(log)) for log in logs))


def check_accuracy(accuracy: float) -> float:
    if not 0.5 < check_number("accuracy", accuracy) < 1:
        raise BadArgument(
            "accuracy", f"lies between 0.5 and 1, so write 95% as 0.95; got {accuracy:g}"
        )
    return accuracy
