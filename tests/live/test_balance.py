import collections

import numpy as np
import pytest

from compsearch_jax.live.search.trials import Balance


@pytest.mark.parametrize("strategies", ["a", "ab", "abc"])
def test_strategies_are_even_for_each_visitor_and_each_target(strategies):
    rng, balance = np.random.default_rng(0), Balance(1, strategies, range(100, 300))
    visits = collections.defaultdict(list)
    for visitor in rng.geometric(0.02, 500):
        mode = "shown" if rng.random() < 0.8 else "any"
        visits[visitor].append(balance.choose(rng, mode, visits[visitor]))
        balance.note(visits[visitor][-1])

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


def test_visitors_who_search_once_are_dealt_evenly_whatever_an_earlier_trial_did():
    rng, balance, dealt = np.random.default_rng(0), Balance(2, "ab", range(5)), ""
    pilot = [{"trial": 1, "mode": "any", "strategy": "a", "target": None}] * 90
    for search in pilot:
        balance.note(search)
    for _ in range(40):
        balance.note(search := balance.choose(rng, "any", pilot))
        dealt += search["strategy"]
    assert {dealt[start : start + 2] for start in range(0, 40, 2)} == {"ab", "ba"}
