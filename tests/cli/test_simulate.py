import gc
import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from reference import uniform_items
from scipy import stats

import compsearch_jax as cs
from compsearch_jax.models.spec import describe_model, parse_model
from compsearch_jax.sweeps import plan

SMALL = "--items 60 --dim 3 --searches 500"


@pytest.fixture
def run(command):
    rows = (f"thing {i},{x},{y},{z},red" for i, (x, y, z) in enumerate(uniform_items(60, 3)))
    Path("items.csv").write_text("\n".join(["name,x,y,z,colour", *rows]))

    return lambda arguments, *more, **options: command(f"simulate {arguments}", *more, **options)


@pytest.fixture
def lines(run):
    return lambda *arguments: list(map(json.loads, run(*arguments, "--json").out.splitlines()))


@pytest.mark.slow
def test_a_table_gives_what_the_library_gives(lines):
    (line,) = lines(
        "items.csv --drop colour --model probit:0.1 --searches 500 --seed 3 --out r.npz --trace"
    )
    search = cs.GaussSearch(uniform_items(60, 3), cs.Probit(0.1))
    result, saved = cs.simulate(jax.random.key(3), search, searches=500), cs.load("r.npz")[0]
    assert np.mean(saved.queries != result.queries) <= 0.002
    assert saved.settings == line
    assert (saved.labels[7], saved.traces.ids.shape[0]) == ("thing 7", 500)
    expected = {"strategy": "gauss", "model": "probit:0.1", "oracle": "probit:0.1", "seed": 3}
    expected |= {"items": 60, "dim": 3, "searches": 500, "found": 500, "version": cs.__version__}
    expected |= {"mean_queries": saved.queries.mean(), "backend": jax.default_backend()}
    assert expected.items() <= line.items()
    assert line["stderr_queries"] == pytest.approx(stats.sem(saved.queries))
    assert min(line["searches_per_s"], line["compile_s"]) > 0


@pytest.mark.slow
def test_lists_run_every_combination_in_order(lines):
    found = lines(
        "--items 60,50 --dim 3 --flip-rate 0.2,0.05 --strategy gauss,gauss:options=4",
        "--searches=500",
        "--plot=p.png",
    )
    assert [(line["items"], line["flip_rate"], line["options"]) for line in found] == [
        (n, rate, k) for n in (60, 50) for rate in (0.2, 0.05) for k in (2, 4)
    ]
    assert found[0]["mean_queries"] > found[2]["mean_queries"] > found[3]["mean_queries"]
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_sweep_lets_go_of_the_programs_of_earlier_shapes(lines, monkeypatch):
    monkeypatch.setattr(plan, "_SHAPES_BETWEEN_CLEARINGS", 1)
    client, counts = jax.devices()[0].client, []
    for items in "40,72", "104,136,168,200":
        lines(f"--items {items} --dim 2 --model probit:0.1 --searches 4")
        gc.collect()
        counts.append(len(client.live_executables()))
    assert counts[1] <= counts[0]


def test_the_default_model_flips_a_tenth_in_the_unit_cube(lines):
    (line,) = lines("--items 60 --searches 1")
    assert parse_model(line["model"]).model.sigma == pytest.approx(0.11, abs=0.005)
    assert line["stderr_queries"] is None


@pytest.mark.slow
def test_gauss_meets_another_oracle_with_a_probit_of_the_same_flip_rate(lines):
    (line,) = lines(f"{SMALL} --model tste")
    assert line["oracle"] == "tste:2"
    rates = [
        parse_model(line[role]).model.flip_rate(jax.random.key(5), uniform_items(50_000, 3))
        for role in ("model", "oracle")
    ]
    assert line["model"].startswith("probit:")
    assert rates[0] == pytest.approx(rates[1], abs=4 * 0.25 / 2**9)


def test_who_assumes_what(lines):
    def roles(arguments):
        return [(line["model"], line["oracle"]) for line in lines(f"{SMALL} {arguments}")]

    assert roles("--oracle probit:0.2") == [("probit:0.2", "probit:0.2")]
    assert roles("--model probit:0,probit:1 --oracle probit:0.2") == [
        ("probit:0", "probit:0.2"),
        ("probit:1", "probit:0.2"),
    ]


