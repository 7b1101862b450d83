import json
import warnings
from pathlib import Path

import jax
import made_up
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import compsearch_jax as cs
from compsearch_jax.cli.main import main
from compsearch_jax.embedding.preferences import recipe, trials

KEY = jax.random.key(0)
ITEMS, PEOPLE = 30, 60
RNG = np.random.default_rng(0)
POINTS, IDEAL = RNG.normal(size=(ITEMS, 2)), RNG.normal([0.5, 0], [1, 0.6], (PEOPLE + 300, 2))
UTILITY = -np.square(IDEAL[:, None] - POINTS).sum(2)


def answers(seed, people, each, options=2, utility=UTILITY, items=range(ITEMS)):
    """Rankings by Gumbel noise on the utilities, which is Plackett and Luce's model."""
    rng, who = np.random.default_rng(seed), np.repeat(people, each)
    shown = items.start + rng.random((len(who), len(items))).argsort(1)[:, :options]
    felt = utility[who[:, None], shown] + rng.gumbel(size=shown.shape)
    return np.c_[who, np.take_along_axis(shown, np.argsort(-felt, 1), 1)]


def preferences(rows, **options):
    return cs.Judgments(rows, kind="preference", **options)


def true_accuracy(rows, utility=UTILITY):
    return np.mean(utility[rows[:, 0], rows[:, 1]] > utility[rows[:, 0], rows[:, 2]])


@pytest.fixture(scope="module")
def awkward():
    """A crowd with one who guesses, one with a single answer, a sure winner and an island."""
    rows = answers(1, range(PEOPLE), 60)
    guesses = answers(2, [0], 60, utility=0 * UTILITY) + np.array([1000, 0, 0])
    others = [[1001, 0, 1], *([p, 30, p] for p in range(5)), [0, 31, 32], [1, 32, 31]]
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = cs.embed(KEY, preferences(np.vstack([rows, guesses, others])), dim=3)
    return fit, [str(one.message) for one in caught]


def test_a_planted_crowd_is_recovered(awkward):
    fit, test = awkward[0], answers(3, range(PEOPLE), 100)
    score = fit.score(test)
    assert score.accuracy > true_accuracy(test) - 0.025
    assert score.new_people is None
    assert abs(fit.validation.accuracy - score.accuracy) < 4 * fit.validation.stderr_accuracy
    assert np.corrcoef(fit.utilities(7)[:ITEMS], UTILITY[7])[0, 1] > 0.95
    assert np.corrcoef(fit.utilities()[:ITEMS], UTILITY[:PEOPLE].mean(0))[0, 1] > 0.98


def test_new_people_are_predicted_from_the_crowd_and_then_from_their_answers(awkward):
    fit, new = awkward[0], range(PEOPLE, len(IDEAL))
    test = answers(4, new, 40)
    score = fit.score(test)
    assert score.new_people.accuracy == score.accuracy
    gap = fit.validation.new_people.accuracy - score.accuracy
    assert abs(gap) < 4 * fit.validation.new_people.stderr_accuracy

    search, told = cs.PreferenceSearch(fit), answers(5, new, 15).reshape(len(new), -1, 3)
    states = jax.vmap(search.replay)(told[..., 1:], np.zeros(told.shape[:2], int))
    pairs = test.reshape(len(new), -1, 3)
    chances = np.asarray(jax.vmap(search.prob)(states, pairs[..., 1], pairs[..., 2]))
    sureness, right = np.maximum(chances, 1 - chances), chances > 0.5
    assert right.mean() > score.accuracy + 0.05
    assert abs(sureness.mean() - right.mean()) < 0.03


def test_what_cannot_be_known_is_finite_and_said(awkward):
    fit, said = awkward
    arrays = fit.points, fit.std, fit.people.points, fit.people.std, fit.crowd.cov
    assert all(np.isfinite(array).all() for array in arrays)
    assert fit.people.ids[fit.people.flagged].tolist() == [1000]
    assert 1001 in fit.people.ids[fit.people.undecided]
    causes = "2 groups", "won every comparison (30)", "one answer or two (1001)", "random (1000)"
    assert [cause in message for cause, message in zip(causes, said, strict=True)] == [True] * 4


def test_a_saved_fit_is_the_same(awkward, tmp_path):
    fit, test = awkward[0], answers(3, range(PEOPLE - 5, PEOPLE + 5), 10)
    cs.save(tmp_path / "fit.npz", fit)
    loaded = cs.load(tmp_path / "fit.npz")
    assert (loaded.validation, loaded.quirk, loaded.noise) == (fit.validation, fit.quirk, fit.noise)
    pd.testing.assert_frame_equal(loaded.people.to_frame(), fit.people.to_frame())
    np.testing.assert_array_equal(loaded.log_prob(test), fit.log_prob(test))
    found = cs.evaluate(preferences(test), {"fit": loaded})["fit"].score
    assert (found.accuracy, found.new_people.rows) == (fit.score(test).accuracy, 50)
    with pytest.raises(ValueError, match="trained on these rows"):
        cs.evaluate(preferences(answers(1, range(PEOPLE), 60)), {"fit": loaded})


