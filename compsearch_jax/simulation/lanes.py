"""The compiled part of the engine: lanes that advance together, each refilled as its search ends.

A `vmap` over whole searches waits for the longest. Here a chunk is handed tickets, the numbers of
searches still to run, and a lane whose search has ended takes the next ticket.

Within a chunk each search has a row in the outcomes: first one for each lane, for the search that
it carries over, then one for each ticket.
"""

import functools
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from compsearch_jax.numerics.pytree import Partition
from compsearch_jax.numerics.reductions import list_places, running_total
from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation import step
from compsearch_jax.simulation.chunk_sizes import Sizes
from compsearch_jax.simulation.claims import ClaimRecord, blank_record, note_claim
from compsearch_jax.simulation.setup import Setup
from compsearch_jax.simulation.targets import draw_item, search_keys
from compsearch_jax.simulation.tickets import Tickets

T = TypeVar("T")


class Pool(NamedTuple, Generic[T]):
    searches: T
    rows: Int[Array, "lanes"]
    """The row of each lane's search in the outcomes, or one past the last row if it is idle."""
    used: Int[Array, ""]
    """How many tickets have been taken."""


class _Lane(NamedTuple):
    search: step.Search
    curve: Float[Array, "marks measures"] | None
    """Its errors so far, and −1 where it has not come yet."""
    claims: ClaimRecord | None


class Lanes(NamedTuple):
    """What lasts from chunk to chunk. An idle lane goes on searching, and nobody looks."""

    searches: _Lane
    numbers: Int[Array, "2 lanes"]
    busy: Bool[Array, "lanes"]
    taken: Int[Array, ""]
    """How many tickets these lanes have taken, modulo 2³²."""


class Progress(NamedTuple):
    """What the engine needs to know of a chunk."""

    used: Int[Array, ""]
    steps: Int[Array, ""]
    numbers: Int[Array, "2 lanes"]
    busy: Bool[Array, "lanes"]


class _Ending(NamedTuple):
    """How a search stands after a step."""

    counts: Int[Array, "2"]
    """Its status and its questions, side by side so that one launch writes both."""
    errors: Float[Array, "measures"] | None
    curve: Float[Array, "marks measures"] | None
    claims: Float[Array, "2 screens"] | None


class Outcomes(NamedTuple):
    """A row for each search that a chunk could have run. One that has not ended is `RUNNING`."""

    numbers: Int[Array, "2 rows"]
    targets: Int[Array, "rows"] | Float[Array, "rows dim"]
    status: Int[Array, "rows"]
    questions: Int[Array, "rows"]
    errors: Float[Array, "rows measures"] | None
    curve: Float[Array, "rows marks measures"] | None
    claims: Float[Array, "rows 2 screens"] | None
    log: dict[str, Array]
    """If traces are recorded, what each lane did at each step, and the row of its search."""


class _Carry(NamedTuple):
    pool: Pool[_Lane]
    steps: Int[Array, ""]
    endings: _Ending
    log: dict[str, Array]


def idle_lanes(parts: Partition, key: PRNGKeyArray, targets: Array) -> Lanes:
    """One idle lane for each of `targets`."""
    searches = jax.vmap(functools.partial(_start, parts.join(), key))(targets)
    width = len(targets)
    return Lanes(searches, jnp.zeros((2, width), jnp.int32), jnp.zeros(width, bool), jnp.int32(0))


def run_chunk(
    parts: Partition, key: PRNGKeyArray, lanes: Lanes, tickets: Tickets, *, sizes: Sizes
) -> tuple[Lanes, Progress, Outcomes]:
    """Advance all lanes until the steps, the tickets or the searches run out."""
    setup, idle = parts.join(), sizes.lanes + sizes.tickets
    skipped = lanes.taken - tickets.before
    left = tickets.table.ends[-1] - skipped
    issued, more = jnp.minimum(left, sizes.tickets), tickets.more | (left > sizes.tickets)
    numbers = tickets.table.numbers(skipped + jnp.arange(sizes.tickets, dtype=jnp.int32))
    keys = search_keys(key, numbers)
    if tickets.targets is None:
        targets = jax.vmap(draw_item, (0, None, None))(keys, len(setup.items), setup.prior)
    else:
        targets = lax.dynamic_slice_in_dim(tickets.targets, skipped, sizes.tickets)

    def start(ticket: Array) -> _Lane:
        return _start(setup, keys[ticket], targets[ticket])

    def goes_on(carry: _Carry) -> Array:
        free = carry.pool.rows == idle
        drains = ~free.all() & ~(more & free.any())
        return (carry.steps < tickets.steps) & ((carry.pool.used < issued) | drains)

    def turn(_: Any, carry: _Carry) -> _Carry:
        searches, rows, used = refill(carry.pool, start, issued, sizes)
        searches, ending, entry = _advance(setup, searches, rows, idle, sizes.record)
        ended = ending.counts[:, 0] != Status.RUNNING.value
        endings = _write(carry.endings, jnp.where(ended, rows, idle), ending)
        pool = Pool(searches, jnp.where(ended, idle, rows), used)
        return _Carry(pool, carry.steps + 1, endings, _write(carry.log, carry.steps, entry))

    def turns(carry: _Carry) -> _Carry:
        return lax.fori_loop(0, sizes.stride, turn, carry, unroll=sizes.stride == 1)

    rows = jnp.where(lanes.busy, jnp.arange(sizes.lanes, dtype=jnp.int32), idle)
    _, ending, entry = jax.eval_shape(
        lambda: _advance(setup, lanes.searches, rows, idle, sizes.record)
    )
    endings = jax.tree.map(lambda like: jnp.zeros((idle, *like.shape[1:]), like.dtype), ending)
    log = {name: jnp.full((sizes.steps, *x.shape), -1, x.dtype) for name, x in entry.items()}
    first = _Carry(Pool(lanes.searches, rows, jnp.int32(0)), jnp.int32(0), endings, log)
    (searches, rows, used), steps, endings, log = lax.while_loop(goes_on, turns, first)

    numbers = jnp.concatenate([lanes.numbers, numbers], 1)
    targets = jnp.concatenate([lanes.searches.search.target, targets])
    carried, busy = numbers[:, jnp.minimum(rows, idle - 1)], rows != idle
    status, questions = endings.counts.T
    measured = endings.errors, endings.curve, endings.claims
    return (
        Lanes(searches, carried, busy, lanes.taken + used),
        Progress(used, steps, carried, busy),
        Outcomes(numbers, targets, status, questions, *measured, log),
    )


