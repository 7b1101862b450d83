"""Tails, quantiles, rates, bands and growth, on runs whose truth is known."""

import dataclasses
import functools

import jax
import numpy as np
import pytest
from scipy import stats

import compsearch_jax as cs
from compsearch_jax.simulation.curves import Groups, Tally
from compsearch_jax.simulation.groups import CURVE_GROUPS

KEY, TRIALS, MARKS = jax.random.key(0), 300, np.arange(5, 105, 5)


def result_of(queries, budget=1000, **more):
    status = np.where(queries > budget, cs.Status.OUT_OF_BUDGET, cs.Status.FOUND)
    fields = {"queries": np.minimum(queries, budget), "targets": np.zeros(len(queries), int)}
    return cs.Result(**fields, status=status, stop="shown", budget=budget, **more)


def curves_of(squares, at_floor=0):
    """From each search's squared errors, (searches, marks)."""
    rows = np.stack(np.broadcast_arrays(1, at_floor, np.log10(squares) / 2, squares), 2)
    sums = np.zeros((CURVE_GROUPS, *rows.shape[1:]))
    np.add.at(sums, np.arange(len(rows)) % CURVE_GROUPS, rows)
    fields = dict.fromkeys(["mean_squared_error", "stderr_squared_error", "median_log10_distance"])
    return cs.Curves(queries=MARKS, **fields, _groups=Groups(sums), _targets=(len(rows), 0))


def running_means(rng, searches):
    """Squared errors of a mean of m normal draws in two dimensions. Their mean is 2/m."""
    walks = rng.normal(0, 5**0.5, (searches, len(MARKS), 2)).cumsum(1)
    return np.square(walks / MARKS[:, None]).sum(2)


def assert_covers(covers, most=1.0):
    """A true 95% lies four standard errors above 90%."""
    share = np.mean([covers(np.random.default_rng(seed)) for seed in range(TRIALS)])
    assert 0.9 <= share <= most


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def test_a_tail_has_the_exact_binomial_interval():
    result = result_of(np.arange(1, 201), budget=190)
    exact = stats.binomtest(50, 200).proportion_ci()
    assert result.tail(150) == pytest.approx((0.25, exact.low, exact.high))
    none = result_of(np.ones(500_000, int)).tail(30)
    assert none == pytest.approx((0, 0, 1 - 0.025 ** (1 / 500_000)))
    with pytest.raises(cs.BadArgument, match="beyond the budget of 190, which cut off 10"):
        result.tail(191)


def test_a_quantile_lies_between_the_order_statistics_of_the_binomial_law():
    low, high = stats.binom(200, 0.9).ppf([0.025, 0.975])
    assert result_of(np.arange(1, 201)).quantile_interval(0.9) == (180, low, high + 1)


def test_a_quantile_beyond_the_sample_says_so():
    with pytest.warns(UserWarning, match="at least 368 searches, and there are 200"):
        assert result_of(np.arange(1, 201)).quantile_interval(0.99).high == np.inf
    with pytest.warns(UserWarning, match="only 100 of the 200 searches found"):
        found = result_of(np.arange(1, 201), budget=100).quantile_interval(0.9)
    assert found == (np.inf, 101, np.inf)


def test_searches_that_broke_down_are_named():
    result = dataclasses.replace(result_of(np.arange(1, 4)), status=np.array([1, 1, 5]))
    assert "broken_down=1" in repr(result)
    with pytest.warns(UserWarning, match="1 of the 3 searches broke down"):
        assert result.tail(50).value == 1 / 3


def test_tails_and_quantiles_cover_when_sets_of_items_differ():
    rates, sets = np.linspace(0.05, 0.2, 301), np.repeat(np.arange(10), 200)
    tails = ((1 - rates) ** np.arange(100)[:, None]).mean(1)

    def run(rng):
        return result_of(rng.geometric(rng.choice(rates, 10)[sets]), item_set=sets)

    assert_covers(lambda rng: holds(run(rng).tail(15), tails[15]))
    assert_covers(lambda rng: holds(run(rng).quantile_interval(0.8), np.argmax(tails <= 0.2)))


