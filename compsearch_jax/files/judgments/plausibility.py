"""Refuse a reading of the columns that their first rows speak against."""

import re

from compsearch_jax.embedding.limits import MOST_OPTIONS, WIDTHS
from compsearch_jax.files.cells import is_missing, is_number, number, quoted
from compsearch_jax.files.columns import Columns
from compsearch_jax.files.layout import counts_up


def repeats_an_id(sample: list[list[str]], ids: list[int], column: int) -> bool:
    """Whether `column` mostly names the item in one of the columns `ids`."""
    repeats = sum(row[column].strip() in (row[i].strip() for i in ids) for row in sample)
    return 2 * repeats > len(sample)


def check_weights(
    columns: Columns, sample: list[list[str]], ids: list[int], weight: int, kind: str
) -> None:
    """An unnamed last column is a count, unless it looks like something else."""
    cells = [row[weight].strip() for row in sample]
    advice = f"if {columns.describe(weight)} holds counts, pass --weight {weight + 1}"
    values = {number(cell, ".") for cell in cells}
    if kind == "triplet" and repeats_an_id(sample, ids[1:], weight):
        raise ValueError(f"the last column repeats an option, so pass --kind answer; {advice}")
    if 2 * sum(map(is_number, cells)) < len(cells):
        raise ValueError(
            f"there is one column more than the kind {kind} has, and it holds no counts; "
            "see --kind and --columns"
        )
    if len(sample) > 5 and counts_up([row[ids[0]].strip() for row in sample]):
        raise ValueError(f"the first column counts the rows, so pass --columns; {advice}")
    if values in ({0, 1}, {-1, 1}) or (values == {1, 2} and len(sample) > 20 and _even(cells)):
        raise ValueError(
            f"{columns.describe(weight)} may be a code for the option chosen; write the id of that "
            f"option, and pass --kind answer; {advice}"
        )


def _even(cells: list[str]) -> bool:
    return 0.3 < cells.count(cells[0]) / len(cells) < 0.7


def check_ids(sample: list[list[str]], ids: list[int], kind: str) -> None:
    wanted = WIDTHS.get(kind)
    if len(ids) < 3 or len(ids) != (wanted or len(ids)):
        advice = "see --separator and --kind"
        if len(ids) > (wanted or 3):
            advice = "pick them with --columns, or pass --kind ranking or --kind choice"
        if len(ids) > MOST_OPTIONS and len(sample) < len(ids):
            advice = "a judgment is a row, so does the table need transposing?"
        raise ValueError(
            f"the kind {kind} has {wanted or '3 or more'} columns of ids, and here there "
            f"{'is' if len(ids) == 1 else 'are'} {len(ids):,}; {advice}"
        )
    if re.fullmatch(r"[\[({]\d+", first := sample[0][ids[0]].strip()):
        raise ValueError(f"{quoted(first)} has a bracket; save the rows as plain CSV")
    if kind == "choice":
        return
    numbered = all(is_number(row[ids[0]]) or is_missing(row[ids[0]]) for row in sample)
    for cell in (row[column] for row in sample for column in ids if numbered):
        if re.fullmatch(r"\W*\d+([ ;|,]+\d+)+\W*", cell) and not is_number(cell):
            raise ValueError(f"{quoted(cell)} is a list of ids; pass --kind choice")
