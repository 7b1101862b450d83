import itertools

import jax
import made_up
import numpy as np
import pytest
from scipy import special

import compsearch_jax as cs

KEY = jax.random.key(0)
POINTS = np.random.default_rng(0).normal(0, 0.7, (6, 2)).astype(np.float32)
MEAN, COV, QUIRK = [0.3, -0.2], [[0.5, 0.1], [0.1, 0.2]], 0.7
FIT = made_up.preferences(POINTS, MEAN, COV, quirk=QUIRK)
SEARCH = cs.PreferenceSearch(FIT)
PAIRS = np.array([*itertools.combinations(range(6), 2)])
ASKED, CHOICES = np.array([[0, 1], [2, 0], [3, 0], [1, 4]]), np.array([0, 1, 1, 0])


@pytest.fixture(scope="module")
def posterior():
    """The utilities of people drawn from the prior, and their weights after the answers."""
    rng = np.random.default_rng(1)
    ideal = rng.multivariate_normal(MEAN, COV, 200_000)
    utility = -np.square(ideal[:, None] - POINTS).sum(2) + rng.normal(0, QUIRK, (len(ideal), 6))
    margins = (utility[:, ASKED[:, 0]] - utility[:, ASKED[:, 1]]) * (1 - 2 * CHOICES)
    weights = special.ndtr(margins / FIT.noise).prod(1)
    return utility, weights / weights.sum()


def test_ranks_and_probabilities_are_those_of_importance_sampling(posterior):
    utility, weights = posterior
    state = SEARCH.replay(ASKED, CHOICES)
    scores, expected = np.asarray(SEARCH.log_scores(state)), weights @ utility
    np.testing.assert_allclose(scores - scores.mean(), expected - expected.mean(), atol=0.03)
    chances = weights @ special.expit(utility[:, PAIRS[:, 0]] - utility[:, PAIRS[:, 1]])
    np.testing.assert_allclose(SEARCH.prob(state, *PAIRS.T), chances, atol=0.015)
    np.testing.assert_allclose(SEARCH.prob(state, *PAIRS.T[::-1]), 1 - chances, atol=0.015)


def test_the_question_is_the_most_informative_that_was_not_asked(posterior):
    utility, weights = posterior
    chances = special.ndtr((utility[:, PAIRS[:, 0]] - utility[:, PAIRS[:, 1]]) / FIT.noise)

    def entropy(p):
        return special.entr(p) + special.entr(1 - p)

    gains = entropy(weights @ chances) - weights @ entropy(chances)
    gains = {tuple(pair): gain for pair, gain in zip(PAIRS.tolist(), gains, strict=True)}
    for pair in ASKED.tolist():
        del gains[tuple(sorted(pair))]
    query = jax.jit(SEARCH.ask)(KEY, SEARCH.replay(ASKED, CHOICES))
    assert gains[tuple(sorted(query.ids.tolist()))] > 0.97 * max(gains.values())


def test_a_session_asks_every_pair_once_and_keeps_the_answers():
    session, shown = cs.Session(SEARCH, ids=[*"abcdef"]), []
    for number in range(15):
        shown.append(session.ask())
        session.tell(None if number == 3 else int(shown[-1][1] < shown[-1][0]))
    assert len({frozenset(pair) for pair in shown}) == 15
    assert 0 < sum(first < second for first, second in shown) < 15
    assert session.prob("a", "f") > 0.5 > session.prob("f", "a")
    frame = session.judgments("ann").to_frame()
    assert (len(frame), set(frame.person), all(frame.winner < frame.loser)) == (14, {"ann"}, True)
    again = cs.Session.from_json(SEARCH, session.to_json(), ids=[*"abcdef"])
    assert again.best(6) == session.best(6)


def test_quirks_beyond_the_room_for_them_count_as_noise():
    points = np.zeros((70, 1), np.float32)
    search = cs.PreferenceSearch(made_up.preferences(points, [0], [[1]], quirk=1.0))
    scores = search.log_scores(search.replay(np.arange(70).reshape(-1, 2), np.zeros(35, int)))
    # One answer moves a quirk by φ(0)/Φ(0) over the deviation of the margin.
    moved = (2 / np.pi / (2 + 8 / np.pi)) ** 0.5
    np.testing.assert_allclose(scores, [moved, -moved] * 32 + [0] * 6, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: cs.PreferenceSearch(POINTS), "kind preference"),
        (lambda: SEARCH.replace(utility="mcmv"), "infogain, random"),
        (lambda: SEARCH.prob(SEARCH.init(KEY), 0, 6), "from 0 to 5"),
        (lambda: SEARCH.replay([[0, 6]], [0]), "from 0 to 5"),
        (lambda: SEARCH.replay([[0, 1]], [0.7]), "are positions"),
        (lambda: SEARCH.replay([[0, 1]], [2]), "are positions"),
        (lambda: SEARCH.replay([[0, 1, 2]], [0]), "steps, 2"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_under_jit_fixed_arrays_work_and_an_id_out_of_range_gives_nan():
    choices, first = jax.numpy.array([0]), jax.numpy.arange(3)
    chances = jax.jit(lambda ids: SEARCH.prob(SEARCH.replay(ids, choices), first, 5))
    assert np.isfinite(chances(np.array([[0, 1]]))).all()
    assert np.isnan(chances(np.array([[0, 6]]))).all()
