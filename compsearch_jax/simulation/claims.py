"""The probability that a strategy claims for its best items, and how well that holds."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from compsearch_jax.numerics.checks import check_count
from compsearch_jax.numerics.device_tuning import device_tuning
from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation.limits import (
    CLAIMED_ITEMS,
    FIRST_JUDGED,
    LAST_JUDGED,
    MOST_CLAIMED_SCREENS,
)
from compsearch_jax.simulation.setup import Setup
from compsearch_jax.simulation.step import Answer, Search, wanted_item

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Claims:
    """The probability that a strategy claims for its ten best items, and how often they hold the
    target. The two agree if the strategy tells the truth.

    After each of the first 50 screens, every search that has not shown its target makes a claim:
    the sum of the probabilities that `Session.best(10)` would give.
    """

    _moments: Float[np.ndarray, "1+3*screens 1+3*screens"]
    """Σ v vᵀ over the searches, or over the sets of items. v is 1, and then for each screen the
    number of claims, their sum, and how many held. Any range of screens has its errors in this."""

    def over(self, first: int = FIRST_JUDGED, last: int = LAST_JUDGED) -> dict[str, float]:
        """Pool the claims made after the screens `first` to `last`, counted from 1.

        The keys are `count`, the number of claims; `claimed`, their mean; `held`, the share in
        which the ten held the target; `gap`, the first less the second; and `stderr_claimed`,
        `stderr_held` and `stderr_gap`. The claims of one search err together, so the standard
        errors are between the searches, or between the sets of items if there are several.
        """
        first = check_count("first", first, MOST_CLAIMED_SCREENS)
        last = check_count("last", last, MOST_CLAIMED_SCREENS, least=first)
        totals = self._moments[0]
        counted, claimed, held = self._selectors(first, last)
        count = totals @ counted
        units = min(totals[0], totals @ self._selectors(first, first)[0])
        correction = units / (units - 1) if units > 1 else np.nan
        figures: dict[str, float] = {"count": round(count)}
        for name, selector in {"claimed": claimed, "held": held, "gap": claimed - held}.items():
            # A ratio of two sums, whose variance is that of numerator − ratio × denominator.
            ratio = totals @ selector / (count or np.nan)
            residual = selector - ratio * counted
            squares = np.maximum(residual @ self._moments @ residual, 0)
            figures[name] = float(ratio)
            figures[f"stderr_{name}"] = float(np.sqrt(correction * squares) / (count or np.nan))
        return figures

    def to_frame(self) -> "pd.DataFrame":
        """A pandas DataFrame with the figures of `over` for each screen that has a claim."""
        import pandas as pd

        screens = pd.RangeIndex(1, len(self._moments) // 3 + 1, name="screen")
        frame = pd.DataFrame([self.over(screen, screen) for screen in screens], screens)
        return frame[frame["count"] > 0]

    def __repr__(self) -> str:
        figures = self.over()
        screens = f"screens {FIRST_JUDGED} to {LAST_JUDGED}"
        return f"Claims({screens}: claimed={figures['claimed']:.3f}, held={figures['held']:.3f})"

    def _selectors(self, first: int, last: int) -> Float[np.ndarray, "3 1+3*screens"]:
        """What picks the counts, the claims and the hits of those screens out of v."""
        screens = np.arange(1, len(self._moments) // 3 + 1)
        chosen = (first <= screens) & (screens <= last)
        return np.pad(np.kron(np.eye(3), chosen), [(0, 0), (1, 0)])


def as_claims(moments: np.ndarray | None) -> Claims | None:
    return None if moments is None else Claims(moments)


def combine_claims(sets: Sequence[Claims]) -> Claims:
    """Join runs on different sets of items. Each set then counts as one search did."""
    totals = np.array([claims._moments[0] for claims in sets])
    totals[:, 0] = 1
    return Claims(totals.T @ totals)


class ClaimRecord(NamedTuple):
    table: Float[Array, "2 screens"]
    """The probability claimed, and 1 or 0 for whether it held. Both are −1 for no claim."""
    log_mass: Float[Array, "items"] | None
    """The exact posterior, if the strategy offers one because its own belief is too sure."""


def blank_record(setup: Setup) -> ClaimRecord:
    log_mass = setup.search._first_log_mass() if hasattr(setup.search, "_first_log_mass") else None
    return ClaimRecord(jnp.full((2, setup.claimed_screens), -1, jnp.float32), log_mass)


def note_claim(
    setup: Setup, record: ClaimRecord, search: Search, answer: Answer, status: Int[Array, ""]
) -> ClaimRecord:
    """Add the claim of `search`, which has just been told `answer`."""
    if record.log_mass is None:
        log_mass, scores = None, setup.search.log_scores(search.state)
    else:
        log_mass = scores = setup.search._weigh(record.log_mass, answer.ids, answer.choice)
    claim = judge(scores, wanted_item(setup, search))
    shown = (status == Status.FOUND.value) & (setup.stop == "shown")
    made = ~shown & (status != Status.BROKEN_DOWN.value) & ~jnp.isnan(claim[0])
    now = made & (jnp.arange(1, setup.claimed_screens + 1, dtype=jnp.int32) == search.questions)
    return ClaimRecord(jnp.where(now, claim[:, None], record.table), log_mass)


def judge(scores: Float[Array, "items"], target: Int[Array, ""]) -> Float[Array, "2"]:
    """The probability of the best items, and whether the target is one. As in `Session.best`, the
    earlier of two equal items ranks first, and one without mass is never listed."""
    own = scores[target]
    earlier = jnp.arange(len(scores), dtype=target.dtype) < target
    ahead = jnp.where(earlier, scores >= own, scores > own)
    held = (ahead.sum() < CLAIMED_ITEMS) & (own > -jnp.inf)
    masses = jnp.exp(scores - scores.max())
    claimed = _sum_of_highest(masses, min(CLAIMED_ITEMS, len(scores))) / masses.sum()
    return jnp.stack([claimed, held], dtype=jnp.float32)


def _sum_of_highest(masses: Float[Array, "items"], count: int) -> Float[Array, ""]:
    """On a CPU `top_k` is a call out of the program, which would cost the run all cores but one."""
    if not device_tuning().lanes_in_turn:
        return lax.top_k(masses, count)[0].sum()

    def take_next(_: int, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        total, left, ceiling = carry
        highest = jnp.where(masses < ceiling, masses, 0).max()
        taken = jnp.minimum((masses == highest).sum(dtype=masses.dtype), left)
        return total + taken * highest, left - taken, highest

    total, left, ceiling = jnp.array([0, count, jnp.inf], masses.dtype)
    return lax.fori_loop(0, count, take_next, (total, left, ceiling))[0]
