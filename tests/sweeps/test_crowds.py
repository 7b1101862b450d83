"""Sweeps on a fit to preferences."""

import json

import jax
import made_up
import numpy as np
import pytest
from reference import uniform_items
from scipy import stats

import compsearch_jax as cs
from compsearch_jax.cli.main import main
from compsearch_jax.sweeps.crowds import error_of_the_crowd

KEY = jax.random.key(0)
FIT = made_up.preferences(4 * uniform_items(20, 2) - 2, [3, -1], [[4, 1.5], [1.5, 1]])


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cs.save("fit.npz", FIT)
    cs.save("fit.csv", FIT)

    def command(arguments, status=0):
        with pytest.raises(SystemExit) as ending:
            main(["simulate", *arguments.split()])
        output = capsys.readouterr()
        assert ending.value.code == status, output.err
        return " ".join((output.err if status else output.out).split())

    return command


def test_the_command_questions_people_of_the_crowd(command):
    text = command("fit.npz --searches 100 --out runs.npz")
    (run,) = cs.load("runs.npz")
    assert (run.settings["strategy"], run.settings["oracle"], run.budget) == (
        "preference",
        "ste",
        20,
    )
    assert (np.abs(run.targets.mean(0) - [3, -1]) < 4 * stats.sem(run.targets)).all()
    assert run.mean_kendall_tau + 4 * run.stderr_kendall_tau < run.settings["crowd_kendall_tau"]
    assert "pairs ranked wrongly" in text
    assert "simulated person" in text
    assert f"{100 * run.mean_kendall_tau:.2f} ±" in text


def test_the_error_before_any_question_is_that_of_the_closed_form():
    """Of two items at ±1, a person prefers the one on their side of 0."""
    fit = made_up.preferences(np.float32([[-1], [1]]), [1], [[4]])
    assert error_of_the_crowd(fit) == pytest.approx(stats.norm.cdf(-0.5), abs=0.004)


@pytest.mark.slow
def test_strategies_are_compared_by_their_ranking_of_the_same_people(command, tmp_path):
    def own(items, model, prior):
        return cs.IdealPointSearch(items, model, prior=prior, particles=200)

    specs = ["random", "mcmv:particles=200", ("own", own)]
    random, mcmv, mine = cs.sweep(KEY, items=FIT, strategy=specs, searches=200, budget=8)
    np.testing.assert_array_equal(random.targets, mcmv.targets)
    np.testing.assert_array_equal(mine.kendall_tau, mcmv.kendall_tau)
    difference = mcmv.settings["difference"]
    assert difference["mean"] == pytest.approx(np.mean(mcmv.kendall_tau - random.kendall_tau))
    assert difference["high"] < 0

    how = "--strategy random --searches 200 --budget 8 --json --plot errors.png"
    lines = command(f"fit.npz {how} --oracle ste,ste:lapse=0.5").replace("} {", "}\n{").split("\n")
    usual, careless = map(json.loads, lines)
    assert usual["mean_kendall_tau"] == pytest.approx(random.mean_kendall_tau)
    assert careless["mean_kendall_tau"] > usual["mean_kendall_tau"]
    assert careless["model"] == "ste"
    assert (tmp_path / "errors.png").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--strategy preference", "preference needs a fit to preferences"),
        ("fit.csv --strategy preference", "preference needs a fit to preferences"),
        ("fit.csv --setting preference", "--setting preference needs a fit to preferences"),
        ("fit.npz --setting items --strategy preference", "and no other --setting"),
        ("fit.npz --strategy act-rank", "does not search for people of a crowd"),
        ("fit.npz --strategy random:particles=9", "takes no settings"),
        ("fit.npz --model probit:1", "to change who answers, give --oracle"),
        ("fit.npz --oracle probit", "--oracle needs its noise"),
        ("fit.npz --flip-rate 0.1", "the fit has learnt how noisy"),
        ("fit.npz --prior zipf", "people drawn from the crowd, and not items"),
        ("fit.npz --stop shown", "--stop must be budget"),
        ("fit.npz --options 4", "shows pairs only"),
        ("fit.npz --fit-cube", "away from the fit's crowd"),
        ("fit.npz --normalize", "away from the crowd"),
    ],
)
def test_what_makes_no_sense_is_refused(command, arguments, cause):
    assert cause in command(arguments, status=2)
