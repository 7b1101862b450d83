import io
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from compsearch_jax.files.features import ReadOptions
from compsearch_jax.files.tables import read_features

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
        ("a.npz", {"x": TABLE, "y": TABLE}, "'x', 'y'; name the table with --variable"),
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
