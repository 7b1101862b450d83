import io
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import compsearch_jax as cs
from compsearch_jax.files.features import ReadOptions, normalize
from compsearch_jax.files.read_items import read_features

TABLE = np.array([[5.0, 1, 2], [3, 4, 0.5]])


def write(path, content):
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif path.suffix.lower() == ".mat":
        scipy.io.savemat(path, content, appendmat=False)
    elif path.suffix == ".npz":
        np.savez(path, **content)
    else:
        np.save(path, content)
    return path


def archive_that_claims_terabytes():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive, archive.open("x.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**7)}
        np.lib.format.write_array_header_1_0(member, header)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "options", "values", "labels"),
    [
        ("a.npy", TABLE, {}, TABLE, None),
        ("a.npy", np.asfortranarray(TABLE.astype(">f4")), {}, TABLE, None),
        ("a.npy", TABLE[0], {}, TABLE[:1].T, None),
        ("a.npy", TABLE, {"id_column": "1", "drop": ["-1"]}, TABLE[:, 1:2], ["5", "3"]),
        ("a.npz", {"x": TABLE, "ids": ["a", "b"], "scale": 2}, {}, TABLE, ["a", "b"]),
        ("a.npz", {"x": 0 * TABLE, "y": TABLE}, {"variable": "y"}, TABLE, None),
        ("A.MAT", {"X": TABLE, "n": 2, "about": "text"}, {}, TABLE, None),
        ("a.mat", {"X": scipy.sparse.csc_array(TABLE)}, {}, TABLE, None),
    ],
)
def test_arrays_are_read(tmp_path, name, content, options, values, labels):
    features = read_features(write(tmp_path / name, content), ReadOptions(**options))
    np.testing.assert_array_equal(features.values, values)
    np.testing.assert_array_equal(features.labels, labels)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.npy", np.array([[1, 2], [3, np.nan]]), "row 2, column 2: the value is missing"),
        ("a.npy", np.array([["a"], ["b"]]), "real numbers"),
        ("a.npy", np.zeros((2, 2, 2)), r"\(items, dim\)"),
        ("a.npy", TABLE[:1], "at least two items"),
        ("a.npy", TABLE.astype(object), "Python objects"),
        ("a.npy", b"1,2\n3,4\n", "cannot be read as .npy"),
        ("a.npz", {"x": TABLE, "y": TABLE}, "'x', 'y'; name the table with variable="),
        ("a.npz", {"x": TABLE.astype(object)}, "no table of numbers"),
        ("a.npz", {"x": TABLE, "ids": np.array([{}, {}])}, "allow_pickle=False"),
        ("a.npz", {"x": TABLE, "ids": [1, 1]}, "row 2: '1' repeats row 1"),
        ("a.npz", {"x": TABLE, "ids": [1, 2, 3]}, "there are 2 items"),
        ("a.npz", archive_that_claims_terabytes(), "GB of memory"),
        ("a.npz", b"", "cannot be read as .npz"),
        ("a.mat", b"MATLAB 7.3".ljust(124) + b"\0\x02IM", "-v7"),
        ("a.mat", b"nonsense" * 40, "cannot be read as .mat"),
        ("a.xlsx", b"", "cannot be read as .xlsx"),
        ("a.docx", b"", "must end in one of"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused(tmp_path, name, content, cause):
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        read_features(write(tmp_path / name, content), ReadOptions())


def test_a_large_npy_file_is_mapped_and_stays_float16(tmp_path):
    table = np.random.default_rng(0).random((2**16, 64), np.float32).astype(np.float16)
    path = write(tmp_path / "a.npy", table)
    values = read_features(path, ReadOptions()).values
    np.testing.assert_array_equal(values, table, strict=True)
    assert cs.read_items(path).flags.writeable
    np.testing.assert_array_equal(cs.read_items(path, drop=1), table[:, 1:])

    np.load(path, mmap_mode="r+")[60_000, 2] = np.inf
    assert values[60_000, 2] == np.inf  # No copy would see that.
    with pytest.raises(ValueError, match=r"row 60001, column 3: .* not a finite number"):
        read_features(path, ReadOptions())


@pytest.mark.parametrize(("dtype", "scale"), [("f2", 1e4), ("f4", 1e-30), ("f8", 1e300)])
def test_rows_are_scaled_to_unit_length_at_any_scale(dtype, scale):
    table = np.random.default_rng(0).uniform(0.1, 1, (3000, 100))
    values = (table * scale).astype(dtype)
    table = values.astype(float) / scale
    expected = table / np.linalg.norm(table, axis=1, keepdims=True)
    np.testing.assert_allclose(normalize(values), expected, rtol=1e-6)
    values[2900] = 0
    with pytest.raises(ValueError, match="row 2901 to unit length: it is all zeros"):
        normalize(values)
    with pytest.raises(ValueError, match="the item '2900' to unit length: it is all zeros"):
        normalize(values, np.arange(3000))
