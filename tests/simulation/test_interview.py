import signal
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from reference import uniform_items
from scipy import stats

import compsearch_jax as cs
from compsearch_jax.files.overwriting import may_hold_answers

KEY, SIGMA = jax.random.key(0), 0.08
ITEMS = uniform_items(60, 2)
SEARCH = cs.GaussSearch(ITEMS, cs.Probit(SIGMA))
TARGETS = np.arange(40)


class Careful:
    """Person i looks for item i without mistakes. `calls` keeps what was asked."""

    def __init__(self, spoil=lambda round, positions: positions):
        self.calls, self.spoil = [], spoil

    def __call__(self, searches, ids):
        self.calls.append([(search, *row) for search, row in zip(searches, ids, strict=True)])
        positions = np.square(ITEMS[ids] - ITEMS[searches, None]).sum(2).argmin(1)
        return self.spoil(len(self.calls), positions)


def run(respond, **how):
    return cs.interview(KEY, SEARCH, respond, **{"targets": TARGETS, "progress": False} | how)


def test_each_question_is_asked_once_and_is_that_of_simulate(capsys):
    result = run(person := Careful(), progress=True)
    expected = cs.simulate(KEY, SEARCH, targets=TARGETS, oracle="probit:0", budget=20, record=True)
    for name in "queries", "status", "ids", "choices":
        np.testing.assert_array_equal(getattr(result.traces, name), getattr(expected.traces, name))
    np.testing.assert_allclose(result.traces.estimates, expected.traces.estimates, atol=1e-5)
    asked = [question for call in person.calls for question in call]
    assert len(asked) == len(set(asked)) == (result.queries - 1).sum()
    assert len(person.calls) == result.queries.max() - 1
    assert capsys.readouterr().err.endswith(f"interview: {len(asked)} answers; done\n")

    rows = result.judgments.ids[result.judgments.positions]
    near, far = (np.linalg.norm(ITEMS[rows[:, i]] - ITEMS[rows[:, 0]], axis=1) for i in (1, 2))
    assert (len(rows), (near < far).all()) == (len(asked), True)


@pytest.mark.slow
def test_noisy_answers_cost_what_simulate_says_and_can_be_embedded():
    rng = np.random.default_rng(0)
    targets = rng.integers(60, size=3000)

    def respond(searches, ids):
        one, other = ITEMS[ids.T]
        lead = ((ITEMS[targets[searches]] - (one + other) / 2) * (one - other)).sum(1)
        first = stats.norm.cdf(lead / np.linalg.norm(one - other, axis=1) / SIGMA)
        return rng.random(len(ids)) > first

    result = run(respond, targets=targets, budget=40)
    gap = result.compare(cs.simulate(KEY, SEARCH, targets=targets, budget=40))
    assert abs(gap.mean) < 4 * gap.stderr
    fit = cs.embed(KEY, result, dim=2)
    assert stats.pearsonr(*(np.linalg.norm(x - x[0], axis=1) for x in (fit.points, ITEMS)))[0] > 0.9


def test_an_exception_repeats_only_its_round_and_a_larger_budget_goes_on(tmp_path):
    def fail_in_the_third(round, positions):
        if round == 3:
            raise TimeoutError
        return positions

    expected = run(whole := Careful())
    with pytest.raises(TimeoutError):
        run(Careful(fail_in_the_third), checkpoint=tmp_path)
    run(second := Careful(), checkpoint=tmp_path, budget=4)
    result = run(third := Careful(), checkpoint=tmp_path)
    assert (second.calls, third.calls) == (whole.calls[2:4], whole.calls[4:])
    np.testing.assert_array_equal(result.traces.ids, expected.traces.ids)
    assert run(pytest.fail, checkpoint=tmp_path).mean_queries == expected.mean_queries
    with pytest.raises(ValueError, match="other targets"):
        run(pytest.fail, checkpoint=tmp_path, targets=TARGETS + 1)
    (tmp_path / "checkpoint.npz").unlink()
    with pytest.raises(ValueError, match="has answers, but no record"):
        run(pytest.fail, checkpoint=tmp_path)


