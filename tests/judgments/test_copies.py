import collections
import dataclasses

import jax
import numpy as np
import pytest
from judged import answers, planted, questions
from marks import slow
from reference import pair_log_prob

import compsearch_jax as cs
from compsearch_jax.judgments import copied_rows as copies
from compsearch_jax.judgments import questions as hashing
from compsearch_jax.judgments.splits import assign_folds, join_copies, validation_rows

KEY = jax.random.key(0)
TRUTH, ROWS = planted(0, model=cs.TSTE(8))
EXACT = cs.Embedding(ids=np.arange(30), points=TRUTH.astype(np.float32), model=cs.TSTE(8))
FLIPS = questions(np.random.default_rng(1), 30, 300)


def question(row):
    return row[0], frozenset(row[1:])


def answered_again(rng, count, people, model=cs.Probit(0.4)):  # noqa: B008
    """Each of `people` answers the same `count` questions, in the same order."""
    rows = np.tile(questions(rng, 30, count), (people, 1))
    swapped = rng.random(len(rows)) > np.exp(pair_log_prob(model, *TRUTH[rows.T]))
    rows[swapped] = rows[swapped][:, [0, 2, 1]]
    return rows


def copied(layout, rng):
    """Rows that are no copies, which of them each row of the file is, and its group."""
    flips, each = questions(rng, 30, 600), np.arange(600)
    people, person = answered_again(rng, 300, 12), np.arange(3600) // 300
    again = np.r_[:3600, 900:1200]
    mixed = np.r_[:3600, rng.permutation(300) + 900]
    doubled = rng.permutation(np.tile(np.arange(3600), 2))
    return {
        "five times": (flips, np.tile(each, 5), None),
        "each row twice": (flips, np.repeat(each, 2), None),
        "shuffled": (flips, rng.permutation(np.tile(each, 3)), None),
        "a part": (flips, np.r_[:400, 100:130, 400:600], None),
        "a part, shuffled": (flips, rng.permutation(np.r_[:600, :250]), None),
        "overlapping parts": (flips, np.r_[:600, 50:200, 150:300], None),
        "a file twice": (flips, np.tile(each, 2), np.arange(1200) // 600),
        "screens numbered anew": (flips, np.tile(each, 2), np.arange(1200) // 5),
        "screens, shuffled": (flips, rng.permutation(np.tile(each, 2)), np.arange(1200)),
        "one of many people": (people, again, None),
        "one of many groups": (people, again, np.arange(3900) // 300),
        "one of many groups, shuffled": (people, mixed, np.arange(3900) // 300),
        "all people, shuffled": (people, doubled, None),
        "all groups, shuffled": (people, doubled, person[doubled]),
    }[layout]


@pytest.mark.parametrize(
    "layout",
    [
        *("five times", "each row twice", "shuffled", "a part", "a part, shuffled"),
        *("overlapping parts", "a file twice", "screens numbered anew", "screens, shuffled"),
        *("one of many people", "one of many groups", "one of many groups, shuffled"),
        *("all people, shuffled", "all groups, shuffled"),
    ],
)
def test_no_split_parts_a_copy_from_its_original(layout, monkeypatch):
    monkeypatch.setattr(hashing, "_ROWS_A_BLOCK", 257)
    for seed in range(5):
        rng = np.random.default_rng(seed)
        rows, source, groups = copied(layout, rng)
        joined, count = join_copies(cs.Judgments(rows[source], groups=groups))
        assert count == pytest.approx(len(source) - len(rows), rel=0.1)
        splits = validation_rows(rng, joined, 2)
        if layout != "a file twice":
            splits.append(assign_folds(rng, joined, 5))
        for sides in splits:
            assert len(set(zip(source, sides, strict=True))) == len(rows)
            assert len(set(sides)) > 1


def test_copies_are_found_in_a_sample_of_many_rows(monkeypatch):
    monkeypatch.setattr(copies, "_SAMPLED_ROWS", 1000)
    rng = np.random.default_rng(0)
    assert join_copies(cs.Judgments(rng.permutation(np.tile(ROWS, (4, 1)))))[1] == 6000
    assert join_copies(cs.Judgments(answered_again(rng, 2000, 4)))[1] == 0


@pytest.mark.parametrize(("count", "people"), [(300, 2), (300, 5), (20, 200), (1000, 30)])
@pytest.mark.parametrize("order", ["fixed", "shuffled", "sorted"])
def test_people_who_answer_the_same_questions_are_no_copies(count, people, order):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        rows, places = answered_again(rng, count, people), np.arange(count * people)
        if order != "fixed":
            places = (places % count).argsort() if order == "sorted" else rng.permutation(places)
        for groups in None, places // count:
            judgments = cs.Judgments(rows[places], groups=groups)
            assert join_copies(judgments) == (judgments, 0)


@pytest.mark.parametrize(("items", "count"), [(3, 500), (4, 5000), (8, 300), (20, 600), (30, 9000)])
def test_exact_answers_that_recur_by_chance_are_no_copies(items, count):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        judgments = cs.Judgments(answers(rng, rng.normal(size=(items, 2)), count, None))
        assert join_copies(judgments) == (judgments, 0)


@pytest.mark.parametrize("shuffled", [False, slow(True)])
def test_copies_of_coin_flips_are_predicted_by_chance(shuffled):
    rows = np.tile(FLIPS, (5, 1))
    rows = np.random.default_rng(0).permutation(rows) if shuffled else rows
    with pytest.warns(UserWarning, match="1,200 of the 1,500 rows look like copies"):
        score = cs.cross_validate(KEY, rows, dim=2, folds=5)
    error = (0.25 / 300) ** 0.5
    assert score.copies == 1200
    assert score.accuracy == pytest.approx(0.5, abs=3.5 * error)


def test_a_file_given_twice_is_one_group():
    judgments = cs.Judgments(np.tile(FLIPS, (2, 1)), groups=np.arange(600) // 300)
    with pytest.raises(ValueError, match="there is 1, since copies count as one; reading them"):
        cs.cross_validate(KEY, judgments, folds=2)
    with pytest.warns(UserWarning, match="the groups are copies of one another"):
        score = EXACT.score(judgments)
    assert score.stderr_nll == pytest.approx(EXACT.score(FLIPS).stderr_nll, rel=1e-4)


def test_a_test_set_is_also_scored_on_the_questions_that_training_lacks():
    training, held = ROWS[:1500], ROWS[1500:]
    known = set(map(question, training))
    is_new = np.array([question(row) not in known for row in held])
    score = EXACT.score(held, training=training)
    assert score.repeated == (~is_new).sum() > 0
    expected = dataclasses.astuple(EXACT.score(held[is_new]))[:7]
    np.testing.assert_allclose(dataclasses.astuple(score.unseen)[:7], expected, rtol=1e-5)
    assert EXACT.score(held[is_new], training=training).unseen is None
    padded = cs.Judgments(np.c_[held[:, [0, 2, 1]], np.full(500, -1)], kind="choice")
    assert EXACT.score(held, training=padded).repeated == 500


def test_a_row_is_repeated_if_another_fold_asks_its_question():
    fold_of = np.random.default_rng(0).choice([0, 1, 999], 2000).astype(np.int16)
    folds = collections.defaultdict(set)
    for row, fold in zip(ROWS, fold_of, strict=True):
        folds[question(row)].add(fold)
    found = hashing.asked_in_another_fold(cs.Judgments(ROWS), fold_of)
    assert found.tolist() == [len(folds[question(row)]) > 1 for row in ROWS]


def test_habits_that_people_share_predict_repeats_and_not_new_questions():
    rows = np.tile(FLIPS, (5, 1))
    slips = np.random.default_rng(0).random(1500) < 0.1
    rows[slips] = rows[slips][:, [0, 2, 1]]
    score = cs.cross_validate(KEY, rows, dim=2, folds=5)
    error = (0.25 / 300) ** 0.5
    assert (score.copies, len(score.unseen.folds), score.unseen.rows) == (0, 5, 1500)
    assert score.unseen.accuracy == pytest.approx(0.5, abs=3.5 * error)
    assert score.accuracy > score.unseen.accuracy + 2 * error
