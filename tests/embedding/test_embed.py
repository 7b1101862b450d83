import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from judged import OwnModel, answers, misfit, planted, questions, singled_out_probs
from marks import slow
from reference import choice_probs, pair_log_prob
from scipy import optimize

import compsearch_jax as cs
from compsearch_jax.embedding import driver, tuning
from compsearch_jax.judgments.splits import host_generator, validation_rows

KEY = jax.random.key(0)
ORACLE = cs.TSTE(8)
TRUTH, ROWS = planted(0, model=ORACLE)
TEST = answers(np.random.default_rng(1), TRUTH, 20_000, ORACLE)
# With k parameters and m rows, the excess loss is χ²(k)/2m. This is 5 deviations above its mean.
MOST_EXCESS = (59 + 5 * np.sqrt(2 * 59)) / (2 * 2000)


def excess_loss(fit, oracle=ORACLE, test=TEST):
    return pair_log_prob(oracle, *TRUTH[test.T]).mean() - fit.log_prob(test).mean()


@pytest.fixture(scope="module")
def fit():
    return cs.embed(KEY, ROWS, dim=2)


def test_the_default_fit_finds_the_layout_and_repeats(fit):
    assert (fit.converged, fit.std, fit.method, type(fit.model)) == (True, None, "mle", cs.TSTE)
    assert misfit(fit.points, TRUTH) < 0.2
    assert excess_loss(fit) < MOST_EXCESS
    np.testing.assert_allclose(
        fit.log_prob(TEST), fit.model.log_prob(*fit.points[TEST.T]), atol=1e-4
    )
    if jax.default_backend() == "cpu":
        np.testing.assert_array_equal(cs.embed(KEY, ROWS, dim=2).points, fit.points)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "oracle"),
    [
        (cs.Probit(1e-4), cs.Probit(0.4)),
        (cs.Probit(300), cs.Probit(0.4)),
        (cs.STE(), cs.STE()),
        (OwnModel(), OwnModel.twin),
    ],
)
def test_a_given_model_is_kept_and_its_units_do_not_matter(model, oracle):
    rows = answers(np.random.default_rng(2), TRUTH, 22_000, oracle)
    found = cs.embed(KEY, rows[:2000], dim=2, model=model)
    assert found.model == model
    assert excess_loss(found, oracle, rows[2000:]) < MOST_EXCESS


def test_the_noise_comes_from_the_data():
    points, rows = planted(2, count=20_000, model=cs.GammaCKL(4))
    found = cs.embed(KEY, rows, dim=2, model=cs.GammaCKL(1), fit_noise=True)
    # The Fisher information of γ in the 2,000 validation rows.
    logits = pair_log_prob(cs.GammaCKL(4), *points[rows.T])
    chance = np.exp(logits)
    information = 2000 * np.mean(
        chance * (1 - chance) * ((logits - np.log1p(-chance + 1e-300)) / 4) ** 2
    )
    assert abs(found.model.gamma - 4) < 4 / np.sqrt(information)


@pytest.mark.parametrize("batch", [None, 40], ids=["table", "minibatches"])
def test_with_all_fixed_it_reaches_the_optimum_that_scipy_finds(batch):
    def loss(flat):
        points = flat.reshape(-1, 6)
        return (flat**2).sum() / (2 * 0.8**2) - pair_log_prob(cs.STE(), *points[rows.T]).sum()

    _, rows = planted(3, items=12, dim=6, count=400)
    found = cs.embed(KEY, rows, dim=6, model=cs.STE(), prior_std=0.8, batch=batch)
    best = optimize.minimize(loss, np.random.default_rng(0).normal(size=72), method="L-BFGS-B").fun
    assert loss(found.points.ravel().astype(float)) == pytest.approx(best, abs=400 * 1e-3)


def test_a_vote_of_7_to_3_is_predicted_as_that():
    votes = cs.Judgments([[0, 1, 2], [0, 2, 1]], weights=[700, 300])
    assert np.exp(cs.embed(KEY, votes, dim=2).log_prob([0, 1, 2])) == pytest.approx(0.7, abs=0.02)


