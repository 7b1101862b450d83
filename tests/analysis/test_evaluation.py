import jax
import numpy as np
import pandas as pd
import pytest
from judged import odd_ones, planted
from scipy import special, stats

import compsearch_jax as cs
from compsearch_jax.embedding.scores import tally

RNG = np.random.default_rng(0)
TRUTH = RNG.normal(0.5, 1, (20, 3))
NOISY = TRUTH + RNG.normal(size=TRUTH.shape)
ROWS = odd_ones(RNG, TRUTH, 3000)
JUDGMENTS = cs.Judgments(ROWS, kind="odd-one-out")


def table_of(points, similarity):
    if similarity == "cosine":
        points = points / np.linalg.norm(points, axis=1, keepdims=True)
    if similarity == "distance":
        return -np.square(points[:, None] - points).sum(-1)
    return points @ points.T


def logits(table):
    return np.array([table[ROWS[:, a], ROWS[:, b]] for a, b in ((0, 1), (0, 2), (1, 2))])


@pytest.mark.parametrize("similarity", ["distance", "cosine", "dot"])
def test_the_figures_are_those_of_plain_numpy(similarity):
    found = cs.evaluate(JUDGMENTS, {"true": TRUTH, "noisy": 1e3 * NOISY}, similarity=similarity)
    tables = [table_of(points, similarity) for points in (TRUTH, 1e3 * NOISY)]
    right = [logits(table).argmax(0) == 0 for table in tables]
    for one, table, hits in zip(found.values(), tables, right, strict=True):
        less, at, more = (
            -special.log_softmax(logits(table) / (one.temperature * factor), 0)[0].mean()
            for factor in (0.98, 1, 1.02)
        )
        assert (one.score.accuracy, one.score.nll) == pytest.approx((hits.mean(), at), rel=1e-4)
        assert at < min(less, more)
        assert one.share_of_ceiling == one.score.accuracy / cs.noise_ceiling(JUDGMENTS).value
    paired = stats.ttest_rel(right[1] * 1.0, right[0] * 1.0).confidence_interval()
    assert found["noisy"].accuracy_difference[1:] == pytest.approx(tuple(paired), rel=1e-4)
    assert found["true"].accuracy_difference is None
    upper = np.triu_indices(20, 1)
    spearman = stats.spearmanr(tables[0][upper], tables[1][upper]).statistic
    assert found["true"].correlations == pytest.approx({"true": 1, "noisy": spearman})


def test_a_fit_predicts_by_its_own_model_and_a_frame_goes_by_its_index():
    names = np.array([f"item {number}" for number in range(20)])
    judgments = cs.Judgments(names[ROWS], kind="odd-one-out")
    fit = cs.Embedding(ids=names.astype("T"), points=TRUTH, model=cs.STE())
    found = cs.evaluate(judgments, {"fit": fit, "frame": pd.DataFrame(TRUTH, names)[::-1]})
    assert [one.similarity for one in found.values()] == ["model", "distance"]
    assert found["fit"].score.nll == pytest.approx(fit.score(judgments).nll)
    assert found["frame"].accuracy_difference.value == 0


def test_rows_that_one_cannot_predict_are_left_out_for_all():
    with pytest.warns(UserWarning, match="short lacks an item of .* such as 19"):
        found = cs.evaluate(JUDGMENTS, {"whole": TRUTH, "short": TRUTH[:19]})
    assert {one.score.rows for one in found.values()} == {(ROWS < 19).all(1).sum()}


@pytest.mark.parametrize(
    ("embeddings", "similarity", "cause"),
    [
        ({"a": TRUTH}, "angle", "similarity must be one of"),
        ([TRUTH], None, "must be a dict"),
        ({"a": TRUTH[0]}, None, r"shape \(items, features\)"),
        ({"a": TRUTH[:5]}, None, "do the ids match"),
        ({"a": TRUTH * np.r_[np.nan, np.ones(19)][:, None]}, None, "item 0 is not finite"),
        ({"a": TRUTH * np.arange(20)[:, None]}, "cosine", "item 0 is 0"),
    ],
)
def test_bad_embeddings_are_refused(embeddings, similarity, cause):
    with pytest.raises(ValueError, match=cause):
        cs.evaluate(JUDGMENTS, embeddings, similarity=similarity)


def accuracy(features):
    return cs.evaluate(JUDGMENTS, {"a": features}, similarity="dot")["a"].score.accuracy


def test_a_column_that_lists_the_ids_is_no_feature():
    shuffled = pd.DataFrame(TRUTH).assign(picture=range(20)).sample(frac=1, random_state=0)
    with pytest.warns(UserWarning, match="'picture' holds the items' ids"):
        assert accuracy(shuffled.reset_index(drop=True)) == accuracy(TRUTH)
    with pytest.raises(ValueError, match="in the order of the items"):
        cs.embed(jax.random.key(0), JUDGMENTS, features=shuffled.drop(columns="picture"))


def test_stray_rows_are_refused_and_items_that_nobody_judged_are_not():
    points, rows = planted(0, 20)
    stray = np.random.default_rng(1).normal(size=(2, 2))
    with pytest.raises(ValueError, match="22 rows meet 20 ids"):
        cs.evaluate(rows, {"a": np.vstack([stray, points])})
    found = cs.evaluate(rows, {"a": points, "b": np.vstack([points, stray * 1e12])})
    assert found["b"].score.accuracy == found["a"].score.accuracy > 0.8
    assert found["b"].score.nll == pytest.approx(found["a"].score.nll, rel=1e-4)


@pytest.mark.parametrize("people", [2, 3, 5, 30])
def test_an_interval_over_few_people_covers_the_truth(people):
    rng, runs = np.random.default_rng(people), 400
    fit, covered = (
        cs.Embedding(ids=np.arange(3), points=np.array([[0], [1], [3.0]]), model=cs.STE()),
        0,
    )
    for _ in range(runs):
        right = rng.random((people, 100)) < rng.uniform(0.7, 0.9, (people, 1))
        rows = np.where(right.reshape(-1, 1), [0, 1, 2], [0, 2, 1])
        score = tally(fit._mixture, cs.Judgments(rows, groups=np.arange(len(rows)) // 100))
        score = score.score(len(rows))
        covered += abs(score.accuracy - 0.8) < 1.96 * score.stderr_accuracy
    assert covered / runs > 0.95 - 3 * (0.95 * 0.05 / runs) ** 0.5


@pytest.mark.slow
@pytest.mark.parametrize(("similarity", "published"), [("dot", 0.640), ("distance", 0.606)])
def test_spose_scores_on_things_as_is_known(data_file, similarity, published):
    judgments = cs.read_judgments(data_file("things/test_10.txt"), kind="odd-one-out")
    spose = np.load(data_file("things/spose49-embeddings.npy"))
    (found,) = cs.evaluate(judgments, {"spose": spose}, similarity=similarity).values()
    assert found.score.accuracy == pytest.approx(published, abs=0.0005)
