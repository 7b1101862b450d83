"""The settings, strategies and priors of `compsearch simulate`."""

import json
from pathlib import Path

import made_up
import numpy as np
import pytest
from reference import uniform_items
from scipy import stats

import compsearch_jax as cs
from compsearch_jax.cli.simulate_inputs import read_items, take_prior
from compsearch_jax.files.features import ReadOptions, fit_cube
from compsearch_jax.files.read_items import read_features
from compsearch_jax.models.spec import parse_model
from compsearch_jax.sweeps import settings, strategies
from compsearch_jax.sweeps.conditions import Calibrator

PLAYS = np.resize([0, 1, 2, 27], 30)


@pytest.fixture
def run(command):
    rows = (f"i{i},{x},{y},{PLAYS[i]}" for i, (x, y) in enumerate(uniform_items(20, 2)))
    Path("items.csv").write_text("\n".join(["id,x,y,Plays", *rows]))
    Path("plays.csv").write_text(
        "\n".join(["id;plays", *(f"i{i};{PLAYS[i]}" for i in range(30)[::-1])])
    )
    Path("few.csv").write_text("id,plays\ni0,1\ni1,2\n")
    return lambda arguments, *more, **options: command(f"simulate {arguments}", *more, **options)


def test_strategies_face_the_same_targets_and_are_compared_with_the_first(run):
    arguments = "items.csv --prior plays --strategy random,random:prior=false --stop top"
    output = run(f"{arguments} --searches 2000 --json --out r.npz").out
    (first, second), (told, blind) = map(json.loads, output.splitlines()), cs.load("r.npz")
    np.testing.assert_array_equal(told.targets, blind.targets)
    assert (first["dim"], first["difference"], (told.targets % 4).min()) == (2, None, 1)
    low, high = stats.ttest_rel(blind.queries, told.queries).confidence_interval()
    assert (second["difference"]["low"], second["difference"]["high"]) == pytest.approx((low, high))
    assert (second["difference"]["baseline"], low > 0) == ("random", True)


def test_a_prior_is_a_column_a_file_or_a_power_law(run):
    features = read_items(Path("items.csv"), ReadOptions())
    for text, expected in [
        ("PLAYS", PLAYS[:20] / 150),
        ("plays.csv", PLAYS[:20] / 150),
        ("zipf:2", 1 / np.arange(1, 21) ** 2),
    ]:
        np.testing.assert_allclose(take_prior(text, features)[0].weights(20), expected)


@pytest.mark.slow
def test_ideal_points_give_a_table_curves_and_a_figure(run):
    arguments = "--setting ideal-point --items 50 --dim 2 --strategy gauss,act-rank --budget 7"
    table = run(f"{arguments} --searches 6 --out r.npz --plot p.png").out
    gauss, act_rank = cs.load("r.npz")
    assert f"{act_rank.compare(gauss).mean:+.3g} [" in table
    assert "Kendall's tau" in table
    assert (act_rank.curves.queries.tolist(), act_rank.settings["model"]) == ([3, 6, 7], None)
    assert gauss.curves.mean_kendall_tau[-1] == pytest.approx(gauss.kendall_tau.mean())
    assert -1 < gauss.targets.min() < 0
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_continuous_setting_says_when_the_floats_run_out(run):
    arguments = "--setting continuous --dim 1 --strategy gauss --model probit:0 --searches 50"
    assert "came as near as float32 can tell; --float64" in run(f"{arguments} --out r.csv").out
    (saved,) = cs.load("r.csv")
    assert (saved.targets.shape, saved.settings["items"]) == ((50, 1), None)
    line = json.loads(run(f"{arguments} --budget 10 --json --curves").out)
    assert line["at_precision_floor"] == 0
    assert line["curves"]["mean_squared_error"][-1] == pytest.approx(line["mean_squared_error"])
    assert line["median_log10_distance"] == pytest.approx(np.log10(2**-10), abs=1)


def test_who_assumes_what():
    def roles(names, oracle=None):
        specs = [strategies.parse_strategy(settings.CONTINUOUS, name) for name in names]
        found = Calibrator(None, 2, 0).conditions(
            specs, [None], [oracle and parse_model(oracle)], [0.1]
        )
        return [type(condition.model.value) for condition in found], type(found[0].oracle.value)

    assert roles(["particle", "gauss"]) == ([cs.GammaCKL, cs.Probit], cs.GammaCKL)
    assert roles(["gauss", "particle", "backtrack"]) == (
        [cs.Probit, cs.Probit, cs.GammaCKL],
        cs.Probit,
    )
    assert roles(["backtrack"], "ckl") == ([cs.CKL], cs.CKL)


@pytest.mark.parametrize("setting", settings.SETTINGS.values(), ids=settings.SETTINGS)
def test_every_key_of_every_spec_reaches_its_strategy(setting):
    values = dict.fromkeys(strategies._SWITCHES, "false") | {"options": "4", "error": "0.5"}
    space = 2 if setting is settings.CONTINUOUS else uniform_items(20, 2)
    if setting is settings.PREFERENCE:
        space = made_up.preferences(space, [0, 0], np.eye(2))
    for name, kind in strategies._KINDS[setting].items():
        text = ":".join([name, *(f"{key}={values.get(key, 33)}" for key in kind.keys)])
        spec = strategies.parse_strategy(setting, text.upper())
        search = spec.build(space, kind.own_model(3), np.ones(20), options=2, repeat=True)
        assert {key: getattr(search, key) or False for key in kind.keys} == spec.given
        assert strategies.parse_strategy(setting, str(spec)).given == spec.given


def test_fitting_the_cube_gives_the_published_scale(data_file):
    values = read_features(data_file("food10k/output-d420180509-165958.mat"), ReadOptions()).values
    np.testing.assert_allclose(fit_cube(values), 1.6194 * (values - values.mean(0)), rtol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (
            "--strategy mcmv",
            "needs --setting ideal-point; with --setting items, the strategies are: gauss,",
        ),
        ("--setting continuous --strategy ig", "gauss, backtrack, backtrack-heuristic, particle"),
        ("--setting there", "items, ideal-point, continuous"),
        ("--setting continuous items.csv", "has no items"),
        (
            "--setting continuous --strategy particle,backtrack --dim 2,5",
            "2 or 3 dimensions, got 5",
        ),
        ("--setting ideal-point --stop top", "one of budget, volume"),
        ("--setting ideal-point --prior zipf", "needs --setting items"),
        ("--setting ideal-point --strategy mcmv:pairs=few", "'few' is not a number"),
        ("--strategy gauss,ig --items 50,5000", "at most 2,000 items"),
        ("--strategy ig --options 4", "ig shows pairs only"),
        ("--epsilon 0.1", "needs --stop volume"),
        ("--curves --json", "--stop budget or volume"),
        ("--prior zipf:-1", "not negative"),
        ("items.csv --prior views", "one of its columns or a file"),
        ("items.csv --prior few.csv", "'i2' has no weight"),
        ("items.csv --prior items.csv", "it has 3"),
        ("items.csv --prior plays.csv --out plays.csv", "would overwrite the prior"),
    ],
)
def test_bad_input_exits_with_2_and_the_cause(run, arguments, cause):
    output = run(arguments, status=2)
    assert (output.out, cause in output.err) == ("", True), output.err
