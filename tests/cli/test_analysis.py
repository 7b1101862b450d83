import html
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from judged import crowd, misfit, odd_ones, planted

import compsearch_jax as cs

RNG = np.random.default_rng(0)
TRUTH = RNG.uniform(0.8, 2, (20, 3)) * (RNG.random((20, 3)) < 0.4)
ODD_ONES = odd_ones(RNG, TRUTH, 3000)


def write_people(name, rows, who):
    table = pd.DataFrame(rows, columns=["anchor", "near", "far"])
    table.assign(subject=[f"=p{person}" for person in who], wait=1500).to_csv(name, index=False)


@pytest.mark.slow
def test_from_an_export_to_the_people_and_the_report(command):
    train, test, _ = crowd(0, 12, 200, spread=0.5, random=1, size=1, items=15)
    write_people("my j.csv", *train)
    write_people("t.csv", *test)
    options = "--by subject --time wait:ms --dim 3 --test t.csv --people p.csv --report r.html"
    output = command("embed", "my j.csv", *options.split(), "--out", "e.npz", "--json")
    line, people, fit = json.loads(output.out), pd.read_csv("p.csv"), cs.load("e.npz")
    assert (line["people"], line["flagged"]) == (12, ["=p0"])
    assert "look random: '=p0'" in output.err
    assert people.participant[people.flagged == 1].tolist() == ["'=p0"]
    assert (people.median_seconds == 1.5).all()
    assert people.accuracy.mean() == pytest.approx(line["accuracy"], abs=1e-5)
    assert fit.score(cs.read_judgments("t.csv")).nll == pytest.approx(line["nll"])
    assert json.loads(command("evaluate t.csv --embedding e.npz --json").out)["nll"] == line["nll"]
    shown = re.search("<pre>(.*)</pre>", Path("r.html").read_text("utf-8"))[1]
    assert shlex.split(html.unescape(shown))[:4] == ["compsearch", "embed", "my j.csv", "--by"]


@pytest.mark.slow
def test_sparse_dimensions_are_listed_with_their_reliability(command):
    np.save("j.npy", ODD_ONES)
    Path("names.txt").write_text("\n".join(f"thing{number}" for number in range(20)))
    options = "--method sparse --dim 6 --reliability --labels names.txt --report r.html --out e.npz"
    out = command(f"embed j.npy --kind odd-one-out {options}").out
    assert re.search(r"\n +1 +[01]\.\d\d  thing\d+, thing", out)
    assert re.search(r"split-half +the dot products correlate at 0\.9", out)
    assert {"Dimensions", "Reliability"} < set(
        re.findall("<h2>(.*)</h2>", Path("r.html").read_text())
    )
    assert len(cs.load("e.npz").settings["dimensions"]) == cs.load("e.npz").points.shape[1]


def test_evaluate_gives_a_line_for_each_embedding(command):
    np.save("j.npy", ODD_ONES + 1)
    np.save("a.npy", TRUTH)
    pd.DataFrame(TRUTH[:, :2], pd.RangeIndex(1, 21, name="id"), ["u", "v"])[::-1].to_csv("b.csv")
    arguments = "evaluate j.npy --embedding a.npy b.csv --kind odd-one-out --similarity dot"
    lines = [*map(json.loads, command(f"{arguments} --json").out.splitlines())]
    judgments = cs.Judgments(ODD_ONES, kind="odd-one-out")
    found = cs.evaluate(judgments, {"a.npy": TRUTH, "b.csv": TRUTH[:, :2]}, similarity="dot")
    for line, (name, one) in zip(lines, found.items(), strict=True):
        assert line["embedding"] == name
        assert (line["accuracy"], line["nll"]) == pytest.approx((one.score.accuracy, one.score.nll))
    assert lines[1]["accuracy_difference"]["high"] < 0
    assert "The noise ceiling of the repeated questions is" in command(arguments).out


def test_extend_keeps_the_old_points_and_no_test_row_is_a_training_row(command):
    points, rows = planted(0)
    is_old = (rows < 27).all(1)
    for name, part in {"old": rows[is_old], "new": rows[~is_old]}.items():
        np.save(name, part)
    command("embed old.npy --dim 2 --out a.npz")
    command("embed new.npy --extend a.npz --out b.npz")
    before, after = cs.load("a.npz"), cs.load("b.npz")
    assert after.points[:27].tobytes() == before.points.tobytes()
    assert misfit(after.points, points) < 0.25
    assert "--extend" in command("embed new.npy --start a.npz", status=2).err
    assert "takes no --dim" in command("embed new.npy --extend a.npz --dim 3", status=2).err
    for arguments in "embed old.npy --test old.npy", "evaluate old.npy --embedding a.npz":
        assert "was trained on these rows" in command(arguments, status=2).err


def test_evaluate_asks_where_rows_start_and_says_when_there_is_no_ceiling(command):
    np.save("j.npy", [[1, 2, 3], [2, 4, 3], [3, 1, 4]])
    np.save("a.npy", TRUTH)
    assert "pass --first-id" in command("evaluate j.npy --embedding a.npy", status=2).err
    assert "no noise ceiling" in command("evaluate j.npy --embedding a.npy --first-id 0").out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--people p.csv", "need --by"),
        ("--by who", "'who'"),
        ("--by subject --people j.csv", "would overwrite"),
        ("--report r.txt", ".html"),
        ("--colour-by kind", "columns of --labels"),
        ("--labels none.csv", "none.csv"),
        ("--method sparse --model ste", "takes no model"),
    ],
)
def test_bad_options_are_refused_before_the_fit(command, options, cause):
    write_people("j.csv", *crowd(0, 4, 50)[0])
    assert cause in command(f"embed j.csv {options}", status=2).err
