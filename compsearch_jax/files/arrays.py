"""A table from a .npy, .npz or .mat file. Nothing is ever unpickled."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from compsearch_jax.files.cells import quoted
from compsearch_jax.host.archives import decoding, read_headers
from compsearch_jax.numerics.errors import option
from compsearch_jax.numerics.memory import check_memory

_MATLAB_NUMBERS = ("double", "single", "int", "uint", "logical", "sparse")
# A smaller file is copied, so that it may change or go while a server runs.
_LEAST_MAPPED = 2**23

ARRAY_SUFFIXES = (".npy", ".npz", ".mat")


def read_arrays(path: Path, variable: str | None, beside: str) -> tuple[np.ndarray, Any]:
    """The one table in a file, or the one called `variable`; and any array called `beside`.

    A large .npy file of features, which have `ids` beside them, is mapped and not copied.
    """
    if path.suffix.lower() == ".npz":
        return _read_npz(path, variable, beside)
    if path.suffix.lower() == ".mat":
        return _read_mat(path, variable, beside)
    with decoding(".npy"):
        array = np.lib.format.open_memmap(path, "r")
    _check_size(array.shape, array.dtype.itemsize if beside == "ids" else None)
    is_mapped = beside == "ids" and array.nbytes >= _LEAST_MAPPED
    return np.asarray(array) if is_mapped else np.array(array), None


def _read_npz(path: Path, variable: str | None, beside: str) -> tuple[np.ndarray, Any]:
    with decoding(".npz"):
        headers = read_headers(path)
    numeric = {name: shape for name, (shape, dtype) in headers.items() if dtype.kind in "biuf"}
    numeric.pop("ids", None)
    name = _choose(numeric, list(headers), variable)
    shape, dtype = headers[name]
    _check_size(shape, dtype.itemsize if beside == "ids" else None)
    with decoding(".npz"), np.load(path, allow_pickle=False) as archive:
        return archive[name], None if name == beside else archive.get(beside)


def _read_mat(path: Path, variable: str | None, beside: str) -> tuple[np.ndarray, Any]:
    """Only answers are read beside the table."""
    with decoding(".mat"):
        hdf5 = scipy.io.matlab.matfile_version(path)[0] == 2
        listed = [] if hdf5 else scipy.io.whosmat(path)
    if hdf5:
        raise ValueError("MATLAB's format 7.3 is not read; save the matrix with -v7")
    numeric = {name: shape for name, shape, kind in listed if kind.startswith(_MATLAB_NUMBERS)}
    name = _choose(numeric, [name for name, _, _ in listed], variable)
    _check_size(numeric[name])
    with decoding(".mat"):
        found = scipy.io.loadmat(path, variable_names=[name, "y"], spmatrix=False)
    extra = found.get("y") if beside == "y" != name else None
    if extra is not None and ("y", extra.shape, "logical") in listed:
        extra = extra.astype(bool)
    return found[name].toarray() if scipy.sparse.issparse(found[name]) else found[name], extra


def _choose(numeric: dict[str, tuple[int, ...]], names: list[str], variable: str | None) -> str:
    tables = [name for name, shape in numeric.items() if len(shape) == 2 and min(shape) > 1]
    tables = tables or [name for name, shape in numeric.items() if math.prod(shape) > 1]
    if variable in numeric or (variable is None and len(tables) == 1):
        return variable or tables[0]
    listing = ", ".join(map(quoted, names)) or "nothing"
    if variable is None and tables:
        raise ValueError(f"holds {listing}; name the table with {option('variable')}")
    called = "" if variable is None else f" called {quoted(variable)}"
    raise ValueError(f"holds no table of numbers{called}; it has {listing}")


def _check_size(shape: tuple[int, ...], itemsize: int | None = None) -> None:
    """A table with no `itemsize` is converted on its way, which takes several copies."""
    check_memory(
        (itemsize or 32) * math.prod(shape), f"an array of shape {shape}", "use fewer items"
    )
