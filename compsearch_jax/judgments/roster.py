"""Who gave each answer, and what the table says of each person."""

import copy
from typing import NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from compsearch_jax.judgments.frames import is_frame, read_frame
from compsearch_jax.judgments.labels import Items, as_labels, locate
from compsearch_jax.judgments.screening import check_similarity
from compsearch_jax.judgments.table import Judgments, JudgmentsLike, as_judgments

MOST_PEOPLE = 1_000_000
_SLIPS = 0.05
"""The share of attention checks that a careful person is taken to fail."""

By: TypeAlias = str | npt.ArrayLike
"""The name of the table's column of participants, or a label for each row."""


class Roster(NamedTuple):
    """The arrays have an entry for each person."""

    column: str | None
    ids: np.ndarray
    answers: np.ndarray
    median_seconds: np.ndarray
    checks: np.ndarray
    checks_passed: np.ndarray
    guessing: np.ndarray
    """The log of how much likelier the outcomes of the checks are by guessing than by care."""


class _Labels(NamedTuple):
    ids: np.ndarray
    of_row: np.ndarray
    of_check: np.ndarray | None = None


def read_beside(
    table: JudgmentsLike, items: Items | None, by: By | None, kind: str | None = None
) -> Judgments:
    """`as_judgments`, for a bare table of `kind`. A frame's column `by` is not taken for ids."""
    if isinstance(by, str) and is_frame(table):
        table = read_frame(table, kind=kind, by=by)
    if kind is None or isinstance(table, Judgments):
        return as_judgments(table, items)
    return Judgments(table, kind=kind, items=items)


def enrol(judgments: Judgments, by: By) -> tuple[Judgments, Roster]:
    """The same rows with their people, who are numbered in the order of their first answers."""
    check_similarity(judgments.kind, "a fit by participant")
    ids, of_row, of_check = _labels(judgments, by)
    present, first = np.unique(of_row, return_index=True)
    if not 2 <= len(present) <= MOST_PEOPLE:
        raise ValueError(
            f"a fit by participant takes 2 to {MOST_PEOPLE:,} people, got {len(present):,}"
        )
    if len(present) == len(judgments):
        raise ValueError("every row has a participant of its own; is that the right column?")
    present, count = present[first.argsort()], len(present)
    numbers = np.full(len(ids) + 1, count, np.int32)  # A blank lands in the last entry.
    numbers[present] = np.arange(count)
    people, source = numbers[of_row], judgments._source

    def total(of: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(of, values, count + 1)[:count]

    checks, passed, guessing = np.zeros((3, count))
    if source is not None and of_check is not None:
        columns = None, source.passed, log_odds_of_guessing(source.passed, source.chance)
        checks, passed, guessing = (total(numbers[of_check], values) for values in columns)
    roster = Roster(
        column=by if isinstance(by, str) else None,
        ids=ids[present],
        answers=total(people),
        median_seconds=_median_seconds(judgments, people, count),
        checks=checks.astype(int),
        checks_passed=passed.astype(int),
        guessing=guessing,
    )
    return with_people(judgments, people), roster


def log_odds_of_guessing(passed: np.ndarray | bool, chance: np.ndarray | float) -> np.ndarray:
    """Against care, for an attention check that guessing passes with this `chance`."""
    return np.log(np.where(passed, chance / (1 - _SLIPS), (1 - chance) / _SLIPS))


def recognise(judgments: Judgments, by: By, known: np.ndarray) -> Judgments:
    """The same rows with their people's positions among `known`. Any other comes after those."""
    ids, of_row, _ = _labels(judgments, by)
    return with_people(judgments, positions_among(ids, known)[of_row])


def positions_among(labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    positions = locate(labels, known)
    return np.where(positions < 0, len(known), positions).astype(np.int32)


def with_people(judgments: Judgments, people: np.ndarray | None) -> Judgments:
    judgments = copy.copy(judgments)
    judgments._people = people
    return judgments


def has_column(judgments: Judgments, name: str) -> bool:
    columns = judgments._source and judgments._source.columns
    return (columns is not None and columns.has(name)) or _means_groups(judgments, name)


def _means_groups(judgments: Judgments, name: str) -> bool:
    return name.casefold() in ("group", "file") and judgments.groups is not None


def _labels(judgments: Judgments, by: By) -> _Labels:
    source = judgments._source
    if isinstance(by, str):
        columns = source and source.columns
        if _means_groups(judgments, by) and not (columns is not None and columns.has(by)):
            return _labels(judgments, np.asarray(judgments.groups))
        if columns is None:
            raise ValueError(
                f"there is no column {by!r}, since these judgments hold nothing but ids; "
                "in Python, give by= a label for each row"
            )
        ids, codes = columns.labels(by)
    else:
        labels = as_labels(by, "by")
        is_whole_table = source is not None and labels.shape == (source.rows,)
        if labels.shape != (len(judgments),) and not is_whole_table:
            raise ValueError(
                f"by must name a column, or have a label for each of {len(judgments):,} rows; "
                f"got the shape {labels.shape}"
            )
        ids, codes = np.unique(labels, return_inverse=True)
        if len(labels) == len(judgments):
            return _Labels(ids, codes)
    assert source is not None
    of_row = codes[judgments._source_rows]
    if (blank := of_row < 0).any():
        raise ValueError(f"the column {by!r} names no participant in {blank.sum():,} of the rows")
    return _Labels(ids, of_row, codes[source.checks])


def _median_seconds(judgments: Judgments, people: np.ndarray, count: int) -> np.ndarray:
    columns = judgments._source and judgments._source.columns
    if columns is None or (seconds := columns.seconds()) is None:
        return np.full(count, np.nan)
    import pandas as pd

    return pd.Series(seconds[judgments._source_rows]).groupby(people).median().to_numpy()
