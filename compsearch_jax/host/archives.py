"""The form of all that we store: a .npz with a JSON header. Nothing is ever unpickled."""

import contextlib
import json
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from compsearch_jax.numerics.bundle import Bundle
from compsearch_jax.numerics.memory import check_memory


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


def set_apart(state: Bundle) -> tuple[Bundle, Bundle]:
    """The plain values of `state`, for a header, and its arrays."""
    arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
    return {name: value for name, value in state.items() if name not in arrays}, arrays


def from_json(labels: list[Any]) -> np.ndarray:
    """Ids that a header lists."""
    return np.array(labels, np.dtypes.StringDType() if isinstance(labels[0], str) else np.int64)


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
