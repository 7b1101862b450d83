"""Questions that are still to be asked, as a CSV file that is judgments once it has the answers."""

import csv
import io
from typing import BinaryIO

import numpy as np

from compsearch_jax.files.cells import as_cell
from compsearch_jax.files.judgments.writer import THREE_SHOWN
from compsearch_jax.judgments.answers import form_of
from compsearch_jax.judgments.limits import ADAPTIVE, RANDOM, SAMPLING, WIDTHS


def shown_columns(kind: str, width: int = 3) -> list[str]:
    if form_of(kind) != "pick":
        return [*THREE_SHOWN]
    if kind in WIDTHS:
        return ["anchor", "left", "right"]
    return ["anchor", *(f"stimulus{place}" for place in range(1, width))]


def write_questions(file: BinaryIO, kind: str, ids: np.ndarray, is_random: np.ndarray) -> None:
    text = io.TextIOWrapper(file, "utf-8", newline="")
    writer = csv.writer(text)
    writer.writerow([*shown_columns(kind, ids.shape[1]), SAMPLING])
    for row, drawn in zip(ids, is_random, strict=True):
        writer.writerow([*map(as_cell, row.tolist()), RANDOM if drawn else ADAPTIVE])
    text.detach()
