"""One simulated search, a query at a time. `rollout` and the lane engine both run this."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from compsearch_jax.models.choice import (
    NO_VALID_ANSWER,
    any_log_prob,
    choice_log_probs,
    on_offer,
)
from compsearch_jax.models.oracles import ask_again_and_again, ask_once, is_model, moves_its_target
from compsearch_jax.numerics.checks import check_count, float_type
from compsearch_jax.numerics.items import relative_to
from compsearch_jax.numerics.sampling import draw_distinct
from compsearch_jax.search.strategy import MOST_REPEATS, Query, Status
from compsearch_jax.simulation.limits import MOST_QUESTIONS
from compsearch_jax.simulation.setup import Setup

# Each step folds this many numbers into the search's key. Step 0 draws the target, the strategy's
# start, the items that are ranked, and the oracle's start.
_KEYS_A_STEP = 4
_RANKED_ITEMS = 15


class Search(NamedTuple):
    """A search under way."""

    key: PRNGKeyArray
    target: Int[Array, ""] | Float[Array, "dim"]
    """An id, or a point relative to the setup's origin. It is where the target began."""
    state: Any
    person: Any
    """The oracle's state. A model's is only its target, which is not held twice."""
    questions: Int[Array, ""]
    """How many have been asked. One that is repeated counts once."""


class Answer(NamedTuple):
    """One query and its answer. The choice is the target's position if that ended the search.

    For a question that is repeated, it is the option chosen most often.
    """

    ids: Int[Array, "k"]
    choice: Int[Array, ""]
    options: Float[Array, "k dim"]
    """As the oracle sees them."""
    offered: Bool[Array, "k"]
    counts: Int[Array, "k"]
    """How often the oracle chose each option. All are 0 if the target was among them."""
    outputs: PyTree[Array]
    """The strategy's own, from its query."""
    whole: PyTree[Array]
    """The oracle's answer, if that is more than a position."""


def count_repeats(setup: Setup) -> int:
    """How often the strategy asks each question. It refuses a budget of too many questions."""

    def first_query(key: PRNGKeyArray) -> Any:
        return setup.search.ask(key, setup.search.init(key, budget=setup.budget))

    repeats = getattr(jax.eval_shape(first_query, jax.random.key(0)), "repeats", 1)
    repeats = check_count("a query's repeats", repeats, MOST_REPEATS)
    check_count("budget", setup.budget, MOST_QUESTIONS * repeats)
    return repeats


def start_key(key: PRNGKeyArray) -> PRNGKeyArray:
    """The key of a search's `init`."""
    return jax.random.fold_in(key, 1)


def step_keys(key: PRNGKeyArray, question: Any) -> PRNGKeyArray:
    """The keys of `ask`, the oracle, `tell` and ties, for a question counted from 1."""
    numbers = _KEYS_A_STEP * question + jnp.arange(_KEYS_A_STEP, dtype=jnp.int32)
    return jax.vmap(jax.random.fold_in, (None, 0))(key, numbers)


def start(setup: Setup, key: PRNGKeyArray, target: Array) -> Search:
    """Begin a search."""
    state = setup.search.init(start_key(key), budget=setup.budget)
    person = None
    if not is_model(setup.oracle):
        person = setup.oracle.init(jax.random.fold_in(key, 3), _first_point(setup, target))
    state, person = jax.tree.map(jnp.asarray, (state, person))
    return Search(key, target, state, person, jnp.int32(0))


def any_start(setup: Setup, key: PRNGKeyArray) -> Search:
    """A search for any target, for its shapes."""
    if setup.items is not None:
        return start(setup, key, jnp.int32(0))
    state = setup.search.init(start_key(key), budget=setup.budget)
    points = jax.eval_shape(lambda: setup.search.ask(key, state).points)
    return start(setup, key, jnp.zeros(points.shape[1:], points.dtype))


