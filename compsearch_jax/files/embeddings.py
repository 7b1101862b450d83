"""Embeddings and their participants on disk. `docs/files.md` specifies the formats."""

import io
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from compsearch_jax.embedding.result import Embedding
from compsearch_jax.files.cells import as_cell, from_text, write_rows
from compsearch_jax.files.features import Features, ReadOptions, numbers_if_all
from compsearch_jax.host.archives import from_json, read_header, write_archive
from compsearch_jax.host.atomic import replacing
from compsearch_jax.host.migrations import EMBEDDING, header_of, upgrade
from compsearch_jax.learning.packing import pack, unpack

if TYPE_CHECKING:
    import pandas as pd


def load_npz(path: Path, header: dict[str, Any]) -> Embedding:
    with np.load(path, allow_pickle=False) as archive:
        return _from_archive(archive, header)


def from_bytes(npz: bytes) -> Embedding:
    """Undo `to_bytes`."""
    with np.load(io.BytesIO(npz), allow_pickle=False) as archive:
        return _from_archive(archive, json.loads(archive["header"].tobytes()))


def to_bytes(embedding: Embedding) -> bytes:
    write_npz(file := io.BytesIO(), embedding)
    return file.getvalue()


def _from_archive(archive: Any, header: dict[str, Any]) -> Embedding:
    return unpack(upgrade(header), archive, "", from_json(header["ids"]))


def load_csv(path: Path) -> Embedding:
    from compsearch_jax.files.feature_columns import read_table  # It loads pandas.

    features, std = split_spreads(read_table(path, ReadOptions()))
    if features.labels is None or _dim(features.names) is None:
        raise ValueError("compsearch did not write it: an embedding's header is id,x1,x2,…")
    return Embedding(ids=numbers_if_all(features.labels), points=features.values, std=std)


def is_embedding(path: Path, table: Features) -> bool:
    """Whether the file from which `table` was read is in one of these formats."""
    if path.suffix.lower() == ".npz":
        return read_header(path).get("format") == EMBEDDING
    return path.suffix.lower() == ".csv" and table.labels is not None and bool(_dim(table.names))


def split_spreads(table: Features) -> tuple[Features, np.ndarray | None]:
    """If `table` has an embedding's header, return its points and its spreads apart."""
    dim = _dim(table.names)
    if dim is None or table.labels is None:
        return table, None
    labels = np.array([from_text(label) for label in table.labels], table.labels.dtype)
    points = Features(table.values[:, :dim], labels, table.notes, _names(dim, False))
    return points, table.values[:, dim:] if table.values.shape[1] > dim else None


def _names(dim: int, spreads: bool) -> list[str]:
    return [f"{name}{axis + 1}" for name in ("x", "sd")[: 1 + spreads] for axis in range(dim)]


def _dim(names: list[str] | None) -> int | None:
    """The dimension, if `names` are those of an embedding's columns."""
    names = [name.lower() for name in names or []]
    for dim, spreads in ((len(names), False), (len(names) // 2, True)):
        if names and names == _names(dim, spreads):
            return dim
    return None


def write_csv(file: BinaryIO, embedding: Embedding) -> None:
    points, std = embedding.points, embedding.std
    labelled = zip(
        embedding.ids.tolist(), points if std is None else np.c_[points, std], strict=True
    )
    rows = ([as_cell(label), *map(str, row)] for label, row in labelled)
    write_rows(file, ["id", *_names(points.shape[1], std is not None)], rows)


def write_npz(file: BinaryIO, embedding: Embedding) -> None:
    arrays: dict[str, Any] = {}
    header = header_of(EMBEDDING) | {"ids": embedding.ids.tolist()}
    write_archive(file, header | pack(embedding, arrays, ""), arrays)


def write_people(path: Path, frame: "pd.DataFrame") -> None:
    """`frame` is from `People.to_frame`."""
    guarded = frame.assign(participant=frame["participant"].map(as_cell))
    with replacing(path) as file:
        guarded.to_csv(file, index=False, float_format="%.6g")
