"""What Learn2Search has learnt, and what its searches cost on the way."""

import dataclasses
from typing import Any

import numpy as np

from compsearch_jax.embedding.result import Embedding
from compsearch_jax.host.identity import Arguments
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.learning.limits import WINDOW
from compsearch_jax.numerics.checks import check_count
from compsearch_jax.search.strategy import Status

HISTORY_FIELDS = ("queries", "status", "targets", "true_queries", "refits")


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Learned(Embedding):
    """What `learn` returns: the last embedding, with the searches that taught it."""

    queries: np.ndarray
    """How many each search asked, in the order in which they ran."""
    status: np.ndarray
    targets: np.ndarray
    """Rows of `points`."""
    true_queries: np.ndarray
    """What the same strategy needs for the same targets if it sees the hidden features."""
    refits: np.ndarray
    """After how many searches the embedding was refitted."""
    judgments: Judgments
    """All answers. Their `groups` number the searches."""
    start_queries: np.ndarray | None = None
    """With `start=`, what the strategy needs on those features for the first 1,000 targets."""
    _fit: Embedding | None = None
    _arguments: Arguments = dataclasses.field(default_factory=dict)

    @property
    def found(self) -> np.ndarray:
        """Whether each search found its target."""
        return self.status == Status.FOUND

    def curve(self, window: int = WINDOW) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The searches so far, the mean queries of the last `window`, and its standard error.

        With fewer searches than `window`, there is one point.
        """
        window = min(check_count("window", window, 2**31), len(self.queries))
        sums = (np.r_[0, np.cumsum(self.queries.astype(float) ** power)] for power in (1, 2))
        mean, square = ((total[window:] - total[:-window]) / window for total in sums)
        error = np.sqrt(np.maximum(square - mean**2, 0) / (window - 1 or np.nan))
        return np.arange(window, len(self.queries) + 1), mean, error

    def __repr__(self) -> str:
        (items, dim), searches = self.points.shape, len(self.queries)
        return (
            f"Learned({items:,} items, dim {dim}, {searches:,} searches, the last "
            f"{min(WINDOW, searches):,} in {self.queries[-WINDOW:].mean():.4g} queries against "
            f"{self.true_queries.mean():.4g} with the true features)"
        )


def with_history(embedding: Embedding, **history: Any) -> Learned:
    fields = {field.name: getattr(embedding, field.name) for field in dataclasses.fields(Embedding)}
    return Learned(**fields, **history)


def with_ids(learned: Learned, ids: np.ndarray) -> Learned:
    """The same, with the items called `ids`."""
    rows, searches = learned.judgments._positions, np.asarray(learned.judgments.groups)
    mode = dataclasses.replace(learned.mode, ids=ids) if learned.mode else None
    return dataclasses.replace(
        learned, ids=ids, mode=mode, judgments=as_judgments(rows, searches, ids)
    )


def as_judgments(rows: np.ndarray, searches: np.ndarray | None, ids: np.ndarray) -> Judgments:
    """From rows of the target, the option chosen and the others, as positions, or from none."""
    judgments = Judgments.__new__(Judgments)
    pairs = rows.shape[1] == 3
    vars(judgments).update(
        ids=ids,
        kind="triplet" if pairs else "choice",
        weights=None,
        groups=searches,
        left_out={},
        _positions=rows,
        _ranked=None if pairs else np.ones(len(rows), np.int64),
    )
    return judgments
