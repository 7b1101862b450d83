"""Many searches whose answers come from outside JAX: a language model, a table, or people."""

from __future__ import annotations

import functools
import inspect
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, PRNGKeyArray, PyTree

from compsearch_jax.host.checkpoints import Folder, opened
from compsearch_jax.host.identity import describe
from compsearch_jax.host.processes import count_processes
from compsearch_jax.host.rounds import (
    UNANSWERED,
    Round,
    has_rounds,
    read_round,
    write_reply,
    write_round,
)
from compsearch_jax.models.check_model import blamed
from compsearch_jax.numerics.checks import check_count, is_traced
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.memory import check_memory
from compsearch_jax.numerics.pytree import Partition
from compsearch_jax.search.strategy import Query, Status, Strategy
from compsearch_jax.simulation import step
from compsearch_jax.simulation.limits import INTERVIEWED, MOST_QUESTIONS
from compsearch_jax.simulation.result import Result
from compsearch_jax.simulation.rollout import Trace
from compsearch_jax.simulation.setup import check_key, check_strategy, check_targets

_MOST_SEARCHES = 10**7
_LANES = 256
_SECONDS_BETWEEN_LINES = 5.0


def interview(
    key: PRNGKeyArray,
    search: Strategy,
    respond: Callable[..., ArrayLike],
    *,
    searches: int | None = None,
    budget: int = 20,
    targets: ArrayLike | None = None,
    checkpoint: Folder | None = None,
    progress: bool = True,
) -> Result:
    """Run many searches together, and have a plain Python function answer each round of questions.

    Each question is put to `respond` exactly once. The `Result` always has `traces`, and with
    targets that are items, `embed` reads its answers. Given the same answers, search i asks what
    search i of `simulate(key, ...)` asks.

    Args:
        key: A JAX random key.
        search: The strategy.
        respond: Called once a round as `respond(searches, ids)`, with NumPy arrays: the numbers of
            the searches that are open, (open,), and the options of each, (open, options). It
            returns the positions chosen, (open,), with −1 for "can't tell", or a dict or a Series
            of them by the searches' numbers. If it needs an argument called `points`, it also gets
            the options' points, (open, options, dim).
        searches: How many; by default one for each of `targets`.
        budget: The most queries in a search, and so the most rounds.
        targets: Item ids, (searches,). A search then ends when it shows its target. That query
            counts, and is not put to `respond`. Or points, (searches, dim), against which the last
            estimate's error is measured. Without targets, the result's are all −1.
        checkpoint: A folder. Each round's answers are on the disk before the next round begins,
            and the same call goes on from them, also with a larger `budget`.
        progress: Whether to count the rounds on standard error.

    An exception that ends the call has the finished questions as its attribute `result`.

    >>> import compsearch_jax as cs
    >>> items = np.random.default_rng(0).random((200, 2))
    >>> def respond(searches, ids):  # Person i looks for item i, and makes no mistakes.
    ...     return np.square(items[ids] - items[searches, None]).sum(2).argmin(1)
    >>> search = cs.GaussSearch(items, cs.Probit(0.02))
    >>> result = cs.interview(jax.random.key(0), search, respond, targets=range(8), progress=False)
    >>> int(result.found.sum())
    8
    """
    if is_traced(key, search, targets):
        raise ValueError("interview loops on the host, so it cannot run under jit, vmap or grad")
    if count_processes() > 1:
        raise ValueError(
            "each process would ask every question; call interview in one, "
            "within jax.default_device"
        )
    if not callable(respond):
        raise BadArgument("respond", f"must be a function of (searches, ids), got {respond!r}")
    check_strategy(search)
    key, budget = check_key(key), check_count("budget", budget, MOST_QUESTIONS)
    targets, count = _targets_and_count(search, targets, searches)
    identity = describe(key=key, search=search, searches=count, targets=targets)
    lanes = _Lanes(key, search, targets, count, budget)
    if lanes.shows_free_points and not _takes_points(respond):
        raise BadArgument("respond", "needs an argument called points, as the options are no items")

    with opened(checkpoint, "interview") as saved:
        saved.check(identity)
        if checkpoint is not None and not saved.earlier and has_rounds(Path(checkpoint)):
            raise ValueError(
                f"{checkpoint} has answers, but no record of their interview; name another folder"
            )
        saved.offer(lambda: {"arguments": identity})
        saved.save(must=True)
    asker = _Asker(respond, None if checkpoint is None else Path(checkpoint), budget, progress)
    try:
        while (lanes.status == Status.RUNNING).any():
            lanes.take_turn(asker)
    except BaseException as error:
        if lanes.has_begun:
            vars(error)["result"] = lanes.result()
            error.add_note("The interview's finished questions are in this error's `result`.")
        raise
    finally:
        asker.end_line()
    return lanes.result()


