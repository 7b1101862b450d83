import numpy as np
import pytest

import compsearch_jax as cs
from compsearch_jax.judgments.limits import KINDS

ROWS = np.array([["a", "=b", "c", "c"], ["d", "a", "c", "a"], ["c", "d", "=b", "d"]])
GROUPS = np.array(["ann", "bo", "ann"], np.dtypes.StringDType())


def judgments_of(kind):
    rows = ROWS if kind == "answer" else ROWS[:, :3]
    if kind in ("ranking", "choice", "preference"):
        rows = [[0, 1, 2, 3], [3, 0, 1, -1], [2, 3, 1, 0]]
    return cs.Judgments(rows, kind=kind, weights=[1, 2, 3], groups=GROUPS)


@pytest.mark.parametrize(
    ("kind", "suffix"),
    [
        *((kind, "npz") for kind in KINDS),
        ("odd-one-out", "csv"),
        ("most-central", "csv"),
        ("preference", "csv"),
    ],
)
def test_judgments_come_back_as_their_kind(tmp_path, recwarn, kind, suffix):
    cs.save(path := tmp_path / f"answers.{suffix}", judgments := judgments_of(kind))
    found = vars(cs.read_judgments(path))  # A table also leaves its other columns with them.
    np.testing.assert_equal({name: found[name] for name in vars(judgments)}, vars(judgments))
    assert not recwarn
    if suffix == "npz":
        np.testing.assert_equal(vars(cs.load(path)), vars(judgments))
    else:
        with pytest.raises(ValueError, match="table of judgments, for embed or read_judgments"):
            cs.load(path)


def test_saved_judgments_refuse_another_reading(tmp_path):
    cs.save(path := tmp_path / "answers.npz", judgments_of("ranking"))
    with pytest.raises(ValueError, match="kind ranking, not choice"):
        cs.read_judgments(path, kind="choice")
    with pytest.raises(ValueError, match="omit the options"):
        cs.read_judgments(path, columns="1,2,3")
    with pytest.raises(ValueError, match="by themselves"):
        cs.read_judgments([path, path])


@pytest.mark.parametrize("suffix", ["npz", "csv"])
def test_a_bare_result_comes_back_with_its_frames(tmp_path, suffix):
    searches = {"queries": np.array([3, 9]), "status": np.array([1, 2], np.int8)}
    result = cs.Result(**searches, targets=np.array([4, 0]), stop="shown", budget=9)
    cs.save(path := tmp_path / f"run.{suffix}", result)
    runs = cs.load(path)
    assert runs.to_frame()[["found", "mean_queries"]].to_numpy().tolist() == [[1, 6]]
    rows = runs[0].to_frame().to_numpy().tolist()
    assert rows == [[4, 3, "found", True], [0, 9, "out_of_budget", False]]
