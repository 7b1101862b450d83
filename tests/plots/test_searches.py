import io

import numpy as np

import compsearch_jax as cs
from compsearch_jax.plots.searches import draw


def run(queries, squared_error=None, **settings):
    usual = {"strategy": "gauss", "model": "probit:1", "oracle": "probit:1", "flip_rate": None}
    usual |= {"items": 10, "dim": 2, "searches": len(queries), "stop": "shown"}
    ones = np.ones(len(queries), np.int8)
    fields = {
        "stop": "shown",
        "budget": 9,
        "squared_error": squared_error,
        "settings": usual | settings,
    }
    return cs.Result(queries=np.array(queries), status=ones, targets=ones, **fields)


def test_one_run_gives_the_share_found():
    (panel,) = draw([run([1, 3, 3, 4])]).axes
    assert panel.lines[0].get_xydata().tolist() == [[0, 0], [1, 0.25], [2, 0.25], [3, 0.75], [4, 1]]


def test_a_sweep_gives_a_series_of_means_for_each_other_setting():
    runs = [run([n, n + 2 * dim], items=n, dim=dim) for n in (20, 10) for dim in (1, 2)]
    series = draw(runs).axes[1].containers
    assert {one.get_label(): one.lines[0].get_xydata().tolist() for one in series} == {
        "dim 1": [[10, 11], [20, 21]],
        "dim 2": [[10, 12], [20, 22]],
    }


def test_a_fixed_budget_gives_the_errors():
    figure = draw(
        [run([9, 9], np.array([0, error]), oracle=name) for name, error in [("ckl", 1), ("ste", 3)]]
    )
    figure.savefig(io.BytesIO())
    assert figure.axes[1].containers[0].lines[0].get_ydata().tolist() == [0.5, 1.5]


def test_calibrated_models_are_placed_by_their_flip_rate():
    specs = {0.2: "probit:3", 0.1: "probit:2"}
    runs = [run([1, 3], flip_rate=rate, model=spec, oracle=spec) for rate, spec in specs.items()]
    assert draw(runs).axes[1].containers[0].lines[0].get_xdata().tolist() == [0.1, 0.2]
