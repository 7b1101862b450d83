"""What the engine relies on in an oracle, as a check that a user can run."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, PyTree

from compsearch_jax.models.check_model import accepted_dim, blamed, check_model, jit_for_one_run
from compsearch_jax.models.choice import NO_VALID_ANSWER, Model, position_in
from compsearch_jax.models.oracles import Oracle, ask_once, is_model, moves_its_target
from compsearch_jax.models.spec import as_oracle
from compsearch_jax.numerics.checks import check_count, float_type
from compsearch_jax.numerics.items import check_items
from compsearch_jax.numerics.pytree import Partition
from compsearch_jax.search.strategy import Query

_PEOPLE, _QUESTIONS, _MOST_OPTIONS = 256, 8, 16
_ADVICE = "It is called under jit and vmap, with points of the shape (dim,); see items=."


class _Interview(NamedTuple):
    """One person's answers."""

    positions: Int[Array, "questions"]
    """As given, or −1 if the answers hold none."""
    valid: Bool[Array, "questions"]
    repeatable: Bool[Array, "questions"]
    finite: Bool[Array, "questions"]
    first_target: Float[Array, "dim"]


def check_oracle(
    oracle: Oracle | Model | str, *, items: ArrayLike | None = None, options: int = 2
) -> None:
    """Test an oracle, and raise a `ValueError` that says what is broken and how to mend it.

    It asks 256 people eight questions, under `jit` and `vmap`. `init` and `answer` must be pure.
    `answer` must return an answer and a state of the same shapes and types, and neither may hold a
    NaN. The position must be −1 or that of an option, and an option that lies on the target must
    not win clearly less often than by chance. `target`, if it exists, must begin at the target that
    `init` was given. A choice model is tested by `check_model`.

    Args:
        oracle: The oracle, or its SPEC.
        items: The points to try it on, (items, dim). By default they are uniform in the unit cube,
            in three dimensions or else the fewest, up to 64, that the oracle accepts.
        options: How many a query shows. Pass as many as your strategies do. The oracle must then
            pick each position at times.

    >>> import compsearch_jax as cs
    >>> cs.check_oracle(cs.DriftingOracle(cs.Probit(0.1), step=0.01))
    """
    person = as_oracle(oracle)
    if is_model(person):
        return check_model(person, items=items)
    rng, name = np.random.default_rng(0), type(person).__name__
    if items is None:
        points = rng.random((64, accepted_dim(functools.partial(_ask_a_pair, person))))
    else:
        points = check_items(items)
    points = points.astype(float_type(points))
    options = check_count("options", options, min(len(points), _MOST_OPTIONS), least=2)
    ids = np.array([rng.choice(len(points), options, False) for _ in range(_PEOPLE * _QUESTIONS)])
    ids = ids.reshape(_PEOPLE, _QUESTIONS, options).astype(np.int32)
    side = np.arange(_PEOPLE) % options  # Where the first question shows the target.
    targets = ids[np.arange(_PEOPLE), 0, side]
    found = _ask_everyone(Partition.of(person), points[targets], ids, points[ids])
    positions, valid, repeatable, finite, first = map(np.asarray, found)

    if not np.allclose(first, points[targets], 1e-4, 1e-6):
        raise ValueError(f"{name}.target must begin at the target that init was given.")
    if (wrong := positions[(positions < -1) | (positions >= options)]).size:
        raise ValueError(
            f"{name}.answer gives the position {wrong[0]} among {options} options. It must "
            "be -1 for "
            "\"can't tell\", or a place in query.points, and no item's id."
        )
    if not (valid & finite).all():
        raise ValueError(
            f"{name}.answer gives a NaN in its {'state' if valid.all() else 'answer'}. Look for a "
            "log, a sqrt or a division that is not defined where an option lies on the target."
        )
    if not repeatable.all():
        raise ValueError(
            f"{name} gives different answers for the same key and state. Draw random numbers only "
            "from the key, and keep all that changes in the state."
        )
    wins, decided = (positions[:, 0] == side).sum(), (positions[:, 0] >= 0).sum()
    if wins < decided / options - 4 * np.sqrt(decided * (options - 1)) / options:
        raise ValueError(
            f"{name}.answer prefers the farther options: one that lies on the target won only "
            f"{wins} times of {decided}. Give the position of the closest."
        )
    if decided and (never := sorted(set(range(options)) - set(positions.ravel().tolist()))):
        raise ValueError(f"{name}.answer never picks the position {never[0]} of {options} options.")


@jit_for_one_run
def _ask_everyone(parts: Partition, targets: Array, ids: Array, points: Array) -> _Interview:
    keys = jax.random.split(jax.random.key(0), len(targets))
    return jax.vmap(functools.partial(_ask, parts.join()))(keys, targets, ids, points)


def _ask(oracle: Any, key: PRNGKeyArray, target: Array, ids: Array, points: Array) -> _Interview:
    name, keys = type(oracle).__name__, jax.random.split(key, 1 + len(ids))
    with blamed(f"{name}.init", _ADVICE):
        first, again = (jax.tree.map(jnp.asarray, oracle.init(keys[0], target)) for _ in range(2))
    with blamed(f"{name}.answer", _ADVICE):
        jax.eval_shape(lambda: oracle.answer(keys[1], first, Query(ids[0], points[0])))
    where = target
    if moves_its_target(oracle):
        with blamed(f"{name}.target", _ADVICE):
            where = jnp.asarray(oracle.target(first))
        if where.shape != target.shape:
            raise ValueError(
                f"{name}.target must return a point, but gives the shape {where.shape}."
            )

    def turn(state: PyTree, question: tuple[Array, ...]) -> tuple[PyTree, tuple[Array, ...]]:
        key, *options = question
        reply, repeated = (ask_once(oracle, key, state, Query(*options)) for _ in range(2))
        answer, checked, state = reply
        given = position_in(answer)
        position = jnp.asarray(-1 if given is None else given, jnp.int32)
        same = _same((reply, first), (repeated, again))
        return state, (position, checked != NO_VALID_ANSWER, same, _same(state, state))

    positions, valid, repeatable, finite = lax.scan(turn, first, (keys[1:], ids, points))[1]
    return _Interview(positions, valid, repeatable, finite, where)


def _same(one: PyTree, other: PyTree) -> Bool[Array, ""]:
    """Up to rounding, since two copies of a computation may be fused otherwise. NaN is never."""

    def agree(first: Array, second: Array) -> Array:
        is_float = jnp.issubdtype(first.dtype, jnp.floating)
        return (jnp.isclose(first, second, 1e-4, 1e-6) if is_float else first == second).all()

    return jnp.array([True, *jax.tree.leaves(jax.tree.map(agree, one, other))]).all()


def _ask_a_pair(oracle: Any, point: Float[Array, "dim"]) -> PyTree:
    key, pair = jax.random.key(0), Query(jnp.arange(2), jnp.stack([point, point]))
    return ask_once(oracle, key, jax.tree.map(jnp.asarray, oracle.init(key, point)), pair)
