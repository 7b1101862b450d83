import json
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import uniform_items
from scipy.special import log_ndtr, logsumexp

import compsearch_jax as cs

ITEMS, SIGMA = uniform_items(30, 3), 0.15
NAMES = [f"item {number}" for number in range(len(ITEMS))]


@pytest.fixture(scope="module")
def search():
    return cs.GammaCKLSearch(ITEMS, cs.Probit(SIGMA), options=4)


class Halving(NamedTuple):
    """A user's strategy on a line, whose questions depend on the key."""

    items: jax.Array
    model: cs.Probit

    def init(self, key, budget=None):
        return jax.random.uniform(key, (1,))

    def ask(self, key, point):
        ids = jax.random.choice(key, len(self.items), (2,), replace=False)
        return cs.Query(ids, self.items[ids])

    def tell(self, key, point, query, choice):
        return (point + query.points[choice]) / 2 + jax.random.uniform(key)

    def estimate(self, point):
        return point


HALVING = Halving(jnp.arange(50.0)[:, None], cs.Probit(1.0))


def answered(search, positions, **arguments):
    session = cs.Session(search, **arguments)
    for position in positions:
        session.tell(position)
    return session


def test_it_asks_what_the_simulator_asks():
    seed = 2**32 - 5
    trace, session = cs.rollout(jax.random.key(seed), HALVING, 7, 6), cs.Session(HALVING, seed)
    assert trace.queries > 2
    for step in range(trace.queries):
        assert session.ask() == session.ask() == trace.ids[step].tolist()
        session.tell(trace.choices[step])
        np.testing.assert_allclose(session.estimate(), trace.estimates[step], rtol=1e-6)


def test_best_is_bayes_rule(search):
    session, log_mass = answered(search, [2, None, 0]), np.zeros(len(ITEMS))
    for answer in session.answers:
        points = ITEMS[answer["options"]].astype(float)
        squares = np.square(ITEMS[:, None] - points).sum(2)
        gaps = np.linalg.norm(points[:, None] - points, axis=2) + np.eye(4)
        weights = log_ndtr((squares[:, None] - squares[..., None]) / (2 * gaps * SIGMA)).sum(2)
        if answer["position"] >= 0:
            log_mass += weights[:, answer["position"]] - logsumexp(weights, 1)
        log_mass[answer["options"]] = -np.inf
    ids, probabilities = zip(*session.best(100), strict=True)
    assert len(ids) == len(ITEMS) - 12
    assert list(ids[:3]) == np.argsort(-log_mass)[:3].tolist() == [i for i, _ in session.best(3)]
    np.testing.assert_allclose(probabilities, np.exp(log_mass - logsumexp(log_mass))[[*ids]], 1e-3)


@pytest.mark.parametrize("own", [False, True])
def test_undo_goes_back_through_every_state(search, own):
    session, before = cs.Session(HALVING if own else search), []
    for step in range(7):
        before.append((session.ask(), session.estimate().tolist(), session.answers))
        (session.finish if step == 6 else session.tell)(step % 2)
    while before:
        session.undo()
        assert (session.ask(), session.estimate().tolist(), session.answers) == before.pop()
    with pytest.raises(ValueError, match="no answer to undo"):
        session.undo()


@pytest.mark.parametrize("own", [False, True])
def test_it_is_restored_from_its_seed_and_answers(search, own):
    search = HALVING if own else search
    session = answered(search, [1, -1, 0], seed=3)
    for copy in (
        cs.Session(search, session.seed, answers=session.answers),
        cs.Session.from_json(search, session.to_json()),
    ):
        assert (copy.ask(), copy.estimate().tolist()) == (session.ask(), [*session.estimate()])
    target = session.ask()[1]
    session.finish(1)
    assert cs.Session.from_json(search, session.to_json()).target == target


def test_old_answers_keep_their_meaning_where_other_questions_would_be_asked(search):
    saved = """{"format": "compsearch-session", "version": 1, "seed": 4, "labelled": true,
      "answers": [
        {"options": ["item 0", "item 1", "item 2", "item 3"], "position": 2, "found": false},
        {"options": ["item 9", "item 8"], "position": 1, "found": true}]}"""
    session, key = cs.Session.from_json(search, saved, ids=NAMES), jax.random.key(0)
    assert json.loads(session.to_json()) == json.loads(saved) | {"version": 2}
    assert session.target == "item 8"
    state = search.tell(key, search.init(key), cs.Query(jnp.arange(4), ITEMS[:4]), 2)
    np.testing.assert_allclose(session.estimate(), search.estimate(state), rtol=1e-6)
    with pytest.raises(ValueError, match="use the same search and seed"):
        cs.Session(HALVING, seed=1, answers=answered(HALVING, [0]).answers)


