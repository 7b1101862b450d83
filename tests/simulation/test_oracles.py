"""People with a state, and answers that are more than a position."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import uniform_items
from scipy import stats

import compsearch_jax as cs
from compsearch_jax.models.oracles import ask_once

KEY, MODEL = jax.random.key(0), cs.Probit(0.05)
ITEMS = uniform_items(60, 2)
SEARCH = cs.GaussSearch(ITEMS, MODEL)


def nearest(target, query):
    return jnp.square(query.points - target[None]).sum(1).argmin()


class Timed(NamedTuple):
    """Always right, and counts the questions."""

    def init(self, key, target):
        return target, jnp.float32(0)

    def answer(self, key, state, query):
        target, asked = state
        return {"asked": asked + 1, "choice": nearest(target, query)}, (target, asked + 1)


class Fickle(NamedTuple):
    """After the first answer, wants the point `later`."""

    later: jax.Array

    def init(self, key, target):
        return target

    def answer(self, key, state, query):
        return nearest(state, query), self.later

    def target(self, state):
        return state


class InTurn(NamedTuple):
    """Shows the items two by two, and estimates what the answers' `asked` add up to."""

    items: jax.Array
    repeats: int = 1

    def init(self, key, budget=None):
        return jnp.int32(0), jnp.zeros(2)

    def ask(self, key, state):
        ids = 2 * state[0] + jnp.arange(2, dtype=jnp.int32)
        return cs.Query(ids, self.items[ids], repeats=self.repeats)

    def tell(self, key, state, query, answer):
        heard = answer["asked"] if isinstance(answer, dict) else answer.astype(jnp.float32)
        return state[0] + 1, state[1] + heard

    def estimate(self, state):
        return state[1]


IN_TURN = InTurn(jnp.asarray(ITEMS, jnp.float32))


@pytest.mark.slow
def test_a_model_gives_the_same_searches_through_its_oracles_methods():
    class Forwarding(NamedTuple):
        model: cs.Probit

        def init(self, key, target):
            return self.model.init(key, target)

        def answer(self, key, state, query):
            return self.model.answer(key, state, query)

    plain, same = (
        cs.simulate(KEY, SEARCH, searches=500, oracle=o) for o in (MODEL, Forwarding(MODEL))
    )
    assert (plain.queries != same.queries).mean() <= 0.01  # Its items are not centred.


def test_the_state_and_the_whole_answer_reach_tell_and_the_trace():
    trace = cs.rollout(KEY, IN_TURN, 7, budget=6, oracle=Timed())
    assert (int(trace.queries), trace.estimates[-1, 0]) == (4, 1 + 2 + 3 + 4)
    assert trace.answers["asked"].tolist() == [1, 2, 3, 4, 0, 0]
    expected = np.square(ITEMS[:8] - ITEMS[7]).sum(1).reshape(4, 2).argmin(1)
    assert trace.choices.tolist() == [*expected, -1, -1]


