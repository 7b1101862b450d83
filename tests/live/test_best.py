"""The probabilities that a session gives for a `GaussSearch`."""

import numpy as np
import pytest
from marks import slow_except
from reference import uniform_items
from scipy import stats
from scipy.special import log_ndtr, softmax

import compsearch_jax as cs
from compsearch_jax.live import session_steps as steps

ITEMS, SIGMA = uniform_items(30, 3), 0.15
STD = np.random.default_rng(1).uniform(0, 0.3, ITEMS.shape)
MEAN, COV = np.full(3, 0.3), np.diag([0.1, 0.2, 0.05])
CASES = {
    "plain": {"options": 4},
    "pairs that repeat": {"repeat": True, "rule_out_shown": False, "lapse": 0.2},
    "uncertain items": {"options": 4, "item_std": STD, "lapse": 0.1, "prior": np.arange(1, 31)},
    "a Gaussian prior": {"prior": "gaussian", "item_std": STD},
}


def bayes(answers, lapse=0, prior=None, item_std=0 * STD, rule_out_shown=True, **_):
    mass = np.ones(len(ITEMS)) if prior is None else np.array(prior, float)
    items = ITEMS.astype(float)
    for answer in answers:
        options = answer["options"]
        weights = np.zeros((len(options), len(items)))
        for place, one in enumerate(options):
            for other in {*options} - {one}:
                w = (items[one] - items[other]) / np.linalg.norm(items[one] - items[other])
                margins = (items - (items[one] + items[other]) / 2) @ w
                variances = (item_std**2 + item_std[one] ** 2 + item_std[other] ** 2) @ w**2
                weights[place] += log_ndtr(margins / np.sqrt(SIGMA**2 + variances))
        if answer["position"] >= 0:
            mass *= (1 - lapse) * softmax(weights, 0)[answer["position"]] + lapse / len(options)
        if rule_out_shown:
            mass[options] = 0
    return pytest.approx({row: p for row, p in enumerate(mass / mass.sum()) if p}, 2e-3, 1e-9)


@pytest.mark.parametrize("name", slow_except(CASES, "plain", "uncertain items"))
def test_best_is_bayes_rule_through_undo_and_a_short_screen(name):
    given, case = dict(CASES[name]), dict(CASES[name])
    if name == "a Gaussian prior":
        given["prior"] = cs.Gaussian.from_moments(MEAN, COV)
        case["prior"] = stats.multivariate_normal(MEAN, COV).pdf(ITEMS)
    search = cs.GaussSearch(ITEMS, cs.Probit(SIGMA, lapse=given.pop("lapse", None)), **given)
    short = {"options": [4, 9, 20][: search.options], "position": 1, "found": False}
    session = cs.Session(search, answers=[short])
    for position in 1, None, 0:
        assert dict(session.best(30)) == bayes(session.answers, **case)
        session.tell(position)
    session.best()
    session.undo()
    session.tell(1)
    assert dict(session.best(30)) == bayes(session.answers, **case)


def test_each_answer_is_weighed_once_and_only_when_asked(monkeypatch):
    weighed, weigh = [], steps.weigh
    monkeypatch.setattr(steps, "weigh", lambda *given: weighed.append(given) or weigh(*given))
    session = cs.Session(cs.GaussSearch(ITEMS, cs.Probit(SIGMA), options=4))
    for answers in 2, 4:
        session.tell(0)
        session.tell(1)
        assert len(weighed) == answers - 2
        assert session.best(3) == session.best(5)[:3]
        assert len(weighed) == answers
