import json
from collections import namedtuple

import jax
import numpy as np
import pytest
from reference import uniform_items

import compsearch_jax as cs
from compsearch_jax.cli.main import main

KEY = jax.random.key(3)
SMALL = {"items": 60, "dim": 3, "model": ["probit:0.1", cs.Probit(0.2)], "searches": 500}
COMMAND = "simulate --items 60 --dim 3 --model probit:0.1,probit:0.2 --searches 500 --seed 3 --json"


def command(capsys, *more):
    with pytest.raises(SystemExit, match="0"):
        main([*COMMAND.split(), *more])
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_the_frame_is_what_the_command_prints(capsys):
    frame, lines = cs.sweep(KEY, **SMALL).to_frame(), command(capsys)
    flat = ["quantiles_0.5", "quantiles_0.9", "quantiles_0.99", "share_within_20"]
    assert list(frame.columns) == [*lines[0], *flat]
    assert frame.model_parameter.tolist() == frame.oracle_parameter.tolist() == [0.1, 0.2]
    for name in frame.columns.drop(["searches_per_s", "compile_s", *flat]):
        assert frame[name].tolist() == [line[name] for line in lines], name


def test_the_command_finishes_what_an_interrupted_call_saved(tmp_path, capsys):
    def press_ctrl_c(run):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cs.sweep(KEY, checkpoint=tmp_path, on_run=press_ctrl_c, **SMALL)
    assert capsys.readouterr() == ("", "")
    assert [one["resumed_from"] for one in command(capsys, f"--checkpoint={tmp_path}")] == [500, 0]


def test_features_and_any_key_give_the_searches_of_simulate(tmp_path):
    key, items = jax.random.fold_in(KEY, 1), uniform_items(60, 3)
    runs = cs.sweep(key, items=items, model="probit:0.1", searches=500)
    result = cs.simulate(key, cs.GaussSearch(items, cs.Probit(0.1)), searches=500)
    np.testing.assert_array_equal(runs[0].queries, result.queries)
    cs.save(tmp_path / "runs.npz", runs)
    assert cs.load(tmp_path / "runs.npz").to_frame().equals(runs.to_frame())
    assert runs[0].settings["seed"] is None


@pytest.mark.parametrize("call", [cs.simulate, cs.stream])
def test_a_loaded_run_compares_and_resumes_as_the_run_itself(call, tmp_path):
    search = cs.GaussSearch(uniform_items(60, 3), cs.Probit(0.1))
    cs.save(tmp_path / "run.npz", run := call(KEY, search, searches=500))
    loaded = cs.load(tmp_path / "run.npz")
    assert run.compare(loaded).mean == 0
    assert call(KEY, search, searches=500, resume=loaded).mean_queries == run.mean_queries
    with pytest.raises(ValueError, match=r"got 2; pick one"):
        run.compare((run, run))


def test_a_streamed_sweep_is_saved_whole(tmp_path):
    runs = cs.sweep(KEY, items=60, dim=3, model="probit:0.1", precision=1)
    cs.save(tmp_path / "runs.npz", runs)
    found = cs.load(tmp_path / "runs.npz")
    assert found.to_frame().equals(runs.to_frame())
    assert found[0].compare(runs[0]).mean == 0
    with pytest.raises(ValueError, match="a Summary has none"):
        cs.save(tmp_path / "runs.csv", runs)


def test_a_note_names_an_argument_in_python_and_an_option_in_the_command(capsys):
    with pytest.warns(UserWarning, match="flip_rate= is unused"):
        cs.sweep(KEY, flip_rate=0.2, **SMALL)
    with pytest.raises(SystemExit, match="0"):
        main([*COMMAND.split(), "--flip-rate=0.2"])
    assert capsys.readouterr().err.startswith("note: --flip-rate is unused")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"items": []}, "items lists nothing"),
        ({"items": [2.5]}, "items must be a whole number"),
        ({"items": np.eye(3)}, "omit them with features"),
        ({"model": object()}, "model object must be a choice model"),
        ({"model": namedtuple("Mine", "weights")(np.ones(3))}, "Mine must be a choice model"),
        ({"strategy": "mcmv"}, 'needs setting="ideal-point"'),
        ({"prior": [1, 2]}, "each of the 60 items"),
    ],
)
def test_bad_input_names_the_argument(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        cs.sweep(KEY, **SMALL | arguments)


@pytest.mark.slow
def test_each_strategy_shows_as_many_options_as_its_class():
    runs = cs.sweep(KEY, items=40, dim=2, strategy=["gauss", "robust"], searches=8)
    assert runs.to_frame().options.tolist() == [2, 4]