@pytest.mark.filterwarnings("ignore:the items fall")
@pytest.mark.parametrize("count", [1, 5, 45])
def test_a_few_rows_are_not_drowned_by_the_prior(count):
    assert cs.embed(KEY, ROWS[:count], dim=2, items=30).score(ROWS[:count]).nll < 0.4


@pytest.mark.filterwarnings("ignore:held-out answers are predicted no better")
@pytest.mark.parametrize("model", [None, slow("ste")])
def test_held_rows_that_mislead_do_not_put_all_items_on_one_point(model):
    """Five answers an item, at the default dimension, with the rows set aside all reversed."""
    truth, rows = planted(0, items=100, count=500)
    (held,) = validation_rows(host_generator(KEY, 0), cs.Judgments(rows))
    rows[held] = rows[held][:, [0, 2, 1]]
    found = cs.embed(KEY, rows, model=model)
    assert found.validation.accuracy < 0.5
    score = found.score(answers(np.random.default_rng(1), truth, 5000, None))
    assert score.accuracy > 0.5 + 5 * 0.5 / np.sqrt(5000)
    assert score.nll < np.log(2)


@pytest.mark.slow
def test_small_points_under_a_wide_prior_are_no_collapse(monkeypatch):
    """With exact features, t-STE's prior grows a hundredfold."""
    truth, rows = planted(0)
    found = cs.embed(KEY, rows, dim=2, features=truth)
    assert np.linalg.norm(found.points, axis=1).mean() < tuning.NO_NORM * found.prior_std
    monkeypatch.setattr(tuning, "escape_collapse", lambda driver, first, outcome: outcome)
    assert cs.embed(KEY, rows, dim=2, features=truth).prior_std == pytest.approx(
        found.prior_std, rel=0.1
    )


def test_weights_that_sum_to_one_are_not_drowned_by_the_prior(fit):
    shares = cs.Judgments(ROWS, weights=np.full(2000, 1 / 2000))
    assert misfit(cs.embed(KEY, shares, dim=2).points, fit.points) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["odd-one-out", "most-central", "ranking"])
def test_other_kinds_give_the_layout_back(kind):
    rng, model = np.random.default_rng(4), cs.TSTE(6)
    rows = questions(rng, 30, 2000, 5 if kind == "ranking" else 3)
    for row in rows:
        if kind == "ranking":
            weights = np.log(choice_probs(model, TRUTH[row[0]], TRUTH[row[1:]]))
            row[1:] = row[1:][np.argsort(-weights - rng.gumbel(size=4))]
        else:
            place = rng.choice(3, p=singled_out_probs(model, kind, TRUTH[row]))
            row[:] = np.roll(row, (2 if kind == "odd-one-out" else 0) - place)
    assert misfit(cs.embed(KEY, cs.Judgments(rows, kind=kind), dim=2).points, TRUTH) < 0.35


@pytest.mark.parametrize("model", [None, cs.GammaCKL(1)], ids=["default", "gamma-ckl"])
@pytest.mark.parametrize("dim", [slow(1), 2])
def test_exact_answers_give_the_layout_back_from_every_seed(dim, model):
    for seed in range(6):
        points, rows = planted(seed, dim=dim, model=None)
        found = cs.embed(jax.random.key(seed), rows, dim=dim, model=model, fit_noise=True)
        assert misfit(found.points, points) < 0.15


@pytest.mark.parametrize("dim", [slow(2), slow(5)])
def test_the_dimension_is_found(dim):
    _, rows = planted(5, items=60, dim=dim, count=8000)
    assert cs.embed(KEY, rows, dim="auto").points.shape == (60, dim)


def test_a_warm_start_is_cheaper_keeps_the_frame_and_takes_new_items():
    cold, warm, old = [], [], ROWS[(ROWS != 29).all(1)]
    first = cs.embed(KEY, old, dim=2, on_chunk=cold.append)
    second = cs.embed(KEY, ROWS, start=first, on_chunk=warm.append)
    assert warm[-1].steps <= cold[-1].steps / 2
    assert (second.model, second.ids[-1]) == (first.model, 29)
    assert np.abs(second.points[:29] - first.points).mean() < 0.1 * first.points.std()
    assert excess_loss(second) < MOST_EXCESS