@pytest.mark.parametrize("junk", [2, None, "left", 0.5, np.nan])
def test_one_bad_answer_costs_only_itself(tmp_path, junk):
    first = Careful(lambda _, positions: [*positions[:-1], junk])
    with pytest.raises(ValueError, match=f"in round 1, respond gave {junk!r} for search 39"):
        run(first, checkpoint=tmp_path)
    run(second := Careful(), checkpoint=tmp_path)
    assert second.calls[0] == first.calls[0][-1:]


@pytest.mark.parametrize(
    "shape", [lambda x: x[:, None], lambda x: {"choice": x}, np.ma.masked_all_like]
)
def test_a_reply_of_another_form_is_kept_as_it_came(tmp_path, shape):
    with pytest.raises(ValueError, match="in round 2") as raised:
        run(Careful(lambda round, x: shape(x) if round == 2 else x), checkpoint=tmp_path)
    assert (tmp_path / "reply-000002-1.txt").read_text() == ascii(raised.value.reply)
    assert "0 of the round's" in raised.value.__notes__[1]
    assert raised.value.result.traces.choices.shape == (40, 1)


def test_answers_go_by_their_searches_numbers_and_are_never_lost_to_a_file(tmp_path):
    def shuffled(searches, ids, points=ITEMS):
        assert points is ITEMS
        return pd.Series(Careful()(searches, ids), searches).sample(frac=1, random_state=0)

    result = run(shuffled)
    np.testing.assert_array_equal(result.traces.ids, run(Careful()).traces.ids)
    with pytest.raises(ValueError, match="would lose the interview's answers"):
        cs.save(tmp_path / "run.csv", result)
    cs.save(tmp_path / "run.npz", result)
    assert len(cs.load(tmp_path / "run.npz")[0].judgments) == len(result.judgments)
    assert may_hold_answers(tmp_path / "run.npz")


def test_a_strategy_that_needs_more_than_a_position_is_refused_before_any_question():
    class Listening(cs.RandomSearch):
        def tell(self, key, state, query, answer):
            return answer["seconds"]

    with pytest.raises(ValueError, match=r"Listening\.tell raised .* an answer is a position"):
        cs.interview(KEY, Listening(ITEMS, cs.CKL()), pytest.fail, searches=2)


def test_free_points_and_repeated_questions_are_asked_too():
    ideal, rounds = np.random.default_rng(0).uniform(0.1, 0.9, (5, 2)), []

    def respond(searches, ids, points):
        rounds.append(ids)
        return np.square(points - ideal[searches, None]).sum(2).argmin(1)

    free = cs.FreeGaussSearch(2, cs.Probit(0.01))
    with pytest.raises(ValueError, match="needs an argument called points"):
        cs.interview(KEY, free, Careful(), searches=5)
    result = cs.interview(KEY, free, respond, targets=ideal, progress=False)
    assert (result.squared_error.max() < 0.01, set(result.queries)) == (True, {20})

    rounds.clear()
    voting = cs.ActRankSearch(ITEMS, votes=3)
    result = cs.interview(KEY, voting, respond, searches=5, budget=5, progress=False)
    assert [np.array_equal(ids, rounds[0]) for ids in rounds] == [True] * 3 + [False] * 2
    assert (set(result.queries), result.traces.choices.shape) == ({5}, (5, 2))


PROGRAM = """
import os, signal, sys, jax, numpy as np, compsearch_jax as cs
items, calls = np.random.default_rng(0).random((60, 2)), []
def respond(searches, ids):
    calls.append(print(ids.tolist(), flush=True))
    if len(calls) == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)
    return searches % 2
search = cs.RandomSearch(items, cs.CKL())
cs.interview(jax.random.key(0), search, respond, searches=4, budget=5, checkpoint="state")
"""


@pytest.mark.slow
def test_a_kill_repeats_only_the_round_under_way(tmp_path):
    killed, again = (
        subprocess.run([sys.executable, "-c", PROGRAM, at], cwd=tmp_path, capture_output=True)
        for at in "30"
    )
    assert (killed.returncode, again.returncode) == (-signal.SIGKILL, 0)
    first, second = killed.stdout.splitlines(), again.stdout.splitlines()
    assert (len(first), len(second), second[0], len({*first, *second})) == (3, 3, first[2], 5)
