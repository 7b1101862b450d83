import functools

import jax
import numpy as np
import pytest
from reference import pair_log_prob, uniform_items
from scipy import stats
from scipy.spatial.distance import pdist

import compsearch_jax as cs
from compsearch_jax.cli import learn_output
from compsearch_jax.learning.from_features import MOVED_AXES, adapt, as_prior
from compsearch_jax.learning.result import as_judgments
from compsearch_jax.plots.learning import draw

ITEMS, DIM, KEY = 200, 40, jax.random.key(0)
IDS = np.arange(ITEMS)
FEATURES = np.random.default_rng(0).normal(size=(ITEMS, DIM)) * np.linspace(1, 0.5, DIM)


def triplets(rng, hidden, sigma, count, among=ITEMS):
    """Random questions about the first items, with the answers of a Probit."""
    rows = rng.random((count, among)).argsort(1)[:, :3]
    swapped = rng.random(count) > np.exp(pair_log_prob(cs.Probit(sigma), *hidden[rows.T]))
    return np.where(swapped[:, None], rows[:, [0, 2, 1]], rows)


def fitted(rng, rows):
    given = as_prior(cs.Embedding(ids=IDS, points=FEATURES), DIM, cs.Probit(1))
    return adapt(rng, given, np.ones(ITEMS, bool), as_judgments(rows, None, IDS), DIM)


def agreement(points, other):
    return np.corrcoef(pdist(points), pdist(other))[0, 1]


def test_a_planted_map_and_planted_offsets_are_found():
    """The person looks at three narrow axes. Ten items lie elsewhere, and forty are not judged."""
    rng = np.random.default_rng(1)
    mapped = FEATURES[:, MOVED_AXES:] @ rng.normal(size=(DIM - MOVED_AXES, 3))
    mapped /= mapped.std()
    offsets = rng.normal(size=mapped.shape) * (IDS < 10)[:, None]
    fit = fitted(rng, triplets(rng, mapped + offsets, 0.3, 20_000, among=160))
    assert agreement(FEATURES, mapped) < 0.3
    assert agreement(fit.points[160:], mapped[160:]) > 0.9
    found = cs.procrustes(fit.points, mapped + offsets, scale=True)[:, :3] - mapped
    assert np.square(found - offsets)[:10].sum() < 0.1 * np.square(offsets).sum()
    assert fit.std[160:].mean() > fit.std[:160].mean()


@pytest.mark.parametrize("count", [1100, 20_000])
def test_right_features_stay_right(count):
    """They are as good as the person's own view, so a fit can only lose, and must lose little."""
    rng = np.random.default_rng(2)
    fit = fitted(rng, triplets(rng, FEATURES, 0.3, count))
    assert agreement(fit.points, FEATURES) > 0.98
    held = triplets(rng, FEATURES, 0.3, 5000)
    best = pair_log_prob(cs.Probit(0.3), *FEATURES[held.T])
    lost = (best > np.log(0.5)) * 1.0 - (
        pair_log_prob(fit.model, *fit.points[held.T]) > np.log(0.5)
    )
    assert lost.mean() < 0.01 + 3 * stats.sem(lost)


@pytest.mark.slow
def test_an_axis_that_the_features_lack_is_found():
    rng, hidden = np.random.default_rng(4), uniform_items(ITEMS, 3)
    given = as_prior(cs.Embedding(ids=IDS, points=hidden[:, :2]), 3, cs.Probit(1))
    judgments = as_judgments(triplets(rng, hidden, 0.08, 6000), None, IDS)
    fit = adapt(rng, given, np.ones(ITEMS, bool), judgments, 3)
    assert agreement(fit.points, hidden) > 0.97 > 0.85 > agreement(given.points, hidden)


def test_a_few_answers_at_random_do_not_undo_the_features():
    rng = np.random.default_rng(3)
    assert agreement(fitted(rng, triplets(rng, FEATURES, 1e6, 30)).points, FEATURES) > 0.97


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_the_prior_is_the_features_in_any_units(unit):
    given = cs.Embedding(ids=IDS, points=unit * (FEATURES + 1000))
    prior = as_prior(given, DIM + 2, cs.Probit(1))
    ratios = pdist(prior.points) / pdist(FEATURES)
    np.testing.assert_allclose(ratios, ratios[0], 1e-5)
    assert prior.points.shape == (ITEMS, DIM + 2)
    assert (prior.std > 0).all()


@pytest.mark.slow
def test_searches_from_poor_features_get_shorter(subtests, tmp_path):
    """The features lack one of the three hidden axes, and have a wide one that nobody sees."""
    hidden, steps = uniform_items(100, 3), []
    start = np.c_[hidden[:, :2], 3 * uniform_items(100, 1, seed=1)]
    how = {"oracle": cs.Probit(0.05), "refits": [100, 200]}
    run = functools.partial(cs.learn, KEY, hidden, 400, **how)
    learned = run(start=start, on_chunk=steps.append)
    last, first = learned.queries[200:], learned.start_queries
    assert last.mean() + 3 * stats.sem(last) < 0.7 * first.mean()
    assert agreement(learned.points, hidden) > 0.95 > 0.5 > agreement(start, hidden)
    with subtests.test("the cost at first is that of the searches before any refit"):
        early = learned.queries[:100]
        assert first.mean() == pytest.approx(early.mean(), abs=4 * stats.sem(early))
    with subtests.test("the cost at first is stored, reported and drawn"):
        cs.save(tmp_path / "run.npz", learned)
        stored = cs.load(tmp_path / "run.npz")
        line = learn_output.figures(
            stored, how | {"strategy": "robust", "options": 4}, 3, None, 0, 0
        )
        assert line["ratio_to_start"] == pytest.approx(learned.queries.mean() / first.mean())
        assert f"to the start   {line['ratio_to_start']:.3f}" in learn_output.for_people(line)
        levels = [drawn.get_ydata()[0] for drawn in draw(stored, "").axes[1].lines]
        assert first.mean() in levels
    with subtests.test("a checkpoint goes on to the same result"):

        def interrupt(so_far):
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            run(start=start, checkpoint=tmp_path, on_chunk=interrupt)
        with pytest.raises(ValueError, match="other start features"):
            run(start=start[::-1], checkpoint=tmp_path)
        again = run(start=start, checkpoint=tmp_path)
        np.testing.assert_array_equal(again.start_queries, first)
        if jax.default_backend() == "cpu":
            np.testing.assert_array_equal(again.queries, learned.queries)
        with pytest.raises(ValueError, match="a run with start features"):
            run(resume=steps[0])


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ({"start": FEATURES[1:]}, "199 rows for 200 items"),
        ({"start": FEATURES[0]}, "start .* shape"),
        ({"start": np.full((ITEMS, 2), np.nan)}, "start .* finite"),
        ({"start": np.full((ITEMS, 2), 0.1)}, "all items at one point"),
        ({"method": "mle"}, "is variational"),
        ({"dim": "auto"}, "cannot be auto"),
        ({"options": 17, "oracle": cs.Probit(1)}, "got 17"),
    ],
)
def test_bad_arguments_are_named(how, cause):
    with pytest.raises(ValueError, match=cause):
        cs.learn(KEY, FEATURES, **{"start": FEATURES} | how)
