"""Judgments of every kind, checked once and held in one form."""

from __future__ import annotations

import copy
import warnings
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

import jax
import numpy as np
import numpy.typing as npt
import scipy.sparse

from compsearch_jax.judgments import preferences, screening
from compsearch_jax.judgments.answers import Batch, form_of
from compsearch_jax.judgments.frames import is_frame, read_frame
from compsearch_jax.judgments.labels import (
    Items,
    Labels,
    as_ids,
    as_labels,
    ids_in_use,
    is_blank,
    locate,
)
from compsearch_jax.judgments.limits import (
    ADAPTIVE,
    PREFERENCE,
    RANDOM,
    SAMPLING,
    WIDTHS,
    count_anchors,
)
from compsearch_jax.judgments.preferences import Persons, split_off_persons
from compsearch_jax.judgments.screening import (
    check_shape,
    check_weights,
    for_each_row,
)
from compsearch_jax.numerics.bundle import digest

if TYPE_CHECKING:
    import pandas as pd

_ROWS_A_BLOCK = 250_000
_BY_ROW = ("_positions", "_ranked", "weights", "groups", "random", "_source_rows", "_people")
_COLUMNS: dict[str, tuple[str, ...]] = {
    "triplet": ("anchor", "near", "far"),
    "answer": ("anchor", "near", "far"),
    "odd-one-out": ("first", "second", "odd"),
    "most-central": ("central", "second", "third"),
    PREFERENCE: ("winner", "loser"),
}


