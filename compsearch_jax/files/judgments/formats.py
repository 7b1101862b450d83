"""Judgments and questions as we write them: a CSV that the reader takes, or whole as a .npz.

`docs/files.md` specifies the formats.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from compsearch_jax.files.cells import as_cell, write_rows
from compsearch_jax.host.archives import write_archive
from compsearch_jax.host.migrations import JUDGMENTS, header_of, upgrade
from compsearch_jax.judgments.answers import form_of
from compsearch_jax.judgments.limits import ADAPTIVE, PREFERENCE, RANDOM, SAMPLING, WIDTHS
from compsearch_jax.judgments.screening import check_kind
from compsearch_jax.judgments.table import Judgments

_ROWS_A_BLOCK = 100_000
HEADERS = {
    "pick": ("anchor", "near", "far"),
    "odd-one-out": ("item1", "item2", "odd"),
    "most-central": ("central", "item1", "item2"),
}
_OF_PREFERENCES = ("person", "winner", "loser"), ("person", "options", "response")
THREE_SHOWN = ("item1", "item2", "item3")
_TEXT = np.dtypes.StringDType()


def write_csv(file: BinaryIO, judgments: Judgments) -> None:
    """A row for each triplet implied, or with no anchor for each judgment.

    The column `screen` keeps groups together, or else the triplets of one row.
    """
    columns, source = (_preferences if judgments.kind == PREFERENCE else _triplets)(judgments)
    if judgments.weights is not None:
        columns["weight"] = judgments.weights[source]
    if judgments.groups is not None or len(source) > len(judgments):
        columns["screen"] = source if judgments.groups is None else judgments.groups[source]
    if judgments.random is not None:
        columns[SAMPLING] = np.array([ADAPTIVE, RANDOM], object)[judgments.random[source] * 1]
    write_rows(file, columns, _rows_of(columns))


def is_our_header(line: str) -> bool:
    return tuple(line.strip().split(",")[:3]) in (*HEADERS.values(), *_OF_PREFERENCES)


def _cells(labels: np.ndarray) -> np.ndarray:
    return np.array([*map(as_cell, labels.tolist())], object)


def _triplets(judgments: Judgments) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The columns, and the judgment that each of their rows comes from."""
    picks, rows = judgments._decisions()
    pick, rival = np.nonzero(picks[:, 2:] >= 0)
    triplets = picks[pick, 0], picks[pick, 1], picks[pick, 2 + rival]
    columns = zip(HEADERS[judgments._form], _cells(judgments.ids)[[*triplets]], strict=True)
    return dict(columns), pick if rows is None else rows[pick]


def _preferences(judgments: Judgments) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """As `_triplets`. Longer rows stay whole, as lists."""
    assert judgments.people is not None
    cells, rows = _cells(judgments.ids), judgments._positions
    people, (of_pairs, of_lists) = _cells(judgments.people)[judgments._people], _OF_PREFERENCES

    def lists(lengths: np.ndarray) -> np.ndarray:
        parts = (cells[row[:length]].tolist() for row, length in zip(rows, lengths, strict=True))
        return np.array([json.dumps(part, ensure_ascii=False) for part in parts], object)

    if judgments._ranked is None:
        columns = zip(of_pairs, (people, *cells[rows.T]), strict=True)
    else:
        options, ranked = lists((rows >= 0).sum(1)), lists(judgments._ranked)
        columns = zip(of_lists, (people, options, ranked), strict=True)
    return dict(columns), np.arange(len(rows))


def _rows_of(columns: dict[str, np.ndarray]) -> Iterator[tuple[object, ...]]:
    for start in range(0, max(map(len, columns.values())), _ROWS_A_BLOCK):
        block = {name: x[start : start + _ROWS_A_BLOCK].tolist() for name, x in columns.items()}
        if "screen" in block:
            block["screen"] = map(as_cell, block["screen"])
        yield from zip(*block.values(), strict=True)


def shown_columns(kind: str, width: int = 3) -> list[str]:
    if form_of(kind) != "pick":
        return [*THREE_SHOWN]
    if kind in WIDTHS:
        return ["anchor", "left", "right"]
    return ["anchor", *(f"stimulus{place}" for place in range(1, width))]


def write_questions(file: BinaryIO, kind: str, ids: np.ndarray, is_random: np.ndarray) -> None:
    rows = (
        [*map(as_cell, row.tolist()), RANDOM if drawn else ADAPTIVE]
        for row, drawn in zip(ids, is_random, strict=True)
    )
    write_rows(file, [*shown_columns(kind, ids.shape[1]), SAMPLING], rows)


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
    if judgments.people is not None:
        header["people"], arrays["people"] = judgments.people.tolist(), judgments._people
    arrays |= {f"left_out/{i}": rows for i, rows in enumerate(judgments.left_out.values())}
    write_archive(file, header, arrays)


def load_npz(path: Path, header: dict[str, Any]) -> Judgments:
    header = upgrade(header)
    check_kind(kind := header["kind"])
    with np.load(path, allow_pickle=False) as archive:
        positions, ranked = archive["positions"], archive.get("ranked")
        weights, groups = archive.get("weights"), archive.get("groups")
        of_row = archive.get("people")
        random = archive["random"].astype(bool) if "random" in archive else None
        left_out = {cause: archive[f"left_out/{i}"] for i, cause in enumerate(header["left_out"])}
    ids = _as_labels(header["ids"])
    is_fixed = positions.shape[1:] == (2,) if kind == PREFERENCE else kind in WIDTHS
    has_its_parts = (ranked is None) == is_fixed and (of_row is None) != (kind == PREFERENCE)
    if positions.ndim != 2 or positions.dtype.kind != "i" or not has_its_parts:
        raise ValueError(f"its rows are not of the kind {kind}")
    if positions.min(initial=0) < -1 or positions.max(initial=0) >= len(ids):
        raise ValueError("its rows do not match its ids")
    columns = ranked, weights, groups, random, of_row
    if any(x is not None and x.shape != (len(positions),) for x in columns):
        raise ValueError("its arrays differ in length")
    if header["groups"] is not None:
        groups = np.array(header["groups"], _TEXT)[groups]
    # The constructor would scale the weights of a subset anew.
    judgments = Judgments.__new__(Judgments)
    vars(judgments).update(ids=ids, kind=kind, weights=weights, groups=groups, left_out=left_out)
    vars(judgments).update(_positions=positions, _ranked=ranked)
    if of_row is not None:
        people = _as_labels(header["people"])
        if of_row.dtype.kind != "i" or ((of_row < 0) | (of_row >= len(people))).any():
            raise ValueError("its rows do not match its people")
        judgments.people, judgments._people = people, of_row
    judgments._mark(random)
    return judgments


def _as_labels(labels: list[Any]) -> np.ndarray:
    return np.array(labels, _TEXT if isinstance(labels[0], str) else None)
