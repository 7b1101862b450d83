import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from marks import slow
from reference import pair_log_prob, uniform_items
from scipy import stats

import compsearch_jax as cs
from compsearch_jax.judgments.minibatches import make_batches
from compsearch_jax.learning.learn import _schedule
from compsearch_jax.learning.learner import Learner, with_flip_rate
from compsearch_jax.learning.result import as_judgments

KEY, HIDDEN, ORACLE = jax.random.key(0), uniform_items(60, 2), cs.Probit(0.08)


def assert_learns(learned, last=200):
    """It ends below blind paging by four standard errors."""
    options = learned.judgments.positions.shape[1] - 1
    queries = learned.queries[-last:]
    assert learned.found.all()
    assert queries.mean() + 4 * stats.sem(queries) < (len(HIDDEN) / options + 1) / 2


@pytest.mark.slow
def test_learn2search(subtests, compilations, tmp_path):
    """One test, so that one process compiles for all its cases."""
    steps, compiled = [], []

    def note(so_far):
        steps.append(so_far)
        compiled.append(len(compilations))

    run = functools.partial(cs.learn, KEY, HIDDEN, oracle=ORACLE)
    learned = run(1600, on_chunk=note)
    with subtests.test("it comes near the true features, and finds their layout"):
        last, true = learned.queries[-1000:], learned.true_queries
        assert last.mean() < 1.1 * true.mean() + 3 * np.hypot(stats.sem(last), stats.sem(true))
        offsets = cs.procrustes(learned.points, HIDDEN, scale=True) - HIDDEN
        assert np.sqrt(np.square(offsets).mean()) < ORACLE.sigma
    with subtests.test("it starts blind"):
        first = learned.queries[:16]
        assert first.mean() == pytest.approx(15.5, abs=4 * (30**2 / 12 / 16) ** 0.5)
    with subtests.test("the judgments are the oracle's answers about each search's target"):
        rows, searches = learned.judgments.positions, learned.judgments.groups
        np.testing.assert_array_equal(np.bincount(searches, minlength=1600), learned.queries - 1)
        np.testing.assert_array_equal(rows[:, 0], learned.targets[searches])
        probs = np.exp(pair_log_prob(ORACLE, *HIDDEN[rows.T]))
        likelier = np.maximum(probs, 1 - probs)
        error = np.sqrt((likelier * (1 - likelier)).sum())
        assert (probs > 0.5).sum() == pytest.approx(likelier.sum(), abs=4 * error)
    with subtests.test("growing data compiles nothing"):
        assert compiled[-4] == compiled[-1]
    with subtests.test("a resumed run is the same"):
        again = run(1600, resume=steps[-3])
        np.testing.assert_array_equal(again.queries, learned.queries)
        np.testing.assert_allclose(again.points, learned.points, atol=1e-5)
        with pytest.raises(ValueError, match="key was"):
            cs.learn(jax.random.key(1), HIDDEN, 1600, resume=steps[0])
        with pytest.raises(ValueError, match="other items"):
            cs.learn(KEY, HIDDEN[::-1], 1600, oracle=ORACLE, resume=steps[0])
        for change, cause in [
            ({"oracle": cs.Probit(0.7)}, "oracle.sigma was .*, and is now 0.7"),
            ({"strategy": "informed"}, "strategy was GaussSearch, and is now InformedSearch"),
            ({"model": cs.STE()}, "model was Probit, and is now STE"),
            ({"prior": np.arange(len(HIDDEN)) + 1}, "other .*prior"),
            ({"refits": [8, 800]}, "refits was not given"),
        ]:
            with pytest.raises(ValueError, match=cause):
                run(1600, resume=steps[0], **change)
        with pytest.raises(ValueError, match="more than this run"):
            run(100, resume=learned)
    with subtests.test("the curve is a moving mean"):
        searches, mean, error = learned.curve(300)
        window = learned.queries[50:350]
        assert (searches[50], mean[50]) == (350, pytest.approx(window.mean()))
        assert error[50] == pytest.approx(stats.sem(window))
    with subtests.test("a search that is cut off reveals no target"):
        cut = run(16, budget=30, prior=np.eye(60)[7], strategy=lambda _: Stubborn(), refits=[])
        assert (len(cut.judgments), cut.found.any(), set(cut.targets)) == (0, False, {7})


class Stubborn(NamedTuple):
    items: jax.Array = HIDDEN

    def init(self, key, budget=None):
        return jnp.zeros(2)

    def ask(self, key, state):
        return cs.Query(jnp.arange(2), self.items[:2])

    def tell(self, key, state, query, choice):
        return state

    def estimate(self, state):
        return state