def _targets_and_count(search: Any, targets: Any, searches: int | None) -> tuple[Any, int]:
    if targets is None:
        if searches is None:
            raise ValueError("pass searches=, or targets= with one for each search")
        return None, check_count("searches", searches, _MOST_SEARCHES)
    targets = check_targets(targets, getattr(search, "items", None))
    if searches is not None and len(targets) != searches:
        raise ValueError(f"there are {len(targets):,} targets for {searches:,} searches")
    return targets, check_count("searches", len(targets), _MOST_SEARCHES)


def _takes_points(respond: Callable[..., ArrayLike]) -> bool:
    """One with a value of its own for `points` is left alone."""
    points = inspect.signature(respond).parameters.get("points")
    return points is not None and (points.default is points.empty or points.default is None)


class _Asker:
    """Gets each round's answers: from the folder where it has them, and else from `respond`."""

    def __init__(
        self, respond: Callable[..., ArrayLike], folder: Path | None, budget: int, progress: bool
    ) -> None:
        self._respond, self._folder, self._budget = respond, folder, budget
        self._answers, self._shows, self._due = 0, progress, 0.0
        self._line = ""

    def stored(self, number: int) -> Round | None:
        return None if self._folder is None else read_round(self._folder, number)

    def answer(self, number: int, asked: Round) -> np.ndarray:
        """The positions chosen in the round `number`, of which `asked` may have some already."""
        positions, missing = asked.positions.copy(), asked.positions == UNANSWERED
        if missing.any():
            self._show(f"round {number:,} of {self._budget:,}: asking {missing.sum():,} searches")
            ids = asked.ids[missing]
            more = {"points": asked.points[missing]} if _takes_points(self._respond) else {}
            reply = self._respond(asked.searches[missing], ids.copy(), **more)
            given = _by_search(reply, asked.searches[missing])
            positions[missing], fault = _valid_positions(given, asked.searches[missing], ids)
            if self._folder is not None:
                write_round(self._folder, number, asked._replace(positions=positions))
            if fault:
                error = ValueError(f"in round {number:,}, respond gave {fault}")
                vars(error)["reply"] = given
                error.add_note("What it gave is in this error's `reply`.")
                if self._folder is not None:
                    kept, valid = write_reply(self._folder, number, given), positions != UNANSWERED
                    error.add_note(
                        f"{valid.sum():,} of the round's {len(valid):,} answers are saved, "
                        f"and the reply is in {kept}."
                    )
                raise error
        self._answers += len(positions)
        return positions

    def end_line(self) -> None:
        self._due = 0.0
        self._show("stopped" if sys.exc_info()[0] else "done", end="\n")

    def _show(self, news: str, end: str = "") -> None:
        """A terminal has one line that changes, and a log gets one every few seconds."""
        if not self._shows:
            return
        line = f"interview: {self._answers:,} answers; {news}"
        if sys.stderr.isatty():
            print(f"\r{line:<{len(self._line)}}", end=end, file=sys.stderr, flush=True)
        elif time.monotonic() >= self._due:
            print(line, file=sys.stderr, flush=True)
            self._due = time.monotonic() + _SECONDS_BETWEEN_LINES
        self._line = line


