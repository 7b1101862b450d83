"""`evaluate`."""

from __future__ import annotations

import dataclasses
import math
import warnings
from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np
import numpy.typing as npt
import pandas as pd
from scipy import optimize, stats

from compsearch_jax.analysis.ceiling import find_ceiling
from compsearch_jax.analysis.reliability import correlation, similarities, some_items
from compsearch_jax.embedding.limits import SIMILARITIES
from compsearch_jax.embedding.prediction import Component
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.scores import (
    Score,
    Tally,
    effective_units,
    independent_people,
    ratio,
    tally,
)
from compsearch_jax.judgments.features import identify_rows
from compsearch_jax.judgments.labels import as_ids, locate
from compsearch_jax.judgments.splits import independent_units, only_random
from compsearch_jax.judgments.table import Judgments, JudgmentsLike, as_judgments
from compsearch_jax.models.hyperplane import STE, DotProduct
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.intervals import Estimate, student_interval
from compsearch_jax.numerics.pytree import Partition

_MOST_ITEMS_TO_CORRELATE, _MOST_ROWS_TO_CALIBRATE = 2000, 20_000
_LOG_SHARPNESS = math.log(1e-2), math.log(1e6)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """How well one embedding predicts the judgments."""

    similarity: str
    """`distance`, `cosine` or `dot`; or `model`, for a fit's own."""
    temperature: float | None
    """What the similarities were divided by: the one that makes the judgments likeliest."""
    score: Score
    ceiling: Estimate | None
    """As from `noise_ceiling`."""
    share_of_ceiling: float | None
    """The accuracy over the ceiling's value."""
    accuracy_difference: Estimate | None
    """This one's less the first embedding's, paired by row. None for the first."""
    nll_difference: Estimate | None
    correlations: dict[str, float]
    """Spearman's, between its similarities of the judged items and each embedding's."""


class _Scored(NamedTuple):
    similarity: str
    temperature: float | None
    sums: Tally
    ranks: np.ndarray


def evaluate(
    judgments: JudgmentsLike,
    embeddings: Mapping[str, Embedding | npt.ArrayLike],
    *,
    similarity: str | None = None,
    centre: bool = False,
) -> dict[str, Evaluation]:
    """Score embeddings or a network's features on `judgments`, side by side.

    Args:
        embeddings: for each name, an `Embedding`, a data frame with the ids as its index, or an
            array whose row i is the item with the id i.
        similarity: `distance`, `cosine` or `dot`. An answer's probability is then a softmax of the
            similarities, which for `distance` are negated squares, at one fitted temperature. By
            default a fit predicts by its own model, and any other by `distance`.
        centre: subtract each feature's mean first.

    Preferences take only fits to preferences. On other judgments, such a fit is just its points.

    All are scored on the same rows. Those with an item that one lacks are left out, with a warning,
    and so are those to which one was fitted. If no row is left, the call is refused.

    >>> import numpy as np, compsearch_jax as cs
    >>> found = cs.evaluate([[0, 1, 2], [2, 1, 0]], {"line": np.array([[0.0], [1.0], [3.0]])})
    >>> found["line"].score.accuracy
    1.0
    """
    if similarity not in (None, *SIMILARITIES):
        raise BadArgument(
            "similarity", f"must be one of {', '.join(SIMILARITIES)}; got {similarity!r}"
        )
    if not isinstance(embeddings, Mapping) or not embeddings:
        raise BadArgument(
            "embeddings", "must be a dict from a name to an embedding, with one or more"
        )
    judgments = as_judgments(judgments)
    fits = {name: _as_embedding(name, given, judgments) for name, given in embeddings.items()}
    _check_kinds(judgments, fits, similarity)
    judgments = _known_to_all(only_random(judgments), fits)
    for name, fit in fits.items():
        judgments = judgments[fit._unseen(judgments, name)]
    judgments, copies = independent_units(judgments._among(judgments.ids[judgments._judged()]))
    ceiling, judgments = find_ceiling(judgments, copies).estimate, independent_people(judgments)
    scored = {name: _score(name, fit, judgments, similarity, centre) for name, fit in fits.items()}
    first, results = next(iter(scored.values())), {}
    for name, one in scored.items():
        score, ours, theirs = one.sums.score(len(judgments)), one.sums, first.sums
        if judgments.people is not None:
            score = dataclasses.replace(score, new_people=fits[name].score(judgments).new_people)
        accuracy = nll = None
        if one is not first:
            accuracy = _difference(ours.right - theirs.right, ours.contests)
            nll = _difference(ours.loss - theirs.loss, ours.contests)
        results[name] = Evaluation(
            similarity=one.similarity,
            temperature=one.temperature,
            score=score,
            ceiling=ceiling,
            share_of_ceiling=ceiling and score.accuracy / ceiling.value,
            accuracy_difference=accuracy,
            nll_difference=nll,
            correlations={key: correlation(one.ranks, x.ranks) for key, x in scored.items()},
        )
    return results


