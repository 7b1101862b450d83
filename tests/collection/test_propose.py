import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from judged import planted, questions
from marks import slow

import compsearch_jax as cs
from compsearch_jax.collection import uncertainty
from compsearch_jax.collection.planning import TrueOrder, answered
from compsearch_jax.collection.propose import in_enough_dimensions
from compsearch_jax.collection.random import random_questions
from compsearch_jax.numerics.pytree import Partition

KEY, MODEL = jax.random.key(0), cs.Probit(0.3)
POINTS, ROWS = planted(0, 40, 2, 1500, MODEL)
FIT = cs.Embedding(ids=np.arange(40), points=POINTS.astype("f"), model=MODEL)


def distinct(rows):
    return len(np.unique(np.column_stack([rows[:, 0], np.sort(rows[:, 1:], 1)]), axis=0))


@pytest.fixture(params=[1024, 0], ids=["joint", "own blocks"])
def either_covariance(request, monkeypatch):
    monkeypatch.setattr(uncertainty, "MOST_JOINT_COORDINATES", request.param)


def test_a_batch_is_varied_hard_and_fairly_laid_out(either_covariance):
    rows, is_random = cs.propose(KEY, FIT, ROWS, 400, return_random=True)
    assert (rows.shape, is_random.sum()) == ((400, 3), 40)
    assert (np.diff(np.sort(rows, 1)) > 0).all()
    assert distinct(rows[~is_random]) > 350
    shown = np.bincount(rows.ravel(), minlength=40)
    assert 0 < shown.min() <= shown.max() < 4 * shown.mean()
    first = np.exp(np.asarray(FIT.log_prob(rows)))
    chosen, drawn = abs(first[~is_random] - 0.5), abs(first[is_random] - 0.5)
    assert drawn.mean() - chosen.mean() > 4 * np.sqrt(chosen.var() / 360 + drawn.var() / 40)
    assert abs((first > 0.5).mean() - 0.5) < 4 * 0.5 / 20
    assert abs(np.flatnonzero(is_random).mean() - 200) < 4 * 400 / (12 * 40) ** 0.5


def test_new_items_get_more_than_their_share_but_not_everything(either_covariance):
    rows = cs.propose(
        KEY,
        dataclasses.replace(FIT, ids=FIT.ids[:38], points=FIT.points[:38]),
        ROWS[(ROWS < 38).all(1)],
        400,
        items=40,
        random_share=0,
    )
    shown = np.bincount(rows.ravel())
    assert shown[38:].min() > 1.5 * shown[:38].mean()
    assert (rows >= 38).any(1).mean() < 0.6


def test_a_key_repeats_its_batch_but_not_once_there_are_more_answers():
    first, again = (cs.propose(KEY, FIT, ROWS, 50, random_share=1) for _ in range(2))
    later = cs.propose(KEY, FIT, ROWS[:-1], 50, random_share=1)
    assert np.array_equal(first, again)
    assert distinct(np.vstack([first, later])) > 95


def test_single_questions_are_random_in_the_right_share():
    keys = jax.random.split(KEY, 60)
    drawn = [cs.propose(key, FIT, ROWS, 1, random_share=0.4, return_random=True)[1] for key in keys]
    assert abs(np.mean(drawn) - 0.4) < 4 * (0.24 / 60) ** 0.5


@pytest.mark.parametrize(
    ("kind", "width", "options"),
    [
        ("odd-one-out", 3, None),
        ("ranking", 5, None),
        slow("choice", 4, 8),
        slow("most-central", 3, None),
    ],
)
def test_other_kinds_get_questions_of_their_own_shape_that_are_in_doubt(kind, width, options):
    names = np.array([f"item {number}" for number in range(40)])
    judgments = cs.Judgments(names[questions(np.random.default_rng(0), 40, 800, width)], kind=kind)
    fit = dataclasses.replace(FIT, ids=names.astype("T"))

    def surest(share):
        """The probability of the likeliest first pick."""
        rows = cs.propose(KEY, fit, judgments, 200, options=options, random_share=share)
        assert rows.shape == (200, 1 + options if options else width)
        assert all(len(set(row)) == len(row) for row in rows.tolist())
        fixed = int(width > 3)
        picks = [
            np.hstack([rows[:, :fixed], np.roll(rows[:, fixed:], turn, 1)])
            for turn in range(rows.shape[1] - fixed)
        ]
        asked = cs.Judgments(np.vstack(picks), kind="choice" if fixed else kind)
        return np.exp(fit.log_prob(asked)).reshape(len(picks), -1).max(0)

    chosen, drawn = surest(0), surest(1)
    assert drawn.mean() - chosen.mean() > 3 * np.sqrt((drawn.var() + chosen.var()) / 200)


