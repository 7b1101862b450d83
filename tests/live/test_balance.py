import collections

import numpy as np
import pytest

from compsearch_jax.live.balance import Balance


@pytest.mark.parametrize("strategies", ["a", "ab", "abc"])
def test_strategies_are_even_for_each_visitor_and_each_target(strategies):
    rng, balance = np.random.default_rng(0), Balance(strategies, range(100, 300))
    visits = collections.defaultdict(list)
    for visitor in rng.geometric(0.02, 500):
        mode = "shown" if rng.random() < 0.8 else "any"
        strategy, target = balance.choose(rng, mode, visits[visitor])
        balance.note(mode, strategy, target)
        visits[visitor].append({"mode": mode, "strategy": strategy, "target": target})

    def unevenness(searches):
        return np.ptp([sum(one["strategy"] == name for one in searches) for name in strategies])

    by_target = collections.defaultdict(list)
    for searches in visits.values():
        shown = [one for one in searches if one["mode"] == "shown"]
        assert unevenness(shown) <= 1
        assert unevenness([one for one in searches if one["mode"] == "any"]) <= 1
        assert len({one["target"] for one in shown}) == len(shown)
        for one in shown:
            by_target[one["target"]].append(one)
    uneven = [unevenness(searches) for searches in by_target.values()]
    assert max(uneven) <= 1
    assert sum(uneven) <= 6


def test_visitors_who_search_once_are_dealt_evenly():
    rng, balance, dealt = np.random.default_rng(0), Balance("ab", range(5)), ""
    for _ in range(40):
        dealt += balance.choose(rng, "any", [])[0]
        balance.note("any", dealt[-1], None)
    assert {dealt[start : start + 2] for start in range(0, 40, 2)} == {"ab", "ba"}
