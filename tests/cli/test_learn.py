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


def test_a_stored_run_of_version_1_opens():
    learned = cs.load(Path(__file__).parents[1] / "files" / "learned-v1.npz")
    assert (learned.refits.tolist(), learned.points.shape) == ([16, 32], (6, 2))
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
        ("--searches many", "--searches many"),
        ("--oracle ckl --strategy ig", "gauss, gamma-ckl, informed"),
    ],
)
def test_bad_input_exits_with_2_and_the_cause(run, arguments, cause):
    output = run(arguments, status=2)
    assert (output.out, cause in output.err) == ("", True), output.err
