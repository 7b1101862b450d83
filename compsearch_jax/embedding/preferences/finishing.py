"""Turn the parameters of a fit to preferences into `Preferences`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from compsearch_jax.beliefs.gaussian import Gaussian
from compsearch_jax.embedding.arguments import Plan
from compsearch_jax.embedding.driver import Driver
from compsearch_jax.embedding.objectives.encoder import Inputs
from compsearch_jax.embedding.objectives.loss import Parameters, Task
from compsearch_jax.embedding.parallel import lane
from compsearch_jax.embedding.preferences.objective import Layout, PreferenceObjective
from compsearch_jax.embedding.preferences.people import IdealPoints
from compsearch_jax.embedding.preferences.result import Preferences
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.models.hyperplane import STE

_MOST_DRAWS, _DRAWN_ANSWERS = 64, 2 * 10**6


def finish(
    plan: Plan,
    judgments: Judgments,
    driver: Driver,
    parameters: Parameters,
    guessing: np.ndarray | None = None,
    without: np.ndarray | None = None,
) -> Preferences:
    """In the model's units, where a utility is minus a squared distance."""
    layout: Layout = lane(parameters, 0).placement
    items, blur, tastes, unsure, curvature = jax.device_get(_moments(driver.objective, layout))
    centre, spread, unit = layout.centre[0], np.exp(layout.log_spread[0]), np.sqrt(curvature[0])
    effect = items.var(0) * (centre**2 + spread**2) + (curvature * items**2).var(0)
    order = np.arange(len(unit)) if plan.has_own_encoder else np.argsort(-effect, kind="stable")

    def of_items(table: np.ndarray) -> np.ndarray:
        return np.take(table * unit, order, -1)

    def of_people(table: Any) -> Any:
        return np.take(table / (2 * unit), order, -1)

    encoder: Any = None
    if isinstance(plan.inputs, Inputs):
        encoder = plan.inputs.linear_encoder(of_items(layout.encoder.mean))
    elif plan.inputs is not None:
        encoder = plan.inputs.encoder(layout.encoder, 1.0)
    assert judgments.people is not None
    assert judgments._people is not None
    answered = judgments._people if without is None else judgments._people[~without]
    answers = np.bincount(answered, minlength=len(judgments.people))
    guessing = np.zeros(len(answers)) if guessing is None else guessing
    columns = {"ids": judgments.people, "answers": answers, "_guessing": guessing}
    columns |= {"points": of_people(tastes), "std": of_people(np.sqrt(unsure))}
    known: dict[str, Any] = {name: column[answers > 0] for name, column in columns.items()}
    return Preferences(
        ids=judgments.ids,
        points=of_items(items),
        std=of_items(np.sqrt(blur)),
        people=IdealPoints(**known),
        crowd=Gaussian(of_people(centre), _root=of_people(np.diag(spread)[order])),
        model=STE(),
        method="variational",
        prior_std=float(np.sqrt(np.mean(unit**2))),
        _encoder=encoder,
        _form=judgments._form,
    )


@jax.jit
def _moments(objective: PreferenceObjective, layout: Layout) -> tuple[Array, ...]:
    return *objective.place_items(layout), *layout.tastes(), objective.curvature(layout)


def odds_of_guessing(driver: Driver, parameters: Parameters) -> np.ndarray:
    """Each person's part of the ELBO stands for the evidence that they are one of the crowd."""
    draws = np.clip(_DRAWN_ANSWERS // driver.task.training.weights.shape[1], 1, _MOST_DRAWS)
    return np.asarray(_log_odds(driver.objective, driver.task, parameters, int(draws)))


@jax.jit
def _log_odds(
    objective: PreferenceObjective, task: Task, parameters: Parameters, draws: int
) -> Array:
    batches, layout = jax.tree.map(lambda x: x[0], (task.training, parameters.placement))

    def add(step: Array, totals: Array) -> Array:
        answers, weights = batches.take(step)
        terms = objective.terms(jax.random.fold_in(jax.random.key(0), step), layout, answers)
        by_chance = -jnp.log(answers.offered.sum(0).astype(terms.dtype))
        return totals.at[answers.people].add(weights.astype(terms.dtype) * (by_chance - terms))

    divergence = layout.divergence_of_people()
    if len(divergence) == 1:  # The items' points are then this person's taste.
        divergence += layout.items.divergence().sum()
    totals = lax.fori_loop(0, draws * batches.count, add, jnp.zeros_like(divergence))
    return totals / jnp.asarray(draws, totals.dtype) + divergence
