import ast
import csv
import gc
import json
import re
import traceback
from pathlib import Path

import numpy as np
import pytest
from marks import slow_except
from scipy import special

import compsearch_jax as cs
from compsearch_jax.studies.harness import catalogue, data

STUDIES = catalogue.built_in()
CHECKED = ("likelihoods", "dimension-curse", "gamma-dimension", "spheres", "real-preferences")


def numbers(name, panel, series):
    with Path("results", f"{name}-quick.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if re.match(panel, row["panel"])]
    table = [
        [r[k] or "nan" for k in ("x", "y", "stderr", "z")] for r in rows if r["series"] == series
    ]
    assert table
    return np.array(table, float).T


def test_with_no_name_the_studies_are_listed(command):
    lines = [json.loads(line) for line in command("study --json").out.splitlines()]
    assert [line["study"] for line in lines] == [*STUDIES]
    assert all(line["title"] for line in lines)


@pytest.mark.parametrize("path", STUDIES.values(), ids=STUDIES)
def test_a_study_is_short_documented_and_uses_the_public_interface_alone(path):
    text = path.read_text("utf-8")
    assert len(text.splitlines()) <= 70
    assert re.findall(r".*compsearch_jax.*", text) == ["import compsearch_jax as cs"]
    attributes = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Attribute)]
    assert not [node.attr for node in attributes if node.attr.startswith("_")]
    assert set(re.findall(r'"([\w-]+/[\w.-]+\.(?:csv|txt|mat))"', text)) <= data.SOURCES.keys()
    page = Path(__file__).parents[2].joinpath("docs/studies.md").read_text("utf-8")
    assert f"compsearch study {path.stem.replace('_', '-')}" in page


def test_a_title_is_read_while_the_collector_finalizes_garbage(tmp_path):
    class Noisy:
        def __del__(self):
            try:
                {}["absent"] + 1
            except KeyError:
                traceback.format_exc()  # This parses the line.

    for _ in range(20):
        garbage = Noisy()
        garbage.cycle = garbage
        del garbage
        assert catalogue.title_of(STUDIES["spheres"]).startswith("Repeated questions put")
        gc.collect(1)
    (plain := tmp_path / "plain.py").write_text('name = "no docstring"', "utf-8")
    assert catalogue.title_of(plain) == ""


def test_the_likelihood_maps_are_the_formulas(command):
    line = json.loads(command("study likelihoods --quick --json --seed 3").out)
    assert (line["seed"], line["settings"]) == (3, {"grid": 41})
    assert line["versions"]["compsearch-jax"] == cs.__version__
    assert Path(line["figure"]).read_bytes().startswith(b"\x89PNG")
    x, _, _, z = numbers("likelihoods", "Probit, σ = 0.7", "P(left is chosen)")
    np.testing.assert_allclose(z, special.ndtr(-x / 0.7), atol=1e-6)


def test_the_curse_of_dimension_meets_its_closed_forms(command):
    command("study dimension_curse --quick")
    _, ckl, error, _ = numbers("dimension-curse", "", "ckl")
    assert ckl[0] == pytest.approx(np.log(2), abs=4 * error[0])  # ∫ du/(1 + u)
    _, scaled, error, _ = numbers("dimension-curse", "", "gamma-ckl, γ = d")
    assert (np.abs(scaled - np.log(2)) < 4 * error).all()


def test_gamma_grows_in_proportion_to_the_dimension(command):
    command("study gamma-dimension --quick")
    dims, gammas, *_ = numbers("gamma-dimension", "Target at the centre", "γ = 2 at d = 2")
    # At γ = d the error rate has a slope of 0.18 in log γ, and a deviation of 0.14 a triplet.
    np.testing.assert_allclose(gammas, dims, rtol=4 * 0.14 / 0.18 * (2 / 30_000) ** 0.5)


def test_spheres_fix_the_target_unless_their_centres_are_in_line(command):
    command("study spheres --quick")
    for panel, sides in ("Three, with centres not", {1}), ("Three, with centres in", {-1, 1}):
        x, y, _, z = numbers("spheres", panel, "relative likelihood")
        assert np.hypot(x - 0.3, np.abs(y) - 0.4)[z > 0.5].max() < 0.1
        assert set(np.sign(y[z > 0.5])) == sides


@pytest.mark.slow
def test_real_people_are_predicted_far_better_from_the_crowd_than_from_features(command, data_file):
    data_file("colours/answers.csv")
    command("study real-preferences --quick")
    (_, ours, error, _), (_, theirs, other_error, _) = (
        numbers("real-preferences", "People", series)
        for series in ("preference", "mcmv, in CIELAB")
    )
    assert ours[-1] - theirs[-1] > 3 * np.hypot(error, other_error)[-1]
    assert ours[-1] > 0.7 - 2 * error[-1]


@pytest.mark.parametrize(
    "name",
    slow_except(
        [name for name in STUDIES if name not in CHECKED],
    ),
)
def test_a_quick_run_gives_finite_numbers(command, data_file, name):
    for file in data.SOURCES:
        if file in STUDIES[name].read_text("utf-8"):
            data_file(file)
    line = json.loads(command(f"study {name} --quick --json").out)
    with Path(line["numbers"]).open(encoding="utf-8", newline="") as file:
        values = [float(row["y"]) for row in csv.DictReader(file)]
    assert len(values) > 1
    assert np.isfinite(values).all()


def test_a_copy_of_a_study_runs_as_ones_own_and_its_names_stay_text(command):
    source = command("study likelihoods --source").out
    Path("mine.py").write_text(source.replace('"STE"', '"=1+1"'), "utf-8")
    command("study mine.py --quick")
    assert len(numbers("mine", r"'=1\+1", "P(left is chosen)")[0]) == 41**2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("figure-9", "the studies are: best-gamma,"),
        ("absent.py", "no such file"),
        ("empty.py", "needs a function run(study)"),
        ("spheres --out empty.py/results", "is no folder"),
        (
            "learn2search --data .",
            "needs wine/winequality-red.csv; the folder . lacks it. It comes from Cortez",
        ),
    ],
)
def test_bad_input_exits_with_2_and_the_cause(command, arguments, cause):
    Path("empty.py").touch()
    output = command(f"study {arguments}", status=2)
    assert (output.out, cause in output.err, Path("results").exists()) == ("", True, False)
