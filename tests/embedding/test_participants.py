import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from judged import crowd, row_log_prob
from marks import slow
from scipy import optimize

import compsearch_jax as cs
from compsearch_jax.embedding.objectives.likelihood import Habits, log_likelihood
from compsearch_jax.embedding.objectives.participants import Crowd
from compsearch_jax.judgments.answers import Answers
from compsearch_jax.judgments.roster import enrol

KEY = jax.random.key(0)


@pytest.mark.parametrize(
    ("kind", "width", "model"),
    [("choice", 3, cs.TSTE(3)), ("choice", 5, cs.Probit(0.7)), ("odd-one-out", 3, cs.STE())],
)
def test_a_person_stretches_the_axes_and_sometimes_guesses(kind, width, model):
    rng = np.random.default_rng(0)
    points, stretch, lapse = rng.normal(size=(width, 2)), rng.uniform(0.3, 2, (4, 2)), rng.random(4)
    answers = Answers(np.tile(np.arange(width), (4, 1)).T, "pick" if kind == "choice" else kind)
    found = jax.jit(log_likelihood)(model, points, answers, habits=Habits(stretch, lapse))
    careful = np.exp([row_log_prob(model, kind, points * own, 1) for own in stretch])
    outcomes = width - (kind == "choice")
    np.testing.assert_allclose(jnp.exp(found), (1 - lapse) * careful + lapse / outcomes, rtol=1e-4)


def test_a_person_cannot_shrink_their_weights_through_an_unused_axis():
    points = np.random.default_rng(0).normal(size=(9, 2)) * [1, 1e-6]
    usual = Crowd.alike(4, 2, np.float32)._replace(log_spread=np.log(2), most_spread=2.0)
    wide = usual._replace(
        log_std=usual.log_std + 3 * np.eye(4, 3, 1),
        mean=usual.mean - np.eye(4, 3)[:, :1] * [1, 0, 0],
    )
    np.testing.assert_allclose(
        wide.traits(points).mean[0, 0], usual.traits(points).mean[0, 0], atol=1e-4
    )


@pytest.mark.filterwarnings("ignore:left out", "ignore:.*milliseconds")
def test_checks_and_times_are_counted_for_each_person():
    rows = [("bo", 1, 2, 3, 1000), ("al", 1, 1, 3, 50), ("al", 2, 3, 1, 4000), ("bo", 2, 3, 2, 9)]
    rows += [
        ("bo", 3, 1, 2, 3000),
        ("bo", 3, 3, 1, 9),
        ("al", 1, 3, 2, 5000),
        ("bo", 1, 3, 2, 8000),
    ]
    table = pd.DataFrame(rows, columns=["who", "head", "winner", "loser", "rt"])
    _, roster = enrol(cs.read_judgments(table), "who")
    assert roster.ids.tolist() == ["bo", "al"]
    assert (roster.answers.tolist(), roster.median_seconds.tolist()) == ([3, 2], [3, 4.5])
    assert (roster.checks.tolist(), roster.checks_passed.tolist()) == ([2, 1], [1, 1])
    np.testing.assert_allclose(np.exp(roster.guessing), [0.25 / (0.95 * 0.05), 0.5 / 0.95])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"by": "who"}, "no column 'who'"),
        ({"by": [1, 2]}, "a label for each of 60 rows"),
        ({"by": np.zeros(60, int)}, "takes 2 to"),
        ({"by": np.arange(60)}, "a participant of its own"),
        ({"by": np.arange(60) % 2, "method": "posterior"}, "takes the method mle"),
    ],
)
def test_bad_participants_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        cs.embed(KEY, crowd(0, 6, 10)[0][0], **options)