def _as_embedding(name: str, given: Embedding | npt.ArrayLike, judgments: Judgments) -> Embedding:
    if not isinstance(given, Embedding):
        given = _from_table(name, given, judgments)
    if not (finite := np.isfinite(given.points).all(1)).all():
        raise ValueError(f"{name}: a feature of the item {given.ids[~finite][0]} is not finite")
    return given


def _from_table(name: str, table: npt.ArrayLike, judgments: Judgments) -> Embedding:
    points = np.asarray(table)
    if points.ndim != 2 or not points.size or points.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be numbers of the shape (items, features), "
            f"got {points.dtype} of {points.shape}"
        )
    ids = names = None
    if isinstance(table, pd.DataFrame):
        if table.index.name:
            return Embedding(ids=as_ids(table.index.tolist()), points=points)
        is_count = table.index.equals(pd.RangeIndex(len(table)))
        ids, names = None if is_count else as_ids(table.index.tolist()), [*map(str, table)]
    advice = "pass a data frame whose index has the ids and a name"
    try:
        ids, points = identify_rows(points, names, ids, judgments, advice)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return Embedding(ids=ids, points=points)


def _check_kinds(judgments: Judgments, fits: dict[str, Embedding], similarity: str | None) -> None:
    """A preference is predicted from where its person lies, which only a fit to them knows."""
    if judgments.people is None:
        return
    if similarity is not None:
        raise BadArgument("similarity", "is not for preferences, which a fit predicts by its model")
    for name, fit in fits.items():
        if fit.crowd is None:
            raise ValueError(
                f"{name} places no people, so it cannot predict preferences; give it to embed as "
                "the items' features, and save that fit as .npz"
            )


def _known_to_all(judgments: Judgments, fits: dict[str, Embedding]) -> Judgments:
    """The rows that every fit can predict."""
    unknown = np.zeros(len(judgments), bool)
    for name, fit in fits.items():
        is_new = np.append(locate(judgments.ids, fit.ids) < 0, False)
        if (rows := is_new[judgments._positions].any(1)).any():
            example = judgments.ids[is_new[:-1] & judgments._judged()][0]
            cause = f"{name} lacks an item of {rows.sum():,} of the {len(rows):,} rows, such as "
            if (unknown := unknown | rows).mean() > 0.5:
                raise ValueError(f"{cause}{example}; do the ids match?")
            warnings.warn(f"{cause}{example}; those rows are left out for all", stacklevel=3)
    return judgments[~unknown]


def _score(
    name: str, fit: Embedding, judgments: Judgments, similarity: str | None, centre: bool
) -> _Scored:
    points = np.asarray(fit.points)[locate(judgments.ids, fit.ids)].astype(float)
    shown = some_items(np.arange(len(points)), _MOST_ITEMS_TO_CORRELATE)
    if (
        similarity is None
        and fit.model is not None
        and (fit.crowd is None) == (judgments.people is None)
    ):
        held = fit._with_people(as_judgments(judgments, fit.ids), None)
        ranks = stats.rankdata(similarities(points[shown], isinstance(fit.model, DotProduct)))
        return _Scored("model", None, tally(fit._mixture, held), ranks)
    similarity = similarity or "distance"
    if similarity == "distance":  # A far item must not take the others' digits.
        points -= np.median(points, 0)
    elif centre:
        points -= np.mean(fit.points, 0, dtype=float)
    if similarity == "cosine":
        if not (norms := np.linalg.norm(points, axis=1)).all():
            raise ValueError(
                f"{name}: the item {judgments.ids[norms == 0][0]} is 0, and has no cosine"
            )
        points /= norms[:, None]
    model = Partition.of(STE() if similarity == "distance" else DotProduct())
    squares = np.square(points).sum(1)
    square = float(np.median(squares) or squares.mean()) or 1.0
    unit = (points / math.sqrt(square)).astype(jax.dtypes.canonicalize_dtype(float))

    def sums_at(log_sharpness: float, rows: Judgments) -> Tally:
        return tally([(1.0, Component(model, unit[None] * math.exp(log_sharpness / 2)))], rows)

    sample = judgments[some_items(np.arange(len(judgments)), _MOST_ROWS_TO_CALIBRATE)]
    best = optimize.minimize_scalar(
        lambda value: sums_at(value, sample).row_loss.sum(dtype=float),
        bounds=_LOG_SHARPNESS,
        options={"xatol": 0.002},
    ).x
    ranks = stats.rankdata(similarities(points[shown], similarity != "distance"))
    return _Scored(similarity, square / math.exp(best), sums_at(best, judgments), ranks)


def _difference(sums: np.ndarray, contests: np.ndarray) -> Estimate:
    return student_interval(*ratio(sums, contests), effective_units(contests) - 1)
