"""The library within other people's JAX code: their settings, their imports and their types.

An implicit promotion fails as soon as it is traced, so most of these tests compile no search.
"""

import inspect
import subprocess
import sys
import threading
from typing import NamedTuple

import jax
import made_up
import numpy as np
import optax
import pytest
from judged import planted, questions

import compsearch_jax as cs
from compsearch_jax.embedding import driver, parallel
from compsearch_jax.embedding.journal import Journal
from compsearch_jax.numerics.device_tuning import ACCELERATOR, CPU, tuned_for

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
ITEMS = RNG.random((40, 3), np.float32)
PROBIT, CKL = cs.Probit(0.1, lapse=0.02), cs.GammaCKL(5)
FIT = cs.Embedding(ids=np.arange(40), points=ITEMS, std=ITEMS / 10, model=PROBIT)
LIKED = made_up.preferences(ITEMS, np.zeros(3), np.eye(3))
KINDS = "triplet", "choice", "ranking", "odd-one-out", "most-central"


class Own(NamedTuple):
    sharpness: float = 1.0

    def log_prob(self, anchor, near, far):
        lead = ((anchor - far) ** 2 - (anchor - near) ** 2).sum()
        return jax.nn.log_sigmoid(self.sharpness * lead)


WITH_ITEMS = {
    "gauss": lambda items: cs.GaussSearch(items, PROBIT, options=4, item_std=FIT.std),
    "greedy": lambda items: cs.GreedySearch(items, PROBIT, far_pairs=True),
    "informed": lambda items: cs.InformedSearch(items, PROBIT, shortlist=18, draws=32),
    "robust": lambda items: cs.RobustSearch(items),
    "gamma-ckl": lambda items: cs.GammaCKLSearch(items, CKL, options=8),
    "exhaustive": lambda items: cs.ExhaustiveSearch(items, Own(), utility="ec2"),
    "random": lambda items: cs.RandomSearch(items, PROBIT, options=4),
    "ideal point": lambda items: cs.IdealPointSearch(items, PROBIT, pairs=64),
    "gauss-cloud": cs.GaussCloudSearch,
    "act-rank": cs.ActRankSearch,
}
STRATEGIES = WITH_ITEMS | {
    "preference": lambda _: cs.PreferenceSearch(LIKED, shortlist=16),
    "preference, random": lambda _: cs.PreferenceSearch(LIKED, utility="random"),
    "from a crowd": lambda items: cs.IdealPointSearch(
        items, PROBIT, prior=LIKED.crowd, box=[[-1] * 3, [2] * 3], pairs=64
    ),
    "free gauss": lambda _: cs.FreeGaussSearch(3, PROBIT),
    "particle": lambda _: cs.ParticleSearch(3, CKL),
    "backtrack": lambda _: cs.BacktrackSearch(3, CKL, repeats=2),
    "backtrack-heuristic": lambda _: cs.HeuristicBacktrackSearch(3, CKL),
}
# The others take the same code on either device, or a part of that of these.
ON_ACCELERATORS = "gauss", "informed", "ideal point", "preference"


@pytest.fixture
def strict():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        yield


@pytest.fixture
def no_steps(monkeypatch):
    """A fit traces its steps and its loss, and runs neither."""
    advance, mean_loss = driver._advance, driver._mean_loss

    def traced_advance(*arguments):
        advance.trace(*arguments)
        return arguments[5], True

    def traced_loss(*arguments):
        return np.ones(mean_loss.trace(*arguments).out_info.shape, np.float32)

    monkeypatch.setattr(driver, "_advance", traced_advance)
    monkeypatch.setattr(driver, "_mean_loss", traced_loss)


def judgments_of(kind):
    if kind in ("choice", "ranking"):
        rows = questions(np.random.default_rng(0), 40, 300, 5)
        return cs.Judgments(rows, kind=kind, ranked=1 + np.arange(300) % 2, items=40)
    return cs.Judgments(planted(0, items=40, count=300)[1], kind=kind, items=40)


