"""Answers that are spread over several columns: one for each person, or votes for each option.

Both become a sheet with a row for each answer, which keeps the number of the line that it is from.
"""

import dataclasses

import numpy as np
import pandas as pd

from compsearch_jax.files.cells import fold, is_missing, quoted
from compsearch_jax.files.columns import Columns
from compsearch_jax.files.judgments.column_roles import roles_of, unused_columns
from compsearch_jax.files.judgments.entries import Sample, split_list
from compsearch_jax.files.judgments.request import Request
from compsearch_jax.files.sheet import Sheet
from compsearch_jax.judgments.answers import form_of
from compsearch_jax.judgments.limits import PREFERENCE, count_anchors
from compsearch_jax.judgments.screening import Misfit
from compsearch_jax.numerics.errors import BadArgument, option

_MOSTLY = 0.8


def one_answer_a_row(sheet: Sheet, request: Request) -> tuple[Sheet, Request]:
    if request.votes:
        return _from_votes(sheet, request)
    named = sheet.columns.find_all(request.columns, "columns")
    if len(named) < 3 or len(set(named)) < len(named):
        return sheet, request
    sample = Sample(sheet, request.padding)
    shown = _count_item_columns(sample, named, request)
    if len(people := named[shown:]) < 2:
        return sheet, request
    if not sheet.columns.names and len(people) == 2 and request.codes:
        raise Misfit(
            f"{sheet.columns.describe(people[1])} may hold counts, or a second person's answers; "
            f"name it with {option('weight')}, or give the table a header"
        )
    return _from_people(sheet, request, named[:shown], people)


def _count_item_columns(sample: Sample, named: list[int], request: Request) -> int:
    """Those before the first from which on all columns hold answers."""
    names, tie = sample.columns.names, fold(request.ties or "")
    codes, fewest = {*map(fold, request.codes), tie}, 2 if request.kind == PREFERENCE else 3

    def holds_answers(column: int, items: list[int]) -> bool:
        if names and "weight" in roles_of(names[column]):
            return False
        entries = [fold(entry) for cell in sample.cells(column) for entry in split_list(cell)]
        cells = [entry for entry in entries if entry not in ("", tie)]
        if request.codes:
            return sum(cell in codes for cell in cells) >= _MOSTLY * len(cells)
        words = {"left", "right"}
        in_words = sum(cell in words for cell in cells) >= _MOSTLY * len(cells)
        share = sample.share_among(column, items) * (sample.entries(column) > 0).sum()
        return in_words or share >= _MOSTLY * len(cells)

    for count in range(1, len(named) - 1):
        items, answers = named[:count], named[count:]
        if sum(map(sample.length, items)) < max(len(request.codes), fewest):
            continue
        if all(holds_answers(column, items) for column in answers) and any(
            map(sample.values, answers)
        ):
            return count
    return len(named)


def _from_people(
    sheet: Sheet, request: Request, items: list[int], people: list[int]
) -> tuple[Sheet, Request]:
    cells = np.array([sheet.cells(column) for column in people], object).T
    given = ~np.stack([sheet.test(column, is_missing) for column in people], 1)
    given[~given.any(1), 0] = True  # A question that nobody answered is still reported.
    rows, who = np.nonzero(given)
    names = np.array([sheet.columns.spell(column) for column in people], object)
    label = "rater" if sheet.columns.look_up("participant") else "participant"
    return _stacked(sheet, request, items, people, rows, cells[rows, who], label, names[who])


def _from_votes(sheet: Sheet, request: Request) -> tuple[Sheet, Request]:
    if request.codes or request.weight or request.ties:
        others = f"{option('codes')}, {option('weight')} and {option('ties')}"
        raise BadArgument("votes", f"gives the answers and their counts; omit {others}")
    voted = sheet.columns.find_all(request.votes, "votes")
    items = sheet.columns.find_all(request.columns, "columns")
    if len(set(voted + items)) < len(voted + items) or len(voted) < 2:
        raise BadArgument("votes", "takes a column of its own for each option")
    sample = Sample(sheet, request.padding)
    items = items or unused_columns(sample, [*voted])
    kind = request.kind if request.kind != "triplet" else None
    kind = kind or ("answer" if len(voted) == 2 else "choice")
    anchors = count_anchors(form_of(kind))
    if (shown := sum(map(sample.length, items))) != len(voted) + anchors:
        raise Misfit(
            f"{len(voted)} columns of votes of the kind {kind} go with {len(voted) + anchors} "
            f"items, and there are {shown}"
        )
    if not request.columns and sheet.columns.names:  # An anchor need not stand first.
        items.sort(key=lambda column: "anchor" not in roles_of((sheet.columns.names or [])[column]))
    votes = _counts(sheet, voted, request.decimal)
    cast = votes > 0
    cast[~cast.any(1), 0] = True  # A question that nobody answered is still reported.
    rows, place = np.nonzero(cast)
    answers = np.where(votes[rows, place] > 0, (place + 1).astype(str), "")
    counts = np.maximum(votes[rows, place], answers == "")
    sheet, request = _stacked(sheet, request, items, voted, rows, answers, "votes", counts)
    codes = [str(place + 1) for place in range(len(voted))]
    weight = sheet.columns.spell(sheet.columns.count - 1)
    return sheet, dataclasses.replace(request, kind=kind, codes=codes, weight=weight, votes=())


def _counts(sheet: Sheet, columns: list[int], decimal: str | None) -> np.ndarray:
    """A blank is no vote."""
    votes = sheet.table(columns, sheet.find_decimal(columns, decimal)).astype(float)
    votes[np.stack([sheet.test(column, is_missing) for column in columns], 1)] = 0
    for row, place in np.argwhere(~(np.isfinite(votes) & (votes >= 0)))[:1]:
        (cell,) = sheet.rows([row]).cells(columns[place])
        raise ValueError(f"{sheet.place(row)}: {quoted(cell)} is no number of votes")
    return votes


def _stacked(
    sheet: Sheet,
    request: Request,
    items: list[int],
    spread: list[int],
    rows: np.ndarray,
    answers: np.ndarray,
    label: str,
    values: np.ndarray,
) -> tuple[Sheet, Request]:
    """These `rows`, with two more columns: their `answers`, and `values` under the name `label`.

    The columns that were `spread` are emptied, so that all others keep their numbers.
    """
    count, names = sheet.columns.count, sheet.columns.names or [""] * sheet.columns.count
    names = ["" if column in spread else name for column, name in enumerate(names)]
    stacked = sheet.rows(rows)
    frame = stacked.frame.iloc[:, :count].copy(deep=False)
    for column in spread:
        frame[column] = pd.Categorical.from_codes(np.zeros(len(rows), np.int8), [""])
    frame[count] = pd.Categorical(answers)
    frame[count + 1] = values if values.dtype.kind == "f" else pd.Categorical(values)
    columns = Columns(count + 2, [*names, "answer", label])
    chosen = [columns.spell(column) for column in (*items, count)]
    stacked = dataclasses.replace(stacked, frame=frame, columns=columns)
    return stacked, dataclasses.replace(request, columns=chosen)