def test_item_sets_share_the_searches_and_give_the_error(lines):
    (line,) = lines(
        "--items 60 --dim 3 --model probit:0.1 --searches 1000 --item-sets 3 --out r.npz --trace"
    )
    (saved,) = cs.load("r.npz")
    assert np.bincount(saved.item_set).tolist() == [334, 333, 333]
    means = [saved.queries[saved.item_set == number].mean() for number in range(3)]
    assert line["stderr_queries"] == pytest.approx(stats.sem(means))
    np.testing.assert_array_equal((saved.traces.choices >= 0).sum(1), saved.queries)


@pytest.mark.slow
def test_the_table_counts_searches_that_the_budget_cut_off(run):
    table = run(f"{SMALL} --model probit:0.1 --budget 4 --out r.csv").out
    (saved,) = cs.load("r.csv")
    assert f"≥ {saved.mean_queries:.3f}" in table
    assert f"{(~saved.found).sum()} searches were cut off by the budget" in table


@pytest.mark.slow
def test_a_fixed_budget_in_float64(run):
    table = run(f"{SMALL} --model probit:0.1 --stop budget --budget 40 --float64 --out r.npz").out
    (saved,) = cs.load("r.npz")
    assert (saved.queries == 40).all()  # More than the items would allow without repeats.
    assert saved.squared_error.dtype == np.float64
    assert "mean squared error" in table
    assert not jax.config.read("jax_enable_x64")


@pytest.mark.slow
def test_wine_takes_about_25_queries(lines, data_file):
    wine = data_file("wine/winequality-red.csv")
    (line,) = lines("--drop quality --standardize --searches 20000", str(wine))
    assert line["found"] == 20_000
    assert line["mean_queries"] == pytest.approx(25.0, abs=4 * 2**0.5 * line["stderr_queries"])


@pytest.mark.parametrize(
    "spec",
    ["probit:0.11", "gamma-ckl:5", "ckl", "ste:lapse=0.05", "tste:9", "logistic:1.56:decaying"],
)
def test_a_spec_is_printed_as_it_is_read(spec):
    assert describe_model(parse_model(spec.upper()).model) == spec


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("nowhere.csv", "nowhere.csv: no such file"),
        ("items.csv", "items.csv: line 2, column 'colour': 'red' is text"),
        ("items.csv --items 5", "omit them or ITEMS"),
        ("items.csv --drop colour --out items.csv", "would overwrite the items"),
        ("--drop x", "need ITEMS"),
        ("--items 1", "at least two items"),
        ("--items 1,000", "write a thousand as 1000"),
        ("--items 50,1e12", "GB of memory"),
        ("--dim 0", "--dim 0"),
        ("--model probit:-1", "sigma must be finite and not negative"),
        ("--model probit:abc", "'abc' is not a number"),
        ("--model ckl:2", "does not fit ckl[:lapse=RATE]"),
        ("--model logistic:1:odd", "constant, normalized, decaying"),
        ("--model tree", "the models are probit"),
        ("--model gamma-ckl:0", "no Probit model"),
        ("--flip-rate 10", "write 10% as 0.1"),
        ("--strategy magic", "the strategies are: gauss"),
        ("--strategy gauss:pairs=3", "options=N"),
        ("--options 3 --model probit:1", "2 or 4"),
        ("--stop never", "shown, top, budget"),
        ("--searches 0", "--searches 0: '0' is not a positive"),
        ("--searches 1e15", "--searches must be from 1"),
        ("--searches 1e12 --out runs.npz", "--searches must be from 1"),
        ("--model tste:1e39", "at most 1e+36"),
        ("--searches 5 --item-sets 6", "--item-sets must be from 1 to 5"),
        ("--budget -1", "--budget -1: '-1' is not a positive"),
        ("--budget 1e16", "--budget must be from 1"),
        ("--budget 1e9 --items 60", "budget must be from 1 to 100,000,000"),
        ("--out nowhere/r.npz", "does not exist"),
        ("--out r.pkl", "must end in one of .npz, .csv"),
        ("--trace", "needs --out"),
    ],
)
def test_bad_input_exits_with_2_and_the_cause(run, arguments, cause):
    output = run(arguments, status=2)
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert cause in output.err


@pytest.mark.slow
def test_the_installed_command_prints_to_an_ascii_terminal(tmp_path):
    command = [Path(sys.executable).with_name("compsearch"), "simulate", *SMALL.split()]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment)
    assert done.returncode == 0, done.stderr
    assert "mean queries" in done.stdout
