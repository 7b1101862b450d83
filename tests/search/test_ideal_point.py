import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from marks import slow
from numpyro.diagnostics import effective_sample_size
from reference import pair_log_prob
from scipy import optimize, special, stats

import compsearch_jax as cs
from compsearch_jax.beliefs.information import mutual_information
from compsearch_jax.search.act_rank import Polytope
from compsearch_jax.search.gauss_cloud import _soft_margin_point
from compsearch_jax.search.on_host import bisectors

KEY, MODEL = jax.random.key(0), cs.Logistic(1.5637)
ITEMS = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)


def answered(search, pairs, key=KEY):
    """The state after the first of each pair has been chosen."""

    def tell(state, step):
        query = cs.Query(jnp.array([0, 1]), step[1])
        return search.tell(step[0], state, query, 0), None

    keys = jax.random.split(key, len(pairs) + 1)
    return jax.lax.scan(tell, search.init(keys[0], budget=len(pairs)), (keys[1:], pairs))[0]


def simulated_answers(model, target, count):
    rng = np.random.default_rng(1)
    pairs = rng.normal(size=(count, 2, len(target))).astype(np.float32)
    kept = np.log(rng.random(count)) < pair_log_prob(model, target, pairs[:, 0], pairs[:, 1])
    return np.where(kept[:, None, None], pairs, pairs[:, ::-1])


@pytest.mark.slow
def test_the_particles_have_the_moments_of_nuts():
    pairs = simulated_answers(MODEL, np.array([0.9, -0.3, 0.1, -0.7]), 100)

    def person():
        target = numpyro.sample("target", dist.Uniform(-1, 1).expand([4]))
        normals = pairs[:, 0] - pairs[:, 1]
        margins = ((target - pairs.mean(1)) * normals).sum(1) / np.linalg.norm(normals, axis=1)
        numpyro.factor("answers", jax.nn.log_sigmoid(MODEL.k * margins).sum())

    sampler = numpyro.infer.NUTS(person)
    nuts = numpyro.infer.MCMC(sampler, num_warmup=500, num_samples=20_000, progress_bar=False)
    nuts.run(KEY)
    draws = np.asarray(nuts.get_samples()["target"], float)
    rows, columns = np.triu_indices(4)

    def terms(points):
        offsets = points - draws.mean(0)
        return np.concatenate([points, offsets[..., rows] * offsets[..., columns]], -1)

    search = cs.IdealPointSearch(ITEMS, MODEL)
    states = jax.vmap(lambda key: answered(search, pairs, key))(jax.random.split(KEY, 40))
    weights = special.softmax(np.asarray(states.log_weights, float), 1)
    ours, theirs = np.einsum("rn,rnt->rt", weights, terms(states.points.mT)), terms(draws)
    their_error = theirs.std(0) / effective_sample_size(theirs[None]) ** 0.5
    assert (
        np.abs(ours.mean(0) - theirs.mean(0)) < 4 * np.hypot(stats.sem(ours), their_error)
    ).all()
    # One run is as good as a fifth of its particles drawn independently.
    assert (ours.std(0) < theirs.std(0) / 200**0.5).all()


def test_an_answer_that_few_particles_agree_with_is_taken_in_stages():
    search = cs.IdealPointSearch(ITEMS[:, :1], cs.Probit(1e-3))
    pairs = jnp.array([[[1.0], [0.98]]])  # The target is above 0.99: five particles in a thousand.
    state = answered(search, pairs)
    grid = np.linspace(0.95, 1, 20_001)
    density = special.softmax(special.log_ndtr((grid - 0.99) / 1e-3))
    deviation = (density @ (grid - density @ grid) ** 2) ** 0.5
    assert search.estimate(state)[0] == pytest.approx(density @ grid, abs=4 * deviation / 200**0.5)
    assert search.spread(state) ** 0.5 == pytest.approx(deviation, rel=4 / 400**0.5)
    assert search.status(state) == cs.Status.HISTORY_FULL


@pytest.mark.parametrize(
    ("utility", "published"),
    [("infogain", True), ("epmv", True), ("mcmv", True), ("epmv", False), ("mcmv", False)],
)
def test_each_utility_picks_the_pair_that_its_formula_names(utility, published):
    model = cs.Logistic(0.5, "constant")
    search = cs.IdealPointSearch(ITEMS, model, utility=utility, published=published, particles=300)
    pairs = list(itertools.combinations(range(len(ITEMS)), 2))
    p, q = ITEMS.astype(float)[np.transpose(pairs)]
    a, b = 2 * (p - q), (p * p - q * q).sum(1)
    for seed in range(5):
        rng = np.random.default_rng(seed)
        draws = rng.normal(rng.uniform(-1, 1, 4), rng.uniform(0.05, 0.5, 4), (300, 4))
        weights = rng.dirichlet(np.ones(300))
        probs, cov = (
            special.expit(model.k * (draws @ a.T - b)),
            np.cov(draws.T, aweights=weights, ddof=0),
        )
        spread, entropy = (
            model.k * np.einsum("pi,ij,pj->p", a, cov, a) ** 0.5,
            stats.bernoulli.entropy,
        )
        length = np.linalg.norm(a, axis=1)
        for_epmv = np.trace(np.cov(ITEMS.T)) ** 0.5 if published else 2 * np.maximum(spread, 1)
        for_mcmv = 1 if published else model.k * length / 1.5637
        values = {
            "infogain": entropy(weights @ probs) - weights @ entropy(probs),
            "epmv": spread - for_epmv * np.abs(weights @ probs - 0.5),
            "mcmv": spread - for_mcmv * np.abs(a @ (weights @ draws) - b) / length,
        }[utility]
        fields = {"points": jnp.asarray(draws.T), "log_weights": jnp.log(weights)}
        asked = search.ask(KEY, search.init(KEY)._replace(**fields)).ids
        assert tuple(sorted(asked.tolist())) == pairs[values.argmax()]