def test_a_ranking_has_the_probability_of_plackett_and_luce():
    fit = made_up.preferences(POINTS.astype(np.float32), [0, 0], np.eye(2))
    rows = answers(0, range(20), 2, options=4)
    utility = -np.square(fit.people.points[rows[:, :1]] - POINTS[rows[:, 1:]]).sum(2)
    expected = sum(utility[:, i] - special.logsumexp(utility[:, i:], 1) for i in range(3))
    np.testing.assert_allclose(fit.log_prob(rows), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "probit"}, "model"),
        ({"method": "posterior"}, "variational"),
        ({"dim": "auto"}, "shrink away"),
        ({"prior_std": 1}, "prior_std"),
        ({"by": [0, 1]}, "begin with their person"),
    ],
)
def test_what_is_not_for_preferences_is_refused(options, cause):
    with pytest.raises(cs.BadArgument, match=cause):
        cs.embed(KEY, preferences([[0, 1], [1, 2]]), **options)


def test_the_kinds_are_not_mixed():
    fit, liked = made_up.preferences(POINTS, [0, 0], np.eye(2)), preferences([[0, 0, 1]])
    with pytest.raises(ValueError, match="of kind triplet"):
        fit.score(cs.Judgments([[0, 1, 2]]))
    with pytest.raises(ValueError, match="only a fit to preferences"):
        cs.Embedding(ids=fit.ids, points=POINTS, model=cs.STE()).score(liked)
    with pytest.raises(ValueError, match="places no people"):
        cs.evaluate(liked, {"features": POINTS[:2]})


@pytest.mark.slow
def test_one_person_is_bradley_and_terry():
    strength = np.linspace(-2, 2, 8)
    rows = answers(0, [0], 4000, utility=strength[None], items=range(8))[:, 1:]
    best = optimize.minimize(lambda s: -special.log_expit(s[rows] @ [1, -1]).sum(), np.zeros(8)).x
    fit = cs.embed(KEY, preferences(rows))
    assert fit.points.shape == (8, 1)
    np.testing.assert_allclose(fit.utilities("someone"), best - best.mean(), atol=0.06)


@pytest.mark.slow
def test_features_rank_items_that_nobody_judged_from_rankings():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(120, 6))
    points = features @ np.linalg.qr(rng.normal(size=(6, 2)))[0]
    utility = -np.square(IDEAL[:, None] - points).sum(2)
    rows = answers(1, range(PEOPLE), 25, 3, utility, range(80))
    fit = cs.embed(KEY, preferences(rows, items=120), dim=3, features=features)
    test = answers(2, range(PEOPLE), 200, 2, utility, range(80, 120))
    assert fit.score(test).accuracy > true_accuracy(test, utility) - 0.02
    # Only the spread of utilities is identified, and not the axes that give it.
    ours = np.trace(np.cov(fit.points.T) @ np.asarray(fit.crowd.cov))
    assert ours == pytest.approx(np.trace(np.cov(points.T) @ np.cov(IDEAL[:PEOPLE].T)), rel=0.25)
    np.testing.assert_allclose(fit.encoder(features[80:]), fit.points[80:], atol=0.02)
    with pytest.warns(UserWarning, match="features say little"):
        cs.embed(KEY, preferences(rows, items=120), dim=3, features=np.roll(features, 1, 0))


@pytest.mark.slow
def test_a_large_set_is_fitted_once_and_places_those_left_out(monkeypatch):
    monkeypatch.setattr(recipe, "LARGE", 1000)
    monkeypatch.setattr(recipe, "NEGLIGIBLE_SHARE", 0.2)
    monkeypatch.setattr(trials, "_ENOUGH_PEOPLE", 10)
    seen, rows = [], preferences(answers(1, range(PEOPLE), 60))
    fit = cs.embed(KEY, rows, dim=3, on_chunk=seen.append)
    assert {progress.stage for progress in seen} == {"fitting"}
    fits = [np.corrcoef(fit.utilities(p), UTILITY[p])[0, 1] for p in range(PEOPLE)]
    assert min(fits) > 0.85
    resumed = cs.embed(KEY, rows, dim=3, resume=seen[1])
    np.testing.assert_allclose(resumed.people.points, fit.people.points, atol=1e-4)


@pytest.mark.slow
def test_the_command_cross_validates_known_and_new_people(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = answers(1, range(PEOPLE), 30)
    twice = np.repeat(rows, 2, 0)  # Were these split, each would be predicted from its twin.
    pd.DataFrame(twice, columns=["person", "winner", "loser"]).to_csv("liked.csv", index=False)
    with pytest.raises(SystemExit, match="0"):
        main(
            [
                "embed",
                "liked.csv",
                "--dim",
                "3",
                "--folds",
                "2",
                "--json",
                "--people",
                "people.csv",
                "--out",
                "fit.npz",
            ]
        )
    line = json.loads(capsys.readouterr().out)
    assert (line["kind"], line["split_by"], line["repeated"]) == ("preference", "question", 0)
    assert line["held_out"] == line["new_people"]["held_out"] == len(twice)
    assert line["new_people"]["accuracy"] + 0.04 < line["accuracy"] < true_accuracy(rows)
    assert pd.read_csv("people.csv").held_out.tolist() == [60] * PEOPLE
    assert isinstance(cs.load(Path("fit.npz")), cs.Preferences)


def test_groups_of_people_are_held_out_whole_and_other_groups_by_themselves():
    rows = answers(1, range(12), 50)
    homes, screens = rows[:, 0] // 2, np.arange(len(rows)) // 5
    for groups in homes, screens:
        for trial in trials.draw_trials(np.random.default_rng(0), preferences(rows, groups=groups)):
            assert trial.strangers.any()
            assert not np.isin(groups[trial.strangers], groups[~trial.strangers]).any()
            is_split = np.isin(groups[trial.questions], groups[~trial.questions]).any()
            assert is_split == (groups is homes)