@pytest.mark.slow
def test_a_users_model_a_collapsed_fit_and_three_items_all_give_questions():
    class Own:
        def log_prob(self, anchor, near, far):
            return jax.nn.log_sigmoid(jnp.abs(far - anchor).sum() - jnp.abs(near - anchor).sum())

    own = dataclasses.replace(FIT, model=Own())
    chosen, drawn = (cs.propose(KEY, own, ROWS, 200, random_share=share) for share in (0, 1))
    assert np.var(own.log_prob(chosen)) < np.var(own.log_prob(drawn)) / 2
    collapsed = dataclasses.replace(FIT, points=0 * FIT.points)
    assert distinct(cs.propose(KEY, collapsed, ROWS, 100)) > 95
    three = dataclasses.replace(FIT, ids=FIT.ids[:3], points=FIT.points[:3])
    assert (np.sort(cs.propose(KEY, three, [[0, 1, 2]], 20), 1) == [0, 1, 2]).all()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"count": 0}, "count must be from 1"),
        ({"count": 10**9}, "count must be from 1 to 10,000,000"),
        ({"random_share": 10}, "random_share must be between 0 and 1"),
        ({"options": 4}, "applies to the kinds ranking and choice"),
        ({"fit": POINTS}, "fit must be an Embedding"),
        ({"fit": dataclasses.replace(FIT, model=None)}, "holds no model"),
        ({"fit": dataclasses.replace(FIT, points=POINTS * np.nan)}, "must be finite"),
        ({"judgments": ROWS + 100}, "none of the items"),
    ],
)
def test_bad_arguments_are_named(changes, cause):
    with pytest.raises(ValueError, match=cause):
        cs.propose(KEY, **{"fit": FIT, "judgments": ROWS, "count": 5} | changes)


@pytest.mark.parametrize(
    "oracle", [slow(cs.Probit(0.3), id="probit"), slow(cs.GammaCKL(4.0), id="ckl")]
)
def test_the_default_fit_gains_from_chosen_questions_under_either_noise(oracle):
    """A chosen batch after 1,000 random answers, against a random batch of the same size."""
    gains = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        truth = rng.normal(size=(30, 2)).astype("f")
        order = TrueOrder.of(rng, truth)

        def ask(rows, rng=rng, truth=truth):
            return answered(rng, Partition.of(oracle), truth, rows, "triplet")

        first = ask(random_questions(rng, 30, 1000, 3))
        chosen = cs.propose(KEY, cs.embed(KEY, first, 2), first, 1000)
        errors = [
            order.error(cs.embed(KEY, np.vstack([first, ask(more)]), 2).points)
            for more in (random_questions(rng, 30, 1000, 3), chosen)
        ]
        gains.append(np.log(errors[0] / errors[1]))
    assert np.mean(gains) > 2.5 * np.std(gains, ddof=1) / 8**0.5


@pytest.mark.parametrize(
    ("true_dim", "tried", "kept"), [(3, [10], 10), (15, [10, 20], 20), (99, [10, 20, 40], 40)]
)
def test_dimensions_are_added_while_a_fit_fills_them(true_dim, tried, kept):
    points, asked = np.random.default_rng(0).normal(size=(200, 99)), []
    points[:, true_dim:] = 0

    def fit(dim):
        asked.append(dim)
        score = cs.Score(0.8, 0.1, 1 / min(dim, true_dim), 0.1, 0.5, 0.1, 100)
        return cs.Embedding(ids=np.arange(200), points=points[:, :dim], validation=score)

    assert (in_enough_dimensions(fit).points.shape[1], asked) == (kept, tried)
