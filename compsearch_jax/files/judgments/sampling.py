"""The column `sampling`, which says whether each question was drawn at random or chosen."""

import numpy as np

from compsearch_jax.files.columns import known_columns
from compsearch_jax.files.sheet import Sheet
from compsearch_jax.judgments.limits import ADAPTIVE, RANDOM, SAMPLING


def sampling_column(sheet: Sheet) -> int | None:
    """A column of that name with neither of the two words in it is about something else."""
    column = known_columns(sheet.columns.names or [], {SAMPLING: [SAMPLING]}).get(SAMPLING)
    if column is None or not {RANDOM, ADAPTIVE} & {*map(str.casefold, sheet.distinct(column)[1])}:
        return None
    return column


def random_rows(sheet: Sheet) -> np.ndarray | None:
    """Which rows are marked as random. None unless some are marked as adaptive."""
    column = sampling_column(sheet)
    if column is None or not sheet.test(column, lambda cell: cell.casefold() == ADAPTIVE).any():
        return None
    return sheet.test(column, lambda cell: cell.casefold() == RANDOM)