def _start(setup: Setup, key: PRNGKeyArray, target: Array) -> _Lane:
    search = step.start(setup, key, target)
    claims = blank_record(setup) if setup.claimed_screens else None
    if setup.marks is None:
        return _Lane(search, None, claims)
    like = jax.eval_shape(lambda: step.errors(setup, search))
    return _Lane(search, jnp.full((len(setup.marks), *like.shape), -1, like.dtype), claims)


def _advance(
    setup: Setup, lanes: _Lane, rows: Array, idle: int, record: str
) -> tuple[_Lane, _Ending, dict[str, Array]]:
    """Take a step in every lane. Return how each would end here, and its entry in the log."""
    searches, answers, status = jax.vmap(functools.partial(step.advance, setup))(lanes.search)
    errors, curve, busy = None, lanes.curve, rows != idle
    if setup.measures_error:
        due = ended = status != Status.RUNNING.value
        if setup.marks is not None:
            mark = jnp.searchsorted(setup.marks, searches.questions, method="scan_unrolled")
            due = ended | (setup.marks[mark] == searches.questions)
        # An estimate can be costly, and under a fixed budget few steps end a search.
        measure = functools.partial(jax.vmap(functools.partial(step.errors, setup)), searches)
        like = jax.eval_shape(measure)
        errors = lax.cond((busy & due).any(), measure, lambda: jnp.zeros_like(like))
        status = jnp.where(jnp.isnan(errors[:, 0]) & ended, jnp.int32(Status.BROKEN_DOWN), status)
        if curve is not None:
            places = jnp.arange(len(busy)), jnp.where(due, mark, curve.shape[1])
            curve = _write(curve, places, errors)
    claims = lanes.claims
    if claims is not None:
        note = jax.vmap(functools.partial(note_claim, setup))
        claims = note(claims, searches, answers, status)
    entry = {}
    if record:
        entry = {"rows": jnp.where(busy, rows, -1), "questions": searches.questions}
        entry |= {"ids": answers.ids, "choices": answers.choice}
        entry["estimates"] = jnp.zeros((len(busy), 0))
        if record == "traces":
            entry["estimates"] = jax.vmap(setup.search.estimate)(searches.state)
    counts = jnp.stack([status, searches.questions], 1)
    ending = _Ending(counts, errors, curve, None if claims is None else claims.table)
    return _Lane(searches, curve, claims), ending, entry


def _write(tables: T, rows: Any, values: T) -> T:
    """Set `rows` of each table, skipping those past its end."""
    return jax.tree.map(lambda table, value: table.at[rows].set(value, mode="drop"), tables, values)


def refill(pool: Pool[T], start: Callable[[Array], T], issued: Array, sizes: Sizes) -> Pool[T]:
    """`start` begins the search of a ticket, and the first `issued` tickets are real."""
    idle = sizes.lanes + sizes.tickets

    def has_work(pool: Pool[T]) -> Array:
        return (pool.rows == idle).any() & (pool.used < issued)

    def refill_some(pool: Pool[T]) -> Pool[T]:
        """Write only the lanes that start anew, since a state may be large."""
        turn = jnp.arange(sizes.refills, dtype=jnp.int32)
        free = running_total(pool.rows == idle)
        starts = (pool.rows == idle) & (pool.used + free <= issued)
        lanes = list_places(starts, free - 1, jnp.full_like(turn, sizes.lanes))
        tickets = jnp.minimum(pool.used + turn, sizes.tickets - 1)
        searches, rows = jax.tree.map(
            lambda old, new: old.at[lanes].set(new, mode="drop"),
            (pool.searches, pool.rows),
            (jax.vmap(start)(tickets), sizes.lanes + tickets),
        )
        used = pool.used + jnp.minimum(free[-1], sizes.refills)
        return Pool(searches, rows, jnp.minimum(used, issued))

    def refill_all(pool: Pool[T]) -> Pool[T]:
        """Choose in each lane between the old state and a new one, which takes few launches."""
        next_ticket = pool.used + running_total(pool.rows == idle)
        starts = (pool.rows == idle) & (next_ticket <= issued)
        tickets = jnp.clip(next_ticket - 1, 0, sizes.tickets - 1)
        searches, rows = jax.tree.map(
            lambda old, new: jax.vmap(jnp.where)(starts, new, old),
            (pool.searches, pool.rows),
            (jax.vmap(start)(tickets), sizes.lanes + tickets),
        )
        return Pool(searches, rows, jnp.minimum(next_ticket[-1], issued))

    once = refill_all if sizes.refills == sizes.lanes else refill_some
    return lax.while_loop(has_work, once, pool) if sizes.refills_in_a_loop else once(pool)
