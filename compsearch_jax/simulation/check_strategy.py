"""What the engine and a session rely on in a strategy, as a check that a user can run."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from compsearch_jax.models.check_model import blamed, jit_for_one_run
from compsearch_jax.numerics.pytree import Partition
from compsearch_jax.search.strategy import Query, Status, Strategy
from compsearch_jax.simulation import setup, step

_QUESTIONS = 8
_SIGNATURES = {
    "init": "init(key, budget=...)",
    "ask": "ask(key, state)",
    "tell": "tell(key, state, query, choice)",
}

# Each question is answered in five ways at once, and the search goes on from the first. The others
# are "can't tell" and the last option, with the options as asked and then in reverse order.
ANSWERED, CANT_TELL, LAST, REVERSED_CANT_TELL, REVERSED_LAST = range(5)
_REVERSED = np.array([False, False, False, True, True])


class Turn(NamedTuple):
    """One question. Each array leads with an axis over the five ways to answer it."""

    query: Query
    query_again: Query
    state: PyTree[Array]
    estimate_before: Float[Array, "5 dim"]
    reports: dict[str, Array]
    """What `estimate` and the optional methods say of the new state, by their names."""


def check_strategy(search: Strategy) -> None:
    """Test a strategy, and raise a `ValueError` that says what is broken and how to mend it.

    It answers up to eight questions arbitrarily, under `jit` and `vmap`, and needs no oracle. `ask`
    must be pure, and give a `Query` of distinct items with their points, or of free points. `tell`
    must keep the state's shapes and types, and not take "can't tell" for a choice. `estimate` must
    be a finite point. `log_scores`, `spread` and `status` are checked where they exist. Whether
    the strategy searches well is for `simulate` to say.
    """
    setup.check_strategy(search)
    for number, turn in enumerate(rehearse(search), 1):
        _check_query(search, turn, number)
        _check_reports(search, turn, number)
        _check_cant_tell(search, turn)


def rehearse(search: Strategy) -> Iterator[Turn]:
    """The turns of a short search, which ends early if its items run short or its status says."""
    parts, key = Partition.of(search), jax.random.key(0)
    items = getattr(search, "items", None)
    state = _start(parts, key)
    for number in range(1, _QUESTIONS + 1):
        turn = _take_turn(parts, key, state, number)
        yield turn
        if np.any(np.asarray(turn.reports.get("status", Status.RUNNING)) != Status.RUNNING):
            return
        if items is not None and (number + 1) * turn.query.ids.shape[1] >= len(items):
            return
        state = jax.tree.map(lambda leaf: leaf[ANSWERED], turn.state)


def _call(search: Strategy, method: str, *arguments: object, **named: object) -> PyTree:
    signature = _SIGNATURES.get(method, f"{method}(state)")
    advice = f"It is called as {signature} under jit and vmap, and must return only arrays."
    with blamed(f"{type(search).__name__}.{method}", advice):
        return jax.tree.map(jnp.asarray, getattr(search, method)(*arguments, **named))


@jit_for_one_run
def _start(parts: Partition, key: PRNGKeyArray) -> PyTree[Array]:
    return _call(parts.join(), "init", step.start_key(key), budget=_QUESTIONS)


@jit_for_one_run
def _take_turn(parts: Partition, key: PRNGKeyArray, state: PyTree[Array], number: Array) -> Turn:
    search = parts.join()
    ask_key, _, tell_key, _ = step.step_keys(key, number)

    def answer(state: PyTree[Array], way: Int[Array, ""], reverse: Bool[Array, ""]) -> Turn:
        query = _call(search, "ask", ask_key, state)
        _check_query_shapes(search, query)
        last = len(query.ids) - 1
        choice = jnp.array([number % 2, -1, last, -1, last], jnp.int32)[way]
        if query.repeats > 1:
            choice = query.repeats * (jnp.arange(last + 1, dtype=jnp.int32) == choice).astype(
                jnp.int32
            )
        shown = query.replace(
            ids=jnp.where(reverse, query.ids[::-1], query.ids),
            points=jnp.where(reverse, query.points[::-1], query.points),
        )
        after = _call(search, "tell", tell_key, state, shown, choice)
        _check_state(search, state, after)
        methods = ("estimate", "log_scores", "spread", "status")
        reports = {name: _call(search, name, after) for name in methods if hasattr(search, name)}
        _check_report_shapes(search, query, reports)
        again = _call(search, "ask", ask_key, state)
        return Turn(query, again, after, _call(search, "estimate", state), reports)

    ways = len(_REVERSED)
    states = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (ways, *leaf.shape)), state)
    return jax.vmap(answer)(states, jnp.arange(ways), jnp.asarray(_REVERSED))


def _broken(search: Strategy, method: str, fault: str) -> ValueError:
    return ValueError(f"{type(search).__name__}.{method} {fault}")


def _check_query_shapes(search: Strategy, query: object) -> None:
    if not isinstance(query, Query):
        raise _broken(search, "ask", "must return cs.Query(ids, points).")
    ids, points = query.ids, query.points
    if not isinstance(ids, jax.Array) or not isinstance(points, jax.Array):
        raise _broken(search, "ask", "must give its ids and points as arrays. Use jnp.stack.")
    if ids.ndim != 1 or len(ids) < 2 or ids.dtype.kind not in "iu":
        raise _broken(
            search, "ask", f"must give two or more integer ids, (k,), but gives {_type(ids)}."
        )
    if points.ndim != 2 or len(points) != len(ids):
        raise _broken(
            search,
            "ask",
            f"must give a point for each id, ({len(ids)}, dim), but gives {_type(points)}.",
        )


def _check_state(search: Strategy, before: PyTree[Array], after: PyTree[Array]) -> None:
    old: object = jax.tree.structure(before)
    new = jax.tree.structure(after)
    if old != new:
        raise _broken(
            search, "tell", f"must return a state built like that of init, {old}, but gives {new}."
        )
    step.check_same_types(before, after)


def _check_report_shapes(search: Strategy, query: Query, reports: dict[str, Array]) -> None:
    wanted = {
        "estimate": ("one point", query.points.shape[1:]),
        "spread": ("one number", ()),
        "status": ("one cs.Status", ()),
    }
    if (items := getattr(search, "items", None)) is not None:
        wanted["log_scores"] = "a score for each item", (len(items),)
    for method, (meaning, shape) in wanted.items():
        if method in reports and getattr(reports[method], "shape", None) != shape:
            gives = jax.tree.map(_type, reports[method])
            raise _broken(
                search, method, f"must return {meaning}, of the shape {shape}, but gives {gives}."
            )


def _check_query(search: Strategy, turn: Turn, number: int) -> None:
    ids, points = np.asarray(turn.query.ids)[ANSWERED], np.asarray(turn.query.points)[ANSWERED]
    shown, items = ids[ids >= 0], getattr(search, "items", None)
    gives = f"gives the ids {ids.tolist()} in question {number}"
    if not np.isfinite(points).all():
        raise _broken(
            search,
            "ask",
            f"gives points that are not finite in question {number}. "
            "Look for a NaN in the state, as from a division by zero.",
        )
    if not _same(turn.query, turn.query_again):
        raise _broken(
            search,
            "ask",
            "gives different queries for the same key and state. Draw random numbers only from "
            "the key, and keep all that changes in the state.",
        )
    if ids.min() < -1 or (items is not None and ids.max() >= len(items)):
        raise _broken(search, "ask", f"{gives}. An id must be a row of the items, or -1 for none.")
    if len(np.unique(shown)) < len(shown):
        raise _broken(search, "ask", f"{gives}, with one twice. Draw without replacement.")
    if items is not None and len(shown):
        rows = np.asarray(items)[shown]
        if rows.shape != points[ids >= 0].shape or not np.allclose(points[ids >= 0], rows):
            raise _broken(
                search, "ask", f"{gives}, with other points. Return cs.Query(ids, items[ids])."
            )


def _check_reports(search: Strategy, turn: Turn, number: int) -> None:
    for way, answer in (ANSWERED, "a choice"), (CANT_TELL, '-1, which means "can\'t tell"'):
        reports = {method: np.asarray(values)[way] for method, values in turn.reports.items()}
        when = f"after question {number} is answered with {answer}"
        status = reports.pop("status", np.asarray(Status.RUNNING))
        if status.dtype.kind not in "iu" or status.item() not in list(Status):
            raise _broken(search, "status", f"gives {status} {when}. Return a cs.Status.")
        for method, value in reports.items():
            # An item that is ruled out has a score of −∞.
            valid = value < np.inf if method == "log_scores" else np.isfinite(value)
            if not valid.all():
                raise _broken(
                    search,
                    method,
                    f"is NaN or infinite {when}. The state must stay valid after any answer, "
                    "even one that contradicts those before it.",
                )
        if status == Status.BROKEN_DOWN:
            raise _broken(
                search, "status", f"is BROKEN_DOWN {when}. The state must bear any answer."
            )


def _check_cant_tell(search: Strategy, turn: Turn) -> None:
    """As an index, −1 is the last option. A `tell` that uses it so follows the options' order."""

    def alike(one: int, other: int) -> bool:
        return all(np.array_equal(leaf[one], leaf[other]) for leaf in _on_host(turn.state))

    follows_last = alike(CANT_TELL, LAST) and alike(REVERSED_CANT_TELL, REVERSED_LAST)
    heeds_answers = not alike(LAST, REVERSED_LAST) and not alike(ANSWERED, LAST)
    if turn.query.repeats == 1 and follows_last and heeds_answers:
        raise _broken(
            search,
            "tell",
            'takes a choice of -1 for the last option, but it means "can\'t tell". '
            "Keep the belief with jnp.where(choice < 0, old, new).",
        )


def _same(one: PyTree[Array], other: PyTree[Array]) -> bool:
    pairs = zip(_on_host(one), _on_host(other), strict=True)
    return all(np.allclose(first, second, 1e-4, 1e-6, equal_nan=True) for first, second in pairs)


def _on_host(tree: PyTree[Array]) -> list[np.ndarray]:
    """The leaves, without random keys, which NumPy cannot hold."""
    leaves = jax.tree.leaves(tree)
    return [np.asarray(x) for x in leaves if not jnp.issubdtype(x.dtype, jax.dtypes.prng_key)]


def _type(array: Array) -> str:
    return f"{array.dtype}{list(array.shape)}"
