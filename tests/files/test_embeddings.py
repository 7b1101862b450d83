import json
from pathlib import Path

import numpy as np
import pytest
from scipy import special

import compsearch_jax as cs
from compsearch_jax.embedding.objectives.encoder import Encoder
from compsearch_jax.files.features import ReadOptions
from compsearch_jax.files.read_items import read_features
from compsearch_jax.host.archives import read_header

IDS = ["=SUM(A1)", "crème, brûlée", "'tis", "007"]
POINTS = np.arange(8, dtype=np.float32).reshape(4, 2) / 3


def example():
    """No fit has both draws and an encoder, but this fills every field."""
    sizes = {"direct": (3, 2), "hidden": (3, 64), "mean": (64, 2), "log_std": (64, 2)}
    weights = {
        name: {
            "kernel": np.full(size, name == "direct", np.float32),
            "bias": np.zeros(size[1], np.float32),
        }
        for name, size in sizes.items()
    }
    ids = np.array(IDS, np.dtypes.StringDType())
    score = cs.Score(0.8, 0.1, 0.4, 0.2, 0.5, 0.3, 12)
    return cs.Embedding(
        ids=ids,
        points=POINTS,
        std=POINTS + 1,
        model=cs.Logistic(1.25, "constant", lapse=0.5),
        method="posterior",
        prior_std=2.5,
        converged=False,
        draws=np.stack([POINTS, 2 * POINTS]),
        mode=cs.Embedding(ids=ids, points=-POINTS, model=cs.CKL(), method="mle", validation=score),
        mode_weight=0.25,
        _encoder=Encoder(weights, np.ones(3), np.full(3, 2.0), 3**0.5),
        settings={"seed": 4},
    )


def assert_whole(path):
    found, table = cs.load(path), read_features(path, ReadOptions())
    assert found.ids.tolist() == table.labels.tolist() == IDS
    for points in (found.points, table.values):
        np.testing.assert_array_equal(points.astype(np.float32), POINTS)
    np.testing.assert_array_equal(found.std.astype(np.float32), POINTS + 1)
    if path.suffix == ".csv":
        return
    for name in ("model", "method", "prior_std", "converged", "mode_weight", "settings"):
        assert getattr(found, name) == getattr(example(), name)
    assert found.mode.validation == example().mode.validation
    draws = np.mean(special.expit(1.25 * 8 / 3 * np.array([1, 4]))) / 2 + 0.25
    assert np.exp(found.log_prob(IDS[:3])) == pytest.approx(0.75 * draws + 0.25 * 0.8)
    np.testing.assert_allclose(found.encoder([2, 3, 4]), [12, 12], rtol=1e-6)


@pytest.mark.parametrize("suffix", [".npz", ".csv"])
def test_an_embedding_comes_back_whole(tmp_path, suffix):
    cs.save(tmp_path / f"e{suffix}", example())
    assert_whole(tmp_path / f"e{suffix}")


@pytest.mark.parametrize("suffix", [".npz", ".csv"])
def test_files_of_version_1_open(suffix):
    assert_whole(Path(__file__).with_name(f"embedding-v1{suffix}"))


def test_participants_of_version_2_open_and_are_saved_whole(tmp_path):
    stored = cs.load(Path(__file__).with_name("embedding-people-v2.npz"))
    cs.save(tmp_path / "e.npz", stored)
    again = cs.load(tmp_path / "e.npz")
    assert again.people.to_frame().equals(stored.people.to_frame())
    assert again.people.ids[again.people.flagged].tolist() == ["al"]
    found = again.log_prob([[0, 1, 2]] * 2, by=["bo", "new"])
    np.testing.assert_allclose(found, [-0.0244565, -0.0924082], rtol=1e-3)
    assert read_header(tmp_path / "e.npz")["version"] == 3


def test_sparse_dimensions_of_version_2_open_and_are_saved_whole(tmp_path):
    cs.save(tmp_path / "e.npz", cs.load(Path(__file__).with_name("embedding-sparse-v2.npz")))
    fit = cs.load(tmp_path / "e.npz")
    assert (fit.penalty, *fit.repeatability) == pytest.approx((2.041, 1, 0.998, 0.879), abs=1e-3)
    lead = fit.points[0] @ (fit.points[1] - fit.points[4])
    assert fit.log_prob([0, 1, 4]) == pytest.approx(special.log_expit(lead), rel=1e-5)


def test_the_csv_has_its_header_and_no_formula(tmp_path):
    cs.save(tmp_path / "e.csv", example())
    lines = (tmp_path / "e.csv").read_text("utf-8").splitlines()
    assert lines[:2] == ["id,x1,x2,sd1,sd2", "'=SUM(A1),0.0,0.33333334,1.0,1.3333334"]


@pytest.mark.parametrize("suffix", [".npz", ".csv"])
def test_whole_numbers_stay_ids(tmp_path, suffix):
    ids = np.array([-5, 1, 7, 999_999_999])
    cs.save(tmp_path / f"e{suffix}", cs.Embedding(ids=ids, points=POINTS[:, :1], model=cs.STE()))
    found = cs.load(tmp_path / f"e{suffix}")
    assert (found.ids.tolist(), found.points.shape, found.std) == (ids.tolist(), (4, 1), None)


def test_a_model_that_cannot_be_stored_leaves_no_file(tmp_path):
    with pytest.raises(ValueError, match="built-in model"):
        cs.save(tmp_path / "e.npz", cs.Embedding(ids=np.arange(4), points=POINTS, model=object()))
    assert not list(tmp_path.iterdir())


def test_a_newer_version_is_refused(tmp_path):
    header = json.dumps({"format": "compsearch-embedding", "version": 4}).encode()
    np.savez(tmp_path / "e.npz", header=np.frombuffer(header, np.uint8))
    for read in (cs.load, lambda path: read_features(path, ReadOptions())):
        with pytest.raises(ValueError, match="version is 4"):
            read(tmp_path / "e.npz")