class OtherColumns(Protocol):
    """The columns that are not ids. An answer has an entry for each row of the table."""

    def has(self, name: str) -> bool: ...

    def labels(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The distinct labels in a column, and the position of each row's, or −1 for a blank."""

    def seconds(self) -> np.ndarray | None:
        """How long each answer took, if a column says so."""


class Source(NamedTuple):
    rows: int
    checks: np.ndarray
    """The rows that were attention checks, which are no judgments."""
    passed: np.ndarray
    chance: np.ndarray
    """Of passing each check by guessing."""
    columns: OtherColumns | None


class Judgments:
    """People's answers, a row each.

    Args:
        rows: a table of ids, which are whole numbers or names. Its columns follow `kind`:
            `triplet` (anchor, near, far), `answer` (anchor, left, right, the one chosen),
            `odd-one-out` (the odd one last), `most-central` (the central one first), or
            `ranking` and `choice` (anchor, those picked, the rest, padded with −1). The two kinds
            with three items may instead name the one singled out in a fourth column. A
            `preference` is (person, winner, loser), or (person, best, second, …), or for one person
            (winner, loser). A data frame goes by the names of its columns, as in `read_judgments`.
        items: how many items there are, with ids from 0, or a list of their ids. By default they
            are the ids in use, sorted.
        ranked: how many options a ranking or a preference puts in order (all), or a choice picks
            (1). It may be a number for each row.
        weights: how often each row counts. If they average below 1, they are scaled up to that.
        groups: a label for each row, such as its participant. Folds keep a group together.
        random: if some questions were chosen, as by `propose`, whether each row's was drawn at
            random. Only those rows are held out, since chosen questions are the hard ones.
        strict: refuse impossible rows. By default they are left out with a warning.

    Attributes:
        ids: the items' labels, in the order of an embedding's points.
        people: of preferences, the people's labels, which have nothing to do with the items'.
        left_out: for each cause, the rows left out, counted from 0; from a file, their lines.

    `judgments[rows]` is a subset with the same items and people.

    >>> import compsearch_jax as cs
    >>> judgments = cs.Judgments([["pear", "apple", "ham"], ["ham", "bacon", "pear"]])
    >>> len(judgments), judgments.ids.tolist()
    (2, ['apple', 'bacon', 'ham', 'pear'])
    """

    ids: np.ndarray
    kind: str
    weights: np.ndarray | None
    groups: np.ndarray | None
    random: np.ndarray | None = None
    people: np.ndarray | None = None
    left_out: dict[str, np.ndarray]
    _positions: np.ndarray
    _ranked: np.ndarray | None
    _source: Source | None = None
    """The table as it was given, if that had other columns or rows."""
    _source_rows: np.ndarray | None = None
    _people: np.ndarray | None = None
    """The position of each row's person: among `people`, or in a fit by participant."""

    def __init__(
        self,
        rows: npt.ArrayLike,
        *,
        kind: str = "triplet",
        items: Items | None = None,
        ranked: npt.ArrayLike | None = None,
        weights: npt.ArrayLike | None = None,
        groups: npt.ArrayLike | None = None,
        random: npt.ArrayLike | None = None,
        strict: bool = False,
    ) -> None:
        if is_frame(rows):
            given = {"ranked": ranked, "row_weights": weights, "row_groups": groups}
            read = read_frame(
                rows, kind=None if kind == "triplet" else kind, strict=strict, **given
            )
            vars(self).update(vars(as_judgments(read, items)))
            self._mark(random)
            return
        if kind == PREFERENCE:
            persons, labels = split_off_persons(rows)
        else:
            persons, labels = None, as_labels(rows, "judgments")
            check_shape(labels.shape, kind)
        ids = ids_in_use(labels) if items is None else as_ids(items)
        positions = locate(labels, ids)
        if positions.min() < 0:
            may_pad = kind not in WIDTHS or items is None
            for row, column in np.argwhere((positions < 0) & ~(is_blank(labels) & may_pad))[:1]:
                place = column + np.shape(rows)[1] - labels.shape[1]
                raise ValueError(
                    f"judgments[{row}, {place}] is {labels[row, column]}, "
                    f"which is not among the {len(ids):,} items"
                )
        columns = ranked, weights, groups
        self._build(positions, ids, kind, *columns, screening.Numbering(), strict, persons=persons)
        self._mark(random)
        if items is None:
            self._drop_unused_ids()
        for phrase in screening.describe(self.left_out, "row"):
            warnings.warn(f"left out {phrase}", stacklevel=2)

    def _build(
        self,
        positions: np.ndarray,
        ids: np.ndarray,
        kind: str,
        ranked: npt.ArrayLike | None,
        weights: npt.ArrayLike | None,
        groups: npt.ArrayLike | None,
        numbering: screening.Numbering,
        strict: bool,
        known: screening.Faults | None = None,
        others: OtherColumns | None = None,
        persons: Persons | None = None,
        marked_checks: np.ndarray | None = None,
    ) -> None:
        """Fill in all fields from positions among `ids`, with −1 for blanks.

        `known` are faults that the positions do not show. Preferences need `persons`.
        `marked_checks` are the rows that the table calls attention checks.
        """
        count = len(positions)
        if persons is not None:
            self.people, self._people = persons
            positions, ranked, found = preferences.screen(positions, persons, ranked)
        else:
            positions, ranked, found = screening.resolve(positions, kind, ranked)
        self.ids, self.kind, self._positions, self._ranked = ids, kind, positions, ranked
        faults = [known or {}, found, screening.find_repeats(positions, self._form == "pick")]
        self.weights = None if weights is None else check_weights(weights, count, numbering)
        self.groups = None if groups is None else for_each_row(groups, "groups", count)
        if self.groups is not None and self.groups.dtype == object:
            self.groups = self.groups.astype(str)
        causes = faults
        if marked_checks is not None:
            meant = marked_checks & screening.find_checks(faults, positions, kind)
            causes = [faults[0] | {screening.MARKED_CHECK: meant}, *faults[1:]]
        keep, self.left_out = screening.sift(causes, count, numbering, strict)
        if self.weights is not None and (weightless := keep & (self.weights == 0)).any():
            # The other side of a unanimous vote is no fault, so `strict` lets it pass.
            self.left_out[screening.WEIGHTLESS] = numbering.numbers(np.flatnonzero(weightless))
            keep &= ~weightless
            if not keep.any():
                raise ValueError("every weight is 0")
        if others is not None or not keep.all():
            checks = np.flatnonzero(screening.find_checks(faults, positions, kind))
            self._source = Source(count, checks, *self._outcomes_of(checks), others)
            self._source_rows = np.arange(count, dtype=np.int32)
        if not keep.all():
            vars(self).update(vars(self[keep]))
        if self.people is not None and self._people is not None:
            self.people, self._people = Persons(self.people, self._people).in_use()

    def _mark(self, random: npt.ArrayLike | None) -> None:
        """`random` has an entry for each row that was given, also for those left out."""
        if random is None:
            return
        marks = for_each_row(random, "random", self._source.rows if self._source else len(self))
        if marks.dtype.kind not in "biuf" or not np.isin(marks, (0, 1)).all():
            raise ValueError("random must be true or false for each row")
        self.random = (marks[self._source_rows] if self._source else marks).astype(bool)

    def _fair(self) -> Judgments:
        """The rows on which a score is fair."""
        return self if self.random is None else self[self.random]

    def _outcomes_of(self, checks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each of these attention checks was passed, and the chance of that by guessing."""
        rows = self._positions[checks]
        if self.kind == "odd-one-out":
            return rows[:, 0] == rows[:, 1], np.full(len(rows), 1 / 3)
        picks = np.ones(len(rows), int)
        if self.kind == "choice" and self._ranked is not None:
            picks = self._ranked[checks]
        place = (rows[:, 1:] == rows[:, :1]).argmax(1)
        return place < picks, picks / (rows[:, 1:] >= 0).sum(1)

    def _set_aside(self) -> tuple[int, dict[str, int]]:
        """How many rows were attention checks, and how many others were left out for each cause."""
        marked, counts = screening.count_left_out(self.left_out)
        unmarked = 0 if self._source is None else len(self._source.checks) - marked
        sign = screening.TWICE if self.kind == "odd-one-out" else screening.CHECK
        counts[sign] = counts.get(sign, 0) - unmarked
        return marked + unmarked, {cause: count for cause, count in counts.items() if count > 0}

    def _fingerprint(self) -> str:
        columns = self._positions, self._ranked, self.weights, self.groups
        rare = [column for column in (self._people, self.random, self.people) if column is not None]
        return digest(self.kind, self.ids, *columns, *rare)

    def _judged(self) -> np.ndarray:
        """Which of `ids` are in some row."""
        judged = np.zeros(len(self.ids) + 1, bool)  # Padding lands in the last entry.
        for start in range(0, len(self), _ROWS_A_BLOCK):
            judged[self._positions[start : start + _ROWS_A_BLOCK]] = True
            if judged[:-1].all():
                break
        return judged[:-1]

    def _drop_unused_ids(self) -> None:
        vars(self).update(vars(self._among(self.ids[self._judged()])))

    def _among(self, ids: np.ndarray) -> Judgments:
        """The same rows over other `ids`. An item that is not among them becomes a blank."""
        moved = copy.copy(self)
        moved.ids, places = ids, locate(self.ids, ids)
        if not np.array_equal(places, np.arange(len(places))):
            moved._positions = np.append(places, np.int32(-1))[self._positions]
        return moved

    @property
    def positions(self) -> np.ndarray:
        """The rows as positions among `ids`, padded with −1.

        An `answer` is held as its triplet, and a `preference` as its options, the winner first.
        """
        view = self._positions.view()
        view.flags.writeable = False
        return view

    def batch(self, *, items: Items | None = None) -> Batch:
        """The rows as a pytree on the device, for `log_likelihood` and `elbo` under `jit`.

        Its positions count along `ids`, or else along `items`: a number of items, or their ids.
        """
        screening.check_similarity(self.kind, "a batch, as log_likelihood and elbo take,")
        source = self if items is None else as_judgments(self, items)
        weights = np.ones(len(self), np.float32) if self.weights is None else self.weights
        ranked = None if self._ranked is None else self._ranked.astype(np.int32)
        most = 1 if ranked is None else int(ranked.max(initial=1))
        return jax.device_put(
            Batch(source._positions, weights, ranked, self.kind, most, Labels(source.ids))
        )

    def to_frame(self) -> pd.DataFrame:
        """A row for each judgment, with ids in columns that are named for their roles.

        A ranking or a choice has `anchor`, a list of `options`, and as `response` a list of those
        picked. Preferences start with `person`, and have no anchor. Any `weight`, `group` and
        `sampling` follow. `read_judgments` reads it back, given the kind.
        """
        import pandas as pd

        labels = np.array(self.ids.tolist(), object)[self._positions]
        if self._ranked is None:
            frame = pd.DataFrame(labels, columns=_COLUMNS[self.kind])
        else:
            first = count_anchors(self._form)
            pairs = zip(labels[:, first:], self._positions[:, first:], strict=True)
            options = [row[positions >= 0].tolist() for row, positions in pairs]
            picked = [row[:count] for row, count in zip(options, self._ranked, strict=True)]
            anchor = {"anchor": labels[:, 0]} if first else {}
            frame = pd.DataFrame(anchor | {"options": options, "response": picked})
        if self.people is not None:
            frame.insert(0, "person", np.array(self.people.tolist(), object)[self._people])
        others = {"weight": self.weights, "group": self.groups}
        if self.random is not None:
            others[SAMPLING] = np.where(self.random, RANDOM, ADAPTIVE)
        frame = frame.assign(**{name: x.tolist() for name, x in others.items() if x is not None})
        return frame.infer_objects()

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, rows: npt.ArrayLike | slice) -> Judgments:
        subset = copy.copy(self)
        rows = rows if isinstance(rows, slice) else np.atleast_1d(rows)
        for name in _BY_ROW:
            if (column := getattr(self, name)) is not None:
                setattr(subset, name, column[rows])
        return subset

    def __repr__(self) -> str:
        people = ""
        if self.people is not None:
            people = ", 1 person" if len(self.people) == 1 else f", {len(self.people):,} people"
        return f"Judgments({len(self):,} of kind {self.kind}, {len(self.ids):,} items{people})"

    @property
    def _form(self) -> str:
        return form_of(self.kind)

    def _decisions(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Split rankings and choices into picks. Returns those, and the row of each if split."""
        if self.kind == PREFERENCE and self._ranked is not None:
            return preferences.picks(self._positions, self._ranked)
        if self._ranked is None or self._positions.shape[1] == 3:
            return self._positions, None
        rows = np.repeat(np.arange(len(self)), self._ranked)
        place = 1 + np.arange(len(rows)) - (np.cumsum(self._ranked) - self._ranked)[rows]
        first_rival = 1 + (place if self.kind == "ranking" else self._ranked[rows])
        width = self._positions.shape[1]
        picks = np.full((len(rows), width), -1, np.int32)
        picks[:, 0], picks[:, 1] = self._positions[rows, 0], self._positions[rows, place]
        for rival in range(width - 2):
            there = first_rival + rival < width
            picks[there, 2 + rival] = self._positions[rows[there], first_rival[there] + rival]
        return picks, rows

    def _islands(self) -> np.ndarray:
        """The sizes of the groups of judged items that no judgment connects, largest first."""
        return -np.sort(-np.unique(self._island_of()[self._judged()], return_counts=True)[1])

    def _island_of(self) -> np.ndarray:
        """A number for each item, which those share that a chain of judgments connects."""
        island, count = np.arange(len(self.ids)), len(self.ids)
        size = max(_ROWS_A_BLOCK, len(self.ids))  # A block also costs a pass over the items.
        for start in range(0, len(self), size):
            block = self._positions[start : start + size]
            ends = island[np.where(block < 0, block[:, :1], block)]
            links = np.repeat(ends[:, 0], ends.shape[1] - 1), ends[:, 1:].ravel()
            graph = scipy.sparse.coo_array((np.ones(len(links[0]), bool), links), (count, count))
            count, merged = scipy.sparse.csgraph.connected_components(graph, directed=False)
            island = merged[island]
            if count == 1:
                break
        return island


JudgmentsLike: TypeAlias = Judgments | npt.ArrayLike
"""`Judgments`, or a table of ids, which may be a data frame."""


def as_judgments(judgments: JudgmentsLike, items: Items | None = None) -> Judgments:
    """Accept a bare table of triplets, or a run that holds `judgments`."""
    if not is_frame(judgments):
        judgments = getattr(judgments, "judgments", judgments)
    if not isinstance(judgments, Judgments):
        return Judgments(judgments, items=items)
    if not len(judgments):
        raise ValueError("there are no judgments")
    if items is None:
        return judgments
    moved = judgments._among(as_ids(items))
    for row, column in np.argwhere((moved._positions < 0) & (judgments._positions >= 0))[:1]:
        label = judgments.ids[judgments._positions[row, column]]
        raise ValueError(f"the id {label} is judged, but is not among the {len(moved.ids):,} items")
    return moved
