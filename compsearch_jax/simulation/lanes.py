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
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from compsearch_jax.numerics.partition import Partition
from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation import step
from compsearch_jax.simulation.curves import MEASURES
from compsearch_jax.simulation.setup import Setup
from compsearch_jax.simulation.targets import draw_item, search_keys

MOST_STEPS = 128
"""In one chunk."""
_REFILL_SHARE = 8


class _Lane(NamedTuple):
    search: step.Search
    curve: Float[Array, "marks measures"] | None
    """Its errors so far, and −1 where it has not come yet."""


class Lanes(NamedTuple):
    """What lasts from chunk to chunk. An idle lane goes on searching, and nobody looks."""

    searches: _Lane
    busy: Bool[Array, "lanes"]


class Tickets(NamedTuple):
    """The work handed to a chunk."""

    numbers: Int[Array, "2 tickets"]
    targets: Array | None
    """None has them drawn."""
    issued: Int[Array, ""]
    """How many of `numbers` are real."""
    more: Bool[Array, ""]
    """Whether the host has further tickets, so that the chunk should end when these do."""
    steps: Int[Array, ""]


class Report(NamedTuple):
    """What a chunk tells the host."""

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
    searches = jax.vmap(functools.partial(_start, parts.join(), key))(targets)
    return Lanes(searches, jnp.zeros(len(targets), bool))


@functools.partial(jax.jit, static_argnames="record", donate_argnames="lanes")
def run_chunk(
    parts: Partition, key: PRNGKeyArray, lanes: Lanes, tickets: Tickets, *, record: str
) -> tuple[Lanes, Report]:
    """Advance all lanes until the steps, the tickets or the searches run out.

    `record` is `traces`, `answers` for those without their estimates, or empty.
    """
    setup = parts.join()
    width = len(lanes.busy)
    keys = search_keys(key, tickets.numbers)
    idle = width + len(keys)
    targets = tickets.targets
    if targets is None:
        targets = jax.vmap(draw_item, (0, None, None))(keys, len(setup.items), setup.prior)

    def may_refill(carry: tuple[_Lane, Array, Array]) -> Array:
        _, rows, used = carry
        return (rows == idle).any() & (used < tickets.issued)

    def refill(carry: tuple[_Lane, Array, Array]) -> tuple[_Lane, Array, Array]:
        # Only the lanes that start anew are written: a state can hold a bit for every item.
        searches, rows, used = carry
        (free,) = jnp.nonzero(rows == idle, size=-(-width // _REFILL_SHARE), fill_value=width)
        ticket = used + jnp.arange(len(free), dtype=jnp.int32)
        free = jnp.where(ticket < tickets.issued, free, width)
        ticket = jnp.minimum(ticket, len(keys) - 1)
        fresh = jax.vmap(functools.partial(_start, setup))(keys[ticket], targets[ticket])
        searches, rows = _write((searches, rows), free, (fresh, width + ticket))
        return searches, rows, used + (free < width).sum(dtype=jnp.int32)

    def goes_on(carry: tuple[_Lane, Report]) -> Array:
        report = carry[1]
        drains = (report.rows != idle).any() & ~(tickets.more & (report.rows == idle).any())
        return (report.steps < tickets.steps) & ((report.used < tickets.issued) | drains)

    def turn(carry: tuple[_Lane, Report]) -> tuple[_Lane, Report]:
        searches, report = carry
        searches, rows, used = lax.while_loop(
            may_refill, refill, (searches, report.rows, report.used)
        )
        searches, outcome, entry = _advance(setup, searches, rows != idle, record)
        ended = outcome["status"] != Status.RUNNING
        outcomes = _write(report.outcomes, jnp.where(ended, rows, idle), outcome)
        log = _write(report.log, report.steps, entry | {"rows": rows}) if record else {}
        rows = jnp.where(ended, idle, rows)
        return searches, Report(used, report.steps + 1, rows, outcomes, log)

    rows = jnp.where(lanes.busy, jnp.arange(width, dtype=jnp.int32), idle)
    _, outcome, entry = jax.eval_shape(lambda: _advance(setup, lanes.searches, lanes.busy, record))
    outcomes = {
        name: jnp.zeros((idle, *like.shape[1:]), like.dtype) for name, like in outcome.items()
    }
    entry = entry | {"rows": rows} if record else {}
    log = {name: jnp.zeros((MOST_STEPS, *like.shape), like.dtype) for name, like in entry.items()}
    report = Report(jnp.int32(0), jnp.int32(0), rows, outcomes, log)
    searches, report = lax.while_loop(goes_on, turn, (lanes.searches, report))
    return Lanes(searches, report.rows != idle), report


def _start(setup: Setup, key: PRNGKeyArray, target: Array) -> _Lane:
    search = step.start(setup, key, target)
    if setup.marks is None:
        return _Lane(search, None)
    like = jax.eval_shape(lambda: step.errors(setup, search))
    return _Lane(search, jnp.full((len(setup.marks), *like.shape), -1, like.dtype))


def _advance(
    setup: Setup, lanes: _Lane, busy: Array, record: str
) -> tuple[_Lane, dict[str, Array], dict[str, Array]]:
    """Take a step in every lane. Return each one's outcome if it ended here, and its log entry."""
    searches, answers, status = jax.vmap(functools.partial(step.advance, setup))(lanes.search)
    outcome, curve = {"status": status, "questions": searches.questions}, lanes.curve
    if searches.target.ndim == 1:
        outcome["targets"] = searches.target
    if setup.measures_error:
        due = ended = status != Status.RUNNING
        if setup.marks is not None:
            mark = jnp.searchsorted(setup.marks, searches.questions, method="scan_unrolled")
            due = ended | (setup.marks[mark] == searches.questions)
        # An estimate can be costly, and under a fixed budget few steps end a search.
        measure = functools.partial(jax.vmap(functools.partial(step.errors, setup)), searches)
        like = jax.eval_shape(measure)
        errors = lax.cond((busy & due).any(), measure, lambda: jnp.zeros_like(like))
        outcome |= dict(zip(MEASURES, errors.T, strict=False))
        lost = jnp.isnan(errors[:, 0]) & ended
        outcome["status"] = jnp.where(lost, jnp.int32(Status.BROKEN_DOWN), status)
        if curve is not None:
            places = jnp.arange(len(busy)), jnp.where(due, mark, curve.shape[1])
            outcome["curve"] = curve = _write(curve, places, errors)
    entry = {}
    if record:
        entry = {"questions": searches.questions, "ids": answers.ids, "choices": answers.choice}
        entry["estimates"] = jnp.zeros((len(busy), 0))
        if record == "traces":
            entry["estimates"] = jax.vmap(setup.search.estimate)(searches.state)
    return _Lane(searches, curve), outcome, entry


def _write(tables: Any, rows: Any, values: Any) -> Any:
    """Set `rows` of each table, skipping those past its end."""
    return jax.tree.map(lambda table, value: table.at[rows].set(value, mode="drop"), tables, values)
