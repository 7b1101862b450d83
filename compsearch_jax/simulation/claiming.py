"""What one search claims for its best items after each answer, and whether that holds."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from compsearch_jax.numerics.device_tuning import device_tuning
from compsearch_jax.search.gauss import GaussSearch
from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation.limits import CLAIMED_ITEMS
from compsearch_jax.simulation.setup import Setup
from compsearch_jax.simulation.step import Answer, Search


class Record(NamedTuple):
    table: Float[Array, "2 screens"]
    """The probability claimed, and 1 or 0 for whether it held. Both are −1 for no claim."""
    log_mass: Float[Array, "items"] | None
    """The exact posterior, for `GaussSearch`, whose own belief is too sure of itself."""


def start(setup: Setup) -> Record:
    log_mass = setup.search._first_log_mass() if isinstance(setup.search, GaussSearch) else None
    return Record(jnp.full((2, setup.claimed_screens), -1, jnp.float32), log_mass)


def note(
    setup: Setup, record: Record, search: Search, answer: Answer, status: Int[Array, ""]
) -> Record:
    """Add the claim of `search`, which has just been told `answer`."""
    if record.log_mass is None:
        log_mass, scores = None, setup.search.log_scores(search.state)
    else:
        log_mass = scores = setup.search._weigh(record.log_mass, answer.ids, answer.choice)
    claim = judge(scores, search.target)
    shown = (status == Status.FOUND) & (setup.stop == "shown")
    made = ~shown & (status != Status.BROKEN_DOWN) & ~jnp.isnan(claim[0])
    now = made & (jnp.arange(1, setup.claimed_screens + 1) == search.questions)
    return Record(jnp.where(now, claim[:, None], record.table), log_mass)


def judge(scores: Float[Array, "items"], target: Int[Array, ""]) -> Float[Array, "2"]:
    """The probability of the best items, and whether the target is one. As in `Session.best`, the
    earlier of two equal items ranks first, and one without mass is never listed."""
    own = scores[target]
    ahead = jnp.where(jnp.arange(len(scores)) < target, scores >= own, scores > own)
    held = (ahead.sum() < CLAIMED_ITEMS) & (own > -jnp.inf)
    masses = jnp.exp(scores - scores.max())
    claimed = _sum_of_highest(masses, min(CLAIMED_ITEMS, len(scores))) / masses.sum()
    return jnp.stack([claimed, held]).astype(jnp.float32)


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
