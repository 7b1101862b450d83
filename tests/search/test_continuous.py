import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import pair_log_prob
from scipy import stats

import compsearch_jax as cs

KEY, MODEL = jax.random.key(0), cs.GammaCKL(5)


def assert_median_below(result, bar):
    """By a sign test, which needs no standard error of the median."""
    below = int((result.log10_distance < bar).sum())
    assert stats.binomtest(below, result.done, alternative="greater").pvalue < 0.01


@pytest.mark.slow
def test_free_gauss_approaches_the_cramer_rao_bound():
    """A cut through the target has the Fisher information 2/(πσ²), shared among the axes."""
    search = cs.FreeGaussSearch(2, cs.Probit(0.1))
    result = cs.simulate(KEY, search, searches=2000, budget=2000)
    bound = 2**2 * np.pi * 0.1**2 / (2 * 2000)
    assert result.mean_squared_error == pytest.approx(bound, abs=4 * result.stderr_squared_error)


@pytest.mark.slow
def test_particle_search_converges_exponentially(float64):
    search = cs.ParticleSearch(5, cs.GammaCKL(10))
    assert_median_below(cs.simulate(KEY, search, searches=12, budget=300), -11)


@pytest.mark.slow
def test_the_heuristic_converges_in_two_dimensions(float64):
    search = cs.HeuristicBacktrackSearch(2, MODEL)
    assert_median_below(cs.simulate(KEY, search, searches=30, budget=300), -4)


@pytest.mark.slow
def test_in_five_dimensions_the_heuristic_needs_its_shells():
    search = cs.HeuristicBacktrackSearch(5, cs.GammaCKL(10))
    shells, uniform = (
        cs.simulate(KEY, one, searches=20, budget=1500)
        for one in (search, search.replace(shells=False))
    )
    assert_median_below(shells, -3)
    assert shells.compare(uniform, measure="log10_distance").high < -1


@pytest.mark.parametrize("dim", [2, 3])
def test_the_test_of_a_cell_separates_inside_from_far(dim):
    search, rng = cs.BacktrackSearch(dim, MODEL), np.random.default_rng(0)
    state = search.init(KEY)
    query = search.ask(KEY, state)
    centre, beside = np.asarray(query.points, float)
    half_edge = np.linalg.norm(beside - centre) / (1 + dim)
    corners = [*itertools.product((-1, 1), repeat=dim)]
    inside = centre + half_edge * np.vstack([rng.uniform(-1, 1, (500, dim)), corners])
    directions = np.vstack([rng.normal(size=(500, dim)), -np.eye(dim)])
    far = centre + directions / np.linalg.norm(directions, axis=1, keepdims=True) / 16
    least, most = (np.exp(pair_log_prob(MODEL, x, centre, beside)) for x in (inside, far))

    counts = jnp.arange(query.repeats + 1)
    after = jax.vmap(lambda c: search.tell(KEY, state, query, jnp.stack([c, query.repeats - c])))(
        counts
    )
    most_rejected = (after.highest[:, 0] < 0).sum() - 1
    allowed = 0.05 / (search.queries_a_stage / query.repeats)
    assert stats.binom.cdf(most_rejected, query.repeats, least.min()) <= allowed * 1.001
    assert stats.binom.sf(most_rejected, query.repeats, most.max()) <= allowed * 1.001


@pytest.mark.slow
def test_backtracking_halves_the_region_at_each_stage_past_two_billion_queries(float64):
    search = cs.BacktrackSearch(2, MODEL, repeats=50_000)
    marks = search.queries_a_stage * np.arange(1, 11)
    result = cs.simulate(KEY, search, searches=8, budget=int(marks[-1]), record=marks)
    assert (result.queries == marks[-1]).all()
    assert marks[-1] > 2**31
    # The target stays in the region, whose edge is 2^−stage.
    assert (result.curves.mean_squared_error <= 2 * (0.5 ** np.arange(1, 11) / 2) ** 2).all()


@pytest.mark.parametrize("lies", [1, 3])
def test_backtracking_recovers_from_forced_wrong_steps(lies):
    search, target, decoy = (
        cs.BacktrackSearch(2, MODEL),
        jnp.array([0.15, 0.2]),
        jnp.array([0.9, 0.8]),
    )
    cells = search.queries_a_stage // search.repeats

    @jax.jit
    def stage(state, point, key):
        def test(state, key):
            query = search.ask(key, state)
            first = jax.random.binomial(
                key, query.repeats, jnp.exp(MODEL.log_prob(point, *query.points))
            )
            return search.tell(key, state, query, jnp.stack([first, query.repeats - first])), None

        return jax.lax.scan(test, state, jax.random.split(key, cells))[0]

    state, holds, edges = search.init(KEY), [], []
    for number in range(lies + 8):
        state = stage(state, decoy if number < lies else target, jax.random.fold_in(KEY, number))
        edges.append(float(12 * search.spread(state)) ** 0.5)
        holds.append(bool(jnp.abs(search.estimate(state) - target).max() <= edges[-1] / 2))
    assert not any(holds[:lies])
    assert edges[lies] > edges[lies - 1]
    assert all(holds[-6:])
    assert edges[-1] <= 2**-6 * 1.001


def test_a_new_model_sizes_the_test_anew():
    search = cs.BacktrackSearch(2, MODEL)
    assert search.replace(model=cs.CKL()).repeats == cs.BacktrackSearch(2, cs.GammaCKL(2)).repeats
    assert search.replace(model=cs.CKL()).repeats > search.repeats


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: cs.BacktrackSearch(1, MODEL), "2 or 3 dimensions"),
        (lambda: cs.BacktrackSearch(4, MODEL), "2 or 3 dimensions"),
        (lambda: cs.BacktrackSearch(2, cs.Probit(1)), "assumes a GammaCKL"),
        (lambda: cs.BacktrackSearch(2, cs.GammaCKL(0)), "too noisy, or too sure"),
        (lambda: cs.BacktrackSearch(2, cs.GammaCKL(100)), "too noisy, or too sure"),
        (
            lambda: cs.rollout(KEY, cs.BacktrackSearch(2, MODEL), [0.1, 0.2], 2**31),
            "jax_enable_x64",
        ),
        (lambda: cs.FreeGaussSearch(2, MODEL), "assumes a Probit"),
        (lambda: cs.ParticleSearch(0, MODEL), "dim must be from 1"),
        (lambda: cs.rollout(KEY, cs.ParticleSearch(3, MODEL), [0.1, 0.2]), "2 coordinates"),
    ],
)
def test_bad_arguments_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
