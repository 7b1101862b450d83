"""With free queries, GaussSearch's variance falls as 1/m (thesis Theorem 3; simulated answers).

A cut through the target has the Fisher information 2/(πσ²), and the axes share the m cuts. That
gives each coordinate a variance of π d σ²/(2m) at best.
"""

from typing import Any

import jax
import numpy as np

import compsearch_jax as cs


def spreads(key: jax.Array, search: cs.FreeGaussSearch, budget: int) -> jax.Array:
    """The belief's variance after each answer."""

    def step(state: Any, key: jax.Array) -> tuple[Any, jax.Array]:
        ask_key, answer_key, tell_key = jax.random.split(key, 3)
        query = search.ask(ask_key, state)
        choice = search.model.sample(answer_key, search.box.mean(0), query.points)
        state = search.tell(tell_key, state, query, choice)
        return state, search.spread(state)

    return jax.lax.scan(step, search.init(key), jax.random.split(key, budget))[1]


def run(study: cs.Study) -> None:
    budget, sigma = study.setting("budget", 10_000, quick=1000), study.setting("sigma", 0.1)
    searches = study.setting("searches", 1000, quick=200)
    marks = np.unique(np.geomspace(1, budget, 40).round().astype(int))
    for dim in study.setting("dims", [1, 2, 5], quick=[2]):
        search = cs.FreeGaussSearch(dim, cs.Probit(sigma))
        curves = cs.simulate(
            study.key, search, searches=searches, budget=budget, record=marks
        ).curves
        assert curves is not None
        panel = study.panel(f"d = {dim}", "queries m", "variance of a coordinate", log="xy")
        error = curves.mean_squared_error / dim, curves.stderr_squared_error / dim
        panel.line("gauss: squared error", marks, *error)
        study.estimate(f"d = {dim}: b in C m^b", curves.rate(law="power", start=budget // 10))
        believed = np.asarray(spreads(study.key, search, budget))[marks - 1]
        panel.line("gauss: its belief", marks, believed, ls="--")
        panel.line("π d σ²/(2m)", marks, np.pi * dim * sigma**2 / (2 * marks), color="k", ls=":")
