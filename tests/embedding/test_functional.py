"""The pure functions, and an embedding as a pytree."""

import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from marks import slow_except
from scipy import special

import compsearch_jax as cs

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(8, 2)).astype(np.float32)
SHOWN = RNG.random((12, 8)).argsort(1)[:, :5]
SHOWN[:4, 4] = -1
RANKED = np.tile([1, 2], 6)
KINDS = ["triplet", "odd-one-out", "most-central", "ranking", "choice"]


def judged(kind, **more):
    if kind in ("ranking", "choice"):
        return cs.Judgments(SHOWN, kind=kind, ranked=RANKED, items=8, **more)
    return cs.Judgments(SHOWN[:, :3], kind=kind, items=8, **more)


def by_hand(kind, points):
    """Under STE, whose log kernel is minus the squared distance."""
    kernel = -np.square(points[:, None].astype(float) - points).sum(2)
    found = []
    for (first, *others), ranked in zip(SHOWN, RANKED, strict=True):
        second, third = others[:2]
        pairs = np.array([kernel[first, second], kernel[first, third], kernel[second, third]])
        scores = kernel[first, [other for other in others if other >= 0]]
        contests = {
            "triplet": [pairs[:2]],
            "odd-one-out": [pairs],
            "most-central": [-pairs[::-1]],
            "ranking": [scores[place:] for place in range(ranked)],
            "choice": [[scores[place], *scores[ranked:]] for place in range(ranked)],
        }
        found.append(sum(special.log_softmax(contest)[0] for contest in contests[kind]))
    return np.array(found)


@pytest.mark.parametrize("kind", slow_except(KINDS, "triplet", "odd-one-out", "choice"))
def test_a_minibatch_of_any_kind_has_the_likelihood_and_gradient_worked_by_hand(kind):
    rows, nudge = np.array([7, 0, 1]), 1e-5 * np.random.default_rng(1).normal(size=POINTS.shape)

    @jax.jit
    def of_rows(points, batch, rows):
        return jax.jvp(lambda x: cs.log_likelihood(x, batch[rows], "ste"), [points], [nudge])

    found, change = of_rows(POINTS, judged(kind).batch(), rows)
    expected = by_hand(kind, POINTS)[rows]
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(change, by_hand(kind, POINTS + nudge)[rows] - expected, atol=1e-7)


def test_the_elbo_of_a_sharp_q_is_the_weighted_likelihood_less_the_divergence():
    weights, log_std = np.arange(1, 13), np.full_like(POINTS, -12)
    batch = judged("ranking", weights=weights).batch()
    bound, slope = jax.value_and_grad(cs.elbo, 1)(jax.random.key(0), POINTS, log_std, batch, "ste")
    divergence = ((POINTS**2 - 1) / 2 - log_std).sum()
    assert bound == pytest.approx(weights @ by_hand("ranking", POINTS) - divergence, rel=1e-5)
    assert np.isfinite(slope).all()


def test_points_that_do_not_match_the_items_are_refused_or_nan():
    with pytest.raises(ValueError, match="about 8 items, and there are 7 points"):
        cs.log_likelihood(POINTS[:7], judged("triplet"), "ste")
    with pytest.raises(ValueError, match="needs its parameter"):
        cs.log_likelihood(POINTS, [[0, 1, 2]], "probit")
    found = jax.jit(cs.log_likelihood)(POINTS, np.array([[0, 1, 2], [0, 1, 8]]), cs.STE())
    assert np.isnan(found).tolist() == [False, True]


def test_an_embedding_predicts_under_jit_vmap_and_grad():
    ids = np.array([5, 90, 7, 20, 11, 3, 42, 8])
    fit = cs.Embedding(ids=ids, points=POINTS, model=cs.STE(), settings={"seed": 1})
    triplets = np.r_[ids[SHOWN[:, :3]], [[5, 6, 7]]]
    chex.clear_trace_counter()

    @jax.jit
    @chex.assert_max_traces(1)
    def predict(fit, triplets):
        return fit.log_prob(triplets)

    expected = [np.r_[by_hand("triplet", size * POINTS), np.nan] for size in (1, 2)]
    wider = dataclasses.replace(fit, points=2 * POINTS)
    np.testing.assert_allclose(
        [predict(one, triplets) for one in (fit, wider)], expected, 1e-4, 1e-5
    )
    both = jax.tree.map(lambda *leaves: np.stack(leaves), fit, wider)
    np.testing.assert_allclose(
        jax.vmap(lambda one: one.log_prob(triplets[:-1]))(both),
        np.array(expected)[:, :-1],
        1e-4,
        1e-5,
    )
    assert jax.device_get(fit).settings == {"seed": 1}

    # These judgments sort their ids, and the embedding does not.
    batch = cs.Judgments(triplets[:-1]).batch()
    slope = jax.grad(lambda fit: fit.log_prob(batch).sum())(fit)
    plain = jax.grad(lambda points: cs.log_likelihood(points, SHOWN[:, :3], "ste").sum())(POINTS)
    np.testing.assert_allclose(slope.points, plain, atol=1e-4)


def test_a_batch_has_an_end_and_is_no_table():
    batch = judged("triplet").batch()
    assert len(list(batch)) == 12
    for rows in 12, [0, -13], jnp.array([3, 12]):
        with pytest.raises(IndexError):
            batch[rows]
    fit = cs.Embedding(ids=np.arange(8), points=POINTS, model=cs.STE())
    for call in fit.score, cs.Judgments, lambda rows: cs.embed(KEY, rows):
        with pytest.raises(TypeError, match="pass the Judgments"):
            call(batch)


def test_what_cannot_be_traced_says_why():
    fit = cs.Embedding(ids=np.arange(8), points=POINTS, model=cs.STE())
    with pytest.raises(ValueError, match="use log_prob"):
        jax.jit(lambda fit: fit.score(SHOWN[:, :3]).nll)(fit)
    with pytest.raises(ValueError, match=r"prior_std=2\.0"):
        jax.tree.map(jnp.add, fit, dataclasses.replace(fit, prior_std=2.0))
    with pytest.raises(ValueError, match="key must be a JAX key"):
        cs.embed(0, SHOWN[:, :3])


def test_names_cannot_be_traced():
    fit = cs.Embedding(ids=np.array(list("abcdefgh")), points=POINTS, model=cs.STE())
    with pytest.raises(ValueError, match=r"pass Judgments.batch\(\)"):
        jax.jit(fit.log_prob)(jnp.arange(3))


@pytest.mark.filterwarnings("ignore:the kind .* is read from")
@pytest.mark.parametrize("kind", KINDS)
def test_judgments_come_back_from_their_frame(kind):
    given = judged(kind, weights=np.arange(1, 13), groups=np.arange(12) // 3)
    back = cs.read_judgments(given.to_frame(), kind=kind, group="group")
    assert back.ids[back.positions].tolist() == given.ids[given.positions].tolist()
    assert np.array_equal(back._ranked, given._ranked)
    assert (back.weights.tolist(), back.groups[-1]) == (given.weights.tolist(), "3")


def test_an_embedding_s_frame_has_a_row_for_each_id():
    frame = cs.Embedding(ids=np.arange(8) * 2, points=POINTS, std=POINTS**2).to_frame()
    assert frame.loc[6].to_dict() == dict(
        zip(["x1", "x2", "sd1", "sd2"], [*POINTS[3], *POINTS[3] ** 2], strict=True)
    )
