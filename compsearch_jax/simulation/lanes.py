"""The compiled part of the engine: lanes that advance together, each refilled as its search ends.

A `vmap` over whole searches waits for the longest. Here a chunk is handed tickets, the numbers of
searches still to run, and a lane whose search has ended takes the next ticket.

Within a chunk each search has a row in the outcomes: first one for each lane, for the search that
it carries over, then one for each ticket.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from compsearch_jax.numerics.partition import Partition
from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation import step
from compsearch_jax.simulation.setup import Setup

MOST_STEPS = 128
"""In one chunk."""
_REFILL_SHARE = 8


class Lanes(NamedTuple):
    """What lasts from chunk to chunk. An idle lane goes on searching, and nobody looks."""

    searches: step.Search
    busy: Bool[Array, "lanes"]


class Tickets(NamedTuple):
    """The work handed to a chunk."""

    numbers: Int[Array, "tickets"]
    targets: Array | None
    """None has them drawn."""
    issued: Int[Array, ""]
    """How many of `numbers` are real."""
    more: Bool[Array, ""]
    """Whether the host has further tickets, so that the chunk should end when these do."""
    steps: Int[Array, ""]


class Report(NamedTuple):
    """What a chunk tells the host."""

    targets: Array
    """Of the tickets."""
    used: Int[Array, ""]
    steps: Int[Array, ""]
    rows: Int[Array, "lanes"]
    """The row of each lane's search, or one past the last row if it is idle."""
    outcomes: dict[str, Array]
    log: dict[str, Array]
    """If traces are recorded, what each lane did at each step."""


@jax.jit
def idle_lanes(parts: Partition, key: PRNGKeyArray, targets: Array) -> Lanes:
    """One idle lane for each of `targets`."""
    searches = jax.vmap(functools.partial(step.start, parts.join(), key))(targets)
    return Lanes(searches, jnp.zeros(len(targets), bool))


@functools.partial(jax.jit, static_argnames="record", donate_argnames="lanes")
def run_chunk(
    parts: Partition, key: PRNGKeyArray, lanes: Lanes, tickets: Tickets, *, record: bool
) -> tuple[Lanes, Report]:
    """Advance all lanes until the steps, the tickets or the searches run out."""
    setup = parts.join()
    width = len(lanes.busy)
    idle = width + len(tickets.numbers)
    keys = jax.vmap(jax.random.fold_in, (None, 0))(key, tickets.numbers)
    targets = tickets.targets
    if targets is None:
        targets = jax.vmap(functools.partial(step.draw_target, setup))(keys)

    def may_refill(carry: tuple[step.Search, Array, Array]) -> Array:
        _, rows, used = carry
        return (rows == idle).any() & (used < tickets.issued)

    def refill(carry: tuple[step.Search, Array, Array]) -> tuple[step.Search, Array, Array]:
        # Only the lanes that start anew are written: a state can hold a bit for every item.
        searches, rows, used = carry
        (free,) = jnp.nonzero(rows == idle, size=-(-width // _REFILL_SHARE), fill_value=width)
        ticket = used + jnp.arange(len(free), dtype=jnp.int32)
        free = jnp.where(ticket < tickets.issued, free, width)
        ticket = jnp.minimum(ticket, len(keys) - 1)
        fresh = jax.vmap(functools.partial(step.start, setup))(keys[ticket], targets[ticket])
        searches, rows = _write((searches, rows), free, (fresh, width + ticket))
        return searches, rows, used + (free < width).sum(dtype=jnp.int32)

    def goes_on(carry: tuple[step.Search, Report]) -> Array:
        report = carry[1]
        drains = (report.rows != idle).any() & ~(tickets.more & (report.rows == idle).any())
        return (report.steps < tickets.steps) & ((report.used < tickets.issued) | drains)

    def turn(carry: tuple[step.Search, Report]) -> tuple[step.Search, Report]:
        searches, report = carry
        searches, rows, used = lax.while_loop(
            may_refill, refill, (searches, report.rows, report.used)
        )
        searches, outcome, entry = _advance(setup, searches, rows != idle, record)
        ended = outcome["status"] != Status.RUNNING
        outcomes = _write(report.outcomes, jnp.where(ended, rows, idle), outcome)
        log = _write(report.log, report.steps, entry | {"rows": rows}) if record else {}
        rows = jnp.where(ended, idle, rows)
        return searches, Report(targets, used, report.steps + 1, rows, outcomes, log)

    rows = jnp.where(lanes.busy, jnp.arange(width, dtype=jnp.int32), idle)
    _, outcome, entry = jax.eval_shape(lambda: _advance(setup, lanes.searches, lanes.busy, record))
    outcomes = {name: jnp.zeros(idle, like.dtype) for name, like in outcome.items()}
    entry = entry | {"rows": rows} if record else {}
    log = {name: jnp.zeros((MOST_STEPS, *like.shape), like.dtype) for name, like in entry.items()}
    report = Report(targets, jnp.int32(0), jnp.int32(0), rows, outcomes, log)
    searches, report = lax.while_loop(goes_on, turn, (lanes.searches, report))
    return Lanes(searches, report.rows != idle), report


def _advance(
    setup: Setup, searches: step.Search, busy: Array, record: bool
) -> tuple[step.Search, dict[str, Array], dict[str, Array]]:
    """Take a step in every lane. Return each one's outcome if it ended here, and its log entry."""
    searches, answers, status = jax.vmap(functools.partial(step.advance, setup))(searches)
    outcome = {"status": status, "queries": searches.queries}
    if setup.measures_error:
        # An estimate can be costly, and under a fixed budget few steps end a search.
        errors = functools.partial(jax.vmap(functools.partial(step.squared_error, setup)), searches)
        like = jax.eval_shape(errors)
        needed = (busy & (status != Status.RUNNING)).any()
        outcome["squared_error"] = lax.cond(needed, errors, lambda: jnp.zeros_like(like))
        lost = jnp.isnan(outcome["squared_error"]) & (status != Status.RUNNING)
        outcome["status"] = jnp.where(lost, jnp.int32(Status.BROKEN_DOWN), status)
    if not record:
        return searches, outcome, {}
    entry = {"queries": searches.queries, "ids": answers.ids, "choices": answers.choice}
    return searches, outcome, entry | {"estimates": jax.vmap(setup.search.estimate)(searches.state)}


def _write(tables: Any, rows: Array, values: Any) -> Any:
    """Set `rows` of each table, skipping those past its end."""
    return jax.tree.map(lambda table, value: table.at[rows].set(value, mode="drop"), tables, values)
