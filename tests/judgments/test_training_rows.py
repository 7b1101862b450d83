"""A fit knows its training rows again, and tells them from new answers."""

import jax
import numpy as np
import pytest
from judged import answers, planted

import compsearch_jax as cs
from compsearch_jax.judgments import training_rows
from compsearch_jax.judgments.training_rows import SeenRows

POINTS, ROWS = planted(0)
NEW = answers(np.random.default_rng(1), POINTS, 1000, cs.Probit(0.4))


def fair(training, rows):
    record = SeenRows.of(cs.Judgments(training, items=30))
    return record.fair_rows(cs.Judgments(rows, items=30), "it")


def asked(rows):
    return [(anchor, *sorted(options)) for anchor, *options in rows.tolist()]


def test_a_saved_fit_is_not_scored_on_its_rows(tmp_path):
    cs.save(tmp_path / "fit.npz", cs.embed(jax.random.key(0), ROWS, 2))
    both = {"truth": POINTS, "fit": cs.load(tmp_path / "fit.npz")}
    with pytest.raises(ValueError, match="fit was trained on these rows"):
        cs.evaluate(ROWS[::-1], both)
    assert cs.evaluate(NEW, both)["fit"].score.rows == len(NEW)


def test_a_mixed_set_keeps_the_questions_that_training_never_asked():
    mixed, known = np.vstack([NEW, ROWS]), set(asked(ROWS))
    with pytest.warns(UserWarning, match="trained on some of these rows"):
        assert fair(ROWS, mixed).tolist() == [one not in known for one in asked(mixed)]


def test_a_few_training_rows_among_many_new_ones_are_found():
    with pytest.warns(UserWarning, match="trained on some of these rows"):
        assert not fair(ROWS, np.vstack([ROWS[:400], NEW]))[:400].any()


def test_new_answers_to_the_same_questions_are_fair():
    differs = np.random.default_rng(2).random((len(ROWS), 1)) < 0.1
    assert fair(ROWS, np.where(differs, ROWS[:, [0, 2, 1]], ROWS)).all()


def test_a_sample_of_a_large_set_still_knows_it(monkeypatch):
    monkeypatch.setattr(training_rows, "_MOST_KEYS", 400)
    assert fair(ROWS, NEW).all()
    with pytest.raises(ValueError, match="was trained on these rows"):
        fair(ROWS, np.vstack([NEW, ROWS]))