@pytest.mark.parametrize("searches", [40, 500])
def test_a_rate_covers_though_the_points_share_their_searches(searches):
    def curves(rng, scale=1):
        return curves_of(running_means(rng, searches) * scale)

    assert_covers(lambda rng: holds(curves(rng).rate(start=20), -1), 0.99)
    halving = MARKS * np.exp(-0.2 * MARKS)
    fit = {"measure": "log10_distance", "law": "exponential"}
    assert_covers(lambda rng: holds(curves(rng, halving).rate(**fit), -0.1), 0.99)


@pytest.mark.parametrize("searches", [10, 500])
def test_a_band_holds_for_the_whole_curve(searches):
    def covers(rng):
        shared = running_means(rng, searches)
        gap = curves_of(shared + 1.5 * running_means(rng, searches)).compare(
            curves_of(shared + running_means(rng, searches))
        )
        return ((gap.low <= 1 / MARKS) & (gap.high >= 1 / MARKS)).all()

    assert_covers(covers, 0.99 if searches > 10 else 1)


def test_points_at_the_floor_are_left_out():
    squares = np.maximum(np.exp(-0.4 * MARKS), 1e-12) * np.ones((50, 1))
    curves = curves_of(squares, at_floor=squares <= 1e-12)
    assert curves.rate(law="exponential").value == pytest.approx(-0.4)
    with pytest.raises(ValueError, match="7 lie in this range, and 0 above"):
        curves.rate(law="exponential", start=70)


def test_growth_covers_though_the_runs_share_their_keys():
    def covers(rng):
        luck, runs = rng.random(400), []
        for items in 100, 1000, 10_000:
            for strategy, power in [("a", 0.2), ("b", 0.3)][:: rng.choice([1, -1])]:
                shares = np.where(rng.random(400) < 0.5, luck, rng.random(400))
                queries = stats.geom(1 / (2 * items**power)).ppf(shares).astype(int)
                settings = {"items": items, "dim": 2, "strategy": strategy}
                runs.append(result_of(queries, settings=settings))
        frame = cs.Runs(runs).growth().set_index("strategy")
        return holds(frame.loc["b"], 0.3)

    assert_covers(covers, 0.99)


@pytest.mark.slow
def test_a_run_its_stream_and_its_file_give_the_rate_of_the_traces(tmp_path):
    search = cs.FreeGaussSearch(2, cs.Probit(0.1))
    run = functools.partial(cs.simulate, KEY, searches=300, budget=40, record=True)
    kept, noisier = run(search), run(search.replace(model=cs.Probit(0.2)))
    ours, theirs = (
        np.square(r.traces.estimates - r.targets[:, None]).sum(2) for r in (kept, noisier)
    )
    expected = np.polyfit(np.log(np.arange(10, 41)), np.log(ours.mean(0)[9:]), 1)[0]
    cs.save(tmp_path / "run.npz", kept)
    streamed = cs.stream(KEY, search, searches=300, budget=40, record="curves")
    for one in kept, streamed, cs.load(tmp_path / "run.npz")[0]:
        assert one.curves.rate(start=10).value == pytest.approx(expected, 1e-3)
        assert one.curves.rate(start=10) == pytest.approx(kept.curves.rate(start=10), 1e-3)
        gap = one.curves.compare(noisier.curves)
        np.testing.assert_allclose(gap.mean, (ours - theirs).mean(0), 1e-2)
    elsewhere = dataclasses.replace(noisier.curves, _targets=None)
    other = dataclasses.replace(noisier, targets=noisier.targets / 2, curves=elsewhere)
    with pytest.raises(ValueError, match="same targets"):
        kept.curves.compare(other.curves)


@pytest.mark.slow
def test_a_search_that_reaches_the_floor_of_its_floats_keeps_its_rate():
    search = cs.FreeGaussSearch(1, cs.Probit(0.0))
    curves = cs.simulate(KEY, search, searches=100, budget=200, record="curves").curves
    assert curves._groups.share_at_floor()[[0, -1]].tolist() == [0, pytest.approx(1, abs=0.5)]
    fit = functools.partial(curves.rate, "log10_distance", law="exponential")
    assert fit().value == pytest.approx(fit(end=12).value, rel=0.25)


def test_curves_that_an_earlier_release_began_say_what_they_lack():
    new = Tally.empty(MARKS, 1)
    old = Tally.of({name: array for name, array in new.bundle().items() if name != "groups"})
    with pytest.raises(ValueError, match="earlier release"):
        (old + new).curves().rate()
