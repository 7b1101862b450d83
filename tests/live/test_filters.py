import json

import numpy as np
import pytest
from marks import slow_except
from reference import uniform_items

import compsearch_jax as cs

ITEMS, MODEL = uniform_items(30, 3), cs.Probit(0.15)
ROWS = np.arange(len(ITEMS))
EVEN, LOW = ROWS % 2 == 0, ROWS < 21
SEARCHES = {
    "greedy": lambda: cs.GreedySearch(ITEMS, MODEL, options=4),
    "gamma-ckl": lambda: cs.GammaCKLSearch(ITEMS, MODEL, options=4),
    "random": lambda: cs.RandomSearch(ITEMS, MODEL, options=4),
    "robust": lambda: cs.RobustSearch(ITEMS),
    "gauss": lambda: cs.GaussSearch(ITEMS, MODEL, options=4),
    "gauss, with a prior": lambda: cs.GaussSearch(ITEMS, MODEL, options=4, prior=ROWS % 3),
}


@pytest.fixture(scope="module")
def search():
    return SEARCHES["gamma-ckl"]()


def without(*rows):
    return ~np.isin(ROWS, rows)


def page_through(session):
    shown = []
    while options := session.ask():
        shown += options
        session.tell(0)
    return shown


@pytest.mark.parametrize("name", slow_except(SEARCHES, "gamma-ckl", "gauss"))
def test_just_the_allowed_items_are_shown_and_a_filter_compiles_nothing(name, compilations):
    session = cs.Session(SEARCHES[name]())
    first = session.ask()
    session.tell(1)
    before = dict(session.best(30))
    compilations.clear()

    session.restrict(EVEN)
    kept = {row: share for row, share in before.items() if EVEN[row]}
    total = sum(kept.values())
    assert dict(session.best(30)) == pytest.approx({r: p / total for r, p in kept.items()}, 1e-4)
    assert sorted(page_through(session)) == sorted({*ROWS[EVEN]} - {*first})
    assert session.best() == []
    session.restrict(LOW)
    assert sorted(page_through(session)) == sorted({*ROWS[LOW & ~EVEN]} - {*first})
    session.restrict(None)
    assert sorted(page_through(session)) == sorted({*ROWS[~LOW & ~EVEN]} - {*first})
    assert compilations == []


def test_a_widened_search_has_learnt_from_the_answers_given_while_it_was_narrow(search):
    session = cs.Session(search, allowed=EVEN)
    for position in 2, 0:
        assert EVEN[session.ask()].all()
        session.tell(position)
    session.restrict(None)
    plain = cs.Session(search, answers=session.answers)
    assert (session.best(30), session.ask()) == (plain.best(30), plain.ask())
    assert session.to_json() == plain.to_json()
    assert json.loads(session.to_json())["version"] == 2


def test_gauss_starts_from_the_allowed_items_whenever_the_filter_comes():
    search = SEARCHES["gauss"]()
    session = cs.Session(search, allowed=LOW)
    np.testing.assert_allclose(session.estimate(), ITEMS[LOW].mean(0), atol=1e-6)
    for position in 1, 3:
        session.tell(position)
    late = cs.Session(search, answers=session.answers)
    unfiltered = late.estimate().tolist()
    late.restrict(LOW)
    assert late.estimate().tolist() == session.estimate().tolist() != unfiltered
    late.restrict(ROWS >= 28)  # Fewer items than dimensions.
    assert sorted(late.ask()) == [28, 29]
    late.restrict(None)
    assert late.estimate().tolist() == unfiltered


def test_the_open_question_stays_unless_it_is_barred_or_short(search):
    session = cs.Session(search, allowed=EVEN)
    asked = session.ask()
    session.restrict(None)
    assert session.ask() == asked != cs.Session(search).ask()
    session.restrict(without(asked[1]))
    assert asked[1] not in session.ask()
    session.restrict(ROWS == 7)
    assert (session.ask(), session.best()) == ([7], [(7, 1.0)])
    session.restrict(LOW)
    assert len(session.ask()) == 4


def test_undo_keeps_the_filter(search):
    session = cs.Session(search)
    for _ in range(6):  # More than the states that are kept.
        session.tell(0)
    asked = [answer["options"] for answer in session.answers]
    session.restrict(without(asked[0][2]))
    for options in asked[:0:-1]:
        session.undo()
        assert session.ask() == options
    session.undo()
    assert len(session.ask()) == 4
    assert asked[0][2] not in [*session.ask(), *dict(session.best(30))]


@pytest.mark.parametrize("later", [LOW | EVEN, None])
def test_the_filter_and_the_open_question_are_saved(search, later):
    names = [f"item {row}" for row in ROWS]
    session = cs.Session(search, seed=2, ids=names, allowed=EVEN)
    session.tell(3)
    session.ask()
    session.restrict(later)
    text = session.to_json()
    assert "question" in json.loads(text)
    copy = cs.Session.from_json(search, text, ids=names)
    np.testing.assert_array_equal(copy.allowed, later)
    assert (copy.to_json(), copy.best(30)) == (text, session.best(30))
    assert page_through(copy) == page_through(session)


def test_a_saved_filter_follows_its_ids_into_another_order(search):
    saved = """{"format": "compsearch-session", "version": 2, "seed": 0, "labelled": true,
      "answers": [], "allowed": [100, 101, 102]}"""
    session = cs.Session.from_json(search, saved, ids=129 - ROWS)
    assert sorted(session.ask()) == [100, 101, 102]
    assert np.flatnonzero(session.allowed).tolist() == [27, 28, 29]


def test_the_session_keeps_its_own_copy_of_the_mask(search):
    session = cs.Session(search, allowed=(mask := ROWS < 2))
    mask[:] = True
    assert sorted(session.ask()) == [0, 1]
    with pytest.raises(ValueError, match="read-only"):
        session.allowed[5] = True


@pytest.mark.parametrize(
    ("allowed", "cause"),
    [
        (ROWS < 0, "excludes every item"),
        (EVEN[1:], r"each of the 30 items, got bool of shape \(29,\)"),
        (ROWS, "np.isin"),
    ],
)
def test_a_wrong_filter_changes_nothing(search, allowed, cause):
    session = cs.Session(search, allowed=LOW)
    before = session.ask(), session.to_json()
    with pytest.raises(ValueError, match=cause):
        session.restrict(allowed)
    assert (session.ask(), session.to_json()) == before


def test_a_strategy_with_questions_of_its_own_takes_no_filter():
    class Backwards(cs.RandomSearch):
        def ask(self, key, state):
            return self._catalogue.query(super().ask(key, state).ids[::-1])

    with pytest.raises(ValueError, match="Backwards takes no filter"):
        cs.Session(Backwards(ITEMS, MODEL), allowed=EVEN)
