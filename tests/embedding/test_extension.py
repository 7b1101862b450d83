"""New items in a fit whose old points stay."""

import functools

import jax
import numpy as np
import pytest
from judged import answers, planted, questions, row_log_prob
from marks import slow
from reference import pair_log_prob
from scipy import optimize, special

import compsearch_jax as cs

KEY, PERSON, OLD = jax.random.key(0), cs.Probit(0.4), 30
POINTS = np.random.default_rng(0).normal(size=(OLD + 5, 2))
KNOWN = cs.Embedding(ids=np.arange(OLD), points=POINTS[:OLD].astype("f"), model=cs.STE())


def about_new_items(rows, old=OLD):
    return rows[(rows >= old).sum(1) == 1]


NEW_ROWS = about_new_items(answers(np.random.default_rng(1), POINTS, 800, PERSON))
OLD_ROWS = answers(np.random.default_rng(2), POINTS[:OLD], 2000, PERSON)


@functools.cache
def fitted(method):
    return cs.embed(KEY, OLD_ROWS, 2, method=method)


def test_a_new_point_is_the_mode_that_scipy_finds():
    rows = NEW_ROWS[NEW_ROWS.max(1) == OLD]
    mean, precision = POINTS[:OLD].mean(0), np.linalg.inv(np.cov(POINTS[:OLD].T))

    def loss(point):
        log_probs = pair_log_prob(cs.STE(), *np.vstack([POINTS[:OLD], point])[rows.T])
        return (point - mean) @ precision @ (point - mean) / 2 - log_probs.sum()

    wider = KNOWN.extend(KEY, rows)
    assert wider.points[OLD] == pytest.approx(optimize.minimize(loss, POINTS[OLD]).x, abs=0.01)
    assert wider.points[:OLD].tobytes() == KNOWN.points.tobytes()


@pytest.mark.parametrize(
    ("kind", "width"),
    [("odd-one-out", 3), slow("most-central", 3), slow("choice", 4), slow("ranking", 4)],
)
def test_every_kind_places_named_items(kind, width):
    rng, rows = np.random.default_rng(3), []
    for row in about_new_items(questions(rng, len(POINTS), 1500, width)):
        orders = [np.roll(row, turn) for turn in range(3)]
        if width > 3:
            orders = [np.r_[row[0], np.roll(row[1:], turn)] for turn in range(3)]
        odds = special.softmax([row_log_prob(cs.STE(), kind, POINTS[one], 1) for one in orders])
        rows.append(orders[rng.choice(3, p=odds)])
    names = np.array([f"w{number}" for number in range(len(POINTS))], "T")
    fit = cs.Embedding(ids=names[:OLD], points=KNOWN.points, model=cs.STE())
    more = {"ranked": 1} if kind == "ranking" else {}
    wider = fit.extend(KEY, cs.Judgments(names[np.array(rows)], kind=kind, **more))
    assert wider.ids.tolist() == names.tolist()
    assert np.linalg.norm(wider.points - POINTS, axis=1).max() < 0.5


@pytest.mark.parametrize("method", ["mle", slow("variational"), slow("posterior")])
def test_a_fit_keeps_all_that_it_had(tmp_path, method):
    fit = fitted(method)
    cs.save(tmp_path / "e.npz", fit.extend(KEY, NEW_ROWS))
    wider = cs.load(tmp_path / "e.npz")
    assert wider.log_prob([[0, 1, 2]]) == pytest.approx(fit.log_prob([[0, 1, 2]]), abs=0.02)
    for name in "points", "std", "draws":
        if getattr(fit, name) is not None:
            np.testing.assert_array_equal(getattr(wider, name)[..., :OLD, :], getattr(fit, name))
    held = about_new_items(answers(np.random.default_rng(4), POINTS, 10_000, PERSON))
    refit = cs.embed(KEY, np.vstack([OLD_ROWS, NEW_ROWS]), 2)
    assert wider.score(held).accuracy > refit.score(held).accuracy - 0.02
    with pytest.raises(ValueError, match="trained on these rows"):
        cs.evaluate(NEW_ROWS, {"wider": wider})


def test_a_start_without_its_rows_is_refused():
    for start in fitted("mle"), KNOWN:
        with pytest.raises(ValueError, match=r"fit\.extend"):
            cs.embed(KEY, NEW_ROWS, start=start)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [(planted(0)[1], "no new item"), ([[0, 1, 40], [41, 42, 43]], "connects 3 of the 4 new items")],
)
def test_rows_that_place_nothing_are_refused(rows, cause):
    with pytest.raises(ValueError, match=cause):
        KNOWN.extend(KEY, rows)