def test_a_refit_says_which_items_it_drops(fit):
    with pytest.warns(UserWarning, match="1 items of the start"):
        cs.embed(KEY, ROWS[(ROWS != 29).all(1)], start=fit)


def test_a_refit_with_a_few_more_rows_compiles_nothing(fit, compilations):
    cs.embed(KEY, ROWS[:1900], start=fit)
    compilations.clear()
    cs.embed(KEY, ROWS[:1910], start=fit)
    assert compilations == []


def test_ids_are_labels_and_an_unjudged_item_sits_in_the_middle():
    names = np.array([f"item {i}" for i in range(31)])
    found = cs.embed(KEY, names[ROWS], dim=2, items=names)
    assert found.ids.tolist() == names.tolist()
    assert misfit(found.points[:30], TRUTH) < 0.2
    np.testing.assert_allclose(found.points[30], found.points[:30].mean(0), atol=1e-4)
    with pytest.raises(ValueError, match="no item with the id pear"):
        found.log_prob(["item 1", "item 2", "pear"])


def test_unconnected_groups_get_a_warning():
    rows = np.vstack([planted(0, 15, count=1000)[1], 15 + planted(1, 15, count=1000)[1]])
    with pytest.warns(UserWarning, match=r"2 groups that no judgment connects \(of 15, 15"):
        cs.embed(KEY, rows, dim=2)


def test_answers_without_structure_get_a_warning():
    with pytest.warns(UserWarning, match="no better than by chance"):
        cs.embed(KEY, questions(np.random.default_rng(0), 30, 2000), dim=2)


def test_a_fit_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(driver, "_MOST_ROUNDS", 2)
    monkeypatch.setattr(driver, "_FEWEST_STEPS", 4)
    with pytest.warns(UserWarning, match="not converged"):
        assert not cs.embed(KEY, ROWS, dim=2).converged


def test_a_fit_that_diverges_says_so():
    class Broken:
        def log_prob(self, anchor, near, far):
            return -1 - jnp.sqrt(jnp.sum(near - near)) - jnp.sum((near - anchor) ** 2)

    with pytest.raises(ValueError, match="diverged"):
        cs.embed(KEY, ROWS, dim=2, model=Broken())


@pytest.mark.slow
@pytest.mark.usefixtures("float64")
def test_float64_goes_through_every_stage():
    found = cs.embed(KEY, ROWS, dim=2, method="posterior", draws=64)
    assert found.draws.dtype == found.mode.points.dtype == found.log_prob(TEST).dtype == np.float64
    assert excess_loss(found) < MOST_EXCESS


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": 0}, "dim must be from 1"),
        ({"dim": 2.5}, "whole number"),
        ({"method": "map"}, "method must be"),
        ({"model": "probitt"}, "no model 'probitt'"),
        ({"model": cs.Probit}, "object with log_prob"),
        ({"model": cs.Probit(0)}, "no slope"),
        ({"model": cs.Probit(np.ones(2))}, "single numbers"),
        ({"model": OwnModel(), "fit_noise": True}, "pytree of 1 to"),
        ({"prior_std": 0}, "positive"),
        ({"draws": 2}, "at least 8"),
        ({"start": TRUTH}, "must be an Embedding"),
        ({"items": 10**7, "dim": 1000}, "GB of memory"),
        ({"features": np.ones((5, 2)), "items": 30}, "a row for each"),
        ({"features": TRUTH, "method": "posterior"}, "not posterior"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        cs.embed(KEY, ROWS, **options)


def test_an_mle_has_no_intervals_and_a_csv_no_predictions(fit):
    with pytest.raises(ValueError, match="posterior or variational"):
        fit.interval(TEST)
    with pytest.raises(ValueError, match="no model"):
        dataclasses.replace(fit, model=None).log_prob(TEST)
