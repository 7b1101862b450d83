"""A table from a .npy, .npz or .mat file. Nothing is ever unpickled."""

import contextlib
import json
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import scipy.io
import scipy.sparse

from compsearch_jax.files.cells import quoted
from compsearch_jax.files.columns import Columns
from compsearch_jax.files.features import Features, ReadOptions, check_labels
from compsearch_jax.numerics.memory import check_memory

_MATLAB_NUMBERS = ("double", "single", "int", "uint", "logical", "sparse")


ARRAY_SUFFIXES = (".npy", ".npz", ".mat")


def read_array(path: Path, variable: str | None) -> tuple[np.ndarray, np.ndarray | None]:
    """Read the one table in a file, or the one called `variable`, and any ids beside it."""
    if path.suffix.lower() == ".npz":
        return _read_npz(path, variable)
    return _read_npy(path) if path.suffix.lower() == ".npy" else _read_mat(path, variable), None


def read_array_features(path: Path, options: ReadOptions) -> Features:
    return _as_features(*read_array(path, options.variable), options)


def _read_npy(path: Path) -> np.ndarray:
    with decoding(".npy"):
        array = np.lib.format.open_memmap(path, "r")
    _check_size(array.shape)
    return np.array(array)


def _read_npz(path: Path, variable: str | None) -> tuple[np.ndarray, np.ndarray | None]:
    with decoding(".npz"):
        headers = read_headers(path)
    numeric = {name: shape for name, (shape, dtype) in headers.items() if dtype.kind in "biuf"}
    numeric.pop("ids", None)
    name = _choose(numeric, list(headers), variable)
    _check_size(headers[name][0])
    with decoding(".npz"), np.load(path, allow_pickle=False) as archive:
        return archive[name], archive.get("ids")


def _read_mat(path: Path, variable: str | None) -> np.ndarray:
    with decoding(".mat"):
        hdf5 = scipy.io.matlab.matfile_version(path)[0] == 2
        listed = [] if hdf5 else scipy.io.whosmat(path)
    if hdf5:
        raise ValueError("MATLAB's format 7.3 is not read; save the matrix with -v7")
    numeric = {name: shape for name, shape, kind in listed if kind.startswith(_MATLAB_NUMBERS)}
    name = _choose(numeric, [name for name, _, _ in listed], variable)
    _check_size(numeric[name])
    with decoding(".mat"):
        array = scipy.io.loadmat(path, variable_names=[name], spmatrix=False)[name]
    return array.toarray() if scipy.sparse.issparse(array) else array


def read_headers(path: Path) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
    """The shape and type of each array in an archive, none of which is loaded."""
    headers, npy = {}, np.lib.format
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                old = npy.read_magic(member) == (1, 0)
                read = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
                shape, _, dtype = read(member)
            headers[name.removesuffix(".npy")] = shape, dtype
    size = sum(math.prod(shape) * dtype.itemsize for shape, dtype in headers.values())
    check_memory(size, "its arrays", "save a smaller file")
    return headers


def read_header(path: Path) -> dict[str, Any]:
    """The JSON that describes an archive of ours. Any other archive gives an empty one."""
    if "header" not in (headers := read_headers(path)) or headers["header"][1] != np.uint8:
        return {}
    with np.load(path, allow_pickle=False) as archive:
        text = archive["header"].tobytes()
    return json.loads(text) if text.startswith(b'{"format": "compsearch-') else {}


def write_archive(file: BinaryIO, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Write `header`, which starts with its `format`, and those `arrays` that are not None."""
    arrays = arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    np.savez(file, **{name: array for name, array in arrays.items() if array is not None})


def check_version(version: Any, newest: int) -> None:
    if version != newest:
        raise ValueError(f"its format version is {version}, not {newest}; upgrade compsearch-jax")


@contextlib.contextmanager
def decoding(kind: str) -> Iterator[None]:
    """Report whatever a damaged file makes a decoder raise as bad input."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"cannot be read as {kind}: {error}") from error


def _choose(numeric: dict[str, tuple[int, ...]], names: list[str], variable: str | None) -> str:
    tables = [name for name, shape in numeric.items() if len(shape) == 2 and min(shape) > 1]
    tables = tables or [name for name, shape in numeric.items() if math.prod(shape) > 1]
    if variable in numeric or (variable is None and len(tables) == 1):
        return variable or tables[0]
    listing = ", ".join(map(quoted, names)) or "nothing"
    if variable is None and tables:
        raise ValueError(f"holds {listing}; name the table with --variable")
    called = "" if variable is None else f" called {quoted(variable)}"
    raise ValueError(f"holds no table of numbers{called}; it has {listing}")


def _check_size(shape: tuple[int, ...]) -> None:
    check_memory(32 * math.prod(shape), f"an array of shape {shape}", "use fewer items")


def _as_features(array: np.ndarray, ids: np.ndarray | None, options: ReadOptions) -> Features:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"features must be real numbers, got {array.dtype}")
    if array.ndim not in (1, 2):
        raise ValueError(f"features must have the shape (items, dim), got {array.shape}")
    array = array[:, None] if array.ndim == 1 else array
    columns = Columns(array.shape[1])
    dropped = columns.find_all(options.drop, "--drop")
    if options.id_column is not None:
        dropped.append(columns.find_one(options.id_column, "--id-column"))
        ids = array[:, dropped[-1]]
    kept = np.setdiff1d(np.arange(columns.count), dropped)
    if not len(kept):
        raise ValueError("no column of features is left")
    values = array[:, kept]
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        cause = "is missing (NaN)" if np.isnan(values[row, column]) else "is not finite"
        raise ValueError(f"row {row + 1}, column {kept[column] + 1}: the value {cause}")
    if ids is None:
        return Features(values)
    if ids.shape != (len(values),):
        raise ValueError(f"'ids' has the shape {ids.shape}, but there are {len(values):,} items")
    labels = (
        [label.removesuffix(".0") for label in ids.astype(str)]
        if ids.dtype.kind == "f"
        else ids.astype(str).tolist()
    )
    return Features(values, check_labels(labels, lambda row: f"row {row + 1}", "ids must differ"))
