import csv
import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import compsearch_jax as cs
from compsearch_jax.files.results import save
from compsearch_jax.host.atomic import replacing

SETTINGS = {"strategy": "gauss", "model": "probit:0.1", "oracle": "ckl", "items": 3, "dim": 1}
SETTINGS |= {"stop": "budget", "budget": 2, "seed": 4, "version": "0.1.0"}
QUERIES, STATUS = np.array([2, 1]), np.array([2, 3], np.int8)
STEPS = [[[0, 1], [2, -1]], [[1, 2], [-1, -1]]], [[1, 0], [0, -1]], [[[0.5], [1]], [[2], [2]]]
FULL = cs.Result(
    queries=QUERIES,
    status=STATUS,
    targets=np.array([2, 0], np.int32),
    squared_error=np.array([0.25, 3], np.float32),
    item_set=np.array([0, 1], np.int32),
    traces=cs.Trace(QUERIES, STATUS, *map(np.array, STEPS)),
    labels=np.array(["=1+1", "b", 'é, "c"']),
    stop="budget",
    budget=2,
    compile_s=1.5,
    searches_per_s=8.0,
    settings=SETTINGS,
    _key=(0, 4),
)
PLAIN = dataclasses.replace(FULL, squared_error=None, item_set=None, traces=None)


def assert_whole(runs, suffix):
    names = [
        "queries",
        "status",
        "targets",
        "squared_error",
        "item_set",
        "stop",
        "budget",
        "settings",
    ]
    if suffix == ".npz":
        names += ["labels", "compile_s", "searches_per_s", "_key"]
        np.testing.assert_equal(vars(runs[0].traces), vars(FULL.traces))
    for ours, theirs in zip(runs, [FULL, PLAIN], strict=True):
        for name in names:
            np.testing.assert_equal(getattr(ours, name), getattr(theirs, name), name)


@pytest.mark.parametrize("suffix", [".npz", ".csv"])
def test_results_come_back(tmp_path, suffix):
    save(path := tmp_path / f"runs{suffix}", [FULL, PLAIN])
    assert_whole(cs.load(path), suffix)


@pytest.mark.parametrize("suffix", [".npz", ".csv"])
def test_files_of_format_version_1_open(suffix):
    assert_whole(cs.load(Path(__file__).with_name(f"results-v1{suffix}")), suffix)


def test_a_label_stays_text_in_a_spreadsheet(tmp_path):
    save(path := tmp_path / "runs.csv", [FULL])
    with path.open(encoding="utf-8") as file:
        assert [row["label"] for row in csv.DictReader(file)] == ['é, "c"', "'=1+1"]


def test_foreign_newer_and_damaged_files_are_refused(tmp_path):
    path = tmp_path / "runs.npz"
    np.savez(path, x=[1])
    with pytest.raises(ValueError, match="did not write it"):
        cs.load(path)
    header = json.dumps({"format": "compsearch-results", "version": 2}).encode()
    np.savez(path, header=np.frombuffer(header, np.uint8))
    with pytest.raises(ValueError, match=r"version is 2.*upgrade"):
        cs.load(path)
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(ValueError, match=r"runs\.npz: cannot be read"):
        cs.load(path)


@pytest.mark.parametrize("suffix", [".npz", ".csv"])
def test_a_file_that_is_cut_anywhere_says_so(tmp_path, suffix):
    save(path := tmp_path / f"runs{suffix}", [FULL, PLAIN])
    whole = path.read_bytes()
    for size in range(0, len(whole) - 1, 1 if suffix == ".csv" else 37):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=rf"runs\{suffix}: .*it is (cut short|empty)"):
            cs.load(path)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "runs.npz").write_bytes(b"old")

    def write_half():
        with replacing(path) as file:
            file.write(b"ne")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_half()
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("runs.npz", b"old")]
