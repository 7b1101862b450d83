"""The shape of a chunk: how many lanes, tickets and steps suit a run on this kind of device."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp

from compsearch_jax.numerics.device_tuning import device_tuning
from compsearch_jax.simulation import step
from compsearch_jax.simulation.claims import blank_record
from compsearch_jax.simulation.setup import Setup

_MOST_STEPS, _MOST_RECORDED_STEPS = 1024, 128
_FEWEST_LANES_IN_CACHE, _FEWEST_LANES_IN_WAVES = 4, 128
# Each ticket has a row of claims, which is cleared and added up whether it is used or not.
_MOST_CLAIMING_TICKETS_A_LANE = 8
# A step starts searches in this share of the lanes at a time, or without a loop, at most.
_LOOPED_REFILL_SHARE, _REFILL_SHARE = 8, 4
# A state of up to so many numbers costs less to rewrite in every lane than to pick some lanes.
_SMALL_STATE = 256


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sizes:
    """All that a chunk's program depends on, beside the setup."""

    lanes: int
    tickets: int
    """The most searches that one chunk starts."""
    steps: int
    """The most steps in one chunk."""
    stride: int
    """The steps between two checks of whether to go on."""
    refills: int
    """How many lanes can start a search at once."""
    refills_in_a_loop: bool
    record: str
    """`traces`, `answers` for those without their estimates, or empty."""

    @classmethod
    def of(cls, setup: Setup, lanes: int, record: str, questions: int) -> Self:
        """`questions` is the most that one search asks."""
        tuned = device_tuning()
        steps = _MOST_RECORDED_STEPS if record or setup.marks is not None else _MOST_STEPS
        tickets_a_lane = tuned.tickets_a_lane
        if setup.claimed_screens:
            tickets_a_lane = min(tickets_a_lane, _MOST_CLAIMING_TICKETS_A_LANE)
        if setup.stop == "budget":  # Searches of a known length need no rows to spare.
            tickets_a_lane = min(tickets_a_lane, -(-steps // questions) + 1)
        if tuned.refills_in_a_loop:
            refills = -(-lanes // _LOOPED_REFILL_SHARE)
        elif questions < _REFILL_SHARE or _count_numbers(setup) <= _SMALL_STATE:
            refills = lanes
        else:
            refills = -(-lanes // _REFILL_SHARE)
        return cls(
            lanes=lanes,
            tickets=lanes * tickets_a_lane,
            steps=steps,
            stride=1 if _work_of(setup) else tuned.steps_between_checks,
            refills=refills,
            refills_in_a_loop=tuned.refills_in_a_loop,
            record=record,
        )


def count_lanes(setup: Setup, searches: int, wanted: int | None) -> int:
    """The width sets the rounding, so it does not follow the number of devices."""
    if wanted is None:
        tuned, work = device_tuning(), _work_of(setup)
        # Every step reads a large belief many times.
        wanted = 2 * tuned.floats >> _count_numbers(setup, jnp.floating).bit_length()
        wanted = min(max(wanted, _FEWEST_LANES_IN_CACHE), tuned.lanes_for.get(work, tuned.lanes))
        in_waves = _power_of_two(-(-searches // tuned.fewest_waves))
        wanted = min(wanted, max(in_waves, _FEWEST_LANES_IN_WAVES))
    return min(wanted, _power_of_two(searches))


def _work_of(setup: Setup) -> str:
    """What makes a step of the strategy long, if anything does."""
    return getattr(setup.search, "_work", "")


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _count_numbers(setup: Setup, kind: Any = jnp.number) -> int:
    """In one lane: those of its strategy's and its oracle's states, its claims and its curve."""
    search = jax.eval_shape(lambda: step.any_start(setup, jax.random.key(0)))
    state: Any = search.state, search.person
    if setup.claimed_screens:
        state = state, jax.eval_shape(lambda: blank_record(setup))
    parts = [like for like in jax.tree.leaves(state) if jnp.issubdtype(like.dtype, kind)]
    return sum(like.size for like in parts) + (0 if setup.marks is None else len(setup.marks))