def _by_search(reply: Any, searches: np.ndarray) -> Any:
    """A list in the order of the `searches`, if `reply` has any order. What is masked is None."""
    is_series = hasattr(reply, "iloc") and np.ndim(reply) == 1
    if is_series and sorted(map(str, reply.index)) == sorted(map(str, searches)):
        reply = dict(reply.items())  # A Series may have been sorted since.
    if isinstance(reply, Mapping):
        by_text = {str(search): position for search, position in reply.items()}
        is_by_search = by_text.keys() <= set(map(str, searches))
        return [by_text.get(str(search)) for search in searches] if is_by_search else reply
    if hasattr(reply, "tolist"):
        return reply.tolist()
    return list(reply) if isinstance(reply, Iterable) and not isinstance(reply, str) else reply


def _valid_positions(reply: Any, searches: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, str]:
    """The positions, with `UNANSWERED` for any that are not valid; and the first fault, if any."""
    if not isinstance(reply, list) or len(reply) != len(searches):
        what = f"{len(reply):,} answers" if isinstance(reply, list) else f"a {type(reply).__name__}"
        fault = f"{what} for {len(searches):,} open searches; give a position for each"
        return np.full(len(searches), UNANSWERED), fault
    given = np.array([one if np.ndim(one) == 0 else None for one in reply], object)
    positions = np.where(given == -1, -1, UNANSWERED)
    for place, offered in enumerate(((ids >= 0) | (ids < 0).all(1, keepdims=True)).T):
        positions[offered & (given == place)] = place
    for row in np.flatnonzero(positions == UNANSWERED)[:1]:
        return positions, (
            f"{reply[row]!r} for search {searches[row]}, whose options are "
            f"{ids[row].tolist()}; an answer is the position of one of them from 0, or -1"
        )
    return positions, ""


class _Step(NamedTuple):
    """What the searches that were running did with one question."""

    searches: np.ndarray
    ids: np.ndarray
    choices: np.ndarray
    estimates: np.ndarray


