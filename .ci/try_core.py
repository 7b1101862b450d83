"""Search, simulate and embed, in an environment that has only the core's dependencies.

Those are jax, numpy, scipy, optax, chex, jaxtyping, psutil and lazy_loader.
"""

import importlib.util

import jax
import numpy as np

import compsearch_jax as cs

OTHERS = "flax", "numpyro", "pandas", "pyarrow", "matplotlib", "rich", "typer"
KEY, MODEL = jax.random.key(0), cs.Probit(0.05)
ITEMS = np.random.default_rng(0).random((30, 2))


def search_by_hand(target: int) -> None:
    search = cs.GaussSearch(ITEMS, MODEL)
    state = search.init(KEY)
    for key in jax.random.split(KEY, len(ITEMS) // 2):
        query = search.ask(key, state)
        if target in query.ids:
            return
        state = search.tell(key, state, query, MODEL.sample(key, ITEMS[target], query.points))
    raise AssertionError("the target was never shown")


def simulate() -> None:
    for name in cs.__all__:  # Each strategy's file imports.
        if name.endswith("Search"):
            getattr(cs, name)
    search = cs.InformedSearch(ITEMS, MODEL)
    assert cs.rollout(KEY, search, 7).found
    assert cs.simulate(KEY, search, searches=64).found.all()
    assert cs.stream(KEY, search, searches=64).mean_queries < 6


def embed() -> None:
    rows = np.random.default_rng(1).random((1300, len(ITEMS))).argsort(1)[:, :3]
    chosen = MODEL.sample(KEY, ITEMS[rows[:, 0]], ITEMS[rows[:, 1:]])
    rows = np.where(np.asarray(chosen)[:, None], rows[:, [0, 2, 1]], rows)
    for options in (
        {"method": "mle"},
        {"method": "variational"},
        {"method": "posterior", "model": "probit"},
        {"method": "sparse", "dim": 8},
        {"by": np.arange(1000) % 5},
        {"features": ITEMS},
    ):
        fit = cs.embed(KEY, rows[:1000], **{"dim": 2} | options)
        accuracy = fit.score(rows[1000:]).accuracy
        print(f"{accuracy:.2f} of held-out answers by {fit}", flush=True)
        assert accuracy > 0.8
    np.testing.assert_allclose(fit.encoder(ITEMS), fit.points, atol=1e-3)


if __name__ == "__main__":
    if installed := [name for name in OTHERS if importlib.util.find_spec(name)]:
        raise SystemExit(f"this proves nothing beside {', '.join(installed)}")
    search_by_hand(7)
    simulate()
    embed()
