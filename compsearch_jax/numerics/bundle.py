"""Named arrays: the form in which a run's state goes to another process, or to disk."""

import hashlib
import io
from collections.abc import Mapping
from typing import Any

import numpy as np

Bundle = dict[str, Any]
_TEXTS_A_BLOCK = 2**16


def nested(prefix: str, arrays: Mapping[str, Any]) -> Bundle:
    """Put `arrays` under `prefix`, without those that are None."""
    return {f"{prefix}/{name}": array for name, array in arrays.items() if array is not None}


def parts(arrays: Mapping[str, Any]) -> dict[str, Bundle]:
    """Undo `nested`, for each prefix that occurs."""
    found: dict[str, Bundle] = {}
    for name, array in arrays.items():
        prefix, slash, rest = name.partition("/")
        if slash:
            found.setdefault(prefix, {})[rest] = array
    return found


def to_bytes(arrays: Mapping[str, Any]) -> bytes:
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return buffer.getvalue()


def from_bytes(data: bytes) -> Bundle:
    return dict(np.load(io.BytesIO(data), allow_pickle=False))


def digest(*values: Any) -> str:
    """A fingerprint of arrays, texts and None, which is the same on every machine."""
    found = hashlib.sha256()
    for value in values:
        array = np.asarray(value)
        found.update(f"{array.shape}".encode())
        if array.dtype.kind in "biuf":
            found.update(array.dtype.str.encode())
            found.update(np.ascontiguousarray(array).data)
        else:
            flat = array.ravel()
            for start in range(0, len(flat), _TEXTS_A_BLOCK):
                found.update(ascii(flat[start : start + _TEXTS_A_BLOCK].tolist()).encode())
    return found.hexdigest()