def test_judgments_are_anchored_at_the_target(search):
    session = answered(search, [3, None, 1], ids=NAMES)
    first, _, third = (answer["options"] for answer in session.answers)
    with pytest.raises(ValueError, match="finish the search, or pass target="):
        session.judgments()
    assert len(session.judgments(target=third[0])) == 1
    session.finish(0)
    judgments = session.judgments()
    rows = judgments.ids[judgments.positions].tolist()
    assert [(row[:2], set(row[1:])) for row in rows] == [
        ([session.target, first[3]], set(first)),
        ([session.target, third[1]], set(third)),
    ]
    assert judgments.kind == "choice"


def test_every_item_is_shown_once_and_nothing_compiles_meanwhile(search, compilations):
    answered(search, [0]).ask()
    compilations.clear()
    session, shown = cs.Session(search.replace(model=cs.Probit(0.3)), seed=9), []
    while options := session.ask():
        shown += options
        session.tell(len(options) - 1)
    with pytest.raises(ValueError, match="every item has been shown"):
        session.tell(0)
    assert (sorted(shown), session.best()) == ([*range(len(ITEMS))], [])
    restored = cs.Session.from_json(search, session.to_json())
    restored.undo()
    assert restored.ask() == shown[-2:]
    assert [one for one in compilations if "log_scores" not in one["fun_name"]] == []


@pytest.mark.parametrize(
    ("method", "argument", "cause"),
    [
        ("tell", 4, "position must be from -1 to 3, got 4"),
        ("tell", -2, "position must be from -1 to 3"),
        ("tell", 1.0, "position must be a whole number"),
        ("finish", -1, "position must be from 0 to 3"),
        ("best", 0, "k must be from 1"),
        ("judgments", 99, "no item has the id 99"),
    ],
)
def test_a_wrong_call_changes_nothing(search, method, argument, cause):
    session = answered(search, [0])
    before = session.ask(), session.answers
    with pytest.raises(ValueError, match=cause):
        getattr(session, method)(argument)
    assert (session.ask(), session.answers) == before


def test_a_finished_search_takes_no_answer(search):
    (session := cs.Session(search)).finish(2)
    for call in session.ask, lambda: session.tell(0), lambda: session.finish(0):
        with pytest.raises(ValueError, match="has finished"):
            call()


def answer(options, position=0, found=False):
    return {"options": options, "position": position, "found": found}


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ({"format": "other"}, "no saved session"),
        ({"version": 3}, "format version is 3"),
        ({"allowed": []}, "allowed in the saved session must list"),
        ({"allowed": [3, 30]}, "no item has the id 30"),
        ({"allowed": [1, 2], "question": [2, 3]}, "items that are allowed"),
        ({"labelled": True}, "pass ids="),
        ({"seed": -1}, "seed must be from 0"),
        ({"answers": [0, 1]}, "needs options, position and found"),
        ({"answers": [answer([1, 1])]}, "must be distinct"),
        ({"answers": [answer([1, 30])]}, "no item has the id 30"),
        ({"answers": [answer([1, 2], 2)]}, "position must be from -1 to 1"),
        ({"answers": [answer([1, 2], 0, True), answer([3, 4])]}, "after the one that finished"),
    ],
)
def test_a_damaged_save_is_refused(search, saved, cause):
    with pytest.raises(ValueError, match=cause):
        cs.Session.from_json(search, json.dumps(json.loads(cs.Session(search).to_json()) | saved))


def test_what_a_session_cannot_do_is_named(search):
    with pytest.raises(ValueError, match="FreeGaussSearch has no `items`"):
        cs.Session(cs.FreeGaussSearch(2, cs.Probit(0.1)))
    with pytest.raises(ValueError, match="not its class"):
        cs.Session(cs.GaussSearch)
    with pytest.raises(ValueError, match="2 ids for 30 items"):
        cs.Session(search, ids=["a", "b"])
    with pytest.raises(ValueError, match="best needs the method log_scores"):
        cs.Session(HALVING).best()
