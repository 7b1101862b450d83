"""Every size and method that differs between a CPU and an accelerator.

The CPU's values were timed. The accelerator's come from counting the launches and the bytes of
programs compiled for an H100 (`make gpu-check`), and have not been timed on one.
"""

import dataclasses
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager

import jax

_VARIABLE = "COMPSEARCH_TUNING"


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Tuning:
    name: str

    lanes_in_turn: bool
    """Whether a large job takes a core to itself, one lane after another, or all run at once.

    This goes for a walk down the tree, a choice among many questions, and an embedding's folds.
    """
    fuses_sums: bool
    """Whether a weighted sum is a reduction, which fuses with what feeds it, or a matrix product,
    whose operand is written out."""

    lanes: int
    """More lanes spread the cost of starting an operation; fewer idle less at a run's end."""
    lanes_for: Mapping[str, int]
    """Fewer for a strategy that names one of these as its `_work`."""
    learning_lanes: int | None
    """Fewer for Learn2Search, where most idle while a rarely judged target is paged through."""
    floats: int
    """In the states of all lanes. A large belief gets fewer lanes."""
    fewest_waves: int
    """A short run is narrowed to this many searches a lane, so that several devices get some."""
    tickets_a_lane: int
    """The most searches that a lane starts in one chunk, on average."""
    steps_between_checks: int
    """An accelerator stands still while the host reads whether a chunk should go on."""
    refills_in_a_loop: bool
    """Whether a step first fills all free lanes, by a loop of unknown length."""

    scan_block: int
    """Distances in one block of the scan."""
    question_block: int
    """Probabilities in one block of a lane's candidate questions."""
    answers_a_block: int
    """Of a history that particles are weighed against. Each block is a turn of a loop."""
    most_unrolled_rank: int
    """Up to this rank, a matrix is squared by scalar products, and above it by matrix products."""
    most_squared_rank: int
    """Above this rank, Lanczos's method first makes the matrix smaller."""
    squarings_at_once: int
    """Between two divisions by the trace, which take launches. Over four could underflow."""

    smallest_batch: int
    """Of triplets, in a step of an embedding. With fewer, its launches would dominate."""
    table_cost_a_dim: float
    """Of an entry in the table of all distances, beside gathering one coordinate."""


CPU = Tuning(
    name="cpu",
    lanes_in_turn=True,
    fuses_sums=False,
    lanes=128,
    lanes_for={"shortlist": 4, "finalists": 32, "points": 1, "host": 1},
    learning_lanes=16,
    floats=2**18,
    fewest_waves=1,
    tickets_a_lane=16,
    steps_between_checks=1,
    refills_in_a_loop=True,
    scan_block=2**17,
    question_block=2**16,
    answers_a_block=8,
    most_unrolled_rank=15,
    most_squared_rank=40,
    squarings_at_once=1,
    smallest_batch=2**14,
    table_cost_a_dim=1 / 4,
)
ACCELERATOR = Tuning(
    name="accelerator",
    lanes_in_turn=False,
    fuses_sums=True,
    lanes=2**16,
    lanes_for={
        "all pairs": 2**10,
        "shortlist": 2**12,
        "finalists": 2**13,
        "points": 2**13,
        "host": 4,
    },
    learning_lanes=None,
    floats=2**26,
    fewest_waves=8,
    tickets_a_lane=32,
    steps_between_checks=4,
    refills_in_a_loop=False,
    scan_block=2**26,
    question_block=2**22,
    answers_a_block=32,
    most_unrolled_rank=15,
    most_squared_rank=128,
    squarings_at_once=4,
    smallest_batch=2**17,
    table_cost_a_dim=1 / 32,
)
_BY_NAME = {one.name: one for one in (CPU, ACCELERATOR)}

# `jit` keeps what it traced under one value of this context apart from the rest.
_chosen = jax.make_user_context(os.environ.get(_VARIABLE, "").lower())


def device_tuning() -> Tuning:
    """That of the default device, unless `tuned_for` or COMPSEARCH_TUNING names the other."""
    if not _chosen.value:
        return CPU if local_devices()[0].platform == "cpu" else ACCELERATOR
    if _chosen.value not in _BY_NAME:
        raise ValueError(f"{_VARIABLE} must be cpu or accelerator, got {_chosen.value!r}")
    return _BY_NAME[_chosen.value]


def tuned_for(chosen: Tuning) -> AbstractContextManager[None]:
    """Within this context and this thread, take the code of `chosen` on whatever device."""
    return _chosen(chosen.name)


def local_devices() -> list[jax.Device]:
    """All of this process, or the one that `jax.default_device` has chosen."""
    chosen = jax.config.values["jax_default_device"]
    if isinstance(chosen, str):
        return jax.local_devices(backend=chosen)[:1]
    return jax.local_devices() if chosen is None else [chosen]