def advance(setup: Setup, search: Search) -> tuple[Search, Answer, Int[Array, ""]]:
    """Ask one query, have the oracle answer it, and say whether the search has ended."""
    strategy, questions = setup.search, search.questions + 1
    ask_key, oracle_key, tell_key, tie_key = step_keys(search.key, questions)
    query = strategy.ask(ask_key, search.state)
    ids, repeats = jnp.asarray(query.ids, jnp.int32), getattr(query, "repeats", 1)
    options, offered = _options(setup, ids, query.points), on_offer(ids)
    outputs = getattr(query, "outputs", None)
    seen, person = Query(ids, options, repeats=repeats, outputs=outputs), _person(setup, search)
    whole, rest = divmod(setup.budget - 1, repeats)
    if repeats == 1:
        told, choice, person = ask_once(setup.oracle, oracle_key, person, seen)
        broken, choice = choice == NO_VALID_ANSWER, jnp.maximum(choice, -1)
        counts = (jnp.arange(len(ids), dtype=jnp.int32) == choice).astype(jnp.int32)
    else:  # The budget may cut the last question short.
        times = jnp.where(questions > whole, rest + 1, repeats)
        counts, person = ask_again_and_again(setup.oracle, oracle_key, person, seen, times)
        told, broken = counts, counts.min() < 0
        choice = jnp.where(counts.max() > 0, counts.argmax().astype(jnp.int32), -1)
    broken |= ~jnp.isfinite(options).all()

    found = jnp.bool_(False)
    if setup.stop == "shown":
        is_target = ids == wanted_item(setup, search)
        found = is_target.any()
        choice = jnp.where(found, is_target.argmax().astype(jnp.int32), choice)
    is_position = isinstance(told, jax.Array) and not told.ndim and told.dtype.kind in "biu"
    beyond = None if is_position or repeats > 1 else told
    answer = Answer(ids, choice, options, offered, jnp.where(found, 0, counts), outputs, beyond)
    state = strategy.tell(tell_key, search.state, query, choice if is_position else told)
    check_same_types(search.state, state)
    if not is_model(setup.oracle):
        search = search._replace(person=person)
    if setup.stop == "top":
        scores, wanted = strategy.log_scores(state), wanted_item(setup, search)
        broken |= jnp.isnan(scores).any() | jnp.isneginf(scores[wanted])
        found = _is_top(tie_key, scores, wanted) & ~broken
    if setup.stop == "volume":
        spread = jnp.asarray(strategy.spread(state))
        broken |= jnp.isnan(spread)
        found = (spread < jnp.asarray(setup.epsilon, float_type(spread))) & ~broken
    if setup.items is not None:
        stray = (ids >= len(setup.items)).any()
        if search.target.ndim == 0:  # A traced id has not been checked.
            stray |= (search.target < 0) | (search.target >= len(setup.items))
        broken, found = broken | stray, found & ~stray

    status = strategy.status(state) if hasattr(strategy, "status") else Status.RUNNING
    spent = (questions > whole) & (status != Status.BROKEN_DOWN.value)
    status = jnp.where(spent, Status.OUT_OF_BUDGET, status)
    status = jnp.where(found, Status.FOUND, jnp.where(broken, Status.BROKEN_DOWN, status))
    return search._replace(state=state, questions=questions), answer, status.astype(jnp.int32)


def answer_log_prob(setup: Setup, search: Search, answer: Answer) -> Float[Array, ""]:
    """The log-probability under the oracle of the choices that `answer` counts; 0 for none."""
    drawn = (answer.counts > 0).any() & (answer.offered.sum() > 1)
    # With nothing drawn, the target may lie on an option, where a user's model can have no slope.
    oracle, anchor, options = _gradient_only_if(
        drawn, (setup.oracle, _anchor(setup, search), answer.options)
    )
    if len(options) == 2:
        # The same holds for an option that was not chosen, so it gives way to one that was.
        near = jnp.where(answer.counts > 0, jnp.arange(2, dtype=jnp.int32), answer.choice)
        log_probs = any_log_prob(oracle, anchor, options[near], options[1 - near])
    else:
        log_probs = choice_log_probs(oracle, anchor, options, answer.offered)
    log_probs = jnp.where(drawn & (answer.counts > 0), log_probs, 0)
    total = (answer.counts.astype(log_probs.dtype) * log_probs).sum()
    return jnp.where(answer.choice < 0, jnp.nan, total)


