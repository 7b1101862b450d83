import dataclasses

import jax
import numpy as np
import pytest
from judged import planted, questions
from marks import slow
from reference import pair_log_prob
from scipy import stats

import compsearch_jax as cs
from compsearch_jax.judgments.splits import assign_folds, validation_rows

KEY = jax.random.key(0)
TRUTH, ROWS = planted(0, model=cs.TSTE(8))
EXACT = cs.Embedding(ids=np.arange(30), points=TRUTH.astype(np.float32), model=cs.TSTE(8))


def test_a_score_is_the_plain_mean_with_its_standard_error():
    losses = -pair_log_prob(EXACT.model, *TRUTH[ROWS.T])
    right, score = losses < np.log(2), EXACT.score(ROWS)
    expected = [right.mean(), stats.sem(right), *[losses.mean(), stats.sem(losses)] * 2, 2000]
    np.testing.assert_allclose(dataclasses.astuple(score)[:7], expected, rtol=1e-4)


def test_copies_of_a_row_in_one_group_add_no_certainty():
    copies = cs.Judgments(np.tile(ROWS, (5, 1)), groups=np.tile(np.arange(2000), 5))
    assert EXACT.score(copies).stderr_nll == pytest.approx(EXACT.score(ROWS).stderr_nll, rel=1e-4)


def test_a_weight_counts_as_that_many_rows():
    counts = np.random.default_rng(0).integers(1, 5, 2000)
    weighted, repeated = cs.Judgments(ROWS, weights=counts), np.repeat(ROWS, counts, 0)
    assert EXACT.score(weighted).nll == pytest.approx(EXACT.score(repeated).nll, rel=1e-5)


def test_a_ranking_is_scored_by_the_triplets_it_implies():
    rows = questions(np.random.default_rng(0), 30, 200, 5)
    rows[::2, 3:] = -1
    implied = [
        [r[0], r[i], r[j]] for r in rows for i in (1, 2) for j in range(i + 1, 5) if r[j] >= 0
    ]
    found, expected = (
        EXACT.score(cs.Judgments(rows, kind="ranking", ranked=2)),
        EXACT.score(implied),
    )
    assert (found.accuracy, found.nll) == pytest.approx((expected.accuracy, expected.nll), rel=1e-5)


@pytest.mark.parametrize(("kind", "chance"), [("triplet", 1 / 2), ("odd-one-out", 1 / 3)])
def test_points_that_coincide_score_as_chance(kind, chance):
    score = dataclasses.replace(EXACT, points=0 * EXACT.points).score(cs.Judgments(ROWS, kind=kind))
    assert (score.accuracy, score.nll) == pytest.approx((chance, -np.log(chance)), rel=1e-5)


@pytest.mark.parametrize("kind", ["odd-one-out", "most-central"])
def test_a_bare_table_is_scored_as_the_kind_of_the_fit(kind, tmp_path):
    fit = dataclasses.replace(EXACT, _form=kind)
    expected = EXACT.score(cs.Judgments(ROWS, kind=kind))
    assert fit.score(ROWS) == expected != EXACT.score(ROWS)
    assert fit.score(cs.Judgments(ROWS)) == EXACT.score(ROWS)
    cs.save(tmp_path / "fit.npz", fit)
    assert cs.load(tmp_path / "fit.npz").score(ROWS).nll == pytest.approx(expected.nll)


@pytest.mark.slow
def test_a_fit_remembers_its_kind():
    judgments = cs.Judgments(ROWS, kind="odd-one-out")
    fit = cs.embed(KEY, judgments, dim=2)
    assert fit.score(ROWS) == fit.score(judgments)
    bare, named = (cs.embed(KEY, rows, start=fit) for rows in (ROWS, judgments))
    np.testing.assert_allclose(bare.points, named.points, atol=1e-3)


def test_one_group_gives_the_errors_between_rows_and_says_so():
    one = cs.Judgments(ROWS, groups=np.full(2000, "ann"))
    with pytest.warns(UserWarning, match="all rows are in one group"):
        assert EXACT.score(one) == EXACT.score(ROWS)
    with pytest.warns(UserWarning, match="all rows are in one group"):
        assert cs.embed(KEY, one, dim=2).validation.stderr_nll > 0


def test_no_split_cuts_a_group_or_a_vote():
    rng, groups = np.random.default_rng(0), np.arange(2000) % 40
    votes = cs.Judgments(np.vstack([ROWS, ROWS[:, [0, 2, 1]]]), weights=np.ones(4000))
    for judgments, unit in [
        (cs.Judgments(ROWS, groups=groups), groups),
        (votes, np.arange(4000) % 2000),
    ]:
        for sides in (assign_folds(rng, judgments, 5), validation_rows(rng, judgments)[0]):
            assert len(set(zip(unit, sides, strict=True))) == len(set(unit))
            assert np.mean(sides == 1) == pytest.approx(0.2, abs=0.02)


def test_held_out_rows_teach_a_fold_nothing():
    noise = questions(np.random.default_rng(0), 30, 2000)
    options = {"dim": 10, "model": cs.STE(), "prior_std": 1.0}
    score = cs.cross_validate(KEY, noise, folds=4, **options)
    assert abs(score.accuracy - 0.5) < 3.5 * score.stderr_accuracy
    assert cs.embed(KEY, noise, **options).score(noise).accuracy > 0.6


@pytest.mark.parametrize("method", ["mle", slow("posterior")])
def test_folds_as_lanes_do_as_well_as_folds_on_threads(method, either_tuning):
    score = cs.cross_validate(
        KEY, ROWS, dim=2, folds=3, method=method, model=cs.TSTE(1), fit_noise=True
    )
    assert sum(fold.rows for fold in score.folds) == score.rows == 2000
    assert 0 < score.nll - EXACT.score(ROWS).nll < 0.05


def test_an_interruption_stops_every_fold():
    calls = []

    def interrupt(progress):
        calls.append(progress)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cs.cross_validate(KEY, ROWS, dim=2, folds=500, on_chunk=interrupt)
    assert len(calls) < 100


def test_too_many_folds_are_refused():
    with pytest.raises(
        ValueError, match='there are 3; reading them with group="row" splits by rows'
    ):
        cs.cross_validate(KEY, cs.Judgments(ROWS, groups=np.arange(2000) % 3), folds=5)
