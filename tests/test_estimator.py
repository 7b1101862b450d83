import numpy as np
import pytest
from judged import misfit, planted
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.utils.estimator_checks import estimator_checks_generator

from compsearch_jax.estimator import TripletEmbedding

TRUTH, ROWS = planted(0)
X = np.column_stack([ROWS[:, 0], np.sort(ROWS[:, 1:])])
Y = X[:, 1] == ROWS[:, 1]


@pytest.mark.slow
def test_every_format_of_answers_gives_the_same_points():
    ordered = TripletEmbedding(random_state=0).fit(ROWS)
    assert misfit(ordered.embedding_, TRUTH) < 0.2
    for y in Y, Y * 1, Y * 1.0, np.where(Y, 1, -1):
        fitted = clone(ordered).fit(X, y)
        np.testing.assert_allclose(fitted.transform(), ordered.embedding_, atol=1e-3)
        assert fitted.score(X, y) == pytest.approx((fitted.predict(X) == y).mean())
        assert fitted.score(X, y) == pytest.approx(ordered.score(ROWS))
    assert ordered.predict_proba([[0, 1, 99]]).tolist() == [[0.5, 0.5]]


@pytest.mark.slow
def test_it_works_in_scikit_learns_searches():
    estimator = TripletEmbedding(random_state=0)
    search = GridSearchCV(estimator, {"n_components": [1, 2]}, cv=2, scoring="neg_log_loss")
    assert search.fit(X, Y).best_params_ == {"n_components": 2}
    assert (
        cross_val_predict(estimator, X, Y, cv=2, method="predict_proba").argmax(1) == Y
    ).mean() > 0.8
    assert cross_val_score(estimator, ROWS, cv=2).min() > 0.8


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((X[:, :2],), r"shape \(rows, 3\)"),
        ((X - 1,), "count from 0"),
        ((X, Y[1:]), "inconsistent numbers"),
        ((X, 2 * Y), "a 0 may mean no, or no answer"),
    ],
)
def test_bad_input_is_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        TripletEmbedding().fit(*arguments)


def test_it_predicts_only_after_a_fit():
    with pytest.raises(NotFittedError):
        TripletEmbedding().predict(X)


def test_scikit_learns_checks_start_and_those_without_data_pass():
    checks = {one.func.__name__: one for _, one in estimator_checks_generator(TripletEmbedding())}
    for name in "estimator_cloneable", "valid_tag_types", "mixin_order", "set_params":
        checks[f"check_{name}"](TripletEmbedding())
