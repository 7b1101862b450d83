"""The exact posterior and the information gain, for a user's own strategy.

These check their arguments, and then run the code that the built-in strategies run.
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from compsearch_jax.beliefs import discrete
from compsearch_jax.beliefs.information import mutual_information
from compsearch_jax.models.anchors import Answers
from compsearch_jax.models.choice import Model, check_choice, is_built_in
from compsearch_jax.models.screens import kind_of_answers
from compsearch_jax.models.spec import checked_model
from compsearch_jax.numerics.checks import as_floats, is_traced
from compsearch_jax.numerics.pytree import Partition


def bayes_update(
    log_mass: ArrayLike, items: ArrayLike, options: ArrayLike, choice: ArrayLike, model: Model | str
) -> Float[Array, "items"]:
    """Each item's log-probability of being the target, after one answer, by Bayes' rule.

    The result is normalised, unless every item was ruled out. An item that is shown keeps its mass.

    Args:
        log_mass: Each item's log-probability before the answer, up to a constant, (items,). Zeros
            are the uniform prior, and −∞ rules an item out.
        items: The points at which the target may be, (items, dim).
        options: The points that were shown, (k, dim).
        choice: The position chosen, or −1 for "can't tell", which changes nothing.
        model: Any choice model, or its SPEC.

    >>> import compsearch_jax as cs
    >>> items = jnp.array([[0.0], [1.0], [2.0], [3.0]])
    >>> log_mass = cs.bayes_update(jnp.zeros(4), items, items[1:3], 0, "probit:0")
    >>> [round(float(mass), 2) for mass in jnp.exp(log_mass)]
    [0.5, 0.5, 0.0, 0.0]
    """
    log_mass, points, shown, person = _checked(log_mass, items, options, model)
    if shown.ndim != 2:
        raise ValueError(f"options must be those of one question, (k, dim); got {shown.shape}")
    return _update(Partition.of(person), log_mass, points, shown, check_choice(choice, len(shown)))


def information_gain(
    log_mass: ArrayLike, items: ArrayLike, options: ArrayLike, model: Model | str
) -> Float[Array, "..."]:
    """How much a question's answer is expected to tell about the target, in nats.

    This is the mutual information H(Σₜ wₜ pₜ) − Σₜ wₜ H(pₜ), where wₜ is the mass of item t, pₜ
    the distribution of the answer if t is the target, and H the entropy.

    Args:
        log_mass: Each item's log-probability of being the target, up to a constant, (items,).
        items: The points at which the target may be, (items, dim).
        options: The points of one question, (k, dim), or of many, (..., k, dim).
        model: Any choice model, or its SPEC.

    >>> import compsearch_jax as cs
    >>> items = jnp.array([[0.0], [1.0], [2.0], [3.0]])
    >>> gains = cs.information_gain(jnp.zeros(4), items, [items[:2], items[1:3]], "probit:0")
    >>> [round(float(gain / jnp.log(2)), 2) for gain in gains]  # Halving the items gives a bit.
    [0.81, 1.0]
    """
    log_mass, points, shown, person = _checked(log_mass, items, options, model)
    return _gains(Partition.of(person), log_mass, points, shown)


@jax.jit
def _update(
    model: Partition, log_mass: Array, items: Array, options: Array, choice: Array
) -> Array:
    def answers_to(places: Array) -> Answers:
        return _answers(model.join(), items, options[places])

    offered = jnp.ones(len(options), bool)
    log_mass = discrete.level(discrete.observe(log_mass, answers_to, offered, choice))
    total = jnp.exp(log_mass).sum()
    return log_mass - jnp.log(jnp.where(total == 0, 1, total))


@jax.jit
def _gains(model: Partition, log_mass: Array, items: Array, questions: Array) -> Array:
    weights = discrete.masses(discrete.level(log_mass))

    def gain(question: Float[Array, "k dim"]) -> Float[Array, ""]:
        answers, k = _answers(model.join(), items, question), len(question)
        if k == 2:
            probs = answers.prob(np.s_[:1], np.s_[1:])
        else:
            probs = jnp.exp(answers.choice_log_probs(jnp.arange(k), jnp.ones(k, bool))[:-1])
        return mutual_information(list(probs), weights)

    return jnp.vectorize(gain, signature="(k,d)->()")(questions)


def _answers(
    model: Model, items: Float[Array, "items dim"], options: Float[Array, "k dim"]
) -> Answers:
    kind = kind_of_answers(*options.shape)
    if not is_built_in(model):  # A user's model may depend on the origin.
        return kind(model, items.T, options)
    origin = lax.stop_gradient(options[:1])  # Items far from zero keep their digits.
    return kind(model, (items - origin).T, options - origin)


def _checked(
    log_mass: ArrayLike, items: ArrayLike, options: ArrayLike, model: Model | str
) -> tuple[Array, Array, Array, Model]:
    log_mass, items, options = as_floats(log_mass, items, options)
    if items.ndim != 2 or not items.size:
        raise ValueError(f"items must have the shape (items, dim), got {items.shape}")
    if log_mass.shape != items.shape[:1]:
        raise ValueError(
            f"log_mass needs a number for each of the {len(items):,} items, got {log_mass.shape}"
        )
    if options.ndim < 2 or options.shape[-2] < 2 or options.shape[-1] != items.shape[1]:
        raise ValueError(
            f"options must be two or more points, (k, {items.shape[1]}), such as items[ids]; "
            f"got the shape {options.shape}"
        )
    if not is_traced(log_mass) and not (np.asarray(log_mass) < np.inf).all():
        raise ValueError("log_mass has a NaN or +inf; an item that is ruled out has -inf")
    for name, points in ("items", items), ("options", options):
        if not is_traced(points) and not np.isfinite(points).all():
            raise ValueError(f"{name} must be finite")
    person = checked_model(model)
    if is_built_in(person) and any(map(jnp.ndim, jax.tree.leaves(person))):
        raise ValueError("a model's parameters must be scalars here; sweep them with vmap")
    return log_mass, items, options, person
