import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import uniform_items

import compsearch_jax as cs
from compsearch_jax.simulation.claims import combine_claims, judge

KEY, ITEMS, MODEL = jax.random.key(2), uniform_items(200, 3), cs.Probit(0.3)
RUN = {"budget": 12, "lanes": 8, "claims": True}


def by_sessions(search, result):
    """For each search and screen: whether there is a claim, the claim, and whether it held."""
    table = np.zeros((3, len(result.queries), result.budget))
    for number, target in enumerate(result.targets):
        answers = []
        for screen in range(result.queries[number] - result.found[number]):
            ids, choice = result.traces.ids[number, screen], result.traces.choices[number, screen]
            answers.append({"options": ids.tolist(), "position": int(choice), "found": False})
            best = dict(cs.Session(search, answers=answers).best(10))
            table[:, number, screen] = 1, sum(best.values()), target in best
    return table


def between(counts, sums):
    """The standard error of Σ sums / Σ counts over independent units (Cochran 1977, 6.9)."""
    residuals, units = sums - sums.sum() / counts.sum() * counts, (counts > 0).sum()
    return np.sqrt(np.square(residuals).sum() * units / (units - 1)) / counts.sum()


@pytest.mark.slow
def test_the_claims_are_those_of_a_session():
    search, seen = cs.GaussSearch(ITEMS, MODEL), uniform_items(200, 2)
    result = cs.simulate(KEY, search, searches=40, items=seen, record="answers", **RUN)
    made, claimed, held = by_sessions(search, result)
    assert 0 < result.found.sum() < 40
    frame = result.claims.to_frame()
    assert frame.index.tolist() == [*range(1, 13)]
    np.testing.assert_array_equal(frame["count"], made.sum(0))
    np.testing.assert_allclose(frame["claimed"], claimed.sum(0) / made.sum(0), rtol=1e-4)
    np.testing.assert_allclose(frame["held"], held.sum(0) / made.sum(0))
    pooled, counts = result.claims.over(3, 9), made[:, 2:9].sum(1)
    for name, values in {"claimed": claimed, "held": held, "gap": claimed - held}.items():
        sums = values[:, 2:9].sum(1)
        assert pooled[name] == pytest.approx(sums.sum() / counts.sum(), rel=1e-3)
        assert pooled[f"stderr_{name}"] == pytest.approx(between(counts, sums), rel=1e-3)


@pytest.mark.parametrize("count", [4, 30])
def test_ties_and_items_without_mass_rank_as_in_a_stable_sort(either_tuning, count):
    rng = np.random.default_rng(0)
    scores = rng.choice([-np.inf, -200, -2, -1, 0], (200, count)).astype(np.float32)
    scores[:, 0], targets = -1, rng.integers(count, size=200)
    found = jax.jit(jax.vmap(judge))(jnp.asarray(scores), targets)
    for row, target, (claimed, held) in zip(scores, targets, np.asarray(found), strict=True):
        best, masses = np.argsort(-row, kind="stable")[:10], np.exp(row.astype(float))
        assert claimed == pytest.approx(masses[best].sum() / masses.sum(), rel=1e-5)
        assert held == (target in best and row[target] > -np.inf)


@pytest.fixture(scope="module")
def search():
    return cs.RandomSearch(ITEMS, MODEL)


def test_a_true_model_keeps_its_claims_and_one_with_too_little_noise_does_not(search):
    true = cs.simulate(KEY, search, searches=2000, **RUN).claims.over()
    assert abs(true["gap"]) < 4 * true["stderr_gap"]
    sure = search.replace(model=cs.Probit(0.05))
    wrong = cs.simulate(KEY, sure, searches=2000, oracle=MODEL, **RUN).claims.over()
    assert wrong["gap"] > 10 * wrong["stderr_gap"]


def test_claims_are_the_same_streamed_resumed_and_saved(search, tmp_path):
    whole = cs.simulate(KEY, search, searches=300, **RUN)
    for run in cs.simulate, cs.stream:
        folder = tmp_path / run.__name__
        run(KEY, search, searches=100, checkpoint=folder, **RUN)
        cs.save(tmp_path / "run.npz", run(KEY, search, searches=300, checkpoint=folder, **RUN))
        assert cs.load(tmp_path / "run.npz")[0].claims.over() == pytest.approx(whole.claims.over())


@pytest.mark.slow
def test_claims_change_no_search_and_a_run_without_them_is_not_resumed(search):
    plain = cs.simulate(KEY, search, searches=300, **RUN | {"claims": False})
    assert plain.claims is None
    claiming = cs.simulate(KEY, search, searches=300, **RUN)
    np.testing.assert_array_equal(plain.queries, claiming.queries)
    with pytest.raises(ValueError, match="claims was False"):
        cs.simulate(KEY, search, searches=300, resume=plain, **RUN)


def test_over_sets_of_items_the_error_is_between_the_sets(search):
    keys = jax.random.split(KEY, 3)
    sets = [cs.simulate(key, search, searches=100, **RUN).claims for key in keys]
    counts, means = np.array([(one.over()["count"], one.over()["held"]) for one in sets]).T
    whole = combine_claims(sets).over()
    assert whole["held"] == pytest.approx(np.average(means, weights=counts))
    assert whole["stderr_held"] == pytest.approx(between(counts, counts * means))
    assert np.isnan(sets[0].over(13, 50)["held"])  # Past the budget.


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"stop": "top"}, "under stop=.top."), ({"targets": ITEMS[:3]}, "items, not points")],
)
def test_claims_that_could_not_be_judged_are_refused(search, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        cs.simulate(KEY, search, **RUN | arguments)