class _Lanes:
    """All searches' states, and what they have asked. One that has ended is carried along."""

    def __init__(
        self, key: PRNGKeyArray, search: Any, targets: Any, count: int, budget: int
    ) -> None:
        self._shown = targets is not None and targets.ndim == 1
        if hasattr(search, "_for_run"):
            search = search._for_run(budget, at_points=not self._shown, ends_when_shown=self._shown)
        self._key, self._parts, self._targets = key, Partition.of(search), targets
        self._budget, self._steps = budget, list[_Step]()
        state = jax.eval_shape(lambda: search.init(key, budget=budget))
        size = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))
        check_memory(3 * size * count, f"the states of {count:,} searches", "run fewer at a time")
        self._keys, self._states = _start(self._parts, key, count, budget)
        self._next = _ask(self._parts, self._keys, self._states, 1)
        self.shows_free_points = bool((np.asarray(self._next.ids) < 0).all())
        answers = np.zeros(self._next.ids.shape[: 1 if self._next.repeats == 1 else 2], np.int32)
        with blamed(f"{type(search).__name__}.tell", "In an interview an answer is a position."):
            jax.eval_shape(_tell, self._parts, self._keys, self._states, 1, self._next, answers)
        self._items = len(search.items) if hasattr(search, "items") else np.inf
        self.status, self._queries = np.zeros(count, np.int8), np.zeros(count, np.int64)

    @property
    def has_begun(self) -> bool:
        return bool(self._steps)

    def take_turn(self, asker: _Asker) -> None:
        """Ask each running search's next question, as often as the strategy wants it asked."""
        query, repeats = self._next, self._next.repeats
        question, before = len(self._steps) + 1, len(self._steps) * repeats
        ids, points = np.array(query.ids, np.int32), np.array(query.points)
        running = self.status == Status.RUNNING
        if (stored := asker.stored(before + 1)) is not None:
            # Another machine may round its way to other questions. The answers are to these.
            ids[stored.searches], points[stored.searches] = stored.ids, stored.points
        hits = ids == self._targets[:, None] if self._shown else np.zeros(ids.shape, bool)
        found = running & hits.any(1)
        is_sound = np.isfinite(points).all((1, 2)) & (ids < self._items).all(1)
        broken = running & ~found & ~is_sound
        (numbers,) = np.nonzero(running & ~found & ~broken)

        counts, last = np.zeros(ids.shape, np.int32), min(before + repeats, self._budget)
        for number in range(before + 1, last + 1):
            positions = np.full(len(ids), UNANSWERED, np.int32)
            if (stored := stored if number == before + 1 else asker.stored(number)) is not None:
                positions[stored.searches] = stored.positions
            asked = Round(numbers, ids[numbers], points[numbers], positions[numbers])
            counts[numbers] += asker.answer(number, asked)[:, None] == np.arange(ids.shape[1])
        choices = np.where(counts.any(1), counts.argmax(1), -1)
        choices = np.where(found, hits.argmax(1), choices).astype(np.int32)

        shown = query.replace(ids=ids.astype(query.ids.dtype), points=points)
        told = choices if repeats == 1 else counts
        turn = _tell(self._parts, self._keys, self._states, question, shown, told)
        self._states, estimates, status = turn[0], np.asarray(turn[1]), np.array(turn[2])
        if last == self._budget:
            status[status != Status.BROKEN_DOWN] = Status.OUT_OF_BUDGET
        if not self._shown:
            broken |= (status != Status.RUNNING) & np.isnan(estimates).any(1)
        status[broken], status[found] = Status.BROKEN_DOWN, Status.FOUND
        self.status[running], self._queries[running] = status[running], last
        (numbers,) = np.nonzero(running)
        self._steps.append(_Step(numbers, ids[numbers], choices[numbers], estimates[numbers]))
        if (self.status == Status.RUNNING).any():
            self._next = _ask(self._parts, self._keys, self._states, question + 1)

    def result(self) -> Result:
        first, shape = self._steps[0], (len(self.status), len(self._steps))
        ids = np.full((*shape, first.ids.shape[1]), -1, np.int32)
        choices = np.full(shape, -1, np.int32)
        estimates = np.empty((*shape, first.estimates.shape[1]), first.estimates.dtype)
        for place, one in enumerate(self._steps):
            ids[one.searches, place], choices[one.searches, place] = one.ids, one.choices
            estimates[:, place] = estimates[:, place - 1]  # After its end, a search keeps its last.
            estimates[one.searches, place] = one.estimates
        targets, errors = self._targets, None
        if targets is not None and not self._shown:
            errors = np.square(estimates[:, -1] - targets).sum(1).astype(estimates.dtype)
        return Result(
            queries=self._queries,
            status=self.status,
            targets=np.full(len(self.status), -1, np.int32) if targets is None else targets,
            squared_error=errors,
            traces=Trace(self._queries, self.status, ids, choices, estimates),
            _arguments={INTERVIEWED: True},
            stop="shown" if self._shown else "budget",
            budget=self._budget,
            _key=tuple(jax.random.key_data(self._key).tolist()),
        )


def _in_lanes(function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    """`vmap`, a few hundred searches at a time, which bounds the memory of a step."""
    return lax.map(lambda own: function(*own), arguments, batch_size=_LANES)


@functools.partial(jax.jit, static_argnames=("count", "budget"))
def _start(parts: Partition, key: PRNGKeyArray, count: int, budget: int) -> tuple[Array, PyTree]:
    def start(number: Array) -> tuple[Array, PyTree]:
        own = jax.random.fold_in(key, number)
        return own, jax.tree.map(jnp.asarray, parts.join().init(step.start_key(own), budget=budget))

    return jax.vmap(start)(jnp.arange(count, dtype=jnp.int32))


@jax.jit
def _ask(parts: Partition, keys: Array, states: PyTree, question: int) -> Query:
    def ask(key: PRNGKeyArray, state: PyTree) -> Query:
        return parts.join().ask(step.step_keys(key, question)[0], state)

    return _in_lanes(ask, keys, states)


@jax.jit
def _tell(
    parts: Partition, keys: Array, states: PyTree, question: int, queries: Query, answers: Array
) -> tuple[PyTree, Array, Array]:
    search = parts.join()

    def tell(key: PRNGKeyArray, before: PyTree, query: Query, answer: Array) -> PyTree:
        state = search.tell(step.step_keys(key, question)[2], before, query, answer)
        step.check_same_types(before, state)
        status = search.status(state) if hasattr(search, "status") else Status.RUNNING.value
        return state, search.estimate(state), jnp.asarray(status, jnp.int8)

    return _in_lanes(tell, keys, states, queries, answers)
