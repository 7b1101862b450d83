"""Rows that are marked as random, which alone are held out."""

import jax
import numpy as np
import pandas as pd
import pytest
from judged import planted

import compsearch_jax as cs
from compsearch_jax.host.archives import read_header
from compsearch_jax.judgments.roster import enrol
from compsearch_jax.judgments.splits import assign_test_folds, validation_rows

KEY = jax.random.key(0)
POINTS, ROWS = planted(0)
MARKS = np.arange(len(ROWS)) % 5 == 0
GROUPS = np.arange(len(ROWS)) // 40


@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "groups"])
def test_only_random_rows_are_set_aside(groups):
    judgments, rng = cs.Judgments(ROWS, random=MARKS, groups=groups), np.random.default_rng(0)
    masks = np.array(validation_rows(rng, judgments, 5))
    assert (masks.sum(1).tolist(), masks.sum(0).max(), masks[:, ~MARKS].any()) == (
        [200] * 2,
        1,
        False,
    )
    folds = assign_test_folds(rng, judgments, 5)
    assert np.bincount(folds[MARKS]).tolist() == [80] * 5
    if groups is None:
        assert set(folds[~MARKS]) == {5}
    else:
        assert not np.ptp(folds.reshape(-1, 40), axis=1).any()


def test_scores_leave_out_the_chosen_rows():
    judgments = cs.Judgments(ROWS, random=MARKS)
    score = cs.cross_validate(KEY, judgments, 2, folds=2, model="probit:1", predictions=True)
    assert (score.rows, np.isfinite(score.probabilities).tolist()) == (400, MARKS.tolist())
    assert (score.probabilities[MARKS] > 0.5).mean() == pytest.approx(score.accuracy)
    with pytest.warns(UserWarning, match="only the 400 of 2,000 rows"):
        truth = cs.evaluate(judgments, {"truth": POINTS})["truth"].score
    assert truth.rows == 400
    assert score.accuracy == pytest.approx(truth.accuracy, abs=3 * truth.stderr_accuracy)


def test_too_few_marks_give_no_figure():
    judgments = cs.Judgments(ROWS, random=np.arange(len(ROWS)) < 3)
    with pytest.warns(UserWarning, match="only 3 rows are marked random"):
        assert cs.embed(KEY, judgments, 2).validation is None
    with pytest.raises(ValueError, match="as many rows marked random, and there are 3"):
        cs.cross_validate(KEY, judgments)
    assert cs.noise_ceiling(cs.Judgments(np.tile(ROWS, (2, 1)), random=np.zeros(4000))) is None


@pytest.mark.parametrize("kind", ["triplet", "odd-one-out"])
@pytest.mark.parametrize("suffix", [".npz", ".csv", "frame"])
@pytest.mark.filterwarnings("ignore:the kind odd-one-out is read from")
def test_marks_are_stored(tmp_path, kind, suffix):
    judgments, path = cs.Judgments(ROWS, kind=kind, random=MARKS), tmp_path / f"rows{suffix}"
    if suffix == "frame":
        read = cs.read_judgments(judgments.to_frame(), kind=kind)
    else:
        cs.save(path, judgments)
        read = cs.read_judgments(path)
    assert (read.kind, read.random.tolist()) == (kind, MARKS.tolist())
    assert np.array_equal(read.positions, ROWS)


def test_only_marks_raise_the_version(tmp_path):
    for marks, version in (None, 1), (MARKS, 2):
        cs.save(tmp_path / "rows.npz", cs.Judgments(ROWS, random=marks))
        assert read_header(tmp_path / "rows.npz")["version"] == version


def test_marks_follow_their_rows_past_those_left_out():
    rows = [[0, 1, 2], [0, 0, 1], [1, 2, 3], [3, 2, 1]]
    with pytest.warns(UserWarning, match="left out 1 row"):
        judgments = cs.Judgments(rows, random=[1, 1, 0, 1])
    assert (judgments.random.tolist(), judgments[1:].random.tolist()) == ([1, 0, 1], [0, 1])
    for marks, cause in ([1], "an entry for each of 2"), (["a", "b"], "true or false"):
        with pytest.raises(ValueError, match=cause):
            cs.Judgments(ROWS[:2], random=marks)


@pytest.mark.parametrize(
    ("words", "marks"),
    [
        (["Random", " ADAPTIVE", "", "random"], [True, False, False, True]),
        (["random"] * 4, None),
        (["quota", "panel", "quota", "panel"], None),
    ],
)
def test_the_column_counts_if_it_has_adaptive_rows(words, marks):
    frame = pd.DataFrame(ROWS[:4], columns=["anchor", "near", "far"]).assign(Sampling=words)
    found = cs.read_judgments(frame).random
    assert (found if found is None else found.tolist()) == marks


def test_two_equal_items_make_a_check_of_an_odd_one_out():
    checks = [[5, 5, 1], [5, 1, 5], [2, 2, 7], [4, 4, 4]]
    with pytest.warns(UserWarning, match="left out 4 rows"):
        judgments = cs.Judgments([*ROWS[:8], *checks], kind="odd-one-out")
    roster = enrol(judgments, [*"aaaabbbb", *"aabb"])[1]
    assert (roster.checks.tolist(), roster.checks_passed.tolist()) == ([2, 1], [1, 1])
