"""Rankings that have a row for each item, as in `person,item,rank`, become a row each."""

import dataclasses

import numpy as np
import pandas as pd

from compsearch_jax.files.cells import is_missing, quoted
from compsearch_jax.files.columns import Columns
from compsearch_jax.files.judgments.request import Request
from compsearch_jax.files.sheet import Sheet
from compsearch_jax.judgments.limits import MOST_OPTIONS
from compsearch_jax.judgments.screening import Misfit
from compsearch_jax.numerics.errors import option


def one_ranking_a_row(
    sheet: Sheet, request: Request, keys: list[int], item: int, rank: int
) -> tuple[Sheet, Request]:
    """Rows of one file that agree in the columns `keys` are one ranking, the lowest rank first.

    It keeps the line and the other cells of its first item.
    """
    notes = list(sheet.notes)
    if (blank := sheet.test(rank, is_missing)).any():
        notes.append(f"rows with no rank, as on {sheet.place(blank.argmax())}, were skipped")
        sheet = sheet.rows(~blank)
    if not len(sheet.frame):
        raise ValueError("no item has a rank")
    ranks = sheet.numbers(rank, sheet.find_decimal([rank], request.decimal)).astype(float)
    for row in np.flatnonzero(np.isnan(ranks))[:1]:
        (cell,) = sheet.rows([row]).cells(rank)
        raise ValueError(f"{sheet.place(row)}: the rank {quoted(cell)} is not a number")
    ranking = _number_rankings(sheet, keys)
    order = np.lexsort((ranks, ranking))
    is_first = np.diff(ranking[order], prepend=-1) > 0
    for row in order[1:][~is_first[1:] & (np.diff(ranks[order]) == 0)][:1]:
        raise Misfit(
            f"{sheet.place(row)}: a ranking has the rank {ranks[row]:g} twice. It can have "
            "no ties; "
            f"{option('by')} names the people, and a column called question tells one person's "
            "rankings apart"
        )
    starts = np.flatnonzero(is_first)
    place = np.arange(len(order)) - starts[ranking[order]]
    if (width := max(place.max() + 1, 2)) > MOST_OPTIONS:
        raise ValueError(f"a ranking has at most {MOST_OPTIONS} options, got {width:,}")
    codes, texts = sheet.distinct(item)
    numbers, labels = pd.factorize(np.array(texts, object))
    table = np.full((len(starts), width), -1, np.int32)
    table[ranking[order], place] = numbers[codes[order]]

    joined, count = sheet.rows(order[starts]), sheet.columns.count
    frame = joined.frame.iloc[:, :count].copy(deep=False)
    for column in (item, rank):
        frame[column] = pd.Categorical.from_codes(np.zeros(len(frame), np.int8), [""])
    for column, cells in enumerate(table.T, count):
        frame[column] = pd.Categorical.from_codes(cells, labels)
    names = ["" if i in (item, rank) else name for i, name in enumerate(sheet.columns.names or [])]
    columns = Columns(count + width, [*names, *(f"rank{i + 1}" for i in range(width))])
    chosen = [columns.spell(column) for column in range(count, count + width)]
    request = dataclasses.replace(request, columns=chosen)
    return dataclasses.replace(joined, frame=frame, columns=columns, notes=notes), request


def _number_rankings(sheet: Sheet, keys: list[int]) -> np.ndarray:
    """In the order in which they first occur."""
    ranking = np.zeros(len(sheet.frame), np.int64)
    if sheet.files is not None:
        ranking += pd.factorize(sheet.files.codes)[0]
    for column in keys:
        codes, texts = sheet.distinct(column)
        same = pd.factorize(np.array(texts, object))[0]  # Cells may differ only in their spaces.
        ranking = pd.factorize(ranking * len(texts) + same[codes])[0]
    return ranking