def _gradient_only_if(flag: Bool[Array, ""], tree: PyTree) -> PyTree:
    """Drop the gradient unless `flag`. Masking the result instead would let a NaN through."""

    def gate(leaf: object) -> object:
        if not isinstance(leaf, jax.Array) or not jnp.issubdtype(leaf.dtype, jnp.floating):
            return leaf
        return jnp.where(flag, leaf, lax.stop_gradient(leaf))

    return jax.tree.map(gate, tree)


def errors(setup: Setup, search: Search) -> Float[Array, "measures"]:
    """The estimate's squared error, and for a point among items its Kendall's tau distance."""
    if setup.shares_frame:
        estimate = setup.search._centred_estimate(search.state)
    else:
        estimate = _in_frame(setup, setup.search.estimate(search.state))
    target = _anchor(setup, search)
    squared_error = jnp.square(estimate - target).sum()
    if setup.items is None or search.target.ndim == 0:
        return squared_error[None]
    count = min(_RANKED_ITEMS, len(setup.items))
    ranked = setup.items[draw_distinct(jax.random.fold_in(search.key, 2), len(setup.items), count)]
    # Each squared distance less the first item's. From afar the distances themselves would tie.
    offsets = ranked - ranked[:1]
    ours, true = (
        (offsets * (offsets + 2 * (ranked[:1] - point[None]))).sum(1)
        for point in (estimate, target)
    )
    disagree = (ours[:, None] < ours[None]) & (true[:, None] > true[None])
    swapped = disagree.sum().astype(squared_error.dtype)
    return jnp.stack([squared_error, swapped / (count * (count - 1) // 2)])


def check_same_types(before: PyTree, after: PyTree) -> None:
    """Refuse a `tell` whose state could not be carried through a compiled loop."""
    old, new = (
        [f"{x.dtype}{list(x.shape)}" for x in map(jax.typeof, jax.tree.leaves(state))]
        for state in (before, after)
    )
    if old != new:
        raise ValueError(
            f"a strategy's state must keep its shapes and types, but tell turns {old} into {new}; "
            "have init make each array in its final shape and type"
        )


def _in_frame(setup: Setup, points: Array) -> Array:
    return points if setup.origin is None else relative_to(setup.origin, points)


def wanted_item(setup: Setup, search: Search) -> Int[Array, ""]:
    """The target's id. If the target moves, that of the item nearest to it."""
    if not moves_its_target(setup.oracle):
        return search.target
    assert setup.items is not None
    squares = jnp.square(setup.items - _anchor(setup, search)[None]).sum(1)
    has_left = squares.min() < squares[search.target]
    return jnp.where(has_left, squares.argmin().astype(search.target.dtype), search.target)


def _person(setup: Setup, search: Search) -> PyTree[Array]:
    return _first_point(setup, search.target) if is_model(setup.oracle) else search.person


def _anchor(setup: Setup, search: Search) -> Float[Array, "dim"]:
    """Where the target is now."""
    first = _first_point(setup, search.target)
    if not moves_its_target(setup.oracle):
        return first
    now = jnp.asarray(setup.oracle.target(search.person), first.dtype)
    if now.shape != first.shape:
        name = f"{type(setup.oracle).__name__}.target"
        raise ValueError(f"{name} must return a point of the shape {first.shape}, not {now.shape}")
    return now


def _first_point(setup: Setup, target: Array) -> Float[Array, "dim"]:
    if target.ndim:
        return target
    assert setup.items is not None
    return setup.items[target]


def _options(setup: Setup, ids: Array, points: Array) -> Float[Array, "k dim"]:
    """The options as the oracle sees them."""
    if setup.items is None:
        return points
    options = setup.items[ids]
    if points.shape == options.shape:
        options = jnp.where((ids < 0).all(), _in_frame(setup, points), options)
    return options


def _is_top(key: PRNGKeyArray, scores: Float[Array, "items"], target: Array) -> Bool[Array, ""]:
    """Whether the target has the highest score, with ties broken at random."""
    best = scores.max()
    tied = (scores == best).sum().astype(jnp.float32)
    wins_tie = jax.random.uniform(key, dtype=jnp.float32) * tied < 1
    return (scores[target] == best) & wins_tie
