import json
from pathlib import Path

import jax
import numpy as np
import pytest
from judged import misfit, planted

import compsearch_jax as cs

TRUTH, ROWS = planted(0, count=2500)


def write(name, rows, top="anchor,near,far"):
    Path(name).write_text("\n".join([top, *(",".join(map(str, row)) for row in rows)]))


@pytest.fixture
def run(command):
    write("j.csv", ROWS[:2000] + 1)
    write("t.csv", ROWS[2000:] + 1)
    return lambda arguments, **options: command(f"embed {arguments}", **options)


def test_the_command_gives_what_the_library_gives(run, command):
    line = json.loads(
        run("j.csv --dim 2 --test t.csv --seed 3 --json --out e.npz --plot e.svg").out
    )
    fit, saved = cs.embed(jax.random.key(3), ROWS[:2000] + 1, dim=2), cs.load("e.npz")
    np.testing.assert_allclose(saved.points, fit.points, atol=0.02)
    assert saved.settings == line
    expected = {"items": 30, "judgments": 2000, "dim": 2, "seed": 3, "held_out": 500}
    assert line.items() >= (expected | {"version": cs.__version__, "converged": True}).items()
    assert line["nll"] == pytest.approx(-saved.log_prob(ROWS[2000:] + 1).mean(), rel=1e-4)
    assert "principal axis" in Path("e.svg").read_text()
    search = json.loads(command("simulate e.npz --searches 200 --json").out)
    assert (search["items"], search["dim"], search["found"]) == (30, 2, 200)


@pytest.mark.slow
def test_people_get_a_table_and_a_csv_with_spreads(run):
    write("p.csv", np.c_[ROWS[:2000], np.arange(2000) % 20], "anchor,near,far,person")
    out = run("p.csv --dim 2 --folds 2 --group person --method variational --out e.csv").out
    assert "2,000 rows, in 2 folds by group" in out
    assert Path("e.csv").read_text().startswith("id,x1,x2,sd1,sd2\n0,")
    line = json.loads(run("p.csv --start e.csv --model probit:0.5 --json").out)
    assert (line["dim"], line["model"]) == (2, "probit:0.5")


def test_a_dry_run_shows_the_reading_of_several_logs_and_fits_nothing(run):
    for name, rows in ("a.csv", ROWS[:300]), ("b.csv", ROWS[300:500]):
        logged = [("trial", anchor, far, near, "j") for anchor, near, far in rows]
        write(name, [("pause", "+", "", "", ""), *logged, ("trial", 1, 2, 3, "")], "task,s,l,r,key")
    reading = "a.csv b.csv --columns s,l,r,key --codes f,j --where task!=pause --dry-run"
    line = json.loads(run(f"{reading} --json --out e.npz").out)
    assert line.items() >= {"items": 30, "judgments": 500, "kind": "answer", "left_out": 2}.items()
    assert not Path("e.npz").exists()
    assert "{} is more like {} than like {}".format(*ROWS[0]) in run(reading).out


def test_rows_left_out_are_reported(run):
    write("j.csv", [*ROWS[:2000], [4, 4, 5]])
    write("t.csv", [*ROWS[2000:], [4, 99, 5]])
    output = run("j.csv --dim 2 --test t.csv --json")
    assert "j.csv: left out 1 row in which the anchor is also an option (line 2002)" in output.err
    assert "t.csv: 1 of 501 rows name an item" in output.err
    assert json.loads(output.out).items() >= {"left_out": 1, "test_left_out": 1}.items()
    assert "line 2002" in run("j.csv --strict", status=2).err


def test_features_place_an_item_that_nobody_judged(run):
    write("j.csv", ROWS[(ROWS != 7).all(1)] + 1)
    write("f.csv", [[i + 1, *TRUTH[i]] for i in reversed(range(30))], "id,u,v")
    run("j.csv --dim 2 --features f.csv --out e.npz")
    fit = cs.load("e.npz")
    assert fit.ids.tolist() == list(range(30, 0, -1))
    assert misfit(fit.points[::-1], TRUTH) < 0.15


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("none.csv", "none.csv: no such file"),
        ("j.csv --dim 0", "--dim 0"),
        ("j.csv --dim 5000", "--dim must be from 1 to 1,024"),
        ("j.csv --kind odd-one-out", "header shows"),
        ("j.csv --method best", "--method must be"),
        ("j.csv --model gauss", "no model 'gauss'"),
        ("j.csv --folds 3 --test t.csv", "not both"),
        ("j.csv --out j.csv", "would overwrite the judgments"),
        ("j.csv --out e.txt", "must end in"),
        ("j.csv --drop x", "--features"),
        ("j.csv --features t.csv", "from 0 or from 1"),
        ("j.csv --start t.csv", "it is a table of judgments"),
    ],
)
def test_bad_input_ends_with_its_cause(run, arguments, message):
    output = run(arguments, status=2)
    assert message in output.err
    assert output.out == ""


@pytest.mark.slow
def test_birds_reach_their_bar(command, data_file):
    path = str(data_file("birds/judged_displays.txt"))
    line = json.loads(command("embed --kind ranking --ranked 2 --folds 5 --json", path).out)
    assert line["accuracy"] >= 0.81


def test_questions_that_training_saw_are_reported_apart(run):
    seen = {(row[0], frozenset(row[1:])) for row in ROWS[:2000]}
    repeated = sum((row[0], frozenset(row[1:])) in seen for row in ROWS[2000:])
    line = json.loads(run("j.csv --dim 2 --test t.csv --json").out)
    assert (line["repeated"], line["unseen"]["held_out"]) == (repeated, 500 - repeated)
    assert f"on the other {500 - repeated} rows" in run("j.csv --dim 2 --test t.csv").out
    write("again.csv", np.vstack([ROWS[:400], ROWS[400:500][:, [0, 2, 1]]]) + 1)
    assert "training saw every question" in run("j.csv --dim 2 --test again.csv").out


@pytest.mark.slow
def test_copies_are_said_once(run):
    write("j.csv", np.tile(ROWS[:1000], (2, 1)))
    output = run("j.csv --dim 2 --folds 2")
    assert output.err.count("1,000 of the 2,000 rows look like copies") == 1
    assert "1,000 of these rows, each" in output.out
    assert "2 folds by row" in output.out
