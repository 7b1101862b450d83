"""What sets the kind `preference` apart: a row starts with a person, who is no item."""

import hashlib
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from compsearch_jax.judgments import screening
from compsearch_jax.judgments.labels import as_labels, ids_in_use, locate
from compsearch_jax.judgments.limits import PREFERENCE

ONE_PERSON = "someone"
"""The label of the person in a table that names none."""
NOBODY = "the person is missing"


class Persons(NamedTuple):
    labels: np.ndarray
    of_row: np.ndarray
    """Positions among `labels`, with −1 for a blank."""

    @classmethod
    def one(cls, rows: int) -> "Persons":
        return cls(np.array([ONE_PERSON], np.dtypes.StringDType()), np.zeros(rows, np.int32))

    def in_use(self) -> "Persons":
        """Without the labels that no row has. No row may be blank."""
        used = np.zeros(len(self.labels), bool)
        used[self.of_row] = True
        if used.all():
            return self
        return Persons(self.labels[used], (np.cumsum(used, dtype=np.int32) - 1)[self.of_row])


def split_off_persons(rows: npt.ArrayLike) -> tuple[Persons, np.ndarray]:
    """The people of a table of preferences, and the labels of its options."""
    # As objects, the items of a list stay numbers beside people who have names.
    table = np.asarray(rows, None if hasattr(rows, "dtype") else object)
    if table.ndim == 1 and table.size and np.ndim(table[0]):
        raise ValueError("judgments must be a table; pad short rows with -1")
    screening.check_shape(table.shape, PREFERENCE)
    if table.shape[1] == 2:
        return Persons.one(len(table)), as_labels(table, "judgments")
    labels = as_labels(table[:, 0], "the people")
    people = ids_in_use(labels)
    return Persons(people, locate(labels, people)), as_labels(table[:, 1:], "judgments")


def screen(
    options: np.ndarray, persons: Persons, ranked: npt.ArrayLike | None
) -> tuple[np.ndarray, np.ndarray | None, screening.Faults]:
    """The options with their padding last, how many of each row are ranked, and the faults."""
    faults = {NOBODY: persons.of_row < 0}
    if options.shape[1] == 2 and ranked is None:
        return (
            options,
            None,
            faults | {screening.MISSING: (options[:, 0] < 0) | (options[:, 1] < 0)},
        )
    # Behind an anchor that is never blank, the options are those of a ranking.
    rows = np.pad(options, [(0, 0), (1, 0)])
    places = screening.check_ranked(ranked, "ranking", rows.shape)
    assert places is not None
    rows, found = screening.close_gaps(rows, places)
    options = np.ascontiguousarray(rows[:, 1:])
    places = np.minimum(places, (options >= 0).sum(1) - 1)  # The last place is no decision.
    faults |= found | {"no option is preferred": places < 1}
    return options, None if options.shape[1] == 2 else places, faults


def picks(options: np.ndarray, ranked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each ranked option and then those that it beat, and the row that each such pick is from."""
    rows = np.repeat(np.arange(len(options)), ranked)
    place = np.arange(len(rows)) - (np.cumsum(ranked) - ranked)[rows]
    width = options.shape[1]
    found = np.full((len(rows), width), -1, np.int32)
    for slot in range(width):
        there = place + slot < width
        found[there, slot] = options[rows[there], place[there] + slot]
    return found, rows


def hash_labels(labels: np.ndarray) -> np.ndarray:
    """64 bits for each, the same for the number 7 and the text 7. Stored keys depend on them."""
    if labels.dtype.kind in "iu":
        return labels.astype(np.uint64)

    def bits(label: str) -> int:
        digits = label.removeprefix("-")
        if digits.isdecimal() and len(digits) <= 20 and str(int(label)) == label:
            return int(label) % 2**64
        return int.from_bytes(hashlib.blake2b(label.encode(), digest_size=8).digest(), "little")

    return np.array([*map(bits, labels.tolist())], np.uint64)