def test_under_the_authors_model_the_default_balance_of_mcmv_is_theirs():
    search = cs.IdealPointSearch(ITEMS, MODEL)
    assert search._balance(jnp.float32(MODEL.k), None) == pytest.approx(1)


def on_particles(utility):
    sizes = {"pairs": 1000, "particles": 300}
    return lambda items, model: cs.IdealPointSearch(items, model, utility=utility, **sizes)


@pytest.mark.parametrize(
    "build",
    [
        slow(on_particles("mcmv"), id="mcmv"),
        slow(on_particles("epmv"), id="epmv"),
        pytest.param(lambda items, model: cs.GaussSearch(items, model, repeat=True), id="gauss"),
        slow(lambda items, model: cs.GreedySearch(items, model, options=4), id="greedy"),
    ],
)
def test_with_accurate_answers_the_error_falls_far_below_the_gaps_between_items(build):
    """The nearest item to a target is 0.1 away in squares, and the papers' rules stall there."""
    rng = np.random.default_rng(0)
    items, targets = rng.uniform(-1, 1, (300, 4)), rng.uniform(-1, 1, (24, 4))
    for sigma in 0.002, 0:
        result = cs.simulate(KEY, build(items, cs.Probit(sigma)), targets=targets, budget=70)
        # Were the median above 0.001, so many would be below it once in a thousand times.
        assert (result.squared_error < 1e-3).sum() >= stats.binom.isf(1e-3, 24, 0.5)


def test_the_propositions_on_mean_cuts():
    """On the most skewed log-concave belief, the exponential, with the mean at 0."""
    draws = stats.expon.ppf((np.arange(10_000) + 0.5) / 10_000) - 1
    probs = special.expit(np.geomspace(0.1, 1000, 20)[:, None] * draws)
    gains = mutual_information([jnp.asarray(probs)], jnp.full(10_000, 1e-4))
    assert (np.diff(gains) > 0).all()
    assert gains[-1] == pytest.approx(stats.bernoulli.entropy(1 / np.e), abs=0.005)
    assert np.abs(probs.mean(1) - 0.5).max() < 0.14


def test_the_soft_margin_point_has_the_lowest_loss_on_a_grid():
    pairs = simulated_answers(cs.Logistic(3), np.array([0.4, -0.2]), 60)
    planes = bisectors(pairs[:, 0], pairs[:, 1])

    def loss(points):
        """With ν = ½, the best ρ and ξ leave minus the mean of the worse half of the margins."""
        w = np.column_stack([points, np.ones(len(points))])
        return -np.sort(w @ planes.T)[:, :30].mean(1) / np.linalg.norm(w, axis=1)

    grid = np.array([*itertools.product(np.linspace(-1, 1, 201), repeat=2)])
    assert loss(_soft_margin_point(pairs)[None])[0] <= loss(grid).min() + 1e-9


def test_gauss_cloud_halves_its_cloud_at_each_stage():
    items = np.linspace(-20, 20, 4001)[:, None]
    search = cs.GaussCloudSearch(items, stages=4)
    state, keys = search.init(KEY, budget=8), jax.random.split(KEY, 500)
    for stage in (2, 3):
        at_stage = state._replace(length=jnp.int32(2 * stage + 1), centre=jnp.array([0.7]))
        shown = jax.vmap(search.ask, (0, None))(keys, at_stage).points
        deviation = items.std() / 2**stage
        assert shown.mean() == pytest.approx(0.7, abs=4 * deviation / 1000**0.5)
        assert shown.std() == pytest.approx(deviation, rel=4 / 2000**0.5)


def test_the_polytope_knows_which_planes_cut_it():
    rng = np.random.default_rng(0)
    pairs = simulated_answers(cs.Probit(1e-9), np.array([0.4, -0.2, 0.1]), 25)
    planes = bisectors(pairs[:, 0], pairs[:, 1])
    polytope, sides = Polytope(planes), []
    for pair in rng.normal(size=(60, 2, 3)):
        plane = bisectors(*pair)
        inside = {"A_ub": -planes[:, :-1], "b_ub": planes[:, -1], "bounds": (-1, 1)}
        low, high = (
            s * optimize.linprog(s * plane[:-1], **inside).fun + plane[-1] for s in (1, -1)
        )
        sides.append(int(low > 0) - int(high < 0))
        assert polytope.side(plane) == polytope.side_of_pair(*pair.tolist()) == sides[-1]
    assert set(sides) == {-1, 0, 1}
    corner = Polytope(np.array([[-1, -1, 0]]) / 2**0.5)  # A right triangle, and its incentre.
    np.testing.assert_allclose(corner.centre, [1 - 2**0.5] * 2)


