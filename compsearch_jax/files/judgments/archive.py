"""Judgments of any kind, whole, as a .npz. `docs/files.md` specifies the format."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from compsearch_jax.host.archives import write_archive
from compsearch_jax.host.migrations import JUDGMENTS, header_of, upgrade
from compsearch_jax.judgments.checks import check_kind
from compsearch_jax.judgments.limits import WIDTHS
from compsearch_jax.judgments.table import Judgments

_TEXT = np.dtypes.StringDType()


def write_npz(file: BinaryIO, judgments: Judgments) -> None:
    groups, names = judgments.groups, None
    if groups is not None and groups.dtype.kind in "TO":  # NumPy would pickle these.
        numbers: dict[str, int] = {}
        groups = np.array([numbers.setdefault(str(one), len(numbers)) for one in groups], np.int64)
        names = list(numbers)
    header = header_of(JUDGMENTS) | {"kind": judgments.kind}
    header |= {"ids": judgments.ids.tolist(), "groups": names, "left_out": list(judgments.left_out)}
    arrays = {"positions": judgments._positions, "ranked": judgments._ranked}
    arrays |= {"weights": judgments.weights, "groups": groups, "random": judgments.random}
    arrays |= {f"left_out/{i}": rows for i, rows in enumerate(judgments.left_out.values())}
    write_archive(file, header, arrays)


def load_npz(path: Path, header: dict[str, Any]) -> Judgments:
    header = upgrade(header)
    check_kind(kind := header["kind"])
    with np.load(path, allow_pickle=False) as archive:
        positions, ranked = archive["positions"], archive.get("ranked")
        weights, groups = archive.get("weights"), archive.get("groups")
        random = archive["random"].astype(bool) if "random" in archive else None
        left_out = {cause: archive[f"left_out/{i}"] for i, cause in enumerate(header["left_out"])}
    labels = header["ids"]
    ids = np.array(labels, _TEXT if isinstance(labels[0], str) else None)
    if positions.ndim != 2 or positions.dtype.kind != "i" or (ranked is None) != (kind in WIDTHS):
        raise ValueError(f"its rows are not of the kind {kind}")
    if positions.min(initial=0) < -1 or positions.max(initial=0) >= len(ids):
        raise ValueError("its rows do not match its ids")
    columns = ranked, weights, groups, random
    if any(x is not None and x.shape != (len(positions),) for x in columns):
        raise ValueError("its arrays differ in length")
    if header["groups"] is not None:
        groups = np.array(header["groups"], _TEXT)[groups]
    # The constructor would scale the weights of a subset anew.
    judgments = Judgments.__new__(Judgments)
    vars(judgments).update(ids=ids, kind=kind, weights=weights, groups=groups, left_out=left_out)
    vars(judgments).update(_positions=positions, _ranked=ranked)
    judgments._mark(random)
    return judgments