@pytest.mark.slow
def test_those_who_guess_are_named_and_the_others_weights_are_found():
    (rows, who), (held, theirs), weights = crowd(0, spread=0.7, random=6)
    with pytest.warns(UserWarning, match="6 of the 60 participants look random: 0, 1, 2, 3, 4, 5"):
        fit = cs.embed(KEY, rows, 3, by=who)
    logs = np.log([weights[6:], fit.people.weights[6:]])
    true, found = logs - logs.mean(2, keepdims=True)  # A person's overall scale is not fitted.
    both = np.corrcoef(true.T, found.T)[:3, 3:]
    assert both[optimize.linear_sum_assignment(-both)].min() > 0.7
    np.testing.assert_allclose(fit.people.weights.mean(0), 1, rtol=1e-4)
    known, new = fit.score(held, by=theirs), fit.score(held, by=theirs + 60)
    unnamed = fit.score(held)  # Another compiled program, which may round otherwise.
    assert (new.accuracy, new.nll) == pytest.approx((unnamed.accuracy, unnamed.nll), rel=1e-6)
    assert known.nll < new.nll - 5 * new.stderr_nll
    assert -fit.log_prob(held, by=theirs).mean() == pytest.approx(known.nll, rel=1e-4)
    table = fit.people.to_frame(known)
    assert (table.answers == 200).all()
    assert table.accuracy.mean() == pytest.approx(known.accuracy)
    assert np.abs(table.accuracy[:6] - 0.5).max() < 4 * 0.5 / 1000**0.5


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("guessers", [6, 12])
def test_those_who_guess_are_flagged_however_many_they_are(guessers):
    (rows, who), _, _ = crowd(0, 12, 200, random=guessers, size=1, items=15)
    people = cs.embed(KEY, rows, 3, by=who).people
    assert people.flagged.tolist() == (np.arange(12) < guessers).tolist()
    assert people.lapse[:guessers].min() > 0.5


@pytest.mark.slow
def test_a_few_answers_are_too_few_to_tell():
    (rows, who), _, _ = crowd(0, 12, 200, size=1, items=15)
    people = cs.embed(KEY, rows[197:], 3, by=who[197:]).people
    assert (people.undecided.tolist(), people.flagged.any()) == ([True] + [False] * 11, False)


@pytest.mark.filterwarnings("ignore:the answers of")
@pytest.mark.parametrize(("seed", "spread"), [slow(5, 0.0), slow(2, 0.7), slow(3, 1.2)])
def test_spare_dimensions_do_not_hide_those_who_guess(seed, spread):
    (rows, who), _, _ = crowd(seed, spread=spread, random=6)
    flagged = cs.embed(KEY, rows, 10, by=who).people.flagged
    assert flagged[:6].all()
    assert flagged[6:].sum() <= 1


@pytest.mark.parametrize("dim", [pytest.param(3, marks=pytest.mark.slow), slow(10)])
def test_people_who_do_not_differ_cost_little(dim):
    (rows, who), (held, theirs), _ = crowd(4)
    pooled, fit = cs.embed(KEY, rows, dim), cs.embed(KEY, rows, dim, by=who)
    assert fit.score(held, by=theirs).accuracy > pooled.score(held).accuracy - 0.003
    assert not fit.people.flagged.any()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the answers of")
def test_a_fit_by_participant_resumes_and_cross_validates(either_tuning):
    (rows, who), _, _ = crowd(0, 12, 150, spread=0.7, items=15)
    seen = []
    whole = cs.embed(KEY, rows, 3, by=who, on_chunk=seen.append)
    for earlier in seen[len(seen) // 2], seen[-2]:
        resumed = cs.embed(KEY, rows, 3, by=who, resume=earlier)
        np.testing.assert_allclose(resumed.people.weights, whole.people.weights, rtol=1e-3)
    score = cs.cross_validate(KEY, rows, 3, by=who, folds=3, predictions=True)
    assert score.nll < cs.cross_validate(KEY, rows, 3, folds=3).nll
    right = np.bincount(who, score.probabilities > 0.5) / 150
    np.testing.assert_allclose(whole.people.to_frame(score).accuracy, right, atol=1e-6)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*left out", "ignore:.*milliseconds")
def test_the_faces_are_predicted_better_by_participant(data_file):
    train, test = (cs.read_judgments(data_file(f"faces/{name}.csv")) for name in ("train", "test"))
    score = cs.embed(KEY, train, 10, by="participant").score(test)
    assert score.accuracy >= 0.76
    assert score.nll <= 0.49