def test_act_rank_ranks_all_items_from_few_exact_answers(float64):
    items, target = ITEMS[:, :2].astype(float), np.array([0.4, -0.2])
    trace = cs.rollout(KEY, cs.ActRankSearch(items), target, 300, oracle=cs.Probit(0))
    assert trace.status == cs.Status.OUT_OF_ITEMS
    assert trace.queries == 3 * (trace.choices >= 0).sum() < 3 * 30  # Sorting takes over 100.
    ours, true = (np.square(items - x).sum(1).argsort() for x in (trace.estimates[-1], target))
    np.testing.assert_array_equal(ours, true)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: cs.IdealPointSearch(ITEMS, MODEL, utility="best"), "infogain, epmv, mcmv"),
        (lambda: cs.IdealPointSearch(ITEMS, MODEL, particles=5), "particles must be from 32"),
        (lambda: cs.IdealPointSearch(1e30 * ITEMS, MODEL), "rescale them"),
        (lambda: cs.IdealPointSearch(ITEMS, MODEL).init(KEY, budget=10**6), "keeps every answer"),
        (lambda: cs.GaussCloudSearch(ITEMS, stages=0), "stages must be from 1"),
        (lambda: cs.simulate(KEY, cs.ActRankSearch(ITEMS), searches=1), "pass oracle="),
    ],
)
def test_bad_arguments_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@pytest.mark.parametrize("box", [None, slow([[2.0, -9, 0], [9, 9, 9e3]])], ids=["whole", "cut"])
def test_the_posterior_under_a_singular_prior_is_that_of_quadrature(box):
    """The prior is a slanted plane far from the origin, which float32 cannot hold a point on."""
    mean, root = np.array([3.0, -1, 500]), np.array([[1, 0], [0.6, 0.8], [0.3, -0.4]])
    prior = cs.Gaussian.from_moments(mean, root @ root.T)
    pairs = simulated_answers(MODEL, np.array([4.5, -2]) - mean[:2], 12) + np.float32(mean[:2])
    pairs = np.pad(pairs, [(0, 0), (0, 0), (0, 1)])
    search = cs.IdealPointSearch(ITEMS[:, :3], MODEL, prior=prior, box=box, particles=500)
    states = jax.vmap(lambda key: answered(search, pairs, key))(jax.random.split(KEY, 30))

    axis = np.arange(-6, 6, 0.04) + 0.02
    white = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    grid = mean + white @ root.T
    log_density = sum(pair_log_prob(MODEL, grid, *pair.astype(float)) for pair in pairs)
    log_density -= np.square(white).sum(1) / 2 + np.where(box and grid[:, 0] < 2, np.inf, 0)

    def terms(points):
        offsets = points - mean
        return np.concatenate([offsets, offsets * offsets, offsets * np.roll(offsets, 1, -1)], -1)

    weights = special.softmax(np.asarray(states.log_weights, float), 1)
    ours = np.einsum("rn,rnt->rt", weights, terms(np.asarray(states.points.mT, float)))
    expected = special.softmax(log_density) @ terms(grid)
    assert (np.abs(ours.mean(0) - expected) < 4 * stats.sem(ours)).all()
    assert len(np.unique(states.points[0, 0])) > 400  # The moves were taken.


def test_the_cube_is_only_a_default():
    search, prior = cs.IdealPointSearch(ITEMS, MODEL), cs.Gaussian.from_moments([5.0], [[1.0]])
    assert search.replace(items=ITEMS[:, :1]).box.tolist() == [[-1], [1]]
    assert search.replace(items=ITEMS[:, :1], prior=prior).box is None
    boxed = search.replace(items=ITEMS[:, :1], box=[[3], [7]]).replace(particles=500)
    assert stats.kstest(boxed.init(KEY).points[0], stats.uniform(3, 4).cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"prior": np.ones(30)}, "prior must be a Gaussian"),
        ({"prior": (np.zeros(2), np.eye(2))}, r"shape \(2,\), the items 1 axes"),
        ({"box": [[1], [0]]}, "box must be a lower and an upper corner"),
        ({"box": [[0], [np.inf]]}, "finite"),
        ({"box": [0, 1]}, r"shape \(2, 1\)"),
        ({"box": [[5], [6]], "prior": ([0.0], [[1.0]])}, r"box holds 0\.0% of the prior"),
    ],
)
def test_a_wrong_prior_or_box_is_refused(arguments, cause):
    if isinstance(arguments.get("prior"), tuple):
        arguments = arguments | {"prior": cs.Gaussian.from_moments(*arguments["prior"])}
    with pytest.raises(ValueError, match=cause):
        cs.IdealPointSearch(ITEMS[:, :1], MODEL, **arguments)
