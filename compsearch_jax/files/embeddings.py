"""Embeddings on disk. `docs/files.md` specifies both formats."""

import csv
import dataclasses
import io
import json
import warnings
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.scores import Score
from compsearch_jax.files import people
from compsearch_jax.files.arrays import check_version, from_json, read_header, write_archive
from compsearch_jax.files.cells import as_cell, from_text
from compsearch_jax.files.features import Features, ReadOptions, numbers_if_all
from compsearch_jax.judgments.answers import form_of
from compsearch_jax.judgments.seen import SeenRows
from compsearch_jax.learning.result import HISTORY_FIELDS, Learned, as_judgments, with_history
from compsearch_jax.models.dot_product import DotProduct
from compsearch_jax.models.spec import DOT_PRODUCT, describe_model, parse_model
from compsearch_jax.numerics.bundle import nested

FORMAT, _VERSION = "compsearch-embedding", 3
_SCALARS = ("method", "prior_std", "converged", "mode_weight", "settings")
_ARRAYS = ("points", "std", "draws", "repeatability")
# The rows set aside for tuning have none of these.
_UNSTORED = ("folds", "copies", "repeated", "unseen", "probabilities", "_by_person")


def ids_in(header: dict[str, Any]) -> list[Any]:
    if header["version"] not in range(1, _VERSION):
        check_version(header["version"], _VERSION)
    return header["ids"]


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
    return unpack(header, archive, "", from_json(ids_in(header)))


def load_csv(path: Path) -> Embedding:
    from compsearch_jax.files.feature_columns import read_table  # It loads pandas.

    features, std = split_spreads(read_table(path, ReadOptions()))
    if features.labels is None or _dim(features.names) is None:
        raise ValueError("compsearch did not write it: an embedding's header is id,x1,x2,…")
    return Embedding(ids=numbers_if_all(features.labels), points=features.values, std=std)


def is_embedding(path: Path, table: Features) -> bool:
    """Whether the file from which `table` was read is in one of these formats."""
    if path.suffix.lower() == ".npz":
        return read_header(path).get("format") == FORMAT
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
    text = io.TextIOWrapper(file, "utf-8", newline="")
    points, std = embedding.points, embedding.std
    writer = csv.writer(text)
    writer.writerow(["id", *_names(points.shape[1], std is not None)])
    for label, row in zip(
        embedding.ids.tolist(), points if std is None else np.c_[points, std], strict=True
    ):
        writer.writerow([as_cell(label), *map(str, row)])
    text.detach()


def write_npz(file: BinaryIO, embedding: Embedding) -> None:
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": _VERSION, "ids": embedding.ids.tolist()}
    write_archive(file, header | pack(embedding, arrays, ""), arrays)


def pack(embedding: Embedding, arrays: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Add the arrays of `embedding` to `arrays`, and return the rest."""
    arrays |= {prefix + name: getattr(embedding, name) for name in _ARRAYS}
    if isinstance(embedding, Learned):
        history = {name: getattr(embedding, name) for name in HISTORY_FIELDS}
        answers = embedding.judgments
        history |= {"answers": answers._positions, "answer_searches": answers.groups}
        history["start_queries"] = embedding.start_queries
        arrays |= nested(f"{prefix}learning", history)
    if embedding._has_own_encoder:
        warnings.warn(
            "the file holds the points, but not your encoder; save that with flax", stacklevel=4
        )
    elif embedding.encoder is not None:
        parts = embedding.encoder._arguments()
        for layer, weights in parts.pop("weights").items():
            parts |= {f"{layer}/{name}": array for name, array in weights.items()}
        arrays |= {f"{prefix}encoder/{name}": array for name, array in parts.items()}
    validation = embedding.validation and dataclasses.asdict(embedding.validation)
    fields = {name: getattr(embedding, name) for name in _SCALARS}
    if embedding.people is not None:
        fields["people"] = people.pack(embedding.people, arrays, f"{prefix}people/")
    if embedding._seen is not None:
        arrays[f"{prefix}seen"], fields["rows"] = embedding._seen
    if embedding.penalty is not None:
        fields["penalty"] = embedding.penalty
    return fields | {
        "model": describe_model(embedding.model),
        "validation": validation and {k: v for k, v in validation.items() if k not in _UNSTORED},
        "form": embedding._form,
        "mode": embedding.mode and pack(embedding.mode, arrays, f"{prefix}mode/"),
    }


def unpack(fields: dict[str, Any], archive: Any, prefix: str, ids: np.ndarray) -> Embedding:
    arrays = {name: archive.get(prefix + name) for name in _ARRAYS}
    if np.ndim(arrays["points"]) != 2 or len(arrays["points"]) != len(ids):
        raise ValueError("its points do not match its ids")
    kind = fields["settings"].get("kind")  # All that a file without a form says of it.
    embedding = Embedding(
        ids=ids,
        _form=fields.get("form", form_of(kind)),
        model=DotProduct()
        if fields["model"] == DOT_PRODUCT
        else parse_model(fields["model"]).model,
        people=fields.get("people")
        and people.unpack(fields["people"], archive, f"{prefix}people/"),
        _seen=SeenRows(archive[f"{prefix}seen"], fields["rows"]) if "rows" in fields else None,
        penalty=fields.get("penalty"),
        validation=fields["validation"] and Score(**fields["validation"]),
        mode=fields["mode"] and unpack(fields["mode"], archive, f"{prefix}mode/", ids),
        encoder=_unpack_encoder(archive, f"{prefix}encoder/"),
        **{name: fields[name] for name in _SCALARS},
        **arrays,
    )
    if f"{prefix}learning/answers" not in archive:
        return embedding
    history = {name: archive[f"{prefix}learning/{name}"] for name in HISTORY_FIELDS}
    history["start_queries"] = archive.get(f"{prefix}learning/start_queries")
    rows, searches = (
        archive[f"{prefix}learning/{name}"] for name in ("answers", "answer_searches")
    )
    return with_history(embedding, judgments=as_judgments(rows, searches, ids), **history)


def _unpack_encoder(archive: Any, prefix: str) -> Any:
    parts = {
        name.removeprefix(prefix): archive[name] for name in archive if name.startswith(prefix)
    }
    if not parts:
        return None
    from compsearch_jax.embedding.objectives.encoder import Encoder

    weights: dict[str, Any] = {}
    for layer, name in [name.split("/") for name in parts if "/" in name]:
        weights.setdefault(layer, {})[name] = parts.pop(f"{layer}/{name}")
    return Encoder(weights, **parts)