@pytest.mark.parametrize(
    ("name", "tuning"),
    [(name, CPU) for name in STRATEGIES] + [(name, ACCELERATOR) for name in ON_ACCELERATORS],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_search_promotes_nothing(name, tuning, strict):
    def search_for(items, target):
        search = STRATEGIES[name](items)
        return cs.rollout(KEY, search, target, 8, oracle=PROBIT, log_probs=True).estimates

    with tuned_for(tuning):
        assert jax.eval_shape(search_for, ITEMS, ITEMS[0]).shape[1] == 3


@pytest.mark.parametrize(
    "name", ["gauss", "informed", "robust", "gamma-ckl", "particle", "from a crowd"]
)
def test_nor_does_it_mix_whole_numbers_of_two_widths(name, strict, float64):
    def search_for(items):
        return cs.rollout(KEY, STRATEGIES[name](items), items[0], 8, oracle=PROBIT).estimates

    assert jax.eval_shape(search_for, ITEMS.astype(float)).dtype == np.float64


def test_a_run_promotes_nothing_and_is_summed_as_ever(strict):
    search, options = cs.GaussSearch(ITEMS, PROBIT), {"searches": 8, "claims": True}
    result, summary = (run(KEY, search, **options) for run in (cs.simulate, cs.stream))
    assert result.found.all()
    assert summary.mean_queries == result.mean_queries


@pytest.mark.parametrize("model", [PROBIT, CKL, cs.TSTE(3), cs.Logistic(2), cs.CKL(), cs.STE()])
def test_a_model_broadcasts_without_promotion(model, strict):
    def answer(anchors, options, where):
        return (
            model.log_prob(anchors[0], anchors, options[0]),
            model.choice_log_probs(anchors, options, where=where),
            model.sample(KEY, anchors, options[:2], where=where[:2]),
        )

    shapes = [x.shape for x in jax.eval_shape(answer, ITEMS, ITEMS[:4], np.ones(4, bool))]
    assert shapes == [(40,), (40, 4), (40,)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("model", [PROBIT, cs.TSTE(3), Own()], ids=["probit", "tste", "own"])
def test_an_objective_promotes_nothing(model, kind, strict):
    def losses(points, batch):
        shown = points[batch.positions]
        question = cs.AnswerDistribution(model, shown, kind=kind, ranked=1 + (kind == "ranking"))
        bound = cs.elbo(KEY, points, points, batch, model)
        return question.log_prob(question.sample(KEY, (2,))), bound

    log_probs, bound = jax.eval_shape(losses, ITEMS, judgments_of(kind).batch())
    assert (log_probs.shape, bound.shape) == ((2, 300), ())


@pytest.mark.filterwarnings("ignore::UserWarning")  # A fit that takes no step is a poor one.
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("triplet", {"method": "posterior", "draws": 8, "model": CKL}),
        ("triplet", {"method": "variational", "features": ITEMS, "model": "ste"}),
        ("ranking", {"by": np.arange(300) % 3, "model": "ste", "optimizer": optax.adam(0.1)}),
        ("odd-one-out", {"method": "sparse"}),
    ],
    ids=["posterior", "features", "people", "sparse"],
)
def test_a_fit_promotes_nothing(kind, options, strict, no_steps):
    judgments = judgments_of(kind)
    fit = cs.embed(KEY, judgments, 2, **options)
    assert jax.eval_shape(cs.Embedding.log_prob, fit, judgments.batch()).shape == (300,)


def test_new_items_are_placed_and_scored_without_promotion(strict):
    rows = [[40, 1, 2], [40, 3, 4]]
    assert np.isfinite(FIT.extend(KEY, rows).log_prob(rows)).all()


def test_the_threads_of_a_fit_have_their_caller_s_settings(strict, monkeypatch):
    def read_settings():
        return [jax.numpy_rank_promotion.value, jax.numpy_dtype_promotion.value]

    def run(jobs, journal):
        return [(threading.current_thread(), read_settings())]

    monkeypatch.setattr(parallel, "count_cores", lambda: 2)
    with tuned_for(CPU):
        (thread, settings), _ = parallel.run_jobs(run, [0, 1], None, 1, True, Journal.open())
    assert thread is not threading.current_thread()
    assert settings == read_settings()


@pytest.mark.parametrize("name", WITH_ITEMS)
def test_a_strategy_takes_an_embedding_for_its_points(name):
    np.testing.assert_array_equal(WITH_ITEMS[name](FIT).items, ITEMS)


def test_a_traced_embedding_serves_as_items_too():
    assert jax.eval_shape(lambda fit: cs.GaussSearch(fit, PROBIT).items, FIT).shape == (40, 3)


def test_procrustes_takes_embeddings():
    mirrored = cs.Embedding(ids=FIT.ids, points=1 - ITEMS[:, ::-1])
    np.testing.assert_allclose(cs.procrustes(mirrored, FIT), ITEMS, atol=1e-5)


def test_the_core_imports_no_library_beyond_its_own():
    """`.ci/try_core.py` runs it where those are missing. This is the early warning."""
    code = """
import sys, compsearch_jax as cs
names = [name for name in cs.__all__ if name.endswith("Search")]
for name in [*names, "simulate", "stream", "rollout", "embed", "elbo"]:
    getattr(cs, name)
print(*sys.modules)
"""
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"flax", "numpyro", "pandas", "pyarrow", "matplotlib"} & set(modules)


def test_help_shows_aliases_by_their_names():
    """Spelt out, they fill pages. `from __future__ import annotations` keeps them as written."""
    calls = {name: getattr(cs, name) for name in cs.__all__}
    for name, owner in [item for item in calls.items() if isinstance(item[1], type)]:
        methods = inspect.getmembers(owner, inspect.isfunction)
        calls |= {f"{name}.{method}": call for method, call in methods if method[0] != "_"}
    signatures = {name: str(inspect.signature(call)) for name, call in calls.items()}
    aliases = "_SupportsArray", "numpy.number", "UInt32["
    assert [name for name, text in signatures.items() if any(x in text for x in aliases)] == []