@pytest.mark.parametrize(
    "how",
    [
        slow({"strategy": "informed", "model": cs.GammaCKL(1), "fit_noise": True}),
        slow({"method": "mle", "model": cs.TSTE(1), "fit_noise": True}),
        slow({"strategy": "gamma-ckl", "options": 4, "method": "posterior", "refits": [100]}),
        slow({"strategy": "greedy"}),
    ],
    ids=["informed", "t-STE", "posterior", "greedy"],
)
def test_other_strategies_models_and_methods_learn(how):
    assert_learns(cs.learn(KEY, HIDDEN, 300, oracle=ORACLE, dim=8, **how))


@pytest.mark.slow
def test_the_dimension_is_estimated():
    rng = np.random.default_rng(0)
    hidden, rows = rng.normal(size=(60, 3)), rng.random((9000, 60)).argsort(1)[:, :3]
    swapped = rng.random(9000) > np.exp(pair_log_prob(cs.Probit(0.3), *hidden[rows.T]))
    rows[swapped] = rows[swapped][:, [0, 2, 1]]
    learner = Learner.of(60, "auto", None, "variational", None)
    fit, dims = learner.first_fit(rng), []
    for count in 1000, 2000, 4000, 7000, 9000:
        judgments = as_judgments(rows[:count], np.arange(count), np.arange(60))
        fit = learner.refit(rng, fit, judgments, count, last=False)
        dims.append(fit.points.shape[1])
    assert dims == [32, 32, 32, 32, 3]


def test_gauss_assumes_the_probit_with_the_flip_rate_of_any_model():
    class Coin:
        def log_prob(self, anchor, near, far):  # For one triplet only.
            nearer = jnp.linalg.norm(near - anchor) < jnp.linalg.norm(far - anchor)
            return jnp.log(jnp.where(nearer, 0.8, 0.2))

    probit = with_flip_rate(cs.Probit(1), HIDDEN, Coin())
    assert probit.flip_rate(KEY, HIDDEN) == pytest.approx(0.2, abs=4 * 0.25 / 7000**0.5)


def test_filled_batches_give_each_answer_its_own_weight():
    judgments = cs.Judgments([[0, 1, 2], [1, 2, 0], [2, 0, 1]], weights=[1, 2, 5])
    batches = make_batches(np.random.default_rng(0), [judgments], 64, 2, 256, fill=True)
    assert (batches.weights > 0).all()
    totals = np.bincount(batches.answers.ids[0, 0], batches.weights[0])
    np.testing.assert_allclose(totals, [1, 2, 5], rtol=1e-5)


def test_refits_follow_the_schedule():
    assert _schedule(None, 1290).tolist() == [16, 32, 64, 128, 256, 512, 768, 1024, 1290]
    assert _schedule([8, 2, 2, 99], 10).tolist() == [2, 8, 10]
    assert _schedule(None, 1).tolist() == [1]


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"strategy": "ig"}, "gauss, greedy, gamma-ckl, informed, robust, or a function"),
        ({"strategy": cs.GaussSearch}, "or a function"),
        ({"strategy": print, "options": 4}, "sets its own"),
        ({"method": "map"}, "mle, variational, posterior"),
        ({"dim": 0}, "dim must be from 1"),
        ({"refits": [0.5]}, "positive numbers of searches"),
        ({"searches": 10**8}, "10,000,000"),
        ({"items": HIDDEN[:2]}, "from 3 to 100,000"),
        ({"model": cs.Probit(0)}, "no slope"),
        ({"resume": 3}, "what learn returned"),
    ],
)
def test_bad_arguments_are_named(how, cause, compilations):
    with pytest.raises(ValueError, match=cause):
        cs.learn(KEY, **{"items": HIDDEN} | how)
    assert len(compilations) < 5  # Before any search.


@pytest.mark.parametrize("model", [cs.TSTE(1), slow(cs.Probit(1))], ids=["t-STE", "Probit"])
def test_new_rows_that_no_fit_predicts_do_not_collapse_it(model):
    """The answers are coin tosses, so the held-out rows ask for endless noise."""
    rng, learner = np.random.default_rng(0), Learner.of(100, 20, model, "mle", True)
    rows, fit = rng.random((1000, 100)).argsort(1)[:, :3], learner.first_fit(rng)
    for count in range(600, 1001, 100):
        judgments = as_judgments(rows[:count], np.arange(count), np.arange(100))
        fit = learner.refit(rng, fit, judgments, 100, False)
    # A collapsed fit would give its own rows the probability ½.
    assert np.exp(fit.model.log_prob(*fit.points[rows.T])).mean() > 0.52