def test_each_search_of_a_lane_begins_with_a_new_person():
    result = cs.simulate(KEY, IN_TURN, searches=300, oracle=Timed(), lanes=4, record=True)
    np.testing.assert_array_equal(result.queries, result.targets // 2 + 1)
    totals = result.queries * (result.queries + 1) / 2
    np.testing.assert_array_equal(result.traces.estimates[:, -1, 0], totals)


def test_a_built_in_strategy_reads_the_position_of_any_answer():
    state = SEARCH.init(KEY)
    query = SEARCH.ask(KEY, state)
    for answer in {"seconds": 0.3, "choice": 1}, (0.3, 1), {"confident": False, "pick": 1}:
        jax.tree.map(
            np.testing.assert_array_equal, *(SEARCH.tell(KEY, state, query, a) for a in (1, answer))
        )
    for answer in {"seconds": 0.3}, {"confidence": 1, "pick": 0}:
        with pytest.raises(ValueError, match="must hold the position"):
            SEARCH.tell(KEY, state, query, answer)


def test_a_moved_target_is_the_one_to_find_and_to_measure_against():
    person = Fickle(IN_TURN.items[41])
    result = cs.simulate(KEY, IN_TURN, targets=[1, 7, 59], oracle=person, record="answers")
    assert (result.queries.tolist(), result.targets.tolist()) == ([1, 21, 21], [1, 7, 59])
    with pytest.raises(ValueError, match="one known item"):
        cs.embed(KEY, result)
    result = cs.simulate(
        KEY, IN_TURN, targets=[1, 7], oracle=person, stop="budget", budget=3, record=True
    )
    expected = np.square(result.traces.estimates[:, -1] - ITEMS[41]).sum(1)
    np.testing.assert_allclose(result.squared_error, expected, 1e-5)


def test_a_repeated_question_is_put_to_the_person_each_time():
    first = np.square(ITEMS[:2] - ITEMS[9]).sum(1).argmin()
    person = Fickle(IN_TURN.items[1 - first])
    trace = cs.rollout(KEY, IN_TURN._replace(repeats=5), 9, 5, oracle=person, stop="budget")
    assert (trace.estimates[0, first], trace.estimates[0, 1 - first]) == (1, 4)


@pytest.mark.parametrize("answer", [2, -3, (0, jnp.nan)], ids=str)
def test_an_answer_that_is_not_valid_breaks_the_search_down(answer):
    class Fixed(NamedTuple):
        def init(self, key, target):
            return ()

        def answer(self, key, state, query):
            return answer, state

    class Deaf(InTurn):
        def tell(self, key, state, query, answer):
            return state

    assert (
        cs.rollout(KEY, Deaf(IN_TURN.items), 9, 3, oracle=Fixed()).status == cs.Status.BROKEN_DOWN
    )


def test_an_empty_place_counts_as_the_first_option():
    query = cs.Query(jnp.array([5, 6, -1]), IN_TURN.items[jnp.array([5, 6, -1])])
    last = faulty(answer=lambda s, k, state, q: ({"choice": 2, "saw": q.points[2]}, state))
    answer, position, _ = ask_once(last, KEY, jnp.zeros(2), query)
    assert (position, answer["choice"], *answer["saw"]) == (0, 0, *IN_TURN.items[5])


def test_an_unsure_person_cannot_tell_just_within_the_margin():
    result = cs.simulate(KEY, SEARCH, searches=300, oracle="probit:0.05:unsure=0.3", record=True)
    ids, choices = result.traces.ids, result.traces.choices
    answered = (ids >= 0).all(2) & (ids != result.targets[:, None, None]).all(2)
    distances = np.sort(np.linalg.norm(ITEMS[ids] - ITEMS[result.targets, None, None], axis=3))
    is_close = distances[..., 0] > 0.7 * distances[..., 1]
    np.testing.assert_array_equal((choices == -1)[answered], is_close[answered])
    assert (result.found.all(), 0.1 < is_close[answered].mean() < 0.9) == (True, True)


def walks(person, steps):
    query = cs.Query(jnp.arange(2), IN_TURN.items[:2])

    def walk(key):
        def turn(state, key):
            return person.answer(key, state, query)[1], None

        first = person.init(key, jnp.full(2, 0.5))
        return person.target(jax.lax.scan(turn, first, jax.random.split(key, steps))[0])

    return np.asarray(jax.vmap(walk)(jax.random.split(KEY, 2000))).ravel()


def test_a_target_drifts_as_a_random_walk_and_fills_a_box_evenly():
    free = walks(cs.DriftingOracle(MODEL, 0.3), 16)
    assert stats.kstest(free, stats.norm(0.5, 0.3 * 4).cdf).pvalue > 1e-3
    held = walks(cs.DriftingOracle(MODEL, 0.7, box=[[0, 0], [1, 1]]), 16)
    assert stats.kstest(held, stats.uniform().cdf).pvalue > 1e-3


@pytest.mark.slow
def test_a_drifting_run_streams_and_resumes_and_knows_its_oracle(tmp_path):
    search = cs.FreeGaussSearch(2, MODEL)
    how = {"oracle": "probit:0.05:drift=3", "budget": 5, "checkpoint": tmp_path}
    cs.stream(KEY, search, searches=200, **how)
    longer = cs.stream(KEY, search, searches=250, **how)
    whole = cs.simulate(KEY, search, searches=250, **how | {"checkpoint": None})
    assert longer.mean_squared_error == pytest.approx(whole.mean_squared_error, 1e-4)
    assert whole.mean_squared_error < 1  # Outside the strategy's box it would be about 90.
    with pytest.raises(ValueError, match=r"oracle\.step was 3\.0, and is now 2\.0"):
        cs.stream(KEY, search, searches=250, **how | {"oracle": "probit:0.05:drift=2"})


def faulty(**methods):
    usual = {"init": lambda self, key, target: target}
    usual["answer"] = lambda self, key, state, query: (nearest(state, query), state)
    return type("Mine", (), usual | methods)()


FAULTS = {
    "must return two things": {"answer": lambda s, k, state, q: nearest(state, q)},
    "must keep its shapes": {"answer": lambda s, k, state, q: (0, state[:1])},
    "cannot run under jit": {"answer": lambda s, k, state, q: (int(nearest(state, q)), state)},
    "no item's id": {"answer": lambda s, k, state, q: (q.ids[nearest(state, q)], state)},
    "prefers the farther": {"answer": lambda s, k, state, q: (1 - nearest(state, q), state)},
    "NaN in its answer": {"answer": lambda s, k, state, q: ((0, jnp.log(-state[0])), state)},
    "NaN in its state": {"answer": lambda s, k, state, q: (0, state * jnp.nan)},
    "different answers": {"answer": lambda s, k, state, q: ((0, next(DRAWS)), state)},
    "must begin at the target": {"target": lambda s, state: state + 1},
    r"Mine\.init raised TypeError": {"init": lambda s, key: 0},
    "methods init and answer": {"answer": None},
}
DRAWS = iter(np.arange(1000.0))


@pytest.mark.parametrize("cause", FAULTS)
def test_check_oracle_names_a_fault(cause):
    with pytest.raises(ValueError, match=cause):
        cs.check_oracle(faulty(**FAULTS[cause]), items=ITEMS)


def test_check_oracle_passes_sound_people():
    for person in Timed(), Fickle(jnp.zeros(5)), "ckl:unsure=0.1:drift=0.1":
        assert cs.check_oracle(person) is None


def test_check_oracle_finds_a_person_who_sees_only_two_of_four_options():
    person = faulty(answer=lambda s, k, state, q: (nearest(state, q) % 2, state))
    with pytest.raises(ValueError, match="never picks the position 2 of 4"):
        cs.check_oracle(person, items=ITEMS, options=4)
