import json
from pathlib import Path

import numpy as np
import pytest
from reference import uniform_items

import compsearch_jax as cs

NAMES = ["=cmd()", "two words", *(f"item{i}" for i in range(28))]


@pytest.fixture
def run(command):
    rows = (f"{name};{x};{y};3" for name, (x, y) in zip(NAMES, uniform_items(30, 2), strict=True))
    Path("items.csv").write_text("\n".join(["id;x;y;note", *rows]))
    return lambda arguments, **options: command(f"learn {arguments}", **options)


@pytest.mark.slow
def test_what_is_learnt_can_be_saved_and_used(run):
    arguments = "items.csv --drop note --searches 64 --options 4 --dim 8 --oracle probit:0.05"
    line = json.loads(run(f"{arguments} --json --out l.npz --judgments j.csv --plot p.png").out)
    learned, judgments = cs.load("l.npz"), cs.read_judgments("j.csv")
    assert (learned.settings, learned.ids.tolist()) == (line, NAMES)
    assert line["mean_queries_last_1000"] == learned.queries.mean()
    assert line["mean_queries_true_features"] == learned.true_queries.mean()
    assert [batch["searches"] for batch in line["batches"]] == [16, 32, 64]
    np.testing.assert_array_equal(cs.read_items("l.npz"), learned.points)

    screens = learned.ids[learned.judgments.positions].tolist()
    triplets = [[anchor, near, far] for anchor, near, *rest in screens for far in rest]
    assert judgments.ids[judgments.positions].tolist() == triplets
    assert len(set(judgments.groups)) == (learned.queries > 1).sum()
    assert ",=cmd" not in Path("j.csv").read_text().replace("\n", ",")
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    assert f"ratio   {line['ratio']:.3f}" in run(arguments).out


def test_start_features_are_matched_by_id_and_scaled(run, monkeypatch):
    calls = []

    def learn(key, hidden, **settings):
        calls.append(settings)
        raise ValueError("no search is needed")

    monkeypatch.setattr(cs, "learn", learn)
    lines = (f"{NAMES[i]},{3 * i},4,{i % 3}" for i in reversed(range(30)))
    Path("start.csv").write_text("\n".join(["id,a,b,price", *lines]))
    usual = "items.csv --drop note --oracle probit:0.1 --start start.csv"
    run(f"{usual} --normalize --start-read drop=price", status=2)
    rows = np.c_[3 * np.arange(30), np.full(30, 4)]
    np.testing.assert_allclose(calls[0]["start"], rows / np.hypot(*rows.T)[:, None], 1e-6)
    assert (calls[0]["strategy"], calls[0]["options"]) == ("robust", 4)


def test_start_features_must_cover_the_items(run):
    Path("few.csv").write_text("id,a\nitem0,1\nitem1,2\nitem2,4")
    assert "--start lacks 27 of the 30 items" in run("items.csv --start few.csv", status=2).err


def test_a_stored_run_of_version_1_opens():
    learned = cs.load(Path(__file__).parents[1] / "files" / "learned-v1.npz")
    assert (learned.refits.tolist(), learned.points.shape) == ([16, 32], (6, 2))
    assert learned.start_queries is None
    assert len(learned.judgments) == (learned.queries - 1).sum() == learned.settings["judgments"]
    assert learned.true_queries.mean() == learned.settings["mean_queries_true_features"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--drop x", "need ITEMS"),
        ("items.csv --items 9", "omit them or ITEMS"),
        ("items.csv --judgments items.csv", "would overwrite the items"),
        ("--out a.csv --judgments a.csv", "would overwrite --out"),
        ("--judgments a.npz", "must end in one of .csv"),
        ("--start items.csv", "--start needs ITEMS"),
        ("items.csv --normalize", "for the features of --start"),
        ("items.csv --start a.csv --out a.csv", "would overwrite the start features"),
        ("--searches many", "--searches many"),
        ("--oracle ckl --strategy ig", "gauss, greedy, gamma-ckl, informed, robust"),
    ],
)
def test_bad_input_exits_with_2_and_the_cause(run, arguments, cause):
    output = run(arguments, status=2)
    assert (output.out, cause in output.err) == ("", True), output.err
